//! The rules that a recording may support.
//!
//! A field that changes may become a candidate rule. The real judge then tries each candidate on every write, so a rule
//! that is left in passes them all. A recording cannot show that a rule will hold on other runs, so a rule also needs a
//! convention behind it, or much evidence.

use std::collections::{BTreeMap, BTreeSet};

use fencepost_protocol::{
    guard::Target,
    json,
    path::{Path, Sides},
    status::{Facts, Guard},
};
use serde_json::{Value, json};

use super::{
    conventions::{self, CONDITIONS_OBSERVED, OBSERVED, PHASE_FIELDS},
    draft::{SuggestedRule, Suggestion},
};
use crate::{
    noise,
    stream::{self, ObservedWrite},
    text::counted,
};

/// A guard has at most 64 rules.
const MAX_CANDIDATES: usize = 48;
/// No rule needs evidence from more objects than this, so no more are remembered.
const ENOUGH_OBJECTS: usize = 3;

/// A number whose name ends in one of these words only rises, by convention.
const SEQUENCES: [&str; 6] = ["epoch", "generation", "offset", "revision", "sequence", "serial"];
/// A number with one of these words in its name measures something that can shrink, or is reset after a success.
const GAUGES: &str = "active attempt available backoff bytes capacity connection current desired duration error fail free healthy \
    instance item lag member node number pending percent pod progress queue ready replica retr running \
    scheduled shard size step updated used worker";
/// A condition of one of these types says that work has ended.
const ENDINGS: [&str; 4] = ["Complete", "Completed", "Finished", "Succeeded"];

pub(super) struct Candidates {
    target: Target,
    /// By the rule's path, and the value that it keeps.
    candidates: BTreeMap<(String, String), Candidate>,
}

/// Why a rule might be true.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Basis {
    Generation,
    Sequence,
    Success,
    Counter,
    /// Nothing but the recording speaks for it. The text says how a healthy operator may break it.
    Coincidence(&'static str),
}

struct Candidate {
    rule: SuggestedRule,
    basis: Basis,
    path: Path,
    /// The rule alone, compiled.
    guard: Guard,
    exercised: u64,
    /// How many of those writes set it to a number that the spec has too.
    mirrored: u64,
    objects: BTreeSet<String>,
    broken: u64,
    first_breach: Option<String>,
}

impl Candidates {
    pub(super) fn new(target: Target) -> Self {
        Self { target, candidates: BTreeMap::new() }
    }

    /// One line for each conventional rule that the recording breaks.
    pub(super) fn suspicions(&self) -> Vec<String> {
        let conventional = self.candidates.values().filter(|candidate| candidate.basis <= Basis::Sequence);
        let describe = |Candidate { broken, first_breach, .. }: &Candidate| {
            let first = first_breach.as_ref()?;
            Some(format!("The recording seems to hold {}. The first is at {first}", counted(*broken, "stale write")))
        };
        conventional.filter_map(describe).collect()
    }

    /// The rules with their evidence, the conventional ones first.
    pub(super) fn rules(&self, has_status_subresource: bool) -> Vec<SuggestedRule> {
        let shows_edits = self.candidates.keys().any(|(path, _)| path == OBSERVED);
        let (mut candidates, mut names): (Vec<_>, _) = (self.candidates.values().collect(), BTreeSet::new());
        candidates.sort_by_key(|candidate| (candidate.basis, candidate.path.wildcards()));
        let mut rules: Vec<_> = candidates.into_iter().filter_map(Candidate::conclusion).collect();
        rules.retain(|rule| names.insert(rule.name.clone()));
        for rule in rules.iter_mut().filter(|rule| has_status_subresource && rule.check.0 == "transitions") {
            rule.unless.push(if shows_edits { conventions::has_unseen_edit() } else { conventions::was_ever_edited() });
        }
        rules
    }

    /// Takes a write that changes the status.
    pub(super) fn take(&mut self, seen: &ObservedWrite<'_>, place: &impl Fn() -> String) {
        let objects = Sides { old: Some(seen.old), new: Some(&seen.write.new) };
        let old = &seen.old["status"];
        let new = &seen.write.new["status"];
        self.propose_for(old);
        self.propose_for(new);
        self.propose_counters(old, new, "/status");
        for ((_, kept), candidate) in &mut self.candidates {
            if !candidate.path.changed(objects) {
                continue;
            }
            if let Some(violation) = candidate.guard.judge(seen.write, None, &Facts::default()).violations.first() {
                candidate.broken += 1;
                candidate.first_breach.get_or_insert_with(|| {
                    let (stored, sent) = violation.values.clone().unwrap_or_default();
                    let object = stream::object_name(&seen.write.new);
                    format!("{}: {} of {object} went from {stored} to {sent}.", place(), violation.path)
                });
            } else if is_exercised(candidate, kept, objects) {
                candidate.exercised += 1;
                let is_in_spec = |value: &Value| {
                    seen.write.new["spec"].as_object().is_some_and(|spec| spec.values().any(|it| it == value))
                };
                candidate
                    .path
                    .walk(objects, |found| candidate.mirrored += u64::from(found.value.new.is_some_and(is_in_spec)));
                if candidate.objects.len() < ENOUGH_OBJECTS {
                    candidate.objects.insert(stream::key(&seen.write.new).to_owned());
                }
            }
        }
    }

