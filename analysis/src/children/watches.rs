//! Keeps what the watches in some recordings showed, so that an object can be looked up as it was at any revision.
//!
//! Each kind has its own watch, so the order of two kinds' events in a file says nothing. Their resourceVersions do,
//! because they are revisions of one etcd.

use std::collections::{BTreeMap, HashMap, HashSet};

use fencepost_protocol::{
    json,
    recording::{Event, EventType},
};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::stream;

/// An object whose `ADDED` event arrives within this time of its creation is new.
const FRESH: SignedDuration = SignedDuration::from_secs(10);

/// What an event says has happened to its object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    Created,
    /// It was `ADDED`, and any number of writes may lie behind that.
    Listed,
    Updated,
    /// It has only a new resourceVersion. That is how a delete looks in a recording of bare objects.
    Repeated,
    Deleted,
}

/// One event of a watch.
pub(super) struct Sighting {
    pub(super) change: Change,
    pub(super) revision: u64,
    pub(super) line: usize,
    pub(super) time: Option<Timestamp>,
    pub(super) namespace: String,
    pub(super) is_being_deleted: bool,
    /// The field manager that created the object, if this is its create.
    pub(super) creator: Option<String>,
    /// The object as compressed JSON, without its resourceVersion and `managedFields`.
    packed: Box<[u8]>,
}

/// The events of one resource in one file, with no gap between them.
#[derive(Default)]
pub(super) struct Watch {
    pub(super) file: String,
    pub(super) sightings: Vec<Sighting>,
    /// The indices of the sightings of each namespace and name.
    by_name: HashMap<(String, String), Vec<usize>>,
    uids: HashSet<String>,
    /// The last revision that it is known to cover.
    until: u64,
    is_closed: bool,
}

/// The watches of the resources that matter.
pub(super) struct Watches {
    by_resource: BTreeMap<String, Vec<Watch>>,
    /// The recording that is being read.
    file: String,
    /// The highest revision in it, of any kind.
    highest: u64,
    /// Whether it has shown a change since its start or its last gap. The lists are over by then.
    is_past_the_lists: bool,
}

/// What a watch knows of the object that has some name, at some revision.
pub(super) struct Known<'a> {
    pub(super) latest: &'a Sighting,
    /// The first later event that shows its deletion.
    pub(super) deletion: Option<&'a Sighting>,
}

impl Sighting {
    /// It is `null` if it is nested too deep to be read again.
    pub(super) fn object(&self) -> Value {
        stream::unpack(&self.packed).unwrap_or_default()
    }

    /// Whether the object is gone, or on its way.
    pub(super) fn shows_deletion(&self) -> bool {
        self.change == Change::Deleted || self.is_being_deleted
    }
}

impl Watches {
    pub(super) fn of(resources: impl Iterator<Item = String>) -> Self {
        let by_resource = resources.map(|resource| (resource, Vec::new())).collect();
        Self { by_resource, file: String::new(), highest: 0, is_past_the_lists: false }
    }

