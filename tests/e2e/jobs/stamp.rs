//! The stamp cannot be forged, edited or escaped, and is not in anyone's way.

use serde_json::{Value, json};

use super::{guarded, user_who_may};
use crate::harness::{JobHandle, Space, merged, yaml};

fn stamp(job: &Value) -> Value {
    let ours = |map: &Value| {
        map.as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| key.starts_with("fencepost.dev/"))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect::<Value>()
    };
    json!({"labels": ours(&job["metadata"]["labels"]), "annotations": ours(&job["metadata"]["annotations"])})
}

#[test]
fn a_stamp_that_a_client_sends_is_overwritten_or_removed() {
    let space = guarded("forged", "{}");
    let unguarded = Space::new("forged-unguarded");
    let genuine = space.job("genuine", "{}").created;
    let forged = merged(
        json!({"metadata": stamp(&genuine)}),
        &yaml("metadata: {finalizers: [fencepost.dev/record], annotations: {fencepost.dev/verdict: Succeeded}}"),
    );
    space.config("app", "mode: b");
    let overwritten = space.job("forged", &forged.to_string()).created;
    assert_ne!(JobHandle::config_hash(&overwritten), JobHandle::config_hash(&genuine));
    assert_eq!(JobHandle::stamp(&overwritten, "verdict"), &Value::Null);

    let partial =
        unguarded.job("partial", &merged(forged.clone(), &yaml("metadata: {labels: null}")).to_string()).created;
    assert_eq!((stamp(&partial), &partial["metadata"]["finalizers"]), (stamp(&Value::Null), &Value::Null));
    let removed = unguarded.job("forged", &forged.to_string());
    assert_eq!(
        (stamp(&removed.created), &removed.created["metadata"]["finalizers"]),
        (stamp(&Value::Null), &Value::Null)
    );
    assert_eq!(stamp(&removed.write(&json!({"metadata": stamp(&genuine)})).ok()), stamp(&Value::Null));
}

#[test]
fn an_edited_stamp_is_restored_and_other_labels_do_not_matter() {
    let space = guarded("edited", "{objectSelector: {matchLabels: {app: a}}, superseded: {action: Fail}}");
    let job = space.job("it", "metadata: {labels: {app: a}}");
    for edit in [
        "metadata: {labels: null, annotations: null}",
        "metadata: {labels: {fencepost.dev/config-hash: v9-other}}",
        "metadata: {annotations: {fencepost.dev/verdict: Succeeded, fencepost.dev/failure-policy: Ignore}}",
    ] {
        for url in [&job.url, &job.status_url] {
            assert_eq!(stamp(&space.api.merge(url, &yaml(edit)).ok()), stamp(&job.created), "{edit}");
        }
    }
    assert_eq!(job.patch("metadata: {finalizers: null}").ok()["metadata"]["finalizers"], Value::Null);
    job.running(1);
    space.config("app", "mode: b");
    job.succeed().settles_as("Superseded");
}

#[test]
fn only_the_controller_writes_a_records_status_and_a_new_record_approves_nothing() {
    let space = guarded("record-rights", "{}");
    let job = space.job("it", "{}");
    job.up_to_date("False");
    let record = job.record.by(&user_who_may(&space, "[get, patch]"));
    record.refuses("Forbidden", "the verb restore", |it| it.patch("status: {consumedPlanHash: v1-a}"));
    let record =
        yaml("{apiVersion: fencepost.dev/v1alpha1, kind: JobRecord, spec: {approvedPlanHash: v1-a, rerun: 3}}");
    assert_eq!(space.create("jobrecords", "restored", &record).get()["spec"], json!({"rerun": 0}));
}

#[test]
fn a_job_without_labels_still_inherits_those_of_its_template() {
    let space = guarded("inherit", "{}");
    for (name, patch) in [("bare", "{}"), ("templated", "spec: {template: {metadata: {labels: {app: a}}}}")] {
        let job = space.job(name, patch);
        assert_eq!(job.created["metadata"]["labels"]["job-name"], name);
        let template = &job.created["spec"]["template"]["metadata"]["labels"];
        job.when("has them all", |job| {
            merged(job["metadata"]["labels"].clone(), &yaml("fencepost.dev/config-hash: null")) == *template
        });
    }
}

#[test]
fn of_several_guards_the_highest_priority_stamps_the_job() {
    let space = guarded("priority", "priority: 1");
    let winner = space.job_guard("priority: 2");
    space.job_guard("{priority: 2, runs: {approval: Manual}, task: {by: Name}}");
    let job = space.job("it", "{}").created;
    assert_eq!((JobHandle::stamp(&job, "guard"), &job["spec"]["parallelism"]), (&json!(winner.name()), &json!(1)));
}

#[test]
fn an_unhashed_secret_gets_a_warning_and_a_bad_annotation_a_refusal() {
    let space = guarded("sources", "{}");
    space
        .try_job("secret", "spec: {template: {spec: {volumes: [{name: a, secret: {secretName: db}}]}}}")
        .warned("secrets/db is not hashed");
    space
        .try_job("typo", "metadata: {annotations: {fencepost.dev/ignore: app}}")
        .refused("Forbidden", "as configmaps/NAME");
}

#[test]
fn applying_a_stamped_or_held_job_again_changes_nothing() {
    let space = guarded("reapply", "{runs: {approval: Manual}, task: {by: Name}, config: {delivery: Pinned}}");
    for (name, patch) in [("silent", "{}"), ("explicit", "spec: {suspend: false, parallelism: 1}")] {
        let manifest = Space::job_manifest(name, patch);
        let url = space.object("jobs", name).url;
        let job = space.handle(space.api.apply(&url, "gitops", &manifest).ok());
        let unchanged = |before: &Value| {
            let after = space.api.apply(&url, "gitops", &manifest).ok();
            assert_eq!((stamp(&after), &after["spec"]), (stamp(before), &before["spec"]), "{name}");
        };
        job.held_for("approval");
        unchanged(&job.when("has been reported", |job| JobHandle::stamp(job, "reported-wait") == "approval"));
        job.record.write(&json!({"spec": {"approvedPlanHash": job.up_to_date("False")["status"]["planHash"]}})).ok();
        unchanged(&job.succeed().settles_as("Succeeded"));
    }
}

#[test]
fn a_stamp_that_does_not_fit_refuses_a_job_only_under_enforce() {
    let key =
        |index: usize| json!({"configMapKeyRef": {"name": "app", "key": format!("{index:0250}"), "optional": true}});
    let env: Value = (0..40).map(|index| json!({"name": format!("V{index}"), "valueFrom": key(index)})).collect();
    let job = json!({"spec": {"suspend": true, "template": {"spec": {"containers": [{"name": "a", "image": "a", "env": env}]}}}});
    let job = merged(job, &json!({"metadata": {"annotations": {"note": "a".repeat(248 * 1024)}}}));

    let warned = guarded("long-warn", "mode: Warn").try_job("it", &job.to_string()).warned("this Job is not stamped");
    assert_eq!(stamp(&warned), stamp(&Value::Null));
    let space = guarded("long-enforce", "{}");
    space.try_job("it", &job.to_string()).refused("Forbidden", "in fencepost.dev/extra-sources");
    let advised = merged(job, &yaml("metadata: {annotations: {fencepost.dev/extra-sources: configmaps/app}}"));
    assert!(JobHandle::config_hash(&space.job("it", &advised.to_string()).created).is_string());
}
