//! What a ChildGuard costs, and what it does when it cannot judge.

use serde_json::json;

use super::{KEEP, child_of, create, operator, stored_child};
use crate::{
    commands::run,
    harness::{Cluster, Object, Options, Space, condition, until, yaml},
};

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

/// Gives `user` one RBAC rule, and returns the role.
fn grant(space: &Space<'_>, user: &str, name: &str, rule: &str) -> Object {
    let metadata = json!({"name": name});
    let binding = json!({"metadata": metadata, "roleRef": {"kind": "ClusterRole", "name": name}, "subjects": [{"kind": "User", "name": user}]});
    space.create_global(&format!("{RBAC}/clusterrolebindings"), &binding);
    space.create_global(&format!("{RBAC}/clusterroles"), &json!({"metadata": metadata, "rules": [yaml(rule)]}))
}

#[test]
fn a_judged_write_reads_its_owner_once_and_no_other_write_depends_on_the_webhook() {
    let cluster = Cluster::start(Options { audit: true, ..Options::default() });
    let fencepost = cluster.run_local();
    let [space, lenient] = ["fail", "ignore"].map(|name| cluster.space(name));
    let rules = "rules: [{name: in-use, keep: {}}, {name: also, keep: {}}, {name: owned, needsOwner: {}}]";
    let guard = space.child_guard(&format!("{rules}\nwriters: {{users: [operator, intern]}}"));
    lenient.child_guard(&format!("{KEEP}\nfailurePolicy: Ignore"));
    let owner = space.widget("db", "{}");
    let child = stored_child(&space, &owner, "data");
    child.delete().refused("Conflict", "also");
    create(&space, &child_of(&owner, "name: more")).ok();
    let reads = || {
        let by_fencepost = |event: &&serde_json::Value| event["impersonatedUser"].is_null() && event["verb"] == "get";
        cluster
            .plane()
            .audit()
            .iter()
            .filter(by_fencepost)
            .filter(|event| event["objectRef"]["resource"] == "widgets")
            .count()
    };
    until("both reads are audited", || reads() >= 2);
    assert_eq!(reads(), 2);
    assert_eq!(fencepost.metric("fencepost_reviews_total", r#"route="child""#), 2);
    assert_eq!(fencepost.metric("fencepost_violating_writes_total", r#"rule="in-use""#), 1);
    grant(&space, "intern", "intern", "{apiGroups: [''], resources: [configmaps], verbs: [get, delete]}");
    let intern = cluster.api.as_member("intern", &[]);
    until("the role is in force", || intern.reachable(&child.url));

    drop(fencepost);
    child.refuses("InternalError", "failed calling webhook", Object::delete);
    child.patch("data: {a: b}").ok();
    stored_child(&space, &owner, "theirs").by(&space.api).delete().ok();
    stored_child(&lenient, &lenient.widget("db", "{}"), "data").delete().ok();
    let mut foreign = owner.reference();
    foreign["apiVersion"] = json!("example.org/v1");
    for (name, references) in [("unowned", json!(null)), ("foreign", json!([foreign]))] {
        create(&space, &json!({"metadata": {"name": name, "ownerReferences": references}})).ok();
        space.object("configmaps", name).by(&operator(&space)).delete().ok();
    }

    // An override needs both the request and the verb, which the operator has.
    let overriding = format!("{}?fieldManager=fencepost-override", space.url("configmaps"));
    operator(&space).post(&overriding, &child_of(&owner, "name: forced")).ok();
    child.write(&json!({"metadata": {"annotations": {"fencepost.dev/override": guard.name()}}})).ok();
    child.by(&intern).refuses("InternalError", "failed calling webhook", Object::delete);
    child.delete().ok();
}

#[test]
fn a_guard_waits_for_the_right_to_read_its_owner_and_follows_its_failure_policy_if_that_is_withdrawn() {
    let cluster = Cluster::start(Options::default());
    let arguments = cluster.install_by_url();
    let [space, lenient] = ["fail", "ignore"].map(|name| cluster.space(name));
    let groups = "['', batch, fencepost.dev, coordination.k8s.io, apiextensions.k8s.io, admissionregistration.k8s.io, authorization.k8s.io, rbac.authorization.k8s.io, apiregistration.k8s.io]";
    grant(&space, "fencepost", "all-but-widgets", &format!("{{apiGroups: {groups}, resources: ['*'], verbs: ['*']}}"));
    let mut kubeconfig = yaml(&std::fs::read_to_string(&cluster.kubeconfig).unwrap());
    kubeconfig["users"][0]["user"]["as"] = json!("fencepost");
    let file = cluster.scratch("kubeconfig");
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    until("the role is in force", || cluster.api.as_member("fencepost", &[]).reachable("/api/v1/namespaces"));
    let _processes = arguments.map(|mut arguments| {
        arguments.push(format!("--kubeconfig={}", file.display()));
        cluster.spawn_all(&arguments)
    });
    cluster.await_webhook();

    let guard = space.submit("ChildGuard", &yaml(KEEP));
    let ready = cluster.readiness(&guard.url);
    let rule = r#"{apiGroups: ["example.com"], resources: [widgets], verbs: [get]}"#;
    assert!(ready["reason"] == "MissingPermission" && ready["message"].as_str().unwrap().contains(rule), "{ready}");
    cluster.await_configurations();
    let owner = space.widget("db", "{}");
    stored_child(&space, &owner, "unguarded").delete().ok();

    let granted = grant(&space, "fencepost", "widgets", rule);
    guard.when("is Ready", |guard| condition(guard, "Ready")["status"] == "True");
    lenient.child_guard(&format!("{KEEP}\nfailurePolicy: Ignore"));
    let child = stored_child(&space, &owner, "data");
    child.refuses("Conflict", "in-use", Object::delete);

    let warned = cluster.space("warn");
    let warning_guard = warned.child_guard(&format!("{KEEP}\nmode: Warn"));
    run(&mut cluster.command(&["doctor"])).says(0, &[]);
    granted.delete().ok();
    guard.when("has lost its right", |guard| condition(guard, "Ready")["reason"] == "MissingPermission");
    run(&mut cluster.command(&["doctor"])).says(1, &["MissingPermission", rule]);
    until("the role is gone", || !cluster.api.as_member("fencepost", &[]).reachable(&owner.url));
    let cause = "cannot read widgets.example.com db: widgets.example.com \"db\" is forbidden";
    child.refuses("InternalError", cause, Object::delete);
    stored_child(&lenient, &lenient.widget("db", "{}"), "data").delete().warned("cannot read widgets.example.com db");

    stored_child(&warned, &warned.widget("db", "{}"), "data").delete().ok();
    run(&mut cluster.command(&["report", warning_guard.name()])).says(0, &["0 reviewed and 1 let pass unjudged"]);
}

#[test]
fn only_a_writers_update_of_what_a_rule_reads_leaves_the_api_server() {
    let cluster = Cluster::start(Options::default());
    let fencepost = cluster.run_local();
    let space = cluster.space("updates");
    let below = "{path: /data/size, operator: LessThan, valueFrom: {path: /spec/size, of: Owner}}";
    space.child_guard(&format!("rules: [{{name: not-below, forbid: {{operations: [Update]}}, when: [{below}]}}]"));
    let owner = space.create("widgets", "db", &yaml("spec: {size: 2}"));
    let child = stored_child(&space, &owner, "data");
    child.patch("data: {size: '2'}").ok();
    child.refuses("Conflict", "update configmaps/data: its owner widgets/db", |it| it.patch("data: {size: '1'}"));
    space.await_event("data", "Warning", &["Write by operator refused", "not-below"]);

    drop(fencepost);
    assert!(child.patch("data: {size: '3'}").message().contains("failed calling webhook"));
    child.patch("{data: {other: a}, metadata: {labels: {a: b}}}").ok();
    child.by(&space.api).patch("data: {size: '1'}").ok();
    create(&space, &child_of(&owner, "name: more")).ok();
    child.delete().ok();
}