    pub(super) fn see(&mut self, event: &Event, file: &str, line: usize) {
        if self.file != file {
            self.end_file();
            file.clone_into(&mut self.file);
        }
        let resource = event.target().map(|target| target.to_string());
        if event.kind == EventType::Error {
            return self.close(resource.as_deref());
        }
        let revision = event.object["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok());
        self.highest = self.highest.max(revision.unwrap_or_default());
        let Some((resource, revision)) = resource.zip(revision).filter(|_| event.kind != EventType::Bookmark) else {
            return;
        };
        let last = self.of_resource(&resource).last();
        let is_listed_again = event.kind == EventType::Added
            && last.is_some_and(|it| !it.is_closed && it.uids.contains(stream::key(&event.object)));
        if is_listed_again {
            self.close(Some(&resource));
        }
        self.is_past_the_lists |= event.kind != EventType::Added;
        let Some(watches) = self.by_resource.get_mut(&resource) else { return };
        if watches.last().is_none_or(|watch| watch.is_closed) {
            watches.push(Watch { file: file.to_owned(), ..Watch::default() });
        }
        if let Some(watch) = watches.last_mut() {
            watch.push(event, revision, line, self.is_past_the_lists);
        }
    }

    /// Ends the watch of one resource, or of all, at its own last event.
    fn close(&mut self, resource: Option<&str>) {
        let chosen = self.by_resource.iter_mut().filter(|(name, _)| resource.is_none_or(|resource| resource == *name));
        for watch in chosen.filter_map(|(_, watches)| watches.last_mut()) {
            watch.is_closed = true;
        }
        self.is_past_the_lists = false;
    }

    /// The watches of one file end together, so each of them covers all of it.
    pub(super) fn end_file(&mut self) {
        let last = self.by_resource.values_mut().filter_map(|watches| watches.last_mut());
        for watch in last.filter(|watch| !watch.is_closed) {
            watch.until = self.highest;
        }
        self.close(None);
        self.highest = 0;
    }

    pub(super) fn of_resource(&self, resource: &str) -> &[Watch] {
        self.by_resource.get(resource).map_or(&[], Vec::as_slice)
    }

    /// Gives `None` if no watch shows what had this name just before `revision`.
    pub(super) fn look_up(&self, resource: &str, namespace: &str, name: &str, revision: u64) -> Option<Known<'_>> {
        let key = (namespace.to_owned(), name.to_owned());
        self.of_resource(resource).iter().filter(|watch| revision <= watch.until).find_map(|watch| {
            let indices = watch.by_name.get(&key)?;
            let (earlier, later) =
                indices.split_at(indices.partition_point(|it| watch.sightings[*it].revision < revision));
            let latest = &watch.sightings[*earlier.last()?];
            let deletion = later.iter().map(|index| &watch.sightings[*index]).find(|it| it.shows_deletion());
            (latest.change != Change::Repeated).then_some(Known { latest, deletion })
        })
    }
}

impl Watch {
    fn push(&mut self, event: &Event, revision: u64, line: usize, is_past_the_lists: bool) {
        let metadata = &event.object["metadata"];
        let [namespace, name] =
            ["namespace", "name"].map(|field| metadata[field].as_str().unwrap_or_default().to_owned());
        let indices = self.by_name.entry((namespace.clone(), name)).or_default();
        let packed = stream::pack(&stream::Version::new(event.object.clone()).object);
        let is_repeated = indices.last().is_some_and(|index| self.sightings[*index].packed == packed);
        let change = match event.kind {
            EventType::Added if is_create(event, is_past_the_lists) => Change::Created,
            EventType::Added => Change::Listed,
            EventType::Deleted => Change::Deleted,
            _ if is_repeated => Change::Repeated,
            _ => Change::Updated,
        };
        let creator = metadata["managedFields"][0]["manager"].as_str().filter(|_| change == Change::Created);
        indices.push(self.sightings.len());
        self.sightings.push(Sighting {
            change,
            revision,
            line,
            time: event.time,
            namespace,
            is_being_deleted: stream::is_being_deleted(&event.object),
            creator: creator.map(str::to_owned),
            packed,
        });
        self.uids.insert(stream::key(&event.object).to_owned());
        self.until = self.until.max(revision);
    }
}

/// Whether an `ADDED` event shows a create. A watch starts with a list, whose objects have such events too.
fn is_create(event: &Event, is_past_the_lists: bool) -> bool {
    let metadata = &event.object["metadata"];
    let created = json::time(&metadata["creationTimestamp"]);
    let age_at = |time: Option<Timestamp>| Some(time?.duration_since(created?));
    // Both times have whole seconds, and the API server reads its clock for each.
    let is_later_write = |entry: &Value| {
        entry["subresource"].is_string() || age_at(json::time(&entry["time"])).is_some_and(|age| age.as_secs() > 1)
    };
    let was_written_again = stream::generation(&event.object) > 1
        || stream::is_being_deleted(&event.object)
        || json::items(&metadata["managedFields"]).iter().any(is_later_write);
    !was_written_again && (is_past_the_lists || age_at(event.time).is_some_and(|age| age < FRESH))
}
