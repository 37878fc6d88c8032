//! Writes a starting guard from a kind's schema.

use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

use crate::{guard::Target, json, path::Schema, registration::ServedVersion};

const MAX_DEPTH: usize = 5;
const MAX_RULES: usize = 24;
/// The CRD allows a `quiet` rule no more paths than this.
const MAX_QUIET_PATHS: usize = 16;
/// Phases that are usually final, in lower case.
const TERMINAL: [&str; 9] =
    ["cancelled", "canceled", "complete", "completed", "done", "failed", "finished", "partiallyfailed", "succeeded"];
/// Fields of a condition that operators tend to set to the current time on every reconcile.
const TIMESTAMP_FIELDS: [&str; 4] = ["lastHeartbeatTime", "lastProbeTime", "lastTransitionTime", "lastUpdateTime"];

/// A starting StatusGuard in Warn mode, as YAML with comments. See [`Suggestion`].
pub fn suggest(target: &Target, version: &ServedVersion) -> String {
    Suggestion::from_schema(target, version).to_string()
}

/// The rules suggested for a resource, each with its reason. `Display` writes them as a StatusGuard in commented YAML.
#[derive(Debug)]
pub struct Suggestion {
    target: Target,
    version: String,
    /// What the reader should know about the resource, apart from any rule.
    notes: Vec<String>,
    rules: Vec<SuggestedRule>,
}

#[derive(Debug, Serialize)]
struct SuggestedRule {
    name: String,
    #[serde(skip)]
    reason: &'static str,
    #[serde(flatten)]
    check: SuggestedCheck,
}

/// Serializes as the field of a rule that holds its check.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
enum SuggestedCheck {
    Fence {},
    Generation { path: String },
    Transitions { path: String, terminal: Vec<Value> },
    Quiet { paths: Vec<String> },
}

impl Suggestion {
    /// Suggests rules from the names, types and enums in the version's schema.
    pub fn from_schema(target: &Target, version: &ServedVersion) -> Self {
        let schema = &version.schema;
        let mut draft = Draft { schema, notes: Vec::new(), rules: Vec::new(), timestamps: Vec::new() };
        if !version.status_subresource {
            draft.notes.push(
                "It has no status subresource: every status write raises metadata.generation, and can overwrite the spec."
                    .to_owned(),
            );
        }
        draft.add(
            "fresh",
            "Catches a status worked out for an old spec, if the writer sends metadata.generation as it read it.",
            SuggestedCheck::Fence {},
        );
        let status = schema.resolve(&schema.resolve(&schema.root)["properties"]["status"]);
        if !status["properties"].is_object() {
            draft.notes.push("Its schema names no status fields, so little can be suggested.".to_owned());
        }
        draft.visit(status, "/status", "", 0);
        if !draft.timestamps.is_empty() {
            let paths = draft.timestamps.iter().take(MAX_QUIET_PATHS).cloned().collect();
            draft.add(
                "calm",
                "Stops a hot loop of writes that only move a timestamp. Add `every: 1m` if one is a heartbeat.",
                SuggestedCheck::Quiet { paths },
            );
        }
        Self { target: target.clone(), version: version.name.clone(), notes: draft.notes, rules: draft.rules }
    }

    /// The StatusGuard as JSON, without the reasons and the notes.
    pub fn manifest(&self) -> Value {
        let target = json!({"group": self.target.group, "resource": self.target.resource});
        json!({
            "apiVersion": "fencepost.dev/v1alpha1",
            "kind": "StatusGuard",
            "metadata": {"name": self.target.to_string()},
            "spec": {"target": target, "mode": "Warn", "rules": self.rules},
        })
    }
}

