//! `when` and `unless`: whether a rule applies to an entry.

use std::{cmp::Ordering, collections::BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{expression::plain_keys, write::Change};
use crate::{
    cel,
    guard::Problem,
    json::{self, Number},
    path::{Binding, Bindings, Match, Path},
};

/// A compiled item of `when` or `unless`.
#[derive(Clone, Debug)]
pub(crate) enum Predicate {
    Writer { users: Vec<String>, groups: Vec<String> },
    Value { path: Path, test: Test, side: Side },
}

impl Predicate {
    pub(crate) fn compile(spec: &PredicateSpec) -> Result<Self, Problem> {
        let writer = |field, users: &[String], groups: &[String]| {
            if users.is_empty() && groups.is_empty() {
                return Err(Problem::new(field, "name at least one"));
            }
            if spec.operator.is_some() || spec.of.is_some() || !spec.values.is_empty() {
                return Err(Problem::new(field, "operator, values and of go only with path: remove them"));
            }
            Ok(Self::Writer { users: users.to_vec(), groups: groups.to_vec() })
        };
        match (&spec.users, &spec.groups, &spec.path) {
            (Some(users), None, None) => writer("users", users, &[]),
            (None, Some(groups), None) => writer("groups", &[], groups),
            (None, None, Some(path)) => {
                let path = parse_path("path", path)?;
                let operator =
                    spec.operator.ok_or_else(|| Problem::new("operator", "a path needs one, such as In or Exists"))?;
                let test = Test::new(operator, &spec.values)?;
                if spec.of.is_some() && !test.is_one_sided() {
                    return Err(Problem::new("of", format!("{operator:?} chooses its own side: remove it")));
                }
                Ok(Self::Value { path, test, side: spec.of.unwrap_or(Side::New) })
            }
            _ => Err(Problem::new("", PredicateSpec::ONE_SUBJECT)),
        }
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        match self {
            Self::Writer { .. } => None,
            Self::Value { path, .. } => Some(path),
        }
    }

    /// Finds the entries of the rule's path, `of`, for which the predicate holds, in one walk.
    pub(crate) fn matching_entries(&self, of: Option<&Path>, change: Change<'_>) -> MatchingEntries {
        let mut matching = MatchingEntries { shared: 0, entries: BTreeSet::new() };
        match self {
            Self::Writer { users, groups } => {
                if change.write.user.is_among(users, groups) {
                    matching.entries.insert(Vec::new());
                }
            }
            Self::Value { path, test, side } => {
                matching.shared = of.map_or(0, |of| of.shared_wildcards(path));
                path.walk(change.objects, |found| {
                    // A wildcard beyond the shared ones ranges over the tested object's entries, not the other's.
                    let entry_root = if *side == Side::Old { found.entry_root.old } else { found.entry_root.new };
                    let on_other_side_only =
                        found.entry.len() > matching.shared && test.is_one_sided() && entry_root.is_none();
                    if !on_other_side_only && test.holds(found, *side, change) {
                        matching.entries.insert(found.entry[..matching.shared].to_vec());
                    }
                });
            }
        }
        matching
    }

    /// CEL that is true only if the predicate is sure to come out as `outcome`. `status_is_written` says that `object.status` is
    /// what would be stored, which is not so for a write to the main resource.
    pub(crate) fn cel_if_certain(&self, outcome: bool, status_is_written: bool) -> String {
        match self {
            Self::Writer { users, groups } if outcome => cel::writer_among(users, groups),
            Self::Writer { users, groups } => cel::not(&cel::writer_among(users, groups)),
            Self::Value { path, test, side } => {
                let object = match side {
                    Side::Old => "oldObject",
                    Side::New if status_is_written && path.in_status() => "object",
                    Side::New => return cel::NEVER.to_owned(),
                };
                match plain_keys(path.tokens()) {
                    Some(keys) if test.is_one_sided() => {
                        cel::bind("v", &cel::get(object, &keys), &test.cel_if_certain(outcome, "v"))
                    }
                    _ => cel::NEVER.to_owned(),
                }
            }
        }
    }
}

/// The entries of a rule's path for which a predicate holds.
pub(crate) struct MatchingEntries {
    /// How many wildcards the predicate's path shares with the rule's. Each of `entries` has that many bindings.
    shared: usize,
    entries: BTreeSet<Bindings>,
}

impl MatchingEntries {
    /// Whether the predicate holds for `entry`. If `entry` has too few bindings, any entry that starts with them
    /// counts.
    pub(crate) fn contains(&self, entry: &[Binding]) -> bool {
        let start = &entry[..self.shared.min(entry.len())];
        self.entries.range(start.to_vec()..).next().is_some_and(|found| found.starts_with(start))
    }
}

/// An operator with its values.
#[derive(Clone, Debug)]
pub(crate) struct Test {
    pub(crate) operator: Operator,
    pub(crate) values: Vec<String>,
}

impl Test {
    pub(crate) fn new(operator: Operator, values: &[String]) -> Result<Self, Problem> {
        match (matches!(operator, Operator::In | Operator::NotIn), values.is_empty()) {
            (true, true) => Err(Problem::new("values", format!("{operator:?} needs at least one value"))),
            (false, false) => {
                Err(Problem::new("values", format!("{operator:?} takes no values: remove them, or use In")))
            }
            _ => Ok(Self { operator, values: values.to_vec() }),
        }
    }

    /// Whether the test looks at one value, as a label selector does, rather than comparing the old with the new.
    pub(crate) fn is_one_sided(&self) -> bool {
        matches!(self.operator, Operator::In | Operator::NotIn | Operator::Exists | Operator::DoesNotExist)
    }

    pub(crate) fn holds(&self, found: Match<'_>, side: Side, change: Change<'_>) -> bool {
        let (old, new) = (found.value.old, found.value.new);
        let value = if side == Side::Old { old } else { new };
        let listed = |value: &Value| self.values.iter().any(|listed| *listed == json::text(value));
        match self.operator {
            Operator::In => value.is_some_and(listed),
            Operator::NotIn => !value.is_some_and(listed),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Changed => found.value.differ(),
            Operator::Unchanged => !found.value.differ(),
            Operator::Increased => old.zip(new).and_then(|(old, new)| json::order(old, new)) == Some(Ordering::Less),
            Operator::Behind => {
                let generation = change.stored_metadata("generation").and_then(Number::of);
                old.and_then(Number::of).zip(generation).is_some_and(|(stored, generation)| stored < generation)
            }
        }
    }

    /// CEL that is true only if the test of the variable `v` is sure to come out as `outcome`.
    pub(crate) fn cel_if_certain(&self, outcome: bool, v: &str) -> String {
        // CEL prints other types differently from JSON.
        let printable = format!("(type({v}) == string || type({v}) == int || type({v}) == bool)");
        let listed = format!("string({v}) in {}", cel::list(&self.values));
        match (self.operator, outcome) {
            (Operator::In, true) | (Operator::NotIn, false) => format!("({printable} && {listed})"),
            (Operator::In, false) | (Operator::NotIn, true) => format!("({v} == null || {printable} && !({listed}))"),
            (Operator::Exists, true) | (Operator::DoesNotExist, false) => format!("{v} != null"),
            (Operator::Exists, false) | (Operator::DoesNotExist, true) => format!("{v} == null"),
            _ => cel::NEVER.to_owned(),
        }
    }
}

/// A test of the writer (users or groups) or of the object (path and operator).
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.users), has(self.groups), has(self.path)].exists_one(given, given)",
    "message": PredicateSpec::ONE_SUBJECT,
}]))]
#[expect(missing_docs, reason = "in the CRD, a comment on a field would replace the description of its type")]
pub struct PredicateSpec {
    /// Holds if the writer has one of these user names.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), inner(length(max = 512)))]
    pub users: Option<Vec<String>>,
    /// Holds if the writer is in one of these groups.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), inner(length(max = 512)))]
    pub groups: Option<Vec<String>>,
    /// The value to test. Where it starts with the rule's wildcards it means the same entry; with further wildcards the
    /// predicate holds if any match does.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator: Option<Operator>,
    /// For In and NotIn. Always strings: numbers and booleans compare by their JSON text, so quote "true" and "3".
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 256)))]
    pub values: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub of: Option<Side>,
}

