//! Builds CEL text. Users' text enters an expression only through [`quote`].

pub(crate) mod comparison;
pub(crate) mod cost;
pub(crate) mod exact;
pub(crate) mod expression;

use serde_json::Value;

use crate::{json, names};

/// The longest pre-filter. CEL parses at most 100,000 characters, and all guards share one webhook configuration.
pub(crate) const MAX_LENGTH: usize = 16_000;
pub(crate) const ALWAYS: &str = "true";
pub(crate) const NEVER: &str = "false";
/// The stored and the new object, as admission names them.
pub(crate) const OBJECTS: [&str; 2] = ["oldObject", "object"];
pub(crate) const ON_STATUS: &str = r#"(has(request.subResource) && request.subResource == "status")"#;

/// A string literal. Every escape that JSON writes means the same in CEL.
pub(crate) fn quote(text: &str) -> String {
    Value::from(text).to_string()
}

/// A list of string literals.
pub(crate) fn list(texts: &[String]) -> String {
    format!("[{}]", texts.iter().map(|text| quote(text)).collect::<Vec<_>>().join(", "))
}

/// Words that CEL does not accept as the name of a field.
const RESERVED: [&str; 21] = [
    "as",
    "break",
    "const",
    "continue",
    "else",
    "false",
    "for",
    "function",
    "if",
    "import",
    "in",
    "let",
    "loop",
    "namespace",
    "null",
    "package",
    "return",
    "true",
    "var",
    "void",
    "while",
];

fn is_identifier(key: &str) -> bool {
    key.starts_with(|c: char| c.is_ascii_alphabetic())
        && key.chars().all(|c| c.is_ascii_alphanumeric())
        && !RESERVED.contains(&key)
}

/// The member `key` of a map that is known to have it.
pub(crate) fn member(map: &str, key: &str) -> String {
    if is_identifier(key) { format!("{map}.{key}") } else { format!("{map}[{}]", quote(key)) }
}

/// The value below `keys`, as an optional. It fails if it meets a list on the way, and on no other type.
pub(crate) fn optional(base: &str, keys: &[&str]) -> String {
    let step = |key: &&str| if is_identifier(key) { format!(".?{key}") } else { format!("[?{}]", quote(key)) };
    base.to_owned() + &keys.iter().map(step).collect::<String>()
}

/// What `optional` holds, or the expression `absent`.
pub(crate) fn or_value(optional: &str, absent: &str) -> String {
    // After an index, the type checker would take the type of `absent` for that of the value.
    if optional.ends_with(']') {
        format!("{optional}.orValue(dyn({absent}))")
    } else {
        format!("{optional}.orValue({absent})")
    }
}

/// The tests of which one is true if [`optional`] would fail, given that `map` itself is no list.
pub(crate) fn meets_list(map: &str, keys: &[&str]) -> Vec<String> {
    // The API server has decoded an object's metadata, so the types in it are certain.
    let is_map = |parent: &[&str]| {
        OBJECTS.contains(&map) && matches!(parent, ["metadata"] | ["metadata", "annotations" | "labels"])
    };
    let parents = (1..keys.len()).map(|length| &keys[..length]).filter(|parent| !is_map(parent));
    parents.map(|parent| format!("type({}) == list", or_value(&optional(map, parent), "0"))).collect()
}

/// The value below `keys`, or `null`. It cannot fail, whatever types it meets.
pub(crate) fn get(base: &str, keys: &[&str]) -> String {
    get_or(base, keys, "null")
}

/// The value below `keys`, or the expression `absent`.
pub(crate) fn get_or(base: &str, keys: &[&str], absent: &str) -> String {
    if keys.is_empty() {
        return base.to_owned();
    }
    let is_list = (!OBJECTS.contains(&base)).then(|| format!("type({base}) == list"));
    let value = or_value(&optional(base, keys), absent);
    choose(&any(is_list.into_iter().chain(meets_list(base, keys))), absent, &value)
}

/// The value below `keys`, which may not be empty, in `map`. That may also be `null` or an optional, but no list.
pub(crate) fn get_in_map(map: &str, keys: &[&str]) -> String {
    choose(&any(meets_list(map, keys)), "null", &or_value(&optional(map, keys), "null"))
}

