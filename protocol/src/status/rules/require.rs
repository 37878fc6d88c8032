//! `require`: something holds of the object after the write.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::{Check, Compiled, Failure, PolicyCheck, RuleFinding, Scope};
use crate::{
    cel::{
        self,
        exact::{Entry, Exact, Reader},
        expression::Builder,
    },
    guard::{
        Action, Problem,
        predicate::operator::{Operand, Operator, Side, Test, ValueFrom, parse_path},
    },
    path::Path,
    status::{Facts, write::Change},
};

/// Violated when the test does not hold of the new object. Deny and Drop let pass an entry that was already broken.
/// Repair removes the value for DoesNotExist, and sets it for In with one value.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Require {
    /// The value, as a JSON Pointer such as /status/reason.
    #[schemars(length(max = 1024))]
    path: String,
    operator: Operator,
    /// For In and NotIn. Always strings: numbers and booleans compare by their JSON text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 256)))]
    values: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value_from: Option<ValueFrom>,
}

impl Require {
    pub(super) fn compile(&self) -> Compiled {
        if self.operator == Operator::Behind {
            return Err(Problem::new(
                "operator",
                "Behind tests the stored object, which no write can mend: use it in when",
            ));
        }
        let subject = Operand { path: parse_path("path", &self.path)?, side: Side::New };
        Ok(Box::new(RequireCheck(Test::new(subject, self.operator, &self.values, self.value_from.as_ref())?)))
    }
}

#[derive(Debug)]
struct RequireCheck(Test);

impl RequireCheck {
    /// A test against the stored object is about a change, so only a value that stays can have failed it before.
    fn tests_change(&self) -> bool {
        !self.0.is_one_sided() || self.0.value_from.as_ref().is_some_and(|from| from.side == Side::Old)
    }
}

impl Check for RequireCheck {
    fn findings(&self, change: Change<'_>, _: &Facts) -> Vec<RuleFinding<'_>> {
        let Self(test) = self;
        let holds = test.on(change.objects);
        let held = test.on(change.without_change().objects);
        let mut findings = Vec::new();
        test.subject.path.walk_judged(change.objects, |found| {
            if !holds(found) {
                let failed_before =
                    if self.tests_change() { !found.value.changed() } else { !held(found.without_change()) };
                findings.push(RuleFinding::Failure(Failure {
                    failed_before_write: found.entry_root.old.is_some() && failed_before,
                    ..Failure::at(&test.subject.path, found, self.advice())
                }));
            }
        });
        findings
    }

    fn prefilter(&self, builder: &mut Builder, status_is_written: bool) -> String {
        match self.0.cel_if_certain(builder, true, status_is_written).filter(|_| status_is_written) {
            Some(holds) => cel::not(&holds),
            None => builder.mark_unfiltered(cel::ALWAYS.to_owned()),
        }
    }

    fn as_policy(&self) -> Result<&dyn PolicyCheck, &'static str> {
        Ok(self)
    }

    fn paths(&self) -> &[Path] {
        std::slice::from_ref(&self.0.subject.path)
    }

    fn compared_paths(&self) -> &[Path] {
        self.0.value_from.as_ref().map_or(&[], |from| std::slice::from_ref(&from.path))
    }

    fn required_text(&self) -> Option<&str> {
        match (self.0.operator, self.0.values.as_slice()) {
            (Operator::In, [only]) => Some(only),
            _ => None,
        }
    }

    fn actions(&self) -> &'static [Action] {
        if self.0.operator == Operator::DoesNotExist || self.required_text().is_some() {
            &[Action::Deny, Action::Drop, Action::Repair]
        } else {
            &[Action::Deny, Action::Drop]
        }
    }

    fn scope(&self) -> Scope {
        Scope::State
    }
}

impl PolicyCheck for RequireCheck {
    fn fails(&self, reader: &Reader<'_>, entry: &Entry) -> Exact {
        Ok(cel::not(&self.0.holds_in_cel(reader, entry)?))
    }

    fn failed_before_write(&self, reader: &Reader<'_>, entry: &Entry) -> Result<Option<String>, String> {
        let failed = if self.tests_change() {
            cel::not(&reader.changed(&entry.value)?)
        } else {
            self.fails(reader, &entry.without_change())?
        };
        let existed = entry.matched_after(0).map(|matched| format!("{} != null", matched.old));
        Ok(Some(cel::all(existed.into_iter().chain([failed]))))
    }

    fn advice(&self) -> String {
        let compared = |relation| {
            let other = self.compared_paths().first().map(Path::to_string).unwrap_or_default();
            format!("this must {relation} the value at {other}. Read the object again, then decide anew.")
        };
        match self.0.operator {
            Operator::In => "this must be one of the rule's values. Send one of them.".into(),
            Operator::NotIn => "this may not be one of the rule's values. Send another.".into(),
            Operator::Exists => "this value must exist. Send it in the same write.".into(),
            Operator::DoesNotExist => "this value may not exist. Remove it in the same write.".into(),
            Operator::Changed => "this value must change. Send a new one in the same write.".into(),
            Operator::Increased => "this value must increase. Send a higher one in the same write.".into(),
            Operator::Unchanged | Operator::Behind => "this value may not change. Keep what is stored.".into(),
            Operator::Equals => compared("equal"),
            Operator::NotEquals => compared("differ from"),
            Operator::LessThan => compared("be less than"),
            Operator::GreaterThan => compared("be greater than"),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{
        WriteScope,
        status::{
            Facts,
            testing::{guard, violated, write},
        },
    };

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
        let repair = format!("{NO_REASON}, action: Repair");
        let broken = "status: {ok: true, reason: a}";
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
    fn a_comparison_with_the_stored_object_judges_each_change() {
        let rule = "require: {path: /status/n, operator: GreaterThan, valueFrom: {path: /status/n, of: Old}}";
        assert_eq!(violated(rule, "status: {n: 2}", "status: {n: 1}"), ["/status/n"]);
        assert_eq!(violated(rule, "status: {n: 2}", "status: {n: 3}"), [""; 0]);
    }

    #[test]
    fn a_spec_edit_is_not_blamed_for_a_status_that_has_yet_to_follow_it() {
        let guard = guard("require: {path: /status/hash, operator: Equals, valueFrom: {path: /spec/hash}}");
        for (sent, violations) in
            [("{spec: {hash: b}, status: {hash: a}}", 0), ("{spec: {hash: a}, status: {hash: b}}", 1)]
        {
            let write = write(WriteScope::Whole, "{spec: {hash: a}, status: {hash: a}}", sent);
            assert_eq!(guard.judge(&write, None, &Facts::default()).violations.len(), violations, "{sent}");
        }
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
