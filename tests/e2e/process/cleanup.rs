//! `fencepost cleanup` with Fencepost down, and the metrics that the alerts and the dashboard rely on.

use serde_json::Value;

use crate::{
    harness::{Cluster, Options, condition, programs::output, repository, until},
    status::LATCH,
};

#[test]
fn cleanup_unregisters_drops_finalizers_and_releases_nothing() {
    let cluster = Cluster::start(Options::default());
    let fencepost = cluster.run_local();
    let space = cluster.space("cleanup");
    space.status_guard(LATCH);
    space.job_guard("{runs: {approval: Manual}, task: {by: Name}}");
    space.config("app", "mode: a");
    let it = space.widget("it", "phase: Done");
    let held = space.job("held", "{}");
    let deleted = space.job("deleted", "{}");
    held.up_to_date("False");
    drop(fencepost);
    space.api.delete(&deleted.url).ok();
    deleted.get();
    it.refuses("InternalError", "failed calling webhook", |it| it.patch("status: {phase: New}"));

    let said = output(&mut cluster.command(&["cleanup"]));
    assert!(
        said.contains(&format!("Job {}/held stays held: delete it, or set spec.parallelism to 1", space.name))
            && !said.contains("deleted stays"),
        "{said}"
    );
    deleted.gone();
    until("the write lands", || it.patch("status: {phase: New}").is_ok());
    assert_eq!(
        (&held.get()["spec"]["parallelism"], &held.get()["metadata"]["finalizers"]),
        (&Value::from(0), &Value::Null)
    );
    held.record.get();

    assert!(output(&mut cluster.command(&["cleanup", "--purge"])).contains("childguards.fencepost.dev"));
    held.record.gone();
    assert_eq!(cluster.api.list("/api/v1/namespaces/fencepost-system/secrets"), [Value::Null; 0]);
}

#[test]
fn after_the_glass_is_broken_guards_say_so_and_recover_with_the_configuration() {
    let cluster = Cluster::start(Options::default());
    let _fencepost = cluster.run_local();
    let space = cluster.space("break-glass");
    let guard = space.status_guard(LATCH);
    let it = space.widget("it", "phase: Done");
    let configurations = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    cluster.api.delete(&format!("{configurations}/fencepost")).ok();
    guard.when("says why", |guard| condition(guard, "Ready")["reason"] == "ConfigurationMissing");
    cluster.api.post(configurations, &serde_json::json!({"metadata": {"name": "fencepost"}})).ok();
    guard.when("is Ready", |guard| condition(guard, "Ready")["status"] == "True");
    cluster.await_configurations();
    it.refuses("Conflict", "latch", |it| it.patch("status: {phase: New}"));
}

#[test]
fn every_metric_in_the_alerts_and_the_dashboard_is_served() {
    let cluster = Cluster::start(Options::default());
    let fencepost = cluster.run_local();
    let space = cluster.space("metrics");
    space.status_guard(LATCH);
    space.job_guard("{}");
    space.widget("it", "phase: Done").patch("status: {phase: New}").refused("Conflict", "latch");
    space.job("held", "{}");
    space.api.delete(&space.job("abandoned", "{}").url).ok();

    let text = ["alerts.yaml", "dashboard.json"]
        .map(|file| std::fs::read_to_string(repository("manifests/chart/files").join(file)).unwrap())
        .concat();
    let used: Vec<_> = text
        .split(|c: char| !c.is_ascii_lowercase() && c != '_')
        .filter(|word| word.starts_with("fencepost_"))
        .collect();
    assert!(used.len() >= 16);
    until("each has a series", || {
        let served = fencepost.probe("/metrics").unwrap();
        used.iter().all(|name| served.lines().any(|line| line.split(['{', ' ']).next() == Some(name)))
    });
    until("one Job is held", || fencepost.metric("fencepost_held_jobs", r#"waiting_for="configmaps""#) == 1);
}
