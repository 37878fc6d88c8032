//! `keep`, `needsOwner` and `forbid`, and whom they judge.

use serde_json::json;

use super::{KEEP, child_of, create, operator, stored_child};
use crate::harness::{Object, Space, yaml};

#[test]
fn keep_refuses_each_way_to_delete_a_child_and_only_for_the_writers() {
    let space = Space::new("keep");
    let guard =
        space.child_guard(&format!("{KEEP}\nwriters: {{users: [operator, excused]}}\nexempt: {{users: [excused]}}"));
    let owner = space.widget("db", "{}");
    let child = stored_child(&space, &owner, "data");
    let message = format!(
        r#"ChildGuard "{}", rule "in-use": delete configmaps/data: its owner widgets/db exists, and still needs this child."#,
        guard.name()
    );
    child.refuses("Conflict", &message, Object::delete);
    child.refuses("Conflict", &message, |it| it.api.delete(&format!("{}?dryRun=All", it.url)));
    child.refuses("Conflict", &message, |it| {
        it.api.delete(&format!("{}?fieldSelector=metadata.name=data", space.url("configmaps")))
    });
    space.await_event("data", "Warning", &["Write by operator refused", &message]);

    child.patch("data: {a: b}").ok();
    child.by(&space.api).delete().ok();
    stored_child(&space, &owner, "other").by(&space.api.as_user("excused")).delete().ok();
    space.create("configmaps", "unowned", &json!({})).by(&operator(&space)).delete().ok();
}

#[test]
fn keep_lets_a_child_go_once_its_owner_is_being_deleted_or_is_gone() {
    let space = Space::new("let-go");
    space.child_guard(&format!("{KEEP}\nowner: {{label: example.com/db}}"));
    let owner = space.create("widgets", "db", &json!({"metadata": {"finalizers": ["example.com/cleanup"]}}));
    let labelled = json!({"metadata": {"labels": {"example.com/db": "db"}}});
    let [first, second] = ["a", "b"].map(|name| space.create("configmaps", name, &labelled).by(&operator(&space)));
    first.refuses("Conflict", "in-use", Object::delete);
    owner.delete().ok();
    first.delete().ok();
    owner.patch("metadata: {finalizers: null}").ok();
    owner.gone();
    second.delete().ok();
}

#[test]
fn needs_owner_refuses_a_child_of_an_owner_that_is_being_deleted_gone_or_replaced() {
    let space = Space::new("needs-owner");
    space.child_guard("rules: [{name: owned, needsOwner: {}}]");
    let owner = space.create("widgets", "db", &json!({"metadata": {"finalizers": ["example.com/cleanup"]}}));
    let child = child_of(&owner, "generateName: data-");
    create(&space, &child).ok();
    owner.delete().ok();
    create(&space, &child).refused("Conflict", "its owner widgets/db is being deleted");
    owner.patch("metadata: {finalizers: null}").ok();
    owner.gone();
    create(&space, &child).refused("Conflict", "its owner widgets/db does not exist");
    let owner = space.widget("db", "{}");
    create(&space, &child).refused("Conflict", "created again with another UID");
    operator(&space).post(&format!("{}?dryRun=All", space.url("configmaps")), &child).refused("Conflict", "owned");
    create(&space, &child_of(&owner, "generateName: data-")).ok();
}

#[test]
fn forbid_goes_by_the_live_owner_and_answers_a_deploy_tool_with_403() {
    let space = Space::new("forbid");
    space.child_guard("rules: [{name: over, forbid: {}, when: [{path: /status/phase, of: Owner, operator: In, values: [Succeeded]}]}]");
    let owner = space.widget("run", "phase: Running");
    create(&space, &child_of(&owner, "name: first")).ok();
    owner.patch("status: {phase: Succeeded}").ok();
    let mut late = child_of(&owner, "name: late");
    create(&space, &late)
        .refused("Conflict", "create configmaps/late: its owner widgets/run may not get such a child now");

    (late["apiVersion"], late["kind"]) = (json!("v1"), json!("ConfigMap"));
    let apply = |manager| operator(&space).apply(&space.object("configmaps", "late").url, manager, &late);
    apply("operator").refused("Conflict", "over");
    apply("kustomize-controller").refused("Forbidden", "over");
}

const KEEPS_ITS_SIZE: &str =
    "rules: [{name: size, forbid: {operations: [Update]}, when: [{path: /data/size, operator: Changed}]}]";

#[test]
fn a_deploy_tools_update_gets_403_too() {
    let space = Space::new("deployed");
    space.child_guard(KEEPS_ITS_SIZE);
    let child = stored_child(&space, &space.widget("db", "{}"), "it");
    let resized = yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: it}, data: {size: '2'}}");
    child.api.apply(&child.url, "operator", &resized).refused("Conflict", "size");
    child.api.apply(&child.url, "kustomize-controller", &resized).refused("Forbidden", "size");
}

#[test]
fn the_annotation_that_overrides_a_delete_excuses_no_update() {
    let space = Space::new("annotated");
    let guard = space.child_guard(KEEPS_ITS_SIZE);
    let child = stored_child(&space, &space.widget("db", "{}"), "it");
    child.write(&json!({"metadata": {"annotations": {"fencepost.dev/override": guard.name()}}})).ok();
    child.refuses("Conflict", "size", |child| child.patch("data: {size: '2'}"));
}

#[test]
fn an_owner_is_found_by_any_name_that_it_can_have() {
    let space = Space::new("role");
    space.child_guard(
        "{owner: {group: rbac.authorization.k8s.io, resource: roles}, rules: [{name: owned, needsOwner: {}}]}",
    );
    let roles = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{}/roles", space.name);
    let name = "alice@example.com admin?#";
    let role = space.api.post(&roles, &json!({"metadata": {"name": name}})).ok();
    let child = |owner: &str| {
        let reference =
            json!({"apiVersion": role["apiVersion"], "kind": "Role", "name": owner, "uid": role["metadata"]["uid"]});
        json!({"metadata": {"generateName": "it-", "ownerReferences": [reference]}})
    };
    create(&space, &child(name)).ok();
    create(&space, &child("bob@example.com")).refused("Conflict", "does not exist");
}

#[test]
fn warn_tells_the_writer_audit_does_not_and_neither_stops_it() {
    for (spec, warnings) in [
        (format!("{KEEP}\nmode: Warn"), 1),
        (format!("{KEEP}\nmode: Audit"), 0),
        (KEEP.replace("keep:", "action: Warn, keep:"), 1),
    ] {
        let space = Space::new("modes");
        space.child_guard(&spec);
        let reply = stored_child(&space, &space.widget("db", "{}"), "data").delete();
        assert!(reply.is_ok() && reply.warnings.len() == warnings, "{spec}: {reply:?}");
        space.await_event("data", "Warning", &["in-use"]);
    }
}

#[test]
fn an_owner_may_be_a_cluster_scoped_built_in_kind_and_a_selector_narrows_the_children() {
    let space = Space::new("node-owner");
    space.child_guard(&format!(
        "{KEEP}\nowner: {{group: '', resource: namespaces}}\nobjectSelector: {{matchLabels: {{kept: 'true'}}}}"
    ));
    let url = format!("/api/v1/namespaces/{}", space.name);
    let owner = Object { api: space.api.clone(), status_url: url.clone(), url };
    stored_child(&space, &owner, "unselected").delete().ok();
    let kept = space.create("configmaps", "kept", &child_of(&owner, "labels: {kept: 'true'}"));
    kept.by(&operator(&space)).refuses("Conflict", "its owner namespaces/", Object::delete);
}
