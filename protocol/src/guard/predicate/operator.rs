//! The operators of predicates and of `require`: whether a test holds, and CEL for when that is certain.

use std::{cmp::Ordering, collections::BTreeMap};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    cel::{
        self, comparison,
        exact::{self, CelSides, Entry, Exact, GENERATION, Reader, Visit},
        expression::{Builder, plain_keys},
    },
    guard::Problem,
    json::{self, Number},
    path::{Bindings, Match, Path, Sides},
};

/// In, NotIn, Exists and DoesNotExist work as in a label selector. Changed, Unchanged and Increased compare the new
/// value with the stored one. Behind holds if the stored value is lower than metadata.generation. Equals, NotEquals,
/// LessThan and GreaterThan compare the value with the one at valueFrom.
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
    Equals,
    NotEquals,
    LessThan,
    GreaterThan,
}

/// Which object the path is read in: the New one (the default) or the Old, stored one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "a comment on a variant would turn the CRD's `enum` into a `oneOf`")]
pub enum Side {
    New,
    Old,
}

impl Side {
    pub(crate) fn of(self, sides: Sides<'_>) -> Option<&Value> {
        if self == Self::Old { sides.old } else { sides.new }
    }

    pub(super) fn in_cel(self, place: &CelSides) -> &str {
        if self == Self::Old { &place.old } else { &place.new }
    }
}

/// What Equals, NotEquals, LessThan and GreaterThan compare the value with. If either is missing, only NotEquals holds.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ValueFrom {
    /// The other value, as a JSON Pointer. Its wildcards stand for those of the tested path, in order.
    #[schemars(length(max = 1024))]
    pub(crate) path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) of: Option<Side>,
}

/// A path in one of the two objects.
#[derive(Clone, Debug)]
pub(crate) struct Operand {
    pub(crate) path: Path,
    pub(crate) side: Side,
}

impl Operand {
    /// Returns CEL for the value, and CEL for when that is the value that the rules would read.
    ///
    /// `status_is_written` says that `object.status` is what would be stored, which is not so for a write to the main
    /// resource.
    fn cel(&self, builder: &mut Builder, status_is_written: bool) -> Option<(String, &'static str)> {
        let keys = plain_keys(self.path.tokens())?;
        let (object, only_if) = match (self.side, keys.as_slice()) {
            (Side::Old, _) => ("oldObject", cel::ALWAYS),
            (Side::New, ["status", ..]) if status_is_written => ("object", cel::ALWAYS),
            // No write to `/status` changes these, whatever the client's copy says.
            (Side::New, ["spec", ..] | ["metadata", "generation"]) => ("oldObject", cel::ON_STATUS),
            (Side::New, _) => return None,
        };
        Some((cel::or_value(&builder.read(object, &keys), "null"), only_if))
    }
}

/// An operator, the value that it tests, and what it compares that with.
#[derive(Clone, Debug)]
pub(crate) struct Test {
    pub(crate) subject: Operand,
    pub(crate) operator: Operator,
    pub(crate) values: Vec<String>,
    pub(crate) value_from: Option<Operand>,
}

impl Test {
    pub(crate) fn new(
        subject: Operand,
        operator: Operator,
        values: &[String],
        value_from: Option<&ValueFrom>,
    ) -> Result<Self, Problem> {
        match (matches!(operator, Operator::In | Operator::NotIn), values.is_empty()) {
            (true, true) => return Err(Problem::new("values", format!("{operator:?} needs at least one value"))),
            (false, false) => {
                return Err(Problem::new("values", format!("{operator:?} takes no values: remove them, or use In")));
            }
            _ => {}
        }
        let compares =
            matches!(operator, Operator::Equals | Operator::NotEquals | Operator::LessThan | Operator::GreaterThan);
        let value_from = match (compares, value_from) {
            (false, None) => None,
            (false, Some(_)) => {
                let fix = "only Equals, NotEquals, LessThan and GreaterThan take it: use one of them, or remove it";
                return Err(Problem::new("valueFrom", fix));
            }
            (true, None) => {
                let fix = format!("{operator:?} needs the path to compare with, as in valueFrom: {{path: /spec/a}}");
                return Err(Problem::new("valueFrom", fix));
            }
            (true, Some(from)) => {
                let path = parse_path("valueFrom.path", &from.path)?;
                if !path.wildcards_follow(&subject.path) {
                    let fix = "each of its wildcards stands for one in path: give it no more, and the same kinds";
                    return Err(Problem::new("valueFrom.path", fix));
                }
                Some(Operand { path, side: from.of.unwrap_or(Side::New) })
            }
        };
        Ok(Self { subject, operator, values: values.to_vec(), value_from })
    }

