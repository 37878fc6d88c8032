//! `audit` and `suggest`, in a cluster that has no Fencepost.

use serde_json::{Value, json};

use super::run;
use crate::{
    harness::{Cluster, Mishap, Object, Options, Process, Proxy, Space, eventually, until, yaml},
    status::LATCH,
};

#[test]
fn audit_catches_a_stale_write_and_a_hot_loop_with_read_rights_alone() {
    let cluster = Cluster::start(Options::default());
    let status = yaml(
        "{type: object, properties: {observedGeneration: {type: integer}, synced: {type: string}, note: {type: string}}}",
    );
    cluster.define(
        "Widget",
        "example.com",
        &json!([{"subresources": {"status": {}}, "schema": {"openAPIV3Schema": {"properties": {"status": status}}}}]),
    );
    let space = cluster.space("audit");
    space.create(
        "roles",
        "read",
        &yaml("rules: [{apiGroups: [example.com], resources: [widgets], verbs: [list, watch]}]"),
    );
    space.create(
        "rolebindings",
        "read",
        &yaml("{roleRef: {kind: Role, name: read}, subjects: [{kind: User, name: reader}]}"),
    );
    let kubeconfig = cluster.scratch("reader");
    std::fs::write(
        &kubeconfig,
        std::fs::read_to_string(&cluster.kubeconfig).unwrap().replace(r#""token""#, r#""as":"reader","token""#),
    )
    .unwrap();
    let reader = |arguments: &[&str]| {
        let mut command = cluster.command(arguments);
        command.arg("--kubeconfig").arg(&kubeconfig);
        command
    };
    until("the schema is published", || {
        run(&mut reader(&["suggest", "widget"])).text.contains("/status/observedGeneration")
    });
    run(&mut reader(&["suggest", "deploy.v1.apps"])).says(0, &["deployments.apps", "/status/observedGeneration"]);
    run(&mut reader(&["audit", "widgets", "-A"])).says(2, &["cannot list widgets.example.com"]);
    run(&mut reader(&["audit", "nonsense"])).says(2, &["no resource \"nonsense\""]);

    let write = |it: &Object, manager: &str, status: Value| {
        space.api.merge(&format!("{}?fieldManager={manager}", it.status_url), &json!({"status": status})).ok()
    };
    let [stale, hot, healthy] = ["stale", "hot", "healthy"]
        .map(|name| space.widget(name, "{observedGeneration: 1, synced: '2026-01-01T00:00:00Z'}"));
    stale.patch("spec: {a: 1}").ok();
    write(&stale, "leader", json!({"observedGeneration": 2}));
    run(&mut reader(&["audit", "widgets", "-n", &space.name, "--duration=1s"])).says(0, &["0 findings"]);

    let mut audit =
        Process::start(&mut reader(&["audit", "widgets", "-n", &space.name]), &cluster.scratch("audit.log"));
    until("it watches", || audit.log().contains("Watching 3"));
    write(&stale, "laggard", json!({"observedGeneration": 1}));
    for tick in 1..=5 {
        write(&healthy, "worker", json!({"synced": format!("2026-01-01T00:00:0{tick}Z"), "note": tick.to_string()}));
        write(&hot, "spinner", json!({"synced": format!("2026-01-01T00:00:0{tick}Z")}));
    }
    until("it has seen the loop", || audit.log().contains("hot loop"));
    audit.signal("INT");
    assert_eq!(eventually("it ends", || audit.exited()).code(), Some(1));
    let log = audit.log();
    for expected in [
        "/stale by laggard: ",
        "(stored 2, sent 1)",
        "/hot by spinner: ",
        r#"rule "fresh" is not judged"#,
        "2 findings",
    ] {
        assert!(log.contains(expected), "no {expected:?} in:\n{log}");
    }
}

#[test]
fn audit_judges_nothing_across_a_gap_in_its_watch_and_says_so() {
    let cluster = Cluster::start(Options::default());
    let (proxy, space) = (Proxy::start(&cluster), cluster.space("gap"));
    let (guard, it) = (cluster.scratch("guard.json"), space.widget("it", "phase: Done"));
    std::fs::write(&guard, space.draft("StatusGuard", "latch", &yaml(LATCH)).to_string()).unwrap();
    let mut command = cluster.command(&["audit", "widgets", "-n", &space.name, "-f"]);
    command.arg(guard).arg("--kubeconfig").arg(&proxy.kubeconfig);
    let mut audit = Process::start(&mut command, &cluster.scratch("audit.log"));
    until("it watches", || audit.log().contains("Watching 1"));

    proxy.stall_watches();
    it.patch("status: {phase: New}").ok();
    proxy.spoil(|_, target| target.contains("watch=true").then_some(Mishap::Expired));
    proxy.cut_watches();
    until("it has listed again", || audit.log().matches("Watching 1").count() > 1);
    proxy.heal();
    audit.signal("INT");
    assert_eq!(eventually("it ends", || audit.exited()).code(), Some(0), "{}", audit.log());
    assert!(audit.log().contains("0 findings") && !audit.log().contains("had 0 gaps"), "{}", audit.log());
}

#[test]
fn audit_judges_in_kube_system_and_says_that_no_guard_can_enforce_there() {
    let cluster = Cluster::start(Options::default());
    let space = Space::existing(&cluster, "kube-system");
    let (guard, it) = (cluster.scratch("guard.json"), space.widget("it", "phase: Done"));
    std::fs::write(&guard, space.draft("StatusGuard", "latch", &yaml(LATCH)).to_string()).unwrap();
    let mut command = cluster.command(&["audit", "widgets", "-n", "kube-system", "-f"]);
    let mut audit = Process::start(command.arg(guard), &cluster.scratch("audit.log"));
    until("it watches", || audit.log().contains("Watching 1"));

    it.patch("status: {phase: New}").ok();
    until("it has seen the stale write", || audit.log().contains("kube-system/it by "));
    audit.signal("INT");
    assert_eq!(eventually("it ends", || audit.exited()).code(), Some(1));
    assert!(audit.log().contains("kube-system is audited, but no guard can enforce"), "{}", audit.log());
}
