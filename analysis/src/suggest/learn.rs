//! Learns a guard from the writes of a healthy operator.

use std::collections::{BTreeMap, BTreeSet};

use fencepost_protocol::{guard::Target, recording::Event};
use k8s_openapi::jiff::Timestamp;

use super::{
    candidates::Candidates,
    conventions,
    draft::Suggestion,
    finals::{self, Finals},
    quiet::SeenLoops,
};
use crate::{loops::Loops, stream::VersionStream, text::counted};

/// Learns a guard for each resource in some recordings.
#[derive(Default)]
pub struct Learners {
    by_resource: BTreeMap<String, Learner>,
    /// The recording that is being read.
    file: String,
    /// The latest time in it. An object at rest has no events, so those of other kinds show how long it was watched.
    now: Option<Timestamp>,
}

impl Learners {
    /// Takes the next event, which starts on this line of this file.
    pub fn learn(&mut self, event: Event, file: &str, line: usize) {
        if self.file != file {
            self.end_recording();
            file.clone_into(&mut self.file);
        }
        self.now = self.now.max(finals::time_of(&event));
        match event.target() {
            Some(target) if !target.may_be_guarded() => {}
            Some(target) => {
                let learner = self.by_resource.entry(target.to_string()).or_insert_with(|| Learner::new(target));
                learner.learn(event, || format!("{file}:{line}"));
            }
            None => self.by_resource.values_mut().for_each(|learner| learner.learn(event.clone(), String::new)),
        }
    }

    fn end_recording(&mut self) {
        let end = self.now.take();
        for learner in self.by_resource.values_mut() {
            learner.finals.end_recording(end);
        }
    }

    /// One line for each conventional rule that the recordings break. Such a write was probably stale.
    pub fn suspicions(&self) -> Vec<String> {
        self.by_resource.values().flat_map(|learner| learner.candidates.suspicions()).collect()
    }

    /// The guards that the evidence supports: one for each resource whose status was written.
    pub fn suggestions(mut self) -> Vec<Suggestion> {
        self.end_recording();
        for learner in self.by_resource.values_mut() {
            learner.finals.join_recordings();
        }
        self.by_resource.values().filter_map(Learner::suggestion).collect()
    }
}

/// Learns the guard of one resource from its events.
struct Learner {
    target: Target,
    versions: VersionStream,
    status_writes: u64,
    candidates: Candidates,
    finals: Finals,
    loops: Loops,
    seen_loops: SeenLoops,
}

impl Learner {
    fn new(target: Target) -> Self {
        let versions = VersionStream::new(false);
        let candidates = Candidates::new(target.clone());
        Self {
            target,
            versions,
            status_writes: 0,
            candidates,
            finals: Finals::default(),
            loops: Loops::default(),
            seen_loops: SeenLoops::default(),
        }
    }

    /// Takes the next event of the resource. `place` says where it is in the recording.
    fn learn(&mut self, event: Event, place: impl Fn() -> String) {
        self.finals.follow(&event);
        self.loops.follow(&event);
        self.versions.push(event, |seen| {
            let new = &seen.write.new;
            if seen.old["status"] != new["status"] {
                self.status_writes += 1;
                self.candidates.take(seen, &place);
            }
            if let Some(time) = seen.time
                && let Some(found) = self.loops.see(seen.old, new, None, time)
            {
                self.seen_loops.add(found, new, time, &place);
            }
        });
    }

    /// The guard that the evidence supports. There is none if no status was written.
    fn suggestion(&self) -> Option<Suggestion> {
        let mut fence = conventions::fence();
        fence.evidence.push("0 writes exercised it, because a recording does not show what a writer had read.".into());
        let finals = self.finals.rules(self.versions.has_status_subresource());
        let mut rules = [vec![fence], self.candidates.rules(), finals, self.seen_loops.rules()].concat();
        let mut names = BTreeSet::new();
        rules.retain(|rule| names.insert(rule.name.clone()));
        rules.sort_by_key(|rule| rule.is_commented_out);

        let target = &self.target;
        let gaps = self.versions.gaps();
        let mut draft = (self.status_writes > 0).then(|| Suggestion::new(target, rules))?;
        draft.note(format!("A guard for {target}, learned from {}.", counted(self.status_writes, "status write")));
        draft.note(
            "Try it on another recording with `fencepost check --replay`, and in Warn, before you enforce it.".into(),
        );
        let gaps = (gaps > 0).then(|| format!("Nothing was learned across {}.", counted(gaps, "gap")));
        for note in gaps.into_iter().chain(self.candidates.suspicions()).chain(self.seen_loops.note()) {
            draft.note(format!("Note: {note}"));
        }
        Some(draft)
    }
}

#[cfg(test)]
mod tests {
    use fencepost_protocol::{
        WriteScope,
        status::{Answer, Facts, Write},
    };
    use serde_json::{Value, json};

