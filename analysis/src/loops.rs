//! Finds hot loops: runs of status writes that come quickly and say nothing new.

use std::collections::{BTreeSet, HashMap, VecDeque};

use fencepost_protocol::recording::{Event, EventType};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::{
    following,
    noise::{self, Noise, Noises},
    stream,
};

/// The writes of a loop lie within this time. Slower ones may be a heartbeat.
pub(super) const WINDOW: SignedDuration = SignedDuration::from_secs(10);
/// This many needless writes in a row are a loop.
const NEEDLESS_WRITES: usize = 3;
/// A healthy status may go back to an earlier state now and then, so flapping takes more writes.
const FLAPPING_WRITES: usize = 6;
/// How many earlier states of an object are remembered.
const STATES: usize = 8;

pub(super) struct HotLoop {
    /// What the writes did, for people.
    pub(super) detail: String,
    /// What differed between them. It is empty if the status flaps.
    pub(super) noises: Noises,
}

/// The recent status writes to each object of one resource.
#[derive(Default)]
pub(super) struct Loops(HashMap<String, Recent>);

#[derive(Default)]
struct Recent {
    /// The generation that the last write left.
    generation: i64,
    /// The fingerprints of the last statuses, the stored one last.
    states: VecDeque<u64>,
    /// The last writes, as long as each said nothing new.
    wasted: VecDeque<(Timestamp, Waste)>,
    /// When the object was last in a loop. A loop is reported only at its start.
    looped_at: Option<Timestamp>,
}

enum Waste {
    /// A `quiet` rule on this path would undo the write.
    Quiet(String),
    Noise(Noises),
    /// The status went back to an earlier state.
    Return,
}

impl Loops {
    /// Takes a write, and returns the loop that it starts. `quiet` is the path of a `quiet` rule that would undo it.
    pub(super) fn see(&mut self, old: &Value, new: &Value, quiet: Option<&str>, now: Timestamp) -> Option<HotLoop> {
        let key = stream::key(new);
        if stream::is_edited(old, new) {
            self.edited(key);
            return None;
        }
        if old["status"] == new["status"] {
            return None;
        }
        let recent = self.0.entry(key.to_owned()).or_default();
        if std::mem::replace(&mut recent.generation, stream::generation(new)) != stream::generation(old) {
            recent.states.clear();
            recent.wasted.clear();
        }
        let state = noise::fingerprint(&new["status"]);
        let waste = (quiet.map(|path| Waste::Quiet(path.to_owned())))
            .or_else(|| noise::between(&old["status"], &new["status"]).map(Waste::Noise))
            .or_else(|| recent.states.contains(&state).then_some(Waste::Return))
            .filter(|waste| waste.is_needless_even_in_a_follower() || !following::may_follow_others(old, new));
        push_bounded(&mut recent.states, state, STATES);
        let Some(waste) = waste else {
            recent.wasted.clear();
            return None;
        };
        recent.wasted.retain(|(time, _)| now.duration_since(*time).abs() < WINDOW);
        push_bounded(&mut recent.wasted, (now, waste), FLAPPING_WRITES);
        let found = recent.hot_loop()?;
        let goes_on = recent.looped_at.replace(now).is_some_and(|time| now.duration_since(time).abs() < WINDOW);
        (!goes_on).then_some(found)
    }

    /// Notes that the object with this key has been edited. The writes that answer an edit are no loop.
    pub(super) fn edited(&mut self, key: &str) {
        if let Some(recent) = self.0.get_mut(key) {
            recent.states.clear();
            recent.wasted.clear();
        }
    }

    /// Forgets the objects that `event` says are gone, or may be.
    pub(super) fn follow(&mut self, event: &Event) {
        match event.kind {
            EventType::Deleted => drop(self.0.remove(stream::key(&event.object))),
            EventType::Error => self.0.clear(),
            EventType::Added | EventType::Modified | EventType::Bookmark => {}
        }
    }
}

impl Recent {
    fn hot_loop(&self) -> Option<HotLoop> {
        let last = |count: usize| Some(self.wasted.range(self.wasted.len().checked_sub(count)?..).map(|(_, it)| it));
        let noises = |wasted: &mut dyn Iterator<Item = &Waste>| -> Noises {
            let noises = wasted.filter_map(|it| if let Waste::Noise(noises) = it { Some(noises) } else { None });
            noises.flatten().cloned().collect()
        };
        let within = |count| format!("{count} writes within {} s", WINDOW.as_secs());
        let only =
            |count, what, noises| HotLoop { detail: format!("{} changed nothing but {what}", within(count)), noises };

        if last(NEEDLESS_WRITES)?.all(Waste::is_needless) {
            let noises = noises(&mut last(NEEDLESS_WRITES)?);
            let what =
                if let Some((_, Waste::Quiet(path))) = self.wasted.back() { path.clone() } else { name(&noises) };
            return Some(only(NEEDLESS_WRITES, what, noises));
        }
        if last(FLAPPING_WRITES)?.any(|waste| matches!(waste, Waste::Return)) {
            let detail = format!("the status flaps: {} only went back to earlier states", within(FLAPPING_WRITES));
            return Some(HotLoop { detail, noises: Noises::new() });
        }
        let noises = noises(&mut last(FLAPPING_WRITES)?);
        let goes_both_ways = noises.iter().any(|(path, noise)| {
            *noise == Noise::Numbers { rose: true } && noises.contains(&(path.clone(), Noise::Numbers { rose: false }))
        });
        goes_both_ways.then(|| only(FLAPPING_WRITES, name(&noises), noises))
    }
}

