//! A guard's status, and the conditions that guards and records have.

use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the controller has made of a guard.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GuardStatus {
    /// The generation of the guard that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready is True once the guard is registered with the API server. If False, its message says why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The rules for which the API server cannot tell a healthy change from a bad one. Every change to what they read
    /// calls the webhook.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub unfiltered_rules: Vec<String>,
}

/// One aspect of an object's state, in the form that all of Kubernetes uses.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// Which aspect this is.
    #[serde(rename = "type")]
    #[schemars(length(max = 63))]
    pub kind: String,
    /// Whether the condition holds.
    pub status: Truth,
    /// The cause, as one word for programs.
    #[schemars(length(max = 63))]
    pub reason: String,
    /// The cause, for people.
    #[schemars(length(max = 4096))]
    pub message: String,
    /// When the status last changed.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub last_transition_time: Timestamp,
    /// The generation of the object that this condition describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

impl Condition {
    /// Makes a condition. It keeps its time from `earlier` unless its status has changed.
    pub(crate) fn new(
        kind: &str,
        (status, reason, message): (Truth, &str, &str),
        earlier: &[Self],
        now: Timestamp,
    ) -> Self {
        let since = earlier.iter().find(|earlier| earlier.kind == kind && earlier.status == status);
        Self {
            kind: kind.to_owned(),
            status,
            reason: reason.to_owned(),
            message: crate::json::one_line(message, 2000),
            last_transition_time: since.map_or(whole_seconds(now), |since| since.last_transition_time),
            observed_generation: None,
        }
    }
}

fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// Whether the condition holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "a comment on a variant would turn the CRD's enum into a oneOf")]
pub enum Truth {
    True,
    False,
    Unknown,
}
