//! A write that breaks a rule, and what was done about it.

use std::fmt;

use super::{Action, Mode};
use crate::Reason;

/// One place in an object where a write breaks one rule. It never holds a Secret's values.
///
/// It is for the writer. Anyone else gets it through a [`Marker`](crate::mark::Marker).
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Violation {
    /// The guard's kind, such as `StatusGuard`.
    pub kind: &'static str,
    /// The guard's name.
    pub guard: String,
    /// The rule's name.
    pub rule: String,
    /// What `Enforce` does about it.
    pub action: Action,
    /// The guard's mode, which decides whether the action was taken.
    pub mode: Mode,
    /// Where in the object the rule is broken.
    pub path: String,
    /// The stored and the sent value, where the rule compares two.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values: Option<(String, String)>,
    /// The same values, not cut short, so that their marks differ wherever they do.
    #[serde(skip)]
    pub(crate) whole_values: Option<[String; 2]>,
    /// What is wrong, and what to do.
    pub why: String,
    #[serde(skip)]
    pub(crate) reason: Reason,
    /// Whether the write was refused, for this violation or for another.
    #[serde(skip)]
    pub(crate) refused: bool,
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
        write!(f, "{} {:?}, rule {:?}: {}", self.kind, self.guard, self.rule, self.path)?;
        if let Some((stored, sent)) = &self.values {
            write!(f, " (stored {stored}, sent {sent})")?;
        }
        write!(f, ": {}", self.why)
    }
}
