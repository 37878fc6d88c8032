//! Tells whether a status write may only report on other objects. Such a status rightly goes back and forth, as a
//! disruption budget's does while its pods restart one by one.

use fencepost_protocol::json;
use serde_json::Value;

/// The groups whose statuses Kubernetes itself works out, from pods, containers, volumes and metrics.
const BUILT_IN_GROUPS: [&str; 5] = ["", "apps", "autoscaling", "batch", "policy"];
/// A number counts other objects if its name has one of these.
const COUNTS: [&str; 14] = [
    "replica",
    "ready",
    "available",
    "healthy",
    "active",
    "running",
    "pending",
    "pods",
    "instances",
    "members",
    "nodes",
    "workers",
    "workloads",
    "used",
];
const UNITS: [&str; 16] = ["", "n", "u", "m", "k", "M", "G", "T", "P", "E", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

pub(super) fn may_follow_others(old: &Value, new: &Value) -> bool {
    is_kept_by_kubernetes(new) || changes_a_count("status", &old["status"], &new["status"])
}

/// A Service's status is written by load balancers, of which two may fight.
fn is_kept_by_kubernetes(object: &Value) -> bool {
    let group = object["apiVersion"].as_str().map(|text| text.split_once('/').map_or("", |(group, _)| group));
    group.is_some_and(|group| BUILT_IN_GROUPS.contains(&group)) && object["kind"] != "Service"
}

/// Whether a count or a quantity differs, in or below the field `name`. A count of zero is often left out.
fn changes_a_count(name: &str, old: &Value, new: &Value) -> bool {
    let is_count = |value: &Value| match value {
        Value::Number(_) => COUNTS.iter().any(|word| name.to_ascii_lowercase().contains(word)),
        Value::String(text) => is_quantity(text),
        _ => false,
    };
    match (old, new) {
        _ if old == new => false,
        (Value::Object(before), Value::Object(after)) => {
            let removed = before.keys().filter(|key| !after.contains_key(*key));
            after.keys().chain(removed).any(|key| changes_a_count(key, &old[key], &new[key]))
        }
        (Value::Array(before), _) => {
            before.iter().zip(json::items(new)).any(|(old, new)| changes_a_count(name, old, new))
        }
        _ => [old, new].into_iter().all(|value| value.is_null() || is_count(value)),
    }
}

fn is_quantity(text: &str) -> bool {
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit()) && UNITS.contains(&&text[number.len()..])
}
