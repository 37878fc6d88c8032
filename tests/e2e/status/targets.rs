//! Built-in kinds, and CRDs with several versions.

use serde_json::json;

use crate::harness::{Object, Space, until, yaml};

#[test]
fn a_secrets_values_appear_in_no_refusal_and_no_event() {
    let space = Space::new("secret-data");
    space.status_guard("{target: {resource: secrets}, rules: [{name: kept, freeze: {path: /data/*, allow: [Add]}}]}");
    let it = space.create("secrets", "it", &yaml("data: {key: b2xkLXZhbHVl}"));
    it.refuses("Forbidden", "/data/key (stored [hidden], sent [hidden])", |it| it.patch("data: {key: bmV3LXZhbHVl}"));
    until("there is an Event", || !space.events("it").is_empty());
    assert!(!space.events("it")[0].contains("XZhbHVl"));
}

#[test]
fn a_deployments_status_is_fenced_and_so_are_annotations_sent_with_it() {
    let space = Space::new("deployment");
    space.status_guard("{target: {group: apps, resource: deployments}, rules: [{name: fresh, fence: {}}, {name: kept, freeze: {path: /metadata/annotations/a}}]}");
    let template = "{metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}";
    let it = space.create(
        "deployments",
        "it",
        &yaml(&format!(
            "spec: {{replicas: 0, paused: true, selector: {{matchLabels: {{a: b}}}}, template: {template}}}"
        )),
    );
    it.patch("spec: {minReadySeconds: 1}").ok();
    it.when("is observed", |it| it["status"]["observedGeneration"] == 2);
    it.refuses("Conflict", "/metadata/generation (stored 2, sent 1)", |it| {
        it.patch("{metadata: {generation: 1}, status: {collisionCount: 1}}")
    });
    it.refuses("Forbidden", r#"rule "kept""#, |it| it.patch("{metadata: {annotations: {a: b}}, status: {}}"));
    it.patch("{metadata: {generation: 2}, status: {collisionCount: 1}}").ok();
}

#[test]
fn no_version_of_a_crd_is_a_way_around_its_guard() {
    let space = Space::new("versions");
    let split = json!({"status": {}});
    let versions =
        json!([{"name": "v1", "subresources": split}, {"name": "v2", "subresources": split}, {"name": "v0"}]);
    space.cluster.define("Multi", "versions.example.com", &versions);
    let at = |version: &str| {
        let url = format!("/apis/versions.example.com/{version}/namespaces/{}/multis/it", space.name);
        Object {
            api: space.api.clone(),
            status_url: if version == "v0" { url.clone() } else { format!("{url}/status") },
            url,
        }
    };
    space
        .api
        .post(
            at("v1").url.trim_end_matches("/it"),
            &yaml("{apiVersion: versions.example.com/v1, kind: Multi, metadata: {name: it}}"),
        )
        .ok();
    at("v1").patch("status: {phase: Done}").ok();

    let guard =
        space.status_guard(&format!("target: {{group: versions.example.com, resource: multis}}\n{}", super::LATCH));
    let refused_everywhere = || {
        for version in ["v0", "v1", "v2"] {
            at(version).refuses("Conflict", "latch", |it| it.patch("status: {phase: New}"));
        }
        // What a client sends for status on the main resource of this version is discarded, and so is no violation.
        space.api.merge(&at("v2").url, &yaml("{spec: {a: 1}, status: {phase: New}}")).ok();
    };
    refused_everywhere();
    for version in ["v0", "v1"] {
        guard.write(&json!({"spec": {"target": {"versions": [version]}}})).ok();
        space.in_force([&guard]);
        refused_everywhere();
    }
}
