//! Several Jobs of one task: their order, and a newer one that replaces another.

use super::{guarded, with_runs};
use crate::harness::{JobHandle, Space, condition};

/// A Job of the task `it`, whose plan is told by `image`.
fn job(space: &Space<'_>, name: &str, image: &str, config: &str) -> JobHandle {
    let container = format!("{{name: a, image: 'work:{image}', envFrom: [{{configMapRef: {{name: {config}}}}}]}}");
    space.job(
        name,
        &format!("{{metadata: {{labels: {{task: it}}}}, spec: {{template: {{spec: {{containers: [{container}]}}}}}}}}"),
    )
}

#[test]
fn held_jobs_start_in_the_order_of_their_creation_and_one_that_cannot_start_blocks_no_other() {
    let space = with_runs("order", "{repeat: UntilSuccess}");
    let first = job(&space, "first", "first", "app");
    first.running(1);
    let blocked = job(&space, "blocked", "blocked", "missing");
    // The last one has the first one's plan, and must still run, since others have run in between.
    let waiting = [("pear", "pear"), ("apple", "apple"), ("quince", "quince"), ("fig", "first")]
        .map(|(name, image)| job(&space, name, image, "app"));
    waiting[1].held_for("jobs/pear");
    space.await_event("apple", "Normal", &["waiting for jobs/pear"]);
    // If another had the claim, this would wait for a pod that never comes.
    for job in [&first].into_iter().chain(&waiting) {
        job.succeed().settles_as("Succeeded");
    }
    blocked.held_for("configmaps/missing");
}

#[test]
fn jobs_that_wait_for_one_source_keep_their_order_when_it_comes() {
    let space = with_runs("late-source", "{repeat: UntilSuccess}");
    let jobs = ["e", "d", "c", "b", "a"].map(|name| job(&space, name, name, "late"));
    jobs[4].held_for("configmaps/late");
    space.config("late", "mode: a");
    for job in &jobs {
        job.succeed().settles_as("Succeeded");
    }
}

#[test]
fn under_replace_a_newer_job_fails_the_running_one_and_waits_for_its_pods() {
    let space = with_runs("replace", "{repeat: UntilSuccess, whenBusy: Replace}");
    let history = space.api.record(&space.url("jobs"));
    let old = job(&space, "old", "old", "app");
    // The pod takes its time to go, and exits with success when it is told to.
    let pod = space.object("pods", old.running(1)[0]["metadata"]["name"].as_str().unwrap());
    pod.patch("metadata: {finalizers: [batch.kubernetes.io/job-tracking, example.com/slow]}").ok();
    pod.patch("status: {phase: Running}").ok();
    let new = job(&space, "new", "new", "app");
    old.when("is failing", |job| condition(job, "FailureTarget")["reason"] == "Replaced");
    new.held_for("jobs/old");
    pod.patch("status: {phase: Succeeded}").ok();

    let failed = old.fails_for("Replaced");
    assert!(!history.up_to_version_of(&failed).iter().any(JobHandle::shows_success));
    new.succeed().settles_as("Succeeded");
}

#[test]
fn under_remember_all_a_plan_that_has_ever_completed_is_skipped() {
    let space = with_runs("remember", "{repeat: UntilSuccess, remember: All}");
    job(&space, "a", "a", "app").succeed().settles_as("Succeeded");
    job(&space, "b", "b", "app").end(1, "Failed").settles_as("Failed");
    job(&space, "c", "c", "app").succeed().settles_as("Succeeded");
    let again = job(&space, "a-again", "a", "app");
    assert_eq!(again.settles_as("Skipped")["metadata"]["labels"]["fencepost.dev/skipped"], "true");
    again.up_to_date("True");
    job(&space, "b-again", "b", "app").succeed().settles_as("Succeeded");
}

#[test]
fn two_tasks_whose_labels_give_one_name_do_not_share_a_record() {
    let space = guarded("clash", "{runs: {repeat: Never}, task: {by: Labels, labels: [a, b]}}");
    space.job("first", "metadata: {labels: {a: x-y, b: z}}").succeed().settles_as("Succeeded");
    space.try_job("second", "metadata: {labels: {a: x, b: y-z}}").refused("Forbidden", "(x,y-z) give the same name");
}
