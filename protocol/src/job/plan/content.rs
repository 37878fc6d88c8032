//! What a ConfigMap or Secret holds, and the digest of the keys that a Job can see.

use std::collections::BTreeMap;

use k8s_openapi::{
    ByteString,
    api::core::v1::{ConfigMap, Secret},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use sha2::{
    Sha256,
    digest::{FixedOutput, Update},
};

use super::{
    Source,
    digest::{Fields, HashKey},
};
use crate::{
    guard::SourceKind,
    job::{Wait, Wanted},
};

/// The key ID of a Secret that was read while there was no key.
const NO_KEY: &str = "none";
const HOOK_ANNOTATIONS: [&str; 2] = ["helm.sh/hook", "argocd.argoproj.io/hook"];

/// The keys and values of a ConfigMap or a Secret. It has no `Debug`, so that no value can reach a log.
#[derive(Clone, Default, PartialEq)]
pub struct Content {
    entries: BTreeMap<String, DataValue>,
    /// The object's UID. A hook has none here, since its tool creates it anew for each deploy.
    lasting_uid: Option<String>,
}

fn lasting_uid(metadata: ObjectMeta) -> Option<String> {
    let is_hook = metadata.annotations.iter().flatten().any(|(key, _)| HOOK_ANNOTATIONS.contains(&key.as_str()));
    metadata.uid.filter(|_| !is_hook)
}

#[derive(Clone, PartialEq)]
enum DataValue {
    Data(Vec<u8>),
    BinaryData(Vec<u8>),
}

impl From<ConfigMap> for Content {
    fn from(map: ConfigMap) -> Self {
        let data = map.data.into_iter().flatten().map(|(key, value)| (key, DataValue::Data(value.into_bytes())));
        let binary = map.binary_data.into_iter().flatten().map(|(key, value)| (key, DataValue::BinaryData(value.0)));
        Self { entries: data.chain(binary).collect(), lasting_uid: lasting_uid(map.metadata) }
    }
}

impl From<Secret> for Content {
    fn from(secret: Secret) -> Self {
        let entries = secret.data.into_iter().flatten().map(|(key, value)| (key, DataValue::Data(value.0))).collect();
        Self { entries, lasting_uid: lasting_uid(secret.metadata) }
    }
}

impl Content {
    pub(crate) fn visible(mut self, wanted: &Wanted) -> Self {
        self.entries.retain(|key, _| wanted.counts(key));
        self
    }

    pub(crate) fn digest(&self) -> String {
        self.digest_of(|_| true)
    }

    fn digest_of(&self, counts: impl Fn(&str) -> bool) -> String {
        Fields::new(Sha256::default(), "configmap").entries(self, counts).finish()
    }

    pub(crate) fn into_config_map(self) -> ConfigMap {
        let mut map = ConfigMap::default();
        for (key, entry) in self.entries {
            match entry {
                DataValue::Data(value) => {
                    map.data.get_or_insert_default().insert(key, String::from_utf8_lossy(&value).into_owned());
                }
                DataValue::BinaryData(value) => {
                    map.binary_data.get_or_insert_default().insert(key, ByteString(value));
                }
            }
        }
        map
    }
}

/// What a read of some sources found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Reading {
    /// Each source, with the digest that it had.
    pub sources: Vec<Source>,
    /// The first thing that a pod on these sources needs and that is missing.
    pub(crate) lacking: Option<Wait>,
    /// The UID of each source that exists and is no hook.
    pub(crate) uids: BTreeMap<String, String>,
}

impl From<Vec<Source>> for Reading {
    fn from(sources: Vec<Source>) -> Self {
        Self { sources, ..Self::default() }
    }
}

/// Joins readings into what one read of all their sources would have found.
impl FromIterator<Self> for Reading {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        parts.into_iter().fold(Self::default(), |mut whole, part| {
            whole.sources.extend(part.sources);
            whole.uids.extend(part.uids);
            whole.lacking = whole.lacking.or(part.lacking);
            whole
        })
    }
}

impl Reading {
    /// Digests one source. It has no `content` if it does not exist.
    pub fn new(namespace: &str, key: Option<&HashKey>, wanted: &Wanted, content: Option<&Content>) -> Self {
        let mut reading = Self::default();
        let id = wanted.id.clone();
        let secret = id.kind == SourceKind::Secret;
        let complete = |keys: &std::collections::BTreeSet<String>| {
            content.is_some_and(|content| keys.iter().all(|key| content.entries.contains_key(key)))
        };
        if secret && key.is_none() {
            reading.lacking.get_or_insert(Wait::HashKey);
        } else if !wanted.required.as_ref().is_none_or(complete) {
            reading.lacking.get_or_insert_with(|| Wait::Source(id.to_string()));
        }
        let digest = content.and_then(|content| match (secret, key) {
            (false, _) => Some(content.digest_of(|key| wanted.counts(key))),
            (true, key) => Some(
                Fields::new(key?.0.clone(), "secret")
                    .field(namespace)
                    .field(&id.name)
                    .entries(content, |key| wanted.counts(key))
                    .finish(),
            ),
        });
        if let Some(uid) = content.and_then(|content| content.lasting_uid.clone()) {
            reading.uids.insert(id.to_string(), uid);
        }
        let key_id = secret.then(|| key.map_or(NO_KEY.to_owned(), HashKey::id));
        reading.sources.push(Source {
            id,
            keys: wanted.keys.clone(),
            ignored_keys: wanted.ignored_keys.clone(),
            csi: wanted.csi,
            digest,
            key_id,
        });
        reading
    }
}

impl<H: Update + FixedOutput> Fields<H> {
    fn entries(self, content: &Content, counts: impl Fn(&str) -> bool) -> Self {
        content.entries.iter().filter(|(key, _)| counts(key)).fold(self, |fields, (key, entry)| match entry {
            DataValue::Data(value) => fields.field(key).field("data").field(value),
            DataValue::BinaryData(value) => fields.field(key).field("binaryData").field(value),
        })
    }
}
