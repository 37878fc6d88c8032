//! A leader that is paused in the middle of a reconcile wakes up still believing that it leads.

use std::fs;

use kube::config::Kubeconfig;
use serde_json::{Value, json};

use super::{Client, Endpoint, Operator};
use crate::harness::{Space, yaml};

fn create_account(space: &Space<'_>) {
    space.create("serviceaccounts", "operator", &json!({}));
    let role = json!({"rules": [
        {"apiGroups": ["example.com"], "resources": ["widgets", "widgets/status"], "verbs": ["get", "list", "watch", "patch"]},
        {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get", "create", "update"]},
    ]});
    space.create("roles", "operator", &role);
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "operator"},
        "subjects": [{"kind": "ServiceAccount", "name": "operator"}],
    });
    space.create("rolebindings", "operator", &binding);
}

/// Runs the operator with the token that a kubelet would give the pod `name`.
fn replica(space: &Space<'_>, name: &str) -> Operator {
    let pod = "spec: {schedulerName: none, serviceAccountName: operator, containers: [{name: a, image: a}]}";
    space.create("pods", name, &yaml(pod));
    let request = json!({"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": name}}});
    let issued = space.api.post(&format!("{}/operator/token", space.url("serviceaccounts")), &request).ok();

    let mut config = json!(Kubeconfig::read_from(&space.cluster.kubeconfig).unwrap());
    for user in config["users"].as_array_mut().unwrap() {
        user["user"] = json!({"token": issued["status"]["token"]});
    }
    let kubeconfig = space.cluster.scratch("kubeconfig");
    fs::write(&kubeconfig, config.to_string()).unwrap();
    Operator::start(space, Client::ControllerRuntime.command(space).env("KUBECONFIG", kubeconfig).env("POD_NAME", name))
}

/// The health that is stored once the new leader has written, and after it the old one.
fn fail_over(space: &Space<'_>, outcome: &[&str]) -> Value {
    create_account(space);
    let endpoint = Endpoint::new();
    let widget = space.create("widgets", "it", &endpoint.spec());
    let first = replica(space, "first");
    let interrupted = endpoint.check();
    first.0.signal("STOP");

    // This spares the test the Lease's 15 s. The takeover is still the second replica's own.
    let lease = space.object("leases", "widget-operator");
    lease.patch("spec: {leaseDurationSeconds: 1}").ok();
    let _second = replica(space, "second");
    endpoint.check().lands(&widget, "fresh");
    assert!(lease.get()["spec"]["holderIdentity"].as_str().unwrap().starts_with("second_"));

    interrupted.answer("stale");
    first.0.signal("CONT");
    first.logs(outcome);
    widget.status()["health"].take()
}

#[test]
#[ignore = "needs Go and Python: run `make test-clients`"]
fn a_paused_ex_leader_overwrites_its_successor_unless_a_leader_rule_refuses_it() {
    assert_eq!(fail_over(&Space::new("leader-unguarded"), &[r#""attempt":1,"error":null"#]), "stale");

    let space = Space::new("leader-guarded");
    let rule = json!({
        "name": "leads",
        "leader": {"lease": {"namespace": space.name, "name": "widget-operator"}},
        "when": [{"users": [format!("system:serviceaccount:{}:operator", space.name)]}],
    });
    space.guard("StatusGuard", &json!({"rules": [rule]}));
    assert_eq!(fail_over(&space, &["leads", "pod first does not hold it"]), "fresh");
}
