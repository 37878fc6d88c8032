//! The controller's decisions about Jobs and records.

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
