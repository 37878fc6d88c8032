//! All that happened in one run of a workload.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use fencepost_protocol::guard::Violation;
use serde_json::Value;

use super::{
    Fault, ObjectId, WriteKind,
    fields::{self, Fields},
};
use crate::provoke::Verb;

/// A change to an object, by anyone, as an undelayed watch has shown it.
#[derive(Clone, Debug)]
pub struct Version {
    /// When it was seen, into the run.
    pub at: Duration,
    /// The step that was under way.
    pub step: usize,
    /// The object.
    pub id: ObjectId,
    /// The resourceVersion of the change.
    pub resource_version: u64,
    /// There is none if the change created the object.
    pub before: Option<Arc<Value>>,
    /// There is none if the change removed it.
    pub after: Option<Arc<Value>>,
    pub(super) fields: Arc<Fields>,
    /// The paths that changed, each with the value that it had.
    pub(super) replaced: Vec<(String, Option<Value>)>,
}

impl Version {
    /// `objects` has the object before the change and after it.
    pub fn new(
        at: Duration,
        step: usize,
        id: ObjectId,
        resource_version: u64,
        objects: [Option<Arc<Value>>; 2],
    ) -> Self {
        let [old, fields] = objects.each_ref().map(|object| object.as_deref().map(fields::of).unwrap_or_default());
        let replaced = fields::differing(&old, &fields).map(|path| (path.clone(), old.get(path).cloned())).collect();
        let [before, after] = objects;
        Self { at, step, id, resource_version, before, after, fields: fields.into(), replaced }
    }

    /// The object after the change, or as it last was.
    pub fn object(&self) -> &Value {
        self.after.as_deref().or(self.before.as_deref()).unwrap_or(&Value::Null)
    }

    /// Whether this is where the object's deletion began.
    pub fn is_deletion(&self) -> bool {
        let is_live = |object: &Option<Arc<Value>>| {
            object.as_ref().is_some_and(|it| it["metadata"]["deletionTimestamp"].is_null())
        };
        is_live(&self.before) && !is_live(&self.after)
    }

    pub(super) fn changes_status(&self) -> bool {
        self.replaced.iter().any(|(path, _)| path.starts_with("/status/"))
    }
}

/// A write of the operator that has changed something.
#[derive(Clone, Debug)]
pub struct OperatorWrite {
    /// When it was answered, into the run.
    pub at: Duration,
    /// The step that was under way.
    pub step: usize,
    /// What sort of write it was.
    pub kind: WriteKind,
    /// The object.
    pub id: ObjectId,
    /// The resourceVersion that it made. For a delete, it is the newest that the cluster had before.
    pub resource_version: u64,
    /// Whether it named the resourceVersion that it replaced.
    pub is_locked: bool,
    /// How many effects there had been when it arrived.
    pub effects: usize,
}

/// One step of a run.
#[derive(Clone, Debug, Default)]
pub struct Step {
    /// When its edit was made, into the run.
    pub at: Duration,
    /// The cluster's resourceVersion just after the edit.
    pub edited: u64,
    /// The same at the end of the step.
    pub settled: u64,
    /// Whether the objects were still changing when time ran out.
    pub is_restless: bool,
}

/// The record of one run.
#[derive(Clone, Debug, Default)]
pub struct Play {
    /// The samples.
    pub samples: Vec<ObjectId>,
    /// The steps that have begun.
    pub steps: Vec<Step>,
    /// The changes, in the order in which they were seen.
    pub versions: Vec<Version>,
    /// The operator's writes.
    pub writes: Vec<OperatorWrite>,
    /// The lines of the effects file, each with when it was seen and its step.
    pub effects: Vec<(Duration, usize, String)>,
    /// The rules of the given guards that a write has broken, with its object.
    pub violations: Vec<(String, Violation)>,
    /// The resources that the operator watches.
    pub watched: BTreeSet<String>,
    /// Those of which it takes a list of any age.
    pub listed: BTreeSet<String>,
    /// When the fault began, if it did.
    pub fault_at: Option<Duration>,
    /// How long it took.
    pub length: Duration,
    /// How long nothing had changed at the end.
    pub calm: Duration,
    /// How many writes a webhook has refused.
    pub refused: usize,
}

impl Play {
    /// The change that a write made, once the watch has shown it.
    pub fn version_of(&self, write: &OperatorWrite) -> Option<&Version> {
        self.versions.iter().filter(|version| version.id == write.id).find(|version| match write.kind.verb {
            Verb::Delete => version.resource_version > write.resource_version && version.is_deletion(),
            _ => version.resource_version == write.resource_version,
        })
    }

    /// The object as it was at a resourceVersion, if the run has changed it by then and it was there.
    pub fn object_at(&self, id: &ObjectId, resource_version: u64) -> Option<&Value> {
        let mut versions = self.versions.iter().filter(|version| version.id == *id);
        versions.rfind(|version| version.resource_version <= resource_version)?.after.as_deref()
    }

    /// The objects of a resource that were there at a resourceVersion, of those that the run has changed by then.
    pub(super) fn objects_at(&self, resource: &str, resource_version: u64) -> Vec<&Value> {
        let versions =
            self.versions.iter().filter(|it| it.id.resource == resource && it.resource_version <= resource_version);
        let latest: BTreeMap<_, _> = versions.map(|version| (&version.id, version.after.as_deref())).collect();
        latest.into_values().flatten().collect()
    }

    /// How many steps were over before the fault did anything.
    pub fn steps_before(&self, fault: &Fault) -> usize {
        let over = self.steps.iter().skip(1).take_while(|step| Some(step.at) < self.fault_at).count();
        match fault {
            // Its write lands late, but the operator is replaced in the step of that write.
            Fault::PausedLeader { write } => over.min(write.step),
            _ => over,
        }
    }

    /// Whether the object is a sample, or one that the operator has written.
    pub(super) fn is_touched(&self, id: &ObjectId) -> bool {
        self.samples.contains(id) || self.writes.iter().any(|write| write.id == *id)
    }

    /// Whether the operator has done more in a step than to note the new generation.
    pub fn has_reacted_in(&self, step: usize) -> bool {
        let mut changes =
            self.writes.iter().filter(|write| write.step == step).filter_map(|write| self.version_of(write));
        changes.any(|version| version.replaced.iter().any(|(path, _)| !fields::is_observed_generation(path)))
            || self.effects.iter().any(|(_, of, _)| *of == step)
    }
}
