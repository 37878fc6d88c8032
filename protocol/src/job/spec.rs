//! The JobGuard kind.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::guard::{FailurePolicy, GuardStatus, Mode, SourceKind};

/// Which Jobs to stamp, and the policy that each then carries for life.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "fencepost.dev",
    version = "v1alpha1",
    kind = "JobGuard",
    status = "GuardStatus",
    shortname = "jguard",
    category = "fencepost",
    doc = "A JobGuard stamps Jobs with a hash of their config, so that a completion counts only for that config.",
    printcolumn(name = "Mode", type_ = "string", json_path = ".spec.mode"),
    printcolumn(name = "Superseded", type_ = "string", json_path = ".spec.superseded.action"),
    printcolumn(name = "Repeat", type_ = "string", json_path = ".spec.runs.repeat"),
    printcolumn(name = "Approval", type_ = "string", json_path = ".spec.runs.approval"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.objectSelector) || has(self.namespaceSelector) || has(self.owner)",
    "message": JobGuardSpec::ONE_SELECTOR,
}]))]
pub struct JobGuardSpec {
    pub mode: Mode,
    /// Select Jobs with these labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object_selector: Option<LabelSelector>,
    /// Select Jobs in namespaces with these labels. kube-system and Fencepost's namespace are never selected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<OwnerKind>,
    /// Of several guards that select a Job, the highest priority wins, then the first name.
    #[serde(default)]
    pub priority: i32,
    #[serde(default)]
    pub failure_policy: FailurePolicy,
    #[serde(flatten)]
    pub policy: Policy,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<Task>,
}

impl JobGuardSpec {
    pub(crate) const ONE_SELECTOR: &str = "give at least one of objectSelector, namespaceSelector and owner";
}

/// Select Jobs that have an owner of this kind.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct OwnerKind {
    /// The owner's API group, without a version. The core group is "".
    #[serde(default)]
    #[schemars(length(max = 253))]
    pub group: String,
    /// The owner's kind, such as "CronJob".
    #[schemars(length(min = 1, max = 63))]
    pub kind: String,
}

// The part of a guard that is copied into each stamp. It is flattened, so a doc comment would leak into the CRD.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Policy {
    pub config: Config,
    pub superseded: Superseded,
    pub runs: Runs,
}

/// What counts as a Job's config, and how it reaches the pods.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Config {
    /// The kinds to hash. Secret needs Fencepost's opt-in access to Secrets.
    #[schemars(length(min = 1, max = 2), extend("x-kubernetes-list-type" = "set"))]
    pub kinds: Vec<SourceKind>,
    pub delivery: Delivery,
}

impl Default for Config {
    fn default() -> Self {
        Self { kinds: vec![SourceKind::ConfigMap], delivery: Delivery::Live }
    }
}

/// With Live, pods read the ConfigMaps that the Job names. With Pinned they read immutable copies of what was stamped,
/// which needs Fencepost's opt-in right to create ConfigMaps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Delivery {
    #[default]
    Live,
    Pinned,
}

/// What becomes of a Job whose config changed after it started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Superseded {
    pub action: SupersededAction,
    /// With Running, act at once instead of when the pods have ended. With Finished, also delete a Job that succeeded
    /// before its config changed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 2), extend("x-kubernetes-list-type" = "set"))]
    pub also_when: Vec<AlsoWhen>,
}

/// Report lets the Job complete and records it as Superseded. Fail (for Helm and Argo CD hooks) and Delete (where an
/// operator or GitOps makes a new Job) withhold its success, and then fail or delete it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum SupersededAction {
    #[default]
    Report,
    Fail,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum AlsoWhen {
    Running,
    Finished,
}

/// When a plan may run. With anything but the defaults, a Job is held until its record names it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Runs {
    pub repeat: Repeat,
    pub on_repeat: OnRepeat,
    pub approval: Approval,
}

impl Runs {
    pub(crate) fn needs_claim(self) -> bool {
        self != Self::default()
    }

    /// Whether a second attempt would break the promise.
    pub(crate) fn single_attempt(self) -> bool {
        self.repeat == Repeat::Never || self.approval == Approval::Manual
    }
}

/// Whether the plan that ran last may run again: Always, UntilSuccess or Never.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Repeat {
    #[default]
    Always,
    UntilSuccess,
    Never,
}

/// What becomes of a repeat that is not permitted. Skip finishes the Job without pods, with the recorded result. Deny
/// refuses it with 409 AlreadyExists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum OnRepeat {
    #[default]
    Skip,
    Deny,
}

/// With Manual, a Job is held until its record's spec.approvedPlanHash names its plan. One approval starts one Job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Approval {
    #[default]
    Automatic,
    Manual,
}

/// Which Jobs do the same piece of work, and so share a record. By default: Jobs of one name, one CronJob or one
/// generateName prefix. Must be stated once runs is not the default.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Task {
    pub by: TaskBy,
    /// For Labels: the keys whose values, joined by "-", name the task.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), inner(length(max = 317)))]
    pub labels: Vec<String>,
}

/// Jobs share a task if they have the same Name, the same Owner or the same values for some Labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TaskBy {
    Name,
    Owner,
    Labels,
}
