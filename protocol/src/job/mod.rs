//! JobGuard: how a Job is stamped, held, judged and recorded.
//!
//! The webhook's decisions are in [`admit`], and the controller's are in [`settle`]. Both ask [`repeat`] whether a Job may run.

pub mod admit;
pub mod describe;
mod doubt;
mod facts;
mod failure;
mod guard;
mod helm;
mod kueue;
mod labels;
#[cfg(test)]
mod model;
mod outcome;
mod owner;
pub mod pin;
pub mod plan;
mod prefilter;
mod progress;
pub mod record;
mod register;
mod repeat;
mod restore;
pub mod settle;
pub mod spec;
mod stamp;
mod state;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
mod velero;
mod verdict;
mod wait;

pub use facts::{Facts, Need, Pods, Standing};
pub use failure::Failure;
pub use guard::Guard;
pub use helm::{HelmQuery, HelmRevision};
pub use outcome::Outcome;
pub use owner::Owner;
pub use plan::{Content, Drift, FieldKey, Fingerprint, HashKey, Plan, Reading, Source, Wanted, summary};
pub use progress::Progress;
pub(crate) use register::fixed_entries;
pub use stamp::{Stamp, Suspender};
pub use state::{Job, Presence, has_finalizer};
pub use wait::Wait;
