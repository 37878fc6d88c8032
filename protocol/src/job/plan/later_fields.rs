//! Finds the fields of a pod template that Kubernetes 1.34 does not have.
//!
//! A later API server may fill such a field in by default. The same Job then gets another workload hash.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use serde_json::Value;

/// For the name of each field that holds objects, the fields of those objects. A `*` means that the keys are the user's.
///
/// Records store digests that depend on this list, so it may not change.
static KNOWN_FIELDS: LazyLock<BTreeMap<&str, BTreeSet<&str>>> = LazyLock::new(|| {
    let lines = include_str!("known_fields.txt").lines().filter_map(|line| line.split_once(' '));
    lines.map(|(parent, fields)| (parent, fields.split(' ').collect())).collect()
});

/// Lists them as `PARENT.FIELD`, for the part of a Job that has `value` at `path`.
pub(super) fn at(path: &str, value: &Value) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    let Some(below_spec) = path.strip_prefix("/spec/template") else { return found };
    let mut names =
        below_spec.rsplit('/').filter(|name| !name.is_empty() && !name.starts_with('(')).chain(["template"]);
    match (names.next(), names.next()) {
        (Some(name), Some(parent)) => visit_field(parent, name, value, &mut found),
        _ => visit_value("template", value, &mut found),
    }
    found
}

fn visit_field(parent: &str, name: &str, value: &Value, found: &mut BTreeSet<String>) {
    match KNOWN_FIELDS.get(parent) {
        Some(known) if known.contains("*") => {}
        Some(known) if known.contains(name) => visit_value(name, value, found),
        _ => drop(found.insert(format!("{parent}.{name}"))),
    }
}

fn visit_value(name: &str, value: &Value, found: &mut BTreeSet<String>) {
    match value {
        Value::Object(members) => members.iter().for_each(|(key, member)| visit_field(name, key, member, found)),
        Value::Array(items) => items.iter().for_each(|item| visit_value(name, item, found)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::yaml;

    #[test]
    fn a_field_is_known_only_in_the_place_that_it_has_in_1_34() {
        let pod = "{nodeSelector: {own: a}, future: 1, volumes: [{name: a, emptyDir: {medium: Memory, mode: 1}}]}";
        let found = at("/spec/template", &yaml(&format!("spec: {pod}")));
        assert_eq!(Vec::from_iter(found), ["emptyDir.mode", "spec.future"]);
        assert_eq!(at("/spec/template/spec/containers/(name=a)/future", &1.into()).len(), 1);
        assert!(at("/spec/template/spec/containers/(name=a)/image", &"a".into()).is_empty());
    }
}
