//! Writes a starting guard, from a kind's schema or from recordings of its writes.

mod candidates;
mod conventions;
mod draft;
mod exception;
mod finals;
mod learn;
mod quiet;
mod schema;
#[cfg(test)]
mod tests;

pub use draft::Suggestion;
pub use learn::Learners;