impl Waste {
    /// Whether the write is needless even if the status only reports on other objects. Their counts and names come and go.
    fn is_needless_even_in_a_follower(&self) -> bool {
        match self {
            Self::Quiet(_) => true,
            Self::Noise(noises) => noises.iter().all(|(_, noise)| matches!(noise, Noise::Time | Noise::Order)),
            Self::Return => false,
        }
    }

    /// Whether the write cannot have been progress.
    fn is_needless(&self) -> bool {
        match self {
            Self::Quiet(_) => true,
            Self::Noise(noises) => !noises.iter().any(|(_, noise)| matches!(noise, Noise::Numbers { .. })),
            Self::Return => false,
        }
    }
}

fn name(noises: &Noises) -> String {
    let name = |(path, noise): &(String, Noise)| match noise {
        Noise::Time => "timestamps".to_owned(),
        Noise::Id => format!("IDs in {path}"),
        Noise::Numbers { .. } => format!("numbers in {path}"),
        Noise::Order => format!("the order of {}", path.split("/(").next().unwrap_or(path)),
    };
    noises.iter().map(name).collect::<BTreeSet<_>>().into_iter().take(4).collect::<Vec<_>>().join(" and ")
}

/// Adds an item, and drops the oldest if there are then more than `most`.
pub(super) fn push_bounded<T>(items: &mut VecDeque<T>, item: T, most: usize) {
    if items.len() == most {
        items.pop_front();
    }
    items.push_back(item);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The loops in 30 writes, `period` seconds apart.
    fn loops(period: i64, object: impl Fn(i64) -> Value) -> Vec<String> {
        let mut loops = Loops::default();
        let see = |tick| loops.see(&object(tick), &object(tick + 1), None, Timestamp::from_second(tick * period).ok()?);
        (0..30).filter_map(see).map(|found| found.detail).collect()
    }

    fn status_loops(period: i64, status: impl Fn(i64) -> Value) -> Vec<String> {
        loops(period, |tick| json!({"status": status(tick)}))
    }

    #[test]
    fn a_loop_is_reported_once_and_a_heartbeat_never() {
        let beat = |tick| json!({"seen": Timestamp::from_second(tick).unwrap()});
        assert_eq!(status_loops(1, beat), ["3 writes within 10 s changed nothing but timestamps"]);
        assert_eq!(status_loops(30, beat), [""; 0]);
    }

    #[test]
    fn a_status_that_flaps_is_a_loop_unless_it_follows_edits() {
        let flapping = status_loops(1, |tick| json!({"ready": tick % 2 == 0}));
        assert_eq!(flapping, ["the status flaps: 6 writes within 10 s only went back to earlier states"]);
        let edited = |tick: i64| json!({"spec": {"on": (tick + 1) / 2 % 2 == 0}, "status": {"on": tick / 2 % 2 == 0}});
        assert_eq!(loops(1, edited), [""; 0]);
    }

    #[test]
    fn a_status_that_follows_other_objects_is_no_loop() {
        let ready = |tick: i64| json!({"readyReplicas": 7 + tick % 2, "phase": if tick % 2 == 0 { "Degraded" } else { "Ready" }});
        assert_eq!(status_loops(1, ready), [""; 0]);
        assert_eq!(status_loops(1, |tick| json!({"used": {"cpu": format!("{}m", 700 + tick % 2 * 100)}})), [""; 0]);
        let of_kind = |api_version: &str, kind: &str, status: fn(i64) -> Value| {
            loops(1, |tick| json!({"apiVersion": api_version, "kind": kind, "status": status(tick)})).len()
        };
        let flapping = |tick| json!({"ready": tick % 2 == 0});
        assert_eq!(of_kind("v1", "Pod", flapping), 0);
        assert_eq!(
            of_kind("batch/v1", "Job", |tick| json!({"uncounted": [format!("{:08x}", 0xabc_def0 + tick * 7)]})),
            0
        );
        assert_eq!(of_kind("v1", "Service", flapping), 1, "two load balancers may fight over it");
        assert_eq!(of_kind("v1", "Node", |tick| json!({"seen": Timestamp::from_second(tick).unwrap()})), 1);
        assert_eq!(status_loops(1, |tick| json!({"shard": tick % 2})).len(), 1);
    }

    #[test]
    fn the_answers_to_requests_by_annotation_are_no_loop() {
        let time = |tick: i64| Timestamp::from_second(tick / 2).unwrap();
        let asked =
            |tick| json!({"metadata": {"annotations": {"at": time(tick + 1)}}, "status": {"handled": time(tick)}});
        assert_eq!(loops(1, asked), [""; 0]);
    }

    #[test]
    fn numbers_in_text_are_progress_as_long_as_they_go_one_way() {
        assert_eq!(status_loops(1, |tick| json!({"message": format!("copied {} bytes", tick * 1_234_567)})), [""; 0]);
        assert_eq!(status_loops(1, |tick| json!({"message": format!("{} left", 100 - tick)})), [""; 0]);
        let ports = status_loops(1, |tick| json!({"message": format!("port {} reset", tick * 7919 % 10_007)}));
        assert_eq!(ports, ["6 writes within 10 s changed nothing but numbers in /status/message"]);
    }
}
