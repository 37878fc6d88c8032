//! Puts trials and findings into words. A finding's page can be pasted into a report to the operator's authors.

use std::fmt::{self, Write};

use fencepost_protocol::{json, mark::Marker};
use serde::Serialize;
use serde_json::Value;

use super::{
    Crash, Difference, Edit, Fault, Finding, Harm, Moment, OperatorWrite, Play, Sample, Trial, WriteKind, WriteRef,
};
use crate::provoke::{Verb, changes};

/// How many differences a page lists, and how many writes.
const SHOWN: usize = 8;

/// What the words are made from, beside a finding.
#[derive(Clone, Copy)]
pub struct Voice<'a> {
    /// The samples that edits refer to.
    pub samples: &'a [Sample],
    /// What keeps free text out. Without it, values are shown as they are.
    pub marker: Option<&'a Marker>,
}

/// A finding in words.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    /// The worst difference, in one line.
    pub title: String,
    /// Its kind.
    pub harm: Harm,
    /// Whether the harm stays, or cannot be undone.
    pub is_lasting: bool,
    /// What a user does, from step 0.
    pub steps: Vec<String>,
    /// What goes wrong meanwhile.
    pub fault: String,
    /// What the operator had seen, and what it had missed.
    pub seen: String,
    /// What it wrote from the fault on.
    pub wrote: Vec<String>,
    /// Each difference, with what a clean run does.
    pub differences: Vec<String>,
    /// The change that the operator needs.
    pub fix: &'static str,
    /// How many other trials have had the same cause.
    pub repeats: usize,
    /// Whether a guard stops it, in a sentence. It is empty if none has been looked for.
    pub guard: String,
}

impl Voice<'_> {
    /// Describes a finding.
    pub fn page(&self, finding: &Finding) -> Page {
        let Finding { trial, differences, play, repeats } = finding;
        let first =
            format!("Create {}.", self.samples.iter().map(|it| it.id.to_string()).collect::<Vec<_>>().join(", "));
        let writes = play.writes.iter().filter(|write| Some(write.at) >= play.fault_at);
        Page {
            title: self.title(finding.worst()),
            harm: finding.worst().harm,
            is_lasting: finding.worst().harm.is_lasting(),
            steps: std::iter::once(first).chain(trial.edits.iter().map(|edit| self.edit(edit))).collect(),
            fault: trial.fault_in_words(),
            seen: seen(trial),
            wrote: shortened(writes.filter_map(|write| self.write(play, write)).collect()),
            differences: shortened(differences.iter().map(|it| self.difference(it, play)).collect()),
            fix: fix(finding),
            repeats: *repeats,
            guard: String::new(),
        }
    }

    fn edit(&self, edit: &Edit) -> String {
        let id = &self.samples[edit.sample()].id;
        match edit {
            Edit::Patch { .. } if id.resource == "secrets" && self.marker.is_some() => format!("Edit {id}."),
            Edit::Patch { patch, .. } => format!("Patch {id} with {patch}."),
            Edit::Delete { .. } => format!("Delete {id}."),
            Edit::Create { .. } => format!("Create {id} again."),
        }
    }

    fn value(&self, object: &str, value: Option<&Value>) -> String {
        match (self.marker, value) {
            (Some(_), Some(_)) if object.starts_with("secrets ") => "[hidden]".to_owned(),
            (Some(marker), Some(value)) => marker.value("", value),
            (_, value) => json::show(value),
        }
    }

    /// A key of a map may be free text too.
    fn path(&self, path: &str) -> String {
        path.split('/').map(|key| crate::text::shown_key(key, "", self.marker)).collect::<Vec<_>>().join("/")
    }

    /// Names a difference in one line.
    pub fn title(&self, Difference { harm, object, detail, .. }: &Difference) -> String {
        match harm {
            Harm::RepeatedEffect => format!("The operator repeats {object:?}"),
            Harm::StaleJob => format!("The success of {object} counts for config that it did not run on"),
            Harm::ExtraDelete => format!("{object} is deleted although it is needed"),
            Harm::ExtraCreate => format!("{object} is created too often"),
            Harm::NeverSettles => format!("{object} never stops changing"),
            Harm::WrongEnd if detail.is_empty() => format!("{object} ends differently"),
            Harm::WrongEnd => format!("{object} ends with a wrong {}", self.path(detail)),
            Harm::ValueReturns => format!("An old {} comes back in {object}", self.path(detail)),
            Harm::BrokenRule => format!("A write to {object} breaks the rule {detail}"),
        }
    }

    /// Says how a play differs from a clean run, in a sentence or two.
    pub fn difference(&self, difference: &Difference, play: &Play) -> String {
        let Difference { harm, object, detail, values } = difference;
        let [clean, trial] = values.each_ref().map(|value| self.value(object, value.as_ref()));
        let [usual, times] = values
            .each_ref()
            .map(|count| crate::text::counted(count.as_ref().and_then(Value::as_u64).unwrap_or(0), "time"));
        let [should, does] = values.each_ref().map(|it| it.as_ref().and_then(Value::as_str).unwrap_or("is missing"));
        let later = format!("{:.0} s after the last change", play.calm.as_secs_f64());
        match harm {
            Harm::RepeatedEffect => format!("{object:?} occurs {times}, and {usual} in a clean run."),
            Harm::ExtraDelete => format!("{object} is deleted {times}, and {usual} in a clean run."),
            Harm::ExtraCreate => format!("{object} is created {times}, and {usual} in a clean run."),
            Harm::StaleJob => {
                format!("{detail} changed after {object} had started, and no later Job ran. In a clean run one does.")
            }
            Harm::NeverSettles => format!("{object} keeps changing. A clean run settles."),
            Harm::WrongEnd if detail.is_empty() => format!("{object} {does}, {later}. In a clean run it {should}."),
            Harm::WrongEnd => {
                format!("{object} has {} = {trial}, {later}. A clean run has {clean}.", self.path(detail))
            }
            Harm::ValueReturns => {
                format!("{} of {object} goes from {clean} back to {trial}. In a clean run it stays.", self.path(detail))
            }
            Harm::BrokenRule => format!("A write to {object} breaks the rule {detail}. No write of a clean run does."),
        }
    }

    fn write(&self, play: &Play, write: &OperatorWrite) -> Option<String> {
        let version = play.version_of(write)?;
        let what = match (&version.before, &version.after) {
            _ if write.kind.verb == Verb::Delete => "deleted it".to_owned(),
            (None, _) => "created it".to_owned(),
            (Some(before), Some(after)) if write.id.resource != "secrets" => {
                let mut before = Value::clone(before);
                json::put(
                    &mut before,
                    &["metadata", "resourceVersion"],
                    after.pointer("/metadata/resourceVersion").cloned(),
                );
                format!("changed {}", changes(&before, after, self.marker))
            }
            _ => "changed it".to_owned(),
        };
        Some(format!("{:5.2} s  {}: {what}", write.at.as_secs_f64(), write.id))
    }
}

