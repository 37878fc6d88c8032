//! A short digest of each field of a workload. A record keeps them, so that it can say what has changed after the Job is gone.

use std::{collections::BTreeMap, fmt::Write};

use serde_json::Value;

use super::digest;
use crate::json;

/// Most paths start so. It is left out of the stored text.
const POD_SPEC: &str = "/spec/template/spec/";
/// Past this length the digests are taken one level further up, so that a Job with many variables makes no large record.
const MAX_LENGTH: usize = 16_000;
/// This is the depth of one variable of one container.
const MAX_DEPTH: usize = 7;

/// Writes a line `DIGEST PATH` for each field.
pub(super) fn digests(workload: &Value) -> String {
    let at_depth = |depth| {
        let mut text = String::new();
        visit("", workload, depth, &mut |path, value| {
            let digest = digest::digest("field", [json::text(value).as_bytes()]);
            let _ = writeln!(text, "{digest:.10} {}", json::one_line(path.strip_prefix(POD_SPEC).unwrap_or(path), 400));
        });
        text
    };
    (1..=MAX_DEPTH).rev().map(at_depth).find(|text| text.len() <= MAX_LENGTH).unwrap_or_default()
}

fn visit(path: &str, value: &Value, depth: usize, found: &mut dyn FnMut(&str, &Value)) {
    let field = path.rsplit('/').next().unwrap_or_default();
    let is_container = path.ends_with(')')
        && (path.contains("/containers/") || path.contains("/initContainers/"))
        && !path.contains("/env/");
    match value {
        _ if depth == 0 => found(path, value),
        Value::Array(items)
            if ["containers", "env", "initContainers", "volumes"].contains(&field)
                && items.iter().all(|item| item["name"].is_string()) =>
        {
            for item in items {
                let name = jsonptr::Token::new(json::text(&item["name"]));
                visit(&format!("{path}/(name={})", name.encoded()), item, depth - 1, found);
            }
        }
        Value::Object(members)
            if is_container || ["", "annotations", "labels", "metadata", "spec", "template"].contains(&field) =>
        {
            for (key, member) in members.iter().filter(|(key, _)| !(is_container && *key == "name")) {
                // Under `plan.only` each key is a whole path.
                let step =
                    if key.starts_with('/') { key.clone() } else { format!("/{}", jsonptr::Token::new(key).encoded()) };
                visit(&format!("{path}{step}"), member, depth - 1, found);
            }
        }
        _ => found(path, value),
    }
}

/// Says which fields differ between two results of [`digests`].
pub(crate) fn changes(before: &str, now: &str) -> Vec<String> {
    let by_path = |text: &'_ str| -> BTreeMap<String, String> {
        let mut digests = BTreeMap::<String, String>::new();
        for (digest, path) in text.lines().filter_map(|line| line.split_once(' ')) {
            let path = if path.starts_with('/') { path.to_owned() } else { format!("{POD_SPEC}{path}") };
            digests.entry(path).or_default().push_str(digest);
        }
        digests
    };
    let (before, now) = (by_path(before), by_path(now));
    let edited = now.iter().filter_map(|(path, digest)| match before.get(path) {
        None => Some(format!("{path} is new")),
        Some(was) => (was != digest).then(|| format!("{path} has changed")),
    });
    edited.chain(before.keys().filter(|path| !now.contains_key(*path)).map(|path| format!("{path} is gone"))).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::job::testing::yaml;

    fn with_container(container: &Value) -> String {
        digests(&json!({"spec": {"template": {"spec": {"containers": [container]}}}}))
    }

    #[test]
    fn each_field_that_differs_is_named_and_no_value_is_kept() {
        let before =
            with_container(&yaml("{name: main, image: a, args: [a], env: [{name: A, value: hunter2}, {name: B}]}"));
        let now = with_container(&yaml(
            "{name: main, image: a, env: [{name: A, value: b}, {name: B}], lifecycle: {postStart: 1}}",
        ));
        let main = "/spec/template/spec/containers/(name=main)";
        assert_eq!(
            changes(&before, &now),
            [
                format!("{main}/env/(name=A) has changed"),
                format!("{main}/lifecycle is new"),
                format!("{main}/args is gone")
            ]
        );
        assert!(!before.contains("hunter2"));
    }

    #[test]
    fn very_many_variables_count_as_one_field() {
        let with = |value: u8| {
            let env: Value = (0..2000).map(|index| json!({"name": format!("V{index}"), "value": value})).collect();
            with_container(&json!({"name": "main", "env": env}))
        };
        assert_eq!(changes(&with(1), &with(2)), ["/spec/template/spec/containers/(name=main)/env has changed"]);
    }
}
