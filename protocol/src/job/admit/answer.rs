//! What the webhook answers about a Job.

use serde_json::Value;

use crate::{Refusal, guard::Mode, job::Need, json};

/// What the webhook lets through.
#[derive(Debug)]
pub struct Admitted {
    /// The Job to store in place of the one that was sent.
    pub object: Value,
    /// What its writer should be told, if `mode` lets the guard tell.
    pub warnings: Vec<String>,
    /// The mode that the Job is guarded in. `None` if it is not guarded.
    pub mode: Option<Mode>,
}

/// Why there is no object to store, or none yet.
#[derive(Debug, PartialEq, Eq)]
pub enum Stop {
    /// The caller must fetch this, and ask again.
    Need(Need),
    /// The write is refused.
    Refuse(Refusal),
}

impl From<Need> for Stop {
    fn from(need: Need) -> Self {
        Self::Need(need)
    }
}

/// Makes a warning or a refusal's message.
pub(super) fn message(guard: &str, text: &str) -> String {
    format!("JobGuard {:?}: {text}.", json::one_line(guard, 253))
}

pub(super) fn refuse(guard: &str, why: &str) -> Stop {
    Stop::Refuse(Refusal::forbidden(message(guard, why)))
}
