//! The ChildGuard kind.
#![expect(missing_docs, reason = "in the CRD, a comment on a field would replace the description of its type")]

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::guard::{Action, Exempt, FailurePolicy, GuardStatus, Mode, Target, predicate::operator::Operator};

/// The children to guard, their owner, and the rules that an operator's writes must follow.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "fencepost.dev",
    version = "v1alpha1",
    kind = "ChildGuard",
    status = "GuardStatus",
    shortname = "cguard",
    category = "fencepost",
    doc = "A ChildGuard makes the API server refuse an operator's stale creates, updates and deletes, by the live owner.",
    printcolumn(name = "Resource", type_ = "string", json_path = ".spec.target.resource"),
    printcolumn(name = "Owner", type_ = "string", json_path = ".spec.owner.resource"),
    printcolumn(name = "Mode", type_ = "string", json_path = ".spec.mode"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Rules", type_ = "string", json_path = ".status.rulesInForce"),
    printcolumn(name = "Violations", type_ = "integer", json_path = ".status.violations"),
    printcolumn(name = "Last", type_ = "date", json_path = ".status.lastViolation"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct ChildGuardSpec {
    pub target: Target,
    pub(crate) owner: Owner,
    // The schema leaves this optional, so that a guard without it is told the fix and not only the field.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) writers: Option<Writers>,
    pub mode: Mode,
    /// With mode: Warn, enforce in those of the selected namespaces that have these labels, and go on warning in the rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enforce_in: Option<LabelSelector>,
    /// Guard only children in namespaces with these labels. kube-system and Fencepost's namespace are never guarded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,
    /// Guard only children with these labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object_selector: Option<LabelSelector>,
    #[serde(default)]
    pub failure_policy: FailurePolicy,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exempt: Option<Exempt>,
    /// The rules. Only forbid can judge an update.
    #[schemars(
        length(min = 1, max = 64),
        extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"])
    )]
    pub(crate) rules: Vec<ChildRule>,
}

/// The resource that owns the children, and how a child names its owner. A child that names none is not judged.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Owner {
    /// The API group, without a version. The core group is "".
    #[serde(default)]
    #[schemars(length(max = 253))]
    pub(super) group: String,
    /// The plural name in lower case, such as "databases".
    #[schemars(length(max = 253))]
    pub(super) resource: String,
    /// The version that the owner is read in. By default, the first served one that can hold the rules' paths.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub(super) version: Option<String>,
    /// The child's label whose value is the owner's name. Without it, the child's ownerReference of this kind names it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 317))]
    pub(super) label: Option<String>,
    /// The owner's name, for children that do not hold it. Every child that the selectors choose then has this owner.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub(super) name: Option<String>,
}

/// Whose writes are judged. It is required. Nobody else's leave the API server.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Writers {
    /// User names, such as system:serviceaccount:databases:operator.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 512)))]
    pub(super) users: Vec<String>,
    /// Group names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 512)))]
    pub(super) groups: Vec<String>,
}

/// One rule: a name, exactly one check, and optionally when it applies.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.keep), has(self.needsOwner), has(self.forbid), has(self.unique)].exists_one(given, given)",
    "message": ChildRule::ONE_CHECK,
}]))]
pub(crate) struct ChildRule {
    /// Names the rule in refusals, Events and metrics.
    #[schemars(length(min = 1, max = 63))]
    pub(super) name: String,
    /// The rule applies only if all of these hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub(super) when: Vec<ChildPredicate>,
    /// The rule does not apply if any of these holds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub(super) unless: Vec<ChildPredicate>,
    /// Deny (the default) refuses the write, and Warn only warns. Drop and Repair are for a StatusGuard.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) action: Option<Action>,

    /// Violated by a delete, while the owner exists and is not being deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) keep: Option<Empty>,
    /// Violated by a create, if the owner is gone, has another UID than the child's ownerReference, or is being deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) needs_owner: Option<Empty>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) forbid: Option<Forbid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) unique: Option<Unique>,
}

impl ChildRule {
    pub(super) const ONE_CHECK: &str =
        "give exactly one of keep, needsOwner, forbid and unique; for one without fields, write `keep: {}`";
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub(super) struct Empty {}

/// Violated by any create, or any update, for which the predicates hold.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(super) struct Forbid {
    /// Create, which is the default, Update or both. An update counts only if it changes what the rule reads in the child.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 2), extend("x-kubernetes-list-type" = "set"))]
    pub(super) operations: Vec<Forbidden>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(super) enum Forbidden {
    Create,
    Update,
}

/// Violated by the create of a second child with the same owner and values. Under Enforce, generateName becomes a name
/// that follows from them, so the API server lets exactly one such create through.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(super) struct Unique {
    /// The values that tell an owner's children apart, as JSON Pointers such as /metadata/labels/step. A child that lacks
    /// one is not judged. With none, an owner has one child.
    #[serde(default)]
    #[schemars(length(max = 16), inner(length(max = 1024)))]
    pub(super) by: Vec<String>,
}

/// A test of the writer (users or groups), or of the child or its owner (path and operator).
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ChildPredicate {
    /// Holds if the writer has one of these user names.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), inner(length(max = 512)))]
    pub(super) users: Option<Vec<String>>,
    /// Holds if the writer is in one of these groups.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), inner(length(max = 512)))]
    pub(super) groups: Option<Vec<String>>,
    /// The value to test, as a JSON Pointer. A last token @ordinal is the number that ends a string.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub(super) path: Option<String>,
    /// In, NotIn, Exists and DoesNotExist work as in a label selector. Equals, NotEquals, LessThan and GreaterThan
    /// compare the value with the one at valueFrom. Changed, Unchanged and Increased are for a rule that forbids an Update.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) operator: Option<Operator>,
    /// For In and NotIn. Always strings: numbers and booleans compare by their JSON text, so quote "true" and "3".
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 256)))]
    pub(super) values: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) of: Option<Of>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) value_from: Option<ChildValueFrom>,
}

/// What Equals, NotEquals, LessThan and GreaterThan compare the value with. If either is missing, only NotEquals holds.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(super) struct ChildValueFrom {
    /// The other value, as a JSON Pointer. Its wildcards stand for those of the tested path, in order.
    #[schemars(length(max = 1024))]
    pub(super) path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) of: Option<Of>,
}

/// Which object the path is read in: the Child (the default), its live Owner or, in an update, the Old, stored child.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(super) enum Of {
    Child,
    Owner,
    Old,
}
