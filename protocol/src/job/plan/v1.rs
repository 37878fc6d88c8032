//! Version `v1` of the workload hash. Jobs are compared by it with what ran, or was approved, before `v2`.
//!
//! Every field that counts is listed, at every depth, so a field that a later Kubernetes fills in by default changes
//! no stored hash. The lists belong to hash version `v1` and may not change.
//!
//! A Job whose plan [is `v1`](Plan::is_v1) was stamped by an earlier release. It is held by `suspend`, as it was then,
//! and its hash counts the node labels that Kueue adds for a flavor.

use std::{collections::BTreeSet, sync::LazyLock};

use serde_json::{Map, Value};

use super::{Plan, digest::Version};
use crate::json;

const JOB_FIELDS: [&str; 2] = ["completions", "managedBy"];
const POD_FIELDS: [&str; 10] = [
    "affinity",
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "hostUsers",
    "nodeName",
    "nodeSelector",
    "securityContext",
    "serviceAccountName",
    "volumes",
];
const CONTAINER_FIELDS: [&str; 9] =
    ["args", "command", "env", "envFrom", "image", "securityContext", "volumeDevices", "volumeMounts", "workingDir"];
/// The names of all fields that Kubernetes 1.34 has below those.
static NESTED_FIELDS: LazyLock<BTreeSet<&str>> =
    LazyLock::new(|| include_str!("v1_fields.txt").split_whitespace().collect());
/// Maps whose keys are the user's.
const OPEN_MAPS: [&str; 8] =
    ["annotations", "labels", "limits", "matchLabels", "nodeSelector", "options", "requests", "volumeAttributes"];
/// Defaults that a feature gate decides whether to write out.
pub(super) const DEFAULTS: [(&str, &str); 4] = [
    ("procMount", "Default"),
    ("recursiveReadOnly", "Disabled"),
    ("supplementalGroupsPolicy", "Merge"),
    ("hostUsers", "true"),
];

impl Plan {
    /// Whether the plan has no hash but `v1`.
    pub(crate) fn is_v1(&self) -> bool {
        self.version() == Some(Version::V1)
    }

    /// Compares the `v1` hashes that two `v2` plans carry. `None` if either has none.
    pub(crate) fn agrees_by_v1(&self, other: &Self) -> Option<bool> {
        let both_have_one = !self.workload_hash_v1.is_empty() && !other.workload_hash_v1.is_empty();
        both_have_one.then(|| self.workload_hash_v1 == other.workload_hash_v1)
    }

    fn workload_hash_by(&self, version: Version) -> Option<&str> {
        [&self.workload_hash, &self.workload_hash_v1]
            .into_iter()
            .find(|hash| Version::of(hash) == Some(version))
            .map(String::as_str)
    }

    /// Whether `hash` names this plan, by either version.
    pub(crate) fn has_hash(&self, hash: &str) -> bool {
        let by = |version: Version| Some(version.hash("plan", [&self.config_hash, self.workload_hash_by(version)?]));
        hash == self.plan_hash || Version::of(hash).and_then(by).is_some_and(|own| own == hash)
    }

    /// Compares two workloads by the latest version that both have. `None` if they have none in common.
    pub(crate) fn has_workload_of(&self, other: &Self) -> Option<bool> {
        let compare = |version| Some(self.workload_hash_by(version)? == other.workload_hash_by(version)?);
        compare(Version::V2).or_else(|| compare(Version::V1))
    }
}

pub(crate) fn hash(spec: &Value) -> String {
    Version::V1.hash("workload", [json::text(&of(spec).into()).as_bytes()])
}

fn of(spec: &Value) -> Map<String, Value> {
    let pod = &spec["template"]["spec"];
    let mut workload = pick(spec, |field| JOB_FIELDS.contains(&field));
    workload.extend(pick(pod, |field| POD_FIELDS.contains(&field)));
    for list in ["initContainers", "containers"] {
        let containers =
            json::items(&pod[list]).iter().map(|container| pick(container, |field| CONTAINER_FIELDS.contains(&field)));
        workload.insert(list.to_owned(), containers.collect());
    }
    workload
}

fn pick(object: &Value, listed: impl Fn(&str) -> bool) -> Map<String, Value> {
    let fields = object.as_object().into_iter().flatten().filter(|(field, value)| {
        listed(field) && !DEFAULTS.iter().any(|(name, default)| name == field && json::text(value) == *default)
    });
    let kept = fields.map(|(field, value)| {
        (field.clone(), if OPEN_MAPS.contains(&field.as_str()) { value.clone() } else { nested(value) })
    });
    // An empty security context is the same as none, but a volume is told from the others by an empty `emptyDir`.
    let empty =
        |value: &Value| value.as_object().is_some_and(Map::is_empty) || value.as_array().is_some_and(Vec::is_empty);
    kept.filter(|(field, value)| !empty(value) || field == "emptyDir" || field.ends_with("Selector")).collect()
}

fn nested(value: &Value) -> Value {
    match value {
        Value::Object(_) => pick(value, |field| NESTED_FIELDS.contains(field)).into(),
        Value::Array(items) => items.iter().map(nested).collect(),
        scalar => scalar.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::yaml;

    fn with(pod: &str, container: &str) -> String {
        hash(&yaml(&format!("template: {{spec: {{containers: [{{image: a, {container}}}], {pod}}}}}")))
    }

    #[test]
    fn what_runs_and_where_counts() {
        let hashes = [
            with("", ""),
            with("nodeName: a", ""),
            with("nodeSelector: {disk: a}", ""),
            with("nodeSelector: {disk: b}", ""),
            with("serviceAccountName: a", ""),
            with("hostPID: true", ""),
            with("volumes: [{name: a, hostPath: {path: /a}}]", ""),
            with("volumes: [{name: a, hostPath: {path: /b}}]", ""),
            with("initContainers: [{image: a}]", ""),
            with("", "args: [a]"),
            with("", "command: [a]"),
            with("", "env: [{name: A, value: a}]"),
            with("", "securityContext: {allowPrivilegeEscalation: false}"),
        ];
        assert_eq!(hashes.iter().collect::<BTreeSet<_>>().len(), hashes.len());
    }

    #[test]
    fn a_new_default_at_any_depth_does_not() {
        let new = with(
            "future: 1, securityContext: {future: 1}, hostUsers: true",
            "future: 1, securityContext: {procMount: Default}",
        );
        assert_eq!(new, with("", "imagePullPolicy: Always, resources: {limits: {cpu: 1}}"));
    }
}
