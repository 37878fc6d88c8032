//! The writes that a suggested rule leaves alone. A rule's `unless`, its comment and its counts all follow from these.

use serde_json::{Value, json};

pub(super) const OBSERVED: &str = "/status/observedGeneration";
use crate::stream;

/// One item of a suggested rule's `unless`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Exception {
    /// The stored object has no value at this path. A restored status brings the generation of its backup.
    FirstValue(&'static str),
    /// The stored value at this path is above the generation. A string there may be a hash that has only digits.
    AboveGeneration(&'static str),
    /// The object is being deleted.
    Deleting,
    /// The stored status is for an earlier spec. An operator may run again after an edit.
    UnseenEdit,
    /// It stands in for `UnseenEdit` where the status does not say which spec it is for.
    EverEdited,
}

impl Exception {
    pub(super) fn predicate(self) -> Value {
        let generation = json!({"path": "/metadata/generation"});
        match self {
            Self::FirstValue(path) => json!({"path": path, "of": "Old", "operator": "DoesNotExist"}),
            Self::AboveGeneration(path) => {
                json!({"path": path, "of": "Old", "operator": "GreaterThan", "valueFrom": generation})
            }
            Self::Deleting => json!({"path": "/metadata/deletionTimestamp", "operator": "Exists"}),
            Self::UnseenEdit => json!({"path": OBSERVED, "of": "Old", "operator": "LessThan", "valueFrom": generation}),
            Self::EverEdited => json!({"path": "/metadata/generation", "operator": "NotIn", "values": ["1"]}),
        }
    }

    /// Ends the sentence "It does not apply if".
    pub(super) fn words(self) -> &'static str {
        match self {
            Self::FirstValue(_) => "no value is stored yet",
            Self::AboveGeneration(_) => "the stored value is above the generation, as a hash would be",
            Self::Deleting => "the object is being deleted",
            Self::UnseenEdit => "the stored status is for an earlier spec",
            Self::EverEdited => "the spec has ever been edited",
        }
    }

    /// Whether it holds for a write to the stored `object`, which has `value` at the rule's path.
    pub(super) fn holds(self, object: &Value, value: Option<&Value>) -> bool {
        let generation = stream::generation(object);
        match self {
            Self::FirstValue(_) => value.is_none(),
            Self::AboveGeneration(_) => value.and_then(integer).is_some_and(|value| value > generation),
            Self::Deleting => stream::is_being_deleted(object),
            Self::UnseenEdit => {
                let observed = integer(&object["status"]["observedGeneration"]);
                observed.is_some_and(|observed| observed < generation)
            }
            Self::EverEdited => generation != 1,
        }
    }
}

/// Reads an integer, or a string that holds one.
pub(super) fn integer(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

#[cfg(test)]
mod tests {
    use fencepost_protocol::{
        WriteScope,
        status::{
            Facts, Write,
            testing::{guard, over},
        },
    };

    use super::{Exception::*, *};

    #[test]
    fn an_exception_holds_exactly_where_its_predicate_turns_the_rule_off() {
        let objects = [
            "{metadata: {generation: 1}}",
            "{metadata: {generation: 1, deletionTimestamp: now}, status: {observedGeneration: 1}}",
            "{metadata: {generation: 3}, status: {observedGeneration: 2}}",
            "{metadata: {generation: 10}, status: {observedGeneration: '9'}}",
            "{metadata: {generation: 3}, status: {observedGeneration: '3'}}",
            "{metadata: {generation: 3}, status: {observedGeneration: '5869478'}}",
            "{metadata: {generation: 3}, status: {observedGeneration: 7b4fdf}}",
        ];
        for exception in [FirstValue(OBSERVED), AboveGeneration(OBSERVED), Deleting, UnseenEdit, EverEdited] {
            let guard = guard(&format!("monotonic: {{path: /status/n}}, unless: [{}]", exception.predicate()));
            for object in objects {
                let [old, new] = [2, 1].map(|n| over(json!({"status": {"n": n}}), object));
                let holds = exception.holds(&old, old.pointer(OBSERVED));
                let verdict = guard.judge(&Write::stored(WriteScope::CustomStatus, old, new), None, &Facts::default());
                assert_eq!(holds, verdict.violations.is_empty(), "{exception:?}: {object}");
            }
        }
    }
}
