//! The hold: repeats, approval, and sources that come late.

use serde_json::{Value, json};

use super::{TASK, guarded, with_runs};
use crate::harness::{JobHandle, Space, condition, items};

#[test]
fn until_success_retries_a_failure_skips_a_success_and_runs_a_new_plan() {
    let space = with_runs("until-success", "{repeat: UntilSuccess}");
    let first = space.job("first", TASK);
    assert_eq!(
        (&first.created["spec"]["parallelism"], JobHandle::stamp(&first.created, "waiting-for")),
        (&json!(0), &json!("claim"))
    );
    first.running(1);
    let status = first.record.status();
    assert_eq!(
        (&status["claim"]["jobUID"], &status["consumedPlanHash"]),
        (&first.created["metadata"]["uid"], JobHandle::stamp(&first.created, "plan-hash"))
    );

    let second = space.job("second", TASK);
    second.held_for("jobs/first");
    first.end(1, "Failed").settles_as("Failed");
    let released = second.succeed().settles_as("Succeeded");
    assert_eq!(condition(&released, "Suspended"), &Value::Null);

    let third = space.job("third", TASK);
    assert!(JobHandle::shows_success(&third.settles_as("Skipped")) && third.pods().is_empty());
    assert_eq!(third.up_to_date("True")["status"]["completed"]["jobName"], "second");
    space.config("app", "mode: b");
    space.job("fourth", TASK).succeed().settles_as("Succeeded");
}

#[test]
fn never_skips_a_failure_as_a_failure_until_rerun_is_raised() {
    let space = with_runs("never", "{repeat: Never}");
    space
        .try_job("retrying", "{metadata: {labels: {task: it}}, spec: {backoffLimit: 1}}")
        .refused("Forbidden", "set backoffLimit: 0");
    space.try_job("unlabelled", "{}").refused("Forbidden", "lacks the label task");
    let first = space.job("first", TASK);
    first.patch("spec: {backoffLimit: 1}").refused("Forbidden", "leave backoffLimit at 0");
    first.patch("spec: {parallelism: 2}").refused("Forbidden", "leave parallelism");
    let ignoring = "podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}";
    space.try_job("ignoring", &format!("{TASK}\nspec: {{{ignoring}}}")).refused("Forbidden", "remove the Ignore rules");
    first.end(1, "Failed").settles_as("Failed");
    assert_eq!(condition(&space.job("second", TASK).settles_as("Skipped"), "Failed")["reason"], "RepeatSkipped");
    first.record.patch("spec: {rerun: 1}").ok();
    space.job("third", TASK).succeed().settles_as("Succeeded");
    space.job("fourth", TASK).settles_as("Skipped");
}

#[test]
fn under_never_a_job_that_has_run_is_not_resumed() {
    let space = with_runs("resumed", "{repeat: Never}");
    let job = space.job("it", TASK);
    job.running(1);
    job.patch("spec: {suspend: true}").ok();
    assert_eq!(job.patch("spec: {suspend: false}").warned("because it has run")["spec"]["suspend"], true);
}

#[test]
fn a_run_without_a_claim_still_comes_between_two_runs_of_one_plan() {
    let space = with_runs("between", "{repeat: UntilSuccess}");
    space.job_guard("{priority: 1, objectSelector: {matchLabels: {free: 'yes'}}, task: {by: Labels, labels: [task]}}");
    space.job("first", TASK).succeed().settles_as("Succeeded");
    space
        .job("second", "{metadata: {labels: {task: it, free: 'yes'}}, spec: {template: {spec: {hostPID: true}}}}")
        .succeed()
        .settles_as("Succeeded");
    space.job("third", TASK).succeed().settles_as("Succeeded");
}

#[test]
fn on_repeat_deny_answers_already_exists() {
    let space = with_runs("deny", "{repeat: UntilSuccess, onRepeat: Deny}");
    space.job("first", TASK).succeed().settles_as("Succeeded");
    space.try_job("second", TASK).refused("AlreadyExists", "raise spec.rerun of JobRecord it");
}

