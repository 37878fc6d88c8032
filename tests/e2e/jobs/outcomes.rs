//! `Fail`, `alsoWhen`, the mark, deletion, and the outcomes other than success.

use serde_json::{Value, json};

use super::guarded;
use crate::harness::{JobHandle, Space, condition, until, yaml};

#[test]
fn under_fail_the_job_fails_once_its_pods_have_ended_even_if_the_change_is_undone() {
    let space = guarded("fail", "superseded: {action: Fail}");
    let history = space.api.record(&space.url("jobs"));
    let job = space.job("hook", "{}");
    job.running(1);
    space.config("app", "mode: b");
    job.marked();
    space.config("app", "{mode: a, unread: a}");
    let failed = job.succeed().settles_as("Superseded");
    assert_eq!(condition(&failed, "Failed")["reason"], "ConfigSuperseded");
    assert!(!history.up_to_version_of(&failed).iter().any(JobHandle::shows_success));
    until("its pod is freed", || job.pods().iter().all(|pod| pod["metadata"]["finalizers"].is_null()));
}

#[test]
fn a_withheld_success_is_a_403_because_flux_re_creates_on_409() {
    let space = guarded("withheld", "superseded: {action: Fail}");
    let job = space.job("hook", "{}");
    job.running(1);
    space.config("app", "mode: b");
    job.patch("status: {succeeded: 1}")
        .refused("Forbidden", "the success of this Job is withheld, because configmaps/app changed");
}

#[test]
fn also_when_running_stops_the_pods_at_once() {
    for action in ["Fail", "Delete"] {
        let space = guarded("running", &format!("superseded: {{action: {action}, alsoWhen: [Running]}}"));
        let job = space.job("hook", "{}");
        job.running(1);
        space.config("app", "mode: b");
        job.recorded_as("Superseded");
        job.running(0);
        if action == "Delete" {
            job.gone();
        }
    }
}

#[test]
fn also_when_finished_deletes_a_job_that_succeeded_earlier() {
    let space = guarded("finished", "superseded: {action: Delete, alsoWhen: [Finished]}");
    let job = space.job("apply", "{}");
    job.succeed().settles_as("Succeeded");
    space.config("app", "mode: b");
    job.gone();
    job.recorded_as("Succeeded");
    job.up_to_date("False");
}

#[test]
fn a_failure_and_a_deletion_are_recorded() {
    let space = guarded("failed", "{}");
    let failed = space.job("failed", "{}");
    let history = space.api.record(&space.url("jobs"));
    let versions = history.up_to_version_of(&failed.end(1, "Failed").settles_as("Failed"));
    let has_failed =
        |job: &&Value| ["FailureTarget", "Failed"].iter().any(|kind| condition(job, kind)["status"] == "True");
    assert_eq!(versions.iter().find(has_failed).unwrap()["metadata"]["finalizers"], json!(["fencepost.dev/record"]));
    let abandoned = space.job("abandoned", "{}");
    abandoned.running(1);
    space.api.delete(&abandoned.url).ok();
    abandoned.gone();
    assert_eq!(abandoned.recorded_as("Abandoned")["completed"], Value::Null);
}

#[test]
fn a_success_that_comes_after_the_deletion_is_judged_as_the_record_has_it() {
    let space = guarded("late", "{}");
    let job = space.job("late", "metadata: {finalizers: [example.com/keep]}");
    job.running(1);
    space.api.delete(&job.url).ok();
    job.recorded_as("Abandoned");
    // The Job controller sends this for a pod that ended just before the deletion.
    let late = job.patch("status: {succeeded: 1}");
    assert!(late.warnings.concat().contains("counts as Abandoned"), "{late:?}");
    assert_eq!(JobHandle::stamp(&late.ok(), "verdict"), "Abandoned");
    assert_eq!(job.recorded_as("Abandoned")["completed"], Value::Null);
    job.patch("metadata: {finalizers: null}").ok();
}

#[test]
fn a_deleted_source_gives_unverified_which_counts_but_is_not_known_to_be_current() {
    let space = guarded("unverified", "superseded: {action: Fail}");
    let job = space.job("hook", "{}");
    job.running(1);
    space.api.delete(&space.object("configmaps", "app").url).ok();
    assert_eq!(condition(&job.succeed().settles_as("Unverified"), "Complete")["status"], "True");
    assert_eq!(job.up_to_date("Unknown")["status"]["completed"]["jobName"], "hook");
}

#[test]
fn a_foreground_deletion_of_a_job_whose_success_is_withheld_does_not_hang() {
    let space = guarded("foreground", "superseded: {action: Fail}");
    let job = space.job("hook", "spec: {completions: 1}");
    let pod = &job.running(1)[0];
    // The pod takes its time to go, and exits with success when it is told to.
    let pod = space.object("pods", pod["metadata"]["name"].as_str().unwrap());
    pod.patch("metadata: {finalizers: [batch.kubernetes.io/job-tracking, example.com/slow]}").ok();
    pod.patch("status: {phase: Running}").ok();
    space.config("app", "mode: b");
    job.marked();
    space.api.delete_with(&job.url, "Foreground").ok();
    pod.patch("status: {phase: Succeeded}").ok();
    pod.when("is freed by the Job controller", |pod| pod["metadata"]["finalizers"] == json!(["example.com/slow"]));
    pod.patch("metadata: {finalizers: null}").ok();
    job.gone();
}

#[test]
fn an_owner_owns_the_record_and_neither_its_deletion_nor_the_namespaces_hangs() {
    let space = guarded("owned", "{owner: {group: '', kind: ConfigMap}, task: {by: Owner}}");
    let owner = space.create("configmaps", "owner", &json!({})).get();
    let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]});
    let patch = json!({"metadata": {"ownerReferences": [reference]}}).to_string();
    assert_eq!(JobHandle::config_hash(&space.job("ownerless", "{}").created), &Value::Null);
    let job = space.job("first", &patch);
    assert!(job.record.name().starts_with("owner-"));
    assert_eq!(job.up_to_date("False")["metadata"]["ownerReferences"], json!([reference]));
    space.api.delete(&space.object("configmaps", "owner").url).ok();
    job.gone();
    job.record.gone();

    let doomed = guarded("doomed", "{}");
    let job = doomed.job("running", "{}");
    job.running(1);
    doomed.api.delete(&format!("/api/v1/namespaces/{}", doomed.name)).ok();
    job.gone();
}

#[test]
fn a_record_keeps_the_last_ten_outcomes() {
    let space = guarded("history", "{}");
    let template =
        crate::harness::merged(Space::job_manifest("", "{}"), &yaml("metadata: {name: null, generateName: tick-}"));
    let jobs: Vec<_> = (0..12).map(|_| space.handle(space.api.post(&space.url("jobs"), &template).ok())).collect();
    for job in &jobs {
        job.succeed();
    }
    for job in &jobs {
        job.settles_as("Succeeded");
    }
    assert_eq!(jobs[0].record.name(), "tick");
    assert_eq!(crate::harness::items(&jobs[0].record.status()["history"]).len(), 10);
}
