//! The answer to a write, for each action and for actions together.

use serde_json::json;

use super::*;
use crate::{
    WriteScope,
    status::testing::{compile, over, write},
};

fn answer(spec: &str, scope: WriteScope, stored: &str, sent: &str) -> Answer {
    compile(spec).unwrap().judge(&write(scope, stored, sent), Some(Phase::Mutating), &Facts::default()).answer
}

const DROP_AND_DENY: &str =
    "rules: [{name: a, monotonic: {path: /status/a}, action: Drop}, {name: b, monotonic: {path: /status/b}}]";

#[test]
fn deny_beats_drop_although_it_belongs_to_a_later_phase() {
    let answer = answer(DROP_AND_DENY, WriteScope::CustomStatus, "status: {a: 2, b: 2}", "status: {a: 1, b: 1}");
    assert!(
        matches!(answer, Answer::Deny(Refusal { reason: Reason::Conflict, message }) if message.contains("rule \"b\""))
    );
}

#[test]
fn an_outdated_validating_entry_denies_what_it_cannot_drop_and_leaves_the_fence_alone() {
    let guard =
        compile("rules: [{name: a, monotonic: {path: /status/a}, action: Drop}, {name: b, fence: {}}]").unwrap();
    let answer = |sent| {
        let write = write(WriteScope::Whole, "{metadata: {generation: 1}, status: {a: 2}}", sent);
        guard.judge_ahead(&write, Phase::Validating, &Facts::default()).answer
    };
    assert!(matches!(answer("status: {a: 1}"), Answer::Deny(_)));
    // By this phase the API server has raised the generation.
    assert_eq!(answer("{metadata: {generation: 2}, status: {a: 3}}"), Answer::Allow);
}

#[test]
fn a_drop_discards_the_status_change_and_keeps_the_rest() {
    let answer =
        answer(DROP_AND_DENY, WriteScope::Whole, "{spec: 1, status: {a: 2}}", "{spec: 2, status: {a: 1, c: 1}}");
    assert_eq!(answer, Answer::Amend(write(WriteScope::Whole, "{}", "{spec: 2, status: {a: 2}}").new));
}

#[test]
fn a_claiming_write_is_denied_where_it_would_be_dropped() {
    let sent = "{metadata: {annotations: {fencepost.dev/claim: x}}, status: {a: 1}}";
    assert!(matches!(answer(DROP_AND_DENY, WriteScope::CustomStatus, "status: {a: 2}", sent), Answer::Deny(_)));
}

#[test]
fn the_other_rules_judge_the_repaired_object() {
    let spec = "rules: [{name: a, monotonic: {path: /status/a}, action: Drop}, {name: b, freeze: {path: /status/a}, action: Repair}]";
    let answer = answer(spec, WriteScope::CustomStatus, "status: {a: 2}", "status: {a: 1, c: 1}");
    assert_eq!(answer, Answer::Amend(write(WriteScope::CustomStatus, "{}", "status: {a: 2, c: 1}").new));
}

#[test]
fn rules_see_only_what_would_be_stored() {
    let spec =
        "rules: [{name: a, freeze: {path: /spec}, action: Drop}, {name: b, freeze: {path: /status}, action: Drop}]";
    assert_eq!(answer(spec, WriteScope::CustomStatus, "spec: 1", "spec: 2"), Answer::Allow);
    assert_eq!(answer(spec, WriteScope::Main, "status: 1", "status: 2"), Answer::Allow);
    assert_ne!(answer(spec, WriteScope::Main, "spec: 1", "spec: 2"), Answer::Allow);
}

#[test]
fn removing_finalizers_is_never_blocked() {
    let spec = "rules: [{name: a, freeze: {path: /metadata/finalizers}, action: Repair}]";
    let stored = "metadata: {finalizers: [a, b]}";
    assert_eq!(answer(spec, WriteScope::Main, stored, "metadata: {finalizers: [b]}"), Answer::Allow);
    assert_ne!(answer(spec, WriteScope::Main, stored, "metadata: {finalizers: [c]}"), Answer::Allow);
}

