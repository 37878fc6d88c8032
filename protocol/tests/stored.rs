//! What a release has stored must open whole in every later one. The fixtures were read from a cluster, except for the
//! key, which is that of the hash vectors. Add a folder for a release that stores something new; never edit one.
#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

use fencepost_protocol::{
    api::{JobGuard, JobRecord, Outcome, StatusGuard, decode},
    job::{
        self, Drift, Facts, HashKey, Job, Reading,
        record::{self, Upkeep},
    },
    names, status,
};
use k8s_openapi::{
    api::core::v1::{ConfigMap, Secret},
    jiff::Timestamp,
};
use serde_json::{Value, from_value, json};

fn fixture(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(format!("{}/fixtures/v0.1/{name}.json", env!("CARGO_MANIFEST_DIR"))).unwrap())
        .unwrap()
}

/// Asserts that `written` holds all that `stored` does.
#[track_caller]
fn assert_whole(stored: &Value, written: &Value) {
    let mut both = written.clone();
    json_patch::merge(&mut both, stored);
    assert_eq!(both, *written);
}

fn reading(job: &Job) -> Reading {
    let map: ConfigMap = from_value(fixture("config-map")).unwrap();
    Reading::new("firmware", None, [(&job.stamped_sources()[0], Some(map.into()))])
}

#[test]
fn guards_compile_and_lose_nothing() {
    let (status, jobs) = (fixture("status-guard"), fixture("job-guard"));
    status::Guard::compile(&decode::<StatusGuard>(&status).unwrap()).unwrap();
    job::Guard::compile(&decode::<JobGuard>(&jobs).unwrap()).unwrap();
    assert_whole(&status, &json!(from_value::<StatusGuard>(status.clone()).unwrap()));
    assert_whole(&jobs, &json!(from_value::<JobGuard>(jobs.clone()).unwrap()));
}

#[test]
fn a_stamp_reads_writes_back_and_still_matches_its_config() {
    let stored = fixture("job");
    let job = Job::read(&stored).unwrap();
    let mut restamped = stored.clone();
    json_patch::merge(&mut restamped, &job.stamp.patch());
    assert_eq!((restamped, job.stamp.outcome), (stored, Some(Outcome::Succeeded)));
    assert_eq!(job.stamp.plan.drift(&reading(&job).sources), Drift::None);
}

#[test]
fn a_record_loses_nothing_and_needs_no_change() {
    let stored = fixture("record");
    let record: JobRecord = from_value(stored.clone()).unwrap();
    assert_whole(&stored, &json!(record));
    let facts = Facts { config: Some(reading(&Job::read(&fixture("job")).unwrap())), ..Facts::default() };
    assert_eq!(record::upkeep(&record.status.unwrap(), None, &facts, Timestamp::MAX), Ok(Upkeep::Rest(None)));
}

#[test]
fn the_key_is_found_where_it_was_put() {
    let secret: Secret = from_value(fixture("key-secret")).unwrap();
    assert!(HashKey::from_secret(&secret).is_some());
    assert_eq!(secret.metadata.name.as_deref(), Some(names::KEY_SECRET));
}
