//! Under `Never`, a Job that may have run before waits for an admin.

use serde_json::json;

use super::{TASK, guarded, with_runs};
use crate::harness::{JobHandle, Object, Space, yaml};

const NEVER: &str = "{runs: {repeat: Never}, task: {by: Labels, labels: [task]}}";

fn with(image: &str) -> String {
    let config = "env: [{name: NOTE, value: hunter2}], envFrom: [{configMapRef: {name: app}}]";
    format!("{TASK}\nspec: {{template: {{spec: {{containers: [{{name: a, image: '{image}', {config}}}]}}}}}}")
}

fn edit(space: &Space<'_>, guard: &Object, spec: &str) {
    guard.write(&json!({"spec": yaml(spec)})).ok();
    space.in_force([guard]);
}

fn runs(space: &Space<'_>, name: &str, image: &str) -> JobHandle {
    let job = space.job(name, &with(image));
    job.succeed().settles_as("Succeeded");
    job
}

#[test]
fn an_earlier_plan_that_returns_waits_until_an_admin_decides() {
    let space = guarded("rollback", NEVER);
    runs(&space, "first", "app:1");
    runs(&space, "second", "app:2");
    let third = space.handle(space.try_job("third", &with("app:1")).warned("it will wait for an admin"));
    third.held_for("rerun");
    space.await_event("third", "Warning", &["another has run since", "fencepost rerun it", "fencepost adopt it"]);
    third.record.patch("spec: {rerun: 1}").ok();
    third.succeed().settles_as("Succeeded");
}

#[test]
fn an_edit_of_the_guard_runs_only_a_job_that_differs() {
    let edits =
        ["plan: {ignore: ['/spec/template/spec/containers/(name)/env']}", "config: {ignore: [configmaps/app/unread]}"];
    for spec in edits {
        let space = Space::new("guard-edit");
        let guard = space.job_guard(NEVER);
        space.config("app", "{mode: a, unread: a}");
        runs(&space, "first", "app:1");
        edit(&space, &guard, spec);
        space.job("same", &with("app:1")).held_for("rerun");
        space.await_event("same", "Warning", &["changed how it is hashed"]);
        runs(&space, "other", "app:2");
    }
}

#[test]
fn a_run_under_warn_is_waited_for_and_is_never_forgotten() {
    let space = Space::new("warn-between");
    let guard = space.job_guard(NEVER);
    space.config("app", "mode: a");
    runs(&space, "first", "app:1");
    edit(&space, &guard, "{mode: Warn, runs: null}");
    let unclaimed = space.job("unclaimed", &with("app:2"));
    edit(&space, &guard, "{mode: Enforce, runs: {repeat: Never, remember: Last}}");
    let waiting = space.job("waiting", &with("app:2"));
    waiting.held_for("jobs/unclaimed");
    unclaimed.succeed().settles_as("Succeeded");
    waiting.settles_as("Skipped");
    for index in 0..11 {
        space.job(&format!("again-{index}"), &with("app:2")).settles_as("Skipped");
    }
    runs(&space, "back", "app:1");
}

#[test]
fn a_record_confirms_no_guess_at_a_variable() {
    let digests = ["digests", "digests-twin"].map(|name| {
        let space = with_runs(name, "{repeat: Never}");
        let status = runs(&space, "first", "app:1").record.status();
        let digests = status["completed"]["fieldDigests"].as_str().unwrap().to_owned();
        digests.lines().find(|line| line.ends_with("(name=NOTE)")).unwrap().to_owned()
    });
    assert_ne!(digests[0], digests[1]);
}

/// A later webhook adds a label, and Fencepost is called again. The test sends what that second call sees.
#[test]
fn the_stamp_of_another_guard_in_the_same_create_is_no_earlier_run() {
    let space = guarded("second-call", "{}");
    space.job_guard(
        "{priority: 1, objectSelector: {matchLabels: {once: 'true'}}, runs: {repeat: Never}, task: {by: Name}}",
    );
    let mut first_call =
        space.api.post(&format!("{}?dryRun=All", space.url("jobs")), &Space::job_manifest("it", TASK)).ok();
    let patch = json!({"metadata": {"annotations": first_call["metadata"]["annotations"].take(), "labels": first_call["metadata"]["labels"].take()}});
    let labelled = crate::harness::merged(patch, &yaml("metadata: {labels: {once: 'true'}}"));
    space.job("it", &labelled.to_string()).succeed().settles_as("Succeeded");
}
