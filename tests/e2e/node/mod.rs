//! With a kubelet and real containers. `make test-node` runs these inside tests/node-cluster.

mod deploys;
mod firmware;
mod helm;
mod superseded;

use std::{collections::BTreeSet, fs, sync::Mutex};

use serde_json::{Value, json};

use crate::harness::{
    JobHandle, Space, eventually, merged,
    programs::{output, tool},
    until, yaml,
};

/// Makes the node's one image known by a second name too.
pub fn tag(image: &str) {
    // To give a name twice, ctr would first take it away, while another test may be using it.
    static TAGGED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let mut tagged = TAGGED.lock().unwrap();
    if !tagged.insert(image.to_owned()) {
        return;
    }
    let socket = format!("{}/containerd.sock", std::env::var("LAB").expect("run this inside tests/node-cluster"));
    output(tool("ctr").args([
        "-a",
        &socket,
        "-n",
        "k8s.io",
        "images",
        "tag",
        "--force",
        "localhost/busybox:lab",
        image,
    ]));
}

/// A Job that mounts the key `mode` of the ConfigMap `app`, prints it, and waits for [`let_finish`].
fn manifest(name: &str, patch: &str) -> Value {
    let script = "cat /config/mode; echo; until [ -e /gate/open ]; do sleep 0.1; done";
    let pod = json!({
        "schedulerName": null,
        "terminationGracePeriodSeconds": 1,
        "volumes": [
            {"name": "config", "configMap": {"name": "app", "items": [{"key": "mode", "path": "mode"}]}},
            {"name": "gate", "emptyDir": {}},
        ],
        "containers": [{
            "name": "work", "image": "localhost/busybox:lab", "command": ["sh", "-c", script],
            "volumeMounts": [{"name": "config", "mountPath": "/config"}, {"name": "gate", "mountPath": "/gate"}],
        }],
    });
    merged(merged(Space::job_manifest(name, "{}"), &json!({"spec": {"template": {"spec": pod}}})), &yaml(patch))
}

fn start(space: &Space<'_>, name: &str, patch: &str) -> JobHandle {
    space.handle(space.api.post(&space.url("jobs"), &manifest(name, patch)).ok())
}

/// Waits until one of the pods that `selector` finds has printed something, and returns that pod and what it printed.
fn printed(space: &Space<'_>, selector: &str) -> (Value, String) {
    eventually("a container has printed", || {
        let pods = space
            .api
            .list(&format!("{}?labelSelector={selector}&fieldSelector=status.phase=Running", space.url("pods")));
        let pod = pods.into_iter().next()?;
        let log = space.api.get(&format!("{}/{}/log", space.url("pods"), pod["metadata"]["name"].as_str()?));
        Some((pod, log.as_str().filter(|log| !log.is_empty())?.trim().to_owned()))
    })
}

/// Lets a pod's container exit with success. The tests share the node's file system.
fn let_finish(pod: &Value) {
    let gate = format!(
        "/var/lib/kubelet/pods/{}/volumes/kubernetes.io~empty-dir/gate/open",
        pod["metadata"]["uid"].as_str().unwrap()
    );
    until("the gate opens", || fs::write(&gate, "").is_ok());
}
