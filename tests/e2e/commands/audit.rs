//! `audit` and `suggest`, in a cluster that has no Fencepost.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::run;
use crate::{
    harness::{Cluster, Mishap, Object, Options, Process, Proxy, Space, block_on, eventually, race, until, yaml},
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
fn audit_names_two_writers_that_fight_and_a_child_that_is_created_in_a_loop() {
    let space = crate::harness::Space::new("audit-fight");
    let widget = space.widget("it", "{}");
    let mut command = space.cluster.command(&["audit", "widgets", "configmaps", "-n", &space.name]);
    let audit = Process::start(&mut command, &space.cluster.scratch("audit.log"));
    until("it watches both", || audit.log().matches("Watching").count() == 2);
    for _ in 0..6 {
        for (manager, size) in [("scaler", 5), ("operator", 3)] {
            widget.api.merge(&format!("{}?fieldManager={manager}", widget.url), &json!({"spec": {"size": size}})).ok();
        }
        space
            .create("configmaps", "child", &json!({"metadata": {"ownerReferences": [widget.reference()]}}))
            .delete()
            .ok();
    }
    until("it has seen the loop", || audit.log().contains("create loop"));
    ends_with(audit, 1, "operator and scaler keep undoing each other's change to /spec/size");
}

#[test]
fn audit_judges_nothing_across_a_gap_in_its_watch_and_says_so() {
    let cluster = Cluster::start(Options::default());
    let proxy = Proxy::start(&cluster);
    let space = cluster.space("gap");
    let guard = cluster.scratch("guard.json");
    let it = space.widget("it", "phase: Done");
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
    assert_eq!(eventually("it ends", || audit.exited()).code(), Some(2), "{}", audit.log());
    assert!(audit.log().contains("0 findings") && audit.log().contains("changed during a gap"), "{}", audit.log());
}

#[test]
fn audit_judges_in_kube_system_and_says_that_no_guard_can_enforce_there() {
    let cluster = Cluster::start(Options::default());
    let space = Space::existing(&cluster, "kube-system");
    let guard = cluster.scratch("guard.json");
    let it = space.widget("it", "phase: Done");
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

#[test]
fn audit_follows_the_objects_on_every_page_of_a_list() {
    const OBJECTS: usize = 501;
    let space = Space::new("paged");
    // A custom resource's list has its metadata after the items, and a built-in kind's has it before them.
    let empty = json!({});
    for plural in ["widgets", "secrets"] {
        race(3, |thread| {
            (thread..OBJECTS).step_by(3).for_each(|index| drop(space.create(plural, &format!("a-{index}"), &empty)));
        });
    }
    let last = space.widget("last", "observedGeneration: 1");
    let mut command = space.cluster.command(&["audit", "widgets,secrets", "-n", &space.name]);
    let audit = Process::start(&mut command, &space.cluster.scratch("audit.log"));
    until("it watches both", || audit.log().matches("Watching").count() == 2);
    assert!(audit.log().contains(&format!("Watching {OBJECTS} secrets")), "{}", audit.log());
    assert!(audit.log().contains(&format!("Watching {} widgets", OBJECTS + 1)), "{}", audit.log());

    last.patch("status: {observedGeneration: 0}").ok();
    ends_with(audit, 1, "/last by ");
}

/// Stops an audit as Ctrl-C does, and asserts how it ends.
#[track_caller]
fn ends_with(mut audit: Process, code: i32, text: &str) {
    audit.signal("INT");
    assert_eq!(eventually("it ends", || audit.exited()).code(), Some(code), "{}", audit.log());
    assert!(audit.log().contains(text), "no {text:?} in:\n{}", audit.log());
}

#[test]
fn audit_exits_with_0_only_if_its_watch_saw_everything() {
    let space = Space::new("blind");
    let proxy = Proxy::start(space.cluster);
    let it = space.widget("it", "observedGeneration: 1");
    let start = || {
        proxy.heal();
        let mut command = space.cluster.command(&["audit", "widgets", "-n", &space.name, "--kubeconfig"]);
        let audit = Process::start(command.arg(&proxy.kubeconfig), &space.cluster.scratch("audit.log"));
        until("it watches", || audit.log().contains("Watching 1"));
        audit
    };
    for (mishap, why) in [(Mishap::Refused(401), "injected 401"), (Mishap::ReplyLost, "did not work at the end")] {
        let audit = start();
        proxy.spoil(move |_, _| Some(mishap));
        proxy.cut_watches();
        until("it has noticed", || audit.log().contains("interrupted"));
        ends_with(audit, 2, why);
    }

    // Nothing changes while the watch has expired, so nothing is missed.
    let audit = start();
    proxy.spoil(|_, target| target.contains("watch=true").then_some(Mishap::Expired));
    proxy.cut_watches();
    until("it has listed again", || audit.log().matches("Watching 1").count() > 1);
    proxy.heal();
    ends_with(audit, 0, "0 findings");

    // A connection that goes silent gives no error.
    let audit = start();
    proxy.stall_watches();
    it.patch("status: {observedGeneration: 0}").ok();
    ends_with(audit, 2, "gave no answer");
}

#[test]
fn audit_judges_an_object_that_is_nested_deeply() {
    let space = Space::new("audit-deep");
    let it = space.widget("it", "phase: Done");
    let deep = (0..200).fold(json!(0), |below, _| json!([below]));
    // The tests' own client could not parse the answer.
    let patch = |url: &str, body: Value| {
        let request = http::Request::patch(url).header("Content-Type", "application/merge-patch+json");
        let request = request.body(body.to_string().into_bytes()).unwrap();
        block_on(space.api.client.request_text(request)).unwrap();
    };
    patch(&it.url, json!({"spec": {"deep": deep}}));
    let mut command = space.cluster.command(&["audit", "widgets", "-n", &space.name]);
    let audit = Process::start(&mut command, &space.cluster.scratch("audit.log"));
    until("it watches", || audit.log().contains("Watching 1"));
    patch(&it.status_url, json!({"status": {"phase": "New"}}));
    ends_with(audit, 1, "stale write");
    patch(&it.url, json!({"spec": null}));
}

#[test]
fn audit_all_raises_its_limit_on_open_files_or_says_that_it_ran_out() {
    let cluster = Cluster::start(Options::default());
    let audit_all = |limit: &str| {
        let script = format!(r#"ulimit {limit} 24; exec "$0" audit --all -A --duration=1s"#);
        run(Command::new("sh")
            .args(["-c", &script, env!("CARGO_BIN_EXE_fencepost")])
            .env("KUBECONFIG", &cluster.kubeconfig))
    };
    audit_all("-Sn").says(0, &["skipping 0 kinds"]);
    audit_all("-n").says(2, &["Too many open files"]);
}

#[test]
fn audit_all_is_incomplete_only_if_a_kind_that_came_meanwhile_has_objects() {
    let cluster = Cluster::start(Options::default());
    let start = |namespace: &str| {
        let mut command = cluster.command(&["audit", "--all", "-n", namespace]);
        let audit = Process::start(&mut command, &cluster.scratch("audit.log"));
        until("it watches", || audit.log().contains("Watching"));
        audit
    };
    let [with_objects, without] = ["default", "kube-public"].map(start);
    cluster.api.delete("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/gadgets.example.com").ok();
    until("the old kind is gone", || run(&mut cluster.command(&["suggest", "gadgets"])).text.contains("no resource"));
    cluster.define("Gizmo", "example.com", &json!([{}]));
    let gizmo = yaml("{apiVersion: example.com/v1, kind: Gizmo, metadata: {name: it}}");
    cluster.api.post("/apis/example.com/v1/namespaces/default/gizmos", &gizmo).ok();
    until("the new kind is known", || run(&mut cluster.command(&["suggest", "gizmos"])).code == Some(0));
    ends_with(with_objects, 2, "gizmos.example.com: it was installed during the audit");
    ends_with(without, 0, "gadgets.example.com was removed");
}

#[test]
fn audit_ends_quietly_once_nobody_reads_its_output() {
    let space = Space::new("audit-pipe");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = space.cluster.command(&["audit", "widgets", "-n", &space.name]);
    command.stdin(Stdio::null()).stdout(writer.try_clone().unwrap()).stderr(writer);
    assert_eq!(command.status().unwrap().code(), Some(0));
    assert_eq!(command.arg("nonsense").status().unwrap().code(), Some(2));
}

#[test]
fn audit_all_is_silent_through_ordinary_work_on_built_in_kinds() {
    let cluster = Cluster::start(Options { controllers: true, ..Options::default() });
    let space = cluster.space("ordinary");
    let mut command = cluster.command(&["audit", "--all", "-n", &space.name]);
    let audit = Process::start(&mut command, &cluster.scratch("audit.log"));
    until("it watches", || audit.log().contains("Watching"));
    let quota = space.create("resourcequotas", "all", &yaml("spec: {hard: {pods: '50', requests.cpu: '5'}}"));
    quota.when("the quota is counted", |it| it["status"]["used"]["pods"] == "0");
    let selector = "selector: {matchLabels: {app: web}}";
    let containers = "containers: [{name: main, image: a, resources: {requests: {cpu: 10m}}}]";
    let budget =
        space.create("poddisruptionbudgets", "web", &yaml(&format!("spec: {{maxUnavailable: 1, {selector}}}")));
    let template = format!("template: {{metadata: {{labels: {{app: web}}}}, spec: {{{containers}}}}}");
    let strategy = "strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}";
    let web = space.create("deployments", "web", &yaml(&format!("spec: {{{selector}, {strategy}, {template}}}")));

    // There is no kubelet, so this starts the Deployment's pods and finishes the Job's.
    let play_the_kubelet = || {
        for pod in space.api.list(&space.url("pods")).iter().filter(|pod| pod["status"]["phase"] == "Pending") {
            let running = "status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}";
            let status = if pod["metadata"]["labels"]["app"] == "web" { running } else { "status: {phase: Succeeded}" };
            space.object("pods", pod["metadata"]["name"].as_str().unwrap()).patch(status).ok();
        }
    };
    let settles_at = |replicas: u8| {
        until("the Deployment settles", || {
            play_the_kubelet();
            let it = web.get();
            it["status"]["observedGeneration"] == it["metadata"]["generation"]
                && ["replicas", "updatedReplicas", "readyReplicas"].iter().all(|count| it["status"][count] == replicas)
        });
    };
    let target = "scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}";
    let autoscaler = yaml(&format!("{{metadata: {{name: web}}, spec: {{minReplicas: 5, maxReplicas: 8, {target}}}}}"));
    space
        .api
        .post(&format!("/apis/autoscaling/v2/namespaces/{}/horizontalpodautoscalers", space.name), &autoscaler)
        .ok();
    settles_at(5);
    web.patch("spec: {replicas: 6}").ok();
    settles_at(6);
    web.patch("spec: {template: {metadata: {annotations: {restarted: once}}}}").ok();
    settles_at(6);
    budget.when("the budget follows", |it| it["status"]["currentHealthy"] == 6);
    let job = format!("spec: {{completions: 4, template: {{spec: {{restartPolicy: Never, {containers}}}}}}}");
    let job = space.create("jobs", "work", &yaml(&job));
    until("the Job succeeds", || {
        play_the_kubelet();
        job.status()["succeeded"] == 4
    });
    ends_with(audit, 0, "horizontalpodautoscalers.autoscaling");
}
