//! The JobGuard kind.

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::LabelSelector, jiff::SignedDuration};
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
    printcolumn(name = "Violations", type_ = "integer", json_path = ".status.violations"),
    printcolumn(name = "Last", type_ = "date", json_path = ".status.lastViolation"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.objectSelector) || has(self.namespaceSelector) || has(self.owner)",
    "message": JobGuardSpec::ONE_SELECTOR,
}]))]
#[allow(missing_docs, reason = "a field without a comment has that of its type in the CRD")]
pub struct JobGuardSpec {
    pub mode: Mode,
    /// With mode: Warn, enforce in those of the selected namespaces that have these labels, and go on warning in the rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enforce_in: Option<LabelSelector>,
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

// This is the part of a guard that is copied into each stamp.
#[allow(missing_docs, reason = "it is flattened, so a doc comment would become that of the spec in the CRD")]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Policy {
    pub config: Config,
    #[serde(skip_serializing_if = "is_default")]
    pub plan: PlanPaths,
    pub superseded: Superseded,
    pub runs: Runs,
    #[serde(skip_serializing_if = "is_default")]
    pub hold: Hold,
}

/// A field that was added after the first release is left out at its default, so that old stamps stay as they are.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// What counts as a Job's config, and how it reaches the pods.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Config {
    /// The kinds to hash. Secret needs Fencepost's opt-in access to Secrets.
    #[schemars(length(min = 1, max = 2), extend("x-kubernetes-list-type" = "set"))]
    pub kinds: Vec<SourceKind>,
    /// Live (the default) or Pinned. With Pinned, pods read immutable copies of what was stamped, which needs Fencepost's
    /// opt-in right to create ConfigMaps.
    pub delivery: Delivery,
    /// Leave these out of the config: configmaps/PATTERN, secrets/PATTERN or volumes/PATTERN, each with an optional
    /// /KEY. A * stands for any text.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 520)))]
    pub ignore: Vec<String>,
    /// Count nothing but these as config. They are written as in ignore, and only one of the two may be given.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 520)))]
    pub only: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self { kinds: vec![SourceKind::ConfigMap], delivery: Delivery::Live, ignore: Vec::new(), only: Vec::new() }
    }
}

/// With Live, pods read the ConfigMaps that the Job names. With Pinned they read immutable copies of what was stamped,
/// which needs Fencepost's opt-in right to create ConfigMaps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "a comment on a variant would turn the CRD's enum into a oneOf")]
pub enum Delivery {
    #[default]
    Live,
    Pinned,
}

/// Which parts of a Job make it another plan. By default, its whole pod template does, apart from how it is scheduled.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PlanPaths {
    /// Leave these out of the plan. Each is a path into the Job, such as /spec/template/metadata/annotations/rollme.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 1024)))]
    pub ignore: Vec<String>,
    /// Count nothing but these paths, such as /metadata/labels/schema. Config then counts only if config.only names it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 1024)))]
    pub only: Vec<String>,
}

/// How long a Job may be held.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Hold {
    /// A Job that has waited this long, such as 30m, fails with the reason HeldTooLong. Its plan is not consumed. By
    /// default there is no limit.
    #[serde(skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 32))]
    pub timeout: String,
}

impl Hold {
    /// `None` if there is no timeout, or it is no positive duration.
    pub(crate) fn duration(&self) -> Option<SignedDuration> {
        self.timeout.parse().ok().filter(SignedDuration::is_positive)
    }
}

/// What becomes of a Job whose config changed after it started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[allow(missing_docs, reason = "a field without a comment has that of its type in the CRD")]
pub struct Superseded {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<SupersededAction>,
    /// With Running, act at once instead of when the pods have ended. With Finished, also delete a Job that succeeded
    /// before its config changed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 2), extend("x-kubernetes-list-type" = "set"))]
    pub also_when: Vec<AlsoWhen>,
}

