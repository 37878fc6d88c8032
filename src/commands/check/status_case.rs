//! A team's test case for a guard. docs/enforcing.md gives the format.

use fencepost_protocol::{
    Reason, User, WriteScope, json,
    status::{Answer, Facts, Guard, Verdict, Write},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::metadata;

/// A stored object, a write to it, and what must come of that under Enforce.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Case {
    /// Names the case in the report.
    pub(crate) name: String,
    /// Whether the kind has a status subresource. If it is absent, the file's setting applies.
    status_subresource: Option<bool>,
    generation: Option<i64>,
    #[serde(default, deserialize_with = "object")]
    stored: Value,
    /// The rules of a guard for this case alone, and the other fields of its spec.
    rules: Option<Value>,
    guard: Option<Value>,
    user: Option<String>,
    /// The write, as a merge patch on the stored object.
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
    Word(ExpectedResult),
    Repaired(serde_json::Map<String, Value>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ExpectedResult {
    Lands,
    Conflict,
    Forbidden,
    Unchanged,
}

/// The result of running a [`Case`].
#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "result", content = "why")]
pub(crate) enum CaseResult {
    /// The write had the expected result.
    Passed,
    /// The write had another result, which the text describes.
    Failed(String),
    /// A rule needs a live read, which a case cannot give. The text names the rule.
    NotJudged(String),
}

impl Case {
    /// The StatusGuard that the case brings along, if it does.
    pub(crate) fn own_guard(&self) -> Option<Value> {
        let mut spec = json!({"target": {"group": "example.com", "resource": "widgets"}, "mode": "Enforce", "rules": self.rules.as_ref()?});
        json_patch::merge(&mut spec, self.guard.as_ref().unwrap_or(&json!({})));
        Some(
            json!({"apiVersion": "fencepost.dev/v1alpha1", "kind": "StatusGuard", "metadata": {"name": "case"}, "spec": spec}),
        )
    }

    /// Judges the write with `guard`. `has_status_subresource` applies unless the case says otherwise.
    /// An error says what is wrong with the case.
    pub(crate) fn run(&self, guard: &Guard, has_status_subresource: bool) -> Result<CaseResult, String> {
        let has_status_subresource = self.status_subresource.unwrap_or(has_status_subresource);
        // Without a subresource, storing the status has raised the generation.
        let generation = self.generation.unwrap_or(1).saturating_add((!has_status_subresource).into());
        let patched = |mut object: Value, patch: &Value| {
            if patch.is_object() {
                json_patch::merge(&mut object, patch);
            }
            object
        };
        let stored = patched(
            json!({"metadata": {"name": "it", "namespace": "default", "uid": "stored", "generation": generation}}),
            &self.stored,
        );
        metadata::validate(&stored)?;
        metadata::validate(&patched(stored.clone(), &self.write))?;
        let scope = match (has_status_subresource, self.write.get("status")) {
            (false, _) => WriteScope::Whole,
            (true, Some(_)) => WriteScope::CustomStatus,
            (true, None) => WriteScope::Main,
        };
        let user = User { username: self.user.clone().unwrap_or_default(), ..User::default() };
        let after =
            |patch: &Value| Write::new(scope, user.clone(), Some(stored.clone()), &patched(stored.clone(), patch));
        let write = after(&self.write);
        let Verdict { answer, violations, unjudged, .. } = guard.judge(&write, None, &Facts::default());
        if let Some(unjudged) = unjudged.first() {
            return Ok(CaseResult::NotJudged(format!("rule {:?} needs a live read", unjudged.rule)));
        }
        let kept = match &answer {
            Answer::Allow => Ok(&write.new),
            Answer::Amend(amended) => Ok(amended),
            Answer::Deny(refusal) => Err(refusal.reason),
        };
        let passed = match (&self.expect, kept) {
            (Expectation::Word(ExpectedResult::Conflict), _) => kept == Err(Reason::Conflict),
            (Expectation::Word(ExpectedResult::Forbidden), _) => kept == Err(Reason::Forbidden),
            (_, Err(_)) => false,
            (Expectation::Word(ExpectedResult::Lands), Ok(kept)) => json::same(Some(kept), Some(&write.new)),
            (Expectation::Word(ExpectedResult::Unchanged), Ok(kept)) => write.is_no_op(kept),
            (Expectation::Repaired(patch), Ok(kept)) => json::same(Some(kept), Some(&after(&patch.clone().into()).new)),
        };
        Ok(match violations.first() {
            _ if passed => CaseResult::Passed,
            Some(violation) => CaseResult::Failed(format!("the write is {}: {violation}", violation.consequence())),
            None => CaseResult::Failed("the write lands: it violates no rule".to_owned()),
        })
    }
}

#[cfg(test)]
mod tests {
    use fencepost_protocol::status::testing::guard;

    use super::*;

    #[test]
    fn a_case_may_say_whether_its_kind_has_a_status_subresource() {
        // A write to `/status` cannot change the spec, so only a kind without the subresource refuses this one.
        let guard = guard("freeze: {path: /spec}");
        for (field, file_says, expect) in [
            ("", true, "lands"),
            ("", false, "forbidden"),
            ("statusSubresource: false", true, "forbidden"),
            ("statusSubresource: true", false, "lands"),
        ] {
            let text = format!("name: a\nwrite: {{spec: 1, status: 1}}\nexpect: {expect}\n{field}");
            let case = Case::deserialize(serde_saphyr::from_str::<Value>(&text).unwrap()).unwrap();
            assert_eq!(
                case.run(&guard, file_says),
                Ok(CaseResult::Passed),
                "{field:?} in a file that says {file_says}"
            );
        }
    }
}
