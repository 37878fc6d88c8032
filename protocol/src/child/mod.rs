//! ChildGuard: judges an operator's creates, updates and deletes by the live owner.

mod fields;
mod fit;
mod guard;
mod judge;
mod name;
mod owner;
mod predicate;
mod register;
mod scope;
pub mod spec;
#[cfg(test)]
pub(crate) mod testing;
mod unique;
mod write;

pub use fields::Fields;
pub use fit::Fit;
pub use guard::Guard;
pub use owner::OwnerResource;
pub use write::{Facts, Need, Operation, Verdict, Write};
