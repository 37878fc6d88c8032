//! A Job as the controller keeps it: what decisions depend on, and none of its pod template.

use std::sync::Arc;

use fencepost_protocol::job::{Job, Presence, has_finalizer};
use k8s_openapi::api::batch::v1 as batch;
use kube::{Resource, api::ObjectMeta};
use serde::Deserialize;
use serde_json::Value;

/// A Job that carries the stamp's label, reduced while it is decoded so that the cache stays small.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = batch::Job)]
#[serde(from = "Value")]
pub(crate) struct StampedJob {
    pub(crate) metadata: ObjectMeta,
    /// The Job as decisions see it. It is `None` if this version cannot read the stamp.
    pub(crate) job: Option<Arc<Job>>,
    /// True if the Job is being deleted and still has Fencepost's finalizer.
    pub(crate) awaits_finalizer: bool,
}

/// The changes to a failing Job that end its pause. Each happens only once, so they cannot defeat the back-off.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stage {
    is_deleted: bool,
    is_finished: bool,
}

impl StampedJob {
    pub(crate) fn stage(&self) -> Stage {
        Stage {
            is_deleted: self.job.as_ref().map_or(self.awaits_finalizer, |job| job.presence != Presence::Live),
            is_finished: self.job.as_ref().is_some_and(|job| job.progress.finished_at().is_some()),
        }
    }
}

impl From<Value> for StampedJob {
    fn from(object: Value) -> Self {
        let metadata = &object["metadata"];
        let [name, namespace, uid, resource_version] =
            ["name", "namespace", "uid", "resourceVersion"].map(|field| metadata[field].as_str().map(str::to_owned));
        Self {
            metadata: ObjectMeta { name, namespace, uid, resource_version, ..ObjectMeta::default() },
            job: Job::read(&object).map(Arc::new),
            awaits_finalizer: has_finalizer(metadata) && metadata["deletionTimestamp"].is_string(),
        }
    }
}
