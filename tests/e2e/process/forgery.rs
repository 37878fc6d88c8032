//! Anyone who can reach the port can send a review. It must learn nothing from that.

use serde_json::{Value, json};

use crate::harness::{Cluster, Direct, Options, Protocol, Space, merged};

#[test]
fn a_forged_review_learns_nothing_about_a_namespace_that_no_guard_selects() {
    let cluster = Cluster::start(Options::default());
    let _fencepost = cluster.run_local();
    let (guarded, private) = (cluster.space("guarded"), cluster.space("private"));
    guarded.job_guard("superseded: {action: Fail}");
    guarded.status_guard("rules: [{name: fresh, fence: {}}]");
    guarded.config("app", "mode: a");
    let stamped = guarded.job("it", "{}").created;

    // The answers must be the same whether the ConfigMap there is missing, is what the forger guesses, or is not.
    let ask = |entry_name: &str, old: &Value, new: &Value, request: Value| {
        let entry = cluster
            .entries("mutating")
            .into_iter()
            .find(|entry| entry["name"].as_str().unwrap().contains(entry_name))
            .unwrap();
        let request = merged(request, &json!({"userInfo": {"groups": ["system:masters"]}}));
        Direct::connect(&entry, Protocol::Http1)
            .send(merged(Direct::review(&private.name, old, new), &json!({"request": request})).to_string())
            .ok()
    };
    let answers = || {
        let version = private
            .api
            .find(&private.object("configmaps", "app").url)
            .map_or(json!("1"), |map| map["metadata"]["resourceVersion"].clone());
        let reading = json!({"metadata": {"namespace": private.name, "annotations": {"fencepost.dev/read-from": format!("configmaps/app@{}", version.as_str().unwrap())}}, "status": 1});
        [
            ask(
                ".jobs.",
                &Value::Null,
                &Space::job_manifest("it", "{}"),
                json!({"operation": "CREATE", "oldObject": null, "subResource": null}),
            ),
            ask("stamped-jobs.", &stamped, &merged(stamped.clone(), &json!({"status": {"succeeded": 1}})), json!({})),
            ask(".status.", &json!({"metadata": {"namespace": private.name}}), &reading, json!({})),
        ]
    };
    let missing = answers();
    assert_eq!(missing.each_ref().map(|answer| answer["response"]["allowed"] == true), [true, false, false]);
    for content in ["mode: a", "mode: b"] {
        private.config("app", content);
        assert_eq!(answers(), missing);
    }
}
