//! An upgrade from release 0.1 runs nothing again, releases nothing, and lets everything carry on.
//!
//! Each `cluster.json` in protocol/fixtures is what a release left in a cluster. It has a StatusGuard, two JobGuards with
//! `repeat: Never`, both webhook configurations, and these Jobs with their pods and records:
//!
//! - `finished` has succeeded.
//! - `running` has a pod that has not ended.
//! - `held` waits for approval.
//! - `approved` is held too. Its plan was approved after the release had stopped.
//!
//! The one with plan hash `v2` has more:
//!
//! - The task `moved-on` has run two plans, with the values `a` and `b` of a variable.
//! - `doubtful` waits behind `migrating`, under `UntilSuccess`. Both have an image with the tag `latest`.
//! - A ChildGuard has given a ConfigMap its fixed name, and the StatusGuard has counted one refusal.

use serde_json::{Value, json};

use crate::harness::{
    Api, Cluster, Fencepost, JobHandle, Options, Space, documents, merged, programs, repository, until,
};

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

fn collection(object: &Value) -> String {
    let version = object["apiVersion"].as_str().unwrap();
    let root = if version == "v1" { "api" } else { "apis" };
    let namespace = object["metadata"]["namespace"].as_str().map(|name| format!("/namespaces/{name}"));
    format!("/{root}/{version}{}/{}s", namespace.unwrap_or_default(), object["kind"].as_str().unwrap().to_lowercase())
}

fn apply_crds(api: &Api, crds: &[Value]) {
    for crd in crds {
        api.apply(&format!("{CRDS}/{}", name(crd)), "helm", crd).ok();
        let plural = crd["spec"]["names"]["plural"].as_str().unwrap();
        until("the CRD is served", || api.reachable(&format!("/apis/fencepost.dev/v1alpha1/{plural}")));
    }
}

/// Stores the objects of the fixture, with the webhook at `address`. The API server gives each object a new UID, which
/// replaces the old one in the objects that follow.
fn restore(api: &Api, release: &str, address: &str) {
    let mut text = std::fs::read_to_string(repository(&format!("protocol/fixtures/{release}/cluster.json"))).unwrap();
    let old_address = text.split("\"url\": \"https://").nth(1).unwrap().split('/').next().unwrap();
    text = text.replace(old_address, address);
    for index in 0.. {
        let Some(stored) = serde_json::from_str::<Value>(&text).unwrap().get(index).cloned() else { break };
        let mut new = merged(stored.clone(), &json!({"metadata": {"uid": null, "resourceVersion": null}}));
        if stored["kind"] == "Job" {
            // The API server makes these from the UID.
            let labels = json!({"batch.kubernetes.io/controller-uid": null, "controller-uid": null});
            new = merged(new, &json!({"spec": {"selector": null, "template": {"metadata": {"labels": labels}}}}));
        }
        let created = api.post(&collection(&stored), &new).ok();
        let url = format!("{}/{}", collection(&stored), name(&stored));
        if let Some(mut status) = stored.get("status").cloned() {
            // Kubernetes 1.30 would not have stored this condition.
            if let Some(conditions) = status.get_mut("conditions").and_then(Value::as_array_mut) {
                conditions.retain(|it| it["type"] != "SuccessCriteriaMet" || programs::is_at_least(31));
            }
            api.merge(&format!("{url}/status"), &json!({"status": status})).ok();
        }
        api.merge(&url, &json!({"metadata": {"managedFields": stored["metadata"]["managedFields"]}})).ok();
        let [old_uid, new_uid] = [&stored, &created].map(|object| object["metadata"]["uid"].as_str().unwrap());
        text = text.replace(old_uid, new_uid);
    }
}

#[test]
fn an_upgrade_from_plan_hash_v1_runs_nothing_again_releases_nothing_and_lets_every_job_carry_on() {
    upgrade_from("v0.1");
}

#[test]
fn so_does_one_from_plan_hash_v2_which_also_keeps_evidence_and_earlier_plans() {
    let (cluster, _fencepost) = upgrade_from("v0.1-hash-v2");
    let space = Space::existing(&cluster, "upgrade");
    let evidence = cluster.api.get("/apis/fencepost.dev/v1alpha1/statusguards/upgrade-0")["status"]["rules"][0].take();
    let sample = evidence["samples"].as_array().unwrap().iter().find(|sample| sample["writer"] == "operator").unwrap();
    // The rule names the stored value. The sent one was free text.
    assert!(sample["stored"] == "\"Done\"" && sample["sent"].as_str().unwrap().starts_with('<'), "{sample}");

    // Its stamp says what `UntilSuccess` meant when the Job was created.
    let [migrating, doubtful] = ["migrating", "doubtful"].map(|name| space.handle(space.object("jobs", name).get()));
    migrating.succeed().settles_as("Succeeded");
    doubtful.settles_as("Skipped");

    let create = |name: &str, value: &str| {
        let container = json!({"name": "work", "image": "work:1", "envFrom": [{"configMapRef": {"name": "app"}}], "env": [{"name": "NOTE", "value": value}]});
        let labels = json!({"task": "moved-on", "approval": "automatic"});
        space.job(
            name,
            &json!({"metadata": {"labels": labels}, "spec": {"template": {"spec": {"containers": [container]}}}})
                .to_string(),
        )
    };
    create("earlier", "a").held_for("rerun");
    let guard = crate::harness::Object {
        url: "/apis/fencepost.dev/v1alpha1/jobguards/upgrade-1".to_owned(),
        ..space.object("jobs", "")
    };
    guard.patch("spec: {plan: {ignore: [/spec/template/spec/schedulerName]}}").ok();
    space.in_force([&guard]);
    create("last", "b").held_for("rerun");
    create("new", "c").succeed().settles_as("Succeeded");
}

