//! Every way to write, who and what is judged, and races.

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};

use super::LATCH;
use crate::harness::{Object, Reply, Space, merged, race, until, yaml};

/// Sends `{metadata: {generation}, status: {phase}}` in each of the four ways.
fn verbs() -> [fn(&Object, u64, &str) -> Reply; 4] {
    fn body(generation: u64, phase: &str) -> Value {
        json!({"metadata": {"generation": generation}, "status": {"phase": phase}})
    }
    [
        |it, generation, phase| it.api.put(&it.status_url, &merged(it.get(), &body(generation, phase))),
        |it, generation, phase| it.write(&body(generation, phase)),
        |it, generation, phase| {
            let steps = json!([{"op": "add", "path": "/metadata/generation", "value": generation}, {"op": "add", "path": "/status/phase", "value": phase}]);
            it.api.call("PATCH", &it.status_url, "application/json-patch+json", &steps)
        },
        |it, generation, phase| {
            let head =
                json!({"apiVersion": "example.com/v1", "kind": it.get()["kind"], "metadata": {"name": it.name()}});
            it.api.apply(&it.status_url, "operator", &merged(head, &body(generation, phase)))
        },
    ]
}

#[test]
fn put_merge_patch_json_patch_and_apply_are_judged_alike_with_and_without_a_subresource() {
    let space = Space::new("verbs");
    for resource in ["widgets", "gadgets"] {
        let rules =
            yaml("[{name: fresh, fence: {}}, {name: latch, transitions: {path: /status/phase, terminal: [Done]}}]");
        space.guard("StatusGuard", &json!({"target": {"group": "example.com", "resource": resource}, "rules": rules}));
        for (index, send) in verbs().into_iter().enumerate() {
            let it = space.create(resource, &format!("it-{index}"), &json!({}));
            it.patch("status: {phase: New}").ok();
            it.patch("spec: {size: 2}").ok();
            let generation = || it.get()["metadata"]["generation"].as_u64().unwrap();

            it.refuses("Conflict", r#"rule "fresh": /metadata/generation"#, |it| send(it, generation() - 1, "Done"));
            assert_eq!(send(&it, generation(), "Done").ok()["status"]["phase"], "Done");
            it.refuses("Conflict", r#"rule "latch""#, |it| send(it, generation(), "New"));
        }
    }
}

#[test]
fn a_refusal_names_the_guard_the_rule_the_path_both_values_and_what_to_do() {
    let space = Space::new("message");
    let guard = space.status_guard(LATCH);
    let expected = format!(
        r#"StatusGuard "{}", rule "latch": /status/phase (stored "Done", sent "New"): the stored value is terminal. Read the object again"#,
        guard.name()
    );
    space.widget("it", "phase: Done").refuses("Conflict", &expected, |it| it.patch("status: {phase: New}"));
}

#[test]
fn warn_tells_the_writer_and_audit_does_not() {
    let space = Space::new("modes");
    let rules = "[{name: latch, transitions: {path: /status/phase, terminal: [Done]}}, {name: kept, freeze: {path: /status/id}, action: Repair}]";
    let guard = space.status_guard(&format!("{{mode: Warn, rules: {rules}}}"));
    let stale = "status: {phase: New, id: 2}";
    let reply = space.widget("warn", "{}").write(&json!({"status": {"phase": "Done", "id": 1}}));
    assert_eq!(reply.warned("would be repaired")["status"]["id"], 1);
    assert_eq!(
        space.object("widgets", "warn").patch(stale).warned("would be refused")["status"],
        yaml(stale)["status"]
    );

    guard.patch("spec: {mode: Audit}").ok();
    space.in_force([&guard]);
    let reply = space.widget("audit", "phase: Done").patch(stale);
    assert_eq!(reply.warnings, [""; 0]);
    assert_eq!(reply.ok()["status"], yaml(stale)["status"]);
    until("the violation is published", || {
        space.events("audit").iter().any(|event| event.contains("would be refused"))
    });
}

#[test]
fn only_selected_objects_and_writers_who_are_not_exempt_are_judged() {
    let space = Space::new("selected");
    let elsewhere = Space::new("elsewhere");
    space.status_guard(&format!(
        "{LATCH}\nobjectSelector: {{matchLabels: {{guarded: 'yes'}}}}\nexempt: {{users: [restorer], groups: [fixers]}}"
    ));
    let done = |space: &Space<'_>, name, label| {
        let it = space.widget(name, "phase: Done");
        it.write(&json!({"metadata": {"labels": {"guarded": label}}})).ok();
        it
    };
    let stale = "status: {phase: New}";
    done(&space, "selected", "yes").refuses("Conflict", "latch", |it| it.patch(stale));
    done(&space, "unselected", "no").patch(stale).ok();
    done(&elsewhere, "selected", "yes").patch(stale).ok();
    done(&space, "user", "yes").by(&space.api.as_user("restorer")).patch(stale).ok();
    done(&space, "group", "yes").by(&space.api.as_member("someone", &["fixers", "testers"])).patch(stale).ok();
}

#[test]
fn a_deleted_guard_judges_nothing_and_leaves_no_entry() {
    let space = Space::new("deleted");
    let guard = space.status_guard(LATCH);
    let it = space.widget("it", "phase: Done");
    let registered = || {
        space
            .cluster
            .entries("validating")
            .iter()
            .any(|entry| entry["name"].as_str().unwrap().starts_with(guard.name()))
    };
    assert!(registered());
    space.api.delete(&guard.url).ok();
    until("the entry is gone", || !registered());
    space.cluster.await_configurations();
    it.patch("status: {phase: New}").ok();
}

#[test]
fn a_dry_run_is_judged_and_leaves_nothing_behind() {
    let space = Space::new("dry-run");
    space.status_guard(LATCH);
    let dry = space.widget("dry", "phase: Done");
    let real = space.widget("real", "phase: Done");
    dry.refuses("Conflict", "latch", |it| {
        it.api.merge(&format!("{}?dryRun=All", it.status_url), &yaml("status: {phase: New}"))
    });
    real.refuses("Conflict", "latch", |it| it.patch("status: {phase: New}"));
    until("the later, real write has its Event", || !space.events("real").is_empty());
    assert_eq!(space.events("dry"), [""; 0]);
}

/// Eight writers each take the next number and then write it, so that their writes overtake each other.
fn stored_regressions(space: &Space<'_>, name: &str) -> usize {
    const WRITES: u64 = 240;
    let it = space.create("widgets", name, &json!({}));
    for edit in 1..WRITES {
        it.write(&json!({"spec": {"edit": edit}})).ok();
    }
    let history = space.api.record(&space.url("widgets"));
    let next = AtomicU64::new(1);
    race(8, |_| {
        for _ in 0..WRITES / 8 {
            let reply = it.write(&json!({"status": {"observedGeneration": next.fetch_add(1, Ordering::Relaxed)}}));
            assert!(reply.code == 200 || reply.code == 409, "{reply:?}");
        }
    });
    let stored: Vec<_> =
        history.up_to_version_of(&it.get()).iter().map(|it| it["status"]["observedGeneration"].as_u64()).collect();
    assert!(stored.contains(&Some(WRITES)), "the newest value must always land");
    stored.windows(2).filter(|pair| pair[1] < pair[0]).count()
}

#[test]
fn eight_racing_writers_store_regressions_only_without_a_guard() {
    let space = Space::new("race");
    let unguarded = stored_regressions(&space, "unguarded");
    space.status_guard("rules: [{name: not-older, generation: {}}]");
    let guarded = stored_regressions(&space, "guarded");
    println!("stored regressions: {unguarded} without a guard, {guarded} with one");
    assert!(unguarded > 0);
    assert_eq!(guarded, 0);
}
