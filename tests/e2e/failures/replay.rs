//! An approved one-shot action runs, the operator dies before it writes `consumedPlanHash`, and the action runs again.
//!
//! The writes are those of `acts_first.py` and `claims_first.py` in tests/clients/kopf, which `clients::claim` runs.

use serde_json::{Value, json};

use super::{
    both_ways,
    story::{Story, fencepost, fields, operator},
};
use crate::harness::{Object, Reply, Space, merged, yaml};

const PLAN: &str = "p1";

/// How far a pass of the operator's timer gets before the operator is killed.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Reaches {
    Plan,
    Claim,
    Reset,
    Report,
}

/// What kopf sends once the handler has returned: a merge patch of the status, with no precondition.
fn report(machine: &Object, status: &Value) -> Reply {
    let always = json!({"planHash": PLAN, "lastReconciled": "2026-01-01T00:00:00+00:00"});
    machine.write(&json!({"status": merged(always, status)}))
}

/// One pass of `acts_first.py` over the copy `seen`. Returns how often it reset the machine.
fn act_first(machine: &Object, seen: &Value, reaches: Reaches) -> usize {
    let consumed = &seen["status"]["consumedPlanHash"];
    let resets = seen["spec"]["approvedPlanHash"] == PLAN && consumed != PLAN;
    if reaches == Reaches::Report {
        let status = if resets {
            json!({"consumedPlanHash": PLAN, "result": "done"})
        } else {
            json!({"consumedPlanHash": consumed})
        };
        let reply = report(machine, &status);
        assert!(reply.is_ok(), "a refusal stops a kopf timer");
    }
    resets.into()
}

/// One pass of `claims_first.py` over the copy `seen`. Returns how often it reset the machine.
fn claim_first(machine: &Object, seen: &Value, reaches: Reaches) -> usize {
    let plan = &seen["spec"]["approvedPlanHash"];
    let is_due = ["consumedPlanHash", "claimedPlanHash"].iter().all(|field| seen["status"][field] != *plan);
    let granted = is_due && reaches >= Reaches::Claim && {
        let token = fastrand::u64(..).to_string();
        let claim = json!({
            "metadata": {"annotations": {"fencepost.dev/claim": token}},
            "status": {"claimedPlanHash": plan},
        });
        let reply = machine.write(&claim);
        if !reply.is_ok() {
            reply.refused("Conflict", r#"rule "once""#);
        }
        reply.has_receipt(&token)
    };
    if granted && reaches == Reaches::Report {
        report(machine, &json!({"consumedPlanHash": plan, "result": "done"})).ok();
    }
    (granted && reaches >= Reaches::Reset).into()
}

fn approved(space: &Space<'_>, name: &str) -> Object {
    space.create("widgets", name, &yaml("spec: {approvedPlanHash: p1}"))
}

#[test]
pub(super) fn an_action_that_is_claimed_first_is_not_repeated_after_a_crash() {
    let story = Story {
        title: "Replay: one approval resets a machine twice",
        setting: "A user has approved plan p1, which resets a machine.",
        example: "replay",
        change: Some("the operator must claim the plan before it acts"),
    };
    story.play([2, 1], |space, guarded| {
        let machine = approved(space, "machine");
        let cached = machine.get();
        let pass = if guarded { claim_first } else { act_first };
        let first = pass(&machine, &cached, Reaches::Reset);
        assert_eq!(first, 1);
        operator(if guarded {
            "claims p1, resets the machine, and crashes"
        } else {
            "resets the machine, and crashes"
        });
        let second = pass(&machine, &cached, Reaches::Report);
        if second == 0 {
            operator("restarts with an old cache, and claims p1 again");
            fencepost("grants only the first claim, so the operator does not act");
        } else {
            operator("restarts, finds no trace of that, and resets it again");
        }
        let resets = first + second;
        let record = fields(&machine.status(), &[if guarded { "claimedPlanHash" } else { "consumedPlanHash" }]);
        (resets, format!("{record} (resets of the machine: {resets})"))
    });
}

/// No guard can stop what happens before any write.
#[test]
fn an_operator_that_acts_first_repeats_the_action_whatever_guards_it() {
    let endings = both_ways("replay", |space| {
        let machine = approved(space, "machine");
        act_first(&machine, &machine.get(), Reaches::Reset) + act_first(&machine, &machine.get(), Reaches::Report)
    });
    assert_eq!(endings, [2, 2]);
}

#[test]
fn an_operator_that_acts_first_is_no_worse_off_if_its_approval_is_withdrawn_and_given_again() {
    let endings = both_ways("replay", |space| {
        let machine = approved(space, "machine");
        let seen = machine.get();
        machine.patch("spec: {approvedPlanHash: null}").ok();
        let resets = act_first(&machine, &seen, Reaches::Report);
        let approved_again = machine.patch("spec: {approvedPlanHash: p1}").ok();
        resets + act_first(&machine, &approved_again, Reaches::Report)
    });
    assert_eq!(endings, [1, 1]);
}

/// Without a guard there is no receipt, so it does not act. With one it acts at most once for each approval.
#[test]
fn an_operator_that_claims_first_never_acts_twice_wherever_it_is_killed() {
    let endings = both_ways("replay", |space| {
        [Reaches::Plan, Reaches::Claim, Reaches::Reset, Reaches::Report].map(|reaches| {
            let machine = approved(space, &format!("{reaches:?}").to_lowercase());
            let cached = machine.get();
            let restart = |cached: &Value| {
                claim_first(&machine, cached, Reaches::Report) + claim_first(&machine, &machine.get(), Reaches::Report)
            };
            let resets = claim_first(&machine, &cached, reaches) + restart(&cached);
            let cached = machine.patch("spec: {approvedPlanHash: p2}").ok();
            (resets, claim_first(&machine, &cached, Reaches::Report) + restart(&cached))
        })
    });
    assert_eq!(endings, [[(0, 0); 4], [(1, 1), (0, 1), (1, 1), (1, 1)]]);
}
