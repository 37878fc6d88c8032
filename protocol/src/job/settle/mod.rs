//! The controller's decisions about Jobs and records. To settle a Job is to reconcile it, one write at a time.
//!
//! [`next()`] names one [`Step`] for a Job. The controller takes it, and asks again.
//!
//! - [`hold`] decides for a Job that has never started. It asks [`queue`] whose turn it is, and [`deadline`] keeps the wait
//!   from using up `activeDeadlineSeconds`.
//! - [`step`] makes the writes to the record. [`edit`] makes the patches to the Job, and [`event`] their Events.
//! - [`setback`] decides instead when a step keeps failing.
//!
//! [`upkeep()`] does the same for a record, apart from its Jobs.

mod deadline;
mod edit;
mod event;
mod hold;
mod next;
mod queue;
mod setback;
mod step;
#[cfg(test)]
mod tests;
mod upkeep;

pub use edit::Edit;
pub use event::JobEvent;
pub use next::next;
#[cfg(test)]
pub(super) use next::next_with_history;
pub use setback::Setback;
pub use step::{Propagation, Step};
pub use upkeep::{Upkeep, upkeep};
