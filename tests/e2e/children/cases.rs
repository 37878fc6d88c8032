//! The cases that `fencepost check` runs in tests/cases/children.yaml and tests/cases/child-guards, sent to the real
//! API server.

use serde_json::{Value, json};

use crate::harness::{Cluster, Object, Options, Space, documents, items, merged, repository, yaml};

/// The custom kinds that the ready guards name: the resource, the group and the kind.
const CUSTOM_KINDS: [[&str; 3]; 8] = [
    ["certificates", "cert-manager.io", "Certificate"],
    ["certificaterequests", "cert-manager.io", "CertificateRequest"],
    ["machinedeployments", "cluster.x-k8s.io", "MachineDeployment"],
    ["machinesets", "cluster.x-k8s.io", "MachineSet"],
    ["prometheuses", "monitoring.coreos.com", "Prometheus"],
    ["rayclusters", "ray.io", "RayCluster"],
    ["rayjobs", "ray.io", "RayJob"],
    ["rollouts", "argoproj.io", "Rollout"],
];

/// The URL of a guard's `target` or `owner`, and the fields that every object there needs.
fn collection(space: &Space<'_>, named: &Value) -> (String, Value) {
    let resource = named["resource"].as_str().unwrap();
    if let Some([_, group, kind]) = CUSTOM_KINDS.iter().find(|[custom, ..]| *custom == resource) {
        let url = format!("/apis/{group}/v1/namespaces/{}/{resource}", space.name);
        return (url, json!({"apiVersion": format!("{group}/v1"), "kind": kind}));
    }
    let pod = yaml("spec: {restartPolicy: Never, containers: [{name: main, image: main}]}");
    let needed = match resource {
        "widgets" => json!({"apiVersion": "example.com/v1", "kind": "Widget"}),
        "pods" => pod,
        "jobs" => json!({"spec": {"template": pod}}),
        "replicasets" | "statefulsets" => {
            let template = "{metadata: {labels: {app: a}}, spec: {containers: [{name: main, image: main}]}}";
            yaml(&format!("spec: {{selector: {{matchLabels: {{app: a}}}}, template: {template}}}"))
        }
        _ => json!({}),
    };
    (space.url(resource), needed)
}

/// Stores the case's owner, and returns the UID that the children's ownerReferences must have.
fn store_owner(space: &Space<'_>, spec: &Value, case: &Value) -> Value {
    let given = &case["owner"];
    if given.is_null() {
        return json!("gone");
    }
    let child = case.get("create").or(case.get("stored")).unwrap_or(&case["delete"]);
    let name = child["metadata"]["ownerReferences"][0]["name"].as_str().unwrap_or("db");
    let (url, needed) = collection(space, &spec["owner"]);
    let metadata = json!({"name": name, "finalizers": ["example.com/hold"]});
    let body = json!({"metadata": metadata, "spec": given.get("spec").unwrap_or(&json!({}))});
    space.api.post(&url, &merged(needed, &body)).ok();
    let owner =
        Object { api: space.api.clone(), url: format!("{url}/{name}"), status_url: format!("{url}/{name}/status") };
    if let Some(status) = given.get("status") {
        owner.write(&json!({"status": status})).ok();
    }
    if !given["metadata"]["deletionTimestamp"].is_null() {
        owner.delete().ok();
    }
    if given["metadata"]["uid"].is_null() { owner.reference()["uid"].take() } else { json!("replaced") }
}

