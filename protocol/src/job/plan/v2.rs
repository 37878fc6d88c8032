//! Version `v2` of the workload: the whole pod template, less what changes neither what runs nor what it can reach.
//!
//! Its hashes are stored, so nothing here may change. docs/hashes.md gives the format and its vectors.

use serde_json::{Value, json};

use super::v1::DEFAULTS;
use crate::{
    job::spec::PlanPaths,
    json,
    path::{Fix, Path, Sides},
};

const JOB_FIELDS: [&str; 3] = ["completionMode", "completions", "managedBy"];
const TEMPLATE_METADATA: [&str; 3] = ["annotations", "finalizers", "labels"];
const UNCOUNTED_POD_FIELDS: [&str; 7] = [
    "overhead",
    "preemptionPolicy",
    "priority",
    "priorityClassName",
    "resources",
    "tolerations",
    "topologySpreadConstraints",
];
const UNCOUNTED_CONTAINER_FIELDS: [&str; 2] = ["resizePolicy", "resources"];
const PROBES: [&str; 3] = ["livenessProbe", "readinessProbe", "startupProbe"];
/// Maps whose keys are the user's, so that a key may happen to be the name of a field.
const OPEN_MAPS: [&str; 6] = ["annotations", "labels", "matchLabels", "nodeSelector", "options", "volumeAttributes"];

/// Picks what counts of a Job as its author wrote it. The result has the Job's shape, or under `only` a member for each path.
pub(super) fn counted(job: &Value, paths: &PlanPaths) -> Value {
    // The guard's check has refused any path that does not parse.
    let parsed = |texts: &[String]| texts.iter().filter_map(|text| text.parse().ok()).collect::<Vec<Path>>();
    if !paths.only.is_empty() {
        let mut picked = serde_json::Map::new();
        for path in parsed(&paths.only) {
            path.walk(Sides { old: None, new: Some(job) }, |found| {
                if let Some(value) = found.value.new {
                    // Two items of a list may have one key, and both count.
                    let values = picked.entry(path.locate(found.entry)).or_insert_with(|| json!([]));
                    *values = json::items(values).iter().cloned().chain([tidied(value)]).collect();
                }
            });
        }
        return picked.into();
    }
    let mut workload = default_fields(job);
    for path in parsed(&paths.ignore) {
        let mut entries = Vec::new();
        path.walk(Sides { old: None, new: Some(&workload) }, |found| entries.push(found.entry.to_vec()));
        path.fix(Fix::Remove, entries, &Value::Null, &mut workload);
    }
    tidied(&workload)
}

fn default_fields(job: &Value) -> Value {
    let pick = |object: &Value, fields: &[&str]| -> Value {
        fields.iter().map(|field| (*field, object[field].clone())).collect()
    };
    let template = &job["spec"]["template"];
    let mut metadata = pick(&template["metadata"], &TEMPLATE_METADATA);
    let mut pod = template["spec"].clone();

    let mut read_paths = Vec::new();
    find_field_paths(&template["spec"], &mut read_paths);
    if let Some(labels) = metadata["labels"].as_object_mut().filter(|_| !read_paths.contains(&"metadata.labels")) {
        labels.retain(|key, _| read_paths.contains(&format!("metadata.labels['{key}']").as_str()));
    }
    for field in UNCOUNTED_POD_FIELDS {
        json::put(&mut pod, &[field], None);
    }
    for list in ["initContainers", "containers"] {
        for container in pod.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            let passive_probes: Vec<_> =
                PROBES.into_iter().filter(|probe| container[probe]["exec"].is_null()).collect();
            for field in UNCOUNTED_CONTAINER_FIELDS.into_iter().chain(passive_probes) {
                json::put(container, &[field], None);
            }
        }
    }
    let mut spec = pick(&job["spec"], &JOB_FIELDS);
    spec["template"] = json!({"metadata": metadata, "spec": pod});
    json!({"spec": spec})
}

/// Collects what the pod reads of itself through the downward API, in variables and in volumes.
fn find_field_paths<'a>(value: &'a Value, paths: &mut Vec<&'a str>) {
    paths.extend(value["fieldRef"]["fieldPath"].as_str());
    let children = json::items(value).iter().chain(value.as_object().into_iter().flat_map(serde_json::Map::values));
    for child in children {
        find_field_paths(child, paths);
    }
}

/// Drops what means the same whether or not it is written out.
fn tidied(value: &Value) -> Value {
    let Some(fields) = value.as_object() else {
        return value.as_array().map_or_else(|| value.clone(), |items| items.iter().map(tidied).collect());
    };
    let kept = fields.iter().filter_map(|(field, value)| {
        let value = if OPEN_MAPS.contains(&field.as_str()) { value.clone() } else { tidied(value) };
        let is_default = DEFAULTS.iter().any(|(name, default)| name == field && json::text(&value) == *default);
        let is_empty = value.is_null() || value == json!({}) || value == json!([]);
        // An empty `emptyDir` says what kind a volume is, and an empty label selector selects everything.
        let means_something = value.is_object()
            && ["emptyDir", "labelSelector", "namespaceSelector", "selector"].contains(&field.as_str());
        (!is_default && (!is_empty || means_something)).then(|| (field.clone(), value))
    });
    kept.collect()
}
