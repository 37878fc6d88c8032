//! StatusGuard: from a guard and a write to a verdict.

mod audit;
mod case;
mod guard;
mod judge;
mod managed_fields;
mod offline;
mod predicate;
pub(crate) mod prefilter;
#[cfg(test)]
mod properties;
mod read_from;
pub(crate) mod rules;
mod suggest;
#[cfg(test)]
mod testing;
mod verdict;
mod write;

pub use audit::{Auditor, Sighting, Symptom};
pub use case::{Case, CaseResult};
pub(crate) use guard::Rule;
pub use guard::{Guard, Phase};
pub use read_from::{Read, ReadKind, Seen};
pub use rules::leader::LeaseRef;
pub use suggest::suggest;
pub use verdict::{Answer, Facts, Need, Unjudged, Verdict, Violation};
pub(crate) use write::MESSAGES;
pub use write::{Door, Write, strip};
