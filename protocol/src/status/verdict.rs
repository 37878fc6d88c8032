//! What the judge answers.

use serde_json::Value;

use super::Need;
use crate::{Refusal, guard::Violation};

#[derive(Debug)]
pub struct Unjudged {
    pub rule: String,
    pub need: Need,
}

#[derive(Debug, Default)]
pub struct Verdict {
    pub answer: Answer,
    pub violations: Vec<Violation>,
    /// If there are any, the verdict is that of the other rules alone. Fetch these and judge again.
    pub unjudged: Vec<Unjudged>,
}

#[derive(Debug, Default, PartialEq)]
pub enum Answer {
    #[default]
    Allow,
    /// Store this instead. [`Write::resend`] turns it into what to send on.
    Amend(Value),
    Deny(Refusal),
}
