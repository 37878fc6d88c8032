//! `require`: something holds of the object after the write.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::{Check, Compiled, Failure, Finding, Scope};
use crate::{
    cel,
    guard::{Action, Problem},
    path::Path,
    status::{
        Facts,
        expression::{Builder, plain_keys},
        predicate::{Operator, Side, Test, parse_path},
        write::Change,
    },
};

/// Violated when the test does not hold of the new object. Deny and Drop let pass an entry that was already broken.
/// Repair, which is for DoesNotExist, removes the value.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Require {
    /// The value, as a JSON Pointer such as /status/reason.
    #[schemars(length(max = 1024))]
    path: String,
    operator: Operator,
    /// For In and NotIn. Always strings: numbers and booleans compare by their JSON text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 256)))]
    values: Vec<String>,
}

impl Require {
    pub(super) fn compile(&self) -> Compiled {
        if self.operator == Operator::Behind {
            return Err(Problem::new(
                "operator",
                "Behind tests the stored object, which no write can mend: use it in when",
            ));
        }
        Ok(Box::new(RequireCheck {
            path: parse_path("path", &self.path)?,
            test: Test::new(self.operator, &self.values)?,
        }))
    }
}

#[derive(Debug)]
struct RequireCheck {
    path: Path,
    test: Test,
}

impl Check for RequireCheck {
    fn findings(&self, change: Change<'_>, _: &Facts) -> Vec<Finding<'_>> {
        let mut findings = Vec::new();
        self.path.walk_judged(change.objects, |found| {
            if !self.test.holds(found, Side::New, change) {
                let failed_before = if self.test.is_one_sided() {
                    !self.test.holds(found, Side::Old, change)
                } else {
                    !found.value.differ()
                };
                let failed_before_write = found.entry_root.old.is_some() && failed_before;
                let why = match self.test.operator {
                    Operator::In => "this must be one of the rule's values. Send one of them.",
                    Operator::NotIn => "this may not be one of the rule's values. Send another.",
                    Operator::Exists => "this value must exist. Send it in the same write.",
                    Operator::DoesNotExist => "this value may not exist. Remove it in the same write.",
                    Operator::Changed => "this value must change. Send a new one in the same write.",
                    Operator::Increased => "this value must increase. Send a higher one in the same write.",
                    Operator::Unchanged | Operator::Behind => "this value may not change. Keep what is stored.",
                };
                findings.push(Finding::Failure(Failure {
                    failed_before_write,
                    ..Failure::at(&self.path, found, why.to_owned())
                }));
            }
        });
        findings
    }

    fn prefilter(&self, builder: &mut Builder, status_is_written: bool) -> String {
        match plain_keys(self.path.tokens()).filter(|_| status_is_written && self.test.is_one_sided()) {
            Some(keys) => cel::bind("v", &cel::get("object", &keys), &cel::not(&self.test.cel_if_certain(true, "v"))),
            None => builder.mark_unfiltered(cel::ALWAYS.to_owned()),
        }
    }

    fn paths(&self) -> &[Path] {
        std::slice::from_ref(&self.path)
    }

    fn actions(&self) -> &'static [Action] {
        match self.test.operator {
            Operator::DoesNotExist => &[Action::Deny, Action::Drop, Action::Repair],
            _ => &[Action::Deny, Action::Drop],
        }
    }

    fn scope(&self) -> Scope {
        Scope::State
    }
}

#[cfg(test)]
mod tests {
    use crate::status::testing::violated;

    const NO_REASON: &str = "require: {path: /status/reason, operator: DoesNotExist}, when: [{path: /status/ok, operator: In, values: ['true']}]";

    #[test]
    fn a_predicate_that_comes_to_hold_breaks_an_unchanged_value() {
        assert_eq!(
            violated(NO_REASON, "status: {ok: false, reason: a}", "status: {ok: true, reason: a}"),
            ["/status/reason"]
        );
    }

    #[test]
    fn only_a_repair_touches_what_was_already_broken_and_only_if_it_changes() {
        let (repair, broken) = (format!("{NO_REASON}, action: Repair"), "status: {ok: true, reason: a}");
        assert_eq!(violated(NO_REASON, broken, "status: {ok: true, reason: b}"), [""; 0]);
        assert_eq!(violated(&repair, broken, "status: {ok: true, reason: b}"), ["/status/reason"]);
        assert_eq!(violated(&repair, broken, "status: {ok: true, reason: a, other: 1}"), [""; 0]);
    }

    #[test]
    fn an_entry_that_stays_need_not_increase() {
        let rule = "require: {path: /status/n/*, operator: Increased}";
        assert_eq!(
            violated(rule, "status: {n: {a: 1, b: 1, c: 1}}", "status: {n: {a: 2, b: 1, c: 0}}"),
            ["/status/n/c"]
        );
    }

    #[test]
    fn a_new_entry_was_not_already_broken() {
        let rule = "require: {path: /status/nodes/*/stage, operator: Exists}";
        assert_eq!(
            violated(rule, "status: {nodes: {a: {}}}", "status: {nodes: {a: {}, b: {}}}"),
            ["/status/nodes/b/stage"]
        );
    }
}
