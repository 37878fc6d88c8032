//! What the API server would decide for a guard, worked out from two versions of an object alone.

use std::collections::BTreeMap;

use kube::core::SelectorExt;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    guard::{Mode, selector},
    json,
    status::{Guard, WriteScope},
};

impl Guard {
    /// Whether the guard's selectors match the object. Without `namespace_labels`, a namespace selector that needs them
    /// is taken to match.
    pub fn selects(&self, object: &Value, namespace_labels: Option<&BTreeMap<String, String>>) -> bool {
        object["metadata"]["namespace"] != "kube-system" && self.selectors_match(object, namespace_labels)
    }

    /// Like [`Self::selects`], but also true in `kube-system`, where the API server calls no guard.
    pub(super) fn selectors_match(&self, object: &Value, namespace_labels: Option<&BTreeMap<String, String>>) -> bool {
        let labels = BTreeMap::deserialize(&object["metadata"]["labels"]).unwrap_or_default();
        let in_namespace = |name| match namespace_labels {
            Some(labels) => self.namespaces().contains(name, labels),
            None => self.namespaces().needs_labels() || self.namespaces().contains(name, &BTreeMap::new()),
        };
        selector::compile("", self.spec.object_selector.as_ref()).is_ok_and(|selector| selector.matches(&labels))
            && object["metadata"]["namespace"].as_str().is_none_or(in_namespace)
    }

    /// The same guard under Enforce, to show what it would do.
    #[must_use]
    pub fn enforcing(mut self) -> Self {
        self.spec.mode = Mode::Enforce;
        self
    }
}

impl WriteScope {
    /// The scope of the write that most likely turned `old` into `new`. Pass `None` if it is not known whether the kind
    /// has a status subresource.
    pub fn between(old: &Value, new: &Value, has_status_subresource: Option<bool>) -> Self {
        let differs = |field: &str| !json::same(old.get(field), new.get(field));
        let mut fields = [old, new].into_iter().filter_map(Value::as_object).flat_map(serde_json::Map::keys);
        let changes_other_fields = fields.any(|field| field != "status" && field != "metadata" && differs(field));
        match has_status_subresource {
            Some(false) => Self::Whole,
            // With the subresource, no single write changes both the status and another field. Judge both changes.
            _ if changes_other_fields && (has_status_subresource.is_none() || differs("status")) => Self::Whole,
            _ if differs("status") => Self::BuiltInStatus,
            _ => Self::Main,
        }
    }
}
