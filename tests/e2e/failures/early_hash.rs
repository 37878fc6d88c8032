//! `templateHash` advances in the write that starts a rollout, so the operator finds nothing to plan.

use serde_json::json;

use super::{both_ways, say, tell};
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
fn the_hash_waits_for_the_rollout_so_that_it_is_planned() {
    let endings = both_ways("early-hash", "Early hash: the template changes from a to b", |space| {
        let fleet = fleet(space);
        let locked = |patch: &str| {
            let version = fleet.get()["metadata"]["resourceVersion"].take();
            fleet.write(&merged(yaml(patch), &json!({"metadata": {"resourceVersion": version}})))
        };
        tell("the operator starts a rollout, and sets the hash of b in the same write", &locked(START));
        if fleet.status()["templateHash"] == "b" {
            say("the stored hash matches the template, so the operator plans nothing");
        } else {
            tell("the stored hash is still that of a, so it plans the rollout", &locked(PLAN));
            tell("it ends the rollout, and sets the hash of b", &locked(FINISH));
        }
        let stored = fleet.get();
        let (status, in_progress) = (&stored["status"], &condition(&stored, "RolloutInProgress")["status"]);
        say(format!(
            "stored running {}, templateHash {}, RolloutInProgress {in_progress}",
            status["running"], status["templateHash"]
        ));
        [&status["running"], &status["templateHash"], in_progress].map(Clone::clone)
    });
    assert_eq!(endings, [["a", "b", "True"], ["b", "b", "False"]]);
}
