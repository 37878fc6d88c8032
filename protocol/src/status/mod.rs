//! StatusGuard: from a guard and a write to a verdict.
//!
//! # The life of a write
//!
//! Before any write, [`Guard::compile`] checks the guard, [`fit`] turns off the rules that the target's schema cannot
//! hold, and [`register`] makes the webhook entries.
//!
//! 1. **The API server filters.** It evaluates the entry's pre-filter, from [`cel`], and calls the webhook only for a
//!    write that might violate a rule.
//! 2. **The webhook decodes.** It parses only what [`Guard::reads`] names, and [`Write::new`] works out what the API
//!    server would store.
//! 3. **The rules judge.** [`Guard::judge`] applies the repairs first, and then the other [`rules`]. A rule that lacks a
//!    fact names a [`Need`]. The caller reads that live, and judges again.
//! 4. **The mode applies.** Only under `Enforce` does a violation refuse, drop or repair the write. Every mode reports it.
//! 5. **The webhook answers.** [`Write::resend`] turns an amended object into what to send on, and a granted claim gets
//!    its [receipt](add_receipt).
//!
//! The steps run for each phase that has rules. A rule is in the mutating phase if it edits the write, or reads the
//! metadata that the client sent. A last mutating entry [strips](strip) the annotations that were meant for the guards.
//!
//! # Guarantees
//!
//! - A verdict follows from the guard, the write and the [`Facts`] alone. No earlier call counts.
//! - A pre-filter may call the webhook for a healthy write, but it never hides a violation.
//! - A write that claims is never dropped, since its writer would take the 200 for a grant. It is refused instead.
//!
//! # Assumptions
//!
//! - The API server stores a write only over the version that was judged, and calls again if that has changed.
//! - An allowed write may still fail, and a live read may be out of date by the time that the write is stored.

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
