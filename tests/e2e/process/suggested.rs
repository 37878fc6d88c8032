//! The guards that `suggest` writes for the built-in kinds hinder none of Kubernetes' own controllers.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{Cluster, Options, condition, eventually, items, race, yaml};

/// Every built-in resource that has a status and may be guarded.
fn built_in_kinds(cluster: &Cluster) -> Vec<String> {
    let groups = cluster.api.get("/apis");
    let versions =
        items(&groups["groups"]).iter().map(|group| group["preferredVersion"]["groupVersion"].as_str().unwrap());
    let paths = versions.map(|version| (format!("/apis/{version}"), version.split('/').next().unwrap()));
    let mut kinds = Vec::new();
    for (path, group) in paths.chain([("/api/v1".to_owned(), "")]) {
        if !["admissionregistration.k8s.io", "example.com", "fencepost.dev"].contains(&group) {
            let resources = cluster.api.get(&path);
            let names =
                items(&resources["resources"]).iter().filter_map(|it| it["name"].as_str()?.strip_suffix("/status"));
            kinds.extend(names.map(|name| format!("{name}.{group}")));
        }
    }
    kinds
}

#[test]
fn enforced_they_let_a_slow_rollout_and_a_nodes_heartbeats_through_without_the_webhook() {
    let cluster = Cluster::start(Options { controllers: true, ..Options::default() });
    let fencepost = cluster.run_local();
    let space = cluster.space("suggested");
    let kinds = built_in_kinds(&cluster);
    assert!(
        kinds.len() >= 20 && ["nodes.", "deployments.apps"].iter().all(|it| kinds.contains(&(*it).into())),
        "{kinds:?}"
    );
    let enforce = |kind: &String| {
        let suggested = cluster.command(&["suggest", kind, "-o", "json"]).output().unwrap();
        assert!(suggested.status.success(), "{}", String::from_utf8_lossy(&suggested.stderr));
        let mut guard: Value = serde_json::from_slice(&suggested.stdout).unwrap();
        guard["spec"]["mode"] = json!("Enforce");
        space.create_global("/apis/fencepost.dev/v1alpha1/statusguards", &guard)
    };
    let guards = race(2, |half| kinds.iter().skip(half).step_by(2).map(enforce).collect::<Vec<_>>()).concat();
    space.in_force(&guards);
    for guard in &guards {
        assert_eq!(items(&guard.status()["unfilteredRules"]), [Value::Null; 0], "{}", guard.url);
    }
    // From here on, any write that needs the webhook fails.
    drop(fencepost);

    let node = space.create_global("/api/v1/nodes", &json!({"metadata": {"name": "worker"}}));
    for second in 10..20 {
        let time = format!("2030-01-01T00:00:{second}Z");
        let beat = json!({"status": {"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": time}]}});
        assert_eq!(condition(&node.write(&beat).ok(), "Ready")["lastHeartbeatTime"], time);
    }

    let spec = "spec:
      replicas: 3
      strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
      selector: {matchLabels: {app: it}}
      template: {metadata: {labels: {app: it}}, spec: {schedulerName: none, containers: [{name: a, image: 'a:1'}]}}";
    let deployment = space.create("deployments", "it", &yaml(spec));
    let start_a_pod = || {
        let pending = format!("{}?fieldSelector=status.phase=Pending", space.url("pods"));
        let pod = eventually("a pod is pending", || space.api.list(&pending).pop());
        let pod = space.object("pods", pod["metadata"]["name"].as_str().unwrap());
        pod.patch("status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}").ok();
    };
    let has_rolled_out = |it: &Value| condition(it, "Progressing")["reason"] == "NewReplicaSetAvailable";
    (0..3).for_each(|_| start_a_pod());
    deployment.when("has rolled out", has_rolled_out);
    deployment.patch("spec: {template: {metadata: {annotations: {version: '2'}}}}").ok();
    // The progress deadline runs from this time, which has whole seconds. It must move on with each pod.
    let progressed_at = |it: &Value| condition(it, "Progressing")["lastUpdateTime"].as_str().unwrap().to_owned();
    for updated in 1..=3 {
        let before = progressed_at(&deployment.when("has a new pod", |it| {
            it["status"]["observedGeneration"] == 2 && it["status"]["updatedReplicas"] == updated
        }));
        std::thread::sleep(Duration::from_millis(1100));
        start_a_pod();
        deployment.when("has progressed", |it| progressed_at(it) > before);
    }
    deployment.when("has rolled out again", has_rolled_out);

    let stale = deployment.patch("status: {observedGeneration: 1}");
    stale.refused("InternalError", "failed calling webhook");
}
