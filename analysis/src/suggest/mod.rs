//! Writes a starting guard, from a kind's schema or from recordings of its writes.

mod candidates;
mod conventions;
mod draft;
mod learn;
mod quiet;
mod schema;

pub use draft::Suggestion;
pub use learn::Learner;
