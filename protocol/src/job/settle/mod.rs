//! The controller's decisions about Jobs and records.

mod edit;
mod hold;
mod next;
mod step;
pub(super) mod upkeep;

pub use edit::Edit;
pub use next::next;
pub use step::{Propagation, Step};
