//! The hashes, as docs/hashes.md gives them.

use std::{collections::BTreeSet, ops::RangeInclusive};

use data_encoding::{BASE32_NOPAD, BASE64};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    chaos::history::{History, during},
    harness::items,
};

/// The config hashes that a reader of the ConfigMap `app`, and perhaps the Secret, can have got within `window`.
pub fn live(history: &History, namespace: &str, secrets: bool, window: &RangeInclusive<u64>) -> BTreeSet<String> {
    let versions = |resource| during(history.of(&format!("{resource}/{namespace}/app")), window.clone());
    let secret = |secret: &Value| {
        let key = decode(&history.of("secrets/fencepost-system/fencepost-key")[0].object["data"]["key"]);
        let token = String::from_utf8(decode(&secret["data"]["token"])).unwrap();
        let mac = Hmac::<Sha256>::new_from_slice(&key).unwrap();
        base32(
            &mac.chain_update(fields("v1/secret", &[namespace, "app", "token", "data", &token]))
                .finalize()
                .into_bytes(),
        )
    };
    let digests: Vec<_> =
        if secrets { versions("secrets").iter().map(|it| Some(secret(&it.object))).collect() } else { vec![None] };
    let maps = versions("configmaps").iter();
    maps.flat_map(|map| digests.iter().map(|secret| config(&map.object, secret.as_deref()))).collect()
}

pub fn config(map: &Value, secret_digest: Option<&str>) -> String {
    let digest = config_map(map);
    let mut sources = vec!["configmaps", "app", &digest];
    sources.extend(secret_digest.into_iter().flat_map(|digest| ["secrets", "app", digest]));
    format!("v1-{}", hash("v1/config", &sources))
}

pub fn config_map(map: &Value) -> String {
    hash("v1/configmap", &["mode", "data", map["data"]["mode"].as_str().unwrap_or_default()])
}

/// A plan's hash has the version of its workload's.
pub fn plan(config: &str, workload: &str) -> String {
    let version = workload.split('-').next().unwrap();
    format!("{version}-{}", hash(&format!("{version}/plan"), &[config, workload]))
}

/// Hashes a workload by `v2`. The Jobs of the run have no probes, resources or tolerations, and read none of their
/// labels, so all of the pod's spec counts, and nothing of its metadata does.
pub fn workload_v2(job: &Value) -> String {
    let mut spec = pick(&job["spec"], &["completionMode", "completions"]);
    spec["template"] = json!({"spec": job["spec"]["template"]["spec"]});
    format!("v2-{}", hash("v2/workload", &[&canonical(without_empty_fields(&json!({"spec": spec})))]))
}

/// Hashes a workload by `v1`. Of the fields that it lists, the Jobs of the run have only these.
pub fn workload_v1(job: &Value) -> String {
    let containers = items(&job["spec"]["template"]["spec"]["containers"]);
    let containers: Value = containers.iter().map(|container| pick(container, &["envFrom", "image"])).collect();
    let workload = json!({"completions": job["spec"]["completions"], "containers": containers, "initContainers": []});
    format!("v1-{}", hash("v1/workload", &[&canonical(workload)]))
}

fn pick(object: &Value, names: &[&str]) -> Value {
    names.iter().map(|name| (*name, object[name].clone())).collect()
}

fn without_empty_fields(value: &Value) -> Value {
    match value {
        Value::Array(list) => list.iter().map(without_empty_fields).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, value)| (name, without_empty_fields(value)))
            .filter(|(_, value)| ![Value::Null, json!({}), json!([])].contains(value))
            .collect(),
        scalar => scalar.clone(),
    }
}

fn canonical(mut value: Value) -> String {
    value.sort_all_objects();
    value.to_string()
}

fn hash(domain: &str, rest: &[&str]) -> String {
    base32(&Sha256::digest(fields(domain, rest)))
}

fn fields(domain: &str, rest: &[&str]) -> Vec<u8> {
    let field = |text: &str| [&(text.len() as u64).to_be_bytes(), text.as_bytes()].concat();
    [format!("fencepost/{domain}").as_str()].iter().chain(rest).flat_map(|text| field(text)).collect()
}

fn base32(bytes: &[u8]) -> String {
    BASE32_NOPAD.encode(bytes).to_lowercase()
}

fn decode(text: &Value) -> Vec<u8> {
    BASE64.decode(text.as_str().unwrap().as_bytes()).unwrap()
}
