//! Whether a guard is registered, and how its status says so.

use k8s_openapi::jiff::Timestamp;

use crate::{
    guard::{Condition, GuardStatus, Problem, Truth},
    json,
};

/// The type of a guard's one condition.
const READY: &str = "Ready";

/// Why a guard is not Ready.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NotReady {
    /// The `reason` of its Ready condition.
    pub cause: Cause,
    /// The `message` of that condition, which gives the fix.
    pub message: String,
}

/// Each name is a `reason` of the Ready condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The spec has a problem.
    Invalid,
    /// The API server does not serve the target.
    TargetNotServed,
    /// A rule's path cannot exist in the target's schema.
    PathNotInSchema,
    /// Fencepost lacks a right that the guard needs.
    MissingPermission,
    /// A webhook configuration has been deleted.
    ConfigurationMissing,
    /// The API server refuses one of the guard's entries.
    Rejected,
    /// The controller cannot find out what the API server serves of the target, or which rights it has.
    LookupFailed,
    /// The guard's entries would make a webhook configuration too large to store.
    ConfigurationFull,
    /// The guard's entries are not in the webhook configurations, and the controller cannot write them.
    WriteFailed,
    /// No write can violate one of its rules.
    RuleCannotFire,
}

impl Cause {
    /// Whether the cause can go away with no change to anything that the controller watches, so that it must poll.
    pub fn may_pass_unseen(self) -> bool {
        self == Self::MissingPermission
    }
}

impl NotReady {
    /// Reports the API server's refusal of an entry.
    ///
    /// The API server quotes the invalid value before it says why. A long CEL expression would push the cause out of
    /// the message, so the quote is cut.
    pub fn rejected(answer: &str) -> Self {
        let message = answer.split_once(r#"Invalid value: ""#).and_then(|(field, quoted)| {
            let mut escaped = false;
            let end = quoted.find(|c| {
                let ends = c == '"' && !escaped;
                escaped = c == '\\' && !escaped;
                ends
            })?;
            Some(format!(r#"{field}Invalid value: "{}{}"#, json::one_line(&quoted[..end], 80), &quoted[end..]))
        });
        Self { cause: Cause::Rejected, message: message.unwrap_or_else(|| answer.to_owned()) }
    }
}

impl From<Vec<Problem>> for NotReady {
    fn from(problems: Vec<Problem>) -> Self {
        Self { cause: Cause::Invalid, message: Problem::join(&problems) }
    }
}

impl GuardStatus {
    /// The status of a guard at `generation`, which is Ready unless there is a `fault`.
    #[must_use]
    pub fn next(
        &self,
        generation: Option<i64>,
        fault: Option<&NotReady>,
        unfiltered_rules: Vec<String>,
        now: Timestamp,
    ) -> Self {
        let reason = fault.map(|fault| format!("{:?}", fault.cause)).unwrap_or_default();
        let state = match fault {
            None => (Truth::True, "Registered", "The guard is in the webhook configurations."),
            Some(fault) => (Truth::False, reason.as_str(), fault.message.as_str()),
        };
        let ready =
            Condition { observed_generation: generation, ..Condition::new(READY, state, &self.conditions, now) };
        Self { observed_generation: generation, conditions: vec![ready], unfiltered_rules, ..self.clone() }
    }
}
