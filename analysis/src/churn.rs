//! Finds a child that is created and deleted in a loop.

use std::collections::HashMap;

use fencepost_protocol::{
    json,
    recording::{Event, EventType},
};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::stream;

/// Each create of a loop comes within this time of the last.
pub(crate) const GAP: SignedDuration = SignedDuration::from_secs(30);
/// This many rounds in a row are a loop.
pub(crate) const ROUNDS: usize = 5;

/// The objects of one resource that have been deleted of late, by namespace, name or its prefix, and owner.
#[derive(Default)]
pub(crate) struct Churn(HashMap<[String; 3], Rounds>);

struct Rounds {
    count: usize,
    /// When the object that was deleted last had been created.
    created_at: Timestamp,
    /// The UID of the one that has taken its place.
    successor: Option<String>,
}

impl Churn {
    /// Returns true for the delete that shows a loop. Each loop is reported once.
    pub(crate) fn see(&mut self, Event { kind, object, .. }: &Event) -> bool {
        if !matches!(kind, EventType::Added | EventType::Deleted) {
            return false;
        }
        let Some(created_at) = json::time(&object["metadata"]["creationTimestamp"]) else { return false };
        let uid = stream::key(object);
        if *kind == EventType::Added {
            self.0.retain(|_, rounds| created_at.duration_since(rounds.created_at) <= GAP * 2);
            if let Some(rounds) =
                self.0.get_mut(&role(object)).filter(|it| created_at.duration_since(it.created_at) <= GAP)
            {
                rounds.successor.get_or_insert_with(|| uid.to_owned());
            }
            return false;
        }
        let last = self.0.remove(&role(object)).filter(|rounds| rounds.successor.as_deref() == Some(uid));
        if has_finished(object) {
            return false;
        }
        let count = last.map_or(1, |rounds| rounds.count + 1);
        self.0.insert(role(object), Rounds { count, created_at, successor: None });
        count == ROUNDS
    }
}

/// A pod of a new revision has other labels, so a rollout is no loop.
fn role(object: &Value) -> [String; 3] {
    let metadata = &object["metadata"];
    let name = json::present(&metadata["generateName"]).unwrap_or(&metadata["name"]);
    let owner = format!("{} {}", metadata["ownerReferences"][0]["uid"], metadata["labels"]["controller-revision-hash"]);
    [metadata["namespace"].to_string(), name.to_string(), owner]
}

/// Work that has been done is rightly deleted, and followed by the next.
fn has_finished(object: &Value) -> bool {
    let status = &object["status"];
    let is_done = |word: &Value| word == "Succeeded" || word == "Complete";
    let mut conditions = json::items(&status["conditions"]).iter();
    let is_kept_running = object["spec"]["restartPolicy"] == "Always";
    !is_kept_running
        && (is_done(&status["phase"]) || conditions.any(|it| is_done(&it["type"]) && it["status"] == "True"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Counts the loops in a series of creates (`+N`) and deletes (`-N`). Object N is created at N times `seconds`.
    fn loops(series: &str, seconds: i64, phase: &str) -> usize {
        let mut churn = Churn::default();
        let event = |word: &str| {
            let number: i64 = word[1..].parse().unwrap();
            let created = Timestamp::from_second(number * seconds).unwrap();
            let metadata = json!({"uid": number.to_string(), "generateName": "web-", "creationTimestamp": created});
            let kind = if word.starts_with('+') { EventType::Added } else { EventType::Deleted };
            Event {
                kind,
                time: None,
                resource: None,
                object: json!({"metadata": metadata, "status": {"phase": phase}}),
            }
        };
        series.split(' ').filter(|word| churn.see(&event(word))).count()
    }

    #[test]
    fn only_quick_rounds_in_a_row_of_what_has_not_finished_are_a_loop() {
        let rounds = "+1 -1 +2 -2 +3 -3 +4 -4 +5 -5 +6 -6";
        assert_eq!(
            [loops(rounds, 2, "Running"), loops(rounds, 60, "Running"), loops(rounds, 2, "Succeeded")],
            [1, 0, 0]
        );
        assert_eq!(loops("+1 +2 +3 +4 +5 +6 -1 -2 -3 -4 -5 -6", 1, "Running"), 0);
    }
}
