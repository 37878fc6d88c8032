//! What counts as a Job's plan and its config, and how a guard changes that.

use serde_json::json;

use super::{TASK, guarded, with_runs};
use crate::harness::{Cluster, JobHandle, Options, yaml};

#[test]
fn an_approval_does_not_release_a_job_with_another_post_start_command() {
    let space = with_runs("post-start", "{repeat: Never, approval: Manual}");
    let create = |name: &str| {
        let container = format!("{{name: a, image: 'a:1', lifecycle: {{postStart: {{exec: {{command: [{name}]}}}}}}}}");
        space.job(name, &format!("{TASK}\nspec: {{template: {{spec: {{containers: [{container}]}}}}}}"))
    };
    let other = create("other");
    let reviewed = create("reviewed");
    reviewed.approve().succeed().settles_as("Succeeded");
    other.held_for("approval");
}

#[test]
fn a_source_or_a_key_that_the_guard_ignores_supersedes_nothing() {
    let space =
        guarded("ignored", "{config: {ignore: ['configmaps/app/un*', volumes/metadata]}, superseded: {action: Fail}}");
    let patch = "spec: {template: {spec: {volumes: [{name: metadata, configMap: {name: rewritten}}]}}}";
    let job = space.job("it", patch);
    job.running(1);
    space.config("rewritten", "a: b");
    space.config("app", "{mode: a, unread: b, unknown: c}");
    job.succeed().settles_as("Succeeded");
    job.up_to_date("True");
    space.config("app", "mode: b");
    job.up_to_date("False");
}

#[test]
fn under_plan_only_a_job_runs_once_for_each_value_whatever_else_changes() {
    let space = guarded(
        "only",
        "{plan: {only: [/metadata/labels/schema]}, runs: {repeat: UntilSuccess, whenUnsure: Run}, task: {by: Labels, labels: [task]}}",
    );
    let create = |name: &str, schema: &str| {
        let pod = format!("{{containers: [{{name: {name}, image: latest, envFrom: [{{secretRef: {{name: db}}}}]}}]}}");
        space.job(
            name,
            &format!("{{metadata: {{labels: {{task: it, schema: '{schema}'}}}}, spec: {{template: {{spec: {pod}}}}}}}"),
        )
    };
    space.try_job("unlabelled", TASK).refused("Forbidden", "no value at /metadata/labels/schema");
    create("first", "1").succeed().settles_as("Succeeded");
    create("second", "1").settles_as("Skipped");
    create("third", "2").succeed().settles_as("Succeeded");
}

#[test]
fn a_job_with_a_csi_volume_is_not_held_for_a_secret_nor_superseded_when_that_appears() {
    let cluster = Cluster::start(Options { controllers: true, ..Options::default() });
    let _fencepost = cluster.run_local();
    let space = cluster.space("csi");
    space.job_guard("{config: {kinds: [Secret]}, superseded: {action: Fail}}");
    let pod = json!({
        "volumes": [{"name": "store", "csi": {"driver": "secrets-store.example.com"}}],
        "containers": [{"name": "a", "image": "a", "envFrom": [{"secretRef": {"name": "synced"}}]}],
    });
    let job = space.job("it", &json!({"spec": {"template": {"spec": pod}}}).to_string());
    job.running(1);
    space.create("secrets", "synced", &yaml("stringData: {a: b}"));
    assert!(JobHandle::shows_success(&job.succeed().settles_as("Unverified")));
}
