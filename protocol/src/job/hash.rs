//! The `v1` hashes. They are stored, so nothing here may change: docs/hashes.md gives the format and its vectors.

use std::collections::BTreeMap;

use hmac::{Hmac, KeyInit};
use k8s_openapi::{
    ByteString,
    api::core::v1::{ConfigMap, Secret},
};
use sha2::{
    Sha256,
    digest::{FixedOutput, Update},
};

use super::{Wait, Wanted};
use crate::api::{Plan, Source, SourceId, SourceKind};

const VERSION: &str = "v1-";
/// The key ID of a Secret that was read while there was no key.
const NO_KEY: &str = "none";

/// Feeds length-prefixed fields to a hash, so that no two sequences of fields look alike.
struct Fields<H>(H);

impl<H: Update + FixedOutput> Fields<H> {
    fn new(hash: H, domain: &str) -> Self {
        Self(hash).field(format!("fencepost/v1/{domain}"))
    }

    fn field(mut self, bytes: impl AsRef<[u8]>) -> Self {
        let bytes = bytes.as_ref();
        self.0.update(&(bytes.len() as u64).to_be_bytes());
        self.0.update(bytes);
        self
    }

    fn entries(self, content: &Content) -> Self {
        content.0.iter().fold(self, |fields, (key, entry)| match entry {
            Entry::Data(value) => fields.field(key).field("data").field(value),
            Entry::BinaryData(value) => fields.field(key).field("binaryData").field(value),
        })
    }

    fn finish(self) -> String {
        data_encoding::BASE32_NOPAD.encode(&self.0.finalize_fixed()).to_ascii_lowercase()
    }
}

/// The SHA-256 of some fields, as 52 base32 characters.
pub(crate) fn digest<T: AsRef<[u8]>>(domain: &str, fields: impl IntoIterator<Item = T>) -> String {
    fields.into_iter().fold(Fields::new(Sha256::default(), domain), Fields::field).finish()
}

pub(crate) fn versioned<T: AsRef<[u8]>>(domain: &str, fields: impl IntoIterator<Item = T>) -> String {
    VERSION.to_owned() + &digest(domain, fields)
}

/// The install's HMAC key. Without it, a hash of a Secret could be checked against guesses. It has no `Debug`.
pub struct HashKey(Hmac<Sha256>);

impl HashKey {
    /// The field of the key's Secret that holds it.
    pub const FIELD: &str = "key";
    pub const LENGTH: usize = 32;

    /// `None` if the Secret holds no key of at least [`Self::LENGTH`] bytes.
    pub fn from_secret(secret: &Secret) -> Option<Self> {
        let key = secret.data.as_ref()?.get(Self::FIELD).filter(|key| key.0.len() >= Self::LENGTH)?;
        Hmac::new_from_slice(&key.0).ok().map(Self)
    }

    fn id(&self) -> String {
        format!("{:.10}", Fields::new(self.0.clone(), "key-id").finish())
    }
}

/// The keys and values of a ConfigMap or a Secret. It has no `Debug`.
#[derive(Clone, Default, PartialEq)]
pub struct Content(BTreeMap<String, Entry>);

#[derive(Clone, PartialEq)]
enum Entry {
    Data(Vec<u8>),
    BinaryData(Vec<u8>),
}

impl From<ConfigMap> for Content {
    fn from(map: ConfigMap) -> Self {
        let data = map.data.into_iter().flatten().map(|(key, value)| (key, Entry::Data(value.into_bytes())));
        let binary = map.binary_data.into_iter().flatten().map(|(key, value)| (key, Entry::BinaryData(value.0)));
        Self(data.chain(binary).collect())
    }
}

impl From<Secret> for Content {
    fn from(secret: Secret) -> Self {
        Self(secret.data.into_iter().flatten().map(|(key, value)| (key, Entry::Data(value.0))).collect())
    }
}

impl Content {
    pub(crate) fn visible(mut self, wanted: &Wanted) -> Self {
        self.0.retain(|key, _| wanted.keys.as_ref().is_none_or(|keys| keys.contains(key)));
        self
    }

