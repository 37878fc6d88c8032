//! JobGuard: how a Job is stamped, held, judged and recorded.
//!
//! The webhook's decisions are in [`admit`]. The controller's are in [`settle`] (for a Job) and [`record`].

pub mod admit;
mod attempts;
mod edit;
mod explain;
mod facts;
mod guard;
mod hash;
mod hold;
#[cfg(test)]
mod model;
pub mod pin;
pub(crate) mod prefilter;
pub mod record;
mod runs;
pub mod settle;
mod sources;
mod stamp;
mod state;
mod task;
#[cfg(test)]
mod testing;
mod wait;
mod workload;

pub use edit::Edit;
pub use explain::Explanation;
pub use facts::{Facts, Need, Pods, Standing};
pub use guard::Guard;
pub use hash::{Content, Drift, HashKey, Reading};
pub use record::Record;
pub use sources::Wanted;
pub use stamp::{Stamp, Suspender};
pub use state::{Job, Presence, Progress, has_finalizer};
pub use task::Owner;
pub use wait::Wait;
pub use workload::summary;
