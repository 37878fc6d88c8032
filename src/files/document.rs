//! One object of a user's file, which knows the line of each of its fields.

use std::rc::Rc;

use anyhow::{Result, anyhow};
use fencepost_protocol::{
    child::{self, spec::ChildGuard},
    guard::{Problem, decode},
    kinds::GuardKind,
    status::{self, spec::StatusGuard},
};
use serde_json::Value;

/// One object of a file, or a part of one.
#[derive(Clone)]
pub(crate) struct Document {
    pub(crate) value: Value,
    pub(crate) file: Rc<str>,
    /// Whether it is an item of a `List`, as `kubectl get` prints one.
    pub(crate) is_listed: bool,
    /// How many lines of the file precede the text that `lines` counts in.
    offset: usize,
    lines: Lines,
}

/// The line of a value, and those of its members or items. An item's key is empty.
#[derive(Clone, Default)]
pub(super) struct Lines {
    pub(super) line: usize,
    pub(super) below: Vec<(String, Self)>,
}

impl Lines {
    /// The line of a field such as `spec.rules[1]`, or of the nearest thing that holds it.
    fn of(&self, field: &str) -> usize {
        let field = field.strip_prefix('.').unwrap_or(field);
        let step = if let Some((index, rest)) = field.strip_prefix('[').and_then(|field| field.split_once(']')) {
            index.parse().ok().and_then(|index: usize| self.below.get(index)).map(|(_, item)| (item, rest))
        } else {
            // A key may hold dots, as a label's does, so the longest one that fits is meant.
            (self.below.iter().filter(|(key, _)| !key.is_empty()))
                .filter_map(|(key, member)| Some((member, field.strip_prefix(key)?)))
                .filter(|(_, rest)| rest.is_empty() || rest.starts_with(['.', '[']))
                .min_by_key(|(_, rest)| rest.len())
        };
        step.map_or(self.line, |(below, rest)| below.of(rest))
    }
}

impl Document {
    pub(super) fn new(value: Value, lines: Lines, file: Rc<str>, first_line: usize) -> Self {
        Self { value, file, is_listed: false, offset: first_line - 1, lines }
    }

    /// The items of the list at `field`, or of the document itself for "".
    pub(crate) fn into_items(self, field: &str) -> Vec<Self> {
        let Self { mut value, file, offset, mut lines, .. } = self;
        if !field.is_empty() {
            value = value.get_mut(field).map(Value::take).unwrap_or_default();
            let member = lines.below.drain(..).find(|(key, _)| key == field);
            lines = member.map_or(lines, |(_, member)| member);
        }
        let Value::Array(items) = value else { return Vec::new() };
        let unknown = Lines { line: lines.line, below: Vec::new() };
        let lines = lines.below.into_iter().map(|(_, item)| item).chain(std::iter::repeat(unknown));
        let item = |(value, lines)| Self { value, file: file.clone(), is_listed: false, offset, lines };
        items.into_iter().zip(lines).map(item).collect()
    }

    /// The objects in a `List` or an array of objects, or else the document itself.
    pub(super) fn unpacked(self) -> Vec<Self> {
        let is_object = |item: &Value| item.get("apiVersion").is_some() || item.get("object").is_some();
        if self.value.as_array().is_some_and(|items| items.iter().all(is_object)) {
            return self.into_items("").into_iter().flat_map(Self::unpacked).collect();
        }
        let kind = self.value["kind"].as_str().and_then(|kind| kind.strip_suffix("List"));
        let Some(kind) = kind.filter(|_| self.value["items"].is_array()).map(Value::from) else { return vec![self] };
        let api_version = self.value["apiVersion"].clone();
        let listed = |mut item: Self| {
            // The API server leaves these two out of the items of a built-in kind's list.
            if let Some(object) = item.value.as_object_mut().filter(|_| kind != "") {
                object.entry("kind").or_insert_with(|| kind.clone());
                object.entry("apiVersion").or_insert_with(|| api_version.clone());
            }
            Self { is_listed: true, ..item }
        };
        self.into_items("items").into_iter().map(listed).flat_map(Self::unpacked).collect()
    }

    /// Something made from this document, whose errors point here.
    pub(crate) fn with_value(&self, value: Value) -> Self {
        Self { value, ..self.clone() }
    }

    /// The line of `field`, or of the nearest thing that holds it.
    pub(crate) fn line(&self, field: &str) -> usize {
        self.offset + self.lines.of(field)
    }

    /// The file, and the line of `field`.
    pub(crate) fn place(&self, field: &str) -> String {
        format!("{}:{}", self.file, self.line(field))
    }

    /// One line for each problem.
    pub(crate) fn error(&self, problems: &[Problem]) -> anyhow::Error {
        anyhow!(
            problems
                .iter()
                .map(|problem| format!("{}: {problem}", self.place(&problem.field)))
                .collect::<Vec<_>>()
                .join("\n")
        )
    }

    /// Whether the object belongs to another API, and is not a guard with a mistake in its first two lines.
    pub(crate) fn is_foreign(&self) -> bool {
        let (Some(kind), Some(api_version)) = (self.value["kind"].as_str(), self.value["apiVersion"].as_str()) else {
            return false;
        };
        !api_version.starts_with("fencepost") && !kind_names().iter().any(|name| name.eq_ignore_ascii_case(kind))
    }

    pub(crate) fn child_guard(&self) -> Result<child::Guard> {
        decode::<ChildGuard>(&self.value)
            .and_then(|guard| child::Guard::compile(&guard))
            .map_err(|problems| self.error(&problems))
    }

    pub(crate) fn status_guard(&self) -> Result<status::Guard> {
        decode::<StatusGuard>(&self.value)
            .and_then(|guard| status::Guard::compile(&guard))
            .and_then(|guard| guard.check_can_fire(None).map(|()| guard))
            .map_err(|problems| self.error(&problems))
    }
}

/// The kinds of guard.
pub(crate) fn kind_names() -> Vec<String> {
    GuardKind::ALL.into_iter().map(|kind| kind.resource().kind).collect()
}
