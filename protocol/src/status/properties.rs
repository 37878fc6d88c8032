//! What holds of every rule, on arbitrary JSON.

use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};

use super::{Answer, Facts, Guard, Write, testing::guard};
use crate::{
    User, WriteScope,
    guard::Violation,
    partial::{Reads, Unsealed},
};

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
    guard_on(path, checks)
}

/// A guard with one of `checks`, and sometimes a predicate, on paths that `path` draws.
fn guard_on<P: Strategy<Value = String>>(
    path: fn() -> P,
    checks: &'static [&'static str],
) -> impl Strategy<Value = Guard> {
    let tests = &[
        "Exists",
        "DoesNotExist, of: Old",
        "In, values: [x, '3']",
        "Changed",
        "Unchanged",
        "Increased",
        "Behind",
        "NotEquals, valueFrom: {path: /status/b}",
    ][..];
    let predicate = prop::option::of((select(&["when", "unless"][..]), path(), select(tests)));
    (select(checks), path(), path(), predicate).prop_map(|(check, path, other, predicate)| {
        let predicate = predicate.map(|(field, path, test)| format!(", {field}: [{{path: {path}, operator: {test}}}]"));
        let check =
            check.replace("LEAF", &if path.ends_with(")'") { path.replace(")'", ")/a'") } else { path.clone() });
        guard(&(check.replace("PATH", &path).replace("OTHER", &other) + &predicate.unwrap_or_default()))
    })
}

const REPAIRS: &[&str] = &[
    "freeze: {path: PATH}, action: Repair",
    "freeze: {path: PATH, allow: [Add]}, action: Repair",
    "freeze: {path: PATH, allow: [Remove, Change]}, action: Repair",
    "require: {path: PATH, operator: DoesNotExist}, action: Repair",
    "claim: {path: PATH, approved: /status/a}, action: Repair",
    "require: {path: PATH, operator: In, values: [x]}, action: Repair",
    "quiet: {paths: [PATH]}",
    "quiet: {paths: [PATH, OTHER]}",
    "quiet: {paths: [LEAF], every: 1m}",
    "quiet: {paths: [LEAF], onlyIds: true}",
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
    "require: {path: PATH, operator: LessThan, valueFrom: {path: /status/a}}",
    "require: {path: PATH, operator: Equals, valueFrom: {path: /spec/a, of: Old}}",
    "claim: {path: PATH, approved: /status/a}",
    "claim: {path: /status/k, approved: /status/a, attempt: {path: /status/b/a, approved: /status/b/b}}",
];

fn any_guard() -> impl Strategy<Value = Guard> {
    prop_oneof![with_predicate(REPAIRS), with_predicate(OTHERS)]
}

fn write(old: &Value, new: &Value) -> Write {
    let object = |status| json!({"metadata": {"generation": 5}, "status": status});
    Write::new(WriteScope::CustomStatus, User::default(), Some(object(old)), &object(new))
}

/// Paths in the status, the spec and the metadata, and top-level ones.
fn path_anywhere() -> impl Strategy<Value = String> {
    let paths = "/status /status/a /status/* /status/a/b /spec /spec/a /a /metadata /metadata/* /metadata/gen* \
                 /metadata/generation /metadata/a /metadata/labels /metadata/labels/a /metadata/managedFields/(k)";
    select(paths.split(' ').map(|path| format!("'{path}'")).collect::<Vec<_>>())
}

/// Two versions of an object that share most of their values, as those of a real write do.
fn versions() -> impl Strategy<Value = [Value; 2]> {
    let field = || select(vec![json!(null), json!(3), json!(5), json!("x"), json!({"b": 3}), json!({"b": 4})]);
    let edited = (field(), prop::option::weighted(0.3, field()));
    prop::collection::vec(edited, 7).prop_map(|fields| {
        let old: Vec<_> = fields.iter().map(|(old, _)| old).collect();
        let new = fields.iter().map(|(old, new)| new.as_ref().unwrap_or(old)).collect();
        let owned = json!({"f:a": {}, "f:spec": {"f:a": {"f:b": {}}}, "f:status": {"f:a": {"f:b": {}}, "f:b": {}}});
        [(old, "first"), (new, "second")].map(|(v, manager): (Vec<_>, _)| {
            let owners = json!([{"k": "x", "manager": manager, "fieldsV1": owned}]);
            let metadata = json!({"generation": 5, "managedFields": owners, "a": v[0], "labels": {"a": v[1]}});
            json!({"metadata": metadata, "a": v[2], "spec": {"a": v[3], "b": v[4]}, "status": {"a": v[5], "b": v[6]}})
        })
    })
}

/// Judges as the webhook does, and gives the violations and the object that the answer leaves.
fn outcome(guard: &Guard, scope: WriteScope, versions: &[Value; 2], reads: &Reads) -> (Vec<Violation>, Option<Value>) {
    let [old, new] = versions.each_ref().map(|it| crate::depth::parse(&it.to_string(), reads).unwrap().unwrap());
    let write = Write::new(scope, User::default(), Some(old), &new);
    let verdict = guard.judge(&write, None, &Facts::default());
    let kept = match verdict.answer {
        Answer::Allow => Some(new),
        Answer::Amend(amended) => Some(write.resend(&new, amended)),
        Answer::Deny(_) => None,
    };
    (verdict.violations, kept.map(|kept| serde_json::to_value(Unsealed(&kept)).unwrap()))
}

/// The API server stores no `null` in a field with a type. Elsewhere it is a change, which only a sealed part shows.
fn without_nulls(value: &mut Value) {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(without_nulls);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_rule_panics_and_none_interferes_without_saying_why(guard in any_guard(), old in value(), new in value()) {
        let verdict = guard.judge(&write(&old, &new), None, &Facts::default());
        prop_assert_eq!(verdict.answer == Answer::Allow, verdict.violations.is_empty());
    }

    #[test]
    fn parsing_only_what_a_guard_reads_changes_no_answer(
        guard in prop_oneof![guard_on(path_anywhere, REPAIRS), guard_on(path_anywhere, OTHERS)],
        mut versions in versions(),
    ) {
        versions.iter_mut().for_each(without_nulls);
        for scope in [WriteScope::Whole, WriteScope::Main, WriteScope::CustomStatus, WriteScope::BuiltInStatus] {
            let [partly, wholly] = [guard.reads(), &Reads::All].map(|reads| outcome(&guard, scope, &versions, reads));
            prop_assert_eq!(partly, wholly, "{:?}", scope);
        }
    }

    #[test]
    fn quiet_undoes_a_shuffle_whole_unless_it_comes_with_a_real_change(
        (old, mut new) in prop::collection::vec(value(), 1..5).prop_flat_map(|values| {
            let items: Vec<_> = values.iter().enumerate().map(|(k, v)| json!({"k": k, "v": v, "t": "try 1"})).collect();
            (Just(items.clone()), Just(items).prop_shuffle())
        }),
        (text, is_real) in select(vec![("try 1", false), ("try 2", false), ("fail 2", true)]),
    ) {
        new[0]["t"] = text.into();
        let write = write(&json!(old), &json!(new));
        let answer = guard("quiet: {paths: [/status/(k)/t], onlyIds: true}").judge(&write, None, &Facts::default()).answer;
        let undone = Answer::Amend(write.old.clone().unwrap());
        prop_assert_eq!(answer, if is_real || old == new { Answer::Allow } else { undone });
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
