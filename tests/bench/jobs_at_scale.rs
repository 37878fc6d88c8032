//! What Jobs cost as they pile up: in a queue, on one record, on one ConfigMap, or behind many pods.
//!
//! The tests in `jobs/calls.rs` run the same work at smaller sizes, and assert the counts.

use serde_json::{Value, json};

use super::{
    calls,
    jobs::start_all,
    measure::{heading, in_parallel, peak_memory},
    queue::Queue,
    subjects::{SOURCES, complete, job, job_space, start},
};
use crate::harness::{Cluster, JobHandle, Options, Space, condition, until};

const HANDOVERS: u16 = 3;
const SHARING: u16 = 300;
const RECORDS: usize = 1000;
const PODS: usize = 5000;
const BEHIND_PODS: usize = 20;

pub fn audited() -> Cluster {
    Cluster::start(Options { audit: true, ..Options::default() })
}

#[test]
#[ignore = "a benchmark: run `make bench`"]
fn handover() {
    heading("Handing a task to the next Job");
    let cluster = audited();
    let _fencepost = cluster.run_local();
    let mut queue = Queue::new(&cluster);
    queue.fill_history();
    for waiting in [10, 100] {
        let mut all = Vec::new();
        for _ in 0..HANDOVERS {
            queue.fill(waiting);
            all.extend(calls::caused_by(&cluster, || queue.hand_over()));
        }
        calls::print(
            &format!("API calls from one Job's success to the next's start, with {waiting} waiting"),
            &all,
            HANDOVERS,
        );
    }
}

#[test]
#[ignore = "a benchmark: run `make bench`"]
fn shared_record() {
    heading("Jobs that share a record");
    let cluster = audited();
    let _fencepost = cluster.run_local();
    let all = share_a_record(&cluster, SHARING.into());
    calls::print(&format!("API calls for each of {SHARING} Jobs, from create to settled"), &all, SHARING);
}

/// Lists the calls that `jobs` Jobs of one task cause, from their creation until they are settled.
pub fn share_a_record(cluster: &Cluster, jobs: usize) -> Vec<String> {
    let space = job_space(cluster, "shared");
    space.job_guard("task: {by: Labels, labels: [task]}");
    let name = |index| format!("job-{index}");
    let all = calls::caused_by(cluster, || {
        in_parallel(jobs, |index| {
            let mut job = job(&name(index));
            job["metadata"]["labels"] = json!({"task": "it"});
            start(&space.api, &space.handle(space.api.post(&space.url("jobs"), &job).ok()));
        });
        in_parallel(jobs, |index| complete(&space.api, &space.object("jobs", &name(index))));
        for index in 0..jobs {
            space.handle(space.object("jobs", &name(index)).get()).settles_as("Succeeded");
        }
    });
    assert_eq!(space.api.list(&space.url("jobrecords")).len(), 1);
    all
}

#[test]
#[ignore = "a benchmark: run `make bench`"]
fn config_edit() {
    heading("One edit of a ConfigMap");
    let cluster = audited();
    let _fencepost = cluster.run_local();
    let space = job_space(&cluster, "edited");
    // Under `Fail`, the controller would go on asking for the pods of the Jobs that still run.
    space.job_guard("superseded: {action: Report}");
    start_all(&space, RECORDS);
    // Every tenth Job is left running, so that the edit supersedes it.
    in_parallel(RECORDS, |index| {
        if index % 10 != 0 {
            let job = space.handle(space.object("jobs", &format!("job-{index}")).get());
            complete(&space.api, &job);
            job.settles_as("Succeeded");
        }
    });
    let count = |resource, holds: &dyn Fn(&Value) -> bool| {
        space.api.list(&space.url(resource)).into_iter().filter(|object| holds(object)).count()
    };
    let before = space.object("jobrecords", "job-0").get()["status"]["configHash"].take();
    let all = calls::caused_by(&cluster, || {
        space.config(SOURCES[0], "level: debug");
        until("every record and running Job shows the edit", || {
            count("jobrecords", &|record| record["status"]["configHash"] != before) == RECORDS
                && count("jobs", &|job| !JobHandle::stamp(job, "superseded").is_null()) == RECORDS / 10
        });
    });
    let owed = count("jobrecords", &|record| condition(record, "UpToDate")["reason"] == "ConfigChanged");
    assert_eq!(owed, RECORDS - RECORDS / 10);
    calls::print(&format!("API calls with {RECORDS} records, a tenth of whose Jobs still run"), &all, 1);
}

#[test]
#[ignore = "a benchmark: run `make bench`"]
fn many_pods() {
    heading("The controller's memory when a large Job ends");
    let cluster = Cluster::start(Options::default());
    let [webhook, controller] = cluster.install_by_url().map(|arguments| cluster.spawn_all(&arguments));
    let _webhook = webhook.ready();
    let controller = controller.ready();
    cluster.await_webhook();
    let mut queue = Queue::new(&cluster);
    println!("idle, with one running Job: {}", peak_memory(&controller.process));

    add_succeeded_pods(&queue.space, &queue.jobs[0], PODS);
    queue.fill(BEHIND_PODS);
    queue.hand_over();
    println!("after a Job of {PODS} pods has ended, with {BEHIND_PODS} waiting: {}", peak_memory(&controller.process));
}

/// Gives a Job pods that have succeeded, as the Job controller and a kubelet would.
pub fn add_succeeded_pods(space: &Space, job: &JobHandle, count: usize) {
    space.create("serviceaccounts", "default", &json!({}));
    in_parallel(count, |index| {
        let pod = space.create("pods", &format!("pod-{index}"), &job.created["spec"]["template"]);
        pod.patch("status: {phase: Succeeded}").ok();
    });
    assert_eq!(job.pods().len(), count);
}
