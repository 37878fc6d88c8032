//! Healthy controllers are not hindered: kube-controller-manager ends up where it would without guards.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::{Space, eventually, merged, race, yaml};

const KINDS: [&str; 4] = ["deployments", "replicasets", "statefulsets", "jobs"];
const EACH: usize = 25;

/// Plays the kubelet until every object has caught up with its spec and has `replicas` pods. Returns their statuses.
fn converge(space: &Space<'_>, replicas: u64) -> BTreeMap<String, Value> {
    eventually("all rollouts are complete", || {
        for pod in space.api.list(&format!("{}?fieldSelector=status.phase=Pending", space.url("pods"))) {
            let ends = pod["spec"]["restartPolicy"] == "Never";
            let status = yaml(if ends {
                "status: {phase: Succeeded}"
            } else {
                "status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}"
            });
            let reply = space.object("pods", pod["metadata"]["name"].as_str().unwrap()).write(&status);
            assert!(reply.is_ok() || reply.code == 404, "{reply:?}");
        }
        let mut statuses = BTreeMap::new();
        for kind in KINDS {
            for object in space.api.list(&format!("{}?labelSelector=top", space.url(kind))) {
                let status = &object["status"];
                let current = status["observedGeneration"] == object["metadata"]["generation"];
                let counts = ["replicas", "availableReplicas"]
                    .into_iter()
                    .chain((kind != "replicasets").then_some("updatedReplicas"));
                let done = if kind == "jobs" {
                    status["completionTime"].is_string()
                } else {
                    current && counts.into_iter().all(|count| status[count] == replicas)
                };
                let varying = yaml(
                    "{conditions: null, startTime: null, completionTime: null, currentRevision: null, currentReplicas: null}",
                );
                statuses
                    .insert(object["metadata"]["name"].to_string(), done.then(|| merged(status.clone(), &varying))?);
            }
        }
        Some(statuses)
    })
}

fn roll_out(space: &Space<'_>) -> BTreeMap<String, Value> {
    let objects = || KINDS.into_iter().flat_map(|kind| (0..EACH).map(move |index| (kind, format!("{kind}-{index}"))));
    for (kind, name) in objects() {
        let pod = json!({"schedulerName": "none", "automountServiceAccountToken": false, "containers": [{"name": "a", "image": "a:1"}]});
        let spec = match kind {
            "jobs" => json!({"completions": 2, "template": {"spec": merged(pod, &json!({"restartPolicy": "Never"}))}}),
            _ => {
                json!({"replicas": 1, "selector": {"matchLabels": {"app": name}}, "template": {"metadata": {"labels": {"app": name}}, "spec": pod}})
            }
        };
        space.create(kind, &name, &json!({"metadata": {"labels": {"top": ""}}, "spec": spec}));
    }
    // Two edits in a row, while the controllers are still at work on the first version.
    for (kind, name) in objects() {
        let edits = if kind == "jobs" {
            ["spec: {parallelism: 2}", "spec: {backoffLimit: 1}"]
        } else {
            ["spec: {replicas: 2}", "spec: {minReadySeconds: 0, template: {metadata: {annotations: {version: '2'}}}}"]
        };
        for edit in edits {
            space.object(kind, &name).patch(edit).ok();
        }
    }
    converge(space, 2)
}

#[test]
fn kube_controller_manager_takes_a_hundred_objects_to_the_same_end_with_guards_as_without() {
    let spaces = [Space::new("rollouts-unguarded"), Space::new("rollouts-guarded")];
    let guard = |kind| {
        // A Job's status has no observedGeneration.
        let (group, rules) = if kind == "jobs" {
            ("batch", "[{name: fresh, fence: {}}]")
        } else {
            ("apps", "[{name: fresh, fence: {}}, {name: not-older, generation: {}}]")
        };
        spaces[1].submit("StatusGuard", &json!({"target": {"group": group, "resource": kind}, "rules": yaml(rules)}))
    };
    spaces[1].in_force(&KINDS.map(guard));
    let ends = race(2, |index| roll_out(&spaces[index]));
    assert_eq!(ends[0].len(), 100);
    assert_eq!(ends[0], ends[1]);
    assert_eq!(
        spaces[1].api.list(&format!("{}?fieldSelector=source=fencepost", spaces[1].url("events"))),
        [Value::Null; 0]
    );
}
