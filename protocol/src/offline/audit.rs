//! Judges the changes that a watch shows, after the fact.
//!
//! A watch shows what was stored, not who sent it or what they had read. So some rules cannot be judged, and the writer
//! is known only by its field manager.

use std::collections::{BTreeSet, HashMap};

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::Value;

use super::stream::{self, VersionStream};
use crate::{
    json,
    status::{Answer, Facts, Guard, Rule, predicate::Predicate, rules::check::Scope},
};

/// This many needless writes within `LOOP_WINDOW` are a hot loop. Fewer may be a heartbeat.
const LOOP_WRITES: usize = 3;
const LOOP_WINDOW: SignedDuration = SignedDuration::from_secs(10);

/// The kinds of finding that an audit makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Symptom {
    /// A stored write violates a rule.
    StaleWrite,
    /// Several writes in quick succession changed only timestamps, or the values of a `quiet` rule.
    HotLoop,
}

/// One finding of an audit.
#[derive(Debug, Serialize)]
pub struct AuditFinding {
    /// The kind of finding.
    pub finding: Symptom,
    /// The object's `namespace/name`, or its name if it is cluster-scoped.
    pub object: String,
    /// The field manager that most likely wrote, or `unknown`.
    pub manager: String,
    /// What was wrong with the write, for people.
    pub detail: String,
}

/// The recent needless writes to one object.
#[derive(Default)]
struct LoopDetector {
    seen_at: Vec<Timestamp>,
    looping: bool,
}

impl LoopDetector {
    /// Counts a needless write. Returns true only for the one that starts a loop, so that a loop is reported once.
    fn starts_loop(&mut self, now: Timestamp) -> bool {
        self.seen_at.retain(|seen| now.duration_since(*seen) < LOOP_WINDOW);
        self.seen_at.push(now);
        self.seen_at.drain(..self.seen_at.len().saturating_sub(LOOP_WRITES));
        let was_looping = std::mem::replace(&mut self.looping, self.seen_at.len() == LOOP_WRITES);
        self.looping && !was_looping
    }
}

/// Finds stale writes and hot loops in the successive versions of one resource's objects.
pub struct Auditor {
    guards: Vec<Guard>,
    /// The guard's and the rule's name of each `quiet` rule. Their violations count towards a loop, and are not stale.
    quiet_rules: BTreeSet<(String, String)>,
    versions: VersionStream,
    loops: HashMap<String, LoopDetector>,
}

impl Auditor {
    /// Also returns a line for each rule or setting that it cannot apply, with the reason.
    pub fn new(guards: Vec<Guard>, has_status_subresource: bool) -> (Self, Vec<String>) {
        let mut guards: Vec<_> = guards.into_iter().map(Guard::enforcing).collect();
        let (mut unjudged, mut quiet_rules) = (Vec::new(), BTreeSet::new());
        for guard in &mut guards {
            let name = guard.name.clone();
            guard.rules.retain(|rule| {
                if rule.is_quiet() {
                    quiet_rules.insert((name.clone(), rule.name.clone()));
                }
                let Some((missing, judged_in_part)) = missing_from_a_watch(rule) else { return true };
                let how = if judged_in_part { "is judged only in part" } else { "is not judged" };
                let rule = &rule.name;
                unjudged.push(format!("StatusGuard {name:?}, rule {rule:?} {how}: a watch does not show {missing}"));
                judged_in_part
            });
            if guard.spec.exempt.is_some() {
                let why = "exempt is not applied, since a watch does not show who wrote";
                unjudged.push(format!("StatusGuard {name:?}: {why}"));
            }
            if guard.namespaces().needs_labels() {
                let why = "namespaceSelector is not applied, so choose the namespace with -n";
                unjudged.push(format!("StatusGuard {name:?}: {why}"));
            }
        }
        let versions = VersionStream::new(has_status_subresource);
        (Self { guards, quiet_rules, versions, loops: HashMap::new() }, unjudged)
    }

    /// Forgets all objects. Call it when versions may have been missed: two with a gap between them are not one write.
    pub fn forget_all(&mut self) {
        self.versions.clear();
        self.loops.clear();
    }

    /// Forgets a deleted object.
    pub fn forget(&mut self, object: &Value) {
        self.versions.remove(object);
        self.loops.remove(&stream::key(object));
    }

    /// How many objects the auditor remembers.
    pub fn count(&self) -> usize {
        self.versions.object_count()
    }

