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
    /// What stands in for a Secret's value.
    pub const HIDDEN: &str = "[hidden]";

    /// What was done about it.
    pub fn consequence(&self) -> Consequence {
        match (self.action, self.mode == Mode::Enforce) {
            _ if self.refused => Consequence::Refused,
            (Action::Drop, true) => Consequence::Dropped,
            (Action::Repair, true) => Consequence::Repaired,
            (Action::Deny, _) => Consequence::WouldBeRefused,
            (Action::Drop, false) => Consequence::WouldBeDropped,
            (Action::Repair, false) => Consequence::WouldBeRepaired,
            (Action::Warn, _) => Consequence::Allowed,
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

/// What was done about a violation. A [`Sample`](super::Sample) stores it as text, since a later release may know more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consequence {
    /// The writer got an error.
    Refused,
    /// The change was discarded.
    Dropped,
    /// The write was edited.
    Repaired,
    /// The write landed, and `Enforce` would have refused it.
    WouldBeRefused,
    /// The write landed, and `Enforce` would have dropped it.
    WouldBeDropped,
    /// The write landed, and `Enforce` would have repaired it.
    WouldBeRepaired,
    /// The rule only warns.
    Allowed,
    /// A Job's config changed before it ended.
    Superseded,
}

impl Consequence {
    /// Gives the words for it. They are stored, so none may change.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Refused => "refused",
            Self::Dropped => "dropped",
            Self::Repaired => "repaired",
            Self::WouldBeRefused => "would be refused",
            Self::WouldBeDropped => "would be dropped",
            Self::WouldBeRepaired => "would be repaired",
            Self::Allowed => "allowed",
            Self::Superseded => "superseded",
        }
    }
}

impl fmt::Display for Consequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
