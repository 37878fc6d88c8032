//! JobGuard and JobRecord.

mod break_glass;
mod calls;
mod doubts;
mod edits;
mod hold;
mod outcomes;
mod plans;
mod queue;
mod repeats;
mod restore;
mod runs;
mod shapes;
mod stamp;
mod superseded;

use crate::harness::{Api, Space, until, yaml};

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

/// Makes a user who has these verbs on the namespace's JobRecords and their status. `verbs` must have `get`.
fn user_who_may(space: &Space<'_>, verbs: &str) -> Api {
    let rbac = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{}", space.name);
    let rule = format!("{{apiGroups: [fencepost.dev], resources: [jobrecords, jobrecords/status], verbs: {verbs}}}");
    space.api.post(&format!("{rbac}/roles"), &yaml(&format!("{{metadata: {{name: user}}, rules: [{rule}]}}"))).ok();
    let binding = "{metadata: {name: user}, roleRef: {kind: Role, name: user}, subjects: [{kind: User, name: user}]}";
    space.api.post(&format!("{rbac}/rolebindings"), &yaml(binding)).ok();
    let user = space.api.as_member("user", &[]);
    let absent = space.object("jobrecords", "absent").url;
    until("the role is in force", || user.call("GET", &absent, "application/json", &yaml("null")).code == 404);
    user
}
