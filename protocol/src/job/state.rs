//! A stamped Job, reduced to what decisions depend on.

use std::collections::BTreeMap;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::LabelSelector, jiff::Timestamp};
use kube::core::Selector;
use serde::Deserialize;
use serde_json::Value;

use super::{
    Owner, Stamp, Wanted,
    plan::{sources, v1},
};
use crate::{guard::SourceId, json, names};

/// The labels that the API server adds to a Job's pod template.
pub(crate) const NAME_LABELS: [&str; 2] = ["job-name", "batch.kubernetes.io/job-name"];
const UID_LABELS: [&str; 2] = ["controller-uid", "batch.kubernetes.io/controller-uid"];
/// The reason of the conditions with which Fencepost fails a Job.
pub(crate) const SUPERSEDED_REASON: &str = "ConfigSuperseded";
pub(crate) const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent fields of the Job")]
pub struct Job {
    pub name: String,
    pub uid: String,
    pub stamp: Stamp,
    pub owner: Option<Owner>,
    pub presence: Presence,
    pub progress: Progress,
    /// Whether Fencepost has failed it for a change to its plan.
    pub(crate) failed_as_superseded: bool,
    pub suspended: bool,
    pub(crate) finalizer: bool,
    /// Whether Kueue decides when it is suspended.
    pub(crate) queued: bool,
    /// What its spec and annotations say now. The stamp says what they said.
    pub(crate) wanted: Vec<Wanted>,
    pub(crate) workload_hash: String,
    pub(crate) completions: Option<usize>,
    pub(crate) indexed: bool,
    pub(crate) pod_selector: String,
    /// The labels that it would have inherited from its template, had the stamp not given it one of its own.
    pub(crate) lost_labels: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Presence {
    Live,
    Deleting,
    /// The Job is as it was last seen.
    Gone,
}

/// What a Job's status says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Progress {
    Idle,
    Started,
    /// Some pod is known to have ended.
    Underway,
    /// `succeeded` has reached `completions`, which an operator may already take for success.
    Counted,
    SuccessCriteriaMet,
    Complete(Timestamp),
    FailureTarget,
    Failed(Timestamp),
}

impl Progress {
    fn of(spec: &Value, status: &Value) -> Self {
        let since = |kind: &str| {
            let condition = json::items(&status["conditions"])
                .iter()
                .find(|found| found["type"] == kind && found["status"] == "True")?;
            Some(
                json::time(&status["completionTime"])
                    .or(json::time(&condition["lastTransitionTime"]))
                    .unwrap_or_default(),
            )
        };
        let count = |field: &str| status[field].as_u64().unwrap_or_default();
        // Kubernetes 1.30 lists an ended pod here before it counts it, and the write that counts it may be withheld.
        let uncounted =
            ["succeeded", "failed"].iter().any(|phase| status["uncountedTerminatedPods"][phase][0].is_string());
        match (since("Failed"), since("Complete")) {
            (Some(time), _) => Self::Failed(time),
            (_, Some(time)) => Self::Complete(time),
            _ if since("FailureTarget").is_some() => Self::FailureTarget,
            _ if since("SuccessCriteriaMet").is_some() => Self::SuccessCriteriaMet,
            _ if count("succeeded") >= spec["completions"].as_u64().unwrap_or(1).max(1) => Self::Counted,
            _ if count("succeeded") + count("failed") > 0 || uncounted => Self::Underway,
            _ if count("active") > 0 || status["startTime"].is_string() => Self::Started,
            _ => Self::Idle,
        }
    }

    pub fn shows_success(self) -> bool {
        matches!(self, Self::Counted | Self::SuccessCriteriaMet | Self::Complete(_))
    }

    pub(crate) fn shows_failure(self) -> bool {
        matches!(self, Self::FailureTarget | Self::Failed(_))
    }

    pub fn finished_at(self) -> Option<Timestamp> {
        match self {
            Self::Complete(time) | Self::Failed(time) => Some(time),
            _ => None,
        }
    }
}

impl Job {
    /// `None` unless the Job has a stamp that this version can read.
    pub fn read(job: &Value) -> Option<Self> {
        Self::from_parts(&job["metadata"], &job["spec"], &job["status"])
    }