    /// Proposes the rules about generations, phases and conditions that this status has the fields for.
    fn propose_for(&mut self, status: &Value) {
        if status["observedGeneration"].is_i64() {
            self.propose(OBSERVED, "", || (conventions::not_older(OBSERVED), Basis::Generation));
        }
        for condition in json::items(&status["conditions"]) {
            if condition["observedGeneration"].is_i64() && condition["type"].is_string() {
                let rule = || (conventions::not_older(CONDITIONS_OBSERVED), Basis::Generation);
                self.propose(CONDITIONS_OBSERVED, "", rule);
            }
            if let Some(ending) = ENDINGS.iter().find(|it| condition["type"] == **it && condition["status"] == "True") {
                let field = format!("conditions/(type={ending})/status");
                self.propose(&format!("/status/{field}"), "True", || {
                    let mut rule = conventions::stays(&field, vec![json!("True")], "true");
                    rule.name = format!("stays-{}", ending.to_ascii_lowercase());
                    rule.comments = vec![format!("A {ending} condition that is True stays True.")];
                    (rule, Basis::Coincidence("a retry may reset it"))
                });
            }
        }
        for (field, phase) in PHASE_FIELDS.into_iter().filter_map(|field| Some((field, status[field].as_str()?))) {
            let basis = match phase {
                _ if conventions::is_success(phase) => Basis::Success,
                _ if conventions::is_failure(phase) => Basis::Coincidence("the operator may try again"),
                _ => continue,
            };
            let rule = || (conventions::stays(field, vec![json!(phase)], phase), basis);
            self.propose(&format!("/status/{field}"), phase, rule);
        }
    }

    /// Proposes a `monotonic` rule for each integer that changes, apart from those in lists.
    fn propose_counters(&mut self, old: &Value, new: &Value, parent: &str) {
        let fields = old.as_object().into_iter().flatten();
        for (key, old) in fields.filter(|(key, old)| new[key] != **old && noise::is_field_name(key)) {
            let path = format!("{parent}/{key}");
            let name = key.to_ascii_lowercase();
            if old.is_object() && path.matches('/').count() < 4 {
                self.propose_counters(old, &new[key], &path);
            }
            if !old.is_i64() || path == OBSERVED {
                continue;
            }
            self.propose(&path, "", || {
                let basis = match parent {
                    "/status" if SEQUENCES.iter().any(|word| name.ends_with(word)) => Basis::Sequence,
                    "/status" if !GAUGES.split(' ').any(|word| name.contains(word)) => Basis::Counter,
                    _ => Basis::Coincidence("a number of this name may well fall or be reset"),
                };
                let words = format!("{}-never-falls", path.trim_start_matches("/status/"));
                let rule = SuggestedRule::new(&words, ("monotonic", json!({"path": path})), "This number only rises.");
                (SuggestedRule { unless: vec![conventions::is_being_deleted()], ..rule }, basis)
            });
        }
    }

    /// A rule is proposed no later than at the first write that could break it.
    fn propose(&mut self, path: &str, kept: &str, make: impl FnOnce() -> (SuggestedRule, Basis)) {
        let is_known = self.candidates.keys().any(|known| known.0 == path && known.1 == kept);
        if is_known || self.candidates.len() >= MAX_CANDIDATES {
            return;
        }
        let (rule, basis) = make();
        if let (Ok(parsed), Ok(guard)) = (path.parse(), Suggestion::new(&self.target, vec![rule.clone()]).compile()) {
            let objects = BTreeSet::new();
            let candidate = Candidate {
                rule,
                basis,
                path: parsed,
                guard,
                exercised: 0,
                mirrored: 0,
                objects,
                broken: 0,
                first_breach: None,
            };
            self.candidates.insert((path.to_owned(), kept.to_owned()), candidate);
        }
    }
}

/// Whether a write that changes the candidate's path speaks for it: it sets a generation, raises a number, or reaches the
/// value that is `kept`.
fn is_exercised(candidate: &Candidate, kept: &str, objects: Sides<'_>) -> bool {
    let mut exercised = false;
    candidate.path.walk(objects, |found| {
        exercised |= found.value.differ()
            && match candidate.basis {
                _ if !kept.is_empty() => found.value.new.is_some_and(|new| new == kept),
                Basis::Generation => found.value.new.is_some(),
                _ => found.value.old.is_some() && json::decreased(found.value.new, found.value.old),
            };
    });
    exercised
}

impl Candidate {
    /// The rule with its evidence. There is none if the recording refutes it and no convention speaks for it.
    fn conclusion(&self) -> Option<SuggestedRule> {
        let (writes, objects) = match self.basis {
            Basis::Generation => (3, 1),
            Basis::Sequence => (3, 2),
            Basis::Success => (3, ENOUGH_OBJECTS),
            Basis::Counter | Basis::Coincidence(_) => (12, ENOUGH_OBJECTS),
        };
        let doubt = match self.basis {
            Basis::Counter | Basis::Coincidence(_) if self.broken > 0 || self.exercised == 0 => return None,
            _ if self.broken > 0 => Some(format!("{} broke it", counted(self.broken, "write"))),
            Basis::Coincidence(why) => Some(why.to_owned()),
            Basis::Counter if self.mirrored * 2 > self.exercised => Some("it follows a number in the spec".to_owned()),
            _ if self.exercised < writes || self.objects.len() < objects => {
                Some(format!("it needs {writes} writes to {}", counted(objects as u64, "object")))
            }
            _ => None,
        };
        let mut rule = self.rule.clone();
        let exercised = counted(self.exercised, "write");
        rule.is_commented_out = doubt.is_some();
        rule.comments.push(match doubt {
            Some(why) => format!("{exercised} exercised it. It is commented out, because {why}."),
            None => format!("{exercised} exercised it, and none broke it."),
        });
        Some(rule)
    }
}
