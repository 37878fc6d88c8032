//! What the API server would decide for a guard, worked out from two versions of an object alone.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::SelectorExt;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    child,
    guard::{Mode, Namespaces, selector},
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
        selectors_match(self.namespaces(), self.spec.object_selector.as_ref(), object, namespace_labels)
    }

    /// The same guard under Enforce, to show what it would do.
    #[must_use]
    pub fn enforcing(mut self) -> Self {
        self.spec.mode = Mode::Enforce;
        self
    }
}

impl child::Guard {
    /// Like [`Guard::selects`].
    pub(super) fn selects(&self, object: &Value, namespace_labels: Option<&BTreeMap<String, String>>) -> bool {
        let namespaces = crate::registration::CompiledGuard::namespaces(self);
        object["metadata"]["namespace"] != "kube-system"
            && selectors_match(namespaces, self.spec().object_selector.as_ref(), object, namespace_labels)
    }
}

pub(super) fn selectors_match(
    namespaces: &Namespaces,
    objects: Option<&LabelSelector>,
    object: &Value,
    namespace_labels: Option<&BTreeMap<String, String>>,
) -> bool {
    let labels = || BTreeMap::deserialize(&object["metadata"]["labels"]).unwrap_or_default();
    let in_namespace = |name| match namespace_labels {
        Some(labels) => namespaces.contains(name, labels),
        None => namespaces.needs_labels() || namespaces.contains(name, &BTreeMap::new()),
    };
    selector::compile("", objects).is_ok_and(|selector| selector.selects_all() || selector.matches(&labels()))
        && object["metadata"]["namespace"].as_str().is_none_or(in_namespace)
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
