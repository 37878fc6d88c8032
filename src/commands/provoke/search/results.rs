//! Counts what a search has covered, shows its progress, and writes what it has found.

use std::{
    collections::BTreeMap,
    fmt::Write,
    fs,
    io::{IsTerminal, stderr},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use fencepost_analysis::{
    search::{Cause, Difference, Finding, Page, Play, Proof, Proposal, Trial, Voice},
    text::counted,
};
use fencepost_protocol::mark::Marker;
use serde::Serialize;
use serde_json::json;

use super::{
    pace::Pace,
    player::Player,
    trial_file::{Format, TrialFile},
};
use crate::ui::output::{Line, Output, Tone};

/// A log gets a line of progress this often. A terminal gets one line that changes.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

/// What a trial has come to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    Clean,
    /// The operator did not make the write or the list that the fault is tied to.
    NoFault,
    /// It differed, but not again.
    Unconfirmed,
    /// It shows the finding with this index.
    Found(usize),
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Coverage {
    workloads: usize,
    workloads_left: usize,
    /// The workloads that lost an edit, by the reason.
    dropped: BTreeMap<&'static str, usize>,
    trials: usize,
    trials_left: usize,
    trials_without_fault: usize,
    unconfirmed: usize,
    /// The operator's writes in the trials whose fault occurred, and in the clean runs.
    judged_writes: usize,
    refused_writes: usize,
    seconds: u64,
    seconds_to_first_finding: Option<u64>,
    notes: Vec<String>,
}

/// What is known of a finding, beside what it shows.
pub(super) struct Origin {
    /// The index of its workload's clean runs, and its pace.
    pub(super) reference: usize,
    pace: Pace,
    pub(super) guarded: Guarded,
}

/// Whether a guard stops a finding.
pub(super) enum Guarded {
    NotTried,
    NoRuleFits,
    NotProven,
    /// `remaining` has the passing differences that its trial still shows.
    Proven {
        proposal: Proposal,
        remaining: Vec<Difference>,
    },
}

impl Guarded {
    fn in_words(&self) -> &'static str {
        match self {
            Self::NotTried => "",
            // A guard that is written by hand can have rules that are not learned here.
            Self::NoRuleFits => "No rule was found that tells these writes from those of a clean run.",
            Self::NotProven => "A guard was tried, and did not make the trial end as a clean run does.",
            Self::Proven { .. } => "guard.yaml stops it, with no change to the operator.",
        }
    }
}

pub(crate) struct Results {
    pub(crate) folder: PathBuf,
    marker: Option<Marker>,
    pub(crate) findings: Vec<Finding>,
    /// It has an item for each finding.
    pub(super) origins: Vec<Origin>,
    trials: Vec<(Trial, Outcome, Duration)>,
    coverage: Coverage,
    plays: usize,
    /// Whether any play has had a write of the operator, or an effect.
    has_acted: bool,
    began: Instant,
    shown_at: Instant,
}

impl Results {
    /// What an earlier run has left in `folder` is moved into a folder there, since a guard in it may have been edited.
    pub(crate) fn new(folder: PathBuf, marker: Option<Marker>, began: Instant) -> Result<Self> {
        let prepare = || {
            fs::create_dir_all(&folder)?;
            let is_result = |path: &PathBuf| {
                path.join("trial.yaml").is_file() || path.ends_with("junit.xml") || path.join("001-clean.log").is_file()
            };
            let earlier: Vec<_> =
                fs::read_dir(&folder)?.flatten().map(|entry| entry.path()).filter(is_result).collect();
            let aside = (1..u32::MAX)
                .map(|nth| folder.join(format!("earlier-{nth}")))
                .find(|path| !path.exists())
                .unwrap_or_default();
            for path in earlier {
                fs::create_dir_all(&aside)?;
                fs::rename(&path, aside.join(path.file_name().unwrap_or_default()))?;
            }
            fs::create_dir_all(folder.join("logs"))
        };
        prepare().with_context(|| format!("cannot write to {} (--out)", folder.display()))?;
        let coverage = Coverage::default();
        Ok(Self {
            folder,
            marker,
            findings: Vec::new(),
            origins: Vec::new(),
            trials: Vec::new(),
            coverage,
            plays: 0,
            has_acted: false,
            began,
            shown_at: began,
        })
    }

