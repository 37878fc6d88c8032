//! The rules about generations and counters that a recording may support.
//!
//! A field that changes may become a candidate rule. The real judge then tries each candidate on every write, so a rule
//! that is left in passes them all. A recording cannot show that a rule will hold on other runs, so a rule also needs a
//! convention behind it, or much evidence.

use std::collections::{BTreeMap, BTreeSet};

use fencepost_protocol::{
    guard::Target,
    json,
    path::{Match, Path, Sides},
    status::{Facts, Guard},
};
use serde_json::{Value, json};

use super::{
    conventions::{self, CONDITIONS_OBSERVED},
    draft::{SuggestedRule, Suggestion},
    exception::{Exception, OBSERVED, integer},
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

pub(super) struct Candidates {
    target: Target,
    /// By the rule's path.
    candidates: BTreeMap<String, Candidate>,
}

/// Why a rule might be true.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Basis {
    Generation,
    Sequence,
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
    /// The writes that moved the value on while the rule applied.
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
    pub(super) fn rules(&self) -> Vec<SuggestedRule> {
        let mut candidates: Vec<_> = self.candidates.values().collect();
        candidates.sort_by_key(|candidate| (candidate.basis, candidate.path.wildcards()));
        candidates.into_iter().filter_map(Candidate::conclusion).collect()
    }

    /// Takes a write that changes the status.
    pub(super) fn take(&mut self, seen: &ObservedWrite<'_>, place: &impl Fn() -> String) {
        let objects = Sides { old: Some(seen.old), new: Some(&seen.write.new) };
        let old = &seen.old["status"];
        let new = &seen.write.new["status"];
        self.propose_for(old);
        self.propose_for(new);
        self.propose_counters(old, new, "/status");
        for candidate in self.candidates.values_mut() {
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
            } else if candidate.is_exercised_by(objects) {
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

    /// Proposes a rule for each `observedGeneration` that holds a number.
    fn propose_for(&mut self, status: &Value) {
        let conditions = json::items(&status["conditions"]).iter().filter(|condition| condition["type"].is_string());
        let parents = conditions.map(|condition| (CONDITIONS_OBSERVED, condition)).chain([(OBSERVED, status)]);
        for (path, parent) in parents {
            let observed = &parent["observedGeneration"];
            let rule = if observed.is_string() { conventions::not_older_as_string } else { conventions::not_older };
            if integer(observed).is_some() {
                self.propose(path, || (rule(path), Basis::Generation));
            }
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
            self.propose(&path, || {
                let basis = match parent {
                    "/status" if SEQUENCES.iter().any(|word| name.ends_with(word)) => Basis::Sequence,
                    "/status" if !GAUGES.split(' ').any(|word| name.contains(word)) => Basis::Counter,
                    _ => Basis::Coincidence("a number of this name may well fall or be reset"),
                };
                let words = format!("{}-never-falls", path.trim_start_matches("/status/"));
                let rule = SuggestedRule::new(&words, ("monotonic", json!({"path": path})), "This number only rises.");
                (SuggestedRule { unless: vec![Exception::Deleting], ..rule }, basis)
            });
        }
    }

    /// A rule is proposed no later than at the first write that could break it.
    fn propose(&mut self, path: &str, make: impl FnOnce() -> (SuggestedRule, Basis)) {
        if self.candidates.contains_key(path) || self.candidates.len() >= MAX_CANDIDATES {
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
            self.candidates.insert(path.to_owned(), candidate);
        }
    }
}

impl Candidate {
    /// Whether a write speaks for the rule: it changes a generation or raises a number, and no exception holds.
    fn is_exercised_by(&self, objects: Sides<'_>) -> bool {
        let Some(stored) = objects.old else { return false };
        let exercises = |found: Match<'_>| {
            let [old, new] = [found.value.old, found.value.new].map(|value| value.and_then(integer));
            let moves_on = old.zip(new).is_some_and(|(old, new)| match self.basis {
                Basis::Generation => old != new,
                _ => old < new,
            });
            moves_on && !self.rule.unless.iter().any(|exception| exception.holds(stored, found.value.old))
        };
        let mut is_exercised = false;
        self.path.walk(objects, |found| is_exercised |= exercises(found));
        is_exercised
    }

    /// The rule with its evidence. There is none if the recording refutes it and no convention speaks for it.
    fn conclusion(&self) -> Option<SuggestedRule> {
        let (writes, objects) = match self.basis {
            Basis::Generation => (3, 1),
            Basis::Sequence => (3, 2),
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
        match doubt {
            Some(why) => {
                rule.evidence.push(format!("{exercised} exercised it."));
                rule.comment_out(&why);
            }
            None => rule.evidence.push(format!("{exercised} exercised it, and none broke it.")),
        }
        Some(rule)
    }
}
