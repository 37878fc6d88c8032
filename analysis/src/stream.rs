//! Turns successive versions of objects into the writes that made them. A watch and a recording feed it alike.

use std::{collections::HashMap, marker::PhantomData};

use fencepost_protocol::{
    WriteScope, depth, json,
    recording::{Event, EventType},
    status::{Write, write::managed_fields::same_manager},
};
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

/// How many objects of one resource are kept parsed.
const MOST_PARSED: usize = 1024;

/// The latest version of each object of one resource.
#[derive(Default)]
pub(crate) struct VersionStream {
    /// It becomes true with the first write that shows it.
    has_status_subresource: bool,
    /// The objects that have changed of late, by UID.
    latest: HashMap<String, Version>,
    /// The others, as compressed JSON. A parsed object takes over ten times the room of its JSON.
    packed: HashMap<String, Box<[u8]>>,
    gaps: u64,
}

/// One version of an object. The two fields that change with every write are kept apart from the rest.
#[derive(Serialize, Deserialize)]
#[expect(clippy::struct_field_names, reason = "resourceVersion is Kubernetes' own name")]
pub(super) struct Version {
    pub(super) object: Value,
    pub(super) resource_version: Option<u64>,
    managed_fields: Value,
    /// The resourceVersion from which the object has been followed.
    followed_from: Option<u64>,
}

/// The write that most likely lay between two consecutive versions of one object.
pub(crate) struct ObservedWrite<'a> {
    pub(crate) old: &'a Value,
    /// Its user is empty, because a stored object does not say who wrote it.
    pub(crate) write: &'a Write,
    pub(crate) resource_version: Option<u64>,
    /// The field manager that most likely wrote, or `unknown`.
    pub(crate) manager: &'a str,
    /// When it was seen, or else the whole second that `managedFields` give.
    pub(crate) time: Option<Timestamp>,
}

impl VersionStream {
    pub(crate) fn new(has_status_subresource: bool) -> Self {
        Self { has_status_subresource, ..Self::default() }
    }

    fn unpack(&mut self, key: &str) {
        let Some((key, packed)) = self.packed.remove_entry(key) else { return };
        if self.latest.len() >= MOST_PARSED {
            self.packed.extend(self.latest.drain().map(|(key, version)| (key, pack(&version))));
        }
        match unpack(&packed) {
            Some(version) => drop(self.latest.insert(key, version)),
            // It was within a level of the deepest that can be read.
            None => self.gaps += 1,
        }
    }

