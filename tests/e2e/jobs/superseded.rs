//! A completion counts only for the config that it ran on.

use serde_json::{Value, json};

use super::guarded;
use crate::harness::{JobHandle, Space, condition, items, until};

#[test]
fn a_completion_is_recorded_and_a_later_change_makes_the_task_out_of_date() {
    let space = guarded("recorded", "superseded: {action: Delete}");
    let job = space.job("migrate", "{}");
    assert_eq!(condition(&job.up_to_date("False"), "UpToDate")["reason"], "NeverCompleted");
    job.succeed().settles_as("Succeeded");

    let status = job.up_to_date("True")["status"].take();
    let completed = &status["completed"];
    let plan = JobHandle::stamp(&job.created, "plan-hash");
    assert_eq!((&completed["planHash"], &status["planHash"]), (plan, plan));
    assert_eq!(&completed["configHash"], JobHandle::config_hash(&job.created));
    assert_eq!((&completed["jobName"], &completed["jobUID"]), (&json!("migrate"), &job.created["metadata"]["uid"]));
    assert_eq!((job.record.name(), &status["lastOutcome"]), ("migrate", &json!("Succeeded")));
    until("there is an Event", || space.events("migrate").iter().any(|event| event.starts_with("Succeeded")));

    space.config("app", "{mode: b, unread: a}");
    assert!(condition(&job.up_to_date("False"), "UpToDate")["message"].as_str().unwrap().contains("configmaps/app"));
    space.config("app", "{mode: a, unread: a}");
    job.up_to_date("True");
}

#[test]
fn a_change_to_a_key_that_the_job_does_not_read_changes_nothing() {
    let space = guarded("unread", "superseded: {action: Delete}");
    let env = "env: [{name: MODE, valueFrom: {configMapKeyRef: {name: app, key: mode}}}]";
    let job =
        space.job("migrate", &format!("spec: {{template: {{spec: {{containers: [{{name: a, image: a, {env}}}]}}}}}}"));
    job.running(1);
    space.config("app", "{mode: a, unread: b}");
    space.object("configmaps", "app").patch("metadata: {labels: {a: b}}").ok();
    job.succeed().settles_as("Succeeded");
    job.up_to_date("True");
}

#[test]
fn by_default_a_superseded_job_fails() {
    let space = guarded("fail-by-default", "{}");
    let job = space.job("migrate", "{}");
    job.running(1);
    space.config("app", "mode: b");
    assert_eq!(condition(&job.succeed().settles_as("Superseded"), "Failed")["reason"], "ConfigSuperseded");
}

#[test]
fn under_report_a_superseded_job_completes_but_does_not_count() {
    let space = guarded("report", "superseded: {action: Report}");
    let job = space.job("migrate", "{}");
    job.running(1);
    space.config("app", "mode: b");
    assert_eq!(condition(&job.succeed().settles_as("Superseded"), "Complete")["status"], "True");
    assert_eq!(job.recorded_as("Superseded")["completed"], Value::Null);
    job.up_to_date("False");
}

#[test]
fn under_delete_a_superseded_job_never_shows_success_and_goes_with_its_pods() {
    let space = guarded("delete", "superseded: {action: Delete}");
    let history = space.api.record(&space.url("jobs"));
    let job = space.job("migrate", "{}");
    job.running(1);
    space.config("app", "mode: b");
    assert!(job.marked()["metadata"]["deletionTimestamp"].is_null(), "its pod still runs");
    job.succeed().gone();

    assert!(!history.up_to_deletion().iter().any(JobHandle::shows_success));
    assert_eq!(job.recorded_as("Superseded")["completed"], Value::Null);
    until("the pods are gone", || job.pods().is_empty());
    let replacement = space.job("migrate", "{}");
    replacement.succeed().settles_as("Succeeded");
    assert_eq!(items(&replacement.up_to_date("True")["status"]["history"]).len(), 2);
}

#[test]
fn the_record_survives_a_ttl_of_zero_even_where_no_finalizer_holds_the_job() {
    for mode in ["Enforce", "Warn"] {
        let space = guarded("ttl", &format!("mode: {mode}"));
        let history = space.api.record(&space.url("jobs"));
        let job = space.job("migrate", "spec: {ttlSecondsAfterFinished: 0}");
        job.succeed().gone();
        let was_kept = history
            .up_to_deletion()
            .iter()
            .any(|job| items(&job["metadata"]["finalizers"]).contains(&json!("fencepost.dev/record")));
        assert_eq!(was_kept, mode == "Enforce");
        job.recorded_as("Succeeded");
        job.up_to_date("True");
    }
}

#[test]
fn a_dry_run_is_stamped_and_leaves_nothing_behind() {
    let space = guarded("job-dry-run", "{}");
    let dry = space.api.post(&format!("{}?dryRun=All", space.url("jobs")), &Space::job_manifest("dry", "{}")).ok();
    let real = space.job("real", "{}");
    assert_eq!(JobHandle::config_hash(&dry), JobHandle::config_hash(&real.created));
    real.up_to_date("False");
    assert_eq!((space.api.list(&space.url("jobrecords")).len(), space.api.list(&space.url("jobs")).len()), (1, 1));
}

#[test]
fn every_way_to_read_a_config_map_is_hashed() {
    let space = guarded("ways", "{}");
    let pod = "
        volumes: [{name: a, configMap: {name: volume}}, {name: b, projected: {sources: [{configMap: {name: projected}}]}}]
        initContainers: [{name: a, image: a, env: [{name: K, valueFrom: {configMapKeyRef: {name: env, key: k}}}]}]
        containers: [{name: b, image: b, envFrom: [{configMapRef: {name: env-from}}]}]";
    let job = Space::job_manifest("it", "metadata: {annotations: {fencepost.dev/extra-sources: configmaps/extra}}");
    let job = crate::harness::merged(job, &json!({"spec": {"template": {"spec": crate::harness::yaml(pod)}}}));
    let hash = || {
        JobHandle::config_hash(&space.api.post(&format!("{}?dryRun=All", space.url("jobs")), &job).ok())
            .as_str()
            .unwrap()
            .to_owned()
    };
    let mut hashes = vec![hash()];
    for name in ["volume", "projected", "env", "env-from", "extra"] {
        for data in ["k: a", "k: b"] {
            space.config(name, data);
            hashes.push(hash());
        }
    }
    space.object("configmaps", "volume").patch("binaryData: {b: AAE=}").ok();
    hashes.push(hash());
    assert!(hashes.iter().all(|hash| hash.len() == 55 && hash.starts_with("v1-")));
    assert_eq!(hashes.iter().collect::<std::collections::HashSet<_>>().len(), hashes.len());
}
