//! `fencepost provoke --sample` and `--replay`. The decisions are in [`fencepost_analysis::search`].
//!
//! [`inputs`] reads the user's files, and [`install`] applies them. The [`player`] plays one workload with at most one
//! fault, and the [`janitor`] clears up after it. [`explore`] chooses what to play, [`prove`] finds the guards, and
//! [`results`] writes what was found.

pub(super) mod explore;
pub(super) mod inputs;
pub(super) mod install;
mod janitor;
pub(super) mod pace;
pub(super) mod player;
mod prove;
pub(super) mod results;
pub(super) mod trial_file;
