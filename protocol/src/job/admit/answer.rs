//! What the webhook answers about a Job.

use serde_json::Value;

use crate::{Refusal, job::Need, json};

/// What the webhook lets through.
#[derive(Debug)]
pub struct Admitted {
    /// The Job to store in place of the one that was sent.
    pub object: Value,
    /// What its writer should be told.
    pub warnings: Vec<String>,
}

/// Why there is no object to store, or none yet.
#[derive(Debug, PartialEq, Eq)]
pub enum Stop {
    Need(Need),
    Refuse(Refusal),
}

impl From<Need> for Stop {
    fn from(need: Need) -> Self {
        Self::Need(need)
    }
}

pub(super) fn refuse(guard: &str, why: &str) -> Stop {
    Stop::Refuse(Refusal::forbidden(format!("JobGuard {:?}: {why}.", json::one_line(guard, 253))))
}
