//! Lets unit tests state guards and Jobs in a line of YAML.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Guard,
    outcome::Outcome,
    record::spec::{JobRef, Run},
    spec::JobGuard,
};
use crate::guard::Problem;

pub(crate) fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

pub(crate) fn compile(name: &str, spec: &str) -> Result<Guard, Vec<Problem>> {
    let mut defaults = json!({"mode": "Enforce", "objectSelector": {}});
    json_patch::merge(&mut defaults, &yaml(spec));
    Guard::compile(&JobGuard::new(name, serde_json::from_value(defaults).unwrap()))
}

pub(crate) fn day(day: i64) -> Timestamp {
    Timestamp::from_second(day * 86_400).unwrap()
}

pub(crate) fn run(name: &str, outcome: Outcome, ended: i64) -> Run {
    let job = JobRef { job_name: name.into(), job_uid: name.into(), stamped_at: day(0) };
    Run { job, plan_hash: name.into(), outcome, repeats: None, time: day(ended) }
}
