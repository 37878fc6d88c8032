//! The peak resident memory of the webhook, of the controller and of `audit`, each in a process of its own.

use serde_json::{Value, json};

use super::{
    jobs::start_all,
    measure::{flood, heading, in_parallel, peak_memory},
    subjects::{RULES, Subject, job_space},
};
use crate::harness::{Cluster, Options, Process, condition, until};

const GUARDS: usize = 100;
const RECORDS: usize = 1000;
const BYSTANDERS: usize = 10_000;

#[test]
#[ignore = "a benchmark: run `make bench`"]
fn webhook() {
    heading("The webhook's memory");
    let cluster = Cluster::start(Options::default());
    let [webhook, controller] = cluster.install_by_url();
    let webhook = cluster.spawn_all(&webhook);
    let space = cluster.space("bench");
    let subject = Subject::new(&space, "Reviewed");
    let first = cluster.spawn_all(&controller).ready();
    let webhook = webhook.ready();
    cluster.await_webhook();
    println!("with no guard: {}", peak_memory(&webhook.process));

    let _controller = subject.many_guards(&space, RULES, GUARDS, first, &controller);
    let entries = subject.entries(&cluster, "validating");
    assert_eq!(entries.len(), GUARDS);

    let review = subject.review(&space);
    flood(&entries.iter().collect::<Vec<_>>(), &review, 500);
    subject.try_stale().refused("Conflict", "not-older");
    println!("with {GUARDS} guards, and 500 reviews on a connection for each: {}", peak_memory(&webhook.process));
}

#[test]
#[ignore = "a benchmark: run `make bench`"]
fn controller() {
    heading("The controller's memory");
    let cluster = Cluster::start(Options::default());
    let [webhook, arguments] = cluster.install_by_url();
    let webhook = cluster.spawn_all(&webhook);
    let controller = cluster.spawn_all(&arguments).ready();
    let _webhook = webhook.ready();
    cluster.await_webhook();
    let space = job_space(&cluster, "guarded");
    let bystanders = cluster.space("bystanders");
    space.job_guard("config: {kinds: [ConfigMap, Secret]}");
    println!("with no Job: {}", peak_memory(&controller.process));

    // The controller watches Secrets only once a Job reads one.
    let secret = space.create("secrets", "key", &json!({"stringData": {"key": "1"}}));
    let reader = "spec: {template: {spec: {volumes: [{name: key, secret: {secretName: key}}]}}}";
    let reader = space.job("reader", reader);
    start_all(&space, RECORDS - 1);
    in_parallel(BYSTANDERS, |index| {
        for (resource, field) in [("configmaps", "data"), ("secrets", "stringData")] {
            let object = json!({"metadata": {"name": format!("other-{index}")}, field: {"key": "x".repeat(1000)}});
            cluster.admin.post(&bystanders.url(resource), &object).ok();
        }
    });
    let follows = |value: &str| {
        let plan = |record: &Value| record["status"]["planHash"].clone();
        let before = plan(&reader.record.when("has a plan", |record| !condition(record, "UpToDate").is_null()));
        secret.write(&json!({"stringData": {"key": value}})).ok();
        reader.record.when("shows the new Secret", |record| plan(record) != before);
    };
    follows("2");
    assert_eq!(space.api.list(&space.url("jobrecords")).len(), RECORDS);
    println!(
        "with {RECORDS} Jobs and their records, {BYSTANDERS} ConfigMaps and as many Secrets: {}",
        peak_memory(&controller.process)
    );

    drop(controller);
    let controller = cluster.spawn_all(&arguments).ready();
    follows("3");
    follows("4");
    println!("after a restart among them: {}", peak_memory(&controller.process));
}

#[test]
#[ignore = "a benchmark: run `make bench`"]
fn audit() {
    const PODS: usize = 5000;
    heading("The memory of audit");
    let cluster = Cluster::start(Options::default());
    let space = cluster.space("pods");
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}});
    space.api.apply(&space.object("serviceaccounts", "default").url, "test", &account).ok();
    let env: Vec<_> = (0..20).map(|index| json!({"name": format!("SETTING_{index}"), "value": "value"})).collect();
    let spec = json!({"containers": [{"name": "main", "image": "example.com/app:1", "env": env}]});
    in_parallel(PODS, |index| {
        space.api.post(&space.url("pods"), &json!({"metadata": {"name": format!("pod-{index}")}, "spec": spec})).ok();
    });
    let bytes = space.api.get(&space.url("pods")).to_string().len();
    let audit = Process::start(&mut cluster.command(&["audit", "pods", "-n", &space.name]), &cluster.scratch("log"));
    until("it has listed them", || audit.log().contains(&format!("Watching {PODS} pods")));
    println!("{PODS} pods, with {bytes} bytes of JSON: {}", peak_memory(&audit));
}