/// `then` if `test` holds, and `otherwise` if not.
pub(crate) fn choose(test: &str, then: &str, otherwise: &str) -> String {
    match test {
        ALWAYS => then.to_owned(),
        NEVER => otherwise.to_owned(),
        _ => format!("({test} ? {then} : {otherwise})"),
    }
}

/// Whether `value` is present and one of `texts` is its text, as in a guard's `values`: 3 and "3" are both "3".
///
/// It gives `None` if a text spells a list, a map or a number that CEL cannot tell from another, such as 3.0.
pub(crate) fn is_among(value: &str, texts: &[String]) -> Option<String> {
    let mut others = Vec::new();
    for text in texts {
        match serde_json::from_str::<Value>(text).ok().filter(|parsed| json::text(parsed) == *text) {
            None | Some(Value::Null | Value::String(_)) => {}
            Some(it) if it.is_boolean() || it.is_i64() || it.as_f64().is_some_and(|it| it.fract() != 0.0) => {
                others.push(text.clone());
            }
            Some(_) => return None,
        }
    }
    if others.is_empty() {
        return Some(if texts.is_empty() { NEVER.to_owned() } else { format!("{value} in {}", list(texts)) });
    }
    // Kubernetes accepts a list of mixed types only if each item is dynamic.
    let items: Vec<_> = texts.iter().map(|text| quote(text)).chain(others).map(|it| format!("dyn({it})")).collect();
    Some(format!("{value} in [{}]", items.join(", ")))
}

pub(crate) fn annotation(object: &str, key: &str) -> String {
    get(object, &["metadata", "annotations", key])
}

/// Whether `a` and `b` differ, at a constant cost. CEL charges for comparing two strings by their length, but not
/// inside a list.
pub(crate) fn differ(a: &str, b: &str) -> String {
    format!("[{a}] != [{b}]")
}

/// Whether the write changes the value below `keys`.
pub(crate) fn changed(keys: &[&str]) -> String {
    differ(&get("oldObject", keys), &get("object", keys))
}

/// Evaluates `body` with `name` standing for `value`. Kubernetes has no `cel.bind`.
pub(crate) fn bind(name: &str, value: &str, body: &str) -> String {
    format!("[{value}].exists({name}, {body})")
}

pub(crate) fn not(term: &str) -> String {
    match term {
        ALWAYS => NEVER.to_owned(),
        NEVER => ALWAYS.to_owned(),
        _ => format!("!({term})"),
    }
}

pub(crate) fn any(terms: impl IntoIterator<Item = String>) -> String {
    join(terms, " || ", NEVER, ALWAYS)
}

pub(crate) fn all(terms: impl IntoIterator<Item = String>) -> String {
    join(terms, " && ", ALWAYS, NEVER)
}

/// Joins terms with `operator`. Duplicates and the `neutral` constant are left out, and the `decisive` one replaces
/// all.
fn join(terms: impl IntoIterator<Item = String>, operator: &str, neutral: &str, decisive: &str) -> String {
    let mut kept: Vec<String> = Vec::new();
    for term in terms {
        if term == decisive {
            return term;
        }
        if term != neutral && !kept.contains(&term) {
            kept.push(term);
        }
    }
    match kept.len() {
        0 => neutral.to_owned(),
        1 => kept.remove(0),
        _ => format!("({})", kept.join(operator)),
    }
}

/// Whether the writer is one of `users` or in one of `groups`.
pub(crate) fn writer_among(users: &[String], groups: &[String]) -> String {
    let user = format!("has(request.userInfo.username) && request.userInfo.username in {}", list(users));
    let group = format!("has(request.userInfo.groups) && {}.exists(g, g in request.userInfo.groups)", list(groups));
    any([(!users.is_empty()).then_some(user), (!groups.is_empty()).then_some(group)].into_iter().flatten())
}

/// Whether the request names the field manager that asks for an override.
pub(crate) fn sent_by_override_manager() -> String {
    format!(r#"request.?options.?fieldManager.orValue("") == {}"#, quote(names::OVERRIDE_MANAGER))
}

/// Whether the writer has the verb `override` on one guard. `resource` is its kind, such as `statusguards`.
pub(crate) fn may_override(resource: &str, guard: &str) -> String {
    let [group, resource, guard] = [names::GROUP, resource, guard].map(quote);
    format!(r#"authorizer.group({group}).resource({resource}).name({guard}).check("override").allowed()"#)
}
