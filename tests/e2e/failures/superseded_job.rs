//! A Job ran on the old ConfigMap, and its completion is taken for the new run's.

use serde_json::{Value, json};

use super::{both_ways, say, tell};
use crate::harness::{JobHandle, Object, Space, condition, eventually, merged, yaml};

pub const NEW_CONFIG: &str = "data: {tuning: b}";
pub const RECORD: &str = "status: {applied: b}";

const JOB: &str = "{metadata: {labels: {app: tuning}}, spec: {template: {spec: {containers: [
  {name: work, image: 'work:1', envFrom: [{configMapRef: {name: app}}, {configMapRef: {name: node-metadata}}]}]}}}}";

/// A Widget that asks for the tuning a, with the ConfigMaps that its Jobs read.
pub fn machine(space: &Space<'_>) -> Object {
    space.config("app", "tuning: a");
    space.config("node-metadata", "job: none");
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
    space.object("configmaps", "node-metadata").write(&progress(&job)).ok();
    job.running(1);
    job
}

#[test]
fn a_job_that_ran_on_the_old_config_is_not_taken_for_the_new_run() {
    let endings =
        both_ways("superseded-job", "Superseded Job: its ConfigMap changes from a to b while it runs", |space| {
            let (machine, job) = (machine(space), start(space));
            space.object("configmaps", "app").patch(NEW_CONFIG).ok();
            job.succeed();
            let completed = eventually("the Job ends", || {
                job.api.find(&job.url).map_or(Some(false), |job| JobHandle::shows_success(&job).then_some(true))
            });
            if completed {
                tell("the Job that ran on a shows success, so the operator records b", &machine.patch(RECORD));
            } else {
                let status = job.recorded_as("Superseded");
                say(format!("the Job is deleted before it shows success; lastOutcome {}", status["lastOutcome"]));
                let next = start(space);
                next.succeed().settles_as("Succeeded");
                tell("a new Job succeeds on b, and the operator records b", &machine.patch(RECORD));
                say(format!(
                    "the rewritten node metadata does not count as config; UpToDate {}",
                    condition(&next.up_to_date("True"), "UpToDate")["status"]
                ));
            }
            completed
        });
    assert_eq!(endings, [true, false]);
}

#[test]
fn a_job_whose_config_changed_after_it_succeeded_is_not_recorded_either() {
    let title = "Superseded Job: the config changes after the Job has succeeded (the operator needs four more lines)";
    let endings = both_ways("superseded-job", title, |space| {
        let (machine, job) = (machine(space), start(space));
        job.succeed().when("completes", JobHandle::shows_success);
        space.object("configmaps", "app").patch(NEW_CONFIG).ok();
        tell("the operator records b, and names the Job", &machine.write(&record_of(&job)));
        say(format!("stored {}", machine.status()));
        machine.status()["applied"].take()
    });
    assert_eq!(endings, [json!("b"), Value::Null]);
}
