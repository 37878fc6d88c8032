//! `fencepost provoke --sample` on a cluster of the user's own, and with bad input. `clients::search` has real operators.

use std::{fs, process::Command};

use serde_json::json;

use super::{Ran, run};
use crate::harness::{Cluster, Options, Process, Space, eventually, programs::KUBECTL, until, yaml};

/// Makes a ConfigMap for each Widget that it sees, and labels another that was there before.
const OPERATOR: &str = r#""$0" get widgets --watch -o name | while read -r _; do
  "$0" create configmap made; "$0" label configmap before seen=yes; done"#;

fn provoke(space: &Space<'_>, flag: &str, file: &str, script: &str) -> Command {
    let path = space.cluster.scratch("input.yaml");
    fs::write(&path, file).unwrap();
    let mut command = space.cluster.command(&["provoke", "-n", &space.name, "--out"]);
    command.arg(space.cluster.scratch("out")).arg(flag).arg(path).args(["--", "sh", "-c", script]).arg(&*KUBECTL);
    command
}

fn widget(name: &str) -> String {
    format!("{{apiVersion: example.com/v1, kind: Widget, metadata: {{name: {name}}}, spec: {{size: 1}}}}")
}

#[test]
fn bad_input_gets_its_cause() {
    let cluster = Cluster::start(Options::default());
    let space = cluster.space("bad");
    space.widget("mine", "{}");
    let trial = |kind: &str, step: u8| {
        let sample = json!({"apiVersion": "example.com/v1", "kind": kind, "metadata": {"name": "it"}});
        let trial =
            json!({"workload": "w", "edits": [], "fault": {"type": "HeldWatch", "resource": "pods", "step": step}});
        let pace = json!({"pauseMillis": 0, "startMillis": 0});
        let finding = json!({"harm": "WrongEnd", "object": "pods a/b"});
        json!({"format": "fencepost.dev/trial/v1", "finding": finding, "trial": trial, "samples": [sample], "pace": pace, "mask": {}}).to_string()
    };
    let watches = r#""$0" get widgets --watch"#;
    for (flag, file, script, cause) in [
        (
            "--sample",
            widget("it").replace("Widget", "Gizmo"),
            watches,
            "the cluster has no kind Gizmo in example.com/v1",
        ),
        ("--sample", widget("Upper"), watches, "RFC 1123"),
        ("--sample", widget("mine"), watches, "exists already"),
        ("--sample", widget("it"), "echo no config; exit 3", "no config"),
        ("--sample", widget("it"), r#""$0" get gadgets --watch"#, "It watches only gadgets.example.com"),
        (
            "--sample",
            widget("it").replace("metadata: {", "metadata: {lables: {}, "),
            watches,
            r#"unknown field "metadata.lables""#,
        ),
        ("--replay", widget("it"), watches, "is no trial.yaml"),
        ("--replay", trial("Widget", 1), watches, "does not fit its edits"),
        ("--replay", trial("Gizmo", 0), watches, "no kind Gizmo"),
        ("--replay", trial("Widget", 0), watches, "of another operator"),
    ] {
        run(&mut provoke(&space, flag, &file, script)).says(2, &[cause]);
    }
    assert_eq!(space.api.list(&space.url("widgets")).len(), 1);
}

/// Lists as an informer does, so that there is a trial with an old list.
const LISTS: &str = r#""$0" get --raw "/apis/example.com/v1/widgets?resourceVersion=0" >/dev/null"#;

#[test]
fn an_operator_that_does_nothing_gets_no_all_clear() {
    let cluster = Cluster::start(Options::default());
    let space = cluster.space("idle");
    let script = format!(r#"{LISTS}; "$0" get widgets --watch"#);
    run(&mut provoke(&space, "--sample", &widget("it"), &script)).says(2, &["1 trial run", "this proves nothing"]);
}

/// What `script` prints in its first run.
fn first_log(space: &Space<'_>, script: &str) -> String {
    let mut command = provoke(space, "--sample", &widget("it"), script);
    let logs = std::path::Path::new(command.get_args().nth(4).unwrap()).join("logs");
    let mut process = Process::start(&mut command, &space.cluster.scratch("log"));
    until("the first run is over", || process.exited().is_some() || logs.read_dir().is_ok_and(|it| it.count() > 1));
    fs::read_to_string(logs.join("001-clean.log")).unwrap()
}

#[test]
fn an_operator_is_waited_for_while_it_fills_its_cache_knows_its_namespace_and_may_watch_leases() {
    let cluster = Cluster::start(Options::default());
    let space = cluster.space("slow");
    let script = r#""$0" get leases --watch -o name & "$0" get widgets --watch -o name | while read -r _; do
      for _ in 1 2 3 4 5 6 7; do "$0" get pods; sleep 1; done
      echo '{"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "it"}}' | "$0" create -f - >/dev/null
      "$0" create configmap "in-$POD_NAMESPACE"; done"#;
    let log = first_log(&space, script);
    assert!(log.contains(&format!("configmap/in-{} created", space.name)), "{log}");
    assert!(log.contains("lease.coordination.k8s.io/it"), "{log}");
}

#[test]
fn after_ctrl_c_there_is_a_report_and_only_what_the_run_created_is_gone() {
    let cluster = Cluster::start(Options::default());
    let space = cluster.space("own");
    space.config("before", "mode: a");
    let before = space.object("configmaps", "before");
    let mut command = provoke(&space, "--sample", &widget("it"), OPERATOR);
    let out = std::path::PathBuf::from(command.get_args().nth(4).unwrap());
    let mut process = Process::start(&mut command, &cluster.scratch("log"));
    until("a trial is done", || {
        process.assert_running();
        out.join("logs/trials.txt").exists()
    });
    space.config("meanwhile", "mode: b");
    until("the operator is at work", || before.get()["metadata"]["labels"]["seen"] == "yes");
    process.signal("INT");
    eventually("it ends", || process.exited());

    assert!(process.log().contains("summary") && out.join("junit.xml").is_file(), "{}", process.log());
    let names: Vec<_> =
        space.api.list(&space.url("configmaps")).iter().map(|it| it["metadata"]["name"].clone()).collect();
    assert_eq!(names, ["before", "meanwhile"]);
    assert!(space.api.list(&space.url("widgets")).is_empty() && before.get()["metadata"]["labels"].is_null());
}

/// Runs a search to its end.
fn search(space: &Space<'_>, guard: &str, script: &str) -> Ran {
    let file = space.cluster.scratch("guard.yaml");
    fs::write(&file, space.draft("StatusGuard", "it", &yaml(guard)).to_string()).unwrap();
    let plain = provoke(space, "--sample", &widget("it"), script);
    run(space.cluster.command(&["provoke", "-f"]).arg(file).args(plain.get_args().skip(1)))
}

#[test]
fn a_rule_that_cannot_be_judged_is_named() {
    let cluster = Cluster::start(Options::default());
    let space = cluster.space("unjudged");
    let script = format!(r#"{LISTS}; "$0" get widgets --watch"#);
    search(&space, "rules: [{name: done, afterJob: {path: /status/done}}]", &script)
        .says(2, &[r#"rule "done" is not judged"#]);
}

#[test]
fn a_delete_by_label_is_of_the_objects_with_that_label_and_no_other_is_put_back() {
    let cluster = Cluster::start(Options::default());
    let space = cluster.space("selector");
    space.config("other", "mode: a");
    // The delete that goes round the proxy stands for one by somebody else. The labels keep the run from ending before it.
    let script = format!(
        r#""$0" get widgets --watch -o name | while read -r _; do
          "$0" delete --raw "/api/v1/namespaces/$POD_NAMESPACE/configmaps?labelSelector=mine"
          {{ "$0" --kubeconfig {kubeconfig} -n "$POD_NAMESPACE" delete configmap other; touch {done}; }} &
          until [ -e {done} ]; do "$0" label --overwrite widget it n=$((n += 1)); done; done"#,
        kubeconfig = cluster.kubeconfig.display(),
        done = cluster.scratch("done").display()
    );
    assert!(first_log(&space, &script).contains("deleted"));
    assert!(space.api.list(&space.url("configmaps")).is_empty());
}

#[test]
fn a_claim_is_cleared_only_if_a_set_of_the_run_has_made_it() {
    let cluster = Cluster::start(Options::default());
    let space = cluster.space("claims");
    let set = space.cluster.scratch("set.yaml");
    let spec = "{selector: {matchLabels: {a: b}}, volumeClaimTemplates: [{metadata: {name: data}, spec: CLAIM}], \
                template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}";
    let spec = spec.replace("CLAIM", "{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}");
    fs::write(&set, format!("apiVersion: apps/v1\nkind: StatefulSet\nmetadata: {{name: db}}\nspec: {spec}")).unwrap();
    let go_on = space.cluster.scratch("go-on");
    // It keeps the run from ending until the claims are there.
    let script = format!(
        r#""$0" get widgets --watch -o name | while read -r _; do "$0" create -f {}
          until [ -e {} ]; do "$0" label --overwrite statefulset db n=$((n += 1)); done; done"#,
        set.display(),
        go_on.display()
    );
    let mut process = Process::start(&mut provoke(&space, "--sample", &widget("it"), &script), &cluster.scratch("log"));
    until("the set is there", || space.api.find(&space.object("statefulsets", "db").url).is_some());
    for name in ["data-db-0", "data-other-db-0"] {
        space.volume_claim(name, "{}").patch("metadata: {finalizers: null}").ok();
    }
    fs::write(go_on, "").unwrap();
    let is_there = |name| space.api.find(&space.object("persistentvolumeclaims", name).url).is_some();
    until("the set's claim is cleared", || !is_there("data-db-0"));
    process.signal("INT");
    eventually("it ends", || process.exited());
    assert!(is_there("data-other-db-0"));
}