#[test]
fn one_approval_starts_one_job_of_that_very_plan() {
    let space = with_runs("manual", "{approval: Manual}");
    let first = space.job("first", TASK);
    let stale = JobHandle::stamp(&first.held_for("approval"), "plan-hash").clone();
    first.patch("spec: {parallelism: 1}").ok();
    first.held_for("approval");

    // Neither a new config nor a new node is what was about to be approved.
    space.config("app", "mode: b");
    let on_b = JobHandle::stamp(
        &first.when("is stamped again", |job| *JobHandle::stamp(job, "plan-hash") != stale),
        "plan-hash",
    )
    .clone();
    // Kubernetes lets a Job's node change only while it is suspended.
    for edit in ["suspend: true", "template: {spec: {nodeSelector: {disk: ssd}}}"] {
        first.patch(&format!("spec: {{{edit}}}")).ok();
    }
    first.patch("spec: {suspend: false}").warned("waiting for approval");
    first.record.write(&json!({"spec": {"approvedPlanHash": on_b}})).ok();
    first.when("is stamped again", |job| *JobHandle::stamp(job, "plan-hash") != on_b);
    first.approve();
    first.succeed().settles_as("Succeeded");

    let second =
        space.job("second", "{metadata: {labels: {task: it}}, spec: {template: {spec: {nodeSelector: {disk: ssd}}}}}");
    assert_eq!(
        JobHandle::stamp(&second.held_for("approval"), "plan-hash"),
        &second.record.get()["spec"]["approvedPlanHash"]
    );
    second.record.patch("spec: {rerun: 1}").ok();
    second.succeed().settles_as("Succeeded");
}

#[test]
fn a_claim_does_not_move_while_a_pod_of_its_job_can_still_run() {
    let space = with_runs("overlap", "{repeat: UntilSuccess}");
    let first = space.job("first", TASK);
    first.running(1);
    space.api.delete_with(&first.url, "Orphan").ok();
    first.gone();
    first.recorded_as("Abandoned");
    let second = space.job("second", TASK);
    second.held_for("jobs/first");
    first.end(1, "Failed");
    second.succeed().settles_as("Succeeded");
}

#[test]
fn a_job_applied_before_its_config_map_runs_once_on_the_config_that_arrives() {
    let space = Space::new("early-job");
    space.job_guard("superseded: {action: Delete}");
    let job = space.job("apply", "{}");
    job.held_for("configmaps/app");
    space.config("app", "mode: a");
    let done = job.succeed().settles_as("Succeeded");
    assert_ne!(JobHandle::config_hash(&done), JobHandle::config_hash(&job.created));
    assert_eq!((job.pods().len(), items(&job.up_to_date("True")["status"]["history"]).len()), (1, 1));
}

#[test]
fn deleting_the_guard_releases_nothing() {
    let space = Space::new("guard-deleted");
    let guard = space.job_guard("{runs: {approval: Manual}, task: {by: Name}}");
    space.config("app", "mode: a");
    let job = space.job("reboot", "{}");
    space.api.delete(&guard.url).ok();
    crate::harness::until("new Jobs are not stamped", || {
        JobHandle::config_hash(
            &space.api.post(&format!("{}?dryRun=All", space.url("jobs")), &Space::job_manifest("probe", "{}")).ok(),
        )
        .is_null()
    });
    assert_eq!(job.patch("spec: {parallelism: 1}").ok()["spec"]["parallelism"], 0);
    job.approve();
    job.succeed().settles_as("Succeeded");
}

#[test]
fn outside_enforce_nothing_is_held_refused_or_deleted() {
    let space = guarded(
        "warn",
        "{mode: Warn, runs: {repeat: UntilSuccess, onRepeat: Deny}, task: {by: Labels, labels: [task]}, superseded: {action: Delete}}",
    );
    space.job("first", TASK).succeed().settles_as("Succeeded");
    let second = space.job("second", TASK);
    second.running(1);
    space.config("app", "mode: b");
    assert!(JobHandle::shows_success(&second.succeed().settles_as("Superseded")));
}
