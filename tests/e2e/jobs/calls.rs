//! How many calls Jobs cost the API server, by its audit log. Each test has a control plane of its own, with no Job
//! controller, and writes each Job's status as that would.

use serde_json::{Value, json};

use crate::{
    bench::{
        calls::{caused_by, so_far},
        jobs_at_scale::{add_succeeded_pods, audited, share_a_record},
        queue::Queue,
        subjects::{complete, job, job_space, start},
    },
    harness::{Cluster, JobHandle, Mishap, Options, Proxy, Space, until},
    process::network,
};

fn count(calls: &[String], kind: &str) -> usize {
    calls.iter().filter(|call| call.starts_with(kind)).count()
}

/// Creates a Job, and starts it once its record has it.
fn running(space: &Space<'_>, manifest: &Value) -> JobHandle {
    let job = space.handle(space.api.post(&space.url("jobs"), manifest).ok());
    job.record.when("has the Job", |record| !record["status"]["latest"].is_null());
    start(&space.api, &job);
    job
}

#[test]
fn jobs_that_only_wait_cost_nothing_when_a_task_is_handed_over() {
    let cluster = audited();
    let _fencepost = cluster.run_local();
    let mut queue = Queue::new(&cluster);
    queue.fill_history();
    queue.fill(25);
    let calls = caused_by(&cluster, || queue.hand_over());
    assert!(calls.len() <= 30, "{calls:#?}");

    // A running Job has no finalizer, so it is the waiting Jobs that find it gone.
    let deleted = queue.jobs.pop_front().unwrap();
    let calls = caused_by(&cluster, || {
        cluster.api.delete(&format!("{}?propagationPolicy=Background", deleted.url)).ok();
        queue.start_first();
    });
    deleted.recorded_as("Abandoned");
    assert!(calls.len() <= 30, "{calls:#?}");
}

#[test]
fn a_job_costs_only_the_calls_that_it_needs() {
    let cluster = audited();
    let _fencepost = cluster.run_local();
    let space = job_space(&cluster, "alone");
    space.job_guard("{}");
    // The first Job makes the controller read the three ConfigMaps, which it then follows by their watch.
    running(&space, &job("first"));
    let mut calls = caused_by(&cluster, || {
        let job = running(&space, &job("second"));
        complete(&space.api, &job);
        job.settles_as("Succeeded");
    });
    calls.sort();
    let needed = [
        ("create events: 201", 1),
        ("create jobrecords: 201", 1),
        // The webhook reads each for the stamp, and again for the verdict.
        ("get configmaps: 200", 6),
        // The webhook checks that the review is not forged.
        ("get jobs: 200", 1),
        // The Job gets the labels that name its UID, and later its outcome.
        ("patch jobs: 200", 2),
        // The record gets its newest Job, and later the outcome.
        ("update jobrecords status: 200", 2),
    ];
    assert_eq!(calls, needed.map(|(call, times)| vec![call; times]).concat());
}

#[test]
#[ignore = "on a busy machine the workers stop waiting for their turns: run `make test-limits`"]
fn jobs_that_share_a_record_do_not_race_for_it() {
    const JOBS: usize = 60;
    let cluster = audited();
    let _fencepost = cluster.run_local();
    let calls = share_a_record(&cluster, JOBS);
    assert!(calls.len() <= 20 * JOBS, "{} calls", calls.len());
    // Only while the record is new can a worker miss it in the cache.
    let lost = count(&calls, "update jobrecords status: 409");
    assert!(lost <= JOBS / 4, "{lost} writes to the record were lost");
}

