//! How rules compare JSON values. Throughout, `None` is absent and `null` equals absent.

use std::{
    borrow::Cow,
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Map, Value};

/// The value, unless it is `null`.
pub(crate) fn present(value: &Value) -> Option<&Value> {
    (!value.is_null()).then_some(value)
}

/// The member `key` of a map.
pub(crate) fn member<'a>(parent: Option<&'a Value>, key: &str) -> Option<&'a Value> {
    parent?.get(key).and_then(present)
}

/// The items of a list, or none.
pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Sets or removes the value below `keys`. Maps on the way are made only if there is a value to put in them.
pub(crate) fn put(parent: &mut Value, keys: &[&str], value: Option<Value>) {
    let Some((&key, rest)) = keys.split_first() else { return };
    if value.is_some() && !parent.is_object() {
        *parent = Value::Object(Map::new());
    }
    let Some(map) = parent.as_object_mut() else { return };
    match (value, rest) {
        (Some(value), []) => {
            map.insert(key.to_owned(), value);
        }
        (None, []) => {
            map.remove(key);
        }
        (Some(value), _) => put(map.entry(key).or_insert(Value::Null), rest, Some(value)),
        (None, _) => {
            if let Some(child) = map.get_mut(key) {
                put(child, rest, None);
            }
        }
    }
}

/// Whether two values are deeply equal. Numbers compare by value, so 1 equals 1.0.
pub(crate) fn same(a: Option<&Value>, b: Option<&Value>) -> bool {
    match (a.and_then(present), b.and_then(present)) {
        (Some(Value::Object(a)), Some(Value::Object(b))) => {
            a.iter().all(|(key, value)| same(Some(value), b.get(key)))
                && b.iter().all(|(key, value)| value.is_null() || a.contains_key(key))
        }
        (Some(Value::Array(a)), Some(Value::Array(b))) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(Some(a), Some(b)))
        }
        (Some(a @ Value::Number(_)), Some(b @ Value::Number(_))) => Number::of(a) == Number::of(b),
        (a, b) => a == b,
    }
}

/// Whether two objects are the same apart from the top-level fields for which `skip` holds and the fields of `metadata`
/// in `skip_metadata`.
pub(crate) fn same_but(a: &Value, b: &Value, skip: impl Fn(&str) -> bool, skip_metadata: &[&str]) -> bool {
    fn agree(a: &Value, b: &Value, skip: &dyn Fn(&str) -> bool) -> bool {
        let keys = [a, b].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
        keys.filter(|key| !skip(key)).collect::<BTreeSet<_>>().into_iter().all(|key| same(a.get(key), b.get(key)))
    }
    agree(a, b, &|field| field == "metadata" || skip(field))
        && (skip("metadata") || agree(&a["metadata"], &b["metadata"], &|field| skip_metadata.contains(&field)))
}

/// What a guard's `values` are compared with: a string itself, or the JSON text of anything else.
pub(crate) fn text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => Cow::Borrowed(text),
        other => Cow::Owned(canonical(other).to_string()),
    }
}

/// `value` with sorted keys and no null members.
fn canonical(value: &Value) -> Value {
    match value {
        Value::Object(map) => {
            let sorted: BTreeMap<_, _> = map.iter().filter(|(_, value)| !value.is_null()).collect();
            sorted.into_iter().map(|(key, value)| (key.clone(), canonical(value))).collect()
        }
        Value::Array(list) => list.iter().map(canonical).collect(),
        scalar => scalar.clone(),
    }
}

/// How many characters of a value a message has.
pub(crate) const SHOWN_LENGTH: usize = 80;

/// A value for a message: on one line, and short.
pub(crate) fn show(value: Option<&Value>) -> String {
    value.map_or_else(|| "nothing".to_owned(), |value| one_line(&value.to_string(), SHOWN_LENGTH))
}

/// Users' text, made safe for a header or a log line and cut to `most` characters.
pub(crate) fn one_line(text: &str, most: usize) -> String {
    let mut line = String::new();
    for (count, c) in text.chars().enumerate() {
        match c {
            _ if count == most => return line + "…",
            c if c.is_control() => line.extend(c.escape_default()),
            c => line.push(c),
        }
    }
    line
}

/// A JSON number, or a string of decimal digits.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    Integer(i128),
    Real(f64),
}

impl Number {
    pub(crate) fn of(value: &Value) -> Option<Self> {
        match value {
            Value::Number(number) => number.as_i128().map(Self::Integer).or(number.as_f64().map(Self::Real)),
            // No exponents: "123e45" is far more often a hash than a number.
            Value::String(text) if text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'.')) => {
                text.parse().map(Self::Integer).or_else(|_| text.parse().map(Self::Real)).ok()
            }
            _ => None,
        }
    }

    #[expect(clippy::cast_precision_loss, reason = "only used against another float, as CEL does")]
    fn real(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            Self::Real(real) => real,
        }
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => a.partial_cmp(b),
            (a, b) => a.real().partial_cmp(&b.real()),
        }
    }
}

/// Orders two numbers or two RFC 3339 times. Nothing else has an order.
pub(crate) fn order(a: &Value, b: &Value) -> Option<Ordering> {
    match (Number::of(a), Number::of(b)) {
        (Some(a), Some(b)) => a.partial_cmp(&b),
        _ => Some(time(a)?.cmp(&time(b)?)),
    }
}

/// The time that an RFC 3339 string holds.
pub(crate) fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

/// Whether a value went down. A positive number that disappears has, because Go omits a zero.
pub(crate) fn decreased(old: Option<&Value>, new: Option<&Value>) -> bool {
    match (old, new) {
        (Some(old), Some(new)) => order(old, new) == Some(Ordering::Greater),
        (Some(old), None) => Number::of(old).is_some_and(|old| old > Number::Integer(0)),
        (None, _) => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn null_equals_absent_at_any_depth() {
        assert!(same(Some(&json!({"a": {"b": null}})), Some(&json!({"a": {}, "c": null}))));
        assert!(!same(Some(&json!({"a": {}})), Some(&json!({}))));
        assert!(!same(Some(&json!([null])), Some(&json!([]))));
        assert!(!same(Some(&json!(1)), Some(&json!("1"))));
    }

    #[test]
    fn only_numbers_and_times_can_fall() {
        for (old, new, expected) in [
            (json!("10"), json!("9"), true),
            (json!("9"), json!(10), false),
            (json!(9_007_199_254_740_993_i64), json!(9_007_199_254_740_992_i64), true),
            (json!(1.5), json!(1), true),
            (json!("2026-03-01T10:00:00Z"), json!("2026-03-01T11:00:00+02:00"), true),
            (json!("2026-03-01T10:00:00Z"), json!("2026-03-01T10:00:00.5Z"), false),
            (json!("2026-03-01T10:00:00Z"), json!(null), false),
            (json!("2026-03-01T10:00:00Z"), json!(3), false),
            (json!("9e9"), json!("1e1"), false),
            (json!("b"), json!("a"), false),
            (json!(1), json!(null), true),
            (json!(0), json!(null), false),
        ] {
            assert_eq!(decreased(Some(&old), present(&new)), expected, "{old} to {new}");
        }
    }

    #[test]
    fn shown_values_stay_on_one_short_line() {
        assert_eq!(one_line("a\nb\u{85}", 9), "a\\nb\\u{85}");
        assert_eq!(show(Some(&json!("é".repeat(200)))).chars().count(), 81);
    }
}
