//! Says in one line what a write changed.

use std::collections::BTreeSet;

use fencepost_protocol::{json, mark::Marker};
use serde_json::{Map, Value};

use crate::{stream, text::shown_key};

const SHOWN: usize = 3;

/// The first few fields in which two versions differ, with their values. With a marker, free text is marked.
pub(crate) fn changes(old: &Value, new: &Value, marker: Option<&Marker>) -> String {
    let mut diff = Diff { marker, object: stream::object_name(new), found: Vec::new() };
    diff.collect(old, new, "");
    let found = diff.found;
    match found.len() {
        0 => "only timestamps or messages".to_owned(),
        1..=SHOWN => found.join(", "),
        count => format!("{}, and {} more", found[..SHOWN].join(", "), count - SHOWN),
    }
}

struct Diff<'a> {
    marker: Option<&'a Marker>,
    object: String,
    found: Vec<String>,
}

impl Diff<'_> {
    fn collect(&mut self, old: &Value, new: &Value, path: &str) {
        if old == new || (json::time(old).is_some() && json::time(new).is_some()) {
            return;
        }
        let items = || json::items(old).iter().chain(json::items(new));
        if (old.is_object() && new.is_object()) || path == "/status" {
            let keys: BTreeSet<_> = [old, new].into_iter().filter_map(Value::as_object).flat_map(Map::keys).collect();
            // kubectl keeps a copy of the spec in this annotation.
            for key in keys.into_iter().filter(|key| !key.ends_with("/last-applied-configuration")) {
                self.collect(&old[key], &new[key], &format!("{path}/{}", shown_key(key, &self.object, self.marker)));
            }
        } else if path.ends_with("/conditions") {
            for name in items().filter_map(|item| item["type"].as_str()).collect::<BTreeSet<_>>() {
                let [old, new] = [old, new].map(|list| json::items(list).iter().find(|item| item["type"] == name));
                let [old, new] = [old, new].map(|item| item.unwrap_or(&Value::Null));
                if let Some(field) =
                    ["status", "observedGeneration", "reason"].into_iter().find(|it| old[it] != new[it])
                {
                    self.collect(&old[field], &new[field], &format!("{path}/(type={name})/{field}"));
                }
            }
        } else {
            let [old, new] = [old, new].map(|value| json::one_line(&self.value(value), 40));
            self.found.push(format!("{} from {old} to {new}", json::one_line(path, 120)));
        }
    }

    fn value(&self, value: &Value) -> String {
        match (self.marker, json::present(value)) {
            (Some(marker), Some(value)) => marker.value(&self.object, value),
            (_, value) => json::show(value),
        }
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
        assert_eq!(changes(&object("True"), &object("False"), None), expected);
    }

    #[test]
    fn free_text_is_marked_in_values_and_in_keys() {
        let object = |password, size| json!({"spec": {"password": password, "size": size, "users": {"fig-1": size}}});
        let old = object("plum-7431", 1);
        let new = object("pear-9920", 2);
        let marked = changes(&old, &new, Some(&fencepost_protocol::status::testing::marker("fence: {}")));
        assert!(marked.contains("/spec/password from <") && marked.contains("/spec/size from 1 to 2"), "{marked}");
        for text in ["plum-7431", "pear-9920", "fig-1"] {
            assert!(!marked.contains(text) && changes(&old, &new, None).contains(text), "{text}");
        }
    }
}
