//! A Job's plan: what it runs, on which config.
//!
//! [`sources`] finds the config, and [`content`] digests it. [`workload`] hashes the rest of the Job, by version [`v1`] or
//! [`v2`]. [`drift`] compares two plans by those hashes. A [`fingerprint`] says more, for when the hashes differ.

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
