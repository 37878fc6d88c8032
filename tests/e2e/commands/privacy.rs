//! A text in an object goes to its writer, and to nobody else.

use std::{fs, thread};

use serde_json::{Value, json};

use super::run;
use crate::{
    bench::{calls::caused_by, jobs_at_scale::audited},
    harness::{Api, Cluster, Options, Process, Space, eventually, items, until, yaml},
};

const MARKED: &str = "plum-7431";
const API: &str = "/apis/fencepost.dev/v1alpha1";

const STATUS_RULES: &str = "rules:
- {name: freeze, freeze: {path: '/status/byUser/*'}}
- {name: enum, freeze: {path: /status/size}}
- {name: monotonic, monotonic: {path: '/status/items/(key)/count'}}
- {name: transitions, transitions: {path: /status/phase, terminal: [plum-done]}}
- {name: require, require: {path: /status/copy, operator: Equals, valueFrom: {path: /spec/password}}}
- {name: generation, generation: {path: '/status/items/(key)/generation'}}
- {name: fence, fence: {}}
- {name: leader, leader: {lease: {namespace: default, name: none}}, when: [{users: [operator]}]}";
const CLAIM: &str = "rules: [{name: claim, claim: {path: /status/used, approved: /spec/password}}]";
const QUIET: &str = "rules: [{name: quiet, quiet: {paths: [/status/note]}}]";
const CONFIG_MAP: &str = "target: {resource: configmaps}\nrules: [{name: data, freeze: {path: '/data/*'}}]";
const CHILD_RULES: &str = "rules:
- {name: keep, keep: {}}
- {name: unique, unique: {by: [/data/password]}}
- {name: owner, needsOwner: {}}
- {name: forbid, forbid: {}, when: [{path: /spec/password, of: Owner, operator: Exists}]}";

fn status(number: u8, size: &str, phase: &str) -> Value {
    let text = format!("{MARKED}-{number}");
    let item = json!({"key": MARKED, "count": 9 - number, "generation": 1 + number});
    json!({"byUser": {MARKED: text}, "size": size, "items": [item], "phase": phase, "copy": text, "note": text})
}

/// Breaks every kind of rule, and gives what the writer was told.
fn break_rules(space: &Space<'_>) -> String {
    let it = space.create("widgets", "it", &json!({"spec": {"password": format!("{MARKED}-0")}}));
    it.write(&json!({"status": status(0, "Small", "plum-done")})).ok();
    space.config("app", &format!("password: {MARKED}"));
    let warn = |spec: &str| space.submit("StatusGuard", &yaml(&format!("mode: Warn\n{spec}")));
    let children = space.submit("ChildGuard", &yaml(&format!("mode: Warn\n{CHILD_RULES}")));
    let claim = space.submit("StatusGuard", &yaml(CLAIM));
    space.in_force(&[warn(STATUS_RULES), warn(QUIET), warn(CONFIG_MAP), children, claim]);

    let operator = space.api.as_user("operator").in_pod("operator-0");
    let it = it.by(&operator);
    let metadata = json!({"annotations": {"fencepost.dev/read-from": MARKED}});
    let mut replies = vec![
        it.write(&json!({"metadata": metadata, "status": status(1, "Large", MARKED)})),
        it.write(&json!({"status": {"note": MARKED}})),
        it.write(&json!({"status": {"used": format!("{MARKED}-other")}})),
        space.object("configmaps", "app").by(&operator).patch(&format!("data: {{password: {MARKED}-new}}")),
    ];
    let mut gone = it.reference();
    gone["name"] = "gone".into();
    for (name, owner) in [("a", it.reference()), ("b", it.reference()), ("c", gone)] {
        let child = json!({"metadata": {"name": name, "ownerReferences": [owner]}, "data": {"password": MARKED}});
        replies.push(operator.post(&space.url("configmaps"), &child));
    }
    replies.push(operator.delete(&space.object("configmaps", "a").url));
    replies.iter().flat_map(|reply| reply.warnings.iter().map(String::as_str).chain([reply.message()])).collect()
}

fn supersede_a_job(space: &Space<'_>) {
    space.job_guard("{runs: {repeat: UntilSuccess}, task: {by: Name}}");
    let env = json!([{"name": "PASSWORD", "value": MARKED}]);
    let container =
        json!({"name": "work", "image": "work:1", "env": env, "envFrom": [{"configMapRef": {"name": "app"}}]});
    let job = space.job("work", &json!({"spec": {"template": {"spec": {"containers": [container]}}}}).to_string());
    job.running(1);
    space.config("app", &format!("password: {MARKED}-newer"));
    job.marked();
    job.succeed().settles_as("Superseded");
}

fn provoke(space: &Space<'_>) -> Value {
    let recording = space.cluster.scratch("recording.jsonl");
    let (mut run, kubeconfig) = super::provoke::start(space, &["--record", recording.to_str().unwrap()]);
    let widget = space.create("widgets", "provoked", &json!({"spec": {"password": MARKED}}));
    let operator = widget.by(&Api::connect(&kubeconfig));
    operator.patch("status: {phase: first}").ok();
    until("provoke watches Widgets", || fs::read_to_string(&recording).unwrap().contains("first"));
    widget.patch(&format!("spec: {{password: {MARKED}-rotated}}")).ok();
    until("provoke has seen the edit", || fs::read_to_string(&recording).unwrap().contains("rotated"));
    operator.patch(&format!("{{metadata: {{generation: 1}}, status: {{phase: {MARKED}}}}}")).ok();
    json!([run.interrupt(1), run.process.log()])
}