impl PredicateSpec {
    pub(crate) const ONE_SUBJECT: &str = "give exactly one of users, groups and path";
}

/// In, NotIn, Exists and DoesNotExist work as in a label selector. Changed, Unchanged and Increased compare the new
/// value with the stored one. Behind holds if the stored value is lower than metadata.generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "a comment on a variant would turn the CRD's `enum` into a `oneOf`")]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Changed,
    Unchanged,
    Increased,
    Behind,
}

/// Which object In, NotIn, Exists and DoesNotExist look at: the New one (the default) or the Old, stored one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "a comment on a variant would turn the CRD's `enum` into a `oneOf`")]
pub enum Side {
    New,
    Old,
}

pub(crate) fn parse_path(field: &str, text: &str) -> Result<Path, Problem> {
    text.parse().map_err(|why: String| Problem::new(field, why))
}

#[cfg(test)]
mod tests {
    use crate::status::testing::violated;

    #[test]
    fn a_predicate_that_shares_the_wildcard_looks_at_the_same_entry() {
        let rule = "freeze: {path: /status/n/*/v}, when: [{path: /status/n/*/on, operator: In, values: ['true']}]";
        let found =
            violated(rule, "status: {n: {a: {v: 1}, b: {v: 1}}}", "status: {n: {a: {v: 2, 'on': true}, b: {v: 2}}}");
        assert_eq!(found, ["/status/n/a/v"]);
    }

    #[test]
    fn a_further_wildcard_holds_if_any_entry_of_that_object_does() {
        let rule = "freeze: {path: /status/v}, when: [{path: /status/n/*/done, operator: DoesNotExist}]";
        let stored = "status: {v: 1, n: {a: {}, b: {}}}";
        assert_eq!(violated(rule, stored, "status: {v: 2, n: {a: {done: 1}, b: {}}}"), ["/status/v"]);
        assert_eq!(violated(rule, stored, "status: {v: 2, n: {a: {done: 1}}}"), [""; 0]);
    }

    #[test]
    fn each_operator_holds_when_it_should() {
        for (predicate, old, new, holds) in [
            ("operator: In, values: ['3']", "1", "3", true),
            ("operator: In, values: ['']", "1", "null", false),
            ("operator: In, values: ['3'], of: Old", "1", "3", false),
            ("operator: NotIn, values: [a]", "a", "null", true),
            ("operator: Exists, of: Old", "a", "null", true),
            ("operator: Changed", "null", "a", true),
            ("operator: Unchanged", "null", "null", true),
            ("operator: Increased", "9", "'10'", true),
            ("operator: Increased", "null", "1", false),
            ("operator: Behind", "4", "5", true),
            ("operator: Behind", "5", "4", false),
            ("operator: Behind", "null", "4", false),
        ] {
            let rule = format!("freeze: {{path: /status/v}}, when: [{{path: /status/p, {predicate}}}]");
            let found = violated(&rule, &format!("status: {{v: 1, p: {old}}}"), &format!("status: {{v: 2, p: {new}}}"));
            assert_eq!(!found.is_empty(), holds, "{predicate}: {old} to {new}");
        }
    }
}
