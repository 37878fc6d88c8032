//! The `quiet` rules that would have ended the hot loops of a recording.

use std::collections::BTreeSet;

use fencepost_protocol::{
    json,
    path::{Path, Sides},
};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::draft::SuggestedRule;
use crate::{
    loops::{self, HotLoop},
    noise::{Noise, Noises},
    text::counted,
};

/// A `quiet` rule has at most this many paths.
const MAX_PATHS: usize = 16;
/// A field with one of these words in its name holds text for people.
const PROSE: [&str; 4] = ["error", "message", "reason", "requestid"];

#[derive(Default)]
pub(super) struct SeenLoops {
    count: u64,
    /// Where the first one is, and what it did.
    first: Option<String>,
    noises: Noises,
}

impl SeenLoops {
    /// Takes a loop that `object` was in at the time `now`.
    pub(super) fn add(&mut self, found: HotLoop, object: &Value, now: Timestamp, place: &impl Fn() -> String) {
        self.count += 1;
        self.first.get_or_insert_with(|| format!("{}: {}", place(), found.detail));
        // A time that lies ahead is a deadline, such as a certificate's expiry, and must be stored as it is.
        let is_quiet = |(path, _): &(String, Noise)| {
            let (Ok(path), mut lies_ahead) = (path.parse::<Path>(), false) else { return false };
            path.walk(Sides { old: None, new: Some(object) }, |found| {
                let time = found.value.new.and_then(json::time);
                lies_ahead |= time.is_some_and(|time| time.duration_since(now) > loops::WINDOW);
            });
            !lies_ahead
        };
        if found.noises.iter().all(is_quiet) && self.noises.len() < 3 * MAX_PATHS {
            self.noises.extend(found.noises);
        }
    }

    pub(super) fn note(&self) -> Option<String> {
        Some(format!("It holds {}. The first is at {}.", counted(self.count, "hot loop"), self.first.as_ref()?))
    }

    /// There is none for a status that flaps, for the order of a list that has no key, or for all values of a map.
    pub(super) fn rules(&self) -> Vec<SuggestedRule> {
        let rule = |name, wanted: fn(&str, Noise) -> bool, option: Value, what: &str| {
            let named = self.noises.iter().filter(|(path, noise)| wanted(path, *noise) && !path.ends_with('*'));
            let paths: BTreeSet<_> = named.map(|(path, _)| path).take(MAX_PATHS).collect();
            let mut check = json!({"paths": paths});
            json_patch::merge(&mut check, &option);
            let mut rule = SuggestedRule::new(name, ("quiet", check), &format!("A write that only {what} is undone."));
            rule.evidence.push(format!("The recording holds {}.", counted(self.count, "hot loop")));
            (!paths.is_empty()).then_some(rule)
        };
        let every = json!({"every": format!("{}s", loops::WINDOW.as_secs())});
        // In any other field an ID or a number may be the news, as in a revision or the name of a leader.
        let is_in_text = |path: &str, noise| {
            let field = path.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
            matches!(noise, Noise::Id | Noise::Numbers { .. }) && PROSE.iter().any(|word| field.contains(word))
        };
        let is_keyed_order =
            |path: &str, noise| noise == Noise::Order && path.rsplit('/').nth(1).is_some_and(|it| it.ends_with(')'));
        [
            rule("no-timestamp-loop", |_, noise| noise == Noise::Time, every, "moves a time on a little"),
            rule("no-id-loop", is_in_text, json!({"onlyIds": true}), "changes the numbers and IDs in a text"),
            rule("no-order-loop", is_keyed_order, json!({}), "reorders a list"),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}
