//! The evidence in a guard's status, and its copy for Policy Reporter.

use serde_json::{Value, json};

use crate::{
    harness::{Cluster, Direct, Options, Protocol, eventually, items, race, yaml},
    status::LATCH,
};

#[test]
fn writes_are_counted_across_two_replicas_and_a_restart_without_filling_the_log() {
    let cluster = Cluster::start(Options { audit: true, ..Options::default() }).with_short_timings();
    let [webhook, controller] = cluster.install_by_url();
    let first = cluster.spawn_all(&webhook);
    let _controller = cluster.spawn_all(&controller).ready();
    let mut first = first.ready();
    let space = cluster.space("counts");
    cluster.await_webhook();
    let guard =
        space.status_guard("{mode: Warn, rules: [{name: kept, freeze: {path: /status/shards/*, allow: [Add]}}]}");
    let shards = |value: usize| json!({"status": {"shards": {"a": value, "b": value, "c": value}}});
    let it = space.widget("it", "{}");
    it.write(&shards(0)).ok();

    // The API server calls again for each racer that loses, and each write breaks the rule three times.
    race(4, |racer| (1..=25).for_each(|index| drop(it.write(&shards(racer * 100 + index)).warned("kept"))));
    space.api.merge(&format!("{}?dryRun=All", it.status_url), &shards(1000)).warned("kept");
    assert!(first.metric("fencepost_reviews_total", r#"route="status""#) > 100);
    assert_eq!(first.metric("fencepost_violating_writes_total", "kept"), 100);
    assert!(first.logs().iter().filter(|line| line["message"] == "violation").count() <= 25);

    guard.when("has its first counts", |it| it["status"]["violations"] != 0);

    // The API server knows one address, so the second replica gets its reviews directly.
    let address = cluster.reserve_address();
    let started = k8s_openapi::jiff::Timestamp::now();
    let elsewhere = |text: &str| text.replace(&webhook[3], &address);
    let mut second = cluster.spawn_all(&webhook.iter().map(|word| elsewhere(word)).collect::<Vec<_>>()).ready();
    cluster.await_new_urls(started);
    let configuration =
        || cluster.api.get("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/fencepost");
    let registered = configuration();
    let audited_before = cluster.plane().audit().len();
    let mut entry = cluster.entries("validating").pop().unwrap();
    entry["clientConfig"]["url"] = elsewhere(entry["clientConfig"]["url"].as_str().unwrap()).into();
    let mut direct = Direct::connect(&entry, Protocol::Http1);
    for index in 1..=20 {
        direct.send(Direct::review(&space.name, &shards(0), &shards(index)).to_string()).ok();
    }
    drop(direct);
    guard.when("has the counts of both replicas", |it| it["status"]["violations"] == 120);

    it.write(&shards(2000)).warned("kept");
    for replica in [&mut first, &mut second] {
        replica.process.signal("TERM");
        eventually("it has drained", || replica.process.exited());
    }
    let rule = guard.status()["rules"][0].take();
    assert_eq!(
        (&rule["violations"], &rule["writers"][0]),
        (&json!(121), &json!({"name": "tester", "violations": 101}))
    );

    let calls = cluster.plane().audit().split_off(audited_before);
    let count = |verb: &str, resource: &str| {
        calls.iter().filter(|call| call["verb"] == verb && call["objectRef"]["resource"] == resource).count()
    };
    // Each pass of registration reads this configuration. A late one may still follow from the new URLs.
    let writes = count("patch", "statusguards");
    let passes = count("get", "mutatingwebhookconfigurations");
    assert!(writes <= 12 && passes <= 1, "{writes} writes, {passes} passes");
    assert_eq!(configuration(), registered);
}

#[test]
fn a_repaired_write_counts_once_whether_or_not_any_of_it_lands() {
    let cluster = Cluster::start(Options::default());
    let fencepost = cluster.run_local();
    let space = cluster.space("repairs");
    space.status_guard("rules: [{name: kept, freeze: {path: /status/hash, allow: [Add]}, action: Repair}]");
    let it = space.widget("it", "hash: a");
    let repaired = |step: usize| drop(it.write(&json!({"status": {"hash": "b", "step": step}})).warned("repaired"));
    race(4, |racer| (0..10).for_each(|index| repaired(racer * 10 + index)));
    (0..10).for_each(|_| drop(it.patch("status: {hash: b}").warned("repaired")));
    let counted = fencepost.metric("fencepost_violating_writes_total", "kept");
    assert!((50..=55).contains(&counted), "{counted}");
}

#[test]
fn samples_are_published_as_a_cluster_report_and_hold_no_secret() {
    let cluster = Cluster::start(Options::default()).with_short_timings();
    let [webhook, mut controller] = cluster.install_by_url();
    controller.push("--open-reports".to_owned());
    let webhook = cluster.spawn_all(&webhook);
    let _controller = cluster.spawn_all(&controller).ready();
    let _webhook = webhook.ready();
    let space = cluster.space("reports");
    cluster.await_webhook();
    let secrets =
        space.status_guard("{mode: Warn, target: {resource: secrets}, rules: [{name: kept, freeze: {path: /data}}]}");
    space
        .create("secrets", "key", &yaml("data: {key: b2xkLXZhbHVl}"))
        .patch("data: {key: bmV3LXZhbHVl}")
        .warned("kept");
    let guard = secrets.when("has a sample", |it| it["status"]["violations"] == 1);

    // The CRD comes after the first finding.
    let crd = "
metadata: {name: clusterreports.openreports.io}
spec:
  group: openreports.io
  scope: Cluster
  names: {kind: ClusterReport, plural: clusterreports}
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]";
    cluster.api.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &yaml(crd)).ok();
    let report_on = |guard: &str| {
        let url = format!("/apis/openreports.io/v1alpha1/clusterreports/fencepost-statusguard-{guard}");
        eventually("the report is published", || cluster.api.find(&url))
    };
    let report = report_on(secrets.name());
    let [result] = items(&report["results"]) else { panic!("{report}") };
    assert_eq!([&result["rule"], &result["result"], &result["resources"][0]["name"]], ["kept", "warn", "key"]);
    assert_eq!(report["metadata"]["ownerReferences"][0]["uid"], guard["metadata"]["uid"]);
    assert!(!Value::from([guard, report]).to_string().contains("XZhbHVl"));

    let latch = space.status_guard(LATCH);
    space.widget("it", "phase: Done").patch("status: {phase: New}").refused("Conflict", "latch");
    assert_eq!(report_on(latch.name())["summary"]["fail"], 1);
}

#[test]
fn the_controller_writes_its_counts_as_it_exits() {
    let cluster = Cluster::start(Options { controllers: true, ..Options::default() });
    let [webhook, controller] = cluster.install_by_url();
    let mut controller = cluster.spawn_all(&controller).ready();
    let _webhook = cluster.spawn_all(&webhook).ready();
    cluster.await_webhook();
    let space = cluster.space("last-counts");
    let guard = space.job_guard("{}");
    let supersede = |name: &str| {
        space.config("app", "mode: a");
        let job = space.job(name, "{}");
        job.running(1);
        space.config("app", "mode: b");
        job.marked();
        job.succeed().settles_as("Superseded");
    };
    supersede("first");
    guard.when("has the first count", |guard| guard["status"]["violations"] == 1);
    supersede("second");
    controller.process.signal("TERM");
    crate::harness::until("the controller has exited", || controller.process.exited().is_some());
    assert_eq!(guard.status()["violations"], 2);
}
