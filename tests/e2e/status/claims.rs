//! A claim's attempts, and the receipt that tells a claimant that a guard granted its claim.

use serde_json::{Value, json};

use crate::harness::{Object, Reply, Space, race, yaml};

const CLAIM: &str =
    "name: once, claim: {path: /status/used, approved: /spec/ok, attempt: {path: /status/try, approved: /spec/try}}";

fn claim(it: &Object, token: &str, status: &Value) -> Reply {
    it.write(&json!({"metadata": {"annotations": {"fencepost.dev/claim": token}}, "status": status}))
}

/// How many of eight racing claimants get a success, and how many get their receipt.
fn race_for(it: &Object, status: &Value) -> [usize; 2] {
    let answers = race(8, |_| {
        let token = fastrand::u64(..).to_string();
        let reply = claim(it, &token, status);
        if !reply.is_ok() {
            reply.refused("Conflict", r#"rule "once""#);
        }
        [reply.is_ok(), reply.has_receipt(&token)]
    });
    [0, 1].map(|index| answers.iter().filter(|answer| answer[index]).count())
}

#[test]
fn each_raise_of_the_approved_attempt_lets_one_of_eight_racing_claimants_win() {
    let space = Space::new("attempts");
    let it = space.create("widgets", "it", &yaml("spec: {ok: p}"));
    assert_eq!(race_for(&it, &json!({"used": "p"})), [8, 0]);
    space.status_guard(&format!("rules: [{{{CLAIM}, action: Repair}}]"));
    for attempt in 1..=15 {
        it.write(&json!({"spec": {"try": attempt}})).ok();
        let status = json!({"used": "p", "try": attempt});
        assert_eq!(race_for(&it, &status), [1, 1]);
        for lower in [json!(attempt - 1), Value::Null] {
            assert_eq!(it.write(&json!({"status": {"try": lower}})).warned("once")["status"], status);
        }
        assert_eq!(race_for(&it, &status), [0, 0]);
    }
}

/// The API server may first judge a loser against its cached object, which permits the claim. In the pass that counts,
/// the rule no longer applies.
#[test]
fn only_the_winner_gets_a_receipt_when_its_claim_takes_the_object_out_of_the_rule() {
    let space = Space::new("receipt-race");
    space.status_guard(&format!(
        "rules: [{{{CLAIM}, when: [{{path: /status/used, operator: DoesNotExist, of: Old}}]}}]"
    ));
    for round in 0..20 {
        let it = space.create("widgets", &format!("it-{round}"), &yaml("spec: {ok: p}"));
        assert_eq!(race_for(&it, &json!({"used": "p"})), [8, 1]);
    }
}

#[test]
fn a_claim_that_no_claim_rule_judged_gets_no_receipt() {
    let space = Space::new("receipt-unjudged");
    space.status_guard("rules: [{name: fresh, fence: {}}]");
    space.status_guard(&format!(
        "{{rules: [{{{CLAIM}}}], exempt: {{users: [velero]}}, objectSelector: {{matchLabels: {{guarded: 'true'}}}}}}"
    ));
    for (name, guarded, user, query, expected) in [
        ("judged", true, "operator", "", true),
        ("unselected", false, "operator", "", false),
        ("exempt", true, "velero", "", false),
        ("overridden", true, "operator", "?fieldManager=fencepost-override", false),
    ] {
        let body = json!({"metadata": {"labels": {"guarded": guarded.to_string()}}, "spec": {"ok": "p"}});
        let mut it = space.create("widgets", name, &body).by(&space.api.as_user(user));
        it.status_url.push_str(query);
        let reply = claim(&it, "token", &json!({"used": "p"}));
        assert_eq!((reply.code, reply.has_receipt("token")), (200, expected), "{name}");
    }
}

#[test]
fn a_receipt_comes_through_every_endpoint_and_goes_with_the_next_write() {
    let space = Space::new("receipt-endpoints");
    let service = "{metadata: {labels: {ok: p}}, spec: {type: ExternalName, externalName: a.example}}";
    let condition = "{type: A, status: 'True', reason: p, message: '', lastTransitionTime: '2026-01-01T00:00:00Z'}";
    for (group, resource, body, path, status) in [
        ("example.com", "widgets", "metadata: {labels: {ok: p}}", "/status/used", "used: p".to_owned()),
        ("example.com", "gadgets", "metadata: {labels: {ok: p}}", "/status/used", "used: p".to_owned()),
        ("", "services", service, "/status/conditions/(type=A)/reason", format!("conditions: [{condition}]")),
    ] {
        let rule = json!({"name": "once", "claim": {"path": path, "approved": "/metadata/labels/ok"}});
        space.guard("StatusGuard", &json!({"target": {"group": group, "resource": resource}, "rules": [rule]}));
        let it = space.create(resource, "it", &yaml(body));
        let reply = claim(&it, "token", &yaml(&status));
        assert!(reply.has_receipt("token"), "{reply:?}");
        let next = it.patch("metadata: {labels: {a: b}}").ok();
        assert!(!next["metadata"].to_string().contains("fencepost"), "{next}");
    }
}

#[test]
fn a_stale_claim_for_one_node_cannot_erase_that_for_another() {
    let space = Space::new("claim-list");
    space.status_guard("rules: [{name: once, claim: {path: /status/nodes/(name)/used, approved: /spec/ok/*}}]");
    let it = space.create("widgets", "it", &yaml("spec: {ok: {a: p, b: p}}"));
    let [a, b] = ["a", "b"].map(|name| json!({"name": name, "used": "p"}));
    assert!(claim(&it, "first", &json!({"nodes": [a]})).has_receipt("first"));
    it.refuses("Conflict", "must stay", |it| claim(it, "stale", &json!({"nodes": [b]})));
    assert!(claim(&it, "fresh", &json!({"nodes": [a, b]})).has_receipt("fresh"));
    it.patch("spec: {ok: {a: null}}").ok();
    it.write(&json!({"status": {"nodes": [b]}})).ok();
}
