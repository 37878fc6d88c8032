//! A task's record: which plans have run, and which one may run next.
//!
//! [`task`] names the record, and [`spec`] is its stored form. [`status`] changes it as Jobs start and end. [`past`] says
//! what has run, [`permission`] what the admin permits, and [`up_to_date`] whether a run is owed.

mod admit;
mod adopt;
mod past;
mod permission;
pub mod spec;
mod status;
pub(super) mod task;
mod up_to_date;

pub use admit::{check_status_writer, unapproved};
pub use past::RunView;
pub(crate) use status::HISTORY;
pub use status::Record;