fn shortened(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > SHOWN + 1 {
        let left_out = lines.split_off(SHOWN).len();
        lines.push(format!("… and {left_out} more."));
    }
    lines
}

impl fmt::Display for WriteRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { step, of: WriteKind { verb, resource, subresource }, nth } = self;
        let verb = format!("{verb:?}").to_lowercase();
        let slash = if subresource.is_empty() { "" } else { "/" };
        write!(f, "{verb} number {nth} of {resource}{slash}{subresource} in step {step}")
    }
}

fn moment_in_words(moment: Moment, step: usize) -> String {
    match moment {
        Moment::Edited => format!("just after the edit of step {step}"),
        Moment::Deleting => format!("when it first deleted something in step {step}"),
        Moment::Settled => format!("when it had settled after step {step}"),
    }
}

impl Trial {
    /// Says what its fault is, in a sentence.
    pub fn fault_in_words(&self) -> String {
        let last = self.last_step();
        match &self.fault {
            Fault::OldList { resource, step, moment } => {
                format!(
                    "After step {last} the operator restarts, and lists {resource} as they were {}.",
                    moment_in_words(*moment, *step)
                )
            }
            Fault::HeldWatch { resource, step } => {
                format!(
                    "The operator's watch of {resource} lags from its first write in step {step} until it rests in step {last}."
                )
            }
            Fault::Crash { write, when: Crash::Before } => format!("The operator is killed just before its {write}."),
            Fault::Crash { write, when: Crash::After } => format!("The operator is killed just after its {write}."),
            Fault::Crash { write, when: Crash::LostReply } => format!("The reply to the operator's {write} is lost."),
            Fault::QuickEdit { write } if write.of.verb == Verb::Create => {
                format!("Step {last} comes just after the operator's {write}.")
            }
            Fault::QuickEdit { write } => format!("Step {last} comes while the operator's {write} is on its way."),
            Fault::PausedLeader { write } => {
                format!("The operator is paused, and its {write} lands after a successor has settled on step {last}.")
            }
        }
    }
}

