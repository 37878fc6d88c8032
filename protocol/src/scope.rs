//! What a write can change, by the endpoint that it came through.

use serde_json::Value;

use crate::json;

/// The part of `metadata` that the API server keeps for itself, whatever a client sends.
pub(crate) const SERVER_METADATA: [&str; 7] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "uid",
];

/// The endpoint that a write came through, which decides what it can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteScope {
    /// The main resource of a kind without a status subresource. The write can change everything.
    Whole,
    /// The main resource of a kind with a status subresource. The write can change all but the status.
    Main,
    /// A custom resource's `/status`. The write can change only the status.
    CustomStatus,
    /// A built-in kind's `/status`. The write can change the status and the metadata.
    BuiltInStatus,
}

impl WriteScope {
    /// Whether a write of this scope can change the top-level `field`.
    pub(crate) fn can_change(self, field: &str) -> bool {
        match self {
            Self::Whole => true,
            Self::Main => field != "status",
            Self::CustomStatus => field == "status",
            Self::BuiltInStatus => field == "status" || field == "metadata",
        }
    }

    /// The scope of the write that most likely turned `old` into `new`. Pass `None` if it is not known whether the kind
    /// has a status subresource.
    pub fn between(old: &Value, new: &Value, has_status_subresource: Option<bool>) -> Self {
        let differs = |field: &str| !json::same(old.get(field), new.get(field));
        let mut fields = [old, new].into_iter().filter_map(Value::as_object).flat_map(serde_json::Map::keys);
        let changes_other_fields = fields.any(|field| field != "status" && field != "metadata" && differs(field));
        match has_status_subresource {
            Some(false) => Self::Whole,
            // With the subresource, no single write changes both the status and another field. Judge both changes.
            _ if changes_other_fields && (has_status_subresource.is_none() || differs("status")) => Self::Whole,
            _ if differs("status") => Self::BuiltInStatus,
            _ => Self::Main,
        }
    }

    /// Makes `to` agree with `from` in every field that a write of this scope cannot change.
    pub(crate) fn copy_unwritable_fields(self, from: &Value, to: &mut Value) {
        if let (Some(from), Some(to)) = (from.as_object(), to.as_object_mut()) {
            to.retain(|field, _| self.can_change(field));
            to.extend(
                from.iter()
                    .filter(|(field, _)| !self.can_change(field))
                    .map(|(field, value)| (field.clone(), value.clone())),
            );
        }
        if self.can_change("metadata") {
            for field in SERVER_METADATA {
                json::put(to, &["metadata", field], from["metadata"].get(field).cloned());
            }
        }
    }
}
