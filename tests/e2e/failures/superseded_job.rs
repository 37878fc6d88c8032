//! A Job ran on the old ConfigMap, and its completion is taken for the new run's.

use serde_json::{Value, json};

use super::{
    both_ways,
    story::{Story, fencepost, fields, operator, plain, sends},
};
use crate::harness::{JobHandle, Object, Space, eventually, merged, yaml};

pub const NEW_CONFIG: &str = "data: {tuning: b}";
pub const RECORD: &str = "status: {applied: b}";

const JOB: &str =
    "{metadata: {labels: {skyhook.nvidia.com/package: tuning-1.0.0}}, spec: {template: {spec: {containers: [
  {name: work, image: 'work:1', envFrom: [
    {configMapRef: {name: app}}, {configMapRef: {name: machine-node-metadata-42affae3}}]}]}}}}";
const NODE_METADATA: &str = "machine-node-metadata-42affae3";

/// A Widget that asks for the tuning a, with the ConfigMaps that its Jobs read.
pub fn machine(space: &Space<'_>) -> Object {
    space.config("app", "tuning: a");
    space.config(NODE_METADATA, "job: none");
    space.create("widgets", "machine", &yaml("spec: {tuning: a}"))
}

/// What the operator writes to the node's metadata while `job` runs.
pub fn progress(job: &JobHandle) -> Value {
    json!({"data": {"job": job.created["metadata"]["uid"]}})
}

/// The patch with which the modified operator records `job`.
pub fn record_of(job: &JobHandle) -> Value {
    let read_from = format!("jobs/machine@{}", job.created["metadata"]["uid"].as_str().unwrap());
    merged(yaml(RECORD), &json!({"metadata": {"annotations": {"fencepost.dev/read-from": read_from}}}))
}

fn start(space: &Space<'_>) -> JobHandle {
    let job = space.job("machine", JOB);
    space.object("configmaps", NODE_METADATA).write(&progress(&job)).ok();
    job.running(1);
    job
}

#[test]
pub(super) fn a_job_that_ran_on_the_old_config_is_not_taken_for_the_new_run() {
    let story = Story {
        title: "Superseded Job: a Job counts for config that it never read",
        setting: "A Job applies config a. While it runs, its ConfigMap changes to b.",
        example: "superseded-job",
        change: None,
    };
    story.play(["a", "b"].map(String::from), |space, _| {
        let machine = machine(space);
        let config = space.object("configmaps", "app");
        let tuning = || plain(&config.get()["data"]["tuning"]);
        let job = start(space);
        let mut ran_on = tuning();
        config.patch(NEW_CONFIG).ok();
        job.succeed();
        let completed = eventually("the Job ends", || {
            job.api.find(&job.url).map_or(Some(false), |job| JobHandle::shows_success(&job).then_some(true))
        });
        if !completed {
            let outcome = plain(&job.recorded_as("Superseded")["lastOutcome"]);
            fencepost(format_args!("deletes the Job as {outcome}, before it shows success"));
            operator("finds no Job, and starts a new one");
            let next = start(space);
            ran_on = tuning();
            next.succeed().settles_as("Succeeded");
            // The rewritten node metadata does not count as config.
            next.up_to_date("True");
        }
        assert!(sends("sees the Job succeed, and records b as applied", &machine.patch(RECORD)));
        let stored = format!("{} (the Job ran on {ran_on})", fields(&machine.status(), &["applied"]));
        (ran_on, stored)
    });
}

#[test]
fn a_job_whose_config_changed_after_it_succeeded_is_not_recorded_either() {
    let endings = both_ways("superseded-job", |space| {
        let machine = machine(space);
        let job = start(space);
        job.succeed().when("completes", JobHandle::shows_success);
        space.object("configmaps", "app").patch(NEW_CONFIG).ok();
        (machine.write(&record_of(&job)).code, machine.status()["applied"].take())
    });
    assert_eq!(endings, [(200, json!("b")), (409, Value::Null)]);
}
