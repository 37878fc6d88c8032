//! Finds two writers that keep undoing each other's change to one field.

use std::collections::{BTreeSet, HashMap};

use fencepost_protocol::{
    json,
    recording::{Event, EventType},
};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Map, Value};

use crate::stream;

/// Each change of a fight comes within this time of the last.
const GAP: SignedDuration = SignedDuration::from_mins(5);
/// A user may set a field a few times that an operator then resets, so it takes this many changes in turn.
const CHANGES: usize = 8;
/// These two share counters by design: one raises the use of a quota, and the other lowers it.
const CONTROL_PLANE: [&str; 2] = ["kube-apiserver", "kube-controller-manager"];
/// How many fields of one object are followed.
const FIELDS: usize = 32;

/// A field, and the two field managers that fight over it.
pub(crate) struct Fight {
    /// The keys that lead to the field.
    pub(crate) keys: Vec<String>,
    pub(crate) writers: [String; 2],
    pub(crate) changes: usize,
}

/// The last changes to each field of each object, by UID.
#[derive(Default)]
pub(crate) struct Fights(HashMap<String, Recent>);

struct Recent {
    /// While one writer has an object to itself, nothing else is kept.
    writer: String,
    fields: HashMap<Vec<String>, Turns>,
}

/// Changes to one field, by two writers in turn.
struct Turns {
    /// The last writer comes last.
    writers: [String; 2],
    /// The value that the last change replaced.
    replaced: u64,
    at: Timestamp,
    changes: usize,
    undone: usize,
}

impl Fights {
    /// Takes a write, and returns the fight that it shows. Each is reported once.
    pub(crate) fn see(&mut self, old: &Value, new: &Value, writer: &str, now: Timestamp) -> Option<Fight> {
        let fresh = || Recent { writer: writer.to_owned(), fields: HashMap::new() };
        let recent = self.0.entry(stream::key(new).to_owned()).or_insert_with(fresh);
        recent.fields.retain(|_, turns| now.duration_since(turns.at).abs() < GAP);
        if writer == "unknown" || (recent.writer == writer && recent.fields.is_empty()) {
            return None;
        }
        writer.clone_into(&mut recent.writer);
        let mut changed = Vec::new();
        changed_fields(&mut Vec::new(), old, new, &mut changed);
        let mut fight = None;
        for (keys, [old, new]) in changed {
            let mut turns = Turns {
                writers: [String::new(), writer.to_owned()],
                replaced: digest(old),
                at: now,
                changes: 1,
                undone: 0,
            };
            let is_in_turn =
                |last: &Turns| last.writers[1] != writer && (last.changes == 1 || last.writers[0] == writer);
            if let Some(last) = recent.fields.remove(&keys).filter(is_in_turn) {
                turns.changes = last.changes + 1;
                turns.undone = last.undone + usize::from(digest(new) == last.replaced);
                [_, turns.writers[0]] = last.writers;
            }
            // One of the two may want another value each time, as an autoscaler does.
            let is_bookkeeping = turns.writers.iter().all(|writer| CONTROL_PLANE.contains(&writer.as_str()));
            if turns.changes == CHANGES && turns.undone >= CHANGES / 2 - 1 && !is_bookkeeping {
                fight.get_or_insert_with(|| Fight {
                    keys: keys.clone(),
                    writers: turns.writers.clone(),
                    changes: CHANGES,
                });
            }
            if recent.fields.len() < FIELDS {
                recent.fields.insert(keys, turns);
            }
        }
        fight
    }

    /// Forgets the objects that `event` says are gone, or may be.
    pub(crate) fn follow(&mut self, event: &Event) {
        match event.kind {
            EventType::Deleted => drop(self.0.remove(stream::key(&event.object))),
            EventType::Error => self.0.clear(),
            EventType::Added | EventType::Modified | EventType::Bookmark => {}
        }
    }
}

/// Collects the innermost fields that differ. A list whose length changes counts as one field.
fn changed_fields<'a>(
    keys: &mut Vec<String>,
    old: &'a Value,
    new: &'a Value,
    found: &mut Vec<(Vec<String>, [&'a Value; 2])>,
) {
    if old == new || found.len() >= FIELDS || *keys == ["metadata", "generation"] {
        return;
    }
    let mut enter = |key: String, old, new| {
        keys.push(key);
        changed_fields(keys, old, new, found);
        keys.pop();
    };
    if [old, new].iter().all(|value| value.is_object() || value.is_null()) {
        for key in [old, new].into_iter().filter_map(Value::as_object).flat_map(Map::keys).collect::<BTreeSet<_>>() {
            enter(key.clone(), &old[key], &new[key]);
        }
    } else if old.is_array() && json::items(old).len() == json::items(new).len() {
        for (index, (old, new)) in json::items(old).iter().zip(json::items(new)).enumerate() {
            enter(index.to_string(), old, new);
        }
    } else {
        found.push((keys.clone(), [old, new]));
    }
}

fn digest(value: &Value) -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::new(), value)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Gives the paths of the fights in a series of writes to `/spec/replicas`, each a writer and a value.
    fn fights(writes: &str, seconds_apart: i64) -> Vec<String> {
        let object = |replicas: &str| json!({"metadata": {"uid": "a"}, "spec": {"replicas": replicas}});
        let mut fights = Fights::default();
        let mut old = object("1");
        let mut found = Vec::new();
        for (index, write) in (0..).zip(writes.split(' ')) {
            let (who, value) = write.split_at(1);
            let now = Timestamp::from_second(index * seconds_apart).unwrap();
            let new = object(value);
            found.extend(
                fights.see(&old, &new, who, now).map(|it| format!("{} {}", it.keys.join("/"), it.writers.concat())),
            );
            old = new;
        }
        found
    }

    #[test]
    fn two_writers_fight_only_if_they_take_turns_soon_and_one_puts_its_value_back() {
        let tug = "a2 b1 a2 b1 a2 b1 a2 b1 a2 b1 a2 b1";
        assert_eq!(fights(tug, 1), ["spec/replicas ba"]);
        assert_eq!(fights("a2 b1 a3 b1 a4 b1 a5 b1 a6 b1", 1).len(), 1);
        assert!(fights(tug, 600).is_empty());
        for calm in
            ["a2 a1 a2 a1 a2 a1 a2 a1 a2 a1", "a2 b3 a4 b5 a6 b7 a8 b9 a10 b11", "a2 b1 a2 b1 c2 b1 a2 b1 c2 b1"]
        {
            assert!(fights(calm, 1).is_empty(), "{calm}");
        }
    }
}
