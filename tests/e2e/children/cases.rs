//! The cases that `fencepost check` runs in tests/cases/children.yaml, sent to the real API server.

use serde_json::{Value, json};

use crate::harness::{Space, documents, items, merged};

/// Stores the case's owner, and returns the UID that the children's ownerReferences must have.
fn store_owner(space: &Space<'_>, given: &Value) -> Value {
    if given.is_null() {
        return json!("gone");
    }
    let body =
        json!({"metadata": {"finalizers": ["example.com/hold"]}, "spec": given.get("spec").unwrap_or(&json!({}))});
    let owner = space.create("widgets", "db", &body);
    if let Some(status) = given.get("status") {
        owner.write(&json!({"status": status})).ok();
    }
    if !given["metadata"]["deletionTimestamp"].is_null() {
        owner.delete().ok();
    }
    if given["metadata"]["uid"].is_null() { owner.reference()["uid"].take() } else { json!("replaced") }
}

/// Sends the case's write, and gives its result in the words of `expect`.
fn result(space: &Space<'_>, case: &Value) -> String {
    let (uid, url) = (store_owner(space, &case["owner"]), space.url("configmaps"));
    let real = |child: &Value| {
        let mut child = merged(child.clone(), &json!({"metadata": {"managedFields": null}}));
        if let Some(reference) = child.pointer_mut("/metadata/ownerReferences/0") {
            reference["uid"] = uid.clone();
        }
        child
    };
    for child in items(&case["children"]).iter().chain(case.get("delete")) {
        space.api.post(&url, &real(child)).ok();
    }
    let groups: Vec<_> = items(&case["groups"]).iter().filter_map(Value::as_str).chain(["system:masters"]).collect();
    let writer = space.api.as_member(case["user"].as_str().unwrap_or("operator"), &groups);
    let before = space.api.list(&url);
    let reply = if let Some(child) = case.get("create") {
        let manager = child["metadata"]["managedFields"][0]["manager"].as_str().unwrap_or("operator");
        writer.post(&format!("{url}?fieldManager={manager}"), &real(child))
    } else {
        writer.delete(&format!("{url}/{}", case["delete"]["metadata"]["name"].as_str().unwrap()))
    };
    if reply.is_ok() {
        return "lands".to_owned();
    }
    let after = space.api.list(&url);
    let ours = |list: &[Value]| list.iter().filter(|it| it["metadata"]["name"] != "kube-root-ca.crt").count();
    assert_eq!(ours(&after), ours(&before), "{}", case["name"]);
    assert!(reply.message().contains(&format!("rule {}", case["rules"][0]["name"])), "{}: {reply:?}", case["name"]);
    reply.body["reason"].as_str().unwrap().replace("Already", "").to_lowercase()
}

#[test]
fn the_api_server_gives_each_case_the_result_that_check_does() {
    let cases = documents("tests/cases/children.yaml").remove(0);
    let spaces: Vec<_> = items(&cases).iter().map(|_| Space::new("child-case")).collect();
    let submit = |(case, space): (&Value, &Space<'_>)| {
        space.submit("ChildGuard", &merged(json!({"rules": case["rules"]}), case.get("guard").unwrap_or(&json!({}))))
    };
    let guards: Vec<_> = items(&cases).iter().zip(&spaces).map(submit).collect();
    spaces[0].in_force(&guards);
    for (case, space) in items(&cases).iter().zip(&spaces) {
        let expected = case["expect"].as_str().unwrap().replace("ignored", "lands");
        assert_eq!(result(space, case), expected, "{}", case["name"]);
    }
}