/// Text from the schema is written as JSON, which YAML reads as the same value whatever characters it has.
impl fmt::Display for Suggestion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { target, version, notes, rules } = self;
        write!(f, "# A starting guard for {target} {version}, from its schema alone. ")?;
        writeln!(f, "Read each rule against the operator's code,")?;
        writeln!(f, "# and watch its warnings, before you set mode: Enforce.")?;
        for note in notes {
            writeln!(f, "# Note: {}", json::one_line(note, 1000))?;
        }
        let (name, group, resource) = (json!(target.to_string()), json!(target.group), json!(target.resource));
        writeln!(f, "apiVersion: fencepost.dev/v1alpha1\nkind: StatusGuard\nmetadata:\n  name: {name}\nspec:")?;
        writeln!(f, "  target: {{group: {group}, resource: {resource}}}\n  mode: Warn\n  rules:")?;
        for SuggestedRule { name, reason, check } in rules {
            writeln!(f, "  # {reason}\n  - name: {name}")?;
            match check {
                SuggestedCheck::Fence {} => writeln!(f, "    fence: {{}}")?,
                SuggestedCheck::Generation { path } => writeln!(f, "    generation: {{path: {}}}", json!(path))?,
                SuggestedCheck::Transitions { path, terminal } => {
                    writeln!(f, "    transitions: {{path: {}, terminal: {}}}", json!(path), json!(terminal))?;
                }
                SuggestedCheck::Quiet { paths } => {
                    writeln!(f, "    quiet:\n      paths:")?;
                    for path in paths {
                        writeln!(f, "      - {}", json!(path))?;
                    }
                }
            }
        }
        Ok(())
    }
}

/// Collects rules and notes while the schema is walked.
struct Draft<'a> {
    schema: &'a Schema,
    notes: Vec<String>,
    rules: Vec<SuggestedRule>,
    /// The paths of the timestamps found so far, which share one `quiet` rule.
    timestamps: Vec<String>,
}

impl Draft<'_> {
    fn add(&mut self, name: &str, reason: &'static str, check: SuggestedCheck) {
        let name = format!("{name:.58}").trim_matches('-').to_ascii_lowercase();
        let taken = self.rules.iter().filter(|other| other.name.starts_with(&name)).count();
        let name = if taken == 0 { name } else { format!("{name}-{}", taken + 1) };
        self.rules.push(SuggestedRule { name, reason, check });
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
                        SuggestedCheck::Generation { path },
                    );
                }
                Some("string") if TIMESTAMP_FIELDS.contains(&key.as_str()) => self.timestamps.push(path),
                Some("string") if depth <= 1 => self.visit_phase(child, &path, key, &deeper),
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

    /// Suggests a `transitions` rule for a string whose enum has values that look final.
    fn visit_phase(&mut self, node: &Value, path: &str, key: &str, prefix: &str) {
        let is_final =
            |state: &&Value| state.as_str().is_some_and(|state| TERMINAL.contains(&state.to_lowercase().as_str()));
        let terminal: Vec<_> = json::items(&node["enum"]).iter().filter(is_final).cloned().collect();
        if !terminal.is_empty() {
            let why = "These values look final. If the object can be retried or run again, add `unless` for that, or remove this.";
            self.add(
                &format!("{prefix}stays-finished"),
                why,
                SuggestedCheck::Transitions { path: path.to_owned(), terminal },
            );
        } else if node["enum"].is_null() && ["phase", "state"].contains(&key) {
            self.notes
                .push(format!("The schema lists no values for {path}. If some are final, add a `transitions` rule."));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::status::Guard;

    #[test]
    fn the_yaml_and_the_manifest_are_the_same_valid_guard() {
        let condition = json!({"properties": {"type": {"type": "string"}, "lastProbeTime": {"type": "string"}}});
        let root = json!({"properties": {"status": {"properties": {
            "conditions": {"type": "array", "items": condition},
            "observedGeneration": {"type": "integer"},
            "phase": {"type": "string", "enum": ["New", "Done"]},
        }}}});
        let schema = Schema { root, ..Schema::default() };
        let version = ServedVersion { name: "v1".into(), status_subresource: true, schema };
        let target = Target { group: "example.com".into(), resource: "widgets".into(), versions: Vec::new() };
        let manifest = Suggestion::from_schema(&target, &version).manifest();
        assert_eq!(
            manifest["spec"]["rules"],
            json!([
                {"name": "fresh", "fence": {}},
                {"name": "not-older", "generation": {"path": "/status/observedGeneration"}},
                {"name": "phase-stays-finished", "transitions": {"path": "/status/phase", "terminal": ["Done"]}},
                {"name": "calm", "quiet": {"paths": ["/status/conditions/(type)/lastProbeTime"]}},
            ])
        );
        assert_eq!(serde_saphyr::from_str::<Value>(&suggest(&target, &version)).unwrap(), manifest);
        Guard::compile(&serde_json::from_value(manifest).unwrap()).unwrap();
    }
}
