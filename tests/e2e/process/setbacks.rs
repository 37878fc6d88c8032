//! The controller's work on one Job or record keeps failing.

use std::{
    sync::{Arc, Mutex},
    time::Instant,
};

use serde_json::{Value, json};

use super::network::start;
use crate::{
    commands::run,
    harness::{Cluster, JobHandle, Mishap, Object, Options, Proxy, Space, condition, race, until, yaml},
};

const ONCE: &str = "{runs: {repeat: Never}, task: {by: Name}}";
const READS_A_SECRET: &str =
    "spec: {template: {spec: {containers: [{name: a, image: a, envFrom: [{secretRef: {name: db}}]}]}}}";

fn guarded<'a>(cluster: &'a Cluster, name: &str, guard: &str) -> Space<'a> {
    let space = cluster.space(name);
    space.job_guard(guard);
    space.config("app", "mode: a");
    space
}

/// Allows no more of a resource. The status is written here, since the quota controller is slow to see a new CRD.
fn exhaust(space: &Space<'_>, resource: &str, counted_as: &str, probe: &Value) -> Object {
    let none = json!({format!("count/{counted_as}"): "0"});
    let quota = space.create("resourcequotas", "none", &json!({"spec": {"hard": none}}));
    quota.write(&json!({"status": {"hard": none, "used": none}})).ok();
    let url = format!("{}?dryRun=All", space.url(resource));
    until("the quota holds", || space.api.post(&url, probe).message().contains("exceeded quota"));
    quota
}

fn exhaust_records(space: &Space<'_>) -> Object {
    let probe = yaml("{apiVersion: fencepost.dev/v1alpha1, kind: JobRecord, metadata: {name: probe}, spec: {}}");
    exhaust(space, "jobrecords", "jobrecords.fencepost.dev", &probe)
}

#[track_caller]
fn says(job: &JobHandle, text: &str) -> Value {
    job.when(&format!("says {text:?}"), |job| {
        JobHandle::stamp(job, "error").as_str().is_some_and(|it| it.contains(text))
    })
}

#[test]
fn a_failing_job_backs_off_says_why_and_recovers() {
    let cluster = Cluster::start(Options::default());
    let proxy = Proxy::start(&cluster);
    let _processes = start(&cluster, &proxy, 1);
    let guards = [
        ("records", ONCE),
        ("pins", "config: {delivery: Pinned}"),
        ("secrets", "{config: {kinds: [Secret]}, runs: {repeat: Never}, task: {by: Name}}"),
    ];
    let spaces = guards.map(|(name, guard)| guarded(&cluster, name, guard));
    spaces[2].create("secrets", "db", &yaml("stringData: {password: hunter2}"));
    let quotas =
        [exhaust_records(&spaces[0]), exhaust(&spaces[1], "configmaps", "configmaps", &yaml("metadata: {name: a}"))];
    let calls = Arc::<Mutex<Vec<String>>>::default();
    let seen = calls.clone();
    proxy.spoil(move |_, target| {
        seen.lock().unwrap().push(target.to_owned());
        target.contains("/secrets/db").then_some(Mishap::Refused(403))
    });

    let jobs = race(3, |index| {
        let (patch, cause, calls_per_attempt) =
            [("{}", "quota", 1), ("{}", "quota", 3), (READS_A_SECRET, "cannot read secrets/db", 1)][index];
        let space = &spaces[index];
        let job = space.job("it", patch);
        assert!(!says(&job, cause).to_string().contains("hunter"));
        space.await_event("it", "Warning", &[cause]);

        let count = || calls.lock().unwrap().iter().filter(|target| target.contains(&space.name)).count();
        let started = Instant::now();
        let before = count();
        for edit in 0..60 {
            job.write(&json!({"metadata": {"labels": {"edit": edit.to_string()}}})).ok();
        }
        run(&mut cluster.command(&["explain", "job/it", "-n", &space.name])).says(1, &[cause]);
        run(&mut cluster.command(&["doctor"])).says(1, &[&format!("Job {}/it", space.name), cause]);
        // The pauses double from half a second. A slower machine only raises the bound.
        let made = count() - before;
        let seconds = usize::try_from(started.elapsed().as_secs()).unwrap();
        let attempts = 3 + (seconds + 1).ilog2() as usize + seconds / 45;
        assert!(made <= attempts * calls_per_attempt + 2, "{}: {made} calls in {seconds} s", space.name);
        job
    });

    proxy.heal();
    for quota in &quotas {
        cluster.api.delete(&quota.url).ok();
    }
    for job in &jobs {
        job.when("is released, and has no error", |job| {
            JobHandle::stamp(job, "released") == "true" && JobHandle::stamp(job, "error").is_null()
        });
    }
    run(&mut cluster.command(&["doctor"])).says(0, &[]);
}