    /// Whether the test reads its path in one object, rather than comparing the old value with the new.
    pub(crate) fn is_one_sided(&self) -> bool {
        !matches!(self.operator, Operator::Changed | Operator::Unchanged | Operator::Increased | Operator::Behind)
    }

    /// Returns the test of any entry of the path in `objects`. It looks the values of `valueFrom` up only once.
    pub(crate) fn on<'a>(&'a self, objects: Sides<'a>) -> impl Fn(Match<'_>) -> bool + 'a {
        let mut others = BTreeMap::<Bindings, Value>::new();
        if let Some(Operand { path, side }) = &self.value_from {
            path.walk(objects, |found| {
                if let Some(value) = side.of(found.value) {
                    others.insert(found.entry.to_vec(), value.clone());
                }
            });
        }
        let wildcards = self.value_from.as_ref().map_or(0, |other| other.path.wildcards());
        let generation = objects.member("metadata").member("generation").old;
        move |found| self.holds(found.value, others.get(&found.entry[..wildcards]), generation)
    }

    fn holds(&self, values: Sides<'_>, other: Option<&Value>, generation: Option<&Value>) -> bool {
        let value = self.subject.side.of(values);
        let listed = |value: &Value| json::is_listed(value, &self.values);
        let equal = |(a, b): (&Value, &Value)| json::equal(a, b);
        let order = |a: Option<&Value>, b: Option<&Value>| json::order(a?, b?);
        match self.operator {
            Operator::In => value.is_some_and(listed),
            Operator::NotIn => !value.is_some_and(listed),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Changed => values.changed(),
            Operator::Unchanged => !values.changed(),
            Operator::Increased => order(values.old, values.new) == Some(Ordering::Less),
            Operator::Behind => {
                let [stored, generation] = [values.old, generation].map(|value| value.and_then(Number::of));
                stored.zip(generation).is_some_and(|(stored, generation)| stored < generation)
            }
            Operator::Equals => value.zip(other).is_some_and(equal),
            Operator::NotEquals => !value.zip(other).is_some_and(equal),
            Operator::LessThan => order(value, other) == Some(Ordering::Less),
            Operator::GreaterThan => order(value, other) == Some(Ordering::Greater),
        }
    }

    /// Returns exact CEL for whether the test holds of one entry of its path.
    pub(crate) fn holds_in_cel(&self, reader: &Reader<'_>, entry: &Entry) -> Exact {
        let place = &entry.value;
        let value = self.subject.side.in_cel(&entry.value);
        let with_other = |test: &dyn Fn(&CelSides, &str) -> Exact| match &self.value_from {
            Some(Operand { path, side }) if path.wildcards() == 0 => {
                reader.any_entry(path, (entry, 0), Visit::ALL, &|other| test(&other.value, side.in_cel(&other.value)))
            }
            _ => Err("a policy cannot follow a wildcard in valueFrom".to_owned()),
        };
        let equals = || {
            with_other(&|other_place, other| {
                let equal = reader.equal((place, value), (other_place, other))?;
                Ok(format!("{value} != null && {other} != null && {equal}"))
            })
        };
        Ok(match self.operator {
            Operator::In => exact::is_listed(value, &self.values)?,
            Operator::NotIn => cel::not(&exact::is_listed(value, &self.values)?),
            Operator::Exists => format!("{value} != null"),
            Operator::DoesNotExist => format!("{value} == null"),
            Operator::Changed => reader.changed(place)?,
            Operator::Unchanged => cel::not(&reader.changed(place)?),
            Operator::Increased => comparison::is_less(&place.old, &place.new),
            Operator::Behind => comparison::with_numbers(&place.old, GENERATION, "x != null && y != null && x < y"),
            Operator::Equals => equals()?,
            Operator::NotEquals => cel::not(&equals()?),
            Operator::LessThan => with_other(&|_, other| Ok(comparison::is_less(value, other)))?,
            Operator::GreaterThan => with_other(&|_, other| Ok(comparison::is_less(other, value)))?,
        })
    }

    /// Returns CEL that is true only if the test is sure to come out as `outcome`, or `None` if CEL can never tell.
    pub(crate) fn cel_if_certain(
        &self,
        builder: &mut Builder,
        outcome: bool,
        status_is_written: bool,
    ) -> Option<String> {
        if !self.is_one_sided() {
            return None;
        }
        let (value, only_if) = self.subject.cel(builder, status_is_written)?;
        let Some(other) = &self.value_from else {
            let holds = self.cel_of_value(&value)?;
            return Some(cel::all([only_if.to_owned(), if outcome { holds } else { cel::not(&holds) }]));
        };
        let ordered = |sign| format!("type(v) == int && type(w) == int && v {sign} w");
        let or_missing = |test: String| format!("(v == null || w == null || {test})");
        let test = match (self.operator, outcome) {
            (Operator::Equals, true) | (Operator::NotEquals, false) => "v != null && [v] == [w]".to_owned(),
            (Operator::LessThan, true) => ordered("<"),
            (Operator::LessThan, false) => or_missing(ordered(">=")),
            (Operator::GreaterThan, true) => ordered(">"),
            (Operator::GreaterThan, false) => or_missing(ordered("<=")),
            // Two values of another type can differ in CEL, and yet have the same text. Two quantities can be equal.
            _ => or_missing(format!(
                "(type(v) == string || type(v) == int || type(v) == bool) && type(v) == type(w) && {} && !{}",
                cel::differ("v", "w"),
                cel::any(["v", "w"].map(comparison::is_quantity)),
            )),
        };
        let (other, other_only_if) = other.cel(builder, status_is_written)?;
        let test = cel::bind("v", &value, &cel::bind("w", &other, &test));
        Some(cel::all([only_if.to_owned(), other_only_if.to_owned(), test]))
    }

    /// CEL for whether a label-selector test holds of `value`. It gives `None` for the other operators, and if CEL
    /// cannot compare with the test's values.
    fn cel_of_value(&self, value: &str) -> Option<String> {
        match self.operator {
            Operator::In => comparison::is_listed(value, &self.values),
            Operator::NotIn => comparison::is_listed(value, &self.values).map(|listed| cel::not(&listed)),
            Operator::Exists => Some(format!("{value} != null")),
            Operator::DoesNotExist => Some(format!("{value} == null")),
            _ => None,
        }
    }
}

