//! Builds CEL text. Users' text enters an expression only through [`quote`].

use serde_json::Value;

use crate::names;

pub(crate) const ALWAYS: &str = "true";
pub(crate) const NEVER: &str = "false";
pub(crate) const ON_STATUS: &str = r#"(has(request.subResource) && request.subResource == "status")"#;

/// A string literal. Every escape that JSON writes means the same in CEL.
pub(crate) fn quote(text: &str) -> String {
    Value::from(text).to_string()
}

/// A list of string literals.
pub(crate) fn list(texts: &[String]) -> String {
    format!("[{}]", texts.iter().map(|text| quote(text)).collect::<Vec<_>>().join(", "))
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
    let mut value = base.to_owned();
    let mut checks = Vec::new();
    for key in keys.iter().map(|key| quote(key)) {
        checks.push(format!("type({value}) == map && {key} in {value}"));
        value = format!("{value}[{key}]");
    }
    format!("({} ? {value} : {absent})", checks.join(" && "))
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
    let manager = get("dyn(request.options)", &["fieldManager"]);
    format!("has(request.options) && {manager} == {}", quote(names::OVERRIDE_MANAGER))
}

/// Whether the writer has the verb `override` on one guard. `resource` is its kind, such as `statusguards`.
pub(crate) fn may_override(resource: &str, guard: &str) -> String {
    let [group, resource, guard] = [names::GROUP, resource, guard].map(quote);
    format!(r#"authorizer.group({group}).resource({resource}).name({guard}).check("override").allowed()"#)
}