fn seen(trial: &Trial) -> String {
    let last = trial.last_step();
    match &trial.fault {
        Fault::OldList { resource, step, moment } => {
            let missed = if *step < last { format!("the edit of step {last}") } else { "its own writes".to_owned() };
            format!(
                "Its cache showed {resource} as they were {}, and all else as it was now. It had missed {missed}. An API server that \
                 is behind gives such a list to an informer that starts. Streaming lists rule this out, which client-go uses from 0.35.",
                moment_in_words(*moment, *step)
            )
        }
        Fault::HeldWatch { resource, step } => {
            format!(
                "Its cache had missed each change to {resource} since its first write in step {step}, and so its own writes too."
            )
        }
        Fault::Crash { when: Crash::LostReply, .. } => {
            "It had seen every edit, but not that its write had been stored.".to_owned()
        }
        Fault::Crash { .. } => "It had seen every edit. After the restart it knew only what it had stored.".to_owned(),
        Fault::QuickEdit { write } | Fault::PausedLeader { write } => {
            format!("It had seen step {}. When it made that write, it had missed the edit of step {last}.", write.step)
        }
    }
}

fn fix(finding: &Finding) -> &'static str {
    let is_owner = |resource: &String| finding.play.samples.iter().any(|sample| sample.resource == *resource);
    match (&finding.trial.fault, finding.worst().harm) {
        (_, Harm::RepeatedEffect) => {
            "Claim before you act: record the action in the status, with the resourceVersion that you read, and act only if that write succeeds."
        }
        (_, Harm::StaleJob) => {
            "Put a hash of the config on the Job, and count its success only if the config still has that hash."
        }
        (Fault::Crash { .. }, Harm::ExtraCreate) => {
            "Give the child a fixed name, so that the API server refuses a second one."
        }
        (Fault::Crash { .. }, _) => {
            "Record that work is owed before you start it, and that it is done only after its last write. Then a restart takes it up again."
        }
        (Fault::OldList { resource, .. } | Fault::HeldWatch { resource, .. }, harm) => match (is_owner(resource), harm)
        {
            (false, Harm::ExtraCreate) => {
                "Give the child a fixed name, so that the API server refuses a second one. A cache may lack the first."
            }
            (false, _) => {
                "Read the child live before you act on what it lacks, and send its resourceVersion with the write."
            }
            (true, _) => {
                "Read the owner live just before you write a child, and stop if its UID or generation differs from the cached one."
            }
        },
        (Fault::QuickEdit { .. } | Fault::PausedLeader { .. }, _) => {
            "Say which spec you read: send the resourceVersion or the generation with the status. Reconcile again after a conflict."
        }
    }
}

impl Page {
    /// Writes the page. `replay` is the command that shows the finding again.
    pub fn markdown(&self, replay: &str) -> String {
        // Names and values are the user's text, so they stay inside blocks that they cannot close.
        let block = |lines: &[String]| {
            lines.iter().fold(String::new(), |all, line| all + "    " + &line.replace(char::is_control, " ") + "\n")
        };
        let steps: Vec<_> = self.steps.iter().enumerate().map(|(number, step)| format!("{number}. {step}")).collect();
        let harm =
            if self.is_lasting { "The harm lasts." } else { "The harm passes, but others may act on it meanwhile." };
        let title: String = self
            .title
            .chars()
            .flat_map(|it| "*<>[]`_\\".contains(it).then_some('\\').into_iter().chain([it]))
            .collect();
        let mut page = format!(
            "# {}\n\n{harm} It showed in two runs, and in no clean run.\n",
            title.replace(char::is_control, " ")
        );
        let wrote = if self.wrote.is_empty() { "Nothing.\n".to_owned() } else { block(&self.wrote) };
        for (heading, text) in [
            ("Steps", block(&steps)),
            ("Fault", format!("{}\n\n{}\n", self.fault, self.seen)),
            ("What the operator wrote from then on", wrote),
            ("How that differs from a clean run", block(&self.differences)),
            ("Replay", block(&[replay.to_owned()])),
            ("Fix in the operator", format!("{}\n", self.fix)),
            ("Guard", format!("{}\n", self.guard)),
        ] {
            if !text.trim().is_empty() {
                write!(page, "\n## {heading}\n\n{text}").ok();
            }
        }
        page
    }
}