impl Superseded {
    /// The action under `Enforce`.
    pub fn action(&self) -> SupersededAction {
        self.action.unwrap_or_default()
    }
}

/// Fail, the default, and Delete (where an operator or GitOps makes a new Job) withhold the Job's success, and then fail or
/// delete it. Report lets the Job complete, and only records it as Superseded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "a comment on a variant would turn the CRD's enum into a oneOf")]
pub enum SupersededAction {
    Report,
    #[default]
    Fail,
    Delete,
}

/// A further moment at which to act on a superseded Job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "a comment on a variant would turn the CRD's enum into a oneOf")]
pub enum AlsoWhen {
    Running,
    Finished,
}

/// When a plan may run. With anything but the defaults, a Job is held until its record names it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[allow(missing_docs, reason = "a field without a comment has that of its type in the CRD")]
pub struct Runs {
    pub repeat: Repeat,
    pub on_repeat: OnRepeat,
    pub approval: Approval,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when_unsure: Option<WhenUnsure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remember: Option<Remember>,
    #[serde(skip_serializing_if = "is_default")]
    pub when_busy: WhenBusy,
}

impl Runs {
    /// Whether a Job is held until its record names it.
    pub fn needs_claim(self) -> bool {
        let remember = self.remember.filter(|remember| *remember == Remember::All);
        Self { when_unsure: None, remember, ..self } != Self::default()
    }

    /// Whether a second attempt would break the promise.
    pub fn single_attempt(self) -> bool {
        self.repeat == Repeat::Never || self.approval == Approval::Manual
    }
}

/// Whether the plan that ran last may run again: Always, UntilSuccess or Never.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "a comment on a variant would turn the CRD's enum into a oneOf")]
pub enum Repeat {
    #[default]
    Always,
    UntilSuccess,
    Never,
}

/// What becomes of a repeat that is not permitted. Skip finishes the Job without pods, with the recorded result. Deny
/// refuses it with 409 AlreadyExists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "a comment on a variant would turn the CRD's enum into a oneOf")]
pub enum OnRepeat {
    #[default]
    Skip,
    Deny,
}

/// With Manual, a Job is held until its record's spec.approvedPlanHash names its plan. One approval starts one Job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "a comment on a variant would turn the CRD's enum into a oneOf")]
pub enum Approval {
    #[default]
    Automatic,
    Manual,
}

/// What becomes of a Job under UntilSuccess that may or may not repeat finished work, as when its Secret is not hashed or
/// its Helm release may have been installed afresh. Run, the default, runs it. Skip skips it with a warning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "a comment on a variant would turn the CRD's enum into a oneOf")]
pub enum WhenUnsure {
    Skip,
    Run,
}

/// Which plans count as already run: the Last one, or All of the last 100, so that A, B, A runs A once. If this is not
/// stated, an earlier plan that returns runs under UntilSuccess, and waits for an admin under Never.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "a comment on a variant would turn the CRD's enum into a oneOf")]
pub enum Remember {
    Last,
    All,
}

/// What a Job does while another of its task runs. With Wait, the default, it waits its turn. With Replace it fails the
/// other Job, and then waits for its pods to end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "a comment on a variant would turn the CRD's enum into a oneOf")]
pub enum WhenBusy {
    #[default]
    Wait,
    Replace,
}

/// Which Jobs do the same piece of work, and so share a record. By default: Jobs of one name, one CronJob or one
/// generateName prefix. Must be stated once runs is not the default.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "a field without a comment has that of its type in the CRD")]
pub struct Task {
    pub by: TaskBy,
    /// For Labels: the keys whose values, joined by "-", name the task.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), inner(length(max = 317)))]
    pub labels: Vec<String>,
}

/// Jobs share a task if they have the same Name, the same Owner or the same values for some Labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "a comment on a variant would turn the CRD's enum into a oneOf")]
pub enum TaskBy {
    Name,
    Owner,
    Labels,
}
