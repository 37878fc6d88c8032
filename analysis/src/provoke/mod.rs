//! What `fencepost provoke` makes of an operator's calls, and the faults that go by the clock.

mod call;
mod diff;
mod history;
mod schedule;
mod witness;

pub use call::{Call, Verb};
pub(crate) use diff::changes;
pub use history::{Rewind, Step};
pub use schedule::Schedule;
pub use witness::{Arrival, Finding, Update, Witness};
