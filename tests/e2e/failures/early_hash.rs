//! `templateHash` advances while a rollout is in progress, so the rollout of that template is never planned.

use serde_json::json;

use super::{both_ways, say, tell};
use crate::harness::condition;

#[test]
fn the_hash_waits_for_the_rollout_so_that_the_next_one_is_planned() {
    let endings = both_ways(
        "early-hash",
        "Early hash: the template changes to c while the rollout of b is in progress",
        |space| {
            let fleet =
                space.widget("fleet", "{templateHash: b, conditions: [{type: RolloutInProgress, status: 'False'}]}");
            fleet.patch("status: {conditions: [{type: RolloutInProgress, status: 'True'}]}").ok();
            tell(
                "the operator reports progress, with the hash of c",
                &fleet.patch("status: {templateHash: c, updated: 2}"),
            );
            fleet.patch("status: {conditions: [{type: RolloutInProgress, status: 'False'}]}").ok();

            let stored = fleet.get();
            assert_eq!(
                (&stored["status"]["updated"], &condition(&stored, "RolloutInProgress")["status"]),
                (&json!(2), &json!("False"))
            );
            let planned = stored["status"]["templateHash"] != "c";
            say(format!(
                "stored templateHash {}, so the rollout of c is {}",
                stored["status"]["templateHash"],
                if planned { "planned" } else { "never planned" }
            ));
            planned
        },
    );
    assert_eq!(endings, [false, true]);
}
