//! How the objects of one resource name their owner, and which of its fields they follow.

use std::collections::{BTreeMap, BTreeSet};

use fencepost_protocol::json;
use serde_json::Value;

use super::switch::Switch;
use crate::search::{
    ObjectId, Play, Sample,
    fields::{self, Fields, is_steady},
};

/// The children of one resource that belong to the samples of another.
pub(super) struct Family<'a> {
    pub(super) resource: &'a str,
    pub(super) owner: &'a Sample,
    /// The label that holds the owner's name. Without it, an ownerReference names the owner.
    pub(super) label: Option<String>,
}

/// A path whose value, whenever the operator has settled, is that of a field in the owner's spec.
pub(super) struct Follows {
    pub(super) path: String,
    pub(super) field: String,
}

impl<'a> Family<'a> {
    /// Finds the sample that `child` names.
    pub(super) fn of(id: &'a ObjectId, child: &Value, samples: &'a [Sample]) -> Option<Self> {
        let resource = id.resource.as_str();
        let owners = samples.iter().filter(|it| it.id.resource != resource);
        let mut owners = owners.filter(|it| it.id.namespace.is_empty() || it.id.namespace == id.namespace);
        let mut by_reference = owners.clone().map(|owner| Self { resource, owner, label: None });
        let by_label = |owner: &'a Sample| {
            let labels = child["metadata"]["labels"].as_object()?.iter().filter(|(_, value)| **value == *owner.id.name);
            // A sample is often named after its product, which other labels hold too.
            let (label, _) =
                labels.min_by_key(|(label, _)| !["instance", "cluster"].iter().any(|it| label.contains(it)))?;
            Some(Self { resource, owner, label: Some(label.clone()) })
        };
        by_reference.find(|family| family.includes(child)).or_else(|| owners.find_map(by_label))
    }

    fn includes(&self, child: &Value) -> bool {
        let name = self.owner.id.name.as_str();
        let is_to_owner =
            |reference: &Value| reference["kind"] == self.owner.object["kind"] && reference["name"] == name;
        match &self.label {
            Some(label) => child["metadata"]["labels"][label] == name,
            None => json::items(&child["metadata"]["ownerReferences"]).iter().any(is_to_owner),
        }
    }

    /// The owner and its children at the end of each step of the clean runs.
    fn settled<'p>(&self, cleans: &[&'p Play]) -> Vec<(&'p Value, Vec<&'p Value>)> {
        let family = |(play, at): (&'p Play, u64)| {
            let mut children = play.objects_at(self.resource, at);
            children.retain(|child| self.includes(child) && child["metadata"]["deletionTimestamp"].is_null());
            Some((play.object_at(&self.owner.id, at)?, children))
        };
        settled_moments(cleans).filter_map(family).collect()
    }

    /// Finds the paths of the child that follow the owner.
    pub(super) fn follows(&self, cleans: &[&Play]) -> Vec<Follows> {
        let settled = self.settled(cleans);
        let pairs = settled.iter().flat_map(|(owner, children)| children.iter().map(|child| (*owner, *child)));
        follows(pairs, |path| !path.starts_with("/status/"))
    }

    /// Finds how the owner's switches stand whenever it has the child `name`.
    pub(super) fn switches(&self, name: &str, cleans: &[&Play]) -> Vec<Switch> {
        let has_child = |children: &[&Value]| children.iter().any(|child| child["metadata"]["name"] == name);
        Switch::needed(self.settled(cleans).iter().map(|(owner, children)| (fields::of(owner), has_child(children))))
    }

    /// Finds the field of the owner that says how many children it has, if their names end in 0, 1 and so on.
    pub(super) fn count_field(&self, cleans: &[&Play]) -> Option<String> {
        let count = |children: &[&Value]| {
            let ordinal = |child: &&Value| child["metadata"]["name"].as_str()?.rsplit('-').next()?.parse::<u64>().ok();
            children.iter().filter_map(ordinal).max()?.checked_add(1)
        };
        let settled = self.settled(cleans);
        let counted = settled.iter().filter_map(|(owner, children)| {
            Some((fields::of(owner), Fields::from([("count".to_owned(), count(children)?.into())])))
        });
        agreeing(&counted.collect::<Vec<_>>()).into_iter().next().map(|follows| follows.field)
    }
}

/// Each clean run with the resourceVersion at which one of its steps ended.
pub(super) fn settled_moments<'p>(cleans: &[&'p Play]) -> impl Iterator<Item = (&'p Play, u64)> {
    cleans.iter().flat_map(|play| play.steps.iter().map(|step| (*play, step.settled)))
}

/// Finds the paths, of those that `is_wanted`, in which the second object of each pair follows the first.
pub(super) fn follows<'p>(
    pairs: impl Iterator<Item = (&'p Value, &'p Value)>,
    is_wanted: impl Fn(&str) -> bool,
) -> Vec<Follows> {
    let flat = |(owner, follower)| {
        let mut follower = fields::of(follower);
        follower.retain(|path, _| is_wanted(path));
        (fields::of(owner), follower)
    };
    agreeing(&pairs.map(flat).collect::<Vec<_>>())
}

/// A field that has had only one value proves nothing, since any constant would follow it.
fn agreeing(pairs: &[(Fields, Fields)]) -> Vec<Follows> {
    let mut values = BTreeMap::<_, BTreeSet<_>>::new();
    for (owner, _) in pairs {
        for (field, value) in owner.iter().filter(|(field, _)| field.starts_with("/spec/") && is_steady(field)) {
            values.entry(field).or_default().insert(json::text(value));
        }
    }
    let paths: BTreeSet<_> =
        pairs.iter().flat_map(|(_, follower)| follower.keys()).filter(|it| is_steady(it)).collect();
    let mut found = Vec::new();
    for (field, _) in values.into_iter().filter(|(_, values)| values.len() > 1) {
        for path in &paths {
            let both = pairs.iter().filter_map(|(owner, follower)| owner.get(field).zip(follower.get(*path)));
            let texts: BTreeSet<_> = both.map(|(wanted, had)| (json::text(wanted), json::text(had))).collect();
            if texts.len() > 1 && texts.iter().all(|(wanted, had)| wanted == had) {
                found.push(Follows { path: (*path).clone(), field: field.clone() });
            }
        }
    }
    found
}
