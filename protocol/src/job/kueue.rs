//! What Fencepost must know about Kueue.
//!
//! A held Job keeps its queue label, because Kueue's webhook must see that to give a MultiKueue Job its `managedBy`. An
//! admission gate keeps Kueue 0.19 and later from admitting it. An older Kueue admits it, but at `parallelism: 0` it takes
//! no quota and starts no pod, in this cluster or in another.
//!
//! Kueue refuses `parallelism: 0` on some Jobs. Those are held by `suspend`, and go without the label until their release.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::json;

pub(crate) const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
/// Kueue's webhook puts a Job without the label into the queue of this name, if the namespace has one.
pub(crate) const DEFAULT_QUEUE: &str = "default";
/// Kueue refuses a Job that has one of these annotations and `parallelism: 0`.
const SIZING_ANNOTATIONS: [&str; 2] =
    ["kueue.x-k8s.io/job-completions-equal-parallelism", "kueue.x-k8s.io/job-min-parallelism"];
/// It does the same if the pod template has one of these.
const SLICE_ANNOTATIONS: [&str; 2] =
    ["kueue.x-k8s.io/podset-slice-size", "kueue.x-k8s.io/podset-slice-required-topology-constraints"];
/// Kueue admits no Job while this annotation lists a gate. It lets a gate be added only when the Job is created.
const GATES: &str = "kueue.x-k8s.io/admission-gated-by";
const OWN_GATE: &str = "fencepost.dev/hold";
/// The keys and gates that Kueue and its admission checks add to a pod template start with one of these.
const PREFIXES: [&str; 3] = ["kueue.x-k8s.io/", "autoscaling.x-k8s.io/", "cluster-autoscaler.kubernetes.io/"];

pub(crate) fn needs_parallelism(metadata: &Value, spec: &Value) -> bool {
    SIZING_ANNOTATIONS.iter().any(|key| metadata["annotations"][key].is_string())
        || SLICE_ANNOTATIONS.iter().any(|key| spec["template"]["metadata"]["annotations"][key].is_string())
}

fn gates(metadata: &Value) -> impl Iterator<Item = &str> {
    metadata["annotations"][GATES]
        .as_str()
        .unwrap_or_default()
        .split(',')
        .map(str::trim)
        .filter(|gate| !gate.is_empty())
}

pub(crate) fn has_gate(metadata: &Value) -> bool {
    gates(metadata).any(|gate| gate == OWN_GATE)
}

/// Adds or removes Fencepost's admission gate, and leaves those of others.
pub(crate) fn set_gate(job: &mut Value, wanted: bool) {
    if has_gate(&job["metadata"]) != wanted {
        let others = gates(&job["metadata"]).filter(|gate| *gate != OWN_GATE);
        let list = others.chain(wanted.then_some(OWN_GATE)).collect::<Vec<_>>().join(",");
        json::put(job, &["metadata", "annotations", GATES], (!list.is_empty()).then(|| list.into()));
    }
}

/// Says how an admin lets Kueue admit a Job that has the gate.
pub(crate) fn how_to_remove_gate() -> String {
    format!("remove {OWN_GATE} from its annotation {GATES}")
}

/// Removes what Kueue adds to a pod template when it admits the Job, apart from tolerations.
///
/// A flavor's node labels look like any others, so `own_node_selector` has the keys that the Job had before it was queued.
pub(crate) fn remove_additions(template: &mut Value, own_node_selector: Option<&BTreeSet<String>>) {
    let is_added = |key: &str| PREFIXES.iter().any(|prefix| key.starts_with(prefix));
    for map in ["/metadata/annotations", "/metadata/labels"] {
        if let Some(map) = template.pointer_mut(map).and_then(Value::as_object_mut) {
            map.retain(|key, _| !is_added(key));
        }
    }
    if let Some(gates) = template.pointer_mut("/spec/schedulingGates").and_then(Value::as_array_mut) {
        gates.retain(|gate| !gate["name"].as_str().is_some_and(is_added));
    }
    if let Some((selector, own)) =
        template.pointer_mut("/spec/nodeSelector").and_then(Value::as_object_mut).zip(own_node_selector)
    {
        selector.retain(|key, _| own.contains(key));
    }
}

pub(crate) fn node_selector_keys(spec: &Value) -> BTreeSet<String> {
    spec["template"]["spec"]["nodeSelector"].as_object().into_iter().flat_map(serde_json::Map::keys).cloned().collect()
}