#[test]
fn a_marked_value_is_in_no_event_guard_record_report_metric_log_or_timeline() {
    let cluster = Cluster::start(Options { controllers: true, audit: true, ..Options::default() });
    let open =
        |properties| json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties});
    let schema = open(json!({"status": open(json!({"size": {"type": "string", "enum": ["Small", "Large"]}}))}));
    cluster.define(
        "Widget",
        "example.com",
        &json!([{"subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema}}]),
    );
    let fencepost = cluster.run_local();
    let space = cluster.space("privacy");
    let timeline = provoke(&cluster.space("provoked")).to_string();
    assert!(timeline.contains("/spec/password from <"), "{timeline}");

    let guard = cluster.scratch("guard.json");
    let recording = cluster.scratch("audit.jsonl");
    fs::write(&guard, space.draft("StatusGuard", "audited", &yaml(STATUS_RULES)).to_string()).unwrap();
    let [guard, recording] = [&guard, &recording].map(|path| path.to_str().unwrap());
    let mut audit = cluster.command(&["audit", "widgets", "-n", &space.name, "-f", guard, "--record", recording]);
    let audit = Process::start(&mut audit, &cluster.scratch("audit.log"));
    space.widget("probe", "{}");
    until("audit watches", || fs::read_to_string(recording).is_ok_and(|text| text.contains("probe")));

    let told = break_rules(&space);
    assert!(told.contains(&format!("{MARKED}-0")) && told.contains(&format!("{MARKED}-1")), "{told}");
    supersede_a_job(&space);
    let guards = eventually("every rule has a sample", || {
        let guards = ["statusguards", "childguards"].map(|kind| cluster.api.list(&format!("{API}/{kind}"))).concat();
        let has_samples = |guard: &Value| items(&guard["status"]["rules"]).iter().all(|it| it["samples"].is_array());
        guards.iter().all(has_samples).then_some(guards)
    });
    space.await_event("it", "Warning", &[r#"/status/size (stored "Small", sent "Large")"#]);
    space.await_event("it", "Warning", &[r#"/status/phase (stored "plum-done", sent <"#]);
    until("audit has seen the write", || audit.log().contains("/status/phase"));

    let printed = |arguments: &[&str]| run(&mut cluster.command(arguments)).text;
    let name =
        |guard: &Value| format!("{}/{}", guard["kind"].as_str().unwrap(), guard["metadata"]["name"].as_str().unwrap());
    let explained: String = guards.iter().map(|guard| printed(&["explain", &name(guard).to_lowercase()])).collect();
    let annotations: Vec<_> = cluster.plane().audit().iter_mut().map(|event| event["annotations"].take()).collect();
    let list = |path: &str| json!(cluster.api.list(path)).to_string();
    for (what, text, shows) in [
        ("the Events", list("/api/v1/events"), "Superseded"),
        ("the guards", json!(guards).to_string(), "/status/byUser/<"),
        ("the JobGuard", list(&format!("{API}/jobguards")), "JobGuard"),
        ("the records", list(&format!("{API}/jobrecords")), "PASSWORD"),
        ("the metrics", fencepost.probe("/metrics").unwrap(), "transitions"),
        ("the log", fencepost.process.log(), "/status/byUser/<"),
        ("the audit log's annotations", json!(annotations).to_string(), "/status/byUser/<"),
        ("report", printed(&["report", "-o", "json"]), "/status/byUser/<"),
        ("explain", explained, "transitions"),
        ("explain of the Job", printed(&["explain", "job/work", "-n", &space.name]), "Superseded"),
        ("audit", audit.log(), "/status/byUser/<"),
        ("check --replay", printed(&["check", "-f", guard, "--replay", recording]), "/status/byUser/<"),
        ("provoke", timeline, "stale"),
    ] {
        assert!(text.contains(shows), "{what} lacks {shows:?}: {text}");
        assert!(!text.contains(MARKED), "the value is in {what}: {text}");
    }
    for arguments in [&["report", "--show-values"][..], &["check", "-f", guard, "--replay", recording, "--show-values"]]
    {
        assert!(printed(arguments).contains(&format!("{MARKED}-1")), "{arguments:?}");
    }
}

#[test]
fn violations_that_come_at_once_share_one_read_of_the_enums() {
    let cluster = audited();
    let _fencepost = cluster.run_local();
    let space = cluster.space("burst");
    let widgets: Vec<_> = (0..20).map(|number| space.widget(&format!("it-{number}"), "{phase: Done}")).collect();
    space.status_guard("rules: [{name: done, transitions: {path: /status/phase, terminal: [Done]}}]");
    let calls = caused_by(&cluster, || {
        thread::scope(|scope| {
            for widget in &widgets {
                scope.spawn(|| assert!(widget.patch("status: {phase: Running}").is_denied_with("done")));
            }
        });
    });
    let reads = calls.iter().filter(|call| call.starts_with("get customresourcedefinitions"));
    assert_eq!(reads.count(), 1, "{calls:#?}");
}
