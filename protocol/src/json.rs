//! How rules compare JSON values. Throughout, `None` is absent and `null` equals absent.

use std::{borrow::Cow, cmp::Ordering, collections::BTreeMap};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Map, Value};

/// The value, unless it is `null`.
pub fn present(value: &Value) -> Option<&Value> {
    (!value.is_null()).then_some(value)
}

/// The member `key` of a map.
pub(crate) fn member<'a>(parent: Option<&'a Value>, key: &str) -> Option<&'a Value> {
    parent?.get(key).and_then(present)
}

/// The items of a list, or none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Sets or removes the value below `keys`. Maps on the way are made only if there is a value to put in them.
pub fn put(parent: &mut Value, keys: &[&str], value: Option<Value>) {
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
pub fn same(a: Option<&Value>, b: Option<&Value>) -> bool {
    match (a.and_then(present), b.and_then(present)) {
        (Some(Value::Object(a)), Some(Value::Object(b))) => {
            let count = |map: &Map<String, Value>| map.values().filter(|value| !value.is_null()).count();
            count(a) == count(b) && a.iter().all(|(key, value)| same(Some(value), b.get(key)))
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
        let fields =
            |value| Value::as_object(value).into_iter().flatten().filter(|(key, it)| !it.is_null() && !skip(key));
        fields(a).count() == fields(b).count() && fields(a).all(|(key, value)| same(Some(value), b.get(key)))
    }
    agree(a, b, &|field| field == "metadata" || skip(field))
        && (skip("metadata") || agree(&a["metadata"], &b["metadata"], &|field| skip_metadata.contains(&field)))
}

/// What a guard's `values` are compared with: a string itself, or the JSON text of anything else.
pub fn text(value: &Value) -> Cow<'_, str> {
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
pub fn show(value: Option<&Value>) -> String {
    value.map_or_else(|| "nothing".to_owned(), |value| one_line(&value.to_string(), SHOWN_LENGTH))
}

/// Users' text, made safe for a header or a log line and cut to `most` characters.
pub fn one_line(text: &str, most: usize) -> String {
    if text.len() <= most && text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.to_owned();
    }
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

/// A longer string is no number, quantity or time.
pub(crate) const LONGEST_SCALAR: usize = 64;

/// The units of Kubernetes' quantities. `E` is left out, because "123E" is far more often a hash.
pub(crate) const DECIMAL_UNITS: [(&str, &str); 8] =
    [("n", "e-9"), ("u", "e-6"), ("m", "e-3"), ("k", "e3"), ("M", "e6"), ("G", "e9"), ("T", "e12"), ("P", "e15")];
pub(crate) const BINARY_UNITS: [(&str, f64); 6] = [
    ("Ki", 1024.0),
    ("Mi", 1_048_576.0),
    ("Gi", 1_073_741_824.0),
    ("Ti", 1_099_511_627_776.0),
    ("Pi", 1_125_899_906_842_624.0),
    ("Ei", 1_152_921_504_606_846_976.0),
];

/// The text of a string that is short enough to be a number, a quantity or a time.
fn short_text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| text.len() <= LONGEST_SCALAR)
}

/// A JSON number, or a string of decimal digits.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    Integer(i128),
    Real(f64),
}

impl Number {
    pub(crate) fn of(value: &Value) -> Option<Self> {
        if let Value::Number(number) = value {
            return number.as_i128().map(Self::Integer).or(number.as_f64().map(Self::Real));
        }
        // No exponents: "123e45" is far more often a hash than a number.
        let text =
            short_text(value).filter(|text| text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'.')))?;
        // CEL must be able to tell by a pattern that an integer fits into 64 bits.
        let digits = text.trim_start_matches('-');
        let fits = digits.len() < 19 || (digits.len() == 19 && !digits.starts_with('9'));
        text.parse().ok().filter(|_| fits).map(Self::Integer).or_else(|| text.parse().ok().map(Self::Real))
    }

    #[expect(clippy::cast_precision_loss, reason = "only used against another float, as CEL does")]
    pub(crate) fn real(self) -> f64 {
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

/// The digits before and after the point, in a text such as "1.10". The fraction of "1" is "0".
fn whole_and_fraction(text: &str) -> Option<(&str, &str)> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    (is_digits(whole) && is_digits(fraction)).then_some((whole, fraction))
}

/// The amount of a quantity that has a unit, such as "1Gi" or "500m". With a leading zero, it is taken for an ID.
pub(crate) fn quantity(value: &Value) -> Option<f64> {
    let text = short_text(value)?;
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic())?);
    let (whole, _) = whole_and_fraction(number.strip_prefix('-').unwrap_or(number))?;
    if whole.len() > 15 || (whole.len() > 1 && whole.starts_with('0')) {
        return None;
    }
    if let Some((_, power)) = BINARY_UNITS.iter().find(|(name, _)| *name == unit) {
        return Some(number.parse::<f64>().ok()? * power);
    }
    // Parsing rounds once, so "1.1k" is exactly 1100. A product would round twice.
    let (_, exponent) = DECIMAL_UNITS.iter().find(|(name, _)| *name == unit)?;
    format!("{number}{exponent}").parse().ok()
}

/// A number, with or without a unit.
fn amount(value: &Value) -> Option<Number> {
    Number::of(value).or_else(|| quantity(value).map(Number::Real))
}

