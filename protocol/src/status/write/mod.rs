//! A write as the rules see it: what is stored, and what would be.

pub mod managed_fields;
pub(crate) mod receipt;

use std::collections::HashSet;

use serde_json::{Map, Value};

use crate::{
    User, json, names,
    path::Sides,
    scope::{SERVER_METADATA, WriteScope},
};

/// The annotations that are a message to Fencepost rather than part of the object.
pub(crate) const REQUEST_ANNOTATIONS: [&str; 2] = [names::CLAIM, names::READ_FROM];

/// A create or an update.
#[derive(Debug)]
pub struct Write {
    pub(crate) scope: WriteScope,
    /// Who is writing.
    pub user: User,
    /// `None` on create.
    pub old: Option<Value>,
    /// What would be stored.
    pub new: Value,
    pub(crate) client: ClientMetadata,
}

/// What the client's own metadata says about what it read.
#[derive(Debug, Default)]
pub(crate) struct ClientMetadata {
    pub(crate) generation: Option<Value>,
    pub(crate) uid: Option<Value>,
    pub(crate) resource_version: Option<Value>,
    pub(crate) read_from: Option<String>,
    /// Whether the write sends the `fencepost.dev/claim` annotation.
    pub(crate) claims: bool,
}

impl Write {
    /// Works out what the API server would store. `stored` is `None` for a create. `sent` is the object as the mutating
    /// phase sees it, with the client's copy of every field.
    pub fn new(scope: WriteScope, user: User, mut stored: Option<Value>, sent: &Value) -> Self {
        let field =
            |name| json::member(sent.get("metadata"), name).filter(|value| **value != "" && **value != 0).cloned();
        // An annotation equal to the stored one is ignored. It was stored while no guard stripped it, and every later
        // patch inherits it without the writer meaning to send it.
        let sent_annotation = |key| {
            annotation(sent, key).filter(|text| Some(*text) != stored.as_ref().and_then(|old| annotation(old, key)))
        };
        let client = ClientMetadata {
            generation: field("generation"),
            uid: field("uid"),
            resource_version: field("resourceVersion"),
            read_from: sent_annotation(names::READ_FROM).map(str::to_owned),
            claims: sent_annotation(names::CLAIM).is_some(),
        };
        let fields = sent.as_object().into_iter().flatten();
        let writable = fields.filter(|(field, _)| stored.is_none() || scope.can_change(field));
        let mut new = Value::Object(writable.map(|(field, value)| (field.clone(), value.clone())).collect());
        remove_request_annotations(&mut new);
        if let Some(stored) = &mut stored {
            remove_request_annotations(stored);
            scope.copy_unwritable_fields(stored, &mut new);
            predict_generation(scope, stored, &mut new);
        }
        Self { scope, user, old: stored, new, client }
    }

    /// The write that is known to have turned `old` into `new`. Nothing is known of its sender.
    pub fn stored(scope: WriteScope, old: Value, new: Value) -> Self {
        Self { scope, user: User::default(), old: Some(old), new, client: ClientMetadata::default() }
    }

    /// Turns `sent` into the object that makes the API server store `amended`, with `managedFields` to match.
    pub fn resend(&self, sent: &Value, mut amended: Value) -> Value {
        let stored = self.old.as_ref();
        let no_op = self.is_no_op(&amended);
        self.scope.copy_unwritable_fields(sent, &mut amended);
        // Put the request annotations back, because the other guards on this resource have yet to read them.
        for key in REQUEST_ANNOTATIONS {
            json::put(&mut amended, &["metadata", "annotations", key], annotation(sent, key).map(Value::from));
        }
        if no_op {
            managed_fields::restore(stored, &mut amended);
        } else {
            managed_fields::correct_ownership(stored, sent, &mut amended);
        }
        amended
    }

    /// Whether storing `object` would change nothing.
    pub fn is_no_op(&self, object: &Value) -> bool {
        self.old
            .as_ref()
            .is_some_and(|old| json::same_but(old, object, |field| !self.scope.can_change(field), &SERVER_METADATA))
    }

    /// Whether the API server will itself refuse this attempt, because its resourceVersion is not the stored one.
    pub(crate) fn has_stale_resource_version(&self) -> bool {
        let stored = self.old.as_ref().and_then(|old| old["metadata"].get("resourceVersion"));
        // The API server compares resourceVersions as numbers, and takes zero for an unconditional write.
        let number = |version: Option<&Value>| version?.as_str()?.parse::<u64>().ok().filter(|number| *number != 0);
        number(self.client.resource_version.as_ref()).zip(number(stored)).is_some_and(|(sent, stored)| sent != stored)
    }

    /// Whether the write removes finalizers and changes nothing else. Refusing it could block a deletion for ever.
    pub(crate) fn only_removes_finalizers(&self) -> bool {
        let Some(old) = &self.old else { return false };
        let [before, after] = [old, &self.new].map(|object| json::items(&object["metadata"]["finalizers"]));
        after.len() < before.len()
            && after.iter().collect::<HashSet<_>>().is_subset(&before.iter().collect())
            && json::same_but(old, &self.new, |_| false, &["finalizers"])
    }
}

/// Gives `new` the generation that the API server would give it.
pub(super) fn predict_generation(scope: WriteScope, stored: &Value, new: &mut Value) {
    let Some(generation) = stored["metadata"]["generation"].as_i64() else { return };
    let is_edited = |field: &String| field != "metadata" && !json::same(stored.get(field), new.get(field));
    let is_raised = matches!(scope, WriteScope::Whole | WriteScope::Main)
        && [stored, new].into_iter().filter_map(Value::as_object).flat_map(Map::keys).any(is_edited);
    json::put(new, &["metadata", "generation"], Some(generation.saturating_add(is_raised.into()).into()));
}

/// A write at one stage of its judgement: earlier repairs may have changed what it would store.
#[derive(Clone, Copy)]
pub(crate) struct Change<'a> {
    pub(crate) write: &'a Write,
    pub(crate) objects: Sides<'a>,
}

impl<'a> Change<'a> {
    pub(crate) fn new(write: &'a Write, new: &'a Value) -> Self {
        Self { write, objects: Sides { old: write.old.as_ref(), new: Some(new) } }
    }

    /// The same write with no change in it. Predicates are evaluated on it to see whether a rule applied before.
    pub(crate) fn without_change(self) -> Self {
        Self { objects: Sides { old: self.objects.old, new: self.objects.old }, ..self }
    }

    pub(crate) fn stored_metadata(self, field: &str) -> Option<&'a Value> {
        self.objects.member("metadata").member(field).old
    }
}

/// `sent` without the annotations that were meant for Fencepost alone, and without their `managedFields` entries.
pub fn strip(stored: Option<&Value>, sent: &Value) -> Value {
    let mut stripped = sent.clone();
    remove_request_annotations(&mut stripped);
    managed_fields::correct_ownership(stored, sent, &mut stripped);
    stripped
}

fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

fn remove_request_annotations(object: &mut Value) {
    let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) else { return };
    if let Some(annotations) = metadata.get_mut("annotations").and_then(Value::as_object_mut) {
        annotations.retain(|key, _| !REQUEST_ANNOTATIONS.contains(&key.as_str()));
        if annotations.is_empty() {
            metadata.remove("annotations");
        }
    }
}
