//! Writes of the controller that lose a race are counted by cause, and are not failures.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use crate::harness::{Cluster, Fencepost, Mishap, Options, Proxy, eventually, until};

/// Starts a webhook, and a controller that reaches the API server through `proxy`.
fn start(cluster: &Cluster, proxy: &Proxy) -> [Fencepost; 2] {
    let [webhook, mut controller] = cluster.install_by_url();
    controller.push(format!("--kubeconfig={}", proxy.kubeconfig.display()));
    let processes = [cluster.spawn_all(&controller).ready(), cluster.spawn_all(&webhook).ready()];
    cluster.await_webhook();
    processes
}

fn conflicts(controller: &Fencepost, in_loop: &str) -> u64 {
    controller.metric("fencepost_controller_lost_writes_total", &format!(r#"loop="{in_loop}",cause="Conflict""#))
}

fn failures(controller: &Fencepost, in_loop: &str) -> u64 {
    controller.metric("fencepost_controller_failures_total", &format!(r#"loop="{in_loop}""#))
}

/// Answers the next call with this method, and with `path` in its URL, with 409.
fn conflict_once(proxy: &Proxy, method: &'static str, path: &'static str) {
    let mut mishap = Some(Mishap::Refused(409));
    proxy.spoil(move |called, target| mishap.take_if(|_| called == method && target.contains(path)));
}

#[test]
fn each_loop_counts_a_conflict_as_a_lost_write_and_then_finishes_its_work() {
    let cluster = Cluster::start(Options { controllers: true, ..Options::default() });
    let proxy = Proxy::start(&cluster);
    let [controller, _webhook] = start(&cluster, &proxy);
    let space = cluster.space("lost");

    let before = conflicts(&controller, "guards");
    conflict_once(&proxy, "PATCH", "webhookconfigurations");
    space.job_guard("{}");
    assert!(conflicts(&controller, "guards") > before);
    assert_eq!(failures(&controller, "guards"), 0);

    space.config("app", "mode: a");
    conflict_once(&proxy, "PUT", "/jobrecords/");
    let job = space.job("job", "{}");
    job.succeed().settles_as("Succeeded");
    job.up_to_date("True");
    assert!(conflicts(&controller, "jobs") > 0);
    assert_eq!(failures(&controller, "jobs"), 0);
    let line =
        eventually("the outcome is logged", || controller.logs().into_iter().find(|it| it["message"] == "recorded"));
    assert_eq!([&line["job"], &line["span"]["name"], &line["span"]["job"]], ["job", "reconcile_job", "job"]);

    // A real conflict: the record is edited while the controller retries a write to it from a stale cache.
    let refusals = Arc::new(AtomicU64::new(0));
    let refused = refusals.clone();
    proxy.spoil(move |method, _| {
        if method != "PUT" {
            return None;
        }
        refused.fetch_add(1, Relaxed);
        Some(Mishap::Refused(500))
    });
    space.config("app", "mode: b");
    until("the write has failed", || failures(&controller, "records") > 0);
    proxy.stall_watches();
    job.record.patch("metadata: {labels: {edited: 'yes'}}").ok();
    let before = conflicts(&controller, "records");
    proxy.spoil(|_, _| None);
    until("the write is lost", || conflicts(&controller, "records") > before);
    proxy.heal();
    job.up_to_date("False");
    assert_eq!(failures(&controller, "records") + failures(&controller, "jobs"), refusals.load(Relaxed));
}
