//! The rights that only some guards need.

use crate::guard::Target;

/// A cluster-wide right that the admin must choose to give to Fencepost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OptIn {
    /// The RBAC verb.
    pub verb: &'static str,
    /// The resource that the verb is for.
    pub target: Target,
    /// A sentence that tells the admin how to give the right.
    pub fix: String,
    /// Whether only the webhook uses the right. The controller needs any other too.
    pub is_for_webhook: bool,
    /// Whether a guard gets no first entries without the right, because they could only fail writes.
    pub before_registration: bool,
}