fn upgrade_from(release: &str) -> (Cluster, Fencepost) {
    // Until every object is back, the Job controller must not see any.
    let cluster = Cluster::start(Options::default());
    let address = cluster.reserve_address();
    apply_crds(&cluster.api, &documents(&format!("protocol/fixtures/{release}/crds.yaml")));
    restore(&cluster.api, release, &address);
    let space = Space::existing(&cluster, "upgrade");
    let [finished, running, held, approved] =
        ["finished", "running", "held", "approved"].map(|name| space.handle(space.object("jobs", name).get()));
    let migrated = json!({"fieldDigests": null, "fieldKeyID": null, "sourceUIDs": null});
    let completion = || merged(finished.record.status()["completed"].take(), &migrated);
    let first_run = completion();
    let pods = space.api.record(&space.url("pods"));
    let old_pods = space.api.list(&space.url("pods"));
    cluster.plane().restart("kube-controller-manager");

    apply_crds(&cluster.api, &documents("manifests/chart/files/crds.yaml"));
    let fencepost = cluster.spawn(&["run", "--local", "--listen", &address]).ready();
    cluster.await_webhook();
    cluster.await_configurations();

    space.object("widgets", "it").refuses("Conflict", "latch", |it| it.patch("status: {phase: New}"));
    for job in [&approved, &running] {
        job.succeed().settles_as("Succeeded");
        job.recorded_as("Succeeded");
        job.up_to_date("True");
    }

    // Not even a user can release the held Job.
    let resumed = held.patch("spec: {suspend: false, parallelism: 1}");
    let resumed =
        if held.created["spec"]["suspend"] == true { resumed.warned("waiting for approval") } else { resumed.ok() };
    assert!(resumed["spec"]["suspend"] == true || resumed["spec"]["parallelism"] == 0, "{resumed}");

    let create_again = |job: &JobHandle| {
        let labels = &job.created["metadata"]["labels"];
        let patch = json!({"metadata": {"labels": {"task": labels["task"], "approval": labels["approval"]}}});
        space.api.delete(&job.url).ok();
        job.gone();
        let again = space.job(job.name(), &patch.to_string());
        assert!(JobHandle::shows_success(&again.settles_as("Skipped")));
        again.recorded_as("Skipped");
        again.up_to_date("True");
    };
    for job in [&finished, &running, &approved] {
        create_again(job);
    }
    assert_eq!(completion(), first_run);

    assert_eq!(JobHandle::stamp(&held.get(), "waiting-for"), "approval");
    assert_eq!(held.pods(), [Value::Null; 0]);
    let plan = JobHandle::stamp(&held.created, "plan-hash");
    held.record.write(&json!({"spec": {"approvedPlanHash": plan}})).ok();
    held.succeed().settles_as("Succeeded");
    held.up_to_date("True");

    // In all this time, only the two approved Jobs got a pod.
    let mut new_pods = pods.up_to_version_of(&held.pods()[0]);
    new_pods.retain(|pod| old_pods.iter().all(|old| name(old) != name(pod)));
    new_pods.sort_by(|a, b| name(a).cmp(name(b)));
    new_pods.dedup_by(|a, b| name(a) == name(b));
    let owners: Vec<_> = new_pods.iter().map(|pod| &pod["metadata"]["ownerReferences"][0]["uid"]).collect();
    assert_eq!(owners, [&approved, &held].map(|job| &job.created["metadata"]["uid"]));
    drop(space);
    (cluster, fencepost)
}

#[test]
fn run_local_updates_an_older_crd_and_leaves_a_newer_one() {
    let cluster = Cluster::start(Options::default());
    let current = documents("manifests/chart/files/crds.yaml");
    let edited = |plural: &str, fields: Value| {
        let mut crd = current.iter().find(|crd| name(crd).starts_with(plural)).unwrap().clone();
        let schema = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        json_patch::merge(&mut schema["properties"]["spec"]["properties"], &fields);
        crd
    };
    let older = edited("jobguards", json!({"superseded": null}));
    let newer = edited("statusguards", json!({"denyAs": null, "later": {"type": "string"}}));
    apply_crds(&cluster.api, &[older.clone(), newer.clone()]);
    let stored = |crd: &Value| cluster.api.get(&format!("{CRDS}/{}", name(crd)));

    let fencepost = cluster.run_local();
    let own = fencepost_protocol::kinds::crds().into_iter().find(|crd| crd.spec.names.plural == "jobguards").unwrap();
    assert_eq!(stored(&older)["spec"]["versions"], json!(own.spec.versions));
    assert_eq!(stored(&older)["metadata"]["labels"], older["metadata"]["labels"]);
    assert_eq!(stored(&newer)["spec"]["versions"], newer["spec"]["versions"]);
    assert!(fencepost.logs().iter().any(|line| line["unknown"] == "v1alpha1.spec.later"));
}
