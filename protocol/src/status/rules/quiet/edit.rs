//! Tells whether an object was edited after a value of its status was written.

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use crate::{json, path::Path};

/// Whether the spec of `stored` was edited since the last write by a manager of the status field that `path` lies in.
///
/// The times in `managedFields` are whole seconds. An edit in the second of that write counts as later, so a loop can
/// run until that second ends.
pub(super) fn follows_last_write(stored: &Value, path: &Path) -> bool {
    let was_edited = stored["metadata"]["generation"].as_i64().is_some_and(|generation| generation > 1);
    if !was_edited || !path.in_status() {
        return false;
    }
    let field = path.second_key().map(|key| format!("f:{key}"));
    let written = latest(stored, |fields| {
        let status = fields.get("f:status");
        status.is_some_and(|status| field.as_ref().is_none_or(|field| status.get(field).is_some()))
    });
    // The time of a manager that also owns a part of the status moves with each of its status writes.
    let edited = latest(stored, |fields| {
        let mut roots = fields.as_object().into_iter().flat_map(serde_json::Map::keys);
        fields.get("f:status").is_none() && roots.any(|root| root != "f:metadata")
    });
    edited.zip(written).is_some_and(|(edited, written)| edited >= written)
}

/// The time of the latest write by a manager whose fields are `wanted`.
fn latest(object: &Value, wanted: impl Fn(&Value) -> bool) -> Option<Timestamp> {
    let entries = json::items(&object["metadata"]["managedFields"]).iter();
    entries.filter(|entry| wanted(&entry["fieldsV1"])).filter_map(|entry| json::time(&entry["time"])).max()
}