    /// The samples and their schemas are the user's own, so their words need no marks.
    pub(crate) fn add_words(&mut self, player: &Player) {
        let Some(marker) = &mut self.marker else { return };
        for details in player.samples.details.iter().filter(|it| it.resolved.resource.plural != "secrets") {
            details.versions.iter().for_each(|version| marker.words.add_texts(version));
            details.schema.iter().for_each(|schema| marker.words.add_schema(schema));
        }
    }

    pub(super) fn next_log(&mut self, name: &str) -> PathBuf {
        self.plays += 1;
        self.folder.join(format!("logs/{:03}-{name}.log", self.plays))
    }

    pub(super) fn count_writes(&mut self, play: &Play) {
        self.has_acted |= !play.writes.is_empty() || !play.effects.is_empty();
        self.coverage.judged_writes += play.writes.len();
        self.coverage.refused_writes += play.refused;
    }

    pub(super) fn count_workload(&mut self, clean: &Play) {
        self.coverage.workloads += 1;
        let broken =
            clean.violations.iter().map(|(_, it)| format!("rule {}/{} is broken with no fault too", it.guard, it.rule));
        let refused = (clean.refused > 0).then(|| "a guard refuses writes with no fault too".to_owned());
        for note in broken.chain(refused) {
            if !self.coverage.notes.contains(&note) {
                self.coverage.notes.push(note);
            }
        }
    }

    pub(super) fn count_dropped(&mut self, why: Option<&'static str>) {
        if let Some(why) = why {
            *self.coverage.dropped.entry(why).or_default() += 1;
        }
    }

    pub(super) fn count_trial(&mut self, trial: Trial, outcome: Outcome, took: Duration) {
        self.coverage.trials += 1;
        self.coverage.trials_without_fault += usize::from(outcome == Outcome::NoFault);
        self.coverage.unconfirmed += usize::from(outcome == Outcome::Unconfirmed);
        let name = trial.fault_in_words();
        self.log("trials.txt", &format!("{}. {name}", trial.workload));
        self.trials.push((trial, outcome, took));
    }

    /// Notes what a trial has shown and its rerun has not.
    pub(super) fn log_unconfirmed(&self, differences: &[Difference], play: &Play, player: &Player) {
        for difference in differences {
            self.log("unconfirmed.txt", &self.voice(player).difference(difference, play));
        }
    }

    /// Appends a line to a log, with the number of the last play.
    fn log(&self, name: &str, line: &str) {
        let line = format!("{:03}  {}\n", self.plays, line.replace(char::is_control, " "));
        let file = fs::File::options().create(true).append(true).open(self.folder.join("logs").join(name));
        file.and_then(|mut file| std::io::Write::write_all(&mut file, line.as_bytes())).ok();
    }

    pub(super) fn progress(&mut self, trials_left: usize, workloads_left: usize) {
        self.coverage.trials_left = trials_left;
        self.coverage.workloads_left = workloads_left;
        let line = format!(
            "After {} s: {} done, {trials_left} left, {} to plan, {}.",
            self.began.elapsed().as_secs(),
            counted(self.coverage.trials as u64, "trial"),
            counted(workloads_left as u64, "workload"),
            counted(self.findings.len() as u64, "finding"),
        );
        if stderr().is_terminal() {
            eprint!("{line:<80}\r");
        } else if self.shown_at.elapsed() >= PROGRESS_INTERVAL {
            self.shown_at = Instant::now();
            eprintln!("{line}");
        }
    }

