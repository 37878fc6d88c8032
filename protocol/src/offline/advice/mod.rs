//! The decisions of `fencepost report`: whether a guard does anything, and whether it is safe to enforce.

mod aftermath;
mod calls;
mod config;
mod look;
mod scope;
mod verdict;

pub use aftermath::Aftermath;
pub use calls::{Calls, ServerCounts};
pub use config::ConfigFinding;
pub use look::{Look, Tasks};
pub use scope::{Scope, Selection};
pub use verdict::{Advice, Thresholds, Verdict};
