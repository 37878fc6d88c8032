//! Says in one line what a write changed.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use crate::json;

const SHOWN: usize = 3;

/// The first few fields in which two versions differ, with their values.
pub(super) fn changes(old: &Value, new: &Value) -> String {
    let mut found = Vec::new();
    collect(old, new, "", &mut found);
    match found.len() {
        0 => "only timestamps or messages".to_owned(),
        1..=SHOWN => found.join(", "),
        count => format!("{}, and {} more", found[..SHOWN].join(", "), count - SHOWN),
    }
}

fn collect(old: &Value, new: &Value, path: &str, found: &mut Vec<String>) {
    // kubectl keeps a copy of the spec in this annotation.
    if old == new
        || path.ends_with("/last-applied-configuration")
        || (json::time(old).is_some() && json::time(new).is_some())
    {
        return;
    }
    let items = || json::items(old).iter().chain(json::items(new));
    if (old.is_object() && new.is_object()) || path == "/status" {
        let keys: BTreeSet<_> = [old, new].into_iter().filter_map(Value::as_object).flat_map(Map::keys).collect();
        for key in keys {
            collect(&old[key], &new[key], &format!("{path}/{key}"), found);
        }
    } else if path.ends_with("/conditions") {
        for name in items().filter_map(|item| item["type"].as_str()).collect::<BTreeSet<_>>() {
            let [old, new] = [old, new].map(|list| json::items(list).iter().find(|item| item["type"] == name));
            let [old, new] = [old, new].map(|item| item.unwrap_or(&Value::Null));
            if let Some(field) = ["status", "observedGeneration", "reason"].into_iter().find(|it| old[it] != new[it]) {
                collect(&old[field], &new[field], &format!("{path}/(type={name})/{field}"), found);
            }
        }
    } else {
        let [old, new] = [old, new].map(|value| json::one_line(&json::show(json::present(value)), 40));
        found.push(format!("{} from {old} to {new}", json::one_line(path, 120)));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_condition_is_named_by_its_type() {
        let object =
            |status| json!({"status": {"conditions": [{"type": "Ready", "status": status, "message": status}]}});
        let expected = r#"/status/conditions/(type=Ready)/status from "True" to "False""#;
        assert_eq!(changes(&object("True"), &object("False")), expected);
    }
}