    pub(crate) fn digest(&self) -> String {
        Fields::new(Sha256::default(), "configmap").entries(self).finish()
    }

    pub(crate) fn into_config_map(self) -> ConfigMap {
        let mut map = ConfigMap::default();
        for (key, entry) in self.0 {
            match entry {
                Entry::Data(value) => {
                    drop(map.data.get_or_insert_default().insert(key, String::from_utf8_lossy(&value).into_owned()));
                }
                Entry::BinaryData(value) => {
                    drop(map.binary_data.get_or_insert_default().insert(key, ByteString(value)));
                }
            }
        }
        map
    }
}

/// What a read of some sources found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Reading {
    pub sources: Vec<Source>,
    /// The first thing without which a Job on these sources should not start.
    pub(crate) lacking: Option<Wait>,
}

impl From<Vec<Source>> for Reading {
    fn from(sources: Vec<Source>) -> Self {
        Self { sources, lacking: None }
    }
}

impl Reading {
    /// Each wanted source comes with its content, or `None` if it does not exist.
    pub fn new<'a>(
        namespace: &str,
        key: Option<&HashKey>,
        found: impl IntoIterator<Item = (&'a Wanted, Option<Content>)>,
    ) -> Self {
        let mut reading = Self::default();
        for (wanted, content) in found {
            let id = wanted.id.clone();
            let secret = id.kind == SourceKind::Secret;
            let complete = |keys: &std::collections::BTreeSet<String>| {
                content.as_ref().is_some_and(|content| keys.iter().all(|key| content.0.contains_key(key)))
            };
            if secret && key.is_none() {
                reading.lacking.get_or_insert(Wait::HashKey);
            } else if !wanted.required.as_ref().is_none_or(complete) {
                reading.lacking.get_or_insert_with(|| Wait::Source(id.to_string()));
            }
            let digest = content.map(|content| content.visible(wanted)).and_then(|content| match (secret, key) {
                (false, _) => Some(content.digest()),
                (true, key) => Some(
                    Fields::new(key?.0.clone(), "secret").field(namespace).field(&id.name).entries(&content).finish(),
                ),
            });
            let key_id = secret.then(|| key.map_or(NO_KEY.to_owned(), HashKey::id));
            reading.sources.push(Source { id, keys: wanted.keys.clone(), digest, key_id });
        }
        reading
    }
}

/// How the config of a plan compares with another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Drift {
    None,
    /// These sources are known to differ.
    Changed(Vec<SourceId>),
    /// No source is known to differ, but this one is gone.
    Deleted(SourceId),
    /// No source is known to differ, but some were hashed with another key or by another version.
    Incomparable,
}

impl Plan {
    pub(crate) fn new(workload_hash: &str, sources: &[Source]) -> Self {
        let config_hash = config_hash(sources);
        let plan_hash = versioned("plan", [&config_hash, workload_hash]);
        Self { plan_hash, config_hash, workload_hash: workload_hash.to_owned(), sources: sources.to_vec() }
    }

    pub(crate) fn has_known_version(&self) -> bool {
        self.config_hash.starts_with(VERSION) && self.plan_hash.starts_with(VERSION)
    }

    /// Compares this plan's config with `now`.
    pub fn drift(&self, now: &[Source]) -> Drift {
        if !self.has_known_version() {
            return Drift::Incomparable;
        }
        let mut before: BTreeMap<_, _> = self.sources.iter().map(|source| (&source.id, source)).collect();
        let (mut changed, mut doubt) = (Vec::new(), None);
        for source in now {
            match before.remove(&source.id) {
                Some(was) if was.digest.is_none() && source.digest.is_none() && was.key_id == source.key_id => {}
                Some(was) if was.key_id != source.key_id => doubt = doubt.or(Some(Drift::Incomparable)),
                Some(was) if was.digest == source.digest => {}
                Some(_) if source.digest.is_none() => doubt = Some(Drift::Deleted(source.id.clone())),
                _ => changed.push(source.id.clone()),
            }
        }
        changed.extend(before.into_keys().cloned());
        match doubt {
            Some(doubt) if changed.is_empty() => doubt,
            None if changed.is_empty() && self.config_hash == config_hash(now) => Drift::None,
            _ => Drift::Changed(changed),
        }
    }
}

