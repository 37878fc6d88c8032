//! StatusGuard: from a guard and a write to a verdict.

mod guard;
mod judge;
mod managed_fields;
mod predicate;
pub(crate) mod prefilter;
#[cfg(test)]
mod properties;
mod read_from;
pub(crate) mod rules;
#[cfg(test)]
mod testing;
mod write;

pub(crate) use guard::Rule;
pub use guard::{Guard, Phase};
pub use judge::{Answer, Facts, Need, Unjudged, Verdict, Violation};
pub use read_from::{Read, ReadKind, Seen};
pub use rules::leader::LeaseRef;
pub(crate) use write::MESSAGES;
pub use write::{Door, Write, strip};
