//! `templateHash` advances in the write that starts a rollout, so the operator finds nothing to plan.

use serde_json::json;

use super::story::{Story, fields, operator, sends};
use crate::harness::{Object, Space, condition, merged, yaml};

pub const START: &str = "status: {templateHash: b, conditions: [{type: RolloutInProgress, status: 'True'}]}";
pub const PLAN: &str = "status: {plan: b}";
pub const FINISH: &str =
    "status: {plan: null, running: b, templateHash: b, conditions: [{type: RolloutInProgress, status: 'False'}]}";

/// A Widget that runs the template a, and whose spec asks for b.
pub fn fleet(space: &Space<'_>) -> Object {
    let status = "{running: a, templateHash: a, conditions: [{type: RolloutInProgress, status: 'False'}]}";
    let fleet = space.widget("fleet", status);
    fleet.patch("spec: {template: b}").ok();
    fleet
}

#[test]
pub(super) fn the_hash_waits_for_the_rollout_so_that_it_is_planned() {
    let story = Story {
        title: "Early hash: a rollout is recorded as done, and never happens",
        setting: "A user has changed a fleet's template from a to b.",
        example: "early-hash",
        change: None,
    };
    story.play([yaml("[a, b, 'True']"), yaml("[b, b, 'False']")], |space, _| {
        let fleet = fleet(space);
        let locked = |patch: &str| {
            let version = fleet.get()["metadata"]["resourceVersion"].take();
            fleet.write(&merged(yaml(patch), &json!({"metadata": {"resourceVersion": version}})))
        };
        assert!(sends("starts the rollout, and already records the hash of b", &locked(START)));
        if fleet.status()["templateHash"] == "b" {
            operator("sees that the hash is b, and so rolls nothing out");
        } else {
            locked(PLAN).ok();
            assert!(sends("sees that the hash is still a, and so rolls b out", &locked(FINISH)));
        }
        let stored = fleet.get();
        let in_progress = &condition(&stored, "RolloutInProgress")["status"];
        let status = &stored["status"];
        (json!([status["running"], status["templateHash"], in_progress]), fields(status, &["templateHash", "running"]))
    });
}
