//! What the judge is told, and what it answers.

use std::{collections::BTreeMap, fmt};

use serde_json::Value;

use super::{LeaseRef, Read, Seen};
use crate::{
    Reason, Refusal,
    api::{Action, Mode},
};

/// The live reads made so far.
#[derive(Debug, Default)]
pub struct Facts {
    pub reads: BTreeMap<Read, Seen>,
    /// Each Lease's `holderIdentity`, if it exists and has one.
    pub holders: BTreeMap<LeaseRef, Option<String>>,
}

/// A live read that a rule needs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Read(Read),
    Lease(LeaseRef),
}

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

/// One entry that breaks one rule. It never holds a Secret's values.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Violation {
    pub guard: String,
    pub rule: String,
    pub action: Action,
    pub mode: Mode,
    pub path: String,
    /// The stored and the sent value, where the rule compares two.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values: Option<(String, String)>,
    /// What is wrong, and what to do.
    pub why: String,
    #[serde(skip)]
    pub(super) reason: Reason,
    /// Whether the write was refused, for this violation or for another.
    #[serde(skip)]
    pub(super) refused: bool,
}

impl Violation {
    /// What was done about it, in a few words.
    pub fn consequence(&self) -> &'static str {
        match (self.action, self.mode == Mode::Enforce) {
            _ if self.refused => "refused",
            (Action::Drop, true) => "dropped",
            (Action::Repair, true) => "repaired",
            (Action::Deny, _) => "would be refused",
            (Action::Drop, false) => "would be dropped",
            (Action::Repair, false) => "would be repaired",
            (Action::Warn, _) => "allowed",
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "StatusGuard {:?}, rule {:?}: {}", self.guard, self.rule, self.path)?;
        if let Some((stored, sent)) = &self.values {
            write!(f, " (stored {stored}, sent {sent})")?;
        }
        write!(f, ": {}", self.why)
    }
}
