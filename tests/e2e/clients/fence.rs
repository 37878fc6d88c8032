//! A patch that carries the generation and the UID as they were read conflicts with a new spec, and with nothing else.

use serde_json::Value;

use super::{Client, Endpoint, FENCE, Operator, overtake};
use crate::harness::Space;

/// Returns the operator that was refused.
fn only_a_guard_stops_a_stale_verdict(client: Client) -> Operator {
    assert_eq!(overtake(&Space::new("client-unguarded"), client).0, "stale");

    let space = Space::new("client-fenced");
    space.status_guard(FENCE);
    let (stored, operator) = overtake(&space, client);
    assert_eq!(stored, Value::Null);
    operator.logs(&["fresh", "/metadata/generation"]);
    operator
}

fn a_label_change_is_no_conflict(client: Client) {
    let space = Space::new("client-label");
    let endpoint = Endpoint::new();
    space.status_guard(FENCE);
    let widget = space.create("widgets", "it", &endpoint.spec());
    let _operator = client.start(&space);
    let check = endpoint.check();
    widget.patch("metadata: {labels: {team: logs}}").ok();
    // No other check is answered, so this is not a retry.
    check.lands(&widget, "good");
}

#[test]
#[ignore = "needs Go and Python: run `make test-clients`"]
fn controller_runtime_is_refused_after_a_spec_change_and_retry_on_conflict_recovers() {
    let operator = only_a_guard_stops_a_stale_verdict(Client::ControllerRuntime);
    operator.logs(&[r#""attempt":2,"error":null"#]);
}

#[test]
#[ignore = "needs Go and Python: run `make test-clients`"]
fn kopf_is_refused_after_a_spec_change() {
    only_a_guard_stops_a_stale_verdict(Client::Kopf("fenced.py"));
}

#[test]
#[ignore = "needs Go and Python: run `make test-clients`"]
fn kube_rs_is_refused_after_a_spec_change() {
    only_a_guard_stops_a_stale_verdict(Client::KubeRs);
}

#[test]
#[ignore = "needs Go and Python: run `make test-clients`"]
fn controller_runtime_is_not_refused_after_a_label_change() {
    a_label_change_is_no_conflict(Client::ControllerRuntime);
}

#[test]
#[ignore = "needs Go and Python: run `make test-clients`"]
fn kopf_is_not_refused_after_a_label_change() {
    a_label_change_is_no_conflict(Client::Kopf("fenced.py"));
}

#[test]
#[ignore = "needs Go and Python: run `make test-clients`"]
fn kube_rs_is_not_refused_after_a_label_change() {
    a_label_change_is_no_conflict(Client::KubeRs);
}

#[test]
#[ignore = "needs Go and Python: run `make test-clients`"]
fn a_verdict_on_a_deleted_widget_does_not_land_on_its_namesake() {
    for client in [Client::ControllerRuntime, Client::KubeRs] {
        let stored = [false, true].map(|guarded| {
            let space = Space::new("client-namesake");
            let old = Endpoint::new();
            let new = Endpoint::new();
            if guarded {
                space.status_guard(FENCE);
            }
            let widget = space.create("widgets", "it", &old.spec());
            let operator = client.start(&space);
            let check = old.check();
            space.api.delete(&widget.url).ok();
            space.create("widgets", "it", &new.spec());
            check.answer("stale");
            let _next = new.check_after(&old);
            if guarded {
                operator.logs(&["fresh", "/metadata/uid"]);
            }
            widget.status()["health"].take()
        });
        assert_eq!(stored, ["stale".into(), Value::Null]);
    }
}