    /// Takes the next version of an object, which was seen at `now`, and judges the write that made it.
    pub fn see(&mut self, new: Value, now: Timestamp) -> Vec<AuditFinding> {
        let Some(observed) = self.versions.push(new) else { return Vec::new() };
        let (old, new, write) = (&observed.old, observed.new, &observed.write);
        let finding = |finding, detail| AuditFinding {
            finding,
            object: observed.object_name(),
            manager: observed.manager(),
            detail,
        };

        let guards =
            self.guards.iter().filter(|guard| guard.selectors_match(old, None) || guard.selectors_match(new, None));
        let verdicts: Vec<_> = guards.map(|guard| guard.judge(write, None, &Facts::default())).collect();
        let repaired_to_no_op = verdicts
            .iter()
            .any(|verdict| matches!(&verdict.answer, Answer::Amend(repaired) if write.is_no_op(repaired)));
        let violations = verdicts.into_iter().flat_map(|verdict| verdict.violations);
        let (quiet, stale): (Vec<_>, Vec<_>) =
            violations.partition(|it| self.quiet_rules.contains(&(it.guard.clone(), it.rule.clone())));
        if !stale.is_empty() {
            return stale.iter().map(|violation| finding(Symptom::StaleWrite, violation.to_string())).collect();
        }

        let is_needless = !json::same(old.get("status"), new.get("status"))
            && (repaired_to_no_op || only_times_differ(&old["status"], &new["status"]));
        if !is_needless || !self.loops.entry(stream::key(new)).or_default().starts_loop(now) {
            return Vec::new();
        }
        let what = quiet.first().map_or("timestamps", |violation| &violation.path);
        let detail = format!("{LOOP_WRITES} writes within {} s changed nothing but {what}", LOOP_WINDOW.as_secs());
        vec![finding(Symptom::HotLoop, detail)]
    }
}

/// What the rule needs and a watch does not show, and whether the rule can still be judged in part.
fn missing_from_a_watch(rule: &Rule) -> Option<(&'static str, bool)> {
    let tests_writer =
        rule.when.iter().chain(&rule.unless).any(|predicate| matches!(predicate, Predicate::Writer { .. }));
    if tests_writer || rule.check.scope() == Scope::Object {
        Some(("who wrote", false))
    } else if !rule.check.reads_client_metadata() {
        None
    } else if rule.check.paths().is_empty() {
        Some(("what the writer had read", false))
    } else {
        Some(("which writes claimed", true))
    }
}

fn only_times_differ(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            old.len() == new.len()
                && old.iter().all(|(key, old)| new.get(key).is_some_and(|new| only_times_differ(old, new)))
        }
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len() && old.iter().zip(new).all(|(old, new)| only_times_differ(old, new))
        }
        _ => old == new || (json::time(old).is_some() && json::time(new).is_some()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::status::testing::guard;

    fn version(count: u8) -> Value {
        json!({"metadata": {"uid": "a", "resourceVersion": count.to_string()}, "status": {"count": count}})
    }

    #[test]
    fn versions_on_either_side_of_a_gap_are_not_compared() {
        let (mut auditor, _) = Auditor::new(vec![guard("monotonic: {path: /status/count}")], true);
        let see = |auditor: &mut Auditor, count| auditor.see(version(count), Timestamp::UNIX_EPOCH).len();
        assert_eq!([see(&mut auditor, 5), see(&mut auditor, 4)], [0, 1]);
        auditor.forget_all();
        assert_eq!([see(&mut auditor, 3), see(&mut auditor, 2)], [0, 1]);
    }

    #[test]
    fn progress_beside_a_quiet_value_is_no_hot_loop() {
        for (progress, expected) in [(1, 0), (0, 1)] {
            let (mut auditor, _) = Auditor::new(vec![guard("quiet: {paths: [/status/sync/nonce]}")], true);
            let version =
                |beat| json!({"metadata": {"uid": "a"}, "status": {"done": beat * progress, "sync": {"nonce": beat}}});
            assert_eq!((0..10).flat_map(|beat| auditor.see(version(beat), Timestamp::UNIX_EPOCH)).count(), expected);
        }
    }

    #[test]
    fn a_heartbeat_is_no_hot_loop() {
        for (period, expected) in [(30, 0), (1, 1)] {
            let (mut auditor, _) = Auditor::new(Vec::new(), true);
            let beats = (0..10).map(|beat| Timestamp::from_second(beat * period).unwrap());
            let loops =
                beats.flat_map(|now| auditor.see(json!({"metadata": {"uid": "a"}, "status": {"seen": now}}), now));
            assert_eq!(loops.count(), expected);
        }
    }
}
