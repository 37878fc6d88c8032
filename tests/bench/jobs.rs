//! What a JobGuard costs. There is no Job controller here: the benchmarks write each Job's status as it would.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    thread::sleep,
    time::{Duration, Instant},
};

use super::{
    calls,
    measure::{Samples, heading, in_parallel, interleave, timed},
    subjects::{SOURCES, complete, job, job_space, start},
};
use crate::harness::{Cluster, JobHandle, Options, Space, items, until};

const CREATES: usize = 300;
const JOBS: u16 = 1000;
const IDLE: Duration = Duration::from_secs(10);

#[test]
#[ignore = "a benchmark: run `make bench`"]
fn create() {
    heading("Job create, with three ConfigMaps");
    let cluster = Cluster::start(Options { durable: true, ..Options::default() });
    let _fencepost = cluster.run_local();
    let spaces = ["unguarded", "guarded"].map(|name| job_space(&cluster, name));
    spaces[1].job_guard("{}");
    let mut count = 0;
    let [unguarded, guarded] = interleave(CREATES, |arm| {
        count += 1;
        let space = &spaces[arm];
        let job = job(&format!("job-{count}"));
        let (took, reply) = timed(|| cluster.admin.post(&space.url("jobs"), &job));
        let job = space.handle(reply.ok());
        let sources = JobHandle::stamp(&job.created, "sources").as_str().unwrap_or_default();
        assert_eq!(SOURCES.map(|source| sources.contains(source)), [arm == 1; 3]);
        // The controller's work on this Job must not fall into the next sample.
        if arm == 1 {
            job.record.when("has the Job", |record| !record["status"]["latest"].is_null());
        }
        took
    });
    println!("unguarded {unguarded}\nguarded   {guarded}  {:.2}x", guarded.median() / unguarded.median());
}

#[test]
#[ignore = "a benchmark: run `make bench`"]
fn record() {
    heading("From a Job's Complete to its record");
    let cluster = Cluster::start(Options { durable: true, audit: true, ..Options::default() });
    let _fencepost = cluster.run_local();
    let space = job_space(&cluster, "guarded");
    let unguarded = job_space(&cluster, "unguarded");
    space.job_guard("{}");
    let yardstick = unguarded.job("yardstick", "{}");
    let calls_so_far = || calls::so_far(&cluster, &[&unguarded.name]);
    let before = calls_so_far().len();

    let recorded = Arc::<Mutex<HashMap<String, Instant>>>::default();
    let sink = recorded.clone();
    let waiter = std::thread::current();
    let _watch = cluster.api.watch(&space.url("jobrecords"), move |event| {
        if items(&event["object"]["status"]["history"]).iter().any(|run| run["outcome"] == "Succeeded") {
            let name = event["object"]["metadata"]["name"].as_str().unwrap();
            sink.lock().unwrap().entry(name.to_owned()).or_insert_with(Instant::now);
            waiter.unpark();
        }
    });
    start_all(&space, JOBS.into());

    let mut writes = Samples::default();
    let mut delays = Samples::default();
    for index in 0..JOBS {
        let change = serde_json::json!({"status": {"active": index + 1}});
        let (took, reply) = timed(|| cluster.admin.merge(&yardstick.status_url, &change));
        reply.ok();
        writes.0.push(took);

        let name = format!("job-{index}");
        complete(&space.api, &space.object("jobs", &name));
        let completed = Instant::now();
        std::thread::park_timeout(Duration::from_secs(1));
        until("the Job is recorded", || recorded.lock().unwrap().contains_key(&name));
        delays.0.push(recorded.lock().unwrap()[&name].saturating_duration_since(completed));
        space.handle(space.object("jobs", &name).get()).settles_as("Succeeded");
    }
    println!("one API write       {writes}");
    println!("Complete to record  {delays}  p99 is {:.1}x the median write", delays.percentile(99) / writes.median());

    sleep(Duration::from_secs(1));
    let busy = calls_so_far();
    calls::print(&format!("API calls for each of {JOBS} Jobs, from create to settled"), &busy[before..], JOBS);
    sleep(IDLE);
    assert_eq!(calls_so_far()[busy.len()..], [""; 0], "calls while idle");
    println!("API calls in {IDLE:?} of idleness: 0");
}

/// Creates and starts the Jobs `job-0` and so on, and waits until each has a record.
pub fn start_all(space: &Space, count: usize) {
    in_parallel(count, |index| {
        let job = space.handle(space.api.post(&space.url("jobs"), &job(&format!("job-{index}"))).ok());
        start(&space.api, &job);
        job.record.when("has the Job", |record| !record["status"]["latest"].is_null());
    });
}
