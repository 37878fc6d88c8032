//! Which objects a stored guard of any kind selects.

use std::collections::{BTreeMap, BTreeSet};

use fencepost_protocol::{
    guard::{Common, Namespaces, Target},
    names,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::SelectorExt;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A guard's target and selectors.
pub(crate) struct Scope {
    /// The resource whose writes it judges.
    pub(crate) target: Target,
    common: Common,
    /// The `owner` of a ChildGuard or a JobGuard.
    owner: Value,
}

/// What a guard selects now.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Selection {
    /// How many objects of its target there are.
    pub(crate) existing: u64,
    /// How many of them are in a namespace that it selects.
    pub(crate) in_namespaces: u64,
    /// How many it selects.
    pub(crate) objects: u64,
    /// How many of those are in a namespace of `enforceIn`.
    pub(crate) enforced: u64,
    #[serde(skip)]
    pub(super) namespaces: BTreeSet<String>,
}

impl Scope {
    /// Gives `None` for a guard whose selectors are invalid.
    pub(crate) fn of(guard: &Value) -> Option<Self> {
        let spec = &guard["spec"];
        let jobs = || Target { group: "batch".to_owned(), resource: "jobs".to_owned(), versions: Vec::new() };
        let mut problems = Vec::new();
        let common = Common::compile("guard", spec, &mut problems);
        let target = Target::deserialize(&spec["target"]).unwrap_or_else(|_| jobs());
        problems.is_empty().then(|| Self { target, common, owner: spec["owner"].clone() })
    }

    /// Whether [`Self::count`] needs the labels of namespaces.
    pub(crate) fn needs_labels(&self) -> bool {
        self.common.namespaces.needs_labels() || self.common.enforced.as_ref().is_some_and(Namespaces::needs_labels)
    }

    /// Adds one object of the target to `selection`. `labels` are those of its namespace.
    pub(crate) fn count(
        &self,
        object: &ObjectMeta,
        labels: &BTreeMap<String, String>,
        fencepost_namespace: &str,
        selection: &mut Selection,
    ) {
        selection.existing += 1;
        let is_guarded = |name: &str| {
            !names::unguarded_namespaces(fencepost_namespace).contains(&name)
                && self.common.namespaces.contains(name, labels)
        };
        if !object.namespace.as_deref().is_none_or(is_guarded) {
            return;
        }
        selection.in_namespaces += 1;
        if self.common.objects.matches(&object.labels.clone().unwrap_or_default()) && self.names_an_owner(object) {
            selection.objects += 1;
            let enforces = self
                .common
                .enforced
                .as_ref()
                .zip(object.namespace.as_ref())
                .is_some_and(|(it, name)| it.contains(name, labels));
            selection.enforced += u64::from(enforces);
            selection.namespaces.extend(object.namespace.clone());
        }
    }

    /// A ChildGuard gives its owner's plural and not its kind, so any owner of that group counts.
    fn names_an_owner(&self, object: &ObjectMeta) -> bool {
        let text = |field: &str| self.owner[field].as_str();
        if let Some(label) = text("label") {
            return object.labels.as_ref().is_some_and(|labels| labels.contains_key(label));
        }
        let mut references = object.owner_references.iter().flatten();
        self.owner.is_null()
            || text("name").is_some()
            || references.any(|it| {
                it.api_version.split_once('/').unwrap_or_default().0 == text("group").unwrap_or_default()
                    && text("kind").is_none_or(|kind| kind == it.kind)
            })
    }
}

impl Selection {
    /// Says why the guard selects nothing, if it does.
    pub(crate) fn why_empty(&self, target: &Target) -> Option<String> {
        let Self { existing, in_namespaces, objects, .. } = self;
        match (existing, in_namespaces, objects) {
            (0, ..) => Some(format!("there are no {target}")),
            (_, 0, _) => Some(format!(
                "none of the {existing} {target} is in a namespace that it selects: check namespaceSelector"
            )),
            (.., 0) => Some(format!(
                "it selects none of the {in_namespaces} {target} in its namespaces: check objectSelector, and owner if it has one"
            )),
            _ => None,
        }
    }
}
