//! The decisions of `fencepost provoke --sample`: what to try, and whether it did harm.
//!
//! 1. [`workloads`] turns the samples and their schemas into short series of edits.
//! 2. The command plays a workload with no fault, and gives back a [`Play`]: all that was written, step by step.
//! 3. [`plan`] reads from that *clean run* which [`Trial`]s are worth playing, and which first. Each has one [`Fault`].
//! 4. [`judge`] compares the play of a trial with the clean runs. A [`Mask`] has what differs even among those.
//! 5. A [`Difference`] that a rerun shows again is a [`Finding`].
//! 6. A [`Proposal`] has the guards that would have stopped it. The command proves them.

mod fields;
mod finding;
mod judge;
mod mask;
mod page;
mod plan;
mod play;
mod proposal;
mod state;
#[cfg(test)]
mod tests;
mod trial;
mod workload;

pub use finding::{Cause, Finding};
pub use judge::{Difference, Harm, Reference, judge};
pub use mask::Mask;
pub use page::{Page, Voice};
pub use plan::plan;
pub use play::{OperatorWrite, Play, Step, Version};
pub use proposal::{Evidence, Proof, Proposal};
pub use state::State;
pub use trial::{Crash, Edit, Fault, Moment, ObjectId, Sample, Trial, WriteKind, WriteRef};
pub use workload::{Rank, Subject, Workload, workloads};
