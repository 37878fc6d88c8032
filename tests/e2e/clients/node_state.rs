//! An operator that keeps its state as NodeWright does, under manifests/examples/node-state.yaml.

use serde_json::{Value, json};

use super::{Client, Operator};
use crate::harness::{JobHandle, Object, Space, condition, documents, eventually, merged};

const RACES: usize = 50;

/// Edits the config of `count` Widgets once their Jobs have succeeded, and counts those that become complete on the old one.
///
/// For half of them the operator is down, so that it is sure to see the edit and the success together. For the rest it runs,
/// and the edit races with the Job's end.
fn completions_on_old_config(count: usize, modified: bool) -> usize {
    let space = Space::new("node-state");
    let metadata = json!({"name": space.name, "labels": {"test": space.name}});
    let node = space.create_global("/api/v1/nodes", &json!({"metadata": metadata}));
    let [job_guard, mut status_guard] = documents("manifests/examples/node-state.yaml").try_into().unwrap();
    space.guard("JobGuard", &job_guard["spec"]);
    status_guard["spec"]["rules"][0]["afterJob"]["namespace"] = space.name.as_str().into();
    let own_node = json!({"objectSelector": {"matchLabels": metadata["labels"]}});
    space.guard("StatusGuard", &merged(status_guard["spec"].take(), &own_node));
    let start = || {
        Operator::start(
            &space,
            Client::ControllerRuntime
                .command(&space)
                .envs([("OPERATOR", "node-state"), ("MODIFIED", &modified.to_string())]),
        )
    };
    let operator = start();
    let spec = json!({"spec": {"node": space.name, "tuning": "old"}});
    let widgets: Vec<_> = (0..count).map(|index| space.create("widgets", &format!("w{index}"), &spec)).collect();
    let job_of = |widget: &Object| space.handle(space.object("jobs", widget.name()).when("exists", |_| true));
    let races: Vec<_> = widgets.iter().map(|widget| (widget, job_of(widget))).collect();
    let (while_down, while_up) = races.split_at(count / 2);

    drop(operator);
    for (widget, job) in while_down {
        job.succeed().when("completes", |job| condition(job, "Complete")["status"] == "True");
        widget.patch("spec: {tuning: new}").ok();
    }
    let _operator = start();
    for (widget, job) in while_up {
        job.succeed();
        widget.patch("spec: {tuning: new}").ok();
    }
    races.iter().filter(|(widget, first)| !converges_by_a_new_job(&space, &node, widget, first)).count()
}

/// Lets any later Job succeed until the package is complete on the new config, and returns whether one ran on that.
fn converges_by_a_new_job(space: &Space<'_>, node: &Object, widget: &Object, first: &JobHandle) -> bool {
    let name = widget.name();
    space.object("configmaps", &format!("{name}-tuning-1.0.0")).when("is new", |it| it["data"]["tuning"] == "new");
    let mut has_run = false;
    eventually("the package is complete", || {
        let state = &node.get()["metadata"]["annotations"][format!("skyhook.nvidia.com/nodeState_{name}")];
        let state: Value = state.as_str()?.parse().unwrap();
        if state["tuning|1.0.0"]["state"] == "complete" {
            return Some(has_run);
        }
        let is_on_new_config = |job: &Value| JobHandle::config_hash(job) != JobHandle::config_hash(&first.created);
        if let Some(job) = first.api.find(&first.url).filter(|job| !has_run && is_on_new_config(job)) {
            space.handle(job).succeed();
            has_run = true;
        }
        None
    })
}

#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn no_package_becomes_complete_on_old_config_and_each_converges() {
    assert_eq!(completions_on_old_config(RACES, true), 0);
}

#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn without_the_label_one_does_and_each_still_converges() {
    assert!(completions_on_old_config(2, false) > 0);
}
