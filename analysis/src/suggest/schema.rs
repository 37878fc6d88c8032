//! Suggests a guard from a kind's schema. A schema says nothing of what is written, so only conventions count.

use fencepost_protocol::{guard::Target, json, path::Schema, registration::ServedVersion};
use serde_json::Value;

use super::{
    conventions::{self, CONDITIONS_OBSERVED, OBSERVED, PHASE_FIELDS},
    draft::{SuggestedRule, Suggestion},
};

/// An object with one of these phases is kept running, so it may leave any other.
const STEADY_PHASES: [&str; 7] = ["Active", "Available", "Bound", "Healthy", "Idle", "Ready", "Waiting"];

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

        // The pre-filter orders only integers, so a generation of another type would send healthy writes to the webhook.
        let has_generation = |parent| field(schema, parent, "observedGeneration")["type"] == "integer";
        let condition = schema.resolve(&field(schema, status, "conditions")["items"]);
        if has_generation(status) {
            draft.rules.push(conventions::not_older(OBSERVED));
        }
        if has_generation(condition) && field(schema, condition, "type")["type"] == "string" {
            draft.rules.push(conventions::not_older(CONDITIONS_OBSERVED));
        }
        for name in PHASE_FIELDS {
            let phase = field(schema, status, name);
            if phase["type"] == "string" && phase["enum"].is_null() {
                draft.note(format!("Note: The schema lists no values for /status/{name}, so none is taken for final."));
            }
            if let Some(mut rule) = final_phases(name, json::items(&phase["enum"])) {
                rule.unless.extend(has_generation(status).then(conventions::has_unseen_edit));
                if !has_generation(status) {
                    rule.comments.push("Remove it if an edit of the spec makes the operator run again.".to_owned());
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
    let is_steady = |phase: &str| STEADY_PHASES.iter().any(|known| known.eq_ignore_ascii_case(phase));
    if let Some(steady) = matching(is_steady).next() {
        rule.comments.push(format!("It is commented out, because an object that can be {steady} may well run again."));
        rule.is_commented_out = true;
    } else if let Some(failure) = matching(conventions::is_failure).next() {
        rule.comments.push(format!("Add {failure} only if the operator never tries again."));
    }
    Some(rule)
}

#[cfg(test)]
mod tests {
    use fencepost_protocol::status::testing::{over, unfiltered_rules};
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
    fn what_healthy_operators_do_gets_no_rule() {
        for status in [
            "components: {additionalProperties: {properties: {observedGeneration: {type: integer}}}}",
            "observedGeneration: {type: string}",
            "conditions: {items: {properties: {type: {type: string}, lastUpdateTime: {type: string}}}}",
            "phase: {type: string, enum: [Creating, Running, Failed]}",
            "status: {type: string, enum: [in_progress, complete]}",
        ] {
            assert_eq!(rule_names(status), ["fresh"], "{status}");
        }
    }
}
