//! Records that have grown old.

use std::time::Duration;

use data_encoding::BASE64;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::harness::{Cluster, Object, Options, until};

/// No client can set a creation time, so this rewrites the record in etcd, as if it had lain there for eight days.
fn age(cluster: &Cluster, record: &Object) {
    fn move_back(value: &mut Value) {
        match value {
            Value::Object(map) => map.values_mut().for_each(move_back),
            Value::Array(list) => list.iter_mut().for_each(move_back),
            Value::String(text) => {
                if let Ok(time) = text.parse::<Timestamp>() {
                    *text = (time - Duration::from_hours(8 * 24)).to_string();
                }
            }
            _ => {}
        }
    }
    let mut stored = record.get();
    move_back(&mut stored);
    stored["metadata"].as_object_mut().unwrap().remove("resourceVersion");
    let namespace = stored["metadata"]["namespace"].as_str().unwrap();
    let key = format!("/registry/fencepost.dev/jobrecords/{namespace}/{}", record.name());
    let [key, value] = [key, stored.to_string()].map(|text| BASE64.encode(text.as_bytes()));
    cluster.plane().call_etcd("kv/put", &json!({"key": key, "value": value}));
}

#[test]
fn an_old_record_expires_unless_it_has_a_job_or_a_claim() {
    let cluster = Cluster::start(Options { controllers: true, ..Options::default() });
    let fencepost = cluster.run_local();
    let space = cluster.space("expiry");
    space.job_guard("{}");
    space.job_guard(
        "{priority: 1, objectSelector: {matchLabels: {once: 'yes'}}, runs: {repeat: Never}, task: {by: Name}}",
    );
    space.config("app", "mode: a");
    let [unused, in_use, claimed, recent] = [("unused", "no"), ("in-use", "no"), ("claimed", "yes"), ("recent", "no")]
        .map(|(name, once)| {
            let job = space.job(name, &format!("metadata: {{labels: {{once: '{once}'}}}}"));
            job.succeed().settles_as("Succeeded");
            job
        });
    for job in [&unused, &claimed, &recent] {
        space.api.delete(&job.url).ok();
    }

    // A controller that starts has not listed the Jobs yet.
    drop(fencepost);
    for job in [&unused, &in_use, &claimed] {
        age(&cluster, &job.record);
    }
    let fencepost = cluster.run_local();
    unused.record.gone();
    space.config("app", "mode: b");
    for job in [&in_use, &claimed, &recent] {
        job.up_to_date("False");
    }
    space.api.delete(&in_use.url).ok();
    in_use.record.gone();
    let expired = || fencepost.logs().iter().filter(|line| line["message"] == "the record expired").count();
    until("both are logged", || expired() == 2);
}
