//! Finds the rules that no write can violate, because they wait for a change that no update makes.
//!
//! A stored guard may have one, so this is no part of compiling it. Such a rule is refused when it is added, and is off
//! if it is stored.

use super::{Guard, Rule};
use crate::{
    guard::{
        Problem,
        predicate::{Predicate, operator::Operator},
    },
    path::Path,
};

/// The fields of `metadata` that the rules never see change.
const FIXED_METADATA: [&str; 8] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "managedFields",
    "name",
    "namespace",
    "resourceVersion",
    "uid",
];

fn is_fixed(path: &Path) -> bool {
    match path.root() {
        "apiVersion" | "kind" => true,
        "metadata" => path.second_key().is_some_and(|field| FIXED_METADATA.contains(&field)),
        _ => false,
    }
}

impl Rule {
    /// If no write can violate the rule, returns the path that is to blame and a sentence that says so.
    pub(super) fn can_never_fire(&self) -> Option<(&Path, String)> {
        fn fixed_under<'a>(predicates: &'a [Predicate], operators: &[Operator]) -> Option<&'a Path> {
            let tests = predicates.iter().filter_map(Predicate::test).filter(|test| operators.contains(&test.operator));
            tests.map(|test| &test.subject.path).find(|path| is_fixed(path))
        }
        let triggers = self.triggers();
        let path = (triggers.first().copied().filter(|_| triggers.iter().all(|path| is_fixed(path))))
            .or_else(|| fixed_under(&self.when, &[Operator::Changed, Operator::Increased]))
            .or_else(|| fixed_under(&self.unless, &[Operator::Unchanged]))?;
        let hint = match path.second_key() {
            Some("deletionTimestamp") => " (a delete sets it, and a StatusGuard judges no delete)",
            _ => "",
        };
        Some((path, format!("the rule can never be violated, because no client's update changes {path}{hint}")))
    }
}

impl Guard {
    /// Refuses each rule that can never be violated, unless the guard that is stored already has it.
    pub fn check_can_fire(&self, stored: Option<&Self>) -> Result<(), Vec<Problem>> {
        let was_stored = |rule: &Rule| {
            let earlier = stored.into_iter().flat_map(|guard| &guard.rules);
            earlier.filter(|earlier| earlier.name == rule.name).any(|earlier| earlier.can_never_fire().is_some())
        };
        let problem = |(index, rule): (usize, &Rule)| {
            let (_, why) = rule.can_never_fire().filter(|_| !was_stored(rule))?;
            Some(Problem::new(
                format!("spec.rules[{index}]"),
                format!("{why}: remove the rule, or choose another path"),
            ))
        };
        let problems: Vec<_> = self.rules.iter().enumerate().filter_map(problem).collect();
        if problems.is_empty() { Ok(()) } else { Err(problems) }
    }
}

#[cfg(test)]
mod tests {
    use crate::status::testing::guard;

    #[test]
    fn a_rule_that_waits_for_a_change_that_no_update_makes_is_refused_unless_it_is_stored() {
        for (rule, refused) in [
            ("freeze: {path: /metadata/deletionTimestamp}", true),
            ("monotonic: {path: /metadata/resourceVersion}", true),
            ("transitions: {path: /kind, terminal: [a]}", true),
            ("require: {path: /metadata/deletionTimestamp, operator: DoesNotExist}", true),
            ("fence: {}, when: [{path: /metadata/uid, operator: Changed}]", true),
            ("fence: {}, unless: [{path: /metadata/name, operator: Unchanged}]", true),
            ("fence: {}, unless: [{path: /metadata/deletionTimestamp, operator: Exists}]", false),
            (
                "require: {path: /metadata/deletionTimestamp, operator: Exists}, when: [{path: /status/a, operator: Exists}]",
                false,
            ),
            ("freeze: {path: /metadata/generation}", false),
            ("freeze: {path: /metadata}", false),
        ] {
            let guard = guard(rule);
            assert_eq!(guard.check_can_fire(None).is_err(), refused, "{rule}");
            assert!(guard.check_can_fire(Some(&guard)).is_ok(), "{rule}");
        }
    }
}
