//! How a Job can end.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Outcome {
    Succeeded,
    Superseded,
    Failed,
    Skipped,
    Unverified,
    Abandoned,
}

impl Outcome {
    /// Whether the work counts as done.
    pub(crate) fn counts(self) -> bool {
        matches!(self, Self::Succeeded | Self::Unverified)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
