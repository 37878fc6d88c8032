//! The writes that the controller makes to a Job, and their patches.

use std::collections::BTreeMap;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use serde_json::{Value, json};

use crate::{
    job::{Job, Progress, Stamp, outcome::Outcome, state::SUPERSEDED_REASON},
    names,
};

/// A write to the Job.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Edit {
    Stamp(Box<Stamp>),
    /// Stamp and resume it.
    Resume(Box<Stamp>),
    /// Give it its outcome, then publish an Event.
    Acknowledge(Outcome),
    Label(BTreeMap<String, String>),
    /// Finish it without pods, with the outcome of the run that it repeats. `None` if it repeats none any more.
    Skip(Option<Outcome>),
    /// Have the Job controller fail it and free its pods.
    Fail,
    DropFinalizer,
}

impl Edit {
    /// Whether it goes to `jobs/status`.
    pub fn is_status(&self) -> bool {
        matches!(self, Self::Skip(_) | Self::Fail)
    }

    /// The patch of [`Self::DropFinalizer`], which needs no stamp.
    pub fn drop_finalizer() -> Value {
        json!({"metadata": {"$deleteFromPrimitiveList/finalizers": [names::FINALIZER]}})
    }

    /// What to send if the API server finds `patch` invalid. Kubernetes 1.30 allows `SuccessCriteriaMet` only with a
    /// `successPolicy`, and later versions allow `Complete` only with `SuccessCriteriaMet`.
    pub fn fallback(mut patch: Value) -> Option<Value> {
        let conditions = patch.pointer_mut("/status/conditions")?.as_array_mut()?;
        conditions.remove(conditions.iter().position(|condition| condition["type"] == "SuccessCriteriaMet")?);
        Some(patch)
    }

    /// The outcome and the text of the Event that follows the edit, if one does.
    pub fn announcement(&self, job: &Job) -> Option<(Outcome, String)> {
        let Self::Acknowledge(outcome) = *self else { return None };
        let what = match outcome {
            Outcome::Succeeded => "The Job completed on the config that it was stamped with".to_owned(),
            Outcome::Superseded => {
                format!(
                    "{} changed while the Job ran, so it does not count",
                    job.stamp.superseded.as_deref().unwrap_or("Its config")
                )
            }
            Outcome::Failed => "The Job failed".to_owned(),
            Outcome::Skipped if job.failed_as_superseded => {
                "The Job's plan changed while it was being skipped, so it failed without pods. Create it again"
                    .to_owned()
            }
            Outcome::Skipped => "The Job's plan has already run, so it was finished without pods".to_owned(),
            Outcome::Unverified => {
                "The Job completed, but its config can no longer be compared with the stamp".to_owned()
            }
            Outcome::Abandoned => "The Job was deleted before it finished".to_owned(),
        };
        Some((outcome, format!("{what}. See JobRecord {}.", job.stamp.record)))
    }

    /// The edit as a strategic merge patch.
    pub fn patch(&self, job: &Job, now: Timestamp) -> Value {
        let now = Time(now);
        let condition = |kind: &str, reason: &str, message: &str| json!({"type": kind, "status": "True", "reason": reason, "message": message, "lastProbeTime": now, "lastTransitionTime": now});
        match self {
            Self::Stamp(stamp) => stamp.patch(),
            Self::Resume(stamp) => json!({"metadata": stamp.patch()["metadata"], "spec": {"suspend": false}}),
            Self::Acknowledge(outcome) => json!({"metadata": {"annotations": {names::stamp::OUTCOME: outcome}}}),
            Self::Label(labels) => json!({"metadata": {"labels": labels}}),
            Self::DropFinalizer => Self::drop_finalizer(),
            Self::Fail => {
                let message =
                    format!("{} changed while the Job ran", job.stamp.superseded.as_deref().unwrap_or("its config"));
                let mut status = json!({"conditions": [condition("FailureTarget", SUPERSEDED_REASON, &message)]});
                // No Job may finish without one, and the Job controller gives a suspended Job none.
                if job.suspended && job.progress == Progress::Idle {
                    status["startTime"] = json!(now);
                }
                json!({"status": status})
            }
            Self::Skip(repeated) => {
                let (reason, what) = match repeated {
                    Some(outcome) => {
                        ("RepeatSkipped", format!("This plan has already run, with the outcome {outcome}"))
                    }
                    None => (SUPERSEDED_REASON, "The plan changed while the Job was being skipped".to_owned()),
                };
                let message = format!("{what}: see JobRecord {}", job.stamp.record);
                let counts = repeated.is_some_and(Outcome::counts);
                let kinds = if counts { ["SuccessCriteriaMet", "Complete"] } else { ["FailureTarget", "Failed"] };
                let [first, second] = kinds.map(|kind| condition(kind, reason, &message));
                let mut status =
                    json!({"startTime": now, "conditions": [{"type": "Suspended", "$patch": "delete"}, first, second]});
                if counts {
                    let completions = job.completions.unwrap_or(1);
                    let indexes = (job.indexed && completions > 0)
                        .then(|| if completions == 1 { "0".to_owned() } else { format!("0-{}", completions - 1) });
                    json_patch::merge(
                        &mut status,
                        &json!({"completionTime": now, "succeeded": completions, "completedIndexes": indexes}),
                    );
                }
                let stamp = Stamp { verdict: Some(Outcome::Skipped), waiting_for: None, ..job.stamp.clone() };
                json!({"metadata": stamp.patch()["metadata"], "status": status})
            }
        }
    }
}