    /// Takes the next event, and calls `judge` if it shows one whole write.
    pub(crate) fn push<T>(&mut self, event: Event, judge: impl FnOnce(&ObservedWrite<'_>) -> T) -> Option<T> {
        let key = key(&event.object).to_owned();
        match event.kind {
            EventType::Added | EventType::Modified => {}
            EventType::Bookmark => return None,
            EventType::Deleted => {
                self.packed.remove(&key);
                return self.latest.remove(&key).and(None);
            }
            EventType::Error => {
                self.gaps += 1;
                self.latest.clear();
                self.packed.clear();
                return None;
            }
        }
        let new = Version::new(event.object);
        self.unpack(&key);
        let Some(latest) = self.latest.get_mut(&key) else { return self.packed.insert(key, pack(&new)).and(None) };
        // Recordings may be given in any order.
        if new.resource_version.zip(latest.followed_from).is_some_and(|(version, first)| version < first) {
            *latest = new;
            self.gaps += 1;
            return None;
        }
        if new.is_known_after(latest) {
            return None;
        }
        let old = std::mem::replace(latest, Version { followed_from: latest.followed_from, ..new });
        // A delete sets the deletionTimestamp, and no rule judges a delete.
        if is_being_deleted(&latest.object) && !is_being_deleted(&old.object) {
            return None;
        }
        let rise = generation(&latest.object).saturating_sub(generation(&old.object));
        let changes_status = old.object.get("status") != latest.object.get("status");
        self.has_status_subresource |= changes_status && rise == 0;
        let skips_a_write = !(0..=1).contains(&rise) || (self.has_status_subresource && changes_status && rise == 1);
        if event.kind == EventType::Added || skips_a_write || old.object["apiVersion"] != latest.object["apiVersion"] {
            self.gaps += 1;
            return None;
        }

        let scope = match (self.has_status_subresource, changes_status) {
            (false, _) => WriteScope::Whole,
            (true, false) => WriteScope::Main,
            (true, true) => WriteScope::BuiltInStatus,
        };
        let manager = latest.writer_after(&old).to_owned();
        let time = event.time.or_else(|| latest.written_at());
        // The objects are lent to the write, since copying them would take longer than judging them.
        let write = Write::stored(scope, old.object, latest.object.take());
        let old = write.old.as_ref()?;
        let resource_version = latest.resource_version;
        let judged = judge(&ObservedWrite { old, write: &write, resource_version, manager: &manager, time });
        latest.object = write.new;
        Some(judged)
    }

    pub(crate) fn object_count(&self) -> usize {
        self.latest.len() + self.packed.len()
    }

    /// How often versions were missing. Two with a gap between them are not one write.
    pub(crate) fn gaps(&self) -> u64 {
        self.gaps
    }

    pub(crate) fn has_status_subresource(&self) -> bool {
        self.has_status_subresource
    }
}

/// Identifies an object by its UID, so that a new object of the same name starts afresh.
pub(super) fn key(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap_or_default()
}

/// `namespace/name`, or just the name of a cluster-scoped object.
pub(super) fn object_name(object: &Value) -> String {
    let parts = ["namespace", "name"].map(|field| object["metadata"][field].as_str());
    parts.into_iter().flatten().collect::<Vec<_>>().join("/")
}

/// It is 0 for a kind that has none.
pub(super) fn generation(object: &Value) -> i64 {
    object["metadata"]["generation"].as_i64().unwrap_or_default()
}

/// Whether the spec, the labels or the annotations differ. An operator has reason to answer such a write.
pub(super) fn is_edited(old: &Value, new: &Value) -> bool {
    old["spec"] != new["spec"]
        || ["labels", "annotations"].iter().any(|field| old["metadata"][field] != new["metadata"][field])
}

pub(super) fn is_being_deleted(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// Gives compressed JSON.
pub(super) fn pack(value: &impl Serialize) -> Box<[u8]> {
    lz4_flex::block::compress_prepend_size(&serde_json::to_vec(value).unwrap_or_default()).as_slice().into()
}

/// It gives `None` for what is nested too deep to be read again.
pub(super) fn unpack<T: DeserializeOwned>(packed: &[u8]) -> Option<T> {
    let json = lz4_flex::block::decompress_size_prepended(packed).ok()?;
    depth::parse(str::from_utf8(&json).ok()?, PhantomData).ok()
}

impl Version {
    pub(super) fn new(mut object: Value) -> Self {
        let mut take = |field| object.get_mut("metadata")?.as_object_mut()?.remove(field);
        let resource_version = take("resourceVersion").and_then(|version| version.as_str()?.parse().ok());
        let managed_fields = take("managedFields").unwrap_or_default();
        Self { object, resource_version, managed_fields, followed_from: resource_version }
    }

    /// Whether this version is no news once `latest` has been seen, as where two recordings overlap.
    pub(super) fn is_known_after(&self, latest: &Self) -> bool {
        let versions = self.resource_version.zip(latest.resource_version);
        versions.is_some_and(|(this, known)| this < known || (this == known && self.object == latest.object))
    }

    /// The field manager that most likely wrote. The times in `managedFields` have whole seconds and often tie, so a
    /// manager whose entry changed comes first, then one that owns a changed field, and only then the latest.
    pub(super) fn writer_after(&self, old: &Self) -> &str {
        let before = json::items(&old.managed_fields);
        let likelihood = |entry: &&Value| {
            let was = before.iter().find(|was| same_manager(was, entry));
            let entry_changed =
                was.is_none_or(|was| was["time"] != entry["time"] || size(&was["fieldsV1"]) < size(&entry["fieldsV1"]));
            (entry_changed, owns_change(&entry["fieldsV1"], &old.object, &self.object), json::time(&entry["time"]))
        };
        let is_writer =
            |entry: &&Value| !json::text(&entry["manager"]).starts_with(fencepost_protocol::names::RECEIPT_PREFIX);
        let entry = json::items(&self.managed_fields).iter().filter(is_writer).max_by_key(likelihood);
        entry.and_then(|entry| entry["manager"].as_str()).unwrap_or("unknown")
    }

    fn written_at(&self) -> Option<Timestamp> {
        let times = json::items(&self.managed_fields).iter().map(|entry| &entry["time"]);
        json::time(times.max_by_key(|time| time.as_str())?)
    }
}

/// How many fields a set of managed fields has.
fn size(fields: &Value) -> usize {
    fields.as_object().into_iter().flatten().map(|(_, below)| 1 + size(below)).sum()
}

/// Whether a set of managed fields holds something that differs. A list counts as a whole.
fn owns_change(fields: &Value, old: &Value, new: &Value) -> bool {
    let mut members = fields
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(step, below)| Some((step.strip_prefix("f:")?, below)))
        .peekable();
    match members.peek() {
        None => old != new,
        Some(_) => members.any(|(key, below)| owns_change(below, &old[key], &new[key])),
    }
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::json;

    use super::*;

    pub(crate) fn modified(object: Value) -> Event {
        Event { kind: EventType::Modified, time: None, resource: None, object }
    }

    /// The writes in events of one object, each given as its type, resourceVersion, generation and status.
    fn writes(events: &[(EventType, u8, u8, u8)]) -> (Vec<String>, u64) {
        let mut stream = VersionStream::new(false);
        let push = |&(kind, version, generation, status): &(EventType, u8, u8, u8)| {
            let metadata = json!({"uid": "a", "resourceVersion": version.to_string(), "generation": generation});
            let event = Event { kind, ..modified(json!({"metadata": metadata, "status": status})) };
            stream.push(event, |seen| format!("{} to {}", seen.old["status"], seen.write.new["status"]))
        };
        (events.iter().filter_map(push).collect(), stream.gaps())
    }

    #[test]
    fn each_version_is_paired_with_the_one_before_it_of_the_same_object() {
        let mut stream = VersionStream::new(true);
        let mut push = |uid: &str, status: u8| {
            let version = json!({"metadata": {"uid": uid, "resourceVersion": status.to_string()}, "status": status});
            stream.push(modified(version), |seen| format!("{} to {}", seen.old["status"], seen.write.new["status"]))
        };
        assert_eq!([push("a", 1), push("b", 2)], [None, None]);
        assert_eq!([push("a", 3), push("a", 4), push("b", 5)].map(Option::unwrap), ["1 to 3", "3 to 4", "2 to 5"]);
    }

    #[test]
    fn versions_on_either_side_of_a_gap_are_no_write() {
        use EventType::{Added, Error, Modified};
        for gap in [
            &[(Added, 5, 1, 3)][..],
            &[(Error, 0, 0, 0), (Modified, 5, 1, 3)],
            &[(Modified, 5, 3, 3)],
            // The first write has shown a status subresource, so no write changes both.
            &[(Modified, 5, 2, 3)],
        ] {
            let generation = gap[gap.len() - 1].2;
            let events = [&[(Added, 1, 1, 1), (Modified, 2, 1, 2)], gap, &[(Modified, 6, generation, 4)]].concat();
            assert_eq!(writes(&events), (vec!["1 to 2".into(), "3 to 4".into()], 1), "{gap:?}");
        }
    }

    #[test]
    fn recordings_that_overlap_show_each_write_once() {
        use EventType::{Added, Modified};
        let events =
            [(Added, 1, 1, 1), (Modified, 2, 1, 2), (Added, 1, 1, 1), (Modified, 2, 1, 2), (Modified, 3, 1, 3)];
        assert_eq!(writes(&events), (vec!["1 to 2".into(), "2 to 3".into()], 0));
    }

    #[test]
    fn an_earlier_recording_is_judged_after_a_later_one() {
        use EventType::{Added, Modified};
        let events = [(Added, 5, 1, 5), (Modified, 6, 1, 6), (Added, 1, 1, 1), (Modified, 2, 1, 2)];
        assert_eq!(writes(&events), (vec!["5 to 6".into(), "1 to 2".into()], 1));
    }

    fn writer(old: Value, new: Value) -> String {
        Version::new(new).writer_after(&Version::new(old)).to_owned()
    }

    #[test]
    fn a_claims_receipt_is_not_its_writer() {
        let operator = json!({"manager": "operator", "fieldsV1": {"f:status": {}}});
        let receipt = json!({"manager": "fencepost-claim/a", "fieldsV1": {}});
        let old = json!({"metadata": {"managedFields": [operator]}, "status": 1});
        assert_eq!(writer(old, json!({"metadata": {"managedFields": [operator, receipt]}, "status": 2})), "operator");
    }

    #[test]
    fn the_writer_is_the_manager_that_owns_the_change() {
        let version = |phase: &str| {
            let owners = [("operator", "f:status"), ("kubectl", "f:spec")]
                .map(|(manager, field)| json!({"manager": manager, "fieldsV1": {field: {}}}));
            json!({"metadata": {"managedFields": owners}, "spec": 1, "status": phase})
        };
        assert_eq!(writer(version("New"), version("Done")), "operator");
    }

    #[test]
    fn each_write_is_shown_whole_however_many_objects_change() {
        let mut stream = VersionStream::new(true);
        for step in 0..3 {
            for uid in 0..=MOST_PARSED {
                let object = json!({"metadata": {"uid": uid.to_string()}, "status": [uid, step]});
                let event = Event { kind: EventType::Modified, time: None, resource: None, object };
                let before = stream.push(event, |seen| seen.old["status"].clone());
                assert_eq!(before, (step > 0).then(|| json!([uid, step - 1])));
            }
        }
        assert_eq!((stream.object_count(), stream.gaps()), (MOST_PARSED + 1, 0));
        assert!(stream.latest.len() < MOST_PARSED);
    }
}
