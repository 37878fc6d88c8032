//! Lets unit tests state guards and Jobs in a line of YAML.

#![allow(missing_docs, clippy::missing_panics_doc, clippy::unwrap_used, reason = "only tests use it")]

use k8s_openapi::{
    ByteString,
    api::core::v1::{ConfigMap, Secret},
    jiff::Timestamp,
};
use serde_json::{Value, json};

use super::{
    Content, Facts, FieldKey, Guard, HashKey, Job, Need, Outcome, Pods, Reading, Wanted,
    admit::{self, Admitted, Stop},
    plan::Plan,
    record::{
        Record,
        spec::{JobRef, Run},
    },
    spec::JobGuard,
};
use crate::guard::Problem;

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

pub fn compile(name: &str, spec: &str) -> Result<Guard, Vec<Problem>> {
    let mut defaults = json!({"mode": "Enforce", "objectSelector": {}});
    json_patch::merge(&mut defaults, &yaml(spec));
    Guard::compile(&JobGuard::new(name, serde_json::from_value(defaults).unwrap()))
}

pub fn day(day: i64) -> Timestamp {
    Timestamp::from_second(day * 86_400).unwrap()
}

pub fn run(name: &str, outcome: Outcome, ended: i64) -> Run {
    let job = JobRef { job_name: name.into(), job_uid: name.into(), stamped_at: day(0) };
    Run::new(job, &Plan { plan_hash: name.into(), ..Plan::default() }, outcome, day(ended))
}

pub fn patched(object: &Value, patch: &str) -> Value {
    let mut object = object.clone();
    json_patch::merge(&mut object, &yaml(patch));
    object
}

/// Writes the spec of a guard with these fields in `runs`.
pub fn runs(fields: &str) -> String {
    format!("{{runs: {{{fields}}}, task: {{by: Labels, labels: [task]}}}}")
}

/// Makes a Job of the task `it`, as its author sends it. It reads the ConfigMap `app`.
pub fn sent(name: &str, patch: &str) -> Value {
    let container = json!({"name": "main", "image": "app:1", "envFrom": [{"configMapRef": {"name": "app"}}]});
    let job = json!({
        "metadata": {"name": name, "uid": name, "labels": {"task": "it"}},
        "spec": {
            "parallelism": 1,
            "completions": 1,
            "backoffLimit": 0,
            "suspend": false,
            "template": {"spec": {"restartPolicy": "Never", "containers": [container]}},
        },
    });
    patched(&job, patch)
}

/// Makes a ConfigMap whose one key has this value.
pub fn content(value: &str) -> Content {
    ConfigMap { data: Some([("mode".to_owned(), value.to_owned())].into()), ..ConfigMap::default() }.into()
}

/// Reads sources that each have this value, or are all missing.
pub fn reading(wanted: &[Wanted], value: Option<&str>) -> Reading {
    wanted.iter().map(|wanted| Reading::new("shop", None, wanted, value.map(content).as_ref())).collect()
}

pub fn hash_key(byte: u8) -> HashKey {
    let data = Some([(HashKey::FIELD.to_owned(), ByteString(vec![byte; HashKey::LENGTH]))].into());
    HashKey::from_secret(&Secret { data, ..Secret::default() }).unwrap()
}

pub fn field_key(namespace: &str) -> FieldKey {
    hash_key(1).for_fields(namespace)
}

/// Gives the facts of a task with this record, in a namespace with no pod and no other Job.
pub fn facts(record: &Record) -> Facts {
    Facts {
        record: Some(Some(record.clone())),
        pods: Some(Pods::default()),
        open_jobs: Some(Vec::new()),
        orphaned_records: Some(Vec::new()),
        field_key: Some(Some(field_key("shop"))),
        ..Facts::default()
    }
}

/// Creates a Job on `day(0)`, while its sources have the value `config`.
pub fn create(guard: &str, sent: &Value, record: &Record, config: Option<&str>) -> Result<Admitted, Stop> {
    let guard = compile("guard", guard).unwrap();
    let mut facts = facts(record);
    loop {
        match admit::create(&guard, sent, &facts, day(0)) {
            Err(Stop::Need(Need::Config(wanted))) => facts.config = Some(reading(&wanted, config)),
            Err(Stop::Need(Need::HelmRevisions(query))) => drop(facts.helm_revisions.insert(query, Vec::new())),
            other => return other,
        }
    }
}

/// Gives a task's first Job as it is stored, on the config `a`.
pub fn stored(guard: &str, name: &str, patch: &str) -> Value {
    create(guard, &sent(name, patch), &Record::default(), Some("a")).unwrap().object
}

/// Reads the same Job. All are created at the same time, so their names give their order.
pub fn job(guard: &str, name: &str, patch: &str) -> Job {
    Job::read(&stored(guard, name, patch)).unwrap()
}

/// Makes the record of a task in which each of these Jobs has had the claim, and has ended so unless it is `None`.
pub fn record_after(jobs: &[(&Job, Option<Outcome>)]) -> Record {
    let mut record = Record::default();
    for (job, outcome) in jobs {
        let key = field_key("shop");
        record.status.set_latest(job, &job.stamp.plan.sources.clone().into(), Some(&key));
        record.status.grant(job, 0, Some(&key));
        if let Some(outcome) = *outcome {
            record.status.add_run(Run::new(job.reference(), &job.stamp.plan, outcome, day(0)), 10);
        }
    }
    record.status.derive(day(0));
    record
}
