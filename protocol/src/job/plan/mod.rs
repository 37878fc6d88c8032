//! A Job's plan: what it runs, on which config.

mod content;
pub(super) mod digest;
pub(crate) mod drift;
pub(super) mod sources;
mod spec;
pub(super) mod v1;

pub use content::{Content, Reading};
pub use digest::HashKey;
pub use drift::Drift;
pub use sources::Wanted;
pub use spec::{Plan, Source};
pub use v1::summary;
