//! The verdict on a child's write, for each rule and each state of the owner.

use serde_json::json;

use super::*;
use crate::child::testing::{compile, facts, fit, guard, object, write};

const OWNED: &str = "ownerReferences: [{apiVersion: example.com/v1, kind: Database, name: orders, uid: new}]";

fn reason(rule: &str, operation: Operation, child: &str, owner: &str) -> Option<Reason> {
    let verdict = guard(rule).judge(&fit(), &write(operation, child), &facts(owner, &[]));
    assert_eq!(verdict.needs, [].into());
    verdict.refusal.map(|refusal| refusal.reason)
}

#[test]
fn keep_and_needs_owner_go_by_the_state_of_the_owner() {
    for (owner, is_live) in [
        ("metadata: {uid: new}", true),
        ("metadata: {uid: other}", false),
        ("metadata: {uid: new, deletionTimestamp: now}", false),
        ("null", false),
    ] {
        let child = format!("metadata: {{{OWNED}}}");
        assert_eq!(
            reason("keep: {}", Operation::Delete, &child, owner),
            is_live.then_some(Reason::Conflict),
            "{owner}"
        );
        assert_eq!(reason("needsOwner: {}", Operation::Create, &child, owner).is_none(), is_live, "{owner}");
        assert_eq!(reason("keep: {}", Operation::Create, &child, owner), None);
        assert_eq!(reason("needsOwner: {}", Operation::Delete, &child, owner), None);
    }
}

#[test]
fn a_label_names_an_owner_of_any_uid_and_an_owner_reference_only_one_of_its_kind() {
    let by_reference = compile("owner: {label: null}").unwrap();
    for (guard, child, is_kept) in [
        (&guard("keep: {}"), "{}".to_owned(), true),
        (&guard("keep: {}"), "metadata: {labels: null}".to_owned(), false),
        (&guard("keep: {}"), "metadata: {deletionTimestamp: now}".to_owned(), false),
        (&by_reference, "{}".to_owned(), false),
        (&by_reference, format!("metadata: {{{OWNED}}}"), true),
        (&by_reference, format!("metadata: {{{}}}", OWNED.replace("example.com", "example.org")), false),
    ] {
        let verdict = guard.judge(&fit(), &write(Operation::Delete, &child), &facts("metadata: {uid: new}", &[]));
        assert_eq!(verdict.refusal.is_some(), is_kept, "{child}");
    }
}

#[test]
fn only_the_writers_are_judged_and_never_the_garbage_collector() {
    let guard = compile("{writers: {groups: [all]}, exempt: {users: [velero]}}").unwrap();
    for (user, group, is_judged) in
        [("a", "all", true), ("a", "", false), ("velero", "all", false), (CLEANERS[1], "all", false)]
    {
        let mut write = write(Operation::Delete, "{}");
        write.user.username = user.into();
        write.user.groups = vec![group.into()];
        assert_eq!(guard.judge(&fit(), &write, &Facts::default()).needs.len(), usize::from(is_judged), "{user}");
    }
}

#[test]
fn a_volume_is_kept_only_below_the_replicas_of_its_own_rack() {
    let rule = "keep: {}, when: [\
        {path: /spec/racks/(name)/name, of: Owner, operator: Equals, valueFrom: {path: /metadata/labels/rack}}, \
        {path: /spec/racks/(name)/replicas, of: Owner, operator: GreaterThan, valueFrom: {path: /metadata/name/@ordinal}}]";
    let owner = "spec: {racks: [{name: a, replicas: 11}, {name: b, replicas: 2}]}";
    for (name, rack, is_kept) in [
        ("d-10", "a", true),
        ("d-11", "a", false),
        ("d-1", "b", true),
        ("d-2", "b", false),
        ("d-0", "c", false),
        ("d", "a", false),
    ] {
        let child = format!("metadata: {{name: {name}, labels: {{rack: {rack}}}}}");
        assert_eq!(reason(rule, Operation::Delete, &child, owner).is_some(), is_kept, "{name} in {rack}");
    }
}

