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
    /// Whether the guard's object selector matches, and its namespace selector as far as `labels` can tell.
    pub fn selects(&self, object: &Value, namespace_labels: Option<&BTreeMap<String, String>>) -> bool {
        let labels = BTreeMap::deserialize(&object["metadata"]["labels"]).unwrap_or_default();
        let in_namespace = |name| match namespace_labels {
            Some(labels) => self.namespaces().contains(name, labels),
            None => self.namespaces().needs_labels() || self.namespaces().contains(name, &BTreeMap::new()),
        };
        selector::compile("", self.spec.object_selector.as_ref()).is_ok_and(|selector| selector.matches(&labels))
            && object["metadata"]["namespace"].as_str().is_none_or(|name| name != "kube-system" && in_namespace(name))
    }

    /// The same guard under Enforce, to show what it would do.
    #[must_use]
    pub fn enforcing(mut self) -> Self {
        self.spec.mode = Mode::Enforce;
        self
    }
}

impl WriteScope {
    /// The door through which `old` most likely became `new`. `split` says whether the kind has a status subresource.
    pub fn between(old: &Value, new: &Value, split: Option<bool>) -> Self {
        let differs = |field: &str| !json::same(old.get(field), new.get(field));
        let mut fields = [old, new].into_iter().filter_map(Value::as_object).flat_map(serde_json::Map::keys);
        let more = fields.any(|field| field != "status" && field != "metadata" && differs(field));
        match split {
            Some(false) => Self::Whole,
            // No one write to a kind with the subresource could do both, so both are judged.
            _ if more && (split.is_none() || differs("status")) => Self::Whole,
            _ if differs("status") => Self::BuiltInStatus,
            _ => Self::Main,
        }
    }
}
