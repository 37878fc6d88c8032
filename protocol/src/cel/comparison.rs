//! CEL that compares two values just as [`crate::json`] does. None of it can fail, and its cost does not depend on the
//! values.

use serde_json::Value;

use crate::{
    cel,
    json::{self, LONGEST_SCALAR},
};

const INTEGER: &str = "^-?[0-8]?[0-9]{1,18}$";
const DECIMAL: &str = "^-?([0-9]+[.]?[0-9]*|[.][0-9]+)$";
const VERSION: &str = "^[0-9]+([.][0-9]+)?$";
const QUANTITY: &str = "^-?(0|[1-9][0-9]{0,14})([.][0-9]+)?([numkMGTP]|[KMGTPE]i)$";

/// CEL's `timestamp` fails on a day that does not exist, so this pattern knows the calendar.
const TIME: &str = concat!(
    r"^(\d{4}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)",
    r"|(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29)",
    r"[Tt ]([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$",
);

/// Matches the times that an offset can move out of CEL's range.
const EXTREME_TIME: &str = "^(0000|0001-01-01.*[+]|9999-12)";

/// Whether `value` is a short string that matches `pattern`.
fn has_form(value: &str, pattern: &str) -> String {
    format!(
        "(type({value}) == string && size({value}) <= {LONGEST_SCALAR} && {value}.matches({}))",
        cel::quote(pattern)
    )
}

/// Whether `value` is a quantity with a unit.
pub(crate) fn is_quantity(value: &str) -> String {
    has_form(value, QUANTITY)
}

/// The number that `v` holds, or the expression `otherwise`.
fn number_or(otherwise: &str) -> String {
    let integer = has_form("v", INTEGER);
    let decimal = has_form("v", DECIMAL);
    format!(
        "(type(v) == int || type(v) == double ? v : {integer} ? dyn(int(v)) : {decimal} ? dyn(double(v)) : {otherwise})"
    )
}

/// The number that `v` holds, with or without a unit, or the expression `otherwise`.
fn amount_or(otherwise: &str) -> String {
    let powers = json::BINARY_UNITS.map(|(unit, power)| format!(r#""{}": {power:?}"#, &unit[..1])).join(", ");
    let exponents = json::DECIMAL_UNITS.map(|(unit, exponent)| format!(r#""{unit}": "{exponent}""#)).join(", ");
    let binary = format!("double(v.substring(0, size(v) - 2)) * {{{powers}}}[v.charAt(size(v) - 2)]");
    let decimal = format!("double(v.substring(0, size(v) - 1) + {{{exponents}}}[v.charAt(size(v) - 1)])");
    number_or(&format!(r#"{} ? dyn(v.endsWith("i") ? {binary} : {decimal}) : {otherwise}"#, is_quantity("v")))
}

/// Evaluates `test` with `x` and `y` as what `reading` makes of `a` and of `b`, each of which it knows as `v`.
fn with_readings(a: &str, b: &str, reading: &str, test: &str) -> String {
    let test = cel::bind("x", "read[0]", &cel::bind("y", "read[1]", test));
    cel::bind("read", &format!("[dyn({a}), dyn({b})].map(v, {reading})"), &test)
}

/// Evaluates `test` with `x` and `y` as the numbers that `a` and `b` hold, or as `null`.
pub(crate) fn with_numbers(a: &str, b: &str, test: &str) -> String {
    with_readings(a, b, &number_or("null"), test)
}

/// Whether `a` and `b` are one quantity, which at least one of them writes with a unit.
pub(super) fn same_quantity(a: &str, b: &str) -> String {
    let is_same = with_readings(a, b, &amount_or("null"), "x != null && y != null && double(x) == double(y)");
    format!("([dyn({a}), dyn({b})].exists(v, {}) && {is_same})", is_quantity("v"))
}

/// Whether `value` is present and among a guard's `values`. It gives `None` where [`cel::is_among`] does.
pub(crate) fn is_listed(value: &str, texts: &[String]) -> Option<String> {
    let listed: Vec<_> = texts.iter().map(|text| Value::from(text.as_str())).collect();
    let is_among = |amounts: Vec<f64>| {
        let amounts: Vec<_> = amounts.iter().map(|amount| format!("{amount:?}")).collect();
        if amounts.is_empty() { cel::NEVER.to_owned() } else { format!("double(x) in [{}]", amounts.join(", ")) }
    };
    let with_unit = is_among(listed.iter().filter_map(json::quantity).collect());
    let without_unit = is_among(listed.iter().filter_map(json::Number::of).map(json::Number::real).collect());
    let as_text = cel::is_among(value, texts)?;
    let by_amount = cel::any([with_unit, cel::all([without_unit, is_quantity("v")])]);
    if by_amount == cel::NEVER {
        return Some(as_text);
    }
    let by_amount = cel::bind("x", &amount_or("null"), &format!("x != null && {by_amount}"));
    Some(cel::any([as_text, cel::bind("v", &format!("dyn({value})"), &by_amount)]))
}

/// What stands for the value `v` when texts are compared. The text of a missing value is "".
pub(super) const TEXT: &str = r#"v == null ? "" : type(v) == map || type(v) == list ? v : string(v)"#;

/// Whether two values are equal, or have the same text.
pub(crate) fn same_text(a: &str, b: &str) -> String {
    let texts = format!("[dyn({a}), dyn({b})].map(v, [{TEXT}])");
    format!("([{a}] == [{b}] || {})", cel::bind("t", &texts, "t[0] == t[1]"))
}

/// Whether `a` is lower than `b`, in the order of [`json::order`].
pub(crate) fn is_less(a: &str, b: &str) -> String {
    let is_time = format!("{} && !v.matches({})", has_form("v", TIME), cel::quote(EXTREME_TIME));
    let time = format!(r#"{is_time} ? dyn(timestamp(v.upperAscii().replace(" ", "T"))) : null"#);
    let is_number = |name| format!("(type({name}) == int || type({name}) == double)");
    let test = format!("x != null && y != null && {} == {} && x < y", is_number("x"), is_number("y"));
    let by_value = with_readings(a, b, &amount_or(&time), &test);
    let are_versions = format!("[dyn({a}), dyn({b})].all(v, {})", has_form("v", VERSION));
    cel::choose(&are_versions, &is_earlier_version(a, b), &by_value)
}

/// Whether one text such as "1.9" is below another, both as a decimal and as a version.
fn is_earlier_version(a: &str, b: &str) -> String {
    let parts =
        r#"[(string(v) + ".0").split(".")].map(p, [p[0].find("[1-9].*"), p[1].find("[1-9].*"), "0." + p[1]])[0]"#;
    let is_lower = |part| {
        format!("(size(x[{part}]) < size(y[{part}]) || size(x[{part}]) == size(y[{part}]) && x[{part}] < y[{part}])")
    };
    let test = format!("{} || x[0] == y[0] && {} && double(x[2]) < double(y[2])", is_lower(0), is_lower(1));
    with_readings(a, b, parts, &test)
}

/// Whether the value went down from `old` to `new`. A positive number that disappears has.
pub(crate) fn decreased(old: &str, new: &str) -> String {
    cel::choose(&format!("{new} == null"), &with_numbers(old, new, "x != null && x > 0"), &is_less(new, old))
}
