//! What the stamp of a Job from a backup says about its earlier run.
//!
//! Whoever creates a Job can write any stamp, so this only ever keeps that Job from running. None of it enters a record.

use serde::{Deserialize, Serialize};

use super::Outcome;

/// The run that a restored Job had before its backup.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RestoredRun {
    pub(crate) plan_hash: String,
    /// `None` if the stamp does not say how the plan's run ended.
    pub(crate) outcome: Option<Outcome>,
    /// True if the Job had not started at its backup. It may have run afterwards.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) was_held: bool,
}
