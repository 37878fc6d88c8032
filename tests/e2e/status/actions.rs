//! Drop, Repair, Warn and `denyAs`, and who owns which field afterwards.

use serde_json::{Value, json};

use crate::harness::{Object, Reply, Space, items, yaml};

fn apply(it: &Object, manager: &str, status: &str) -> Reply {
    it.api.apply(&it.status_url, manager, &json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": it.name()}, "status": yaml(status)}))
}

/// The managers that own a field of the status.
fn owners(object: &Value, field: &str) -> Vec<String> {
    let owns = |entry: &&Value| !entry["fieldsV1"]["f:status"][format!("f:{field}")].is_null();
    items(&object["metadata"]["managedFields"])
        .iter()
        .filter(owns)
        .map(|entry| entry["manager"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn a_repaired_field_keeps_its_owner_and_the_rest_goes_to_the_writer() {
    let space = Space::new("repair");
    let it = space.create("widgets", "it", &json!({}));
    apply(&it, "first", "{hash: a, ready: 1}").ok();
    space.status_guard("rules: [{name: kept, freeze: {path: /status/hash}, action: Repair}]");

    let stored = apply(&it, "second", "{hash: b, ready: 2}").warned(r"repaired: StatusGuard");
    assert_eq!(stored["status"], yaml("{hash: a, ready: 2}"));
    assert_eq!([owners(&stored, "hash"), owners(&stored, "ready")], [["first"], ["second"]]);

    let stored =
        it.api.merge(&format!("{}?fieldManager=third", it.status_url), &yaml("status: {hash: null, ready: 3}")).ok();
    assert_eq!([owners(&stored, "hash"), owners(&stored, "ready")], [["first"], ["third"]]);
}

#[test]
fn a_write_that_is_dropped_or_repaired_into_nothing_changes_nothing_at_all() {
    let space = Space::new("no-op");
    let it = space.create("widgets", "it", &json!({}));
    apply(&it, "first", "{count: 2, hash: a}").ok();
    space.status_guard("rules: [{name: kept, freeze: {path: /status/hash}, action: Repair}, {name: rises, monotonic: {path: /status/count}, action: Drop}]");
    let before = it.get();
    assert_eq!(apply(&it, "second", "{count: 1, hash: a, other: 1}").warned("dropped"), before);
    assert_eq!(it.patch("status: {count: 1, other: 1}").warned("dropped"), before);
    assert_eq!(it.patch("status: {hash: b}").warned("repaired"), before);
    assert_eq!(it.patch("status: null").warned("repaired"), before);
}

#[test]
fn a_repair_restores_the_required_siblings_of_what_it_restores() {
    let space = Space::new("siblings");
    let run = json!({"type": "object", "required": ["id"], "properties": {"id": {"type": "string"}, "hash": {"type": "string"}}});
    let status = json!({"type": "object", "properties": {"run": run, "ready": {"type": "integer"}}});
    let schema =
        json!({"openAPIV3Schema": {"x-kubernetes-preserve-unknown-fields": null, "properties": {"status": status}}});
    space.cluster.define("Strict", "siblings.example.com", &json!([{"schema": schema}]));
    let collection = format!("/apis/siblings.example.com/v1/namespaces/{}/stricts", space.name);
    space.api.post(&collection, &yaml("{apiVersion: siblings.example.com/v1, kind: Strict, metadata: {name: it}, status: {run: {id: x, hash: a}}}")).ok();
    space.status_guard("{target: {group: siblings.example.com, resource: stricts}, rules: [{name: kept, freeze: {path: /status/run/hash}, action: Repair}]}");
    let stored =
        space.api.merge(&format!("{collection}/it"), &yaml("status: {run: null, ready: 1}")).warned("repaired");
    assert_eq!(stored["status"], yaml("{run: {id: x, hash: a}, ready: 1}"));
}

#[test]
fn a_repair_that_waits_for_a_new_generation_sees_an_edit_of_the_spec() {
    let space = Space::new("approval");
    let it = space.create("widgets", "it", &yaml("{metadata: {labels: {approved: 'yes'}}, spec: {size: 1}}"));
    space.status_guard(
        "rules: [{name: afresh, require: {path: /metadata/labels/approved, operator: DoesNotExist}, action: Repair, \
         when: [{path: /metadata/generation, operator: Changed}]}]",
    );
    assert_eq!(it.patch("metadata: {labels: {other: a}}").ok()["metadata"]["labels"]["approved"], "yes");
    assert_eq!(it.patch("spec: {size: 2}").warned("repaired")["metadata"]["labels"], json!({"other": "a"}));
}

#[test]
fn deny_beats_drop_and_the_warn_action_only_warns() {
    let space = Space::new("actions");
    let rule =
        |field, action| json!({"name": field, "monotonic": {"path": format!("/status/{field}")}, "action": action});
    space.guard(
        "StatusGuard",
        &json!({"denyAs": "Forbidden", "rules": [rule("a", "Drop"), rule("b", "Deny"), rule("c", "Warn")]}),
    );
    let it = space.widget("it", "{a: 2, b: 2, c: 2}");
    it.refuses("Forbidden", r#"rule "b""#, |it| it.patch("status: {a: 1, b: 1}"));
    assert_eq!(it.patch("status: {c: 1}").warned(r#"rule "c""#)["status"]["c"], 1);
}

#[test]
fn users_text_stays_text_in_cel_and_in_warnings() {
    let space = Space::new("text");
    let odd = "a\"b\\c' || true || \n\u{1}é😀";
    let rule = json!({"name": "odd", "transitions": {"path": "/status/*", "terminal": [odd]}, "unless": [{"users": [odd]}], "action": "Drop"});
    space.guard("StatusGuard", &json!({"rules": [rule], "exempt": {"groups": [odd]}}));
    let it = space.create("widgets", "it", &json!({}));
    it.write(&json!({"status": {odd: odd}})).ok();
    assert_eq!(it.write(&json!({"status": {odd: "other"}})).warned("é😀")["status"][odd], odd);
}
