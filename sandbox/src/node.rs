//! A simulated node. A pod becomes Ready, a pod that runs to completion succeeds after a second, a claim is bound, and a
//! deleted pod goes. No container runs, so there are no logs, no `exec` and no network, and a claim has no volume.

use std::{fmt::Debug, time::Duration};

use anyhow::Result;
use fencepost_cluster::{Cluster, Doing, watch};
use futures::{StreamExt, future::ready};
use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        core::v1::{Node, PersistentVolumeClaim, Pod},
        storage::v1::StorageClass,
    },
    jiff::Timestamp,
    serde::{Serialize, de::DeserializeOwned},
};
use kube::{
    Resource, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions},
    runtime::watcher::{Config, Event},
};
use serde_json::{Value, from_value, json};

/// The name of the node.
pub const NAME: &str = "sandbox";
/// The flag for the controller manager. These two would take the node for dead, and the claims for lost.
pub const CONTROLLERS: &str = "controllers=*,-node-lifecycle-controller,-persistentvolume-binder-controller";
/// How long a pod runs that runs to completion.
const RUN_TIME: Duration = Duration::from_secs(1);

/// Creates the Node, and a default StorageClass whose claims can grow.
pub async fn register(cluster: &Cluster) -> Result<()> {
    let room = json!({"cpu": "1000", "memory": "1000Gi", "pods": "1000"});
    let node = json!({
        "metadata": {"name": NAME, "labels": {"kubernetes.io/hostname": NAME, "kubernetes.io/os": "linux"}},
        "status": {
            "capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "InternalIP", "address": "192.0.2.1"}],
        },
    });
    let nodes = cluster.all::<Node>();
    nodes.create(&PostParams::default(), &from_value(node)?).await.doing("create the Node")?;
    // Admission gives each new Node the taint `not-ready`.
    let untainted = Patch::Merge(json!({"spec": {"taints": null}}));
    nodes.patch(NAME, &PatchParams::default(), &untainted).await.doing("make the Node ready")?;
    let class = json!({
        "metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": "fencepost.dev/sandbox", "allowVolumeExpansion": true,
    });
    cluster
        .all::<StorageClass>()
        .create(&PostParams::default(), &from_value(class)?)
        .await
        .doing("create the StorageClass")?;
    Ok(())
}

/// Answers for pods and claims, for ever.
pub async fn run(cluster: Cluster) {
    futures::join!(follow::<Pod>(&cluster, pod_step), follow::<PersistentVolumeClaim>(&cluster, claim_step));
}

/// The next write to a pod or a claim.
#[derive(Debug, PartialEq)]
enum Step {
    Schedule,
    Patch(Value),
    /// Patch the status, after a while.
    Report(Duration, Value),
    Remove,
}

