//! What holds of every rule, on arbitrary JSON.

use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};

use super::{Answer, Facts, Guard, Write, WriteScope, testing::guard};
use crate::User;

/// Few keys and few values, so that paths often match and lists often have duplicates.
fn value() -> impl Strategy<Value = Value> {
    let times = [json!("2026-03-01T10:00:00Z"), json!("2026-03-01T11:00:00Z")];
    let scalars =
        [json!(null), json!(true), json!(-1), json!(3), json!(7), json!(1.5), json!("x"), json!("4"), json!("")];
    select([&scalars[..], &times[..]].concat()).prop_recursive(4, 32, 3, |inner| {
        prop_oneof![
            4 => prop::collection::btree_map(select(&["a", "b", "k"][..]), inner.clone(), 0..4).prop_map(|map| json!(map)),
            2 => prop::collection::vec(inner.clone(), 0..4).prop_map(Value::Array),
            1 => inner.prop_map(|value| Value::String(value.to_string())),
        ]
    })
}

fn path() -> impl Strategy<Value = String> {
    let token = select(&["a", "a", "b", "b", "*", "*", "a*", "(k)", "(k+a)", "(k=x)", "@json", "0"][..]);
    prop::collection::vec(token, 0..4)
        .prop_map(|tokens| format!("'{}'", [&["/status"], &tokens[..]].concat().join("/")))
}

fn with_predicate(checks: &'static [&'static str]) -> impl Strategy<Value = Guard> {
    let tests =
        &["Exists", "DoesNotExist, of: Old", "In, values: [x, '3']", "Changed", "Unchanged", "Increased", "Behind"][..];
    let predicate = prop::option::of((select(&["when", "unless"][..]), path(), select(tests)));
    (select(checks), path(), path(), predicate).prop_map(|(check, path, other, predicate)| {
        let predicate = predicate.map(|(field, path, test)| format!(", {field}: [{{path: {path}, operator: {test}}}]"));
        guard(&(check.replace("PATH", &path).replace("OTHER", &other) + &predicate.unwrap_or_default()))
    })
}

const REPAIRS: &[&str] = &[
    "freeze: {path: PATH}, action: Repair",
    "freeze: {path: PATH, allow: [Add]}, action: Repair",
    "freeze: {path: PATH, allow: [Remove, Change]}, action: Repair",
    "require: {path: PATH, operator: DoesNotExist}, action: Repair",
    "quiet: {paths: [PATH]}",
    "quiet: {paths: [PATH, OTHER]}",
];

const OTHERS: &[&str] = &[
    "fence: {}",
    "generation: {path: PATH}",
    "generation: {path: PATH, level: Current}, action: Drop",
    "monotonic: {path: PATH}",
    "transitions: {path: PATH, terminal: [x], exits: [{from: '', to: ['3']}]}",
    "freeze: {path: PATH}",
    "require: {path: PATH, operator: Changed}",
    "require: {path: PATH, operator: In, values: [x]}",
    "claim: {path: PATH, approved: /status/a}",
];

fn any_guard() -> impl Strategy<Value = Guard> {
    prop_oneof![with_predicate(REPAIRS), with_predicate(OTHERS)]
}

fn write(old: &Value, new: &Value) -> Write {
    let object = |status| json!({"metadata": {"generation": 5}, "status": status});
    Write::new(WriteScope::CustomStatus, User::default(), Some(object(old)), object(new))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_rule_panics_and_none_interferes_without_saying_why(guard in any_guard(), old in value(), new in value()) {
        let verdict = guard.judge(&write(&old, &new), None, &Facts::default());
        prop_assert_eq!(verdict.answer == Answer::Allow, verdict.violations.is_empty());
    }

    #[test]
    fn an_unchanged_write_passes(guard in any_guard(), stored in value()) {
        prop_assert_eq!(guard.judge(&write(&stored, &stored), None, &Facts::default()).violations, []);
    }

    #[test]
    fn a_repair_satisfies_its_rule_and_so_is_idempotent(guard in with_predicate(REPAIRS), old in value(), new in value()) {
        if let Answer::Amend(repaired) = guard.judge(&write(&old, &new), None, &Facts::default()).answer {
            let again = guard.judge(&write(&old, &repaired["status"]), None, &Facts::default());
            prop_assert_eq!((again.answer, again.violations), (Answer::Allow, vec![]), "repaired to {}", repaired);
        }
    }
}
