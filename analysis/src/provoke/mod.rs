//! The decisions of `fencepost provoke`: how to make an operator stale, and what it then got wrong.

mod call;
mod diff;
mod history;
mod schedule;
mod trial;

pub use call::{Call, Verb};
pub use history::{Rewind, Step};
pub use schedule::Schedule;
pub use trial::{Arrival, Finding, Trial, Update};
