//! Judges writes without a cluster: one given as two objects, or a team's test cases.

use std::collections::BTreeMap;

use kube::core::SelectorExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Answer, Door, Facts, Guard, Verdict, Write};
use crate::{Reason, User, api::Mode, json, selector};

impl Guard {
    /// Whether the guard's object selector matches, and its namespace selector as far as `labels` can tell.
    pub fn selects(&self, object: &Value, namespace_labels: Option<&BTreeMap<String, String>>) -> bool {
        let labels = BTreeMap::deserialize(&object["metadata"]["labels"]).unwrap_or_default();
        let in_namespace = |name| match namespace_labels {
            Some(labels) => self.namespaces().contains(name, labels),
            None => self.namespaces().needs_labels() || self.namespaces().contains(name, &BTreeMap::new()),
        };
        selector::compile("", self.spec.object_selector.as_ref()).is_ok_and(|selector| selector.matches(&labels))
            && object["metadata"]["namespace"].as_str().is_none_or(|name| name != "kube-system" && in_namespace(name))
    }

    /// The same guard under Enforce, to show what it would do.
    #[must_use]
    pub fn enforcing(mut self) -> Self {
        self.spec.mode = Mode::Enforce;
        self
    }
}

impl Door {
    /// The door through which `old` most likely became `new`. `split` says whether the kind has a status subresource.
    pub fn between(old: &Value, new: &Value, split: Option<bool>) -> Self {
        let differs = |field: &str| !json::same(old.get(field), new.get(field));
        let mut fields = [old, new].into_iter().filter_map(Value::as_object).flat_map(serde_json::Map::keys);
        let more = fields.any(|field| field != "status" && field != "metadata" && differs(field));
        match split {
            Some(false) => Self::Whole,
            // No one write to a kind with the subresource could do both, so both are judged.
            _ if more && (split.is_none() || differs("status")) => Self::Whole,
            _ if differs("status") => Self::BuiltInStatus,
            _ => Self::Main,
        }
    }
}

/// A stored object, a write to it, and what must come of that under Enforce.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub name: String,
    /// `Gadget` stands for a kind without a status subresource.
    kind: Option<String>,
    generation: Option<i64>,
    #[serde(default, deserialize_with = "object")]
    stored: Value,
    /// The rules of a guard for this case alone, and the other fields of its spec.
    rules: Option<Value>,
    guard: Option<Value>,
    user: Option<String>,
    /// A merge patch.
    #[serde(deserialize_with = "object")]
    write: Value,
    expect: Expectation,
}

fn object<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    serde_json::Map::deserialize(deserializer).map(Value::Object)
}

#[derive(Debug, Deserialize)]
#[serde(
    untagged,
    expecting = "lands, conflict, forbidden, unchanged, or the merge patch that gives the repaired object"
)]
enum Expectation {
    Word(Ending),
    Repaired(serde_json::Map<String, Value>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Ending {
    Lands,
    Conflict,
    Forbidden,
    Unchanged,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "result", content = "why")]
pub enum CaseResult {
    Passed,
    Failed(String),
    NotJudged(String),
}

impl Case {
    /// The StatusGuard that the case brings along, if it does.
    pub fn own_guard(&self) -> Option<Value> {
        let mut spec = json!({"target": {"group": "example.com", "resource": "widgets"}, "mode": "Enforce", "rules": self.rules.as_ref()?});
        json_patch::merge(&mut spec, self.guard.as_ref().unwrap_or(&json!({})));
        Some(
            json!({"apiVersion": "fencepost.dev/v1alpha1", "kind": "StatusGuard", "metadata": {"name": "case"}, "spec": spec}),
        )
    }

    /// `split` says whether the kind has a status subresource, unless the case says otherwise.
    pub fn run(&self, guard: &Guard, split: bool) -> CaseResult {
        let split = split && self.kind.as_deref() != Some("Gadget");
        // Without a subresource, storing the status has raised the generation.
        let generation = self.generation.unwrap_or(1).saturating_add((!split).into());
        let patched = |mut object: Value, patch: &Value| {
            patch.is_object().then(|| json_patch::merge(&mut object, patch));
            object
        };
        let stored = patched(
            json!({"metadata": {"name": "it", "namespace": "default", "uid": "stored", "generation": generation}}),
            &self.stored,
        );
        let door = match (split, self.write.get("status")) {
            (false, _) => Door::Whole,
            (true, Some(_)) => Door::CustomStatus,
            (true, None) => Door::Main,
        };
        let user = User { username: self.user.clone().unwrap_or_default(), ..User::default() };
        let after =
            |patch: &Value| Write::new(door, user.clone(), Some(stored.clone()), patched(stored.clone(), patch));
        let write = after(&self.write);
        let Verdict { answer, violations, unjudged } = guard.judge(&write, None, &Facts::default());
        if let Some(unjudged) = unjudged.first() {
            return CaseResult::NotJudged(format!("rule {:?} needs a live read", unjudged.rule));
        }
        let kept = match &answer {
            Answer::Allow => Ok(&write.new),
            Answer::Amend(amended) => Ok(amended),
            Answer::Deny(refusal) => Err(refusal.reason),
        };
        let passed = match (&self.expect, kept) {
            (Expectation::Word(Ending::Conflict), _) => kept == Err(Reason::Conflict),
            (Expectation::Word(Ending::Forbidden), _) => kept == Err(Reason::Forbidden),
            (_, Err(_)) => false,
            (Expectation::Word(Ending::Lands), Ok(kept)) => json::same(Some(kept), Some(&write.new)),
            (Expectation::Word(Ending::Unchanged), Ok(kept)) => write.is_no_op(kept),
            (Expectation::Repaired(patch), Ok(kept)) => json::same(Some(kept), Some(&after(&patch.clone().into()).new)),
        };
        match violations.first() {
            _ if passed => CaseResult::Passed,
            Some(violation) => CaseResult::Failed(format!("the write is {}: {violation}", violation.consequence())),
            None => CaseResult::Failed("the write lands: it violates no rule".to_owned()),
        }
    }
}
