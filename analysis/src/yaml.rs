//! Writes the lines of a guard's file. A library would drop the comments.

use fencepost_protocol::json;
use serde_json::{Map, Value};

/// YAML also ends a comment at the two separators of Unicode.
pub(crate) fn comment(text: &str) -> String {
    json::one_line(text, 1000).replace(['\u{2028}', '\u{2029}'], " ")
}

/// One line of YAML, with `path` first. Text is written as JSON, which YAML reads as the same value.
pub(crate) fn flow(value: &Value) -> String {
    let members = |map: &Map<String, Value>| {
        let mut members: Vec<_> = map.iter().collect();
        members.sort_by_key(|(key, _)| !key.starts_with("path"));
        members.iter().map(|(key, value)| format!("{key}: {}", flow(value))).collect::<Vec<_>>().join(", ")
    };
    match value {
        Value::Object(map) => format!("{{{}}}", members(map)),
        Value::Array(list) => format!("[{}]", list.iter().map(flow).collect::<Vec<_>>().join(", ")),
        scalar => scalar.to_string(),
    }
}
