//! JobGuard and JobRecord.

mod edits;
mod outcomes;
mod runs;
mod shapes;
mod stamp;
mod superseded;

use crate::harness::Space;

/// A namespace with this JobGuard, and the ConfigMap `app`.
fn guarded(name: &str, spec: &str) -> Space<'static> {
    let space = Space::new(name);
    space.job_guard(spec);
    space.config("app", "{mode: a, unread: a}");
    space
}
