//! A short digest of each field of a Job. A record keeps them, so that it can tell what has changed after the Job is gone.
//!
//! They cover the fields that count by default, whatever the guard says. So they can be compared across an edit of the guard.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{digest, later_fields};
use crate::json;

/// The path of the digest that stands for the whole Job.
pub(super) const WHOLE_JOB: &str = "/";
/// Most paths start so. It is left out of the stored text.
const POD_SPEC: &str = "/spec/template/spec/";
/// Past this length the digests are taken one level further up, so that a Job with many variables makes no large record.
const MAX_LENGTH: usize = 16_000;
/// The paths of `plan.only` get this much more.
const MAX_LENGTH_OF_ONLY: usize = 7_900;
/// This is the depth of one variable of one container.
const MAX_DEPTH: usize = 7;

/// One field of a Job.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Field {
    pub(super) path: String,
    /// It has no key, so it must not be stored as it is.
    pub(super) digest: String,
    pub(super) part: Part,
}

/// What a field has to do with the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Part {
    /// All of it counts.
    Counted,
    /// All of it counts, but only a guard with its path in `plan.only` makes a digest of it.
    Named,
    /// Some of it does not count, or a later Kubernetes may have filled it in.
    Other,
}

impl Field {
    fn new(path: &str, value: &Value) -> Self {
        let is_known = later_fields::at(path, value).is_empty();
        Self {
            path: json::one_line(path.strip_prefix(POD_SPEC).unwrap_or(path), 400),
            digest: format!("{:.10}", digest::digest("field", [json::text(value).as_bytes()])),
            part: if is_known { Part::Counted } else { Part::Other },
        }
    }

    fn length(&self) -> usize {
        self.digest.len() + self.path.len() + 2
    }

    fn full_path(&self) -> String {
        full_path(&self.path)
    }
}

/// Lists the fields of a Job. `by_default` is what counts of it by default, and `counted` is what counts under its guard.
pub(super) fn of_job(by_default: &Value, counted: &Value, is_only: bool, whole_job: &str) -> Vec<Field> {
    let fits = |(_, fields): &(usize, Vec<Field>)| fields.iter().map(Field::length).sum::<usize>() <= MAX_LENGTH;
    let mut depths = (1..=MAX_DEPTH).rev().map(|depth| (depth, at_depth(by_default, depth)));
    let (depth, mut fields) = depths.find(fits).unwrap_or_default();
    if is_only {
        apply_only(&mut fields, counted);
    } else if counted != by_default {
        let kept = at_depth(counted, depth);
        for field in fields.iter_mut().filter(|field| !kept.contains(field)) {
            field.part = Part::Other;
        }
    }
    fields.push(Field { path: WHOLE_JOB.to_owned(), part: Part::Other, ..Field::new("", &whole_job.into()) });
    fields
}

/// `counted` has a list of values for each path that `plan.only` has found.
fn apply_only(fields: &mut Vec<Field>, counted: &Value) {
    let mut named: BTreeMap<_, _> = counted.as_object().into_iter().flatten().collect();
    for field in fields.iter_mut() {
        let path = field.full_path();
        if !named.keys().any(|named| is_within(&path, named)) {
            field.part = Part::Other;
        }
    }
    let known: BTreeSet<_> = fields.iter().map(Field::full_path).collect();
    named.retain(|path, _| !known.contains(*path));
    let mut length = 0;
    for (path, values) in named {
        let field = Field { part: Part::Named, ..Field::new(path, values) };
        length += field.length();
        if length <= MAX_LENGTH_OF_ONLY {
            fields.push(field);
        }
    }
}

fn at_depth(workload: &Value, depth: usize) -> Vec<Field> {
    let mut fields = Vec::new();
    visit("", workload, depth, &mut fields);
    fields
}

fn visit(path: &str, value: &Value, depth: usize, fields: &mut Vec<Field>) {
    let field = path.rsplit('/').next().unwrap_or_default();
    let is_container = path.ends_with(')')
        && (path.contains("/containers/") || path.contains("/initContainers/"))
        && !path.contains("/env/");
    match value {
        _ if depth == 0 => fields.push(Field::new(path, value)),
        Value::Array(items)
            if ["containers", "env", "initContainers", "volumes"].contains(&field)
                && items.iter().all(|item| item["name"].is_string()) =>
        {
            for item in items {
                let name = jsonptr::Token::new(json::text(&item["name"]));
                visit(&format!("{path}/(name={})", name.encoded()), item, depth - 1, fields);
            }
        }
        Value::Object(members)
            if is_container || ["", "annotations", "labels", "metadata", "spec", "template"].contains(&field) =>
        {
            for (key, member) in members.iter().filter(|(key, _)| !(is_container && *key == "name")) {
                visit(&format!("{path}/{}", jsonptr::Token::new(key).encoded()), member, depth - 1, fields);
            }
        }
        _ => fields.push(Field::new(path, value)),
    }
}

pub(super) fn full_path(stored: &str) -> String {
    if stored.starts_with('/') { stored.to_owned() } else { format!("{POD_SPEC}{stored}") }
}

/// Whether `path` is `outer`, or lies below it.
pub(super) fn is_within(path: &str, outer: &str) -> bool {
    path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
