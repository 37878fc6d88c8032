//! ChildGuard: judges the creates and deletes of an operator by the live owner.

mod fit;
mod guard;
mod judge;
mod name;
mod owner;
mod predicate;
mod register;
mod scope;
pub(crate) mod spec;
#[cfg(test)]
pub(crate) mod testing;
mod write;

pub use fit::Fit;
pub use guard::Guard;
pub use owner::OwnerResource;
pub use write::{ChildQuery, Facts, Need, Operation, Verdict, Write};

pub use crate::offline::{child_case::Case, explain_child::OperatorDelete};
