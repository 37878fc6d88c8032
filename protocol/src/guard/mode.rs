//! How far a guard may interfere with a write.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How much a guard may interfere. Enforce acts. Warn changes nothing, and warns the writer. Audit changes nothing,
/// and tells only the logs, Events, metrics and audit log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "a comment on a variant would turn the CRD's enum into a oneOf")]
pub enum Mode {
    Enforce,
    Warn,
    Audit,
}

/// What becomes of a write that Fencepost cannot judge, because the webhook is down or a live read fails: Fail (the
/// default) refuses it and Ignore admits it. Outside Enforce it is always admitted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "a comment on a variant would turn the CRD's enum into a oneOf")]
pub enum FailurePolicy {
    #[default]
    Fail,
    Ignore,
}

impl FailurePolicy {
    /// Gives the policy that is in force under `mode`.
    pub(crate) fn under(self, mode: Mode) -> Self {
        if mode == Mode::Enforce { self } else { Self::Ignore }
    }
}

/// What to do about a violation. Deny refuses the write. Drop discards its whole status change, and Repair restores or
/// removes just the offending value; both answer success with a warning. Warn only warns. The default is Deny, or
/// Repair for quiet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "a comment on a variant would turn the CRD's enum into a oneOf")]
pub enum Action {
    Deny,
    Drop,
    Repair,
    Warn,
}
