//! A timer that writes through kopf's own `patch` does not survive a refusal.

use serde_json::Value;

use super::{Client, Endpoint, overtake};
use crate::harness::{Space, until};

const TIMER: Client = Client::Kopf("observed.py");

fn guard(space: &Space<'_>, action: &str) {
    space.status_guard(&format!("rules: [{{name: current, generation: {{level: Current}}, action: {action}}}]"));
}

#[test]
#[ignore = "needs Go and Python: run `make test-clients`"]
fn a_timer_lives_on_when_its_stale_write_is_dropped() {
    assert_eq!(overtake(&Space::new("kopf-unguarded"), TIMER).0, "stale");

    let space = Space::new("kopf-drop");
    guard(&space, "Drop");
    assert_eq!(overtake(&space, TIMER).0, Value::Null);
}

#[test]
#[ignore = "needs Go and Python: run `make test-clients`"]
fn a_timer_stops_when_its_stale_write_is_denied() {
    let space = Space::new("kopf-deny");
    let old = Endpoint::new();
    let new = Endpoint::new();
    let clock = Endpoint::new();
    guard(&space, "Deny");
    let widget = space.create("widgets", "it", &old.spec());
    let _operator = TIMER.start(&space);
    let check = old.check();
    widget.write(&new.spec()).ok();
    check.answer("stale");
    until("the refusal is published", || space.events("it").iter().any(|event| event.contains("current")));

    // Another Widget's timer counts the intervals in which this one would have fired.
    space.create("widgets", "clock", &clock.spec());
    for _ in 0..4 {
        clock.check().answer("tick");
    }
    assert!(old.waiting().is_none() && new.waiting().is_none(), "the timer has fired again");
    assert_eq!(widget.status(), Value::Null);
}
