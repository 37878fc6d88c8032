//! The table-driven cases in tests/cases. status.yaml describes their format.

use serde_json::{Value, json};

use crate::harness::{Object, Space, documents, items, merged};

/// Makes the object that a case starts from.
pub(super) fn store(object: &Object, head: &Value, case: &Value) {
    let stored = &case["stored"];
    let body = merged(
        json!({"metadata": stored["metadata"], "spec": merged(json!({}), &json!(stored["spec"].as_object().cloned().unwrap_or_default()))}),
        head,
    );
    let (collection, name) = object.url.rsplit_once('/').unwrap();
    object.api.post(collection, &merged(body, &json!({"metadata": {"name": name}}))).ok();
    for edit in 1..case["generation"].as_u64().unwrap_or(1) {
        object.write(&json!({"spec": {"edit": edit}})).ok();
    }
    object.write(&json!({"status": stored["status"].as_object().cloned().unwrap_or_default()})).ok();
}

/// Sends a case's write, and says how the result differs from the expected one.
pub(super) fn fault(object: &Object, case: &Value, rules: &Value) -> Option<String> {
    let writer = case["user"].as_str().map_or_else(|| object.clone(), |user| object.by(&object.api.as_user(user)));
    let (before, reply, after) = (object.get(), writer.write(&case["write"]), object.get());
    let content = |object: &Value| {
        merged(json!({}), &json!({"status": object["status"], "annotations": object["metadata"]["annotations"]}))
    };
    let names_a_rule = items(rules).iter().any(|rule| reply.message().contains(&format!("rule {}", rule["name"])));
    let lands = |change: &Value| reply.code == 200 && content(&after) == content(&merged(before.clone(), change));
    let as_expected = match case["expect"].as_str() {
        Some("conflict") => reply.code == 409 && reply.body["reason"] == "Conflict" && names_a_rule && after == before,
        Some("forbidden") => {
            reply.code == 403 && reply.body["reason"] == "Forbidden" && names_a_rule && after == before
        }
        Some("unchanged") => reply.code == 200 && after == before,
        Some("lands") => lands(
            &case["write"].get("status").map_or_else(|| case["write"].clone(), |status| json!({"status": status})),
        ),
        _ => lands(&case["expect"]),
    };
    (!as_expected).then(|| {
        format!("{}: answered {} {:?}, and stored {}", case["name"], reply.code, reply.message(), content(&after))
    })
}

#[test]
fn each_case_ends_as_expected_and_none_that_interferes_does_so_without_its_guard() {
    let cases = documents("tests/cases/status.yaml").remove(0);
    let space = Space::new("cases");
    let (mut guards, mut objects) = (Vec::new(), Vec::new());
    for case in items(&cases) {
        let (name, kind) = (case["name"].as_str().unwrap(), case["kind"].as_str().unwrap_or("Widget"));
        let resource = kind.to_lowercase() + "s";
        let pair = [name.to_owned(), format!("{name}-unguarded")].map(|name| {
            let object = space.object(&resource, &name);
            store(
                &object,
                &json!({"apiVersion": "example.com/v1", "kind": kind, "metadata": {"labels": {"case": name}}}),
                case,
            );
            object
        });
        objects.push(pair);
        let spec = json!({"target": {"group": "example.com", "resource": resource}, "objectSelector": {"matchLabels": {"case": name}}, "rules": case["rules"]});
        guards.push(space.submit("StatusGuard", &merged(spec, case.get("guard").unwrap_or(&json!({})))));
    }
    space.in_force(&guards);

    let mut faults = Vec::new();
    for (case, [guarded, unguarded]) in items(&cases).iter().zip(&objects) {
        faults.extend(fault(guarded, case, &case["rules"]));
        if case["expect"] != "lands" && fault(unguarded, case, &case["rules"]).is_none() {
            faults.push(format!("{}: passes without its guard", case["name"]));
        }
    }
    assert_eq!(faults, [""; 0]);
}
