//! A create or a delete, the live reads that judging it may take, and the verdict.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{Refusal, User, guard::Violation};

/// What a write does to a child.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// The child is created.
    Create,
    /// The child is deleted, alone or with a collection.
    Delete,
}

impl Operation {
    /// Gives the word that a violation's path starts with, as in `delete pods/db-0`. Samples store it.
    pub(super) fn verb(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Delete => "delete",
        }
    }

    /// Splits such a path into the operation and the child. Any other path gives `None`.
    pub fn parse_path(path: &str) -> Option<(Self, &str)> {
        let (verb, child) = path.split_once(' ')?;
        let operation = [Self::Create, Self::Delete].into_iter().find(|operation| operation.verb() == verb)?;
        Some((operation, child))
    }
}

/// A create or a delete.
#[derive(Debug)]
pub struct Write {
    /// Which of the two it is.
    pub operation: Operation,
    /// Who is writing.
    pub user: User,
    /// The child, as it is sent or as it is stored.
    pub child: Value,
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
