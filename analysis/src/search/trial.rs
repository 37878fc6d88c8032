//! A trial: some edits and one fault. This is also the form of `trial.yaml`, so its names are stored.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::provoke::Verb;

/// Names an object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId {
    /// Its resource, as in `jobs.batch`.
    pub resource: String,
    /// It is empty for a cluster-scoped object.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

impl ObjectId {
    /// Names an object of `resource`.
    pub fn of(resource: &str, object: &Value) -> Self {
        let field = |name: &str| object["metadata"][name].as_str().unwrap_or_default().to_owned();
        Self { resource: resource.to_owned(), namespace: field("namespace"), name: field("name") }
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.resource, self.namespace, self.name)
    }
}

/// An object to work on.
#[derive(Clone, Debug)]
pub struct Sample {
    /// What it is called in the cluster.
    pub id: ObjectId,
    /// The object as it is created.
    pub object: Value,
}

/// What a user does to a sample, which is given by its index.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "camelCase", deny_unknown_fields)]
#[expect(missing_docs, reason = "the fields are plain")]
pub enum Edit {
    /// Sends a merge patch.
    Patch { sample: usize, patch: Value },
    /// Deletes it.
    Delete { sample: usize },
    /// Creates it again.
    Create { sample: usize },
}

impl Edit {
    /// The index of its sample.
    pub fn sample(&self) -> usize {
        let (Self::Patch { sample, .. } | Self::Delete { sample } | Self::Create { sample }) = self;
        *sample
    }
}

/// Step 0 creates the samples, and step N makes the Nth edit. The operator settles after each, unless the fault says no.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Trial {
    /// The name of the workload that the edits are the start of.
    pub workload: String,
    /// The edits, up to the last that the fault needs.
    pub edits: Vec<Edit>,
    /// The fault.
    pub fault: Fault,
}

/// Something that happens in production, tied to an event and not to the clock.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all_fields = "camelCase", deny_unknown_fields)]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Fault {
    /// After the last step the operator restarts, and lists `resource` as it was at a moment of `step`.
    OldList { resource: String, step: usize, moment: Moment },
    /// From the operator's first write in `step`, its watch of `resource` is held until it rests after the last step.
    HeldWatch { resource: String, step: usize },
    /// The operator crashes at a write of the last step.
    Crash { write: WriteRef, when: Crash },
    /// The last edit arrives while a status write of the step before is held, or just after that step has created a child.
    QuickEdit { write: WriteRef },
    /// A status write of the last step but one is held until a successor has settled on the last edit.
    PausedLeader { write: WriteRef },
}

impl Trial {
    /// The number of the last step.
    pub fn last_step(&self) -> usize {
        self.edits.len()
    }

    /// Whether the last edit comes before the operator has finished with the step before.
    pub fn is_overtaken(&self) -> bool {
        match &self.fault {
            Fault::QuickEdit { .. } => true,
            Fault::HeldWatch { step, .. } => *step < self.last_step(),
            Fault::OldList { .. } | Fault::Crash { .. } | Fault::PausedLeader { .. } => false,
        }
    }

    /// Says what is wrong with a trial from a file, which has this many samples.
    pub fn problem(&self, samples: usize) -> Option<&'static str> {
        let last = self.last_step();
        let fits = match &self.fault {
            Fault::OldList { step, .. } | Fault::HeldWatch { step, .. } => *step <= last,
            Fault::Crash { write, .. } => write.step == last,
            Fault::QuickEdit { write } | Fault::PausedLeader { write } => write.step.checked_add(1) == Some(last),
        };
        if samples == 0 || self.edits.iter().any(|edit| edit.sample() >= samples) {
            return Some("it lacks a sample that it needs");
        }
        (!fits).then_some("its fault is for a step that does not fit its edits")
    }
}

/// A moment of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Moment {
    /// Just after the edit.
    Edited,
    /// When the operator first deleted something.
    Deleting,
    /// When the operator had settled.
    Settled,
}

/// What happens at a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Crash {
    /// The operator is killed, and the write is not made.
    Before,
    /// The write is made, and the operator is killed.
    After,
    /// The write is made, and its connection breaks.
    LostReply,
}

/// The `nth` write of its kind in a step, from 1. Only writes that change something count.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(missing_docs, reason = "the type's comment covers its fields")]
pub struct WriteRef {
    pub step: usize,
    pub of: WriteKind,
    pub nth: usize,
}

/// It has no object's name, since that may be new in each run.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(missing_docs, reason = "they are those of a `Call`")]
pub struct WriteKind {
    pub verb: Verb,
    pub resource: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub subresource: String,
}
