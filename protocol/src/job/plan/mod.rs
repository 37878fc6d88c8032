//! A Job's plan: what it runs, on which config.
//!
//! A [`Plan`] has two halves, and [`digest`] says how both are hashed.
//!
//! - **The config.** [`sources`] finds the ConfigMaps and Secrets that a Job can see, and a guard's [`pattern`]s narrow
//!   them. [`content`] digests each one.
//! - **The workload.** [`workload`] hashes the rest of the Job by [`v2`]. [`v1`] has the older hash, and what is done
//!   differently for a plan that has it.
//!
//! [`drift`] joins the halves, and compares two plans by their hashes. Hashes can also differ because a guard or
//! Kubernetes has changed. So a record keeps a [`fingerprint`] too, with a digest of each of the Job's [`fields`], and
//! [`later_fields`] finds those that a newer Kubernetes has added.

mod content;
pub(super) mod digest;
pub mod drift;
mod fields;
mod fingerprint;
mod later_fields;
pub mod pattern;
pub(super) mod sources;
mod spec;
mod v1;
mod v2;
mod workload;

pub use content::{Content, Reading};
pub(crate) use digest::Version;
pub use digest::{FieldKey, HashKey};
pub use drift::Drift;
pub(crate) use fingerprint::Fields;
pub use fingerprint::Fingerprint;
pub use sources::Wanted;
pub use spec::{Plan, Source};
pub(crate) use workload::Workload;
pub use workload::summary;
