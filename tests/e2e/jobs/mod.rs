//! JobGuard and JobRecord.

mod doubts;
mod edits;
mod hold;
mod outcomes;
mod plans;
mod queue;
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

const TASK: &str = "metadata: {labels: {task: it}}";

/// The same, with a guard that has these `runs` for the Jobs with one value of the label `task`.
fn with_runs(name: &str, runs: &str) -> Space<'static> {
    guarded(name, &format!("{{runs: {runs}, task: {{by: Labels, labels: [task]}}}}"))
}
