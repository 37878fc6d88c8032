//! Which writes `quiet` sends to the webhook, and what becomes of them while it is down.

use serde_json::{Value, json};

use crate::harness::{Cluster, Object, Options, Space, merged, until, yaml};

const RULES: &str = "rules:
- {name: times, quiet: {paths: [/status/t, /status/conditions/(type)/lastTransitionTime]}}
- {name: beat, quiet: {paths: [/status/beat], every: 1m}}
- {name: error, quiet: {paths: [/status/error], onlyIds: true}}
- {name: fresh, fence: {}}
- {name: fixed, freeze: {path: /status/id, allow: [Add]}, action: Repair}
- {name: latch, transitions: {path: /status/phase, terminal: [Done]}}";

const STORED: &str = "{t: 0, id: 1, phase: Done, beat: '2028-02-28T23:59:30Z', error: 'denied, request 1', conditions: \
                      [{type: A, status: up, lastTransitionTime: 0}, {type: B, status: up, lastTransitionTime: 0}]}";

/// A patch that moves `/status/t`, and makes the `other` changes to the status.
fn tick(other: &str) -> Value {
    let mut status = yaml(other);
    status["t"] = 1.into();
    json!({"status": status})
}

fn conditions(items: &[(&str, &str)]) -> Value {
    let item = |&(kind, status): &(&str, &str)| json!({"type": kind, "status": status, "lastTransitionTime": 1});
    json!({"status": {"conditions": items.iter().map(item).collect::<Vec<_>>()}})
}

#[track_caller]
fn assert_lands(it: &Object, patch: &Value) {
    let expected = merged(it.get(), patch);
    assert_eq!(it.write(patch).ok()["status"], expected["status"], "{patch}");
}

#[test]
fn only_a_needless_write_calls_the_webhook_and_no_outage_fails_it() {
    let cluster = Cluster::start(Options::default());
    let fencepost = cluster.run_local();
    let space = cluster.space("quiet");
    let guards = ["widgets", "gadgets"]
        .map(|resource| space.status_guard(&format!("target: {{group: example.com, resource: {resource}}}\n{RULES}")));
    assert!(guards.iter().all(|guard| guard.status()["unfilteredRules"].is_null()));
    let mut names = 0..;
    let mut stored = |resource| {
        let it = space.create(resource, &format!("it-{}", names.next().unwrap()), &json!({}));
        it.write(&json!({"status": yaml(STORED)})).ok();
        it
    };
    let calls = || fencepost.metric("fencepost_reviews_total", r#"route="status""#);
    let needless = [
        tick("{}"),
        tick("{beat: '2028-02-29T00:00:29Z', error: 'denied, request 2'}"),
        conditions(&[("A", "up"), ("B", "up")]),
        conditions(&[("B", "up"), ("A", "up")]),
    ];
    let real = [
        tick("count: 1"),
        tick("error: null"),
        tick("error: 'not found, request 2'"),
        tick("beat: '2028-02-29T00:00:30Z'"),
        tick("beat: '2028-02-29T02:00:30.5+02:00'"),
        conditions(&[("A", "down"), ("B", "up")]),
        conditions(&[("B", "down"), ("A", "up")]),
        conditions(&[("A", "up"), ("C", "up")]),
        conditions(&[("A", "up")]),
        merged(conditions(&[("A", "up"), ("B", "up")]), &tick("count: 1")),
    ];
    let mut objects = |resource, count: usize| (0..count).map(|_| stored(resource)).collect::<Vec<_>>();
    let widgets = objects("widgets", real.len() + 1);
    let gadgets = objects("gadgets", real.len() + 3);

    let before = calls();
    for objects in [&widgets, &gadgets] {
        for (it, patch) in objects[1..].iter().zip(&real) {
            assert_lands(it, patch);
        }
    }
    // A gadget has no status subresource, so one write can change its status and the rest.
    for (it, rest) in gadgets.iter().rev().zip(["spec: {a: 1}", "metadata: {labels: {a: b}}"]) {
        assert_lands(it, &merged(tick("{}"), &yaml(rest)));
    }
    assert_eq!(calls(), before);

    for it in [&widgets[0], &gadgets[0]] {
        // Once `freeze` has repaired the last of these, it is needless too.
        for patch in needless.iter().chain([&tick("id: 2")]) {
            let version = it.get();
            let before = calls();
            it.write(patch).ok();
            assert_eq!((it.get(), calls() > before), (version, true), "{patch}");
        }
    }

    drop(fencepost);
    let it = &widgets[0];
    for suspect in ["id: 2", "phase: New"] {
        it.refuses("InternalError", "failed calling webhook", |it| it.write(&tick(suspect)));
    }
    for patch in &needless {
        assert_lands(it, patch);
    }
}

#[test]
fn the_error_of_an_edited_spec_is_stored_and_then_the_loop_ends_again() {
    let space = Space::new("quiet-edit");
    space.status_guard("rules: [{name: calm, quiet: {paths: [/status/error]}}]");
    let it = space.widget("it", "error: no such bucket");
    let report = |error: &str| it.write(&json!({"status": {"error": error}})).ok()["status"]["error"] == error;
    assert!(!report("no such bucket, request 2"));

    it.patch("spec: {bucket: other}").ok();
    assert!(report("access denied"));
    until("the error is put back again", || !report(&format!("access denied, request {}", fastrand::u64(..))));
}

/// Under the policy Ignore, a pre-filter that runs over CEL's cost budget lets the write land.
#[test]
fn the_largest_write_that_the_prefilter_compares_is_within_the_cost_budget() {
    let space = Space::new("quiet-cost");
    let paths = "[/status/l/(a+b+c+d)/text, '/status/m/*/text']";
    let guard =
        space.status_guard(&format!("rules: [{{name: a, quiet: {{paths: {paths}, every: 1m, onlyIds: true}}}}]"));
    assert_eq!(guard.status()["unfilteredRules"], json!(null));
    let status = |digit: &str| {
        let item = |index: usize| {
            let same = "x".repeat(253);
            let own = format!("{index:0253}");
            let mut item = json!({"a": same, "b": same, "c": same, "d": own, "text": "word ".repeat(204) + digit});
            (0..45).for_each(|field| item[field.to_string()] = field.into());
            item
        };
        let list: Value = (0..20).map(item).collect();
        let map: Value = (0..50).map(|index| (format!("{index:0317}"), item(index))).collect();
        json!({"status": {"l": list, "m": map}})
    };
    let it = space.widget("it", "{}");
    let stored = it.write(&status("1")).ok();
    assert!(it.write(&status("2")).ok() == stored, "the write must be undone");
}

/// A second judgement by `fence` would find no status change left to discard, and so discard the rest of the write.
#[test]
fn a_write_that_calls_both_entries_is_dropped_only_once() {
    let space = Space::new("quiet-twice");
    space.status_guard(
        "target: {group: example.com, resource: gadgets}
rules: [{name: fresh, fence: {}, action: Drop}, {name: calm, quiet: {paths: [/spec/state/@json/t]}}]",
    );
    space.config("app", "mode: a");
    let it = space.create("gadgets", "it", &yaml("{spec: {state: a}, status: {count: 1}}"));
    let stale = "metadata: {annotations: {fencepost.dev/read-from: configmaps/app@1}}";
    let stored = it.patch(&format!("{{{stale}, spec: {{state: b}}, status: {{count: 2}}}}")).ok();
    assert_eq!([&stored["spec"]["state"], &stored["status"]["count"]], [&json!("b"), &json!(1)]);
}
