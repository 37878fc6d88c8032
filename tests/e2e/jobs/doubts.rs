//! A skip needs evidence: repeats that may not really be repeats.

use serde_json::json;

use super::{TASK, with_runs};
use crate::harness::{Object, Space, condition, yaml};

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
fn under_when_unsure_skip_a_doubtful_repeat_is_skipped_with_a_warning_that_names_the_doubt_and_the_field() {
    let space = with_runs("doubt-skip", "{repeat: UntilSuccess, whenUnsure: Skip}");
    for (index, (patch, doubt)) in doubtful_jobs().iter().enumerate() {
        space.job(&format!("first-{index}"), patch).succeed().settles_as("Succeeded");
        let name = format!("second-{index}");
        space.handle(space.try_job(&name, patch).warned(doubt)).settles_as("Skipped");
        space.await_event(&name, "Warning", &[doubt, "runs.whenUnsure"]);
    }
}

#[test]
fn by_default_only_a_certain_repeat_is_skipped() {
    let space = with_runs("doubt-run", "{repeat: UntilSuccess}");
    for (index, (patch, doubt)) in doubtful_jobs().iter().enumerate() {
        space.job(&format!("first-{index}"), patch).succeed().settles_as("Succeeded");
        space.handle(space.try_job(&format!("second-{index}"), patch).warned(doubt)).succeed().settles_as("Succeeded");
    }
    space.job("plain", &with_container("image: 'a:1'")).succeed().settles_as("Succeeded");
    space
        .handle(space.try_job("certain", &with_container("image: 'a:1'")).warned("will be skipped"))
        .settles_as("Skipped");
    space.await_event("certain", "Normal", &["has no logs"]);
}

#[test]
fn a_source_with_a_new_uid_is_a_doubt_unless_it_is_a_hook() {
    let space = with_runs("new-uid", "{repeat: UntilSuccess}");
    let recreate = |annotations: &str| {
        space.object("configmaps", "app").delete().ok();
        space.create(
            "configmaps",
            "app",
            &yaml(&format!("{{metadata: {{annotations: {annotations}}}, data: {{mode: a, unread: a}}}}")),
        );
    };
    space.job("first", TASK).succeed().settles_as("Succeeded");
    recreate("{}");
    let second = space.try_job("second", TASK).warned("configmaps/app was deleted and created again");
    space.handle(second).succeed().settles_as("Succeeded");
    space.job("third", TASK).settles_as("Skipped");
    recreate("{argocd.argoproj.io/hook: PreSync}");
    space.job("fourth", TASK).settles_as("Skipped");
}

/// Stores a revision of a release as Helm does, while it deploys that revision.
fn deploy(space: &Space<'_>, release: &str, version: u8, status: &str) -> Object {
    let labels = format!("{{owner: helm, name: {release}, version: '{version}', status: {status}}}");
    space.create("secrets", &format!("{release}.v{version}"), &yaml(&format!("metadata: {{labels: {labels}}}")))
}

/// Helm keeps its Secrets beside the Job, and Flux with `targetNamespace` keeps them elsewhere.
#[test]
fn a_job_of_a_release_is_skipped_only_while_the_release_has_a_revision_from_its_last_run() {
    for (name, is_elsewhere, is_hook) in
        [("helm-hook", false, true), ("helm-plain", false, false), ("flux-hook", true, true)]
    {
        let space = with_runs(name, "{repeat: UntilSuccess}");
        let elsewhere = Space::new("helm-storage");
        let storage = if is_elsewhere { &elsewhere } else { &space };
        let release = &space.name;
        let annotation = if is_hook {
            "helm.sh/hook: pre-upgrade".to_owned()
        } else {
            format!("meta.helm.sh/release-name: {release}")
        };
        let patch = format!("metadata: {{labels: {{task: it, release: {release}}}, annotations: {{{annotation}}}}}");
        let upgrade = |version: u8, outcome: &str| {
            let revision = deploy(storage, release, version, "pending-upgrade");
            let job = space.job(&format!("upgrade-{version}"), &patch);
            if outcome == "Succeeded" {
                job.succeed();
            }
            job.settles_as(outcome);
            revision.patch("metadata: {labels: {status: deployed}}").ok();
            revision
        };
        let second = upgrade(2, "Succeeded");
        let third = upgrade(3, "Skipped");
        // Helm prunes its history.
        second.delete().ok();
        let fourth = upgrade(4, "Skipped");
        // The release is uninstalled, and its install has no hook.
        for revision in [third, fourth] {
            revision.delete().ok();
        }
        deploy(storage, release, 1, "deployed");
        upgrade(5, "Succeeded");
    }
}

#[test]
fn argo_cds_hooks_are_one_task_and_no_install() {
    let space = super::guarded("argo", "{runs: {repeat: UntilSuccess, whenUnsure: Skip}, task: {by: Name}}");
    let hook = "metadata: {generateName: migrate-, annotations: {helm.sh/hook: pre-install}}";
    space.job("migrate-53e28ff-presync-1700000000", hook).succeed().settles_as("Succeeded");
    space.job("migrate-9f1c2ab-presync-1700000100", hook).settles_as("Skipped");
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
    let space = with_runs("ticks", "{repeat: UntilSuccess, whenUnsure: Skip}");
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
