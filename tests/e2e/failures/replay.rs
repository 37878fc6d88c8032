//! An approved one-shot action runs, the operator dies before it writes `consumedPlanHash`, and the action runs again.

use serde_json::{Value, json};

use super::{both_ways, say};
use crate::harness::{Object, Space, yaml};

#[derive(Clone, Copy, Debug)]
enum Step {
    Claim,
    Act,
    Report,
}

const ACT_FIRST: [Step; 3] = [Step::Act, Step::Claim, Step::Report];
const INTENT_FIRST: [Step; 3] = [Step::Claim, Step::Act, Step::Report];

/// One reconcile of the copy `seen`, which gets as far as `steps`. Returns how often it acted.
fn reconcile(machine: &Object, seen: &Value, steps: &[Step]) -> usize {
    let plan = &seen["spec"]["approvedPlanHash"];
    let mut actions = 0;
    for step in steps.iter().take_while(|_| seen["status"]["consumedPlanHash"] != *plan) {
        match step {
            Step::Claim => {
                let claim = json!({"metadata": {"annotations": {"fencepost.dev/claim": "true"}}, "status": {"consumedPlanHash": plan}});
                let reply = machine.write(&claim);
                if !reply.is_ok() {
                    reply.refused("Conflict", r#"rule "once""#);
                    break;
                }
            }
            Step::Act => actions += 1,
            Step::Report => drop(machine.patch("status: {phase: Done}").ok()),
        }
    }
    actions
}

fn approved(space: &Space<'_>, name: &str) -> Object {
    space.create("widgets", name, &yaml("spec: {approvedPlanHash: p1}"))
}

#[test]
fn an_operator_that_acts_first_repeats_the_action_whatever_guards_it() {
    let endings =
        both_ways("replay", "Replay: the operator reboots a machine, and dies before it writes that down", |space| {
            let machine = approved(space, "machine");
            let reboots =
                reconcile(&machine, &machine.get(), &ACT_FIRST[..1]) + reconcile(&machine, &machine.get(), &ACT_FIRST);
            say(format!("{reboots} reboots for one approval; stored {}", machine.status()));
            reboots
        });
    say("No guard can stop what happens before any write. The operator must write its intent first:");
    assert_eq!(endings, [2, 2]);
}

#[test]
fn an_operator_that_claims_first_never_acts_twice_wherever_it_is_killed() {
    let endings =
        both_ways("replay", "Replay: the operator claims first, is killed, and restarts on a stale cache", |space| {
            [0, 1, 2, 3].map(|survives| {
                let machine = approved(space, &format!("machine-{survives}"));
                let cached = machine.get();
                let first = reconcile(&machine, &cached, &INTENT_FIRST[..survives]);
                let reboots = first
                    + reconcile(&machine, &cached, &INTENT_FIRST)
                    + reconcile(&machine, &machine.get(), &INTENT_FIRST);
                say(format!(
                    "killed after {:<20} reboots: {reboots}; stored {}",
                    format!("{:?}", &INTENT_FIRST[..survives]),
                    machine.status()
                ));
                reboots
            })
        });
    // At most once: a claim whose operator dies before it acts is spent, and needs a new approval.
    assert_eq!(endings, [[1, 1, 2, 2], [1, 0, 1, 1]]);
}
