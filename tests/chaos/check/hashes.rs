//! The hashes, as docs/hashes.md gives them.

use std::{collections::BTreeSet, ops::RangeInclusive};

use data_encoding::{BASE32_NOPAD, BASE64};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::chaos::history::{History, during};

/// The config hashes that a reader of the ConfigMap `app`, and perhaps the Secret, can have got within `window`.
pub fn live(history: &History, namespace: &str, secrets: bool, window: &RangeInclusive<u64>) -> BTreeSet<String> {
    let versions = |resource| during(history.of(&format!("{resource}/{namespace}/app")), window.clone());
    let secret = |secret: &Value| {
        let key = decode(&history.of("secrets/fencepost-system/fencepost-key")[0].object["data"]["key"]);
        let token = String::from_utf8(decode(&secret["data"]["token"])).unwrap();
        let mac = Hmac::<Sha256>::new_from_slice(&key).unwrap();
        base32(
            &mac.chain_update(fields("secret", &[namespace, "app", "token", "data", &token])).finalize().into_bytes(),
        )
    };
    let digests: Vec<_> =
        if secrets { versions("secrets").iter().map(|it| Some(secret(&it.object))).collect() } else { vec![None] };
    let maps = versions("configmaps").iter();
    maps.flat_map(|map| digests.iter().map(|secret| config(&map.object, secret.as_deref()))).collect()
}

pub fn config(map: &Value, secret_digest: Option<&str>) -> String {
    let digest = hash("configmap", &["mode", "data", map["data"]["mode"].as_str().unwrap_or_default()]);
    let mut sources = vec!["configmaps", "app", &digest];
    sources.extend(secret_digest.into_iter().flat_map(|digest| ["secrets", "app", digest]));
    format!("v1-{}", hash("config", &sources))
}

pub fn plan(config: &str, workload: &str) -> String {
    format!("v1-{}", hash("plan", &[config, workload]))
}

fn hash(domain: &str, rest: &[&str]) -> String {
    base32(&Sha256::digest(fields(domain, rest)))
}

fn fields(domain: &str, rest: &[&str]) -> Vec<u8> {
    let field = |text: &str| [&(text.len() as u64).to_be_bytes(), text.as_bytes()].concat();
    [format!("fencepost/v1/{domain}").as_str()].iter().chain(rest).flat_map(|text| field(text)).collect()
}

fn base32(bytes: &[u8]) -> String {
    BASE32_NOPAD.encode(bytes).to_lowercase()
}

fn decode(text: &Value) -> Vec<u8> {
    BASE64.decode(text.as_str().unwrap().as_bytes()).unwrap()
}