#[test]
fn the_owner_is_read_only_if_it_can_matter_and_only_by_a_plain_name() {
    let rule = "forbid: {}, when: [{path: /spec, operator: Exists}, {path: /done, of: Owner, operator: Exists}]";
    for (child, needs) in [
        ("spec: {}", vec![Need::Owner("orders".into())]),
        ("{}", vec![]),
        ("{spec: {}, metadata: {labels: {db: ../secrets/a}}}", vec![]),
    ] {
        let verdict = guard(rule).judge(&fit(), &write(Operation::Create, child), &Facts::default());
        assert_eq!((Vec::from_iter(verdict.needs), verdict.refusal), (needs, None), "{child}");
    }
}

#[test]
fn an_exception_for_one_entry_excuses_no_other() {
    let rule = "forbid: {}, \
        when: [{path: /boxes/(name)/image, operator: NotEquals, valueFrom: {path: /image, of: Owner}}], \
        unless: [{path: /boxes/(name)/name, operator: In, values: [sidecar]}]";
    for (image, is_refused) in [("old", true), ("new", false)] {
        let child = format!("boxes: [{{name: app, image: {image}}}, {{name: sidecar, image: other}}]");
        assert_eq!(reason(rule, Operation::Create, &child, "image: new").is_some(), is_refused, "{image}");
    }
}

#[test]
fn a_wildcard_in_the_owner_takes_no_entry_of_the_child() {
    let rule = "keep: {}, when: [{path: /conditions/(type)/status, of: Owner, operator: NotIn, values: ['True']}]";
    let child = "conditions: [{type: Available, status: 'True'}]";
    for (status, is_kept) in [("'True'", false), ("'False'", true), ("null", true)] {
        let owner = format!("conditions: [{{type: Ready, status: {status}}}]");
        assert_eq!(reason(rule, Operation::Delete, child, &owner).is_some(), is_kept, "{status}");
    }
}

fn is_update_refused(when: &str, old: &str, new: &str, owner: &str) -> bool {
    let guard = guard(&format!("forbid: {{operations: [Update]}}, when: [{when}]"));
    let write = Write { old: Some(write(Operation::Delete, old).child), ..write(Operation::Update, new) };
    guard.judge(&fit(), &write, &facts(owner, &[])).refusal.is_some_and(|it| it.reason == Reason::Conflict)
}

#[test]
fn a_key_that_an_update_removes_is_an_entry_in_any_order_of_the_predicates() {
    let differs = "{path: /data/*, operator: NotEquals, valueFrom: {path: /data/*, of: Owner}}";
    let changed = "{path: /data/*, operator: Changed}";
    for when in [format!("{differs}, {changed}"), format!("{changed}, {differs}")] {
        assert!(is_update_refused(&when, "data: {k: v}", "data: {}", "data: {k: v}"), "{when}");
    }
}

#[test]
fn an_update_is_refused_only_if_it_changes_what_the_rule_reads() {
    let below = "{path: /spec/size, operator: LessThan, valueFrom: {path: /spec/size, of: Owner}}";
    for (old, new, is_refused) in [
        ("spec: {size: 2Gi}", "spec: {size: 900Mi}", true),
        ("spec: {size: 1Gi}", "spec: {size: 2048Mi}", false),
        ("spec: {size: 1Gi}", "spec: {size: 1Gi, other: 1}", false),
        ("{spec: {size: 2Gi}, metadata: {deletionTimestamp: now}}", "spec: {size: 1Gi}", false),
    ] {
        assert_eq!(is_update_refused(below, old, new, "spec: {size: 2Gi}"), is_refused, "{old} to {new}");
    }
    let rule = format!("forbid: {{operations: [Update]}}, when: [{below}]");
    assert_eq!(reason(&rule, Operation::Create, "spec: {size: 1}", "spec: {size: 2}"), None);
}

#[test]
fn a_predicate_reads_any_two_of_the_child_the_stored_child_and_the_owner() {
    let values = [("Old", 1), ("Child", 2), ("Owner", 3)];
    for ((left, a), (right, b)) in values.into_iter().flat_map(|left| values.map(|right| (left, right))) {
        let less = format!("{{path: /n, of: {left}, operator: LessThan, valueFrom: {{path: /n, of: {right}}}}}");
        let when = format!("{{path: /n, operator: Increased}}, {less}");
        assert_eq!(is_update_refused(&when, "'n': 1", "'n': 2", "'n': 3"), a < b, "{left} and {right}");
    }
}

