//! The writes that the controller makes to a Job, and their patches.

use std::collections::BTreeMap;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use serde_json::{Value, json};

use crate::{
    guard::{Consequence, RuleId, Sample},
    job::{Failure, Guard, Job, Outcome, Presence, Stamp, spec::SupersededAction},
    names,
};

/// A write to the Job.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Edit {
    /// Replace its stamp. If that ends a hold, the webhook gives the Job its parallelism back in the same write.
    Stamp(Box<Stamp>),
    /// Replace its stamp, and resume it.
    Resume(Box<Stamp>),
    /// Give it its outcome. If nothing else is left to do for the Job, this removes the finalizer too.
    Acknowledge(Outcome),
    /// Add these labels.
    Label(BTreeMap<String, String>),
    /// Finish it without pods.
    Skip {
        /// The outcome of the run that it repeats. `None` if it repeats none any more.
        repeated: Option<Outcome>,
        /// Why it may not really be a repeat.
        doubt: Option<String>,
    },
    /// Give it a `startTime`.
    Start,
    /// Remove Fencepost's finalizer.
    DropFinalizer,
    /// Replace its stamp with one that has a new reason to wait. The text is the error behind that reason, if any.
    Wait(Box<Stamp>, Option<String>),
    /// Fail it, with this reason and message.
    Fail(Failure, String),
}

impl Edit {
    pub(super) fn superseded(job: &Job) -> Self {
        let changed = job.stamp.superseded.as_deref().unwrap_or("its config");
        Self::Fail(Failure::ConfigSuperseded, format!("{changed} changed while the Job ran"))
    }

    pub(super) fn replaced_by(newer: &str) -> Self {
        Self::Fail(Failure::Replaced, format!("The newer Job {newer} replaces this one, under whenBusy: Replace"))
    }

    /// What to add to the evidence of the Job's guard once the edit is stored. A Job counts when it is first seen to be
    /// superseded: while it runs, or else when it gets its outcome.
    pub fn evidence(&self, job: &Job, namespace: &str, now: Timestamp) -> Option<(RuleId, Sample)> {
        let is_superseded = match self {
            Self::Stamp(stamp) => stamp.superseded.is_some(),
            Self::Acknowledge(outcome) => *outcome == Outcome::Superseded,
            _ => false,
        };
        (is_superseded && job.stamp.superseded.is_none()).then(|| {
            let sample = Sample {
                time: now,
                writer: "unknown".to_owned(),
                consequence: Consequence::Superseded.to_string(),
                api_version: "batch/v1".to_owned(),
                kind: "Job".to_owned(),
                namespace: namespace.to_owned(),
                name: job.name.clone(),
                uid: job.uid.clone(),
                message: "its config changed before it ended".to_owned(),
                ..Sample::default()
            };
            (RuleId { name: Guard::SUPERSEDED.to_owned(), digest: String::new() }, sample)
        })
    }

    /// Whether it goes to `jobs/status`.
    pub fn is_status(&self) -> bool {
        matches!(self, Self::Skip { .. } | Self::Start | Self::Fail(..))
    }

    /// Makes the patch of [`Self::DropFinalizer`], which needs no stamp.
    pub fn drop_finalizer() -> Value {
        json!({"metadata": {"$deleteFromPrimitiveList/finalizers": [names::FINALIZER]}})
    }

    /// Says what to send if the API server finds `patch` invalid. Kubernetes 1.30 allows `SuccessCriteriaMet` only with a
    /// `successPolicy`, and later versions allow `Complete` only with `SuccessCriteriaMet`.
    pub fn fallback(mut patch: Value) -> Option<Value> {
        let conditions = patch.pointer_mut("/status/conditions")?.as_array_mut()?;
        conditions.remove(conditions.iter().position(|condition| condition["type"] == "SuccessCriteriaMet")?);
        Some(patch)
    }