#[test]
fn an_edited_config_map_is_read_once_whichever_keys_its_jobs_see() {
    let cluster = audited();
    let _fencepost = cluster.run_local();
    let space = job_space(&cluster, "edited");
    space.job_guard("superseded: {action: Report}");
    let jobs = (0..30).map(|index| {
        let mut manifest = job(&format!("job-{index}"));
        let key = json!({"name": "app", "key": (["host", "level", "workers"][index % 3])});
        let container = &mut manifest["spec"]["template"]["spec"]["containers"][0];
        container["envFrom"].as_array_mut().unwrap().retain(|source| source["configMapRef"]["name"] != "app");
        container["env"] = json!([{"name": "VALUE", "valueFrom": {"configMapKeyRef": key}}]);
        running(&space, &manifest)
    });
    let jobs: Vec<_> = jobs.collect();
    let is_affected = |index: usize| !index.is_multiple_of(3);
    let calls = caused_by(&cluster, || {
        space.config("app", "{host: db.example.com, level: debug, workers: '9'}");
        for (_, job) in jobs.iter().enumerate().filter(|(index, _)| is_affected(*index)) {
            job.marked();
        }
    });
    assert_eq!(count(&calls, "get configmaps"), 1, "{calls:#?}");
    for (index, job) in jobs.iter().enumerate() {
        let is_marked = !JobHandle::stamp(&job.get(), "superseded").is_null();
        let has_new_config = job.record.get()["status"]["configHash"] != *JobHandle::config_hash(&job.created);
        assert_eq!([is_marked, has_new_config], [is_affected(index); 2], "{}", job.name());
    }
}

#[test]
fn a_cached_digest_that_is_older_than_a_stamp_does_not_supersede_the_job() {
    let cluster = Cluster::start(Options::default());
    let proxy = Proxy::start(&cluster);
    let _processes = network::start(&cluster, &proxy, 1);
    let space = job_space(&cluster, "lagging");
    space.job_guard("{}");
    running(&space, &job("old"));
    // Only the watch on ConfigMaps stays down, so the controller keeps the digest that it read for the old Job.
    proxy.spoil(|_, target| target.starts_with("/api/v1/configmaps?").then_some(Mishap::Unanswered));
    proxy.cut_watches();
    space.config("app", "level: debug");

    let new = running(&space, &job("new"));
    assert_eq!(new.record.get()["status"]["configHash"], *JobHandle::config_hash(&new.created));
    complete(&space.api, &new);
    new.settles_as("Succeeded");
}

/// Lists the queries of Fencepost's lists of pods. The test's own lists are impersonated.
fn pod_lists(cluster: &Cluster) -> Vec<String> {
    let lists = cluster.plane().audit().into_iter().filter(|event| {
        event["verb"] == "list"
            && event["objectRef"]["resource"] == "pods"
            && event["user"]["username"] == "admin"
            && event["impersonatedUser"].is_null()
    });
    lists.map(|event| event["requestURI"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn the_next_job_asks_for_one_running_pod_and_finds_it_behind_many_that_have_ended() {
    let cluster = audited();
    let _fencepost = cluster.run_local();
    let mut queue = Queue::new(&cluster);
    add_succeeded_pods(&queue.space, &queue.jobs[0], 20);
    queue.fill(5);
    let ended = queue.jobs.pop_front().unwrap();
    let straggler = queue.space.create("pods", "straggler", &ended.created["spec"]["template"]);
    complete(&queue.space.api, &ended);
    until("the next Job has looked twice", || count(&so_far(&cluster, &[]), "list pods") >= 2);
    assert_eq!(queue.jobs[0].get()["spec"]["parallelism"], 0);

    straggler.patch("status: {phase: Failed}").ok();
    queue.start_first();
    let lists = pod_lists(&cluster);
    let asks_for_one = |query: &String| query.split('&').any(|parameter| parameter == "limit=1");
    assert_eq!(lists.iter().filter(|query| asks_for_one(query)).count(), lists.len(), "{lists:#?}");
}

#[test]
fn the_pods_of_a_large_job_are_counted_page_by_page() {
    const PODS: usize = 260;
    let cluster = audited();
    let _fencepost = cluster.run_local();
    let space = job_space(&cluster, "large");
    space.job_guard("superseded: {action: Delete}");
    let mut manifest = job("large");
    manifest["spec"]["completions"] = PODS.into();
    let job = running(&space, &manifest);
    add_succeeded_pods(&space, &job, PODS);
    space.config("app", "level: debug");
    // With too low a count the deletion would be in the foreground, and here no garbage collector would finish it.
    job.gone();
    let lists = pod_lists(&cluster);
    let pages = |later| lists.iter().filter(|it| it.contains("limit=250") && it.contains("continue=") == later).count();
    assert!(pages(false) > 0 && pages(true) == pages(false), "{lists:#?}");
}
