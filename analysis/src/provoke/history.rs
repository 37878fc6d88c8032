//! What was really stored, and when. It gives a finding its timeline, and a restart its older list.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use fencepost_protocol::{
    mark::Marker,
    recording::{Event, EventType},
};
use serde::Serialize;
use serde_json::Value;

use super::diff::changes;
use crate::{
    loops::push_bounded,
    stream::{self, Version},
};

/// How many versions of each object are remembered, and how many edits of a resource.
const VERSIONS: usize = 32;
/// How long a deleted object is remembered, and how far back an older list goes.
const MEMORY: Duration = Duration::from_mins(1);
/// A timeline shows this many of the writes that the operator had missed.
const SHOWN: usize = 3;

/// One line of a timeline.
#[derive(Clone, Debug, Serialize)]
pub struct Step {
    /// When it happened, in seconds into the run.
    pub at: f64,
    /// `seen`, `stored`, `lagged` or `wrote`.
    pub step: &'static str,
    /// What happened, for people.
    pub detail: String,
}

impl Step {
    pub(super) fn new(at: Duration, step: &'static str, detail: String) -> Self {
        Self { at: (at.as_secs_f64() * 100.0).round() / 100.0, step, detail }
    }
}

/// The moment just after an edit, which the operator had not yet acted on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rewind {
    /// When it was, into the run.
    pub at: Duration,
    /// The cluster's resourceVersion then.
    pub resource_version: u64,
}

/// The recent versions of one resource's objects.
#[derive(Default)]
pub(super) struct History {
    /// By `namespace/name`, so that an object which was created again shows as that.
    objects: HashMap<String, Versions>,
    deletions: VecDeque<(Duration, String)>,
    edits: VecDeque<Rewind>,
}

#[derive(Default)]
struct Versions {
    /// There is none once the object is gone.
    latest: Option<Version>,
    moments: VecDeque<Moment>,
}

struct Moment {
    at: Duration,
    resource_version: u64,
    uid: String,
    generation: i64,
    /// What the write did, and who sent it.
    change: String,
}

/// What is known of the operator's view of an object when it wrote.
pub(super) struct View<'a> {
    /// Its watch had delivered nothing later than this.
    pub(super) as_of: Duration,
    /// The `metadata` that it sent, which may give the generation and UID that it had read.
    pub(super) sent: &'a Value,
}

impl History {
    /// `is_listed` is true of an object that was there before the watch began.
    pub(super) fn observe(&mut self, event: Event, at: Duration, is_listed: bool, marker: Option<&Marker>) {
        while let Some((_, name)) = self.deletions.pop_front_if(|(deleted, _)| at > *deleted + MEMORY) {
            if self.objects.get(&name).is_some_and(|versions| versions.latest.is_none()) {
                self.objects.remove(&name);
            }
        }
        if matches!(event.kind, EventType::Bookmark | EventType::Error) {
            return;
        }
        let name = stream::object_name(&event.object);
        let new = Version::new(event.object);
        let versions = self.objects.entry(name.clone()).or_default();
        let resource_version = new.resource_version.unwrap_or_default();
        if versions.moments.back().is_some_and(|last| last.resource_version >= resource_version) {
            return;
        }
        let generation = stream::generation(&new.object);
        let (change, is_edit) = match &versions.latest {
            _ if event.kind == EventType::Deleted => ("it was gone".to_owned(), false),
            None if is_listed => (format!("it was at generation {generation}"), false),
            None => ("it was created".to_owned(), true),
            Some(old) if stream::is_being_deleted(&new.object) && !stream::is_being_deleted(&old.object) => {
                ("its deletion began".to_owned(), true)
            }
            Some(old) => {
                let change = format!("{} changed {}", new.writer_after(old), changes(&old.object, &new.object, marker));
                (change, old.object["spec"] != new.object["spec"])
            }
        };
        if is_edit {
            push_bounded(&mut self.edits, Rewind { at, resource_version }, VERSIONS);
        }
        let uid = stream::key(&new.object).to_owned();
        push_bounded(&mut versions.moments, Moment { at, resource_version, uid, generation, change }, VERSIONS);
        versions.latest = Some(new).filter(|_| event.kind != EventType::Deleted);
        if versions.latest.is_none() {
            self.deletions.push_back((at, name));
        }
    }

