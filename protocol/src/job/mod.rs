//! JobGuard: how a Job is stamped, held, judged and recorded.
//!
//! The webhook's decisions are in [`admit`], and the controller's are in [`settle`]. Both read a Job as a [`Job`], and
//! ask [`repeat`] whether it may run.
//!
//! # The life of a Job
//!
//! 1. **It is stamped.** [`admit::create()`] hashes the Job and its ConfigMaps and Secrets into a [`Plan`]. It writes that,
//!    and the guard's policy, on the Job as its [`Stamp`].
//! 2. **It is held**, if its guard enforces and it must [`Wait`] for something: a source, an approval, a claim or pinned
//!    copies. The webhook sets `parallelism: 0`, or `suspend` where that cannot work.
//! 3. **It takes its turn.** [`settle::next()`] stamps a held Job again if its plan has changed. It finishes a repeat
//!    without pods. Otherwise it writes a claim, if the policy needs one, into the [`record`] of the Job's task.
//! 4. **It is released.** The controller only edits the stamp. [`admit::update()`] checks the claim against the live
//!    record, and lifts the hold in that same write.
//! 5. **It runs.** If a source changes meanwhile, the controller marks the Job as superseded.
//! 6. **It is judged.** When the Job controller writes a success, [`admit::update()`] compares the plan with the live
//!    config. It stores its verdict in that write, or refuses the success if the policy says so.
//! 7. **It is recorded.** The controller writes the [`Outcome`] to the record, and then to the Job. Only then does the
//!    Job lose its finalizer.
//!
//! # Guarantees
//!
//! - The stamp alone governs a Job, whatever happens to its guard. Only the controller can edit it.
//! - A Job that needs a claim is released only while the live record names it and the revision of its plan.
//! - The controller may die after any write, and several may run at once. The next step follows from what is stored.
//!
//! `model/` checks these over the orders in which the writes can happen.
//!
//! # Assumptions
//!
//! - The caller sends each write with the resourceVersion that its decision was made on.
//! - The API server calls the webhook. While it does not, someone can start a held Job, or a success can be stored with
//!   no verdict. The controller then takes the Job as it finds it, and judges it late.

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
pub mod newest;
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
mod schema;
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
