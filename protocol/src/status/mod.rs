//! StatusGuard: from a guard and a write to a verdict.

pub mod cel;
mod facts;
mod fit;
mod guard;
mod judge;
mod never;
mod observed;
#[cfg(test)]
mod properties;
mod read_from;
mod reads;
mod register;
pub mod rules;
pub mod spec;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod write;

pub use facts::{Facts, LeaseRef, Need};
pub use fit::RuleFit;
pub use guard::Guard;
pub(crate) use guard::Rule;
pub use judge::verdict::{Answer, Unjudged, Verdict};
pub use read_from::{Read, ReadKind, Seen};
pub use reads::reads_of_strip;
pub(crate) use write::REQUEST_ANNOTATIONS;
pub use write::{Write, receipt::add_receipt, strip};
