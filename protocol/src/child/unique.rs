//! `unique`: which stored children are twins of a new one, how to list them, and which names the new one may get.

use std::collections::BTreeMap;

use kube::core::SelectorExt;
use serde::Deserialize;
use serde_json::Value;

use super::{
    Fit, Guard, Write,
    guard::Rule,
    name::{FixedNames, Key},
    owner::is_being_deleted,
};
use crate::{
    guard::selector,
    json,
    path::{Path, Sides},
};

impl Guard {
    /// Gives a test of whether a stored child can matter to the write: as a twin, or by having one of its fixed names.
    pub fn siblings<'a>(&'a self, fit: &'a Fit, write: &'a Write) -> impl Fn(&Value) -> bool + 'a {
        let rules = self.rules_in_force(fit);
        let names: Vec<_> = rules.clone().filter_map(|rule| self.fixed_names(fit, rule, write)).collect();
        move |other| {
            names.iter().any(|names| names.index_of(other).is_some())
                || rules.clone().filter_map(Rule::unique_by).any(|by| self.duplicates(fit, by, write, other))
        }
    }

    /// Whether the guard selects the stored child `other`, and that has the same owner and values as the new one.
    ///
    /// A child that is being deleted may be replaced. One of the same name is left to the API server to refuse, because
    /// many operators create a child on every pass and expect that answer.
    pub(super) fn duplicates(&self, fit: &Fit, by: &[Path], write: &Write, other: &Value) -> bool {
        let owner = |child| self.spec.owner.named_by(child, &fit.owner.kind);
        !is_being_deleted(other)
            && other["metadata"]["name"] != write.child["metadata"]["name"]
            && owner(other).zip(owner(&write.child)).is_some_and(|(a, b)| a.is_same(b))
            && key_of(by, other).is_some_and(|key| Some(key) == key_of(by, &write.child))
            && self.common.objects.matches(&BTreeMap::deserialize(&other["metadata"]["labels"]).unwrap_or_default())
    }

    /// The names that `rule` has for the child. There are none unless it is enforced, and the child has no name yet.
    pub(super) fn fixed_names(&self, fit: &Fit, rule: &Rule, write: &Write) -> Option<FixedNames> {
        let by = rule.unique_by().filter(|_| self.enforces(rule))?;
        let owner = self.spec.owner.named_by(&write.child, &fit.owner.kind)?;
        let key = key_of(by, &write.child)?;
        let is_same_key = |other: &[Path]| other.len() == by.len() && other.iter().all(|path| by.contains(path));
        let earlier = self.rules.iter().take_while(|earlier| earlier.name != rule.name);
        let shares_key = earlier.filter_map(Rule::unique_by).any(is_same_key);
        let rule = shares_key.then_some(rule.name.as_str());
        Some(FixedNames::new(generate_name(&write.child)?, &self.owner, owner, &key, rule))
    }

    /// A label selector that every twin matches. One list serves all `unique` rules, so it has the labels that all compare.
    pub(super) fn twin_selector(&self, fit: &Fit, write: &Write) -> String {
        let is_compared = |label: &String| {
            let path = Path::of_keys(&["metadata", "labels", label]);
            self.spec.owner.label.as_ref() == Some(label)
                || self.rules_in_force(fit).filter_map(Rule::unique_by).all(|by| by.contains(&path))
        };
        let labels = write.child["metadata"]["labels"].as_object().into_iter().flatten();
        let labels = labels.filter_map(|(label, value)| Some((label, value.as_str()?.to_owned())));
        // The API server has not validated the labels yet, and their text must stay text in the selector.
        let labels =
            labels.filter(|(label, value)| is_compared(label) && selector::check_label(label, [value]).is_ok());
        let mut requirements: Vec<_> = labels.map(|(label, value)| format!("{label}={value}")).collect();
        if !self.common.objects.selects_all() {
            requirements.push(self.common.objects.to_string());
        }
        requirements.join(",")
    }
}

/// The child's `generateName`, if the API server would make its name from that.
pub(super) fn generate_name(child: &Value) -> Option<&str> {
    let text = |field| child["metadata"][field].as_str().filter(|text| !text.is_empty());
    text("generateName").filter(|_| text("name").is_none())
}

/// Gives `None` if the child lacks one of the values.
pub(super) fn key_of(by: &[Path], child: &Value) -> Option<Key> {
    let value = |path: &Path| {
        let mut text = None;
        path.walk(Sides { old: None, new: Some(child) }, |found| {
            text = found.value.new.map(|value| json::text(value).into_owned());
        });
        Some((path.to_string(), text?))
    };
    let mut key: Key = by.iter().map(value).collect::<Option<_>>()?;
    key.sort();
    Some(key)
}
