//! The StatusGuard kind. Each rule's own fields are with its code, in `status/rules`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FailurePolicy, GuardStatus, Mode};
use crate::status::rules::{claim, fence, freeze, generation, leader, monotonic, quiet, require, transitions};

/// The resource to guard, and the rules that its updates must follow.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "fencepost.dev",
    version = "v1alpha1",
    kind = "StatusGuard",
    status = "GuardStatus",
    shortname = "sguard",
    category = "fencepost",
    doc = "A StatusGuard makes the API server refuse or repair stale writes to one resource.",
    printcolumn(name = "Group", type_ = "string", json_path = ".spec.target.group"),
    printcolumn(name = "Resource", type_ = "string", json_path = ".spec.target.resource"),
    printcolumn(name = "Mode", type_ = "string", json_path = ".spec.mode"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct StatusGuardSpec {
    pub target: Target,
    pub mode: Mode,
    /// Guard only objects in namespaces with these labels. kube-system and Fencepost's namespace are never guarded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,
    /// Guard only objects with these labels, before or after the write.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object_selector: Option<LabelSelector>,
    #[serde(default)]
    pub failure_policy: FailurePolicy,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deny_as: Option<DenyAs>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exempt: Option<Exempt>,
    /// Repairs run first, in this order, and the other rules judge the result.
    #[schemars(
        length(min = 1, max = 64),
        extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"])
    )]
    pub rules: Vec<RuleSpec>,
}

/// The resource to guard, as `kubectl api-resources` lists it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Target {
    /// The API group, without a version. The core group is "".
    #[serde(default)]
    #[schemars(length(max = 253))]
    pub group: String,
    /// The plural name in lower case, such as "backups".
    #[schemars(length(max = 253))]
    pub resource: String,
    /// The versions that the paths are written for. By default, each served version that can hold them. A write through
    /// any other version is converted to one of these before it is judged.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(max = 63)))]
    pub versions: Vec<String>,
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let dot = if self.group.is_empty() { "" } else { "." };
        write!(f, "{}{dot}{}", self.resource, self.group)
    }
}

/// How a refusal is answered. Conflict (409) makes a client read again and retry. Forbidden (403) is the default for a
/// rule on a path outside /status, because some deployment tools answer a 409 by deleting the object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DenyAs {
    Conflict,
    Forbidden,
}

/// Writers whom no rule applies to. Their writes go on while the webhook is down.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Exempt {
    /// User names, such as system:serviceaccount:velero:velero.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 512)))]
    pub users: Vec<String>,
    /// Group names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 512)))]
    pub groups: Vec<String>,
}

/// One rule: a name, exactly one check, and optionally when it applies and what to do about a violation.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.fence), has(self.generation), has(self.monotonic), has(self.transitions), has(self.freeze), \
             has(self.require), has(self.quiet), has(self.claim), has(self.leader)].exists_one(given, given)",
    "message": RuleSpec::ONE_CHECK,
}]))]
pub struct RuleSpec {
    /// Names the rule in refusals, Events and metrics.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// The rule applies only if all of these hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub when: Vec<PredicateSpec>,
    /// The rule does not apply if any of these holds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub unless: Vec<PredicateSpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<Action>,

    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) fence: Option<fence::Fence>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) generation: Option<generation::Generation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) monotonic: Option<monotonic::Monotonic>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) transitions: Option<transitions::Transitions>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) freeze: Option<freeze::Freeze>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) require: Option<require::Require>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) quiet: Option<quiet::Quiet>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) claim: Option<claim::Claim>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) leader: Option<leader::Leader>,
}

impl RuleSpec {
    /// Whether judging it always takes a live read.
    pub fn needs_lease(&self) -> bool {
        self.leader.is_some()
    }

    pub(crate) const ONE_CHECK: &str = "give exactly one of fence, generation, monotonic, transitions, freeze, require, \
                                        quiet, claim and leader; for one without fields, write `fence: {}`";
}

/// What to do about a violation. Deny refuses the write. Drop discards its whole status change, and Repair restores or
/// removes just the offending value; both answer success with a warning. Warn only warns. The default is Deny, or
/// Repair for quiet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Action {
    Deny,
    Drop,
    Repair,
    Warn,
}

/// A test of the writer (users or groups) or of the object (path and operator).
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.users), has(self.groups), has(self.path)].exists_one(given, given)",
    "message": PredicateSpec::ONE_SUBJECT,
}]))]
pub struct PredicateSpec {
    /// Holds if the writer has one of these user names.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), inner(length(max = 512)))]
    pub users: Option<Vec<String>>,
    /// Holds if the writer is in one of these groups.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), inner(length(max = 512)))]
    pub groups: Option<Vec<String>>,
    /// The value to test. Where it starts with the rule's wildcards it means the same entry; with further wildcards the
    /// predicate holds if any match does.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator: Option<Operator>,
    /// For In and NotIn. Always strings: numbers and booleans compare by their JSON text, so quote "true" and "3".
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 256)))]
    pub values: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub of: Option<Side>,
}

impl PredicateSpec {
    pub(crate) const ONE_SUBJECT: &str = "give exactly one of users, groups and path";
}

/// In, NotIn, Exists and DoesNotExist work as in a label selector. Changed, Unchanged and Increased compare the new
/// value with the stored one. Behind holds if the stored value is lower than metadata.generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Changed,
    Unchanged,
    Increased,
    Behind,
}

/// Which object In, NotIn, Exists and DoesNotExist look at: the New one (the default) or the Old, stored one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Side {
    New,
    Old,
}
