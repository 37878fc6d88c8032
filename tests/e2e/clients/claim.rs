//! The replay failure with real operators, under manifests/examples/replay.yaml.
//!
//! Each pass of an operator reads the Widget, asks the machine for its plan, and may then reset it. The test is the
//! machine, so it can change the Widget while the operator holds an older copy.

use std::cell::Cell;

use serde_json::json;

use super::{Check, Client, Endpoint, Operator};
use crate::harness::{Object, Space, eventually};

const ACTS_FIRST: Client = Client::Kopf("acts_first.py");
const PLAN: &str = "p1";

struct Machine {
    widget: Object,
    plans: Endpoint,
    resets: Endpoint,
    plan: Cell<&'static str>,
}

impl Machine {
    fn approved(space: &Space<'_>) -> Self {
        let plans = Endpoint::new();
        let resets = Endpoint::new();
        let mut body = plans.spec();
        body["spec"]["resetUrl"] = resets.spec()["spec"]["url"].take();
        body["spec"]["approvedPlanHash"] = PLAN.into();
        Self { widget: space.create("widgets", "it", &body), plans, resets, plan: PLAN.into() }
    }

    /// Gives the machine a new plan, and approves that.
    fn approve(&self, plan: &'static str) {
        self.plan.set(plan);
        self.widget.write(&json!({"spec": {"approvedPlanHash": plan}})).ok();
    }

    /// Lets the operator go on until it starts a reset.
    #[track_caller]
    fn reset(&self) -> Check {
        eventually("the operator resets the machine", || {
            if let Some(pass) = self.plans.waiting() {
                pass.answer(self.plan.get());
            }
            self.resets.waiting()
        })
    }

    /// Waits for the operator's next pass, and fails if it resets the machine first.
    #[track_caller]
    fn next_pass(&self) -> Check {
        eventually("the operator starts a pass", || {
            assert!(self.resets.waiting().is_none(), "the operator has reset the machine");
            self.plans.waiting()
        })
    }

    /// Lets two whole passes go by without a reset, and returns the third.
    #[track_caller]
    fn stays_up(&self) -> Check {
        self.next_pass().answer(self.plan.get());
        self.next_pass().answer(self.plan.get());
        self.next_pass()
    }

    #[track_caller]
    fn reports(&self, result: &str) {
        self.widget.when(&format!("reports {result}"), |widget| widget["status"]["result"] == result);
    }
}

fn space(name: &str, guarded: bool) -> Space<'static> {
    let space = Space::new(name);
    if guarded {
        space.example("replay");
    }
    space
}

#[test]
#[ignore = "needs Go and Python: run `make test-clients`"]
fn a_timer_that_acts_first_resets_again_after_a_crash_whatever_guards_it() {
    for guarded in [false, true] {
        let space = space("acts-first", guarded);
        let machine = Machine::approved(&space);
        let operator = ACTS_FIRST.start(&space);
        let _first = machine.reset();
        drop(operator);
        let _operator = ACTS_FIRST.start(&space);
        machine.reset().answer("second");
        machine.reports("second");
        assert_eq!(machine.widget.status()["consumedPlanHash"], PLAN);
    }
}

#[test]
#[ignore = "needs Go and Python: run `make test-clients`"]
fn a_timer_that_acts_first_keeps_its_record_when_its_approval_is_withdrawn() {
    let consumed = [false, true].map(|guarded| {
        let space = space("withdrawn", guarded);
        let machine = Machine::approved(&space);
        let _operator = ACTS_FIRST.start(&space);
        let reset = machine.reset();
        machine.widget.patch("spec: {approvedPlanHash: null}").ok();
        reset.answer("done");
        machine.reports("done");
        // With another plan, not even a copy from before the withdrawal leads to a reset.
        machine.next_pass().answer("p2");
        machine.widget.when("has the next plan", |widget| widget["status"]["planHash"] == "p2")["status"]["consumedPlanHash"].take()
    });
    assert_eq!(consumed, [PLAN, PLAN]);
}

fn acts_once_for_each_approval(start: impl Fn(&Space<'_>) -> Operator) {
    let space = Space::new("claimant");
    let machine = Machine::approved(&space);

    // Without a guard, its claim is stored and it does not act.
    let operator = start(&space);
    let pass = machine.stays_up();
    operator.logs(&["no guard judged the claim"]);
    space.example("replay");
    machine.approve("p2");
    pass.answer("p2");

    // It dies during the reset, and does not repeat it.
    let _reset = machine.reset();
    drop(operator);
    let operator = start(&space);
    let _pass = machine.stays_up();
    drop(operator);

    // A rival claims the plan that it has just read. It is refused, and goes on.
    machine.approve("p3");
    let operator = start(&space);
    let pass = machine.next_pass();
    let rival = "{metadata: {annotations: {fencepost.dev/claim: rival}}, status: {claimedPlanHash: p3}}";
    assert!(machine.widget.patch(rival).has_receipt("rival"));
    pass.answer("p3");
    operator.logs(&["another writer was first"]);
    let pass = machine.stays_up();

    machine.approve("p4");
    pass.answer("p4");
    machine.reset().answer("done");
    machine.reports("done");
    machine.stays_up();
}

#[test]
#[ignore = "needs Go and Python: run `make test-clients`"]
fn kopf_claims_first_and_acts_once_for_each_approval() {
    acts_once_for_each_approval(|space| Client::Kopf("claims_first.py").start(space));
}

#[test]
#[ignore = "needs Go and Python: run `make test-clients`"]
fn controller_runtime_claims_first_and_acts_once_for_each_approval() {
    acts_once_for_each_approval(|space| {
        Operator::start(space, Client::ControllerRuntime.command(space).env("OPERATOR", "claim"))
    });
}

#[test]
#[ignore = "needs Go and Python: run `make test-clients`"]
fn kube_rs_claims_first_and_acts_once_for_each_approval() {
    acts_once_for_each_approval(|space| Client::KubeRsClaimant.start(space));
}
