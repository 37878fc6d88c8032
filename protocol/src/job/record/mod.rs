//! A task's record: which plans have run, and which one may run next.

mod admit;
mod adopt;
pub(super) mod runs;
pub(crate) mod spec;
mod status;
pub(super) mod task;

pub use admit::{check_status_writer, unapproved};
pub use status::Record;
pub(crate) use status::{HISTORY, LastRun};

// These have been public under this module since the first release.
pub use super::settle::upkeep::{Upkeep, upkeep};