    /// Whether `object` has been edited since its latest version here.
    pub(super) fn is_edited(&self, object: &Value) -> bool {
        let latest = self.objects.get(&stream::object_name(object)).and_then(|versions| versions.latest.as_ref());
        latest.is_some_and(|latest| stream::is_edited(&latest.object, object))
    }

    /// The edits of the last minute, apart from those so fresh that a list of them is hardly old.
    pub(super) fn recent_edits(&self, now: Duration) -> impl Iterator<Item = Rewind> {
        self.edits
            .iter()
            .copied()
            .filter(move |edit| (edit.at + Duration::from_secs(2)..edit.at + MEMORY).contains(&now))
    }

    /// The newest version of the object `name` that the operator can have seen, and the later ones up to `stored`.
    pub(super) fn timeline(&self, name: &str, view: &View<'_>, stored: Option<u64>) -> Vec<Step> {
        let moments = self.objects.get(name).into_iter().flat_map(|versions| &versions.moments);
        let moments: Vec<_> = moments.filter(|it| stored.is_none_or(|stored| it.resource_version <= stored)).collect();
        let can_have_seen = |moment: &&Moment| {
            moment.at <= view.as_of
                && view.sent["generation"].as_i64().is_none_or(|sent| sent == 0 || sent == moment.generation)
                && view.sent["uid"].as_str().is_none_or(|sent| sent.is_empty() || sent == moment.uid)
        };
        let seen = moments.iter().rposition(can_have_seen);
        let missed = &moments[seen.map_or(0, |index| index + 1)..];
        let seen = seen.map(|index| {
            let Moment { at, generation, resource_version, .. } = moments[index];
            Step::new(
                *at,
                "seen",
                format!("{name} at generation {generation}, up to resourceVersion {resource_version}"),
            )
        });
        // The first write that it missed is often the cause, and the last ones show what it overwrote.
        let shown = missed.iter().enumerate().filter(|(index, _)| *index == 0 || index + SHOWN > missed.len());
        seen.into_iter().chain(shown.map(|(_, moment)| Step::new(moment.at, "stored", moment.change.clone()))).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::stream::tests::modified;

    fn version(number: u64) -> Event {
        let metadata = json!({"name": "it", "uid": "a", "resourceVersion": number.to_string(), "generation": number});
        modified(json!({"metadata": metadata, "spec": {"size": number}}))
    }

    fn history() -> History {
        let mut history = History::default();
        (1..=9).for_each(|number| history.observe(version(number), Duration::from_secs(number), number == 1, None));
        history
    }

    fn timeline(as_of: u64, sent: &Value) -> Vec<String> {
        let steps = history().timeline("it", &View { as_of: Duration::from_secs(as_of), sent }, Some(8));
        steps.iter().map(|step| format!("{} {}", step.step, step.at)).collect()
    }

    #[test]
    fn the_operator_has_seen_no_more_than_its_watch_delivered_or_its_write_says() {
        assert_eq!(timeline(7, &Value::Null), ["seen 7", "stored 8"]);
        assert_eq!(timeline(7, &json!({"generation": 2})), ["seen 2", "stored 3", "stored 7", "stored 8"]);
    }

    #[test]
    fn a_deleted_object_is_forgotten_after_a_minute() {
        let mut history = history();
        history.observe(Event { kind: EventType::Deleted, ..version(10) }, Duration::from_secs(10), false, None);
        history.observe(Event { kind: EventType::Bookmark, ..version(11) }, Duration::from_secs(71), false, None);
        assert_eq!((history.objects.len(), history.recent_edits(Duration::from_secs(68)).count()), (0, 1));
    }
}