    /// Counts one more trial for the finding that has this cause, if one has.
    pub(super) fn repeat(&mut self, cause: &Cause) -> Option<Outcome> {
        let index = self.findings.iter().position(|finding| finding.cause() == *cause)?;
        self.findings[index].repeats += 1;
        Some(Outcome::Found(index))
    }

    pub(super) fn add(&mut self, finding: Finding, reference: usize, player: &Player) -> Outcome {
        self.repeat(&finding.cause()).unwrap_or_else(|| {
            let seconds = self.began.elapsed().as_secs();
            self.coverage.seconds_to_first_finding.get_or_insert(seconds);
            let title = self.voice(player).page(&finding).title.replace(char::is_control, " ");
            say(&format!("Found after {seconds} s: {title}."));
            self.findings.push(finding);
            self.origins.push(Origin { reference, pace: player.pace, guarded: Guarded::NotTried });
            Outcome::Found(self.findings.len() - 1)
        })
    }

    fn voice<'a>(&'a self, player: &'a Player) -> Voice<'a> {
        Voice { samples: &player.samples.first, marker: self.marker.as_ref() }
    }

    /// Whether the operator has done anything, and a trial has come to a verdict.
    pub(crate) fn has_judged(&self) -> bool {
        self.has_acted && self.coverage.trials > self.coverage.trials_without_fault + self.coverage.unconfirmed
    }

