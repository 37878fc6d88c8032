//! What `check`, `explain`, `doctor` and `cleanup` know of ChildGuard.

use std::process::Command;

use serde_json::json;

use super::{Ran, offline, piped, run};
use crate::harness::{Cluster, Object, Options, Space, until, yaml};

const KEEP: &str = "{owner: {label: db}, rules: [{name: in-use, keep: {}}]}";
const GUARD: &str = "apiVersion: fencepost.dev/v1alpha1
kind: ChildGuard
metadata: {name: volumes}
spec:
  target: {resource: persistentvolumeclaims}
  owner: {group: example.com, resource: databases, label: db}
  writers: {users: [operator]}
  objectSelector: {matchLabels: {app: db}}
  mode: Warn
  rules: [{name: in-use, keep: {}, unless: [{path: /spec/disposable, of: Owner, operator: Exists}]}]
";

fn check(arguments: &[&str], input: &str) -> Ran {
    piped(Command::new(env!("CARGO_BIN_EXE_fencepost")).args(["check", "-f", "-"]).args(arguments), input)
}

#[test]
fn check_runs_cases_and_passes_none_that_the_guard_ignores_by_mistake() {
    offline(&["check", "-f", "tests/cases/children.yaml"]).says(0, &["27 passed, 0 failed, 0 not judged"]);
    let child = "delete: {metadata: {name: a, labels: {app: db, db: orders}}}";
    for (case, code, text) in [
        (format!("owner: {{}}, {child}, expect: conflict"), 0, "1 passed"),
        (format!("owner: {{}}, {child}, expect: lands"), 1, r#"refused with Conflict: ChildGuard "volumes""#),
        (format!("{child}, expect: ignored"), 1, "it is judged, and violates no rule"),
        (format!("user: operater, {child}, expect: lands"), 1, r#""operater" is not among its writers"#),
        (format!("{}, expect: lands", child.replace("db: orders", "")), 1, "lacks the label db"),
        (format!("{}, expect: lands", child.replace("app: db,", "")), 1, "does not select the child"),
        (format!("{}, expect: lands", child.replace("delete", "create")), 1, "no rule in force judges a create"),
        (format!("{}, expect: lands", child.replace("orders", "1")), 2, "labels.db: invalid type"),
        (
            format!("owner: {{metadata: {{name: b}}}}, {child}, expect: lands"),
            2,
            r#"names the owner "orders", not "b""#,
        ),
        ("owner: {}, expect: lands".to_owned(), 2, "<stdin>:12: give exactly one of create, delete and update"),
    ] {
        check(&[], &format!("{GUARD}---\ncases: [{{name: a, {case}}}]")).says(code, &[text]);
    }
}

#[test]
fn check_holds_a_guard_against_its_owners_crd() {
    let crd = Cluster::shared().scratch("databases-crd.json");
    let schema = yaml("{type: object, properties: {spec: {type: object, properties: {disposable: {type: boolean}}}}}");
    let versions = json!([{"name": "v1", "served": true, "schema": {"openAPIV3Schema": schema}}]);
    let metadata = json!({"name": "databases.example.com"});
    let text = json!({"kind": "CustomResourceDefinition", "metadata": metadata, "spec": {"versions": versions}});
    std::fs::write(&crd, text.to_string()).unwrap();
    let check = |guard: &str| check(&["--crd", crd.to_str().unwrap()], guard);
    check(GUARD).says(0, &["ChildGuard volumes"]);
    check(&GUARD.replace("disposable", "disposible")).says(2, &["<stdin>:10", "cannot exist in databases.example.com"]);
    check(&GUARD.replace("label: db", "version: v2")).says(2, &["<stdin>:6", "only in v1"]);
}

#[test]
fn explain_says_what_a_guard_judges_and_what_would_come_of_a_delete() {
    let space = Space::new("explain-child");
    let explain =
        |object: &str, more: &[&str]| run(space.cluster.command(&["explain", object, "-n", &space.name]).args(more));
    let guard = space.child_guard(KEEP);
    let name = format!("childguard/{}", guard.name());
    space.create("configmaps", "unowned", &json!({}));
    explain(&name, &[]).says(1, &["is in force", "inert"]);
    let child = space.create("configmaps", "data", &yaml("metadata: {labels: {db: db}}"));
    explain(&name, &[]).says(0, &["is in force", r#"the user "operator""#, "the label db", "get widgets.example.com"]);
    assert_eq!(explain(&name, &["-o", "json"]).json()["fine"], true);

    let owner = space.widget("db", "{}");
    explain("cm/unowned", &[]).says(0, &[guard.name(), "would not be judged", "lacks the label db"]);
    explain("cm/data", &[]).says(0, &["widgets.example.com/db, which exists", "would be refused now", "in-use"]);
    assert!(explain("cm/data", &["-o", "json"]).json()["facts"][0].as_str().unwrap().contains(guard.name()));
    owner.delete().ok();
    explain("cm/data", &[]).says(0, &["which does not exist", "would be allowed now"]);
    child.by(&space.api.as_user("operator")).delete().ok();
}

#[test]
fn doctor_cleanup_and_explain_know_the_kind_and_work_without_its_crd() {
    let cluster = Cluster::start(Options::default());
    let fencepost = cluster.run_local();
    let space = cluster.space("child-commands");
    let command = |arguments: &[&str]| run(cluster.command(arguments).args(["-n", &space.name]));
    let guard = space.child_guard(KEEP);
    space.widget("db", "{}");
    let child =
        space.create("configmaps", "data", &yaml("metadata: {labels: {db: db}}")).by(&space.api.as_user("operator"));
    child.refuses("Conflict", "in-use", Object::delete);
    // The alerts and the dashboard read these series.
    until("the guard is counted", || fencepost.metric("fencepost_guard_ready", r#"kind="ChildGuard""#) == 1);
    assert_eq!(fencepost.metric("fencepost_violating_writes_total", r#"rule="in-use""#), 1);
    command(&["doctor"]).says(0, &[]);

    // This account stands for an installed webhook that has been given no rights.
    let accounts = "/api/v1/namespaces/fencepost-system/serviceaccounts";
    cluster.api.post(accounts, &json!({"metadata": {"name": "fencepost-webhook"}})).ok();
    let name = format!("childguard/{}", guard.name());
    command(&["explain", &name]).says(1, &["lacks the right to get widgets.example.com", "rbac.owners"]);
    command(&["doctor"]).says(1, &["the webhook may not get widgets.example.com", "rbac.owners"]);
    command(&["report"]).says(0, &["look first. The webhook may not get widgets.example.com"]);
    cluster.api.delete(&format!("{accounts}/fencepost-webhook")).ok();

    let configurations = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    drop(fencepost);
    cluster.api.merge(&format!("{configurations}/fencepost"), &json!({"webhooks": null})).ok();
    command(&["explain", &name]).says(1, &["is not in force"]);
    let fencepost = cluster.run_local();
    until("doctor is content", || command(&["doctor"]).code == Some(0));
    drop(fencepost);

    let crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/childguards.fencepost.dev";
    cluster.api.delete(crd).ok();
    until("the CRD is gone", || command(&["doctor"]).text.contains("the CRD childguards.fencepost.dev is missing"));
    let doctor = command(&["doctor"]);
    assert!(!doctor.says(1, &["guards", "Jobs"]).text.contains("list ChildGuards"), "{}", doctor.text);
    command(&["explain", "widget/db"]).says(0, &["No StatusGuard selects it"]);
    command(&["cleanup", "--purge"]).says(0, &["statusguards.fencepost.dev"]);
    until("the delete lands", || child.delete().is_ok());
}

#[test]
fn a_guard_of_a_later_release_concerns_only_the_objects_that_it_selects() {
    let cluster = Cluster::start(Options::default());
    let fencepost = cluster.run_local();
    let [selected, other] = ["selected", "other"].map(|name| cluster.space(name));
    let guards = [selected.status_guard("rules: [{name: a, generation: {}}]"), selected.child_guard(KEEP)];
    let known = other.status_guard("rules: [{name: a, generation: {}}]");
    drop(fencepost);
    cluster.api.delete("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/fencepost").ok();
    for (plural, guard) in ["statusguards", "childguards"].into_iter().zip(&guards) {
        let url = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{plural}.fencepost.dev");
        let modes = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/mode/enum/-";
        let patch = json!([{"op": "add", "path": modes, "value": "Later"}]);
        cluster.api.call("PATCH", &url, "application/json-patch+json", &patch).ok();
        until("the new mode is stored", || guard.patch("spec: {mode: Later}").is_ok());
    }
    let explain = |space: &Space<'_>, resource| {
        space.create(resource, "it", &json!({}));
        run(&mut cluster.command(&["explain", resource, "it", "-n", &space.name]))
    };
    explain(&other, "widgets").says(0, &[known.name(), "guards it"]);
    explain(&other, "configmaps").says(0, &[]);
    explain(&selected, "widgets").says(1, &[guards[0].name(), "cannot use that guard", "Later"]);
    explain(&selected, "configmaps").says(1, &[guards[1].name(), "cannot use that guard", "Later"]);
}