    /// Writes the edit as a strategic merge patch.
    pub fn patch(&self, job: &Job, now: Timestamp) -> Value {
        match self {
            Self::Stamp(stamp) | Self::Wait(stamp, _) => stamp.patch(),
            Self::Resume(stamp) => json!({"metadata": stamp.patch()["metadata"], "spec": {"suspend": false}}),
            Self::Acknowledge(outcome) => {
                let labels = if *outcome == Outcome::Skipped { json!({names::SKIPPED: "true"}) } else { json!({}) };
                let mut patch = if job.is_settled_by(*outcome) { Self::drop_finalizer() } else { json!({}) };
                patch["metadata"]["annotations"] = json!({names::stamp::OUTCOME: outcome});
                patch["metadata"]["labels"] = labels;
                patch
            }
            Self::Label(labels) => json!({"metadata": {"labels": labels}}),
            Self::DropFinalizer => Self::drop_finalizer(),
            Self::Fail(reason, message) => fail(job, *reason, message, now),
            Self::Skip { repeated, doubt } => {
                let mut patch = skip(job, *repeated, now);
                patch["metadata"]["annotations"][names::stamp::DOUBT] = json!(doubt);
                patch
            }
            Self::Start => json!({"status": {"startTime": Time(now)}}),
        }
    }
}

impl Job {
    /// Whether the finalizer has no more use once the Job carries `outcome`, so that one write can do both.
    ///
    /// A held Job needs two writes: the webhook lifts its hold in the first, and is not called for one that removes a
    /// finalizer. So does a Job that is being deleted, which would go without ever showing its outcome.
    pub(crate) fn is_settled_by(&self, outcome: Outcome) -> bool {
        let will_be_deleted =
            outcome == Outcome::Superseded && self.stamp.policy.superseded.action() == SupersededAction::Delete;
        self.finalizer
            && self.presence == Presence::Live
            && self.progress.finished_at().is_some()
            && !self.stamp.is_held()
            && !will_be_deleted
    }
}

fn fail(job: &Job, reason: Failure, message: &str, now: Timestamp) -> Value {
    if job.never_started() {
        return end_without_pods(job, None, ["FailureTarget", "Failed"], &reason.to_string(), message, now);
    }
    // The Job controller then stops the pods, frees them, and adds `Failed`.
    let mut status = json!({"conditions": [condition("FailureTarget", &reason.to_string(), message, now)]});
    // No Job may finish without one, and the Job controller gives a suspended Job none.
    if job.suspended && job.start_time.is_none() {
        status["startTime"] = json!(Time(now));
    }
    json!({"status": status})
}

fn skip(job: &Job, repeated: Option<Outcome>, now: Timestamp) -> Value {
    let (reason, what) = match repeated {
        Some(outcome) => ("RepeatSkipped".to_owned(), format!("This plan has already run, with the outcome {outcome}")),
        None => (Failure::ConfigSuperseded.to_string(), "The plan changed while the Job was being skipped".to_owned()),
    };
    let message = format!("{what}: see JobRecord {}", job.stamp.record);
    let counts = repeated.is_some_and(Outcome::counts);
    let kinds = if counts { ["SuccessCriteriaMet", "Complete"] } else { ["FailureTarget", "Failed"] };
    let mut patch = end_without_pods(job, Some(Outcome::Skipped), kinds, &reason, &message, now);
    if counts {
        let completions = job.completions.unwrap_or(1);
        let indexes = (job.indexed && completions > 0)
            .then(|| if completions == 1 { "0".to_owned() } else { format!("0-{}", completions - 1) });
        let success = json!({"completionTime": Time(now), "succeeded": completions, "completedIndexes": indexes});
        json_patch::merge(&mut patch["status"], &success);
    }
    patch
}

/// Ends the Job in one write. Between two, it would have a `startTime` and no end, which kstatus takes for healthy.
fn end_without_pods(
    job: &Job,
    verdict: Option<Outcome>,
    kinds: [&str; 2],
    reason: &str,
    message: &str,
    now: Timestamp,
) -> Value {
    let [first, second] = kinds.map(|kind| condition(kind, reason, message, now));
    let mut status = json!({"conditions": [{"type": "Suspended", "$patch": "delete"}, first, second]});
    // The API server does not let it move.
    if job.start_time.is_none() {
        status["startTime"] = json!(Time(now));
    }
    let stamp = Stamp { verdict, waiting_for: None, reported_wait: None, doubt: None, ..job.stamp.clone() };
    json!({"metadata": stamp.patch()["metadata"], "status": status})
}

fn condition(kind: &str, reason: &str, message: &str, now: Timestamp) -> Value {
    let now = Time(now);
    json!({"type": kind, "status": "True", "reason": reason, "message": message, "lastProbeTime": now, "lastTransitionTime": now})
}