#[test]
fn a_write_that_the_api_server_will_refuse_is_no_violation() {
    let stored = "{metadata: {resourceVersion: '2'}, status: {a: 2}}";
    let sent = "{metadata: {resourceVersion: '1'}, status: {a: 1}}";
    assert_eq!(answer(DROP_AND_DENY, WriteScope::CustomStatus, stored, sent), Answer::Allow);
}

#[test]
fn a_resource_version_is_read_as_the_api_server_reads_it() {
    for unconditional_or_same in ["'0'", "'02'"] {
        let sent = format!("{{metadata: {{resourceVersion: {unconditional_or_same}}}, status: {{a: 1}}}}");
        assert_ne!(
            answer(
                DROP_AND_DENY,
                WriteScope::BuiltInStatus,
                "{metadata: {resourceVersion: '2'}, status: {a: 2}}",
                &sent
            ),
            Answer::Allow
        );
    }
}

#[test]
fn a_claiming_write_is_not_repaired_into_nothing() {
    let sent = "{metadata: {annotations: {fencepost.dev/claim: x}}, status: {a: 1}}";
    let answer = answer(
        "rules: [{name: a, freeze: {path: /status/a}, action: Repair}]",
        WriteScope::CustomStatus,
        "status: {}",
        sent,
    );
    assert!(matches!(answer, Answer::Deny(_)));
}

#[test]
fn a_spec_edit_raises_the_generation_that_predicates_see() {
    let spec = "rules: [{name: a, freeze: {path: /metadata/labels}, action: Drop, unless: [{path: /metadata/generation, operator: Increased}]}]";
    assert_eq!(answer(spec, WriteScope::Main, "spec: 1", "{metadata: {labels: {a: b}}, spec: 2}"), Answer::Allow);
    assert_ne!(answer(spec, WriteScope::Main, "spec: 1", "{metadata: {labels: {a: b}}, spec: 1}"), Answer::Allow);
}

#[test]
fn a_secrets_values_are_never_shown() {
    let guard = compile("target: {resource: secrets}\nrules: [{name: a, freeze: {path: /data/*}}]").unwrap();
    let verdict =
        guard.judge(&write(WriteScope::Whole, "data: {key: b2xk}", "data: {key: bmV3}"), None, &Facts::default());
    let Answer::Deny(refusal) = verdict.answer else { panic!("{verdict:?}") };
    assert_eq!(refusal.reason, Reason::Forbidden);
    assert!(refusal.message.contains("/data/key (stored [hidden], sent [hidden])"), "{refusal}");
}

#[test]
fn a_drop_discards_all_of_a_write_that_would_break_the_rule_with_the_old_status() {
    let spec = "rules: [{name: a, require: {path: /status/phase, operator: NotIn, values: [Running]}, \
                when: [{path: /spec/suspend, operator: Exists}], action: Drop}]";
    for (stored, kept) in [("{phase: Running}", "{}"), ("{phase: Idle}", "{suspend: true}")] {
        let stored = format!("{{spec: {{}}, status: {stored}}}");
        let sent = "{spec: {suspend: true}, status: {phase: Running, progress: 2}}";
        let Answer::Amend(amended) = answer(spec, WriteScope::Whole, &stored, sent) else { panic!("{stored}") };
        let kept = over(over(json!({}), &stored), &format!("spec: {kept}"));
        assert_eq!((&amended["spec"], &amended["status"]), (&kept["spec"], &kept["status"]));
    }
}

#[test]
fn an_edit_that_a_repair_has_undone_raises_no_generation() {
    let spec = "rules: [{name: a, freeze: {path: /spec/size}, action: Repair}, \
                {name: b, require: {path: /metadata/labels/approved, operator: DoesNotExist}, \
                 when: [{path: /metadata/generation, operator: Changed}], action: Repair}]";
    let object = |spec| format!("{{metadata: {{labels: {{approved: y}}}}, spec: {spec}}}");
    for (sent, stays_approved) in [("{size: 2}", true), ("{size: 2, more: 1}", false)] {
        let answer = answer(spec, WriteScope::Main, &object("{size: 1}"), &object(sent));
        let Answer::Amend(amended) = answer else { panic!("{sent}: {answer:?}") };
        assert_eq!(!amended["metadata"]["labels"]["approved"].is_null(), stays_approved, "{sent}");
    }
}
