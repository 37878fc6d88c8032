//! Secrets as config, and the loss of the key that hashes them.

use serde_json::json;

use crate::harness::{Cluster, JobHandle, Options, condition, eventually, yaml};

const KEY: &str = "/api/v1/namespaces/fencepost-system/secrets/fencepost-key";
const JOB: &str = "{metadata: {labels: {task: it}}, spec: {template: {spec: {containers: [{name: a, image: a, envFrom: [{secretRef: {name: db}}]}]}}}}";

#[test]
fn a_secret_is_hashed_with_the_key_and_losing_the_key_runs_nothing_again() {
    let cluster = Cluster::start(Options { controllers: true, ..Options::default() });
    let fencepost = cluster.run_local();
    let guard = "{config: {kinds: [ConfigMap, Secret]}, runs: {repeat: Never}, task: {by: Labels, labels: [task]}, superseded: {action: Fail}}";
    let [(space, secret), (twin, _)] = ["secrets", "twin"].map(|name| {
        let space = cluster.space(name);
        space.job_guard(guard);
        let secret = space.create("secrets", "db", &yaml("stringData: {password: hunter2}"));
        (space, secret)
    });
    let first = space.job("first", JOB);
    assert_ne!(JobHandle::config_hash(&first.created), JobHandle::config_hash(&twin.job("first", JOB).created));
    first.succeed().settles_as("Succeeded");
    secret.patch("stringData: {password: hunter3}").ok();
    first.up_to_date("False");

    let second = space.job("second", JOB);
    second.running(1);
    let lost = cluster.api.get(KEY)["data"].take();
    cluster.api.delete(KEY).ok();
    assert_ne!(eventually("there is a new key", || cluster.api.find(KEY))["data"], lost);
    assert_eq!(condition(&second.succeed().settles_as("Unverified"), "Complete")["status"], "True");
    second.up_to_date("Unknown");

    let third = space.job("third", JOB);
    third.held_for("rerun");
    third.record.write(&json!({"spec": {"rerun": 1}})).ok();
    let everything =
        format!("{}{}{}", third.succeed().settles_as("Succeeded"), third.up_to_date("True"), fencepost.process.log());
    assert!(!everything.contains("hunter") && !everything.contains("aHVudGVy"));

    // A stamp of a hash version that this release does not know. Only the controller's user could write one.
    let future = space.job("future", &JOB.replace("task: it", "task: future"));
    future.running(1);
    future.by(&cluster.admin).patch("metadata: {labels: {fencepost.dev/config-hash: v9-abc}}").ok();
    future.succeed().settles_as("Unverified");
    future.up_to_date("Unknown");
}
