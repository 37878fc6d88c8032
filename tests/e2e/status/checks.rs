//! What is wrong with a guard is said on admission, or else in its Ready condition.

use serde_json::json;

use crate::harness::{Space, condition, until, yaml};

#[test]
fn a_bad_guard_is_refused_with_the_field_and_the_fix() {
    let space = Space::new("bad-guards");
    for (kind, spec, expected) in [
        (
            "StatusGuard",
            "rules: [{name: a, monotonic: {path: .status.phase}}]",
            "spec.rules[0].monotonic.path: \".status.phase\" is not a JSON Pointer: write /status/phase",
        ),
        ("StatusGuard", "rules: [{name: a, freeze: {path: /status/@yaml}}]", "unknown token"),
        (
            "StatusGuard",
            "rules: [{name: a, quiet: {paths: [/status/a]}, action: Deny}]",
            "spec.rules[0].action: this quiet rule cannot Deny: use Repair or Warn",
        ),
        (
            "StatusGuard",
            "{target: {resource: events}, rules: [{name: a, fence: {}}]}",
            "spec.target.resource: events may not be guarded",
        ),
        ("StatusGuard", "rules: [{name: a, fence: {}, generation: {}}]", "give exactly one of fence"),
        ("StatusGuard", "rules: [{name: a, fence: {}, when: [{}]}]", "give exactly one of users, groups and path"),
        ("StatusGuard", "{mode: null, rules: [{name: a, fence: {}}]}", "spec.mode: Required"),
        ("JobGuard", "namespaceSelector: null", "give at least one of objectSelector"),
        ("JobGuard", "runs: {repeat: Never}", "spec.task: runs applies to each task"),
    ] {
        let url = format!("/apis/fencepost.dev/v1alpha1/{}s", kind.to_lowercase());
        space.api.post(&url, &space.draft(kind, &space.name, &yaml(spec))).refused("Invalid", expected);
    }
}

#[test]
fn a_guard_may_come_before_its_crd_and_recovers_by_itself() {
    let space = Space::new("early");
    let group = format!("{}.example.com", space.name);
    let rules = yaml("[{name: latch, transitions: {path: /status/phase, terminal: [Done]}}]");
    let guard = space.submit("StatusGuard", &json!({"target": {"group": group, "resource": "lates"}, "rules": rules}));
    let becomes = |reason: &str| {
        condition(&guard.when(reason, |guard| condition(guard, "Ready")["reason"] == reason), "Ready").clone()
    };
    assert_eq!(becomes("TargetNotServed")["status"], "False");

    let define = |field: &str| {
        let status =
            json!({"type": "object", "properties": {field: {"type": "string"}, "message": {"type": "string"}}});
        let schema = json!({"openAPIV3Schema": {"x-kubernetes-preserve-unknown-fields": null, "properties": {"status": status}}});
        space.cluster.define("Late", &group, &json!([{"schema": schema}]));
    };
    define("phases");
    assert!(
        becomes("PathNotInSchema")["message"]
            .as_str()
            .unwrap()
            .contains(r#"/status has no field "phase": the nearest is "phases""#)
    );
    define("phase");
    assert_eq!(becomes("Registered")["status"], "True");
    space.api.delete(&format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/lates.{group}")).ok();
    becomes("TargetNotServed");
}

#[test]
fn a_guard_that_the_api_server_rejects_says_so_and_keeps_out_no_other() {
    let space = Space::new("rejected");
    // Quoted, these names make a longer expression than CEL parses.
    let names: Vec<_> = (0..64).map(|index| format!("{index}{}", "\\".repeat(500))).collect();
    let rules = yaml("[{name: a, monotonic: {path: /status/n}}]");
    let guard = space.submit("StatusGuard", &json!({"exempt": {"users": names, "groups": names}, "rules": rules}));
    let ready = space.cluster.readiness(&guard.url);
    assert_eq!(ready["reason"], "Rejected");
    assert!(ready["message"].as_str().unwrap().contains("size exceeds limit"), "{ready}");

    space.status_guard(super::LATCH);
    let it = space.widget("it", "{phase: Done, n: 2}");
    it.refuses("Conflict", "latch", |it| it.patch("status: {phase: New}"));
    guard.patch("spec: {exempt: null}").ok();
    space.in_force([&guard]);
    it.refuses("Conflict", "may not go back", |it| it.patch("status: {n: 1}"));
}

#[test]
fn a_guard_that_only_one_configuration_rejects_stays_in_neither() {
    let space = Space::new("half-rejected");
    let names: Vec<_> = (0..64).map(|index| format!("{index}{}", "\\".repeat(500))).collect();
    // The exempt names fit in one expression, but not beside those of the rule that denies.
    let exempt = json!({"users": names[..46], "groups": names[..46]});
    let denies = json!({"name": "a", "monotonic": {"path": "/status/n"}, "unless": [{"users": names[..12]}]});
    let drops = yaml("{name: b, monotonic: {path: /status/m}, action: Drop}");
    let guard = space.submit("StatusGuard", &json!({"exempt": exempt, "rules": [denies, drops]}));
    assert_eq!(space.cluster.readiness(&guard.url)["reason"], "Rejected");
    until("it has no entry", || {
        !space.cluster.entries("mutating").iter().any(|entry| entry["name"].as_str().unwrap().contains(&space.name))
    });
}

#[test]
fn paths_of_built_in_kinds_are_checked_too() {
    let space = Space::new("built-in-paths");
    let guard = space.submit("StatusGuard", &yaml("{target: {group: apps, resource: deployments}, rules: [{name: a, monotonic: {path: /status/conditions/(type)/lastUpdatedTime}}]}"));
    let ready = space.cluster.readiness(&guard.url);
    assert!(ready["message"].as_str().unwrap().contains(r#"the nearest is "lastUpdateTime""#), "{ready}");
}

#[test]
fn no_guard_matches_kube_system_or_fenceposts_own_namespace() {
    let space = Space::new("system");
    let labels = json!({"test": space.name});
    space.guard("StatusGuard", &json!({"namespaceSelector": null, "objectSelector": {"matchLabels": labels}, "rules": [{"name": "a", "freeze": {"path": "/spec"}}]}));
    for (namespace, code) in [("kube-system", 200), ("fencepost-system", 200), ("default", 403)] {
        let collection = format!("/apis/example.com/v1/namespaces/{namespace}/widgets");
        let it = space.create_global(&collection, &json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": space.name, "labels": labels}}));
        assert_eq!(it.patch("spec: {a: 1}").code, code, "{namespace}");
    }
}
