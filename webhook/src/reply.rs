//! Encodes the answer to a review.

use std::collections::BTreeMap;

use fencepost_protocol::{
    Reason, Refusal,
    guard::{FailurePolicy, Mode},
};
use serde::Serialize;
use serde_json::Value;

use crate::{error::ReviewError, patch};

/// By default, the write is allowed as it is.
#[derive(Debug, Default)]
pub(crate) struct Reply {
    pub(crate) refusal: Option<Refusal>,
    pub(crate) patch: json_patch::Patch,
    pub(crate) warnings: Vec<String>,
    pub(crate) audit: BTreeMap<String, String>,
    /// The mode of the guard that answers, if one does. Under `Audit` the warnings are not sent.
    pub(crate) mode: Option<Mode>,
}

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Self {
        Self { refusal: Some(refusal), ..Self::default() }
    }
}

impl Reply {
    /// Allows the write, with `kept` in place of `sent`.
    pub(crate) fn amend(sent: &Value, kept: &Value) -> Self {
        Self { patch: patch::between(sent, kept), ..Self::default() }
    }

    /// Applies a guard's failure policy to a write that could not be judged in full.
    pub(crate) fn apply_failure_policy(mut self, policy: FailurePolicy, guard: &str, error: &ReviewError) -> Self {
        tracing::warn!(guard, ?policy, error = %error, "a live read failed");
        // The cause may quote the API server, and a warning is a header.
        let cause = error.to_string().replace(char::is_control, " ");
        if policy == FailurePolicy::Ignore {
            self.warnings.push(format!("guard {guard:?} did not judge this write: {cause}"));
        } else if self.refusal.is_none() {
            let message = format!("guard {guard:?} cannot judge this write, and its failurePolicy is Fail: {cause}");
            return Refusal { reason: Reason::InternalError, message }.into();
        }
        self
    }

    /// The `answer` label of the metrics.
    pub(crate) fn answer(&self) -> &'static str {
        match &self.refusal {
            Some(refusal) if refusal.reason == Reason::InternalError => "error",
            Some(_) => "refused",
            None if self.patch.is_empty() => "allowed",
            None => "amended",
        }
    }

    pub(crate) fn encode(&self, uid: &str) -> serde_json::Result<Vec<u8>> {
        let patch =
            (self.refusal.is_none() && !self.patch.is_empty()).then(|| patch::encode(&self.patch)).transpose()?;
        let response = Response {
            uid,
            allowed: self.refusal.is_none(),
            status: self.refusal.as_ref().map(|refusal| Status {
                code: refusal.reason.code(),
                reason: refusal.reason,
                message: &refusal.message,
            }),
            patch_type: patch.as_ref().map(|_| "JSONPatch"),
            patch: patch.map(|patch| data_encoding::BASE64.encode(&patch)),
            warnings: if self.mode == Some(Mode::Audit) { &[] } else { &self.warnings },
            audit_annotations: &self.audit,
        };
        serde_json::to_vec(&Review { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response })
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Review<'a> {
    api_version: &'a str,
    kind: &'a str,
    response: Response<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "<[String]>::is_empty")]
    warnings: &'a [String],
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    audit_annotations: &'a BTreeMap<String, String>,
}

#[derive(Serialize)]
struct Status<'a> {
    code: u16,
    reason: Reason,
    message: &'a str,
}
