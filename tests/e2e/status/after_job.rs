//! `afterJob`, with real Jobs.

use serde_json::json;

use crate::harness::{JobHandle, Object, Space, condition, eventually, yaml};

const BY_LABEL: &str = "afterJob: {path: /status/stage, labels: {widget: /metadata/name}}";
const LABELLED: &str = "metadata: {labels: {widget: it}}";

fn guarded(name: &str, job_guard: &str, rule: &str) -> (Space<'static>, Object) {
    let space = Space::new(name);
    space.config("app", "mode: a");
    space.job_guard(job_guard);
    let when = "when: [{path: /status/stage, operator: NotIn, values: [Running]}]";
    space.status_guard(&format!("rules: [{{name: ran, {rule}, {when}}}]"));
    let widget = space.widget("it", "stage: Running");
    (space, widget)
}

fn succeeded(space: &Space<'_>, name: &str, patch: &str) -> JobHandle {
    let job = space.job(name, patch);
    job.succeed().settles_as("Succeeded");
    job
}

#[test]
fn a_success_is_recorded_only_while_the_newest_job_ran_on_the_live_config() {
    let (space, widget) = guarded("after-job", "{}", BY_LABEL);
    widget.patch("status: {stage: NoJobYet}").ok();
    let first = space.job("first", LABELLED);
    widget.refuses("Conflict", "first has not succeeded", |it| it.patch("status: {stage: A}"));
    widget.patch("status: {stage: Running}").ok();
    first.succeed().settles_as("Succeeded");
    widget.patch("status: {stage: A}").ok();

    space.config("app", "mode: b");
    succeeded(&space, "of-another", "metadata: {labels: {widget: other}}");
    widget.refuses("Conflict", "first ran on config that has changed", |it| it.patch("status: {stage: B}"));
    widget.patch("status: {other: 1}").ok();
    assert!(first.is_live(), "only superseded.action: Delete deletes it");
    succeeded(&space, "second", LABELLED);
    widget.patch("status: {stage: B}").ok();
}

#[test]
fn once_the_job_is_gone_its_record_decides() {
    for is_owned in [false, true] {
        let rule = if is_owned { "afterJob: {path: /status/stage}" } else { BY_LABEL };
        let (space, widget) = guarded("after-gone", "{}", rule);
        let owned = json!({"metadata": {"ownerReferences": [widget.reference()]}}).to_string();
        let job = succeeded(&space, "run", if is_owned { &owned } else { LABELLED });
        job.api.delete(&format!("{}?propagationPolicy=Background", job.url)).ok();
        job.gone();
        widget.patch("status: {stage: A}").ok();
        space.config("app", "mode: b");
        widget.refuses("Conflict", "the Job is gone, and JobRecord", |it| it.patch("status: {stage: B}"));
    }
}

#[test]
fn under_delete_a_refusal_deletes_its_job_and_a_dry_run_does_not() {
    let (space, widget) = guarded("after-delete", "superseded: {action: Delete}", BY_LABEL);
    let job = succeeded(&space, "run", LABELLED);
    space.config("app", "mode: b");
    let dry_run = format!("{}?dryRun=All", widget.status_url);
    widget.refuses("Conflict", "ran on config", |it| it.api.merge(&dry_run, &yaml("status: {stage: B}")));
    assert!(job.is_live());
    widget.refuses("Conflict", "ran on config", |it| it.patch("status: {stage: B}"));
    job.gone();
    widget.refuses("Conflict", "the Job is gone", |it| it.patch("status: {stage: B}"));
}

#[test]
fn a_job_without_a_stamp_passes() {
    let (space, widget) = guarded("after-unstamped", "objectSelector: {matchLabels: {other: kind}}", BY_LABEL);
    space.job("run", LABELLED);
    widget.patch("status: {stage: A}").ok();
}

#[test]
fn on_a_cluster_scoped_target_the_rule_needs_a_namespace() {
    let space = Space::new("after-nodes");
    let spec = "{target: {resource: nodes}, rules: [{name: ran, afterJob: {path: /metadata/labels/after-nodes}}]}";
    let guard = space.submit("StatusGuard", &yaml(spec));
    let ready =
        eventually("it is judged", || Some(condition(&guard.get(), "Ready").clone()).filter(|it| !it.is_null()));
    assert!(ready["status"] == "False" && ready["message"].to_string().contains("set afterJob.namespace"), "{ready}");
}