fn config_hash(sources: &[Source]) -> String {
    let fields = sources
        .iter()
        .flat_map(|source| [source.id.kind.resource(), &source.id.name, source.digest.as_deref().unwrap_or_default()]);
    versioned("config", fields)
}

/// Names sources for a message.
pub(crate) fn list(ids: &[SourceId]) -> String {
    let names: Vec<_> = ids.iter().take(5).map(SourceId::to_string).collect();
    match ids.len() - names.len() {
        _ if ids.is_empty() => "its config".to_owned(),
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::job::{sources, testing::yaml, workload};

    fn key(byte: u8) -> HashKey {
        let data = Some([(HashKey::FIELD.to_owned(), ByteString(vec![byte; 32]))].into());
        HashKey::from_secret(&Secret { data, ..Secret::default() }).unwrap()
    }

    /// Hashes a Job's spec on `objects`, a map from `configmaps/NAME` or `secrets/NAME` to the object.
    fn plan(spec: &Value, objects: &Value, key: &HashKey) -> Plan {
        let wanted = sources::of_job(&Value::Null, &spec["template"]["spec"]).unwrap();
        let content = |wanted: &Wanted| {
            let object = objects.get(wanted.id.to_string())?.clone();
            Some(match wanted.id.kind {
                SourceKind::ConfigMap => serde_json::from_value::<ConfigMap>(object).unwrap().into(),
                SourceKind::Secret => serde_json::from_value::<Secret>(object).unwrap().into(),
            })
        };
        Plan::new(
            &workload::hash(spec),
            &Reading::new("demo", Some(key), wanted.iter().map(|wanted| (wanted, content(wanted)))).sources,
        )
    }

    #[test]
    fn the_vectors_hold() {
        let vectors = yaml(include_str!("../../fixtures/hash-vectors.yaml"));
        for vector in vectors.as_array().unwrap() {
            let plan = plan(&vector["spec"], &vector["objects"], &key(1));
            let expected = ["configHash", "workloadHash", "planHash"].map(|field| vector[field].as_str().unwrap());
            assert_eq!([&plan.config_hash, &plan.workload_hash, &plan.plan_hash], expected, "{}", vector["name"]);
        }
    }

    fn two_sources(objects: &str, key_byte: u8) -> Plan {
        let spec = yaml("template: {spec: {volumes: [{configMap: {name: a}}, {secret: {secretName: b}}]}}");
        plan(&spec, &yaml(objects), &key(key_byte))
    }

    #[test]
    fn no_two_configs_that_a_pod_can_tell_apart_share_a_hash() {
        let configs = [
            "{}",
            "configmaps/a: {}",
            "configmaps/a: {data: {k: ''}}",
            "configmaps/a: {data: {k: ab}}",
            "configmaps/a: {data: {ka: b}}",
            "configmaps/a: {binaryData: {k: YWI=}}",
            "secrets/b: {data: {k: YWI=}}",
        ];
        let hashes: std::collections::BTreeSet<_> =
            configs.iter().map(|config| two_sources(config, 1).config_hash).collect();
        assert_eq!(hashes.len(), configs.len());
        assert_eq!(
            two_sources("configmaps/a: {metadata: {labels: {a: b}}, immutable: true}", 1),
            two_sources(configs[1], 1)
        );
    }

    #[test]
    fn a_known_change_outweighs_what_cannot_be_verified() {
        let both = "{configmaps/a: {}, secrets/b: {}}";
        let drift = |objects, key| two_sources(both, 1).drift(&two_sources(objects, key).sources);
        let a = SourceId { kind: SourceKind::ConfigMap, name: "a".into() };
        assert_eq!(drift(both, 1), Drift::None);
        assert_eq!(drift(both, 2), Drift::Incomparable);
        assert_eq!(drift("secrets/b: {}", 1), Drift::Deleted(a.clone()));
        assert_eq!(drift("configmaps/a: {data: {k: v}}", 2), Drift::Changed(vec![a]));
    }
}
