//! Writes a starting guard from a kind's schema.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::{guard::Target, json, path::Schema, registration::ServedVersion};

const MAX_DEPTH: usize = 5;
const MAX_RULES: usize = 24;
/// Phases that are usually final, in lower case.
const TERMINAL: [&str; 9] =
    ["cancelled", "canceled", "complete", "completed", "done", "failed", "finished", "partiallyfailed", "succeeded"];
/// Fields of a condition that operators tend to set to the current time on every reconcile.
const CLOCKS: [&str; 4] = ["lastHeartbeatTime", "lastProbeTime", "lastTransitionTime", "lastUpdateTime"];

/// A StatusGuard in Warn mode, as YAML with comments.
pub fn suggest(target: &Target, version: &ServedVersion) -> String {
    let schema = &version.schema;
    let mut draft = Draft { schema, notes: Vec::new(), rules: Vec::new(), clocks: Vec::new() };
    if !version.status_subresource {
        draft.notes.push(
            "It has no status subresource: every status write raises metadata.generation, and can overwrite the spec."
                .to_owned(),
        );
    }
    draft.add(
        "fresh",
        "Catches a status worked out for an old spec, if the writer sends metadata.generation as it read it.",
        "fence: {}".to_owned(),
    );
    let status = schema.resolve(&schema.resolve(&schema.root)["properties"]["status"]);
    if !status["properties"].is_object() {
        draft.notes.push("Its schema names no status fields, so little can be suggested.".to_owned());
    }
    draft.visit(status, "/status", "", 0);
    if !draft.clocks.is_empty() {
        draft.clocks.truncate(16);
        let paths = draft.clocks.iter().map(|path| format!("\n      - {}", json!(path))).collect::<Vec<_>>().concat();
        draft.add(
            "calm",
            "Stops a hot loop of writes that only move a timestamp. Remove any that is meant as a heartbeat.",
            format!("quiet:\n      paths:{paths}"),
        );
    }

    let mut text = format!(
        "# A starting guard for {target} {}, from its schema alone. Read each rule against the operator's code,\n",
        version.name
    );
    text += "# and watch its warnings, before you set mode: Enforce.\n";
    for note in &draft.notes {
        let _ = writeln!(text, "# Note: {}", json::one_line(note, 1000));
    }
    let (name, group, resource) = (json!(target.to_string()), json!(target.group), json!(target.resource));
    let _ = writeln!(text, "apiVersion: fencepost.dev/v1alpha1\nkind: StatusGuard\nmetadata:\n  name: {name}\nspec:");
    let _ = writeln!(text, "  target: {{group: {group}, resource: {resource}}}\n  mode: Warn\n  rules:");
    for (name, why, check) in &draft.rules {
        let _ = writeln!(text, "  # {why}\n  - name: {name}\n    {check}");
    }
    text
}

struct Draft<'a> {
    schema: &'a Schema,
    notes: Vec<String>,
    /// A name, a comment and a check.
    rules: Vec<(String, &'static str, String)>,
    clocks: Vec<String>,
}

impl Draft<'_> {
    fn add(&mut self, name: &str, why: &'static str, check: String) {
        let name = format!("{name:.58}").trim_matches('-').to_ascii_lowercase();
        let taken = self.rules.iter().filter(|(other, ..)| other.starts_with(&name)).count();
        self.rules.push((if taken == 0 { name } else { format!("{name}-{}", taken + 1) }, why, check));
    }

    /// `prefix` starts the names of the rules below `node`.
    fn visit(&mut self, node: &Value, path: &str, prefix: &str, depth: usize) {
        let required: Vec<_> = json::items(&node["required"])
            .iter()
            .filter_map(Value::as_str)
            .filter(|key| node["properties"][key]["default"].is_null())
            .collect();
        if depth == 0 && !required.is_empty() {
            self.notes.push(format!("status requires {}. A write that leaves any of them out fails, so one that nobody fills makes every status write fail.", required.join(", ")));
        }
        let plain = |key: &str| key.starts_with(char::is_alphabetic) && key.chars().all(|c| c.is_ascii_alphanumeric());
        for (key, child) in node["properties"].as_object().into_iter().flatten().filter(|(key, _)| plain(key)) {
            let (child, path) = (self.schema.resolve(child), format!("{path}/{key}"));
            let deeper = format!("{prefix}{key}-");
            match child["type"].as_str() {
                _ if depth > MAX_DEPTH || self.rules.len() >= MAX_RULES => {}
                Some("integer" | "string") if key == "observedGeneration" => {
                    self.add(
                        &format!("{prefix}not-older"),
                        "A status for an older spec does not replace one for a newer.",
                        format!("generation: {{path: {}}}", json!(path)),
                    );
                }
                Some("string") if CLOCKS.contains(&key.as_str()) => self.clocks.push(path),
                Some("string") if depth <= 1 => self.phase(child, &path, key, &deeper),
                Some("object") if child["properties"].is_object() => self.visit(child, &path, &deeper, depth + 1),
                Some("object") => self.visit(
                    self.schema.resolve(&child["additionalProperties"]),
                    &format!("{path}/*"),
                    &deeper,
                    depth + 2,
                ),
                Some("array") => {
                    let item = self.schema.resolve(&child["items"]);
                    let mut keys: Vec<_> =
                        json::items(&child["x-kubernetes-list-map-keys"]).iter().filter_map(Value::as_str).collect();
                    for likely in [&["type"][..], &["parentRef", "controllerName"], &["name"]] {
                        if keys.is_empty() && likely.iter().all(|key| item["properties"][key].is_object()) {
                            keys = likely.to_vec();
                        }
                    }
                    if (1..=4).contains(&keys.len()) && keys.iter().all(|key| plain(key)) {
                        self.visit(item, &format!("{path}/({})", keys.join("+")), &deeper, depth + 2);
                    }
                }
                _ => {}
            }
        }
    }

    fn phase(&mut self, node: &Value, path: &str, key: &str, prefix: &str) {
        let is_final =
            |state: &&Value| state.as_str().is_some_and(|state| TERMINAL.contains(&state.to_lowercase().as_str()));
        let terminal: Vec<_> = json::items(&node["enum"]).iter().filter(is_final).collect();
        if !terminal.is_empty() {
            let why = "These values look final. If the object can be retried or run again, add `unless` for that, or remove this.";
            self.add(
                &format!("{prefix}stays-finished"),
                why,
                format!("transitions: {{path: {}, terminal: {}}}", json!(path), json!(terminal)),
            );
        } else if node["enum"].is_null() && ["phase", "state"].contains(&key) {
            self.notes
                .push(format!("The schema lists no values for {path}. If some are final, add a `transitions` rule."));
        }
    }
}
