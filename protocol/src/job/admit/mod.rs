//! The webhook's decisions about Jobs.

mod answer;
mod attempts;
mod create;
mod update;

pub use answer::{Admitted, Stop};
pub use create::{check_hold, create, unstamped};
#[cfg(test)]
pub(super) use update::decide;
pub use update::{Update, restored, update};
