//! Suggests a guard from a kind's schema. A schema says nothing of what is written, so only conventions count.

use fencepost_protocol::{guard::Target, json, path::Schema, registration::ServedVersion};
use serde_json::Value;

use super::{
    conventions::{self, CONDITIONS_OBSERVED, PHASE_FIELDS},
    draft::{SuggestedRule, Suggestion},
    exception::Exception,
    exception::OBSERVED,
};

impl Suggestion {
    /// Suggests rules from the names, types and enums in the version's schema.
    pub fn from_schema(target: &Target, version: &ServedVersion) -> Self {
        let schema = &version.schema;
        let status = field(schema, &schema.root, "status");
        let mut draft = Self::new(target, vec![conventions::fence()]);
        draft.note(format!("A starting guard for {target} {}, from its schema alone.", version.name));
        draft.note("`fencepost suggest --from` learns more from a recording of the operator's writes.".to_owned());
        if !version.status_subresource {
            let hazard = "every status write raises metadata.generation, and can overwrite the spec";
            draft.note(format!("Note: It has no status subresource: {hazard}."));
        }
        if !status["properties"].is_object() {
            draft.note("Note: Its schema names no status fields, so little can be suggested.".to_owned());
        }
        let required = json::items(&status["required"]).iter().filter_map(Value::as_str);
        let required: Vec<_> = required.filter(|key| status["properties"][key]["default"].is_null()).collect();
        if !required.is_empty() {
            let hazard = "If nobody fills one of them, every status write fails";
            draft.note(format!("Note: status requires {}. {hazard}.", required.join(", ")));
        }

        let generation_type = |parent| field(schema, parent, "observedGeneration")["type"].as_str();
        let not_older = |parent, path| match generation_type(parent)? {
            "integer" => Some(conventions::not_older(path)),
            "string" => Some(conventions::not_older_as_string(path)),
            _ => None,
        };
        let condition = schema.resolve(&field(schema, status, "conditions")["items"]);
        draft.rules.extend(not_older(status, OBSERVED));
        if field(schema, condition, "type")["type"] == "string" {
            draft.rules.extend(not_older(condition, CONDITIONS_OBSERVED));
        }
        for name in PHASE_FIELDS {
            let phase = field(schema, status, name);
            if phase["type"] == "string" && phase["enum"].is_null() {
                draft.note(format!("Note: The schema lists no values for /status/{name}, so none is taken for final."));
            }
            if let Some(mut rule) = final_phases(name, json::items(&phase["enum"])) {
                if matches!(generation_type(status), Some("integer" | "string")) {
                    rule.unless.push(Exception::UnseenEdit);
                }
                // A string may hold a hash, which shows no edit.
                if generation_type(status) != Some("integer") {
                    rule.evidence.push(conventions::REMOVE_IF_EDITS_RERUN.to_owned());
                }
                draft.rules.push(rule);
            }
        }
        draft
    }
}

fn field<'a>(schema: &'a Schema, parent: &'a Value, name: &str) -> &'a Value {
    schema.resolve(&schema.resolve(parent)["properties"][name])
}

/// The rule that work which has ended well stays ended. It is commented out if the phases look like a cycle.
fn final_phases(field: &str, phases: &[Value]) -> Option<SuggestedRule> {
    let matching = |test: fn(&str) -> bool| phases.iter().filter(move |phase| phase.as_str().is_some_and(test));
    let successes: Vec<_> = matching(conventions::is_success).cloned().collect();
    let mut rule = (!successes.is_empty()).then(|| conventions::stays(field, successes, "finished"))?;
    if let Some(steady) = matching(conventions::is_steady).next() {
        rule.comment_out(&format!("an object that can be {steady} may well run again"));
    } else if let Some(failure) = matching(conventions::is_failure).next() {
        rule.evidence.push(format!("Add {failure} only if the operator never tries again."));
    }
    Some(rule)
}

#[cfg(test)]
mod tests {
    use fencepost_protocol::{
        WriteScope,
        status::{
            Facts,
            testing::{over, unfiltered_rules, write},
        },
    };
    use serde_json::json;

    use super::*;

    fn suggestion(status: &str) -> Suggestion {
        let root = json!({"properties": {"status": {"properties": over(json!({}), status)}}});
        let schema = Schema { root, ..Schema::default() };
        let version = ServedVersion { name: "v1".into(), status_subresource: true, schema };
        let target = Target { group: "example.com".into(), resource: "widgets".into(), versions: Vec::new() };
        Suggestion::from_schema(&target, &version)
    }

    fn rule_names(status: &str) -> Vec<String> {
        suggestion(status).compile().unwrap().spec.rules.into_iter().map(|rule| rule.name).collect()
    }

    const USUAL: &str = "
observedGeneration: {type: integer}
conditions: {items: {properties: {type: {type: string}, observedGeneration: {type: integer}}}}
phase: {type: string, enum: [New, Done, Failed]}
state: {type: string, enum: [Ready, Complete]}";

    #[test]
    fn the_yaml_and_the_manifest_are_the_same_guard() {
        assert_eq!(rule_names(USUAL), ["fresh", "not-older", "conditions-not-older", "phase-stays-finished"]);
        let suggestion = suggestion(USUAL);
        assert!(suggestion.to_string().contains("# - name: state-stays-finished"));
        assert_eq!(serde_saphyr::from_str::<Value>(&suggestion.to_string()).unwrap(), suggestion.manifest());
    }

    #[test]
    fn the_pre_filter_can_clear_the_healthy_writes_of_every_rule() {
        let guard = suggestion(USUAL).compile().unwrap();
        assert_eq!(unfiltered_rules(&guard), [""; 0]);
    }

    #[test]
    fn a_generation_in_a_string_may_not_fall_and_a_hash_in_its_place_may() {
        let suggestion = suggestion("observedGeneration: {type: string}");
        assert_eq!(suggestion.warning(), None);
        let guard = suggestion.compile().unwrap();
        for (old, new, violations) in [("4", "3", 1), ("4", "5", 0), ("8659", "4577", 0), ("b7", "4577", 0)] {
            let [stored, sent] = [old, new].map(|value| format!("status: {{observedGeneration: '{value}'}}"));
            let verdict = guard.judge(&write(WriteScope::CustomStatus, &stored, &sent), None, &Facts::default());
            assert_eq!(verdict.violations.len(), violations, "{old} to {new}");
        }
    }

    #[test]
    fn what_healthy_operators_do_gets_no_rule() {
        for status in [
            "components: {additionalProperties: {properties: {observedGeneration: {type: integer}}}}",
            "conditions: {items: {properties: {type: {type: string}, lastUpdateTime: {type: string}}}}",
            "phase: {type: string, enum: [Creating, Running, Failed]}",
            "status: {type: string, enum: [in_progress, complete]}",
        ] {
            assert_eq!(rule_names(status), ["fresh"], "{status}");
            assert!(suggestion(status).to_string().contains("# Warning: The guard for widgets.example.com may judge"));
        }
    }
}
