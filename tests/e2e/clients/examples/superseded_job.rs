//! A Job that ran on the tuning a is taken for a run on b.

use serde_json::Value;

use super::{BOTH, GUARD, LINES, NOTHING, Trial};
use crate::{
    clients::Operator,
    failures::superseded_job::{NEW_CONFIG, RECORD, machine, progress, record_of},
    harness::{JobHandle, Object, condition, eventually, yaml},
};

/// Waits until the pod of `job` runs, and the operator has rewritten the node's metadata under it.
fn running(trial: &Trial, operator: &Operator, job: Value) -> JobHandle {
    let job = trial.space.handle(job);
    operator.sends(&progress(&job));
    job.running(1);
    job
}

fn first_job(trial: &Trial, operator: &Operator) -> JobHandle {
    running(trial, operator, trial.space.object("jobs", "machine").when("exists", |_| true))
}

/// Waits until the operator records b, and returns whether a second Job ran before that.
fn runs_again(trial: &Trial, operator: &Operator, machine: &Object, first: &JobHandle) -> bool {
    let second = eventually("the operator records b or makes another Job", || {
        let second =
            first.api.find(&first.url).filter(|job| job["metadata"]["uid"] != first.created["metadata"]["uid"]);
        (second.is_some() || machine.status()["applied"] == "b").then_some(second)
    });
    let Some(second) = second else { return false };
    let second = running(trial, operator, second);
    assert_eq!(machine.status(), Value::Null);
    second.succeed().recorded_as("Succeeded");
    machine.when("has b", |machine| machine["status"]["applied"] == "b");
    true
}

#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn the_guard_alone_replaces_a_job_whose_config_changed_while_it_ran() {
    let ran_on_b = [NOTHING, GUARD].map(|fix| {
        let trial = Trial::new("superseded-job", fix);
        let machine = machine(&trial.space);
        let operator = trial.start();
        let job = first_job(&trial, &operator);
        machine.patch("spec: {tuning: b}").ok();
        operator.sends(&yaml(NEW_CONFIG));
        job.succeed();
        let again = runs_again(&trial, &operator, &machine, &job);
        assert_eq!(operator.sends(&yaml(RECORD)), 200);
        again
    });
    assert_eq!(ran_on_b, [false, true]);
}

#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn a_guard_that_counts_every_source_supersedes_a_job_whose_tuning_never_changed() {
    let trial = Trial::new("superseded-job", NOTHING);
    trial.space.job_guard("superseded: {action: Delete}");
    let machine = machine(&trial.space);
    let operator = trial.start();
    first_job(&trial, &operator).succeed().recorded_as("Superseded");
    assert_eq!(machine.status(), Value::Null);
}

#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn a_change_after_the_job_succeeded_is_caught_only_by_the_guard_and_read_from_together() {
    let ran_on_b = [LINES, GUARD, BOTH].map(|fix| {
        let trial = Trial::new("superseded-job", fix);
        let machine = machine(&trial.space);
        let operator = trial.start();
        let job = first_job(&trial, &operator);
        drop(operator);
        job.succeed().when("completes", |job| condition(job, "Complete")["status"] == "True");
        machine.patch("spec: {tuning: b}").ok();

        let operator = trial.start();
        let code = operator.sends(&if fix.modified { record_of(&job) } else { yaml(RECORD) });
        (code, runs_again(&trial, &operator, &machine, &job))
    });
    assert_eq!(ran_on_b, [(200, false), (200, false), (409, true)]);
}
