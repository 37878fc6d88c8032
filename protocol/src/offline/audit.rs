//! Judges the changes that a watch shows, after the fact.
//!
//! A watch shows what was stored, not who sent it or what they had read. So some rules cannot be judged, and the writer
//! is known only by its field manager.

use std::collections::{BTreeSet, HashMap};

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::Value;

use crate::{
    User,
    guard::Action,
    json,
    status::{
        Answer, Facts, Guard, Write, WriteScope, managed_fields::same_manager, predicate::Predicate,
        rules::check::Scope,
    },
};

/// So many writes that change nothing but noise, in so little time, are a loop rather than a heartbeat.
const LOOP_WRITES: usize = 3;
const LOOP_WINDOW: SignedDuration = SignedDuration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Symptom {
    StaleWrite,
    HotLoop,
}

#[derive(Debug, Serialize)]
pub struct Sighting {
    pub finding: Symptom,
    pub object: String,
    pub manager: String,
    pub detail: String,
}

struct Followed {
    object: Value,
    /// When its latest noisy writes were seen.
    noise: Vec<Timestamp>,
    looping: bool,
}

pub struct Auditor {
    guards: Vec<Guard>,
    /// The rules that restore values which only move on their own.
    quiet: BTreeSet<(String, String)>,
    split: bool,
    objects: HashMap<String, Followed>,
}

impl Auditor {
    /// Also says which rules it cannot judge, and why. `split` says whether the kind has a status subresource.
    pub fn new(guards: Vec<Guard>, split: bool) -> (Self, Vec<String>) {
        let mut guards: Vec<_> = guards.into_iter().map(Guard::enforcing).collect();
        let (mut unjudged, mut quiet) = (Vec::new(), BTreeSet::new());
        for guard in &mut guards {
            let name = guard.name.clone();
            guard.rules.retain(|rule| {
                let by_writer =
                    rule.when.iter().chain(&rule.unless).any(|predicate| matches!(predicate, Predicate::Writer { .. }));
                let (kept, unseen) = match (rule.check.reads_client_metadata(), rule.check.paths().is_empty()) {
                    _ if by_writer || rule.check.scope() == Scope::Object => (false, Some("who wrote")),
                    (true, true) => (false, Some("what the writer had read")),
                    (true, false) => (true, Some("which writes claimed")),
                    (false, _) => (true, None),
                };
                unjudged.extend(unseen.map(|what| {
                    let how = if kept { "is judged only in part" } else { "is not judged" };
                    format!("StatusGuard {name:?}, rule {:?} {how}: a watch does not show {what}", rule.name)
                }));
                quiet.extend((rule.check.actions() == [Action::Repair]).then(|| (name.clone(), rule.name.clone())));
                kept
            });
            unjudged.extend(guard.spec.exempt.is_some().then(|| {
                format!("StatusGuard {name:?}: exempt is not applied, since a watch does not show who wrote")
            }));
            unjudged.extend(guard.namespaces().needs_labels().then(|| {
                format!("StatusGuard {name:?}: namespaceSelector is not applied, so choose the namespace with -n")
            }));
        }
        (Self { guards, quiet, split, objects: HashMap::new() }, unjudged)
    }

    /// Versions may have been missed, and two that are not neighbours prove nothing.
    pub fn forget_all(&mut self) {
        self.objects.clear();
    }

    pub fn forget(&mut self, object: &Value) {
        self.objects.remove(&object["metadata"]["uid"].to_string());
    }

    /// How many objects it follows.
    pub fn count(&self) -> usize {
        self.objects.len()
    }

    /// Takes the next version of an object.
    pub fn see(&mut self, mut new: Value, now: Timestamp) -> Vec<Sighting> {
        // It differs by necessity, and would make the write look like one that the API server refuses.
        json::put(&mut new, &["metadata", "resourceVersion"], None);
        let fresh = || Followed { object: new.clone(), noise: Vec::new(), looping: false };
        let followed = self.objects.entry(new["metadata"]["uid"].to_string()).or_insert_with(fresh);
        let old = std::mem::replace(&mut followed.object, new.clone());
        let name = ["namespace", "name"]
            .iter()
            .filter_map(|field| new["metadata"][field].as_str())
            .collect::<Vec<_>>()
            .join("/");
        let sighting =
            |finding, detail| Sighting { finding, object: name.clone(), manager: manager(&old, &new), detail };

        let write = Write::new(
            WriteScope::between(&old, &new, Some(self.split)),
            User::default(),
            Some(old.clone()),
            new.clone(),
        );
        let guards = self.guards.iter().filter(|guard| guard.selects(&old, None) || guard.selects(&new, None));
        let verdicts: Vec<_> = guards.map(|guard| guard.judge(&write, None, &Facts::default())).collect();
        let all_noise =
            verdicts.iter().any(|verdict| matches!(&verdict.answer, Answer::Amend(calm) if write.is_no_op(calm)));
        let violations = verdicts.into_iter().flat_map(|verdict| verdict.violations);
        let (noise, stale): (Vec<_>, Vec<_>) =
            violations.partition(|it| self.quiet.contains(&(it.guard.clone(), it.rule.clone())));
        let mut sightings: Vec<_> =
            stale.iter().map(|violation| sighting(Symptom::StaleWrite, violation.to_string())).collect();

        let status_moved = !json::same(old.get("status"), new.get("status"));
        if status_moved && sightings.is_empty() && (only_times_differ(&old["status"], &new["status"]) || all_noise) {
            followed.noise.retain(|seen| now.duration_since(*seen) < LOOP_WINDOW);
            followed.noise.push(now);
            followed.noise.drain(..followed.noise.len().saturating_sub(LOOP_WRITES));
            let looping = followed.noise.len() == LOOP_WRITES;
            if looping && !followed.looping {
                let what = noise.first().map_or("timestamps", |violation| &violation.path);
                sightings.push(sighting(
                    Symptom::HotLoop,
                    format!("{LOOP_WRITES} writes within {} s changed nothing but {what}", LOOP_WINDOW.as_secs()),
                ));
            }
            followed.looping = looping;
        }
        sightings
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

/// The field manager that made a change. Times have whole seconds, so a gain in ownership counts before them.
fn manager(old: &Value, new: &Value) -> String {
    let before = json::items(&old["metadata"]["managedFields"]);
    let evidence = |entry: &&Value| {
        let was = before.iter().find(|was| same_manager(was, entry));
        let acted = was.is_none_or(|was| {
            was["time"] != entry["time"] || was["fieldsV1"].to_string().len() < entry["fieldsV1"].to_string().len()
        });
        (acted, owns_change(&entry["fieldsV1"], old, new), json::time(&entry["time"]))
    };
    let entry = json::items(&new["metadata"]["managedFields"]).iter().max_by_key(evidence);
    entry.and_then(|entry| entry["manager"].as_str()).unwrap_or("unknown").to_owned()
}

/// Whether a set of managed fields holds something that differs. A list counts as a whole.
fn owns_change(fields: &Value, old: &Value, new: &Value) -> bool {
    let mut members = fields
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(step, below)| Some((step.strip_prefix("f:")?, below)))
        .peekable();
    old != new && (members.peek().is_none() || members.any(|(key, below)| owns_change(below, &old[key], &new[key])))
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
    fn progress_beside_noise_is_no_hot_loop() {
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
