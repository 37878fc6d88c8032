//! What a Job's status says.

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use crate::json;

/// How far a Job has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Progress {
    /// The status shows no start.
    Idle,
    /// The Job has a `startTime`, or a pod.
    Started,
    /// Some pod is known to have ended.
    Underway,
    /// `succeeded` has reached `completions`, which an operator may already take for success.
    Counted,
    /// The Job has that condition, and will complete once its pods are gone.
    SuccessCriteriaMet,
    /// The Job completed at this time.
    Complete(Timestamp),
    /// The Job has that condition, and will fail once its pods are gone.
    FailureTarget,
    /// The Job failed at this time.
    Failed(Timestamp),
}

impl Progress {
    pub(crate) fn of(spec: &Value, status: &Value) -> Self {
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

    /// Whether an operator or a deploy tool could take the status for a success.
    pub fn shows_success(self) -> bool {
        matches!(self, Self::Counted | Self::SuccessCriteriaMet | Self::Complete(_))
    }

    pub(crate) fn shows_failure(self) -> bool {
        matches!(self, Self::FailureTarget | Self::Failed(_))
    }

    /// Says when the Job completed or failed, if it has.
    pub fn finished_at(self) -> Option<Timestamp> {
        match self {
            Self::Complete(time) | Self::Failed(time) => Some(time),
            _ => None,
        }
    }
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
