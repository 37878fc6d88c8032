//! Lets unit tests state guards and writes in a line of YAML.

#![allow(missing_docs, clippy::missing_panics_doc, clippy::unwrap_used, reason = "only tests use it")]

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Facts, Guard, Write, spec::StatusGuard};
use crate::{
    User, WriteScope,
    guard::Problem,
    key::SigningKey,
    mark::{Marker, Words},
    path::Schema,
};

pub fn over(mut defaults: Value, yaml: &str) -> Value {
    let options = serde_saphyr::options! { strict_booleans: true };
    json_patch::merge(&mut defaults, &serde_saphyr::from_str_with_options(yaml, options).unwrap());
    defaults
}

pub fn compile(spec: &str) -> Result<Guard, Vec<Problem>> {
    let mut spec_value = over(json!({"mode": "Enforce"}), spec);
    if spec_value["target"].is_null() {
        spec_value["target"] = json!({"group": "example.com", "resource": "widgets"});
    }
    Guard::compile(&StatusGuard::new("test", serde_json::from_value(spec_value).unwrap()))
}

pub fn guard(rule: &str) -> Guard {
    compile(&format!("rules: [{{name: rule, {rule}}}]")).unwrap()
}

/// A write by the user `operator` to an object at generation 5.
pub fn write(scope: WriteScope, stored: &str, sent: &str) -> Write {
    let object = |yaml| over(json!({"metadata": {"generation": 5, "uid": "uid", "namespace": "ns"}}), yaml);
    Write::new(scope, User { username: "operator".into(), ..User::default() }, Some(object(stored)), &object(sent))
}

/// The paths at which a write to `/status` violates one rule.
pub fn violated(rule: &str, stored: &str, sent: &str) -> Vec<String> {
    let verdict = guard(rule).judge(&write(WriteScope::CustomStatus, stored, sent), None, &Facts::default());
    verdict.violations.into_iter().map(|violation| violation.path).collect()
}

/// Checks, for each row, whether changing `/status/v` from the first value to the second violates `rule`.
pub fn assert_rows(rule: &str, rows: &[(&str, &str, bool)]) {
    for (old, new, expected) in rows {
        let found = violated(rule, &format!("status: {{v: {old}}}"), &format!("status: {{v: {new}}}"));
        assert_eq!(!found.is_empty(), *expected, "{rule}: {old} to {new}");
    }
}

pub fn marker(rule: &str) -> Marker {
    let mut words = Words::default();
    guard(rule).add_words_to(&mut words);
    let root = json!({"properties": {"size": {"items": {"enum": ["Small"]}}}});
    words.add_schema(&Schema { root, ..Schema::default() });
    Marker { key: Arc::new(SigningKey::new(b"key").unwrap()), words }
}

/// The rules that the pre-filter cannot judge in a write to `/status`.
pub fn unfiltered_rules(guard: &Guard) -> Vec<String> {
    super::cel::prefilter::compile(&guard.rules.iter().collect::<Vec<_>>(), &[WriteScope::CustomStatus]).unfiltered
}