    pub(crate) fn from_parts(metadata: &Value, spec: &Value, status: &Value) -> Option<Self> {
        let stamp = Stamp::read(metadata)?;
        let text = |field: &str| metadata[field].as_str().unwrap_or_default().to_owned();
        let mut wanted = sources::of_job(metadata, &spec["template"]["spec"])
            .unwrap_or_else(|_| stamp.plan.sources.iter().map(Wanted::from).collect());
        wanted.retain(|wanted| stamp.policy.config.kinds.contains(&wanted.id.kind));
        let selector =
            LabelSelector::deserialize(&spec["selector"]).ok().and_then(|selector| Selector::try_from(selector).ok());
        let template = &spec["template"]["metadata"]["labels"];
        let generated = NAME_LABELS.into_iter().chain(UID_LABELS).filter(|_| inherits_labels(metadata, spec));
        let lost = generated.filter(|key| metadata["labels"][key].is_null());
        Some(Self {
            name: text("name"),
            uid: text("uid"),
            owner: Owner::of(metadata),
            presence: if metadata["deletionTimestamp"].is_null() { Presence::Live } else { Presence::Deleting },
            progress: Progress::of(spec, status),
            failed_as_superseded: json::items(&status["conditions"]).iter().any(|it| it["reason"] == SUPERSEDED_REASON),
            suspended: spec["suspend"] == true,
            finalizer: has_finalizer(metadata),
            queued: metadata["labels"][QUEUE_LABEL].is_string(),
            wanted,
            workload_hash: v1::hash(spec),
            completions: spec["completions"].as_u64().and_then(|count| count.try_into().ok()),
            indexed: spec["completionMode"] == "Indexed",
            pod_selector: selector.unwrap_or_default().to_string(),
            lost_labels: lost.filter_map(|key| Some((key.to_owned(), template[key].as_str()?.to_owned()))).collect(),
            stamp,
        })
    }

    /// Whether the Job is sure never to have had a pod. A status that shows none could merely be late.
    pub fn never_started(&self) -> bool {
        self.suspended && self.stamp.suspended_by.is_some() && self.progress == Progress::Idle
    }

    /// Whether the two copies of a Job have the same stamp, as far as it says what to read.
    pub fn reads_as(&self, other: &Self) -> bool {
        self.stamp.plan == other.stamp.plan && self.stamp.record == other.stamp.record
    }

    /// The sources whose changes concern the Job.
    pub fn source_ids(&self) -> impl Iterator<Item = &SourceId> {
        self.wanted.iter().map(|wanted| &wanted.id).chain(self.stamp.plan.sources.iter().map(|source| &source.id))
    }

    /// The stamp's sources, to be read again.
    pub fn stamped_sources(&self) -> Vec<Wanted> {
        self.stamp.plan.sources.iter().map(Wanted::from).collect()
    }
}

/// Whether a Job has Fencepost's finalizer.
pub fn has_finalizer(metadata: &Value) -> bool {
    json::items(&metadata["finalizers"]).iter().any(|finalizer| finalizer == names::FINALIZER)
}

/// Whether the Job has no labels but its template's. The API server gives a Job without labels those of its template.
pub(crate) fn inherits_labels(metadata: &Value, spec: &Value) -> bool {
    let own = |labels: &Value| -> Vec<(String, Value)> {
        let added =
            |key: &str| [NAME_LABELS, UID_LABELS, [names::CONFIG_HASH, names::PINNED]].as_flattened().contains(&key);
        labels
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| !added(key))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    };
    spec["manualSelector"] != true && own(&metadata["labels"]) == own(&spec["template"]["metadata"]["labels"])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::yaml;

    #[test]
    fn a_pod_that_has_ended_shows_before_it_is_counted() {
        let progress = |status| Progress::of(&Value::Null, &yaml(status));
        assert_eq!(progress("{active: 1, uncountedTerminatedPods: {}}"), Progress::Started);
        assert_eq!(progress("uncountedTerminatedPods: {succeeded: [uid]}"), Progress::Underway);
    }
}
