//! JobGuard: how a Job is stamped, held, judged and recorded.
//!
//! The webhook's decisions are in [`admit`], and the controller's are in [`settle`]. Both ask [`repeat`] whether a Job may run.

pub mod admit;
mod doubt;
mod facts;
mod failure;
mod guard;
mod helm;
mod kueue;
mod labels;
#[cfg(test)]
mod model;
pub(crate) mod outcome;
mod owner;
pub mod pin;
pub(crate) mod plan;
mod prefilter;
mod progress;
pub mod record;
mod register;
mod repeat;
mod restore;
pub mod settle;
pub(crate) mod spec;
mod stamp;
mod state;
#[cfg(test)]
pub(crate) mod testing;
mod velero;
mod verdict;
mod wait;

pub use facts::{Facts, Need, Pods, Standing};
pub use failure::Failure;
pub use guard::Guard;
pub use helm::{HelmQuery, HelmRevision};
pub use owner::Owner;
pub use plan::{Content, Drift, FieldKey, HashKey, Reading, Wanted, summary};
pub use progress::Progress;
pub use record::Record;
pub use settle::Edit;
pub use stamp::{Stamp, Suspender};
pub use state::{Job, Presence, has_finalizer};
pub use wait::Wait;

// This has been public under this module since the first release.
pub use crate::offline::explain::Explanation;