async fn follow<K>(cluster: &Cluster, next: fn(&Value, Timestamp) -> Option<Step>)
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + Serialize
        + DeserializeOwned
        + Send
        + 'static,
{
    let objects = watch(cluster.all::<K>(), Config::default()).filter_map(|event| {
        ready(if let Event::Apply(object) | Event::InitApply(object) = event { Some(object) } else { None })
    });
    let answer = |object: K| async move {
        let Some(step) = next(&json!(object), Timestamp::now()) else { return };
        // After a conflict the watch brings the newer version. Any other failure may pass, such as that of a webhook.
        while take(cluster, &object, &step).await.is_err_and(|error| !error.has_code(404) && !error.has_code(409)) {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    objects.for_each_concurrent(None, answer).await;
}

async fn take<K>(cluster: &Cluster, object: &K, step: &Step) -> fencepost_cluster::Result<()>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned,
{
    let api = cluster.api::<K>(&object.namespace().unwrap_or_default());
    let name = object.name_any();
    let metadata = json!({"name": name, "uid": object.uid(), "resourceVersion": object.resource_version()});
    let taken = match step {
        Step::Schedule => {
            let binding =
                json!({"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": {"name": NAME}});
            api.create_subresource::<_, Value>("binding", &name, &PostParams::default(), &binding).await.map(drop)
        }
        Step::Patch(spec) => api
            .patch(&name, &PatchParams::default(), &Patch::Merge(json!({"metadata": metadata, "spec": spec})))
            .await
            .map(drop),
        Step::Report(after, status) => {
            tokio::time::sleep(*after).await;
            let patch = Patch::Merge(json!({"metadata": metadata, "status": status}));
            api.patch_status(&name, &PatchParams::default(), &patch).await.map(drop)
        }
        Step::Remove => {
            let same = Preconditions { uid: object.uid(), resource_version: None };
            api.delete(&name, &DeleteParams::default().grace_period(0).preconditions(same)).await.map(drop)
        }
    };
    taken.doing("answer for the node")
}

fn pod_step(pod: &Value, now: Timestamp) -> Option<Step> {
    let spec = &pod["spec"];
    let has_ended = matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
    let completes = spec["restartPolicy"] != "Always";
    let report = |after, phase| Some(Step::Report(after, pod_status(pod, phase, now)));
    if !pod["metadata"]["deletionTimestamp"].is_null() {
        return match pod["metadata"]["deletionGracePeriodSeconds"].as_u64() {
            // The Job controller waits for the end of a pod that is being deleted.
            _ if completes && !has_ended && spec["nodeName"] == NAME => report(Duration::ZERO, "Failed"),
            Some(0) => None,
            _ => Some(Step::Remove),
        };
    }
    if spec["nodeName"].is_null() {
        return spec["schedulingGates"][0].is_null().then_some(Step::Schedule);
    }
    let images = |containers: &Value| {
        containers.as_array().into_iter().flatten().map(|it| it["image"].clone()).collect::<Vec<_>>()
    };
    if has_ended || spec["nodeName"] != NAME {
        None
    } else if images(&spec["containers"]) != images(&pod["status"]["containerStatuses"]) {
        report(Duration::ZERO, "Running")
    } else {
        report(RUN_TIME, "Succeeded").filter(|_| completes)
    }
}

fn pod_status(pod: &Value, phase: &str, now: Timestamp) -> Value {
    let now = format!("{now:.0}");
    let started = pod["status"]["startTime"].as_str().unwrap_or(&now);
    let ended = |code, reason| json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": started, "finishedAt": now}});
    let is_ready = phase == "Running";
    let state = match phase {
        "Running" => json!({"running": {"startedAt": started}}),
        "Succeeded" => ended(0, "Completed"),
        _ => ended(143, "Error"),
    };
    let statuses = |field: &str, state: &Value| -> Vec<_> {
        let of = |it: &Value| json!({"name": it["name"], "image": it["image"], "imageID": "", "ready": is_ready, "restartCount": 0, "state": state});
        pod["spec"][field].as_array().into_iter().flatten().map(of).collect()
    };
    let conditions =
        [("PodScheduled", true), ("Initialized", true), ("ContainersReady", is_ready), ("Ready", is_ready)];
    let conditions = conditions.map(|(name, holds)| json!({"type": name, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now}));
    // The address is not on loopback, which an Endpoints object may not hold. It is from the range for benchmarks, which no network routes.
    let uid = pod["metadata"]["uid"].as_str().unwrap_or_default();
    let [third, fourth] =
        [0..2, 2..4].map(|digits| uid.get(digits).and_then(|hex| u8::from_str_radix(hex, 16).ok()).unwrap_or(1));
    json!({
        "phase": phase, "startTime": started, "conditions": conditions, "hostIP": "192.0.2.1", "podIP": format!("198.18.{third}.{fourth}"),
        "containerStatuses": statuses("containers", &state), "initContainerStatuses": statuses("initContainers", &ended(0, "Completed")),
    })
}

fn claim_step(claim: &Value, _: Timestamp) -> Option<Step> {
    let spec = &claim["spec"];
    if !claim["metadata"]["deletionTimestamp"].is_null() {
        return None;
    }
    if spec["volumeName"].is_null() {
        return Some(Step::Patch(json!({"volumeName": format!("pvc-{}", claim["metadata"]["uid"].as_str()?)})));
    }
    let capacity = &spec["resources"]["requests"];
    let status = json!({"phase": "Bound", "accessModes": spec["accessModes"], "capacity": capacity});
    (claim["status"]["capacity"] != *capacity).then_some(Step::Report(Duration::ZERO, status))
}
