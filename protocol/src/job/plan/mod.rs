//! A Job's plan: what it runs, on which config.

mod content;
pub(super) mod digest;
pub(crate) mod drift;
pub(crate) mod fields;
pub(super) mod pattern;
pub(super) mod sources;
mod spec;
mod v1;
mod v2;
mod workload;

pub use content::{Content, Reading};
pub use digest::HashKey;
pub(crate) use digest::Version;
pub use drift::Drift;
pub use sources::Wanted;
pub use spec::{Plan, Source};
pub(crate) use workload::Workload;
pub use workload::summary;
