//! The webhook's decisions about Jobs.

mod answer;
mod attempts;
mod create;
mod hold;
mod restored;
mod size;
mod status;
mod unreadable;
mod update;

pub use answer::{Admitted, Stop};
pub use create::{check_hold, create, unstamped};
pub use update::{Update, restored, update};
#[cfg(test)]
pub(super) use update::{decide_spec, decide_status};