#[test]
fn predicates_on_the_child_and_on_the_stored_child_share_a_wildcard() {
    let when = "{path: /data/*, operator: Changed}, {path: /data/*, of: Old, operator: In, values: [final]}";
    assert!(is_update_refused(when, "data: {a: final, b: x}", "data: {b: x}", "{}"));
    assert!(!is_update_refused(when, "data: {a: final, b: x}", "data: {a: final, b: z}", "{}"));
}

const UNIQUE: &str = "unique: {by: [/metadata/labels/step]}";
const UNNAMED: &str = "metadata: {name: null, generateName: run-, labels: {step: a}}";

#[test]
fn a_duplicate_has_the_same_owner_and_values_and_is_not_being_deleted() {
    for (other, is_duplicate) in [
        ("metadata: {labels: {step: a}}", true),
        ("metadata: {labels: {step: b}}", false),
        ("metadata: {labels: {step: a, db: other}}", false),
        ("metadata: {labels: {step: a}, deletionTimestamp: now}", false),
        ("{}", false),
    ] {
        let verdict = guard(UNIQUE).judge(&fit(), &write(Operation::Create, UNNAMED), &facts("null", &[other]));
        assert_eq!(verdict.refusal.map(|it| it.reason), is_duplicate.then_some(Reason::AlreadyExists), "{other}");
        assert_eq!(verdict.name.is_some(), !is_duplicate, "{other}");
    }
}

#[test]
fn only_an_enforced_rule_names_a_child_and_only_one_that_has_no_name_and_all_its_values() {
    for (spec, child, is_named) in [
        ("{}", UNNAMED, true),
        ("mode: Warn", UNNAMED, false),
        ("{}", "metadata: {generateName: run-, labels: {step: a}}", false),
        ("{}", "metadata: {name: null, generateName: run-}", false),
    ] {
        let mut spec = object(json!({}), spec);
        spec["rules"] = object(json!(null), &format!("[{{name: a, {UNIQUE}}}]"));
        let verdict =
            compile(&spec.to_string()).unwrap().judge(&fit(), &write(Operation::Create, child), &facts("null", &[]));
        assert_eq!(verdict.name.is_some_and(|name| name.starts_with("run-")), is_named, "{spec}: {child}");
    }
}

#[test]
fn a_label_reaches_the_selector_only_if_it_is_valid() {
    for (step, selector) in [("a", "db=orders,step=a"), ("'a,b!=c'", "db=orders")] {
        let write = write(Operation::Create, &format!("metadata: {{labels: {{step: {step}, other: x}}}}"));
        let need = Need::Children(selector.into());
        assert_eq!(guard(UNIQUE).judge(&fit(), &write, &Facts::default()).needs, [need].into());
    }
}

#[test]
fn all_children_are_listed_only_if_one_that_is_no_twin_has_the_name() {
    let write = write(Operation::Create, UNNAMED);
    let needs = |name_holder| guard(UNIQUE).judge(&fit(), &write, &Facts { name_holder, ..Facts::default() }).needs;
    assert!(matches!(Vec::from_iter(needs(None))[..], [Need::NameHolder(_)]));
    for (holder, selector) in [
        (Value::Null, "db=orders,step=a"),
        (json!({"metadata": {"name": "a", "labels": {"db": "orders", "step": "a"}}}), "db=orders,step=a"),
        (json!({"metadata": {"name": "a", "labels": {"db": "orders", "step": "b"}}}), ""),
    ] {
        assert_eq!(needs(Some(holder)), [Need::Children(selector.into())].into());
    }
}

#[test]
fn a_deploy_tool_gets_no_409_for_its_own_write() {
    for (manager, expected) in [("kustomize-controller", Reason::Forbidden), ("operator", Reason::Conflict)] {
        let earlier = "{manager: helm, time: '2026-01-01T00:00:00Z'}";
        let child =
            format!("metadata: {{managedFields: [{earlier}, {{manager: {manager}, time: '2026-01-02T00:00:00Z'}}]}}");
        assert_eq!(reason("needsOwner: {}", Operation::Create, &child, "null"), Some(expected));
    }
}
