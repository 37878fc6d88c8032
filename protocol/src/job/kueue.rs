//! What Fencepost must know about Kueue.
//!
//! Kueue ignores a Job without its queue label, and otherwise reserves quota for it even while it is held. So a held Job
//! goes without that label, and gets it back, suspended, when it is released.

use std::collections::BTreeSet;

use serde_json::Value;

pub(crate) const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
/// Kueue's webhook puts a Job without the label into the queue of this name, if the namespace has one.
pub(crate) const DEFAULT_QUEUE: &str = "default";
/// Kueue refuses a Job that has one of these annotations and `parallelism: 0`.
const SIZING_ANNOTATIONS: [&str; 2] =
    ["kueue.x-k8s.io/job-completions-equal-parallelism", "kueue.x-k8s.io/job-min-parallelism"];
/// The keys and gates that Kueue and its admission checks add to a pod template start with one of these.
const PREFIXES: [&str; 3] = ["kueue.x-k8s.io/", "autoscaling.x-k8s.io/", "cluster-autoscaler.kubernetes.io/"];

pub(crate) fn needs_parallelism(metadata: &Value) -> bool {
    SIZING_ANNOTATIONS.iter().any(|key| metadata["annotations"][key].is_string())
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
