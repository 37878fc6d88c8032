//! A Job ran on the old ConfigMap and its completion is taken for the new run's. And a reboot that a node still owes is
//! forgotten after a config change, or happens twice.

use serde_json::{Value, json};

use super::{both_ways, say, tell};
use crate::harness::{JobHandle, Object, Space, condition, eventually};

const LABELS: &str = "metadata: {labels: {app: tuning}}";

#[test]
fn a_job_that_ran_on_the_old_config_is_not_taken_for_the_new_run() {
    let endings =
        both_ways("superseded-job", "Superseded Job: its ConfigMap changes from a to b while it runs", |space| {
            space.config("app", "tuning: a");
            let job = space.job("apply", LABELS);
            job.running(1);
            space.config("app", "tuning: b");
            job.succeed();
            let completed = eventually("the Job ends", || {
                job.api.find(&job.url).map_or(Some(false), |job| JobHandle::shows_success(&job).then_some(true))
            });
            if completed {
                say("the Job shows success, so its operator records b as applied, although a ran");
            } else {
                let status = job.recorded_as("Superseded");
                let up_to_date = condition(&json!({"status": status}), "UpToDate")["status"].clone();
                say(format!(
                    "the Job never showed success, and is deleted; stored lastOutcome {}, UpToDate {up_to_date}",
                    status["lastOutcome"]
                ));
                let next = space.job("apply", LABELS);
                next.succeed().settles_as("Succeeded");
                say(format!(
                    "a new Job runs on b; stored UpToDate {}",
                    condition(&next.up_to_date("True"), "UpToDate")["status"]
                ));
            }
            completed
        });
    assert_eq!(endings, [true, false]);
}

#[test]
fn a_job_whose_config_changed_after_it_succeeded_is_not_recorded_either() {
    let endings = both_ways(
        "superseded-job",
        "Superseded Job: the config changes after the Job, before its operator looks",
        |space| {
            space.config("app", "tuning: a");
            let (machine, job) = (space.widget("machine", "{}"), space.job("apply", LABELS));
            job.succeed().when("completes", JobHandle::shows_success);
            space.config("app", "tuning: b");
            let read_from = format!("jobs/apply@{}", job.created["metadata"]["uid"].as_str().unwrap());
            let report = json!({"metadata": {"annotations": {"fencepost.dev/read-from": read_from}}, "status": {"applied": "b"}});
            tell("the operator records b as applied", &machine.write(&report));
            say(format!("stored {}", machine.status()));
            machine.status()["applied"].take()
        },
    );
    assert_eq!(endings, [json!("b"), Value::Null]);
}

/// A node whose operator keeps the state of its packages as JSON in an annotation.
struct Node(Object);

impl Node {
    const KEY: &str = "example.com/state_main";

    fn new(space: &Space<'_>, name: &str) -> Self {
        let node = json!({"metadata": {"name": format!("{}-{name}", space.name), "labels": {"test": space.name}}, "spec": {"unschedulable": true}});
        Self(space.create_global("/api/v1/nodes", &node))
    }

    fn state(&self) -> Value {
        serde_json::from_str::<Value>(self.0.get()["metadata"]["annotations"][Self::KEY].as_str().unwrap()).unwrap()["tuning"].take()
    }

    fn set(&self, state: &Value) {
        self.0.write(&json!({"metadata": {"annotations": {Self::KEY: json!({"tuning": state}).to_string()}}})).ok();
    }

    /// Runs the interrupt stage if a reboot is owed, and returns how many there were. It leaves the flag as it is.
    fn interrupt(&self) -> usize {
        let owed = self.state()["interruptPending"] == true;
        if owed {
            self.set(&json!({"stage": "interrupt", "state": "in_progress", "interruptPending": true}));
            self.set(&json!({"stage": "interrupt", "state": "complete", "interruptPending": true}));
        }
        owed.into()
    }
}

#[test]
fn an_owed_reboot_is_kept_through_a_config_reset_and_happens_once() {
    let endings = both_ways("owed-reboot", "Superseded Job: a node still owes one reboot", |space| {
        [true, false].map(|reset| {
            let node = Node::new(space, if reset { "reset" } else { "plain" });
            node.set(&json!({"stage": "interrupt", "state": "erroring", "interruptPending": true}));
            if reset {
                node.set(&json!({"stage": "config", "state": "in_progress"}));
            }
            let reboots = node.interrupt() + node.interrupt();
            say(format!(
                "{}: {reboots} reboots; stored {}",
                if reset { "its config changes first" } else { "its config stays" },
                node.state()
            ));
            reboots
        })
    });
    assert_eq!(endings, [[0, 2], [1, 1]]);
}
