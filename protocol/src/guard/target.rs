//! The resource that a guard is for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