pub(crate) fn parse_path(field: &str, text: &str) -> Result<Path, Problem> {
    text.parse().map_err(|why: String| Problem::new(field, why))
}

#[cfg(test)]
mod tests {
    use crate::status::testing::violated;

    #[test]
    fn two_paths_compare_by_value_and_a_missing_one_only_differs() {
        for (left, right, holding) in [
            ("1", "2", "NotEquals LessThan"),
            ("'10'", "9", "NotEquals GreaterThan"),
            ("'3'", "3", "Equals"),
            ("1", "1.0", "Equals"),
            ("1024Mi", "1Gi", "Equals"),
            ("900Mi", "1Gi", "NotEquals LessThan"),
            ("'1.10'", "'1.1'", "NotEquals"),
            ("{a: [1]}", "{a: [1]}", "Equals"),
            ("a", "b", "NotEquals"),
            ("'2026-03-01T10:00:00Z'", "'2026-03-01T11:00:00+02:00'", "NotEquals GreaterThan"),
            ("1", "null", "NotEquals"),
            ("null", "1", "NotEquals"),
            ("null", "null", "NotEquals"),
        ] {
            let holds = |operator: &&str| {
                let when =
                    format!("{{path: /status/a, operator: {operator}, valueFrom: {{path: /status/b, of: Old}}}}");
                let stored = format!("status: {{b: {right}}}");
                let sent = format!("status: {{v: 1, a: {left}}}");
                !violated(&format!("freeze: {{path: /status/v}}, when: [{when}]"), &stored, &sent).is_empty()
            };
            let found: Vec<_> = ["Equals", "NotEquals", "LessThan", "GreaterThan"].into_iter().filter(holds).collect();
            assert_eq!(found.join(" "), holding, "{left} and {right}");
        }
    }

    #[test]
    fn each_entry_is_compared_with_its_namesake() {
        let rule = "require: {path: /status/m/*, operator: Equals, valueFrom: {path: /spec/m/*}}";
        assert_eq!(violated(rule, "spec: {m: {a: 1, b: 2}}", "status: {m: {a: 1, b: 1}}"), ["/status/m/b"]);
    }
}
