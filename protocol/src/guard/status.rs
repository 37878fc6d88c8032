//! A guard's status, and the conditions that guards and records have.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::evidence::{RuleId, RuleStatus, whole_seconds};

/// What the controller has made of a guard, and what its rules have flagged.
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
    /// What each rule has flagged. `fencepost report` explains it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub rules: Vec<RuleStatus>,
    /// How many of the rules are in force, such as 2/3.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 8))]
    pub rules_in_force: Option<String>,
    /// The sum of the rules' violations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub violations: Option<i64>,
    /// When any rule was last violated.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub last_violation: Option<Timestamp>,
    /// When violations were last added. The next ones wait 30 seconds from then.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub last_evidence_time: Option<Timestamp>,
}

impl GuardStatus {
    /// Lists the guard's `rules`. One that has changed starts afresh, and one that is off for a while keeps its counts.
    ///
    /// `is_in_force` gives `None` to leave a rule as it is.
    #[must_use]
    pub fn with_rules(mut self, rules: &[RuleId], is_in_force: impl Fn(&str) -> Option<bool>, now: Timestamp) -> Self {
        let status_of = |rule: &RuleId| {
            let stored = self.rules.iter().find(|stored| (&stored.name, &stored.digest) == (&rule.name, &rule.digest));
            let mut status = stored.cloned().unwrap_or_else(|| RuleStatus::new(rule, now));
            let in_force = is_in_force(&rule.name).unwrap_or(status.in_force);
            // A rule that has waited for its CRD has seen nothing meanwhile.
            if in_force && !status.in_force && status.violations == 0 {
                status.since = whole_seconds(now);
            }
            RuleStatus { in_force, ..status }
        };
        self.rules = rules.iter().map(status_of).collect();
        self.summed()
    }

    /// Adds `evidence` to those of the guard's `rules` that are still as they were when it was gathered.
    #[must_use]
    pub fn with_evidence<'a>(
        self,
        rules: &[RuleId],
        evidence: impl Iterator<Item = &'a RuleStatus>,
        now: Timestamp,
    ) -> Self {
        let mut status = self.with_rules(rules, |_| None, now);
        for more in evidence {
            let is_its = |rule: &&mut RuleStatus| {
                rule.name == more.name && (more.digest.is_empty() || rule.digest == more.digest)
            };
            status.rules.iter_mut().filter(is_its).for_each(|rule| rule.add(more));
        }
        Self { last_evidence_time: Some(now), ..status.summed() }
    }

    fn summed(self) -> Self {
        let in_force = self.rules.iter().filter(|rule| rule.in_force).count();
        Self {
            rules_in_force: Some(format!("{in_force}/{}", self.rules.len())),
            violations: Some(self.rules.iter().fold(0, |sum, rule| rule.violations.saturating_add(sum))),
            last_violation: self.rules.iter().filter_map(|rule| rule.last_violation).max(),
            ..self
        }
    }

    /// How long more evidence must still wait. A time far ahead comes from a wrong clock, and holds nothing up.
    pub fn evidence_due_in(&self, now: Timestamp) -> Option<Duration> {
        let since = now.duration_since(self.last_evidence_time?).unsigned_abs();
        crate::Timings::get().evidence_interval.checked_sub(since)
    }

    /// The merge patch that stores this status, unless the guard has changed since `resource_version`.
    pub fn patch(&self, resource_version: Option<&str>) -> Value {
        let mut status = json!(self);
        // A merge patch removes a field only if it is null, which indexing makes of a missing one.
        for field in ["unfilteredRules", "rules", "lastViolation"] {
            status[field] = status[field].take();
        }
        json!({"metadata": {"resourceVersion": resource_version}, "status": status})
    }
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

/// Whether the condition holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "a comment on a variant would turn the CRD's enum into a oneOf")]
pub enum Truth {
    True,
    False,
    Unknown,
}
