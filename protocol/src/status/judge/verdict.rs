//! What the judge answers.

use serde_json::Value;

use crate::{Refusal, guard::Violation, job::newest::StaleJob, status::Need};

/// A rule that cannot be judged without a live read.
#[derive(Debug)]
pub struct Unjudged {
    /// The rule's name.
    pub rule: String,
    /// The read that the rule needs.
    pub need: Need,
}

/// The result of judging one write by one guard.
#[derive(Debug, Default)]
pub struct Verdict {
    /// What to do with the write. Outside Enforce it is always [`Answer::Allow`].
    pub answer: Answer,
    /// The violations found, in any mode.
    pub violations: Vec<Violation>,
    /// The rules that need a live read. The verdict leaves them out, so fetch their needs and judge again.
    pub unjudged: Vec<Unjudged>,
    /// Whether the write claims, a `claim` rule permitted that, and no rule refused the write. It then gets a
    /// [receipt](crate::status::add_receipt).
    pub grants_claim: bool,
    /// The Jobs that caused the refusal, and that are to be deleted so that their operator makes new ones.
    pub stale_jobs: Vec<StaleJob>,
}

/// What to do with a write.
#[derive(Debug, Default, PartialEq)]
pub enum Answer {
    /// Admit the write as it is.
    #[default]
    Allow,
    /// Store this object instead. [`Write::resend`](crate::status::Write::resend) turns it into what to send on.
    Amend(Value),
    /// Refuse the write.
    Deny(Refusal),
}
