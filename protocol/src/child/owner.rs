//! Which owner a child names.

use serde_json::Value;

use super::spec::{ChildRule, Owner};
use crate::{cel, json};

/// How the API server serves the owner.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnerResource {
    /// The version to read it in.
    pub version: String,
    /// Its kind. A URL holds it in lower case, so case is ignored.
    pub kind: String,
    /// Whether it lives in the child's namespace, rather than in none.
    pub namespaced: bool,
}

/// The owner that a child names.
#[derive(Clone, Copy, Debug)]
pub(super) struct OwnerRef<'a> {
    pub(super) name: &'a str,
    /// The UID in the child's ownerReference. A child that has only the label names an owner of any UID.
    pub(super) uid: Option<&'a str>,
}

impl OwnerRef<'_> {
    pub(super) fn is_same(self, other: OwnerRef<'_>) -> bool {
        self.name == other.name && self.uid.zip(other.uid).is_none_or(|(a, b)| a == b)
    }

    /// Whether an object can have this name. That of a role may be any text that is one segment of a path.
    pub(super) fn may_exist(self) -> bool {
        let is_forbidden = |c: char| c.is_control() || "/%".contains(c);
        self.name.len() <= 253 && !self.name.contains(is_forbidden) && !matches!(self.name, "." | "..")
    }
}

pub(super) fn is_being_deleted(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

impl Owner {
    /// Says what is wrong with `name`.
    pub(super) fn fault_of_name(&self, rules: &[ChildRule]) -> Option<&'static str> {
        let name = self.name.as_deref()?;
        if name.is_empty() || !(OwnerRef { name, uid: None }).may_exist() {
            Some("no object can have this name: give the owner's metadata.name")
        } else if self.label.is_some() {
            Some("label also names the owner: remove one of the two")
        } else if rules.iter().any(|rule| rule.unique.is_some()) {
            Some("a unique rule would take every object in the namespace for this owner's: use label")
        } else {
            None
        }
    }

    /// Finds the owner that `child` names. Of several ownerReferences of this `kind`, the controller's counts.
    pub(super) fn named_by<'a>(&'a self, child: &'a Value, kind: &str) -> Option<OwnerRef<'a>> {
        let text = |value: &'a Value| value.as_str().filter(|text| !text.is_empty());
        let is_of_kind = |reference: &&'a Value| {
            let group = text(&reference["apiVersion"]).map(|it| it.split_once('/').map_or("", |(group, _)| group));
            group == Some(&self.group) && text(&reference["kind"]).is_some_and(|it| it.eq_ignore_ascii_case(kind))
        };
        let mut references = json::items(&child["metadata"]["ownerReferences"]).iter().filter(is_of_kind);
        let (name, reference) = if self.name.is_some() || self.label.is_some() {
            let name = self.name.as_deref().or_else(|| text(&child["metadata"]["labels"][self.label.as_ref()?]))?;
            (name, references.find(|reference| reference["name"] == name))
        } else {
            let reference = references.min_by_key(|reference| reference["controller"] != true)?;
            (text(&reference["name"])?, Some(reference))
        };
        Some(OwnerRef { name, uid: reference.and_then(|reference| text(&reference["uid"])) })
    }

    /// CEL for whether the object `child` names an owner.
    pub(super) fn cel_is_named_by(&self, child: &str, kind: &str) -> String {
        if self.name.is_some() {
            return cel::ALWAYS.to_owned();
        }
        if let Some(label) = &self.label {
            return format!(r#"{} != """#, cel::get_or(child, &["metadata", "labels", label], r#"dyn("")"#));
        }
        // The API server has decoded the metadata, so these fields are strings.
        let in_group = match self.group.as_str() {
            "" => r#"!r.apiVersion.contains("/")"#.to_owned(),
            group => format!("r.apiVersion.startsWith({})", cel::quote(&format!("{group}/"))),
        };
        let references = cel::get_or(child, &["metadata", "ownerReferences"], "dyn([])");
        let is_of_kind = format!("has(r.kind) && r.kind.lowerAscii() == {}", cel::quote(&kind.to_ascii_lowercase()));
        format!("{references}.exists(r, {is_of_kind} && has(r.apiVersion) && {in_group})")
    }
}