#[test]
fn only_a_lasting_refusal_lets_a_job_go_unrecorded_and_only_if_no_promise_needs_it() {
    let cluster = Cluster::start(Options { controllers: true, ..Options::default() }).with_short_timings();
    let proxy = Proxy::start(&cluster);
    let _processes = start(&cluster, &proxy, 1);
    let full = guarded(&cluster, "full", "{runs: {repeat: Never}, task: {by: Name}, hold: {timeout: 1s}}");
    let spaces = [guarded(&cluster, "promised", ONCE), guarded(&cluster, "flaky", "{}")];
    exhaust_records(&full);
    let [promised, flaky] = spaces.each_ref().map(|space| space.job("it", "{}"));
    for job in [&promised, &flaky] {
        job.running(1);
        job.record.when("has the Job", |record| !record["status"]["latest"].is_null());
    }
    proxy.spoil(|method, target| {
        (method == "PUT").then(|| Mishap::Refused(if target.contains("/flaky-") { 500 } else { 403 }))
    });
    for job in [&promised, &flaky] {
        job.succeed().when("is complete", |job| !condition(job, "Complete").is_null());
        cluster.api.delete(&job.url).ok();
    }

    let [deleted, late] = ["deleted", "late"].map(|name| full.job(name, "{}"));
    cluster.api.delete(&deleted.url).ok();
    deleted.gone();
    full.await_event("deleted", "Warning", &["quota", "it was let go"]);
    late.when("has timed out", |job| condition(job, "Failed")["reason"] == "HeldTooLong");

    says(&promised, "The deletion waits, because the Job has run");
    says(&flaky, "injected 500");
    proxy.heal();
    for job in [&promised, &flaky] {
        job.recorded_as("Succeeded");
        job.gone();
    }
}

#[test]
fn a_record_of_a_later_release_is_reported_and_harms_no_other() {
    let cluster = Cluster::start(Options::default());
    let fencepost = cluster.run_local();
    let space = guarded(&cluster, "later", ONCE);
    let url = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/jobrecords.fencepost.dev";
    let mut versions = cluster.api.get(url)["spec"]["versions"].take();
    versions[0]["schema"] = yaml("openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}");
    cluster.api.merge(url, &json!({"spec": {"versions": versions}})).ok();
    let empty = yaml("{apiVersion: fencepost.dev/v1alpha1, kind: JobRecord, spec: {}}");
    let record = space.create("jobrecords", "later", &empty).by(&cluster.admin);
    until("the record is stored", || record.patch("status: {lastOutcome: Postponed}").is_ok());
    space.await_event("later", "Warning", &["cannot read"]);

    drop(fencepost);
    let _fencepost = cluster.run_local();
    cluster.await_webhook();
    space.job("other", "{}").when("is released", |job| JobHandle::stamp(job, "released") == "true");
    run(&mut cluster.command(&["doctor"])).says(1, &[&format!("JobRecord {}/later", space.name), "Postponed"]);
    run(&mut cluster.command(&["explain", "jobrecord/later", "-n", &space.name])).says(1, &["Postponed", "Install"]);
    assert_eq!(record.status(), json!({"lastOutcome": "Postponed"}));
}
