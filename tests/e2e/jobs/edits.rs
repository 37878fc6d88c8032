//! A Job's spec is edited after its creation.

use serde_json::json;

use super::guarded;
use crate::harness::{Cluster, JobHandle, Options, Space, condition, merged};

const CLAIMED: &str = "{runs: {repeat: UntilSuccess}, task: {by: Name}, superseded: {action: Fail}}";

#[test]
fn a_released_job_can_be_suspended_and_resumed() {
    let space = guarded("resumed", CLAIMED);
    let unguarded = Space::new("resumed-unguarded");
    let [job, plain] = [&space, &unguarded].map(|space| space.job("it", "spec: {backoffLimit: 6}"));
    // Kubernetes 1.32.3 refuses its own Job controller's new startTime, and so leaves `Suspended: True` on any Job.
    assert_eq!(suspend_and_resume(&job), suspend_and_resume(&plain));
    assert_ne!(condition(&job.settles_as("Succeeded"), "Suspended")["status"], "False");
}

/// Runs the Job to its end. Returns whether it got a new startTime, and whether it still looks suspended.
fn suspend_and_resume(job: &JobHandle) -> (bool, bool) {
    job.running(1);
    let started = job.when("has started", |job| job["status"]["startTime"].is_string())["status"]["startTime"].take();
    job.patch("spec: {suspend: true}").ok();
    job.when("is suspended", |job| condition(job, "Suspended")["status"] == "True");
    job.running(0);
    // A resume sets startTime anew, which has whole seconds.
    std::thread::sleep(std::time::Duration::from_secs(1));
    job.patch("spec: {suspend: false}").ok();
    let done = job.succeed().when("is complete", |job| condition(job, "Complete")["status"] == "True");
    (done["status"]["startTime"] != started, condition(&done, "Suspended")["status"] == "True")
}

#[test]
fn a_claimed_job_keeps_its_number_of_completions() {
    let space = guarded("elastic", CLAIMED);
    let job = space.job("it", "spec: {completionMode: Indexed, completions: 2, parallelism: 2}");
    job.running(2);
    job.patch("spec: {completions: 1, parallelism: 1}").refused("Forbidden", "another plan");
    job.end(2, "Succeeded").settles_as("Succeeded");
}

const INDEXED: &str = "spec: {completionMode: Indexed, completions: 2, parallelism: 2}";

#[test]
fn fewer_completions_give_a_superseded_job_no_success() {
    let space = guarded("shrunk", "{}");
    let job = space.job("it", INDEXED);
    job.end_pod(&job.running(2)[0], "Succeeded");
    job.when("has counted one pod", |job| job["status"]["succeeded"] == 1);
    space.config("app", "mode: edited");
    job.patch("spec: {completions: 1, parallelism: 1}").refused("Forbidden", "withheld");
    assert!(!JobHandle::shows_success(&job.succeed().settles_as("Superseded")));
}

#[test]
fn a_held_indexed_job_is_told_why_it_cannot_be_resized() {
    let space = Space::new("resized");
    space.job_guard("{}");
    let job = space.job("it", INDEXED);
    job.held_for("configmaps/app");
    job.patch("spec: {completions: 4, parallelism: 4}").refused("Forbidden", "while it is held");
}

#[test]
fn a_job_that_waits_at_parallelism_0_runs_on_the_config_of_its_start() {
    let space = guarded("parked", "{}");
    let job = space.job("it", "spec: {parallelism: 0}");
    space.config("app", "mode: edited");
    let seen = job.when("has seen the edit", |now| {
        JobHandle::config_hash(now) != JobHandle::config_hash(&job.created)
            || JobHandle::stamp(now, "superseded").is_string()
    });
    assert_eq!((JobHandle::stamp(&seen, "superseded"), &seen["spec"]["parallelism"]), (&json!(null), &json!(0)));
    job.patch("spec: {parallelism: 1}").ok();
    job.succeed().settles_as("Succeeded");
}

#[test]
fn a_superseded_job_that_was_suspended_before_its_first_pod_gets_a_start_time_with_its_failure() {
    // Without the Job controller, nothing can start the Job between the two edits.
    let cluster = Cluster::start(Options::default());
    let _fencepost = cluster.run_local();
    let space = cluster.space("unstarted");
    space.job_guard("superseded: {action: Fail}");
    space.config("app", "mode: a");
    let job = space.job("it", "{}");
    job.patch("spec: {suspend: true}").ok();
    space.config("app", "mode: b");
    let mut failing = job.when("is failing", |job| !condition(job, "FailureTarget").is_null());
    // What the Job controller would write next.
    let failed = merged(condition(&failing, "FailureTarget").clone(), &json!({"type": "Failed"}));
    failing["status"]["conditions"].as_array_mut().unwrap().push(failed);
    job.api.put(&job.status_url, &failing).ok();
    job.settles_as("Superseded");
}