    use super::*;
    use crate::{stream::tests::modified, suggest::draft::SuggestedRule};

    /// Learns from objects at generation 9, each of which gets `writes` statuses a second apart.
    fn learner(objects: u8, writes: i64, status: impl Fn(i64) -> Value) -> Learner {
        let target = Target { group: "example.com".into(), resource: "widgets".into(), versions: Vec::new() };
        let mut learner = Learner::new(target);
        for (object, tick) in (0..objects).flat_map(|object| (0..=writes).map(move |tick| (object, tick))) {
            let metadata = json!({"uid": object.to_string(), "name": "it", "generation": 9});
            let spec = json!({"size": tick + 1000});
            let event = modified(
                json!({"metadata": metadata, "spec": status(tick).get("mirror").map(|_| spec), "status": status(tick)}),
            );
            learner.learn(Event { time: Timestamp::from_second(tick).ok(), ..event }, || format!("file:{tick}"));
        }
        learner
    }

    /// The rules apart from `fence`, with a `#` before those that are commented out.
    fn rules(objects: u8, writes: i64, status: impl Fn(i64) -> Value) -> Vec<String> {
        let suggestion = learner(objects, writes, status).suggestion().unwrap();
        assert_eq!(serde_saphyr::from_str::<Value>(&suggestion.to_string()).unwrap(), suggestion.manifest());
        suggestion.compile().unwrap();
        let name = |rule: &SuggestedRule| format!("{}{}", if rule.is_commented_out { "#" } else { "" }, rule.name);
        suggestion.rules.iter().skip(1).map(name).collect()
    }

    #[test]
    fn a_convention_needs_less_evidence_than_a_number_that_happened_to_rise() {
        let status =
            |tick| json!({"observedGeneration": tick, "revision": tick, "synced": tick, "readyReplicas": tick});
        assert_eq!(
            rules(2, 3, status),
            ["not-older", "revision-never-falls", "#synced-never-falls", "#readyreplicas-never-falls"]
        );
        assert_eq!(
            rules(3, 9, status),
            ["not-older", "revision-never-falls", "synced-never-falls", "#readyreplicas-never-falls"]
        );
        assert_eq!(rules(1, 1, status)[..2], ["#not-older", "#revision-never-falls"]);
    }

    #[test]
    fn a_number_that_was_reset_once_gets_no_rule() {
        assert_eq!(rules(3, 20, |tick| if tick == 10 { json!({}) } else { json!({"synced": tick}) }), [""; 0]);
    }

    #[test]
    fn a_number_that_follows_the_spec_may_fall_with_it() {
        assert_eq!(rules(3, 9, |tick| json!({"mirror": tick + 1000})), ["#mirror-never-falls"]);
    }

    #[test]
    fn a_stale_write_in_the_recording_is_named_and_its_rule_left_out() {
        let status = |tick| json!({"observedGeneration": if tick == 5 { 2 } else { tick }});
        assert_eq!(rules(1, 8, status), ["#not-older"]);
        let first = "file:5: /status/observedGeneration of it went from 4 to 2.";
        let expected = format!("The recording seems to hold 1 stale write. The first is at {first}");
        assert_eq!(learner(1, 8, status).candidates.suspicions(), [expected]);
    }

    #[test]
    fn quiet_is_offered_only_for_a_loop_and_ends_it() {
        let time = |tick| Timestamp::from_second(tick).unwrap();
        assert_eq!(
            rules(1, 9, |tick| json!({"seen": time(tick), "step": "a".repeat(tick.try_into().unwrap())})),
            [""; 0]
        );

        assert_eq!(rules(1, 9, |tick| json!({"seen": time(tick), "expires": time(tick + 3600)})), [""; 0]);

        assert_eq!(rules(1, 9, |tick| json!({"commit": format!("{:x}", request_id(tick))})), [""; 0]);

        let looping = |tick: i64| {
            let mut items = [
                json!({"name": "a", "at": time(tick)}),
                json!({"name": "b", "last_error": format!("id {:x}", request_id(tick))}),
            ];
            items.rotate_left(usize::from(tick % 2 == 0));
            json!({"items": items})
        };
        assert_eq!(rules(1, 5, looping), ["no-timestamp-loop", "no-id-loop", "no-order-loop"]);
        let guard = learner(1, 5, looping).suggestion().unwrap().compile().unwrap().enforcing();
        let [old, new] = [6, 7].map(|tick| json!({"metadata": {}, "status": looping(tick)}));
        let write = Write::stored(WriteScope::CustomStatus, old.clone(), new);
        assert_eq!(guard.judge(&write, None, &Facts::default()).answer, Answer::Amend(old));
    }

    /// An ID that differs from tick to tick in its letters.
    fn request_id(tick: i64) -> i64 {
        0x1a2b_3c4a + tick % 6
    }
}
