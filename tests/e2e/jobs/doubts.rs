//! A skip needs evidence: repeats that may not really be repeats.

use serde_json::json;

use super::{TASK, with_runs};
use crate::harness::{Space, condition, yaml};

const HOOK: &str = "metadata: {labels: {task: it}, annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}}";

/// A patch that gives a Job this container.
fn with_container(fields: &str) -> String {
    format!("{TASK}\nspec: {{template: {{spec: {{containers: [{{name: a, {fields}}}]}}}}}}")
}

fn doubtful_jobs() -> [(String, &'static str); 3] {
    [
        (with_container("image: 'a:1', envFrom: [{secretRef: {name: db}}]"), "secrets/db is not hashed"),
        (with_container("image: 'a:latest'"), "the tag of image a:latest may have moved"),
        (HOOK.to_owned(), "cannot tell whether Helm is installing afresh"),
    ]
}

#[test]
fn a_doubtful_repeat_is_skipped_with_a_warning_that_names_the_doubt_and_the_field() {
    let space = with_runs("doubt-skip", "{repeat: UntilSuccess}");
    for (index, (patch, doubt)) in doubtful_jobs().iter().enumerate() {
        space.job(&format!("first-{index}"), patch).succeed().settles_as("Succeeded");
        let name = format!("second-{index}");
        space.handle(space.try_job(&name, patch).warned(doubt)).settles_as("Skipped");
        space.await_event(&name, "Warning", &[doubt, "runs.whenUnsure"]);
    }
}

#[test]
fn under_when_unsure_run_only_a_certain_repeat_is_skipped() {
    let space = with_runs("doubt-run", "{repeat: UntilSuccess, whenUnsure: Run}");
    for (index, (patch, _)) in doubtful_jobs().iter().enumerate() {
        for name in ["first", "second"] {
            space.job(&format!("{name}-{index}"), patch).succeed().settles_as("Succeeded");
        }
    }
    space.handle(space.try_job("certain", TASK).warned("will be skipped")).settles_as("Skipped");
    space.await_event("certain", "Normal", &["has no logs"]);
}

#[test]
fn a_guard_that_does_not_say_what_to_do_when_unsure_is_warned() {
    let space = Space::new("doubt-guard");
    let warnings = |runs: &str| {
        let guard = space.draft("JobGuard", &space.name, &yaml(&format!("{{runs: {runs}, task: {{by: Name}}}}")));
        space.api.post("/apis/fencepost.dev/v1alpha1/jobguards?dryRun=All", &guard).warnings.concat()
    };
    assert!(warnings("{repeat: UntilSuccess}").contains("spec.runs.whenUnsure is not set"));
    assert_eq!(["{repeat: UntilSuccess, whenUnsure: Skip}", "{repeat: Never}"].map(warnings), ["", ""]);
}

#[test]
fn a_hook_runs_whenever_helm_installs_afresh_and_its_deleted_config_leaves_the_record_up_to_date() {
    let space = with_runs("helm-action", "{repeat: UntilSuccess}");
    let release = space.create(
        "secrets",
        "release",
        &yaml("metadata: {labels: {owner: helm, name: app, status: pending-install}}"),
    );
    space.job("install", HOOK).succeed().settles_as("Succeeded");
    release.patch("metadata: {labels: {status: pending-upgrade}}").ok();
    space.job("upgrade", HOOK).settles_as("Skipped");
    release.patch("metadata: {labels: {status: pending-install}}").ok();
    let again = space.job("install-again", HOOK);
    again.succeed().settles_as("Succeeded");

    space.api.delete(&space.object("configmaps", "app").url).ok();
    let record =
        again.record.when("has seen the deletion", |record| record["status"]["sources"][0]["digest"].is_null());
    assert_eq!(condition(&record, "UpToDate")["status"], "True");
}

#[test]
fn the_warning_for_a_skipped_tick_goes_on_its_cron_job() {
    let space = with_runs("ticks", "{repeat: UntilSuccess}");
    let template = json!({"metadata": {"labels": {"task": "it"}}, "spec": Space::job_manifest("", "{}")["spec"]});
    let cron = space.create(
        "cronjobs",
        "nightly",
        &json!({"spec": {"schedule": "0 0 1 1 *", "suspend": true, "jobTemplate": template}}),
    );
    let owner =
        json!({"apiVersion": "batch/v1", "kind": "CronJob", "name": "nightly", "uid": cron.get()["metadata"]["uid"]});
    let tick = json!({"metadata": {"labels": {"task": "it"}, "ownerReferences": [owner]}}).to_string();
    space.job("tick-1", &tick).succeed().settles_as("Succeeded");
    space.job("tick-2", &tick).settles_as("Skipped");
    space.await_event("nightly", "Warning", &["skipped Job tick-2", "new tick of a CronJob", "runs.whenUnsure"]);
}
