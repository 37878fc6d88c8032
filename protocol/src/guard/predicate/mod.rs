//! `when` and `unless`: whether a rule applies to an entry.

pub mod operator;

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::operator::{Operand, Operator, Side, Test, ValueFrom, parse_path};
use super::Problem;
use crate::{
    User,
    cel::{
        self,
        exact::{Entry, Exact, Reader, Visit},
        expression::Builder,
    },
    path::{Binding, Bindings, Path, Sides},
};

/// A compiled item of `when` or `unless`.
#[derive(Clone, Debug)]
pub(crate) enum Predicate {
    Writer { users: Vec<String>, groups: Vec<String> },
    Value(Test),
}

impl Predicate {
    pub(crate) fn compile(spec: &PredicateSpec) -> Result<Self, Problem> {
        let writer = |field, users: &[String], groups: &[String]| {
            if users.is_empty() && groups.is_empty() {
                return Err(Problem::new(field, "name at least one"));
            }
            if spec.operator.is_some() || spec.of.is_some() || !spec.values.is_empty() || spec.value_from.is_some() {
                return Err(Problem::new(field, "operator, values, valueFrom and of go only with path: remove them"));
            }
            Ok(Self::Writer { users: users.to_vec(), groups: groups.to_vec() })
        };
        match (&spec.users, &spec.groups, &spec.path) {
            (Some(users), None, None) => writer("users", users, &[]),
            (None, Some(groups), None) => writer("groups", &[], groups),
            (None, None, Some(path)) => {
                let subject = Operand { path: parse_path("path", path)?, side: spec.of.unwrap_or(Side::New) };
                let operator =
                    spec.operator.ok_or_else(|| Problem::new("operator", "a path needs one, such as In or Exists"))?;
                let test = Test::new(subject, operator, &spec.values, spec.value_from.as_ref())?;
                if spec.of.is_some() && !test.is_one_sided() {
                    return Err(Problem::new("of", format!("{operator:?} chooses its own side: remove it")));
                }
                Ok(Self::Value(test))
            }
            _ => Err(Problem::new("", PredicateSpec::ONE_SUBJECT)),
        }
    }

    pub(crate) fn test(&self) -> Option<&Test> {
        match self {
            Self::Writer { .. } => None,
            Self::Value(test) => Some(test),
        }
    }

    /// Finds the entries of the rule's path, `of`, for which the predicate holds, in one walk.
    pub(crate) fn matching_entries(&self, of: Option<&Path>, objects: Sides<'_>, user: &User) -> MatchingEntries {
        let mut matching = MatchingEntries { shared: 0, entries: BTreeSet::new() };
        match self {
            Self::Writer { users, groups } => {
                if user.is_among(users, groups) {
                    matching.entries.insert(Vec::new());
                }
            }
            Self::Value(test) => {
                let Operand { path, side } = &test.subject;
                let holds = test.on(objects);
                matching.shared = of.map_or(0, |of| of.shared_wildcards(path));
                path.walk(objects, |found| {
                    // A wildcard beyond the shared ones ranges over the tested object's entries, not the other's.
                    let on_other_side_only = found.entry.len() > matching.shared
                        && test.is_one_sided()
                        && side.of(found.entry_root).is_none();
                    if !on_other_side_only && holds(found) {
                        matching.entries.insert(found.entry[..matching.shared].to_vec());
                    }
                });
            }
        }
        matching
    }

    /// Exact CEL for whether the predicate holds for one entry of the rule's path, `of`.
    pub(crate) fn holds_in_cel(&self, reader: &Reader<'_>, of: Option<&Path>, entry: &Entry) -> Exact {
        let test = match self {
            Self::Writer { users, groups } => return Ok(cel::writer_among(users, groups)),
            Self::Value(test) => test,
        };
        let Operand { path, side } = &test.subject;
        let shared = of.map_or(0, |of| of.shared_wildcards(path));
        reader.any_entry(path, (entry, shared), Visit::ALL, &|found| {
            let further = found.matched_after(shared).filter(|_| test.is_one_sided());
            let is_on_this_side = further.map(|matched| format!("{} != null", side.in_cel(matched)));
            Ok(cel::all(is_on_this_side.into_iter().chain([test.holds_in_cel(reader, found)?])))
        })
    }

    /// CEL that is true only if the predicate is sure to come out as `outcome`. `status_is_written` says that `object.status` is
    /// what would be stored, which is not so for a write to the main resource.
    pub(crate) fn cel_if_certain(&self, builder: &mut Builder, outcome: bool, status_is_written: bool) -> String {
        match self {
            Self::Writer { users, groups } if outcome => cel::writer_among(users, groups),
            Self::Writer { users, groups } => cel::not(&cel::writer_among(users, groups)),
            Self::Value(test) => {
                test.cel_if_certain(builder, outcome, status_is_written).unwrap_or_else(|| cel::NEVER.to_owned())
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
    #[serde(rename = "valueFrom", skip_serializing_if = "Option::is_none")]
    pub(crate) value_from: Option<ValueFrom>,
}

impl PredicateSpec {
    pub(crate) const ONE_SUBJECT: &str = "give exactly one of users, groups and path";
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
