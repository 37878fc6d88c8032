//! A write of a child, the live reads that judging it may take, and the verdict.

use std::collections::BTreeSet;

use serde_json::Value;

use super::owner::is_being_deleted;
use crate::{Refusal, User, guard::Violation};

/// What a write does to a child.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// The child is created.
    Create,
    /// The child is updated or patched, and not through a subresource.
    Update,
    /// The child is deleted, alone or with a collection.
    Delete,
}

impl Operation {
    pub(super) const ALL: [Self; 3] = [Self::Create, Self::Update, Self::Delete];

    /// Gives the word that a violation's path starts with, as in `delete pods/db-0`. Samples store it.
    pub fn verb(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Delete => "delete",
        }
    }

    pub(super) fn with_article(self) -> &'static str {
        match self {
            Self::Create => "a create",
            Self::Update => "an update",
            Self::Delete => "a delete",
        }
    }

    /// Splits such a path into the operation and the child. Any other path gives `None`.
    pub fn parse_path(path: &str) -> Option<(Self, &str)> {
        let (verb, child) = path.split_once(' ')?;
        let operation = Self::ALL.into_iter().find(|operation| operation.verb() == verb)?;
        Some((operation, child))
    }
}

/// A create, an update or a delete.
#[derive(Debug)]
pub struct Write {
    /// Which of the three it is.
    pub operation: Operation,
    /// Who is writing.
    pub user: User,
    /// The child as it is sent, or in a delete as it is stored.
    pub child: Value,
    /// The stored child of an update.
    pub old: Option<Value>,
}

impl Write {
    /// Makes the write that turns the stored child `old` into `new`. It gives `None` if there is neither.
    pub fn between(user: User, old: Option<Value>, new: Option<Value>) -> Option<Self> {
        let (operation, child, old) = match (old, new) {
            (None, None) => return None,
            (None, Some(new)) => (Operation::Create, new, None),
            (Some(old), Some(new)) => (Operation::Update, new, Some(old)),
            (Some(old), None) => (Operation::Delete, old, None),
        };
        Some(Self { operation, user, child, old })
    }

    /// Whether the stored child is already being deleted. Such a write is never judged, so that the delete can finish.
    pub(super) fn is_of_a_deleted_child(&self) -> bool {
        self.operation != Operation::Create && is_being_deleted(self.old.as_ref().unwrap_or(&self.child))
    }
}

/// A live read that a rule needs, in the child's namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// Read the owner of this name, into [`Facts::owner`].
    Owner(String),
    /// Look for the object of the children's kind that has this name, into [`Facts::name_holder`].
    NameHolder(String),
    /// List the children with this label selector, into [`Facts::children`]. It may be empty.
    Children(String),
}

/// The live reads made so far.
#[derive(Debug, Default)]
pub struct Facts {
    /// The object that has the owner's name. It is `null` if there is none.
    pub owner: Option<Value>,
    /// The object that has the first fixed name. It is `null` if there is none. It only decides how much to list.
    pub name_holder: Option<Value>,
    /// The stored children. Those that [`Guard::siblings`](super::Guard::siblings) rejects may be left out.
    pub children: Option<Vec<Value>>,
}

/// The result of judging one write by one guard.
#[derive(Debug, Default)]
pub struct Verdict {
    /// Refuses the write. Outside Enforce it is always `None`.
    pub refusal: Option<Refusal>,
    /// The name to give a child that has only a `generateName`. Outside Enforce it is always `None`.
    pub name: Option<String>,
    /// The violations found, in any mode.
    pub violations: Vec<Violation>,
    /// The verdict leaves out the rules that need these, so fetch them and judge again.
    pub needs: BTreeSet<Need>,
}
