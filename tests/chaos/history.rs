//! Every version of every object, from a watch on etcd itself, whose revisions put all writes in one order.

use std::{collections::BTreeMap, io::BufRead, ops::RangeInclusive};

use data_encoding::BASE64;
use serde_json::{Value, json};

use super::run::revision;
use crate::harness::{Cluster, items};

#[derive(Clone, Debug)]
pub struct Version {
    pub at: u64,
    /// Null for a deletion.
    pub object: Value,
}

/// By key, such as `jobs/NAMESPACE/NAME`, oldest first.
pub struct History(pub BTreeMap<String, Vec<Version>>);

impl History {
    pub fn read(cluster: &Cluster) -> Self {
        let last = json!({"metadata": {"name": "end-of-history"}});
        let end = revision(&cluster.api.post("/api/v1/namespaces/default/configmaps", &last).ok());
        let [key, range_end] = ["/registry/", "/registry0"].map(|key| BASE64.encode(key.as_bytes()));
        let request =
            json!({"create_request": {"key": key, "range_end": range_end, "start_revision": 1, "fragment": true}});
        let watch = cluster.plane().call_etcd("watch", &request);

        let mut history = BTreeMap::<_, Vec<_>>::new();
        for line in watch.lines() {
            let batch: Value = line.unwrap().parse().unwrap();
            assert!(batch["result"].is_object() && batch["result"]["canceled"].is_null(), "{batch}");
            for event in items(&batch["result"]["events"]) {
                let field = |name: &str| event["kv"][name].as_str().unwrap_or_default();
                let [key, value] = ["key", "value"].map(|name| BASE64.decode(field(name).as_bytes()).unwrap());
                let mut object: Value = serde_json::from_slice(&value).unwrap_or_default();
                let metadata = object.get_mut("metadata").and_then(Value::as_object_mut);
                let managers = metadata.and_then(|fields| fields.remove("managedFields")).unwrap_or_default();
                if object["kind"] == "Widget" {
                    object["metadata"]["editedSinceStatus"] = is_edited_since_status(&managers).into();
                }
                let key = String::from_utf8_lossy(&key[10..]).into();
                let at = field("mod_revision").parse().unwrap();
                history.entry(key).or_default().push(Version { at, object });
                if at == end {
                    return Self(history);
                }
            }
        }
        panic!("etcd ended the watch before revision {end}");
    }

    pub fn of(&self, key: &str) -> &[Version] {
        self.0.get(key).map_or(&[], Vec::as_slice)
    }

    /// Each object under `prefix`, from its creation to its deletion. A name that is used again gives several.
    pub fn lives<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a [Version]> {
        let keys = self.0.range(prefix.to_owned()..).take_while(move |(key, _)| key.starts_with(prefix));
        keys.flat_map(|(_, versions)| versions.split_inclusive(|version| version.object.is_null()))
    }
}

/// The versions that were current at some revision in `window`.
pub fn during(versions: &[Version], window: RangeInclusive<u64>) -> &[Version] {
    let count_by = |revision: u64| versions.partition_point(|version| version.at <= revision);
    &versions[count_by(*window.start()).saturating_sub(1)..count_by(*window.end())]
}

/// The object as it was at a revision, or null.
pub fn at(versions: &[Version], revision: u64) -> &Value {
    during(versions, revision..=revision).first().map_or(&Value::Null, |version| &version.object)
}

/// Whether the spec was last written in the second of the last status write, or later.
fn is_edited_since_status(managers: &Value) -> bool {
    let last = |field: &str| {
        let owners = items(managers).iter().filter(|manager| manager["fieldsV1"][field].is_object());
        owners.filter_map(|manager| manager["time"].as_str()).max()
    };
    last("f:spec") >= last("f:status")
}
