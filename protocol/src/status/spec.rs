//! The StatusGuard kind. Each rule's own fields are with its code, in `rules`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rules::RuleSpec;
use crate::guard::{Exempt, FailurePolicy, GuardStatus, Mode, Target};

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
    printcolumn(name = "Rules", type_ = "string", json_path = ".status.rulesInForce"),
    printcolumn(name = "Violations", type_ = "integer", json_path = ".status.violations"),
    printcolumn(name = "Last", type_ = "date", json_path = ".status.lastViolation"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "in the CRD, a comment on a field would replace the description of its type")]
pub struct StatusGuardSpec {
    pub target: Target,
    pub mode: Mode,
    /// With mode: Warn, enforce in those of the selected namespaces that have these labels, and go on warning in the rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enforce_in: Option<LabelSelector>,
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

/// How a refusal is answered. Conflict (409) makes a client read again and retry. Forbidden (403) is the default for a
/// rule on a path outside /status, because some deployment tools answer a 409 by deleting the object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "a comment on a variant would turn the CRD's `enum` into a `oneOf`")]
pub enum DenyAs {
    Conflict,
    Forbidden,
}
