//! `fencepost.dev/claim` and `fencepost.dev/read-from`.

use serde_json::{Value, json};

use crate::harness::{Object, Space, merged, race, until, yaml};

const CLAIM: &str = "rules: [{name: once, claim: {path: /status/consumed, approved: /spec/approved}}]";
const FENCE: &str = "rules: [{name: fresh, fence: {}}]";

/// How many of eight racing claimants get a 200.
fn winners(it: &Object, round: usize) -> usize {
    it.write(&json!({"spec": {"approved": round}})).ok();
    let claim = json!({"metadata": {"annotations": {"fencepost.dev/claim": "true"}}, "status": {"consumed": round}});
    let replies = race(8, |_| it.write(&claim));
    replies.iter().filter(|reply| !reply.is_ok()).for_each(|reply| reply.refused("Conflict", r#"rule "once""#));
    replies.iter().filter(|reply| reply.is_ok()).count()
}

#[test]
fn of_eight_racing_claimants_exactly_one_wins_in_each_of_fifty_rounds() {
    let space = Space::new("claimants");
    let it = space.widget("it", "{}");
    assert_eq!(winners(&it, 0), 8);
    // A guard that comes first must not strip the annotation before the next has read it.
    space.status_guard(FENCE);
    space.status_guard(CLAIM);
    it.refuses("Conflict", r#"rule "once""#, |it| it.patch("metadata: {annotations: {fencepost.dev/claim: 'true'}}"));
    assert_eq!((1..=50).map(|round| winners(&it, round)).collect::<Vec<_>>(), [1; 50]);
}

fn reading(read_from: &str, rest: &str) -> Value {
    merged(json!({"metadata": {"annotations": {"fencepost.dev/read-from": read_from}}}), &yaml(rest))
}

fn version(space: &Space<'_>, resource: &str, name: &str) -> String {
    space.object(resource, name).get()["metadata"]["resourceVersion"].as_str().unwrap().to_owned()
}

#[test]
fn a_write_lands_only_while_all_that_it_read_is_current() {
    let space = Space::new("read-from");
    let other = Space::new("read-from-other");
    space.status_guard(FENCE);
    space.config("app", "v: a");
    other.config("app", "v: a");
    let it = space.widget("it", "{}");
    let both = format!(
        "configmaps/app@{}, configmaps/{}/app@{}",
        version(&space, "configmaps", "app"),
        other.name,
        version(&other, "configmaps", "app")
    );
    it.write(&reading(&both, "status: {n: 1}")).ok();

    other.config("app", "v: b");
    it.refuses("Conflict", &format!("configmaps/{}/app@", other.name), |it| {
        it.write(&reading(&both, "status: {n: 2}"))
    });
    it.refuses("Conflict", "is out of date", |it| it.write(&reading("configmaps/missing@1", "spec: {n: 2}")));
    it.refuses("BadRequest", "KIND/NAME@VERSION", |it| it.write(&reading("app", "status: {n: 2}")));
    it.write(&reading(&both, "status: {n: 1}")).ok();
    let new = reading(&both, "{apiVersion: example.com/v1, kind: Widget, metadata: {name: new}}");
    space.api.post(&space.url("widgets"), &new).refused("Conflict", r#"rule "fresh""#);
}

#[test]
fn a_writer_may_name_any_kind_and_say_that_it_found_none() {
    let space = Space::new("read-any");
    space.status_guard(FENCE);
    let it = space.widget("it", "{}");
    let input = space.widget("input", "{}");
    let namespace = space.api.get("/api/v1/namespaces/default")["metadata"]["resourceVersion"].take();
    let present = format!("widgets.example.com/input@{}", version(&space, "widgets", "input"));
    let absent = "widgets.example.com/late@absent, configmaps/late@absent, jobs/late@absent";
    it.write(&reading(
        &format!("{present}, {absent}, namespaces/default@{}", namespace.as_str().unwrap()),
        "status: {n: 1}",
    ))
    .ok();

    input.patch("spec: {n: 1}").ok();
    space.config("late", "v: a");
    for (reads, reason, text) in [
        (present.as_str(), "Conflict", "/input@"),
        (absent, "Conflict", "/late@absent is out of date"),
        ("widgets.example.com/input@absent", "Conflict", "/input@absent is out of date"),
        ("widgets/input@absent", "BadRequest", "not served"),
        ("widgets.example.org/input@absent", "BadRequest", "not served"),
    ] {
        it.refuses(reason, text, |it| it.write(&reading(reads, "status: {n: 2}")));
    }
}

#[test]
fn a_writer_may_name_only_what_it_may_get() {
    let space = Space::new("read-rights");
    space.status_guard(FENCE);
    space.config("app", "v: a");
    let grant = |name, rule: &str| {
        space.create("roles", name, &json!({"rules": [yaml(rule)]}));
        let binding =
            json!({"roleRef": {"kind": "Role", "name": name}, "subjects": [{"kind": "User", "name": "limited"}]});
        space.create("rolebindings", name, &binding);
    };
    grant("write", "{apiGroups: [example.com], resources: [widgets, widgets/status], verbs: [get, patch]}");
    let it = space.widget("it", "{}").by(&space.api.as_member("limited", &[]));
    until("the role is in force", || it.api.reachable(&it.url));
    let write = reading(&format!("configmaps/app@{}", version(&space, "configmaps", "app")), "status: {n: 1}");
    it.refuses("Forbidden", "may not get configmaps/", |it| it.write(&write));
    grant("read", "{apiGroups: [''], resources: [configmaps], verbs: [get]}");
    until("the write lands", || it.write(&write).is_ok());
}

#[test]
fn neither_annotation_nor_its_ownership_is_ever_stored() {
    for guard in ["mode: Enforce", "mode: Audit", "exempt: {users: [tester]}"] {
        let space = Space::new("stripped");
        space.status_guard(&format!("{FENCE}\ntarget: {{resource: services}}\n{guard}"));
        space.config("app", "v: a");
        let read = format!("configmaps/app@{}", version(&space, "configmaps", "app"));
        let it = space.create("services", "it", &reading(&read, "{metadata: {annotations: {fencepost.dev/claim: a}}, spec: {type: ExternalName, externalName: a.example}}"));
        let condition = "{type: A, status: 'True', reason: A, message: '', lastTransitionTime: '2026-01-01T00:00:00Z'}";
        for stored in [
            it.get(),
            it.write(&reading(&read, &format!("status: {{conditions: [{condition}]}}"))).ok(),
            it.write(&reading(&read, "spec: {externalName: b.example}")).ok(),
        ] {
            assert!(
                !stored.to_string().contains("fencepost.dev") && !stored.to_string().contains("annotations"),
                "{guard}: {stored}"
            );
        }
        let before = it.get();
        assert_eq!(it.write(&reading(&read, "{}")).ok(), before, "{guard}");
    }
}

#[test]
fn an_annotation_that_was_stored_before_the_guard_is_ignored() {
    let space = Space::new("inherited");
    let it = space.create("widgets", "it", &reading("configmaps/missing@1", "{}"));
    space.status_guard(FENCE);
    it.patch("status: {n: 1}").ok();
    assert_eq!(it.patch("spec: {n: 1}").ok()["metadata"]["annotations"], Value::Null);
}
