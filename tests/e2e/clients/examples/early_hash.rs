//! The hash advances in the write that starts a rollout.

use serde_json::json;

use super::{GUARD, NOTHING, Trial};
use crate::{
    failures::early_hash::{FINISH, PLAN, START, fleet},
    harness::{condition, until, yaml},
};

#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn the_guard_alone_gets_the_rollout_planned_and_finished() {
    for (fix, writes, ending) in
        [(NOTHING, &[START][..], ["a", "b", "True"]), (GUARD, &[START, PLAN, FINISH][..], ["b", "b", "False"])]
    {
        let trial = Trial::new("early-hash", fix);
        let fleet = fleet(&trial.space);
        let operator = trial.start();
        // An empty patch that passes its optimistic lock comes from an operator that has seen everything.
        until("the operator has nothing left to do", || operator.patches().contains(&(200, json!({}))));

        let stored = fleet.get();
        let in_progress = &condition(&stored, "RolloutInProgress")["status"];
        let status = &stored["status"];
        assert_eq!([&status["running"], &status["templateHash"], in_progress], ending);
        let mut landed = operator.patches();
        landed.retain(|(code, patch)| *code == 200 && *patch != json!({}));
        assert_eq!(landed, writes.iter().map(|patch| (200, yaml(patch))).collect::<Vec<_>>());
    }
}