/// Sends the case's write under the guard with this `spec`, and gives its result in the words of `expect`.
fn result(space: &Space<'_>, spec: &Value, case: &Value) -> String {
    let uid = store_owner(space, spec, case);
    let (url, needed) = collection(space, &spec["target"]);
    let real = |child: &Value| {
        let mut child = merged(merged(needed.clone(), child), &json!({"metadata": {"managedFields": null}}));
        if let Some(reference) = child.pointer_mut("/metadata/ownerReferences/0") {
            reference["uid"] = uid.clone();
        }
        child
    };
    for child in items(&case["children"]).iter().chain(case.get("delete")).chain(case.get("stored")) {
        space.api.post(&url, &real(child)).ok();
    }
    let groups: Vec<_> =
        items(&case["groups"]).iter().filter_map(Value::as_str).chain(crate::harness::WRITERS).collect();
    let user = case["user"].as_str().or(spec["writers"]["users"][0].as_str()).unwrap_or("operator");
    let writer = space.api.as_member(user, &groups);
    let before = space.api.list(&url);
    let reply = if let Some(child) = case.get("create") {
        let manager = child["metadata"]["managedFields"][0]["manager"].as_str().unwrap_or("operator");
        writer.post(&format!("{url}?fieldManager={manager}"), &real(child))
    } else if let Some(patch) = case.get("update") {
        writer.merge(&format!("{url}/{}", case["stored"]["metadata"]["name"].as_str().unwrap()), patch)
    } else {
        writer.delete(&format!("{url}/{}", case["delete"]["metadata"]["name"].as_str().unwrap()))
    };
    if reply.is_ok() {
        return "lands".to_owned();
    }
    let after = space.api.list(&url);
    let ours = |list: &[Value]| list.iter().filter(|it| it["metadata"]["name"] != "kube-root-ca.crt").count();
    assert_eq!(ours(&after), ours(&before), "{}", case["name"]);
    let is_named = |rule: &Value| reply.message().contains(&format!("rule {}", rule["name"]));
    assert!(items(&spec["rules"]).iter().any(is_named), "{}: {reply:?}", case["name"]);
    reply.body["reason"].as_str().unwrap().replace("Already", "").to_lowercase()
}

#[track_caller]
fn assert_as_expected(space: &Space<'_>, spec: &Value, case: &Value) {
    let expected = case["expect"].as_str().unwrap().replace("ignored", "lands");
    assert_eq!(result(space, spec, case), expected, "{}", case["name"]);
}

#[test]
fn the_api_server_gives_each_case_the_result_that_check_does() {
    let cases = documents("tests/cases/children.yaml").remove(0);
    let spaces: Vec<_> = items(&cases).iter().map(|_| Space::new("child-case")).collect();
    let submit = |(case, space): (&Value, &Space<'_>)| {
        space.submit("ChildGuard", &merged(json!({"rules": case["rules"]}), case.get("guard").unwrap_or(&json!({}))))
    };
    let guards: Vec<_> = items(&cases).iter().zip(&spaces).map(submit).collect();
    spaces[0].in_force(&guards);
    for ((case, space), guard) in items(&cases).iter().zip(&spaces).zip(&guards) {
        assert_as_expected(space, &guard.get()["spec"], case);
    }
}

/// It has a control plane of its own, so that it cannot replace the CRDs of a project that a cluster really runs.
#[test]
fn each_ready_made_guard_stops_its_stale_writes_and_allows_its_legitimate_ones() {
    let cluster = Cluster::start(Options::default());
    for [resource, group, kind] in CUSTOM_KINDS {
        cluster.define_as(kind, resource, group, &json!([{"subresources": {"status": {}}}]));
    }
    let _fencepost = cluster.run_local();
    for entry in repository("manifests/child-guards").read_dir().unwrap() {
        let file = entry.unwrap().file_name().into_string().unwrap();
        let [guard, cases] =
            ["manifests", "tests/cases"].map(|it| documents(&format!("{it}/child-guards/{file}")).remove(0));
        assert_eq!(guard["spec"]["mode"], "Warn", "{file}");
        let home = cluster.space("guard");
        let enforcing = merged(guard, &yaml("spec: {mode: Enforce}"));
        home.in_force([&home.create_global("/apis/fencepost.dev/v1alpha1/childguards", &enforcing)]);
        for case in items(&cases["cases"]) {
            let space = cluster.space("child-case");
            // A pod needs it, and no controller runs here to create it.
            space.create("serviceaccounts", "default", &json!({}));
            assert_as_expected(&space, &enforcing["spec"], case);
        }
    }
}