    /// Writes the files, and prints the report. `replay` gives the command that replays a file.
    pub(crate) fn conclude(
        &mut self,
        player: &Player,
        replay: impl Fn(&Path) -> String,
        output: &Output,
    ) -> Result<()> {
        self.coverage.seconds = self.began.elapsed().as_secs();
        self.coverage.notes.extend(player.run.state().report.notes.iter().cloned());
        let mut order: Vec<_> = (0..self.findings.len()).collect();
        order.sort_by_key(|index| !self.findings[*index].worst().harm.is_lasting());
        let voice = self.voice(player);
        let page = |(finding, origin): (_, &Origin)| Page {
            guard: origin.guarded.in_words().to_owned(),
            ..voice.page(finding)
        };
        let pages: Vec<_> = self.findings.iter().zip(&self.origins).map(page).collect();
        let write = |path: PathBuf, text: String| {
            fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))
        };
        let mut lines = Vec::new();
        for (number, index) in (1..).zip(&order) {
            let folder = self.folder.join(format!("{number}"));
            fs::create_dir_all(&folder)?;
            let file = TrialFile {
                format: Format::V1,
                finding: self.findings[*index].worst().clone(),
                trial: self.findings[*index].trial.clone(),
                samples: player.samples.first.iter().map(|sample| sample.object.clone()).collect(),
                pace: self.origins[*index].pace,
                mask: player.stage.scene().mask.clone(),
            };
            write(folder.join("trial.yaml"), serde_saphyr::to_string(&json!(file))?)?;
            write(folder.join("README.md"), pages[*index].markdown(&replay(&folder.join("trial.yaml"))))?;
            if let Guarded::Proven { proposal, remaining } = &self.origins[*index].guarded {
                let remaining = remaining.iter().map(|difference| voice.title(difference)).collect();
                let proof =
                    Proof { number, stops: pages[*index].title.clone(), workloads: self.coverage.workloads, remaining };
                write(folder.join("guard.yaml"), proposal.file(&proof))?;
            }
            lines.extend(page_lines(number, &pages[*index], &folder));
        }
        write(self.folder.join("junit.xml"), self.junit(&pages))?;
        lines.extend(self.summary());
        let findings: Vec<_> = order.iter().map(|index| &pages[*index]).collect();
        output.emit(&json!({"findings": findings, "summary": self.coverage}), lines)
    }

    fn summary(&self) -> Vec<Line> {
        let it = &self.coverage;
        let count = |number: usize, noun| counted(number as u64, noun);
        let tone = match (self.findings.is_empty(), self.has_judged()) {
            (false, _) => Tone::Bad,
            (true, false) => Tone::Doubt,
            (true, true) => Tone::Good,
        };
        let dropped: Vec<_> = it
            .dropped
            .iter()
            .map(|(why, number)| {
                format!(", {number} with an edit that {}{why}", if *why == "refused" { "was " } else { "" })
            })
            .collect();
        let notes = it.notes.iter().map(|note| Line(Tone::Doubt, "note", note.clone()));
        let summary = Line(tone, "summary", format!("{} in {} s", count(self.findings.len(), "finding"), it.seconds));
        let workloads =
            format!("{} played, {} left{}", count(it.workloads, "workload"), it.workloads_left, dropped.concat());
        let trials = format!(
            "{} run, {} left; {} differed only once, and in {} the fault did not occur",
            count(it.trials, "trial"),
            it.trials_left,
            it.unconfirmed,
            it.trials_without_fault
        );
        let writes =
            format!("{} judged, and {} refused by a guard", count(it.judged_writes, "write"), it.refused_writes);
        notes.chain([summary]).chain([workloads, trials, writes].map(|text| Line(Tone::Plain, "", text))).collect()
    }

    /// Each trial is a test case.
    fn junit(&self, pages: &[Page]) -> String {
        let escaped = |text: &str| {
            let text = text.replace(|it: char| it.is_control() && it != '\n', " ");
            text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
        };
        let mut cases = String::new();
        for (trial, outcome, took) in &self.trials {
            let verdict = match outcome {
                Outcome::Clean => String::new(),
                Outcome::NoFault => r#"<skipped message="the fault did not occur"/>"#.to_owned(),
                Outcome::Unconfirmed => r#"<skipped message="it differed, but not in a rerun"/>"#.to_owned(),
                Outcome::Found(index) => {
                    format!(
                        r#"<failure message="{}">{}</failure>"#,
                        escaped(&pages[*index].title),
                        escaped(&pages[*index].differences.join("\n"))
                    )
                }
            };
            let [class, name] = [&trial.workload, &trial.fault_in_words()].map(|text| escaped(text));
            writeln!(
                cases,
                r#"    <testcase classname="{class}" name="{name}" time="{:.2}">{verdict}</testcase>"#,
                took.as_secs_f64()
            )
            .ok();
        }
        let failures = self.trials.iter().filter(|(_, outcome, _)| matches!(outcome, Outcome::Found(_))).count();
        let skipped = self.coverage.trials_without_fault + self.coverage.unconfirmed;
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"fencepost provoke\" tests=\"{}\" \
             failures=\"{failures}\" skipped=\"{skipped}\" time=\"{}\">\n{cases}  </testsuite>\n</testsuites>\n",
            self.trials.len(),
            self.coverage.seconds,
        )
    }
}

/// Prints a line over that of the progress.
pub(super) fn say(line: &str) {
    eprintln!("{line:<80}");
}

fn page_lines(number: usize, page: &Page, folder: &Path) -> Vec<Line> {
    let harm = if page.is_lasting { "lasting" } else { "passing" };
    let mut lines = vec![Line(Tone::Bad, "finding", format!("{number}, {harm}: {}", page.title))];
    let steps = page.steps.iter().enumerate().map(|(number, step)| format!("{number}. {step}")).collect();
    let parts: [(_, Vec<_>); 6] = [
        ("steps", steps),
        ("fault", vec![page.fault.clone()]),
        ("harm", page.differences.iter().take(3).cloned().collect()),
        ("fix", vec![page.fix.to_owned()]),
        ("guard", Vec::from_iter(Some(page.guard.clone()).filter(|text| !text.is_empty()))),
        ("page", vec![folder.join("README.md").display().to_string()]),
    ];
    for (label, texts) in parts {
        for (index, text) in texts.into_iter().enumerate() {
            lines.push(Line(Tone::Plain, if index == 0 { label } else { "" }, text));
        }
    }
    lines.push(Line(Tone::Plain, "", String::new()));
    lines
}
