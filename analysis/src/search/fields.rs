//! An object as a flat map from paths to plain values, without what is new in every run.

use std::{collections::BTreeMap, sync::LazyLock};

use regex_lite::Regex;
use serde_json::Value;

pub(super) type Fields = BTreeMap<String, Value>;

/// The path whose value says that the object is there.
pub(super) const PRESENCE: &str = "";
const EXISTS: &str = "exists";
const IS_BEING_DELETED: &str = "is being deleted";
const OWN_KEY: &str = "/fencepost.dev~1";
/// The metadata that an operator or a user chooses.
const METADATA: [&str; 4] = ["annotations", "finalizers", "labels", "ownerReferences"];

pub(super) fn of(object: &Value) -> Fields {
    let presence = if object["metadata"]["deletionTimestamp"].is_null() { EXISTS } else { IS_BEING_DELETED };
    let mut fields = Fields::from([(PRESENCE.to_owned(), presence.into())]);
    for (key, value) in object.as_object().into_iter().flatten() {
        if !["apiVersion", "kind", "metadata"].contains(&key.as_str()) {
            add(&mut fields, format!("/{}", escaped(key)), value);
        }
    }
    for key in METADATA {
        add(&mut fields, format!("/metadata/{key}"), &object["metadata"][key]);
    }
    // What a guard adds, such as a Job's stamp, is no work of the operator's.
    fields
        .retain(|path, value| !path.starts_with("/metadata/") || !(path.contains(OWN_KEY) || is_own_finalizer(value)));
    fields
}

fn is_own_finalizer(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.starts_with("fencepost.dev/"))
}

fn add(fields: &mut Fields, path: String, value: &Value) {
    match value {
        Value::Null => {}
        Value::Object(members) => {
            for (key, member) in members {
                add(fields, format!("{path}/{}", escaped(key)), member);
            }
        }
        Value::Array(items) => add_items(fields, &path, items),
        Value::String(text) => drop(fields.insert(path, steady(text).into())),
        plain => drop(fields.insert(path, plain.clone())),
    }
}

/// The order of a list is left out, because Go makes a new one each time that it walks a map.
fn add_items(fields: &mut Fields, path: &str, items: &[Value]) {
    let names = |key: &str| {
        let names: Option<std::collections::BTreeSet<_>> = items.iter().map(|item| item[key].as_str()).collect();
        names.is_some_and(|names| names.len() == items.len())
    };
    if let Some(key) = ["type", "name"].into_iter().find(|key| names(key)) {
        for item in items {
            add(fields, format!("{path}/({key}={})", escaped(item[key].as_str().unwrap_or_default())), item);
        }
        return;
    }
    let mut sorted: Vec<_> = items.iter().collect();
    sorted.sort_by_cached_key(|item| steady(&item.to_string()));
    for (index, item) in sorted.into_iter().enumerate() {
        add(fields, format!("{path}/{index}"), item);
    }
}

fn escaped(key: &str) -> String {
    steady(key).replace('~', "~0").replace('/', "~1")
}

/// Replaces each time and each UID in a text.
pub(super) fn steady(text: &str) -> String {
    #[expect(clippy::unwrap_used, reason = "the patterns are fixed")]
    static UNSTEADY: LazyLock<[(Regex, &str); 2]> = LazyLock::new(|| {
        let time = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z| ?[+-]\d\d:?\d\d)?";
        let uid = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}";
        [(Regex::new(time).unwrap(), "<time>"), (Regex::new(uid).unwrap(), "<uid>")]
    });
    // Few texts can hold either, and this is many times quicker than the patterns.
    if !text.as_bytes().windows(6).any(|part| part[0] == b'-' && (part[3] == b'-' || part[5] == b'-')) {
        return text.to_owned();
    }
    UNSTEADY.iter().fold(text.to_owned(), |text, (pattern, word)| pattern.replace_all(&text, *word).into_owned())
}

/// The paths at which two objects differ.
pub(super) fn differing<'a>(a: &'a Fields, b: &'a Fields) -> impl Iterator<Item = &'a String> {
    let only_in_b = b.keys().filter(|path| !a.contains_key(*path));
    a.iter().filter(|(path, value)| b.get(*path) != Some(value)).map(|(path, _)| path).chain(only_in_b)
}

/// Whether the value at `path` says which generation a status is for.
pub(super) fn is_observed_generation(path: &str) -> bool {
    path.starts_with("/status/") && path.to_ascii_lowercase().ends_with("observedgeneration")
}

/// Whether a guard can use a path of [`Fields`], which blanks out times and UIDs. Its indexes are those of a sorted list, and
/// a rule with a wrong one fails when it is tried on the writes.
pub(super) fn is_steady(path: &str) -> bool {
    !path.is_empty() && !path.contains('<')
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn times_uids_and_the_order_of_lists_make_no_difference_and_a_condition_does() {
        let object = |time: &str, uid: &str, hosts: [&str; 2], ready: &str| {
            let conditions = json!([{"type": "Ready", "status": ready, "message": format!("since {time}, by {uid}")}]);
            of(
                &json!({"metadata": {"uid": uid, "generation": uid.len()}, "status": {"hosts": hosts, "conditions": conditions}}),
            )
        };
        let first = object("2027-01-02T10:00:00Z", "0a1b2c3d-0000-4000-8000-0123456789ab", ["a", "b"], "True");
        let second =
            |ready| object("2027-01-02 10:00:07.5 +0100", "ffffffff-1111-4111-8111-0123456789ab", ["b", "a"], ready);
        assert_eq!(first, second("True"));
        assert_eq!(differing(&first, &second("False")).collect::<Vec<_>>(), ["/status/conditions/(type=Ready)/status"]);
    }
}
