//! Which ChildGuards are refused, and which are not Ready.

use serde_json::json;

use super::{KEEP, stored_child};
use crate::harness::{Object, Space, condition, eventually, merged, yaml};

#[test]
fn a_bad_guard_is_refused_with_the_field_and_the_fix() {
    let space = Space::new("bad-child-guard");
    for (spec, expected) in [
        ("writers: null", "spec.writers: name the operator, as in writers: {users:"),
        (
            "owner: {resource: widgetz}",
            "spec.owner: The API server does not serve widgetz.example.com. Check the spelling",
        ),
        ("owner: {name: a/b}", "spec.owner.name: no object can have this name"),
        ("owner: {name: ''}", "spec.owner.name: no object can have this name"),
        ("owner: {name: db, label: db}", "spec.owner.name: label also names the owner"),
        ("{owner: {name: db}, rules: [{name: a, unique: {}}]}", "spec.owner.name: a unique rule would"),
        ("owner: {version: v9}", "in version v9, only in v1"),
        (
            "target: {group: fencepost.dev, resource: jobrecords}",
            "spec.target.resource: jobrecords.fencepost.dev may not be guarded",
        ),
        ("target: {resource: persistentvolumes}", "spec.owner: persistentvolumes have no namespace"),
        ("rules: [{name: a, keep: {}, forbid: {}}]", "give exactly one of keep, needsOwner, forbid and unique"),
        ("rules: [{name: a, keep: {}, when: [{path: /dat, operator: Exists}]}]", r#"the nearest is "data""#),
    ] {
        let guard = merged(space.draft("ChildGuard", "bad", &yaml(KEEP)), &json!({"spec": yaml(spec)}));
        space.api.post("/apis/fencepost.dev/v1alpha1/childguards?dryRun=All", &guard).refused("Invalid", expected);
    }
}

#[test]
fn a_rule_whose_path_leaves_the_owners_schema_is_off_alone() {
    let space = Space::new("owner-upgrade");
    let group = format!("{}.example.com", space.name);
    space.cluster.define("Database", &group, &json!([{}]));
    let guard = space.child_guard(&format!(
        "owner: {{group: {group}, resource: databases}}
rules:
- {{name: in-use, keep: {{}}, when: [{{path: /data/kept, operator: Exists}}]}}
- {{name: retained, keep: {{}}, unless: [{{path: /spec/disposable, of: Owner, operator: Exists}}]}}"
    ));
    let url = format!("/apis/{group}/v1/namespaces/{}/databases", space.name);
    space
        .api
        .post(&url, &json!({"apiVersion": format!("{group}/v1"), "kind": "Database", "metadata": {"name": "db"}}))
        .ok();
    let owner = Object { api: space.api.clone(), url: format!("{url}/db"), status_url: String::new() };
    let [plain, kept] = ["plain", "kept"].map(|name| stored_child(&space, &owner, name));
    kept.patch("data: {kept: a}").ok();
    plain.refuses("Conflict", "retained", Object::delete);

    let crd = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/databases.{group}");
    let upgrade =
        yaml("spec: {versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}");
    // The API server gives up on the warning after a short time, so one try may go without it.
    let warning =
        eventually("a dry run is warned", || space.api.merge(&format!("{crd}?dryRun=All"), &upgrade).warnings.pop());
    assert!(warning.contains(r#"turns off rule "retained" of ChildGuard"#), "{warning}");
    space.api.merge(&crd, &upgrade).ok();
    guard.when("has a rule off", |guard| condition(guard, "Ready")["reason"] == "PathNotInSchema");
    space.cluster.await_configurations();
    plain.delete().ok();
    kept.refuses("Conflict", "in-use", Object::delete);
}
