//! An upper bound on what the API server charges for evaluating an exported expression.
//!
//! The bound holds for the CEL that `exact` and `comparison` write. They compare two values of unknown length only inside
//! a list, which CEL charges by its number of items, and they search only strings of at most `LONGEST_SCALAR` characters.

use std::collections::BTreeMap;

use crate::json::LONGEST_SCALAR;

/// The API server stops an expression that has cost this much.
pub(crate) const EXPRESSION_BUDGET: u64 = 1_000_000;
/// It stops the `matchConditions` of one policy once they have cost this much together.
pub(crate) const CONDITIONS_BUDGET: u64 = 2_500_000;
/// It charges this for asking the authorizer.
pub(crate) const AUTHORIZER: u64 = 350_000;

/// CEL's parser takes no longer expression.
const LONGEST: usize = 100_000;
/// CEL's parser limits its recursion to 250, and takes up to four steps for a level of brackets.
const DEEPEST: usize = 60;

const NEW_LIST: u64 = 10;
const NEW_MAP: u64 = 30;
/// CEL charges one unit for each ten characters that a function reads.
const READ_SCALAR: u64 = LONGEST_SCALAR as u64 / 10 + 1;
/// `in` costs the length of its list. The only list that is no literal holds the writer's groups.
const GROUPS: u64 = 1000;

/// An open bracket.
struct Level {
    /// How often the text inside is evaluated.
    times: u64,
    /// The number of items so far, if this is a list literal.
    items: Option<u64>,
}

/// The most that `expression` can cost, or `None` if CEL would not parse it.
///
/// A loop runs once for each item of the list literal that precedes it, or as often as `loops` says of its variable.
pub(crate) fn of(expression: &str, loops: &BTreeMap<String, u64>) -> Option<u64> {
    if expression.len() > LONGEST {
        return None;
    }
    let tokens = tokens(expression);
    let mut levels = vec![Level { times: 1, items: None }];
    let mut literal_items = None;
    let mut total = 0_u64;
    for (index, token) in tokens.iter().copied().enumerate() {
        let before = |steps| index.checked_sub(steps).map_or("", |index| tokens[index]);
        let after = tokens.get(index + 1).copied().unwrap_or_default();
        let times = levels.last()?.times;
        let cost = match token {
            "(" if matches!(before(1), "exists" | "all" | "map" | "filter") && before(2) == "." => {
                let rounds = loops.get(after).copied().or(literal_items.filter(|_| before(3) == "]"))?;
                levels.push(Level { times: times.saturating_mul(rounds), items: None });
                let step = if matches!(before(1), "map" | "filter") { NEW_LIST + 3 } else { 5 };
                rounds.saturating_mul(step).saturating_add(NEW_LIST)
            }
            "(" | "{" => {
                levels.push(Level { times, items: None });
                if token == "{" { NEW_MAP } else { 0 }
            }
            "[" => {
                let is_index = before(1) != "in" && before(1).ends_with(|c| is_in_word(c) || ")]}".contains(c));
                levels.push(Level { times, items: (!is_index).then_some(1) });
                if is_index { 2 } else { NEW_LIST }
            }
            ")" | "]" | "}" => {
                literal_items = levels.pop()?.items;
                0
            }
            "," => {
                let level = levels.last_mut()?;
                level.items = level.items.map(|items| items + 1);
                0
            }
            "&" | "|" | "?" | ":" | "null" => 0,
            "in" if after != "[" => GROUPS,
            "substring" | "charAt" | "endsWith" | "upperAscii" | "replace" | "split" | "+" => 2 * READ_SCALAR,
            _ if token.starts_with('"') && matches!(before(2), "matches" | "find") => {
                READ_SCALAR * (token.len() as u64 / 4 + 1)
            }
            _ if token.starts_with('"') => token.len() as u64 / 10 + 1,
            _ => 1,
        };
        if levels.len() > DEEPEST {
            return None;
        }
        total = total.saturating_add(times.saturating_mul(cost));
    }
    Some(total)
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Splits CEL into words, string literals and signs.
fn tokens(expression: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    let mut rest = expression.trim_start();
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '"' => string_length(rest),
            _ if is_in_word(first) => rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()),
            '=' | '!' | '<' | '>' if rest[1..].starts_with('=') => 2,
            _ => first.len_utf8(),
        };
        tokens.push(&rest[..length]);
        rest = rest[length..].trim_start();
    }
    tokens
}

/// The length of the string literal that `text` starts with.
fn string_length(text: &str) -> usize {
    let mut is_escaped = false;
    for (index, byte) in text.bytes().enumerate().skip(1) {
        if byte == b'"' && !is_escaped {
            return index + 1;
        }
        is_escaped = byte == b'\\' && !is_escaped;
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_loops_multiply_and_a_loop_of_unknown_length_has_no_bound() {
        let nested = "l.exists(a, l.exists(b, a == b))";
        let cost = |rounds| of(nested, &[("a".to_owned(), rounds), ("b".to_owned(), rounds)].into()).unwrap();
        assert!(cost(100) > 100 * 100 * 7 && cost(100) < 110 * cost(10));
        assert_eq!(of(nested, &BTreeMap::new()), None);
        assert_eq!(of("l[0].exists(a, a)", &BTreeMap::new()), None);
    }

    #[test]
    fn users_text_is_not_read_as_cel() {
        let quoted = crate::cel::quote(r#"\").exists(a, (["#);
        assert!(of(&format!("[x, y].exists(v, v == {quoted})"), &BTreeMap::new()).is_some_and(|cost| cost < 60));
    }
}