/// Whether two values are one quantity. One of them needs a unit, so that "1.10" and "1.1" stay apart.
pub(crate) fn same_quantity(a: &Value, b: &Value) -> bool {
    (quantity(a).is_some() || quantity(b).is_some()) && amount(a) == amount(b)
}

/// Whether `value` is among a guard's `values`.
pub(crate) fn is_listed(value: &Value, values: &[String]) -> bool {
    let own = text(value);
    values.iter().any(|listed| *listed == own || same_quantity(value, &Value::from(listed.as_str())))
}

/// Whether two values are equal. The number 3 equals the text "3", which is all that a label or an annotation can hold.
pub(crate) fn equal(a: &Value, b: &Value) -> bool {
    let is_scalar = |value: &Value| !value.is_object() && !value.is_array();
    same(Some(a), Some(b)) || (is_scalar(a) && is_scalar(b) && text(a) == text(b)) || same_quantity(a, b)
}

/// Orders two numbers or quantities, or two RFC 3339 times. Nothing else has an order.
pub fn order(a: &Value, b: &Value) -> Option<Ordering> {
    if let [Some(a), Some(b)] = [a, b].map(|value| whole_and_fraction(short_text(value)?)) {
        return order_versions(a, b);
    }
    match (amount(a), amount(b)) {
        (Some(a), Some(b)) => a.partial_cmp(&b),
        _ => Some(strict_time(a)?.cmp(&strict_time(b)?)),
    }
}

/// "1.10" is below "1.9" as a decimal, and above it as a version. Where the two readings disagree, there is no order.
fn order_versions((a_whole, a_fraction): (&str, &str), (b_whole, b_fraction): (&str, &str)) -> Option<Ordering> {
    let as_integers = |a: &str, b: &str| {
        let [a, b] = [a, b].map(|digits| digits.trim_start_matches('0'));
        a.len().cmp(&b.len()).then(a.cmp(b))
    };
    let order = as_integers(a_whole, b_whole);
    if order.is_ne() {
        return Some(order);
    }
    let [a, b] = [a_fraction, b_fraction].map(|digits| format!("0.{digits}").parse::<f64>().ok());
    a.partial_cmp(&b).filter(|as_decimal| *as_decimal == as_integers(a_fraction, b_fraction))
}

/// The time that a string holds, if it has the very form of RFC 3339 and lies within CEL's range.
fn strict_time(value: &Value) -> Option<Timestamp> {
    let text = short_text(value)?.to_ascii_uppercase().replace(' ', "T");
    let shape = text.replace(|c: char| c.is_ascii_digit(), "0");
    let rest = shape.strip_prefix("0000-00-00T00:00:00")?;
    let zone = rest.strip_prefix(".0").map_or(rest, |fraction| fraction.trim_start_matches('0'));
    let has_zone = zone == "Z" || (matches!(zone, "+00:00" | "-00:00") && text[text.len() - 5..] < *"24");
    let is_leap_second = text[17..].starts_with('6');
    let is_extreme =
        text.starts_with("0000") || text.starts_with("9999-12") || (text.starts_with("0001-01-01") && zone == "+00:00");
    text.parse().ok().filter(|_| has_zone && !is_leap_second && !is_extreme)
}

/// The time that an RFC 3339 string holds.
pub fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

/// Whether a value went down. A positive number that disappears has, because Go omits a zero.
pub fn decreased(old: Option<&Value>, new: Option<&Value>) -> bool {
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
            (json!("1.9"), json!("1.10"), false),
            (json!("1.10"), json!("1.9"), false),
            (json!("1.10"), json!("1.1"), false),
            (json!("1.9"), json!("1.8"), true),
            (json!("2.0"), json!("1.10"), true),
            (json!("18446744073709551615"), json!("18446744073709551614"), true),
            (json!("1Gi"), json!("1000Mi"), true),
            (json!("900Mi"), json!("1Gi"), false),
            (json!(1), json!("999m"), true),
            (json!("2026-03-01 10:00:01+00:00"), json!("2026-03-01T10:00:00Z"), true),
            (json!("2026-03-01T10:00:00Z"), json!("2026-02-30T10:00:00Z"), false),
            (json!(1), json!(null), true),
            (json!(0), json!(null), false),
        ] {
            assert_eq!(decreased(Some(&old), present(&new)), expected, "{old} to {new}");
        }
    }

    #[test]
    fn quantities_are_equal_by_amount_and_versions_and_hashes_are_not() {
        for (a, b, expected) in [
            (json!("1Gi"), json!("1024Mi"), true),
            (json!("1.5Gi"), json!(1_610_612_736), true),
            (json!("100m"), json!("0.1"), true),
            (json!("1.1k"), json!("1100"), true),
            (json!("1G"), json!("1Gi"), false),
            (json!("1.10"), json!("1.1"), false),
            (json!("007"), json!("7"), false),
            (json!("0e123"), json!("0e456"), false),
            (json!("1e3"), json!("1k"), false),
            (json!("1000P"), json!("1E"), false),
            (json!("012m"), json!("12m"), false),
            (json!("1Gi"), json!("big"), false),
        ] {
            assert_eq!([equal(&a, &b), equal(&b, &a)], [expected; 2], "{a} and {b}");
        }
    }

    #[test]
    fn shown_values_stay_on_one_short_line() {
        assert_eq!(one_line("a\nb\u{85}", 9), "a\\nb\\u{85}");
        assert_eq!(show(Some(&json!("é".repeat(200)))).chars().count(), 81);
    }
}
