//! Turns successive versions of objects into the writes that made them. A watch and a recorded file feed it alike.

use std::collections::HashMap;

use serde_json::Value;

use crate::{
    User, json,
    status::{Write, WriteScope, managed_fields::same_manager},
};

/// The latest version of each object of one resource.
pub(crate) struct VersionStream {
    has_status_subresource: bool,
    latest: HashMap<String, Value>,
}

/// Two consecutive versions of one object, and the write that most likely lay between them.
pub(crate) struct ObservedWrite<'a> {
    pub(crate) old: Value,
    pub(crate) new: &'a Value,
    /// Its user is empty, because a stored object does not say who wrote it.
    pub(crate) write: Write,
}

impl VersionStream {
    pub(crate) fn new(has_status_subresource: bool) -> Self {
        Self { has_status_subresource, latest: HashMap::new() }
    }

    /// Takes the next version of an object. Returns `None` for the first, which has nothing to be compared with.
    pub(crate) fn push(&mut self, mut version: Value) -> Option<ObservedWrite<'_>> {
        // Any two versions differ in this, and the judge lets pass a write whose resourceVersion is not the stored one.
        json::put(&mut version, &["metadata", "resourceVersion"], None);
        let key = key(&version);
        let old = self.latest.insert(key.clone(), version)?;
        let new = self.latest.get(&key)?;
        let scope = WriteScope::between(&old, new, Some(self.has_status_subresource));
        let write = Write::new(scope, User::default(), Some(old.clone()), new.clone());
        Some(ObservedWrite { old, new, write })
    }

    /// Forgets a deleted object.
    pub(crate) fn remove(&mut self, object: &Value) {
        self.latest.remove(&key(object));
    }

    /// Forgets all objects. Call it after a gap, since versions with others between them are not one write.
    pub(crate) fn clear(&mut self) {
        self.latest.clear();
    }

    pub(crate) fn object_count(&self) -> usize {
        self.latest.len()
    }
}

/// Identifies an object by its UID, so that a new object of the same name starts afresh.
pub(super) fn key(object: &Value) -> String {
    object["metadata"]["uid"].to_string()
}

impl ObservedWrite<'_> {
    /// `namespace/name`, or just the name of a cluster-scoped object.
    pub(crate) fn object_name(&self) -> String {
        let parts = ["namespace", "name"].map(|field| self.new["metadata"][field].as_str());
        parts.into_iter().flatten().collect::<Vec<_>>().join("/")
    }

    /// The field manager that most likely wrote. The times in `managedFields` have whole seconds and often tie, so a
    /// manager whose entry changed comes first, then one that owns a changed field, and only then the latest.
    pub(crate) fn manager(&self) -> String {
        let before = json::items(&self.old["metadata"]["managedFields"]);
        let likelihood = |entry: &&Value| {
            let was = before.iter().find(|was| same_manager(was, entry));
            let entry_changed = was.is_none_or(|was| {
                was["time"] != entry["time"] || was["fieldsV1"].to_string().len() < entry["fieldsV1"].to_string().len()
            });
            (entry_changed, owns_change(&entry["fieldsV1"], &self.old, self.new), json::time(&entry["time"]))
        };
        let is_writer = |entry: &&Value| !json::text(&entry["manager"]).starts_with(crate::names::RECEIPT_PREFIX);
        let entry = json::items(&self.new["metadata"]["managedFields"]).iter().filter(is_writer).max_by_key(likelihood);
        entry.and_then(|entry| entry["manager"].as_str()).unwrap_or("unknown").to_owned()
    }
}

/// Whether a set of managed fields holds something that differs. A list counts as a whole.
fn owns_change(fields: &Value, old: &Value, new: &Value) -> bool {
    let mut members = fields
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(step, below)| Some((step.strip_prefix("f:")?, below)))
        .peekable();
    old != new && (members.peek().is_none() || members.any(|(key, below)| owns_change(below, &old[key], &new[key])))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_version_is_paired_with_the_one_before_it_of_the_same_object() {
        let mut stream = VersionStream::new(true);
        let mut push = |uid: &str, status: u8| {
            let version = json!({"metadata": {"uid": uid, "resourceVersion": status.to_string()}, "status": status});
            let write = stream.push(version)?.write;
            assert!(!write.has_stale_resource_version());
            Some(format!("{} to {}", write.old?["status"], write.new["status"]))
        };
        assert_eq!([push("a", 1), push("b", 2)], [None, None]);
        assert_eq!([push("a", 3), push("a", 4), push("b", 5)].map(Option::unwrap), ["1 to 3", "3 to 4", "2 to 5"]);
    }

    #[test]
    fn a_claims_receipt_is_not_its_writer() {
        let operator = json!({"manager": "operator", "fieldsV1": {"f:status": {}}});
        let receipt = json!({"manager": "fencepost-claim/a", "fieldsV1": {}});
        let mut stream = VersionStream::new(true);
        stream.push(json!({"metadata": {"managedFields": [operator]}, "status": 1}));
        let observed = stream.push(json!({"metadata": {"managedFields": [operator, receipt]}, "status": 2})).unwrap();
        assert_eq!(observed.manager(), "operator");
    }

    #[test]
    fn the_writer_is_the_manager_that_owns_the_change() {
        let version = |phase: &str| {
            let owners = [("operator", "f:status"), ("kubectl", "f:spec")]
                .map(|(manager, field)| json!({"manager": manager, "fieldsV1": {field: {}}}));
            json!({"metadata": {"namespace": "ns", "name": "it", "managedFields": owners}, "spec": 1, "status": phase})
        };
        let mut stream = VersionStream::new(true);
        stream.push(version("New"));
        let observed = stream.push(version("Done")).unwrap();
        assert_eq!([observed.object_name(), observed.manager()], ["ns/it", "operator"]);
    }
}
