//! How a Job can end.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How a Job ended. Adopted is for a plan that an admin has recorded as completed, with no Job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "a comment on a variant would turn the CRD's enum into a oneOf")]
pub enum Outcome {
    Succeeded,
    Superseded,
    Failed,
    Skipped,
    Unverified,
    Abandoned,
    Adopted,
}

impl Outcome {
    /// Whether the work counts as done.
    pub(crate) fn counts(self) -> bool {
        matches!(self, Self::Succeeded | Self::Unverified | Self::Adopted)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
