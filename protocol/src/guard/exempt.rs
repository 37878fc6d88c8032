//! The writers whom a guard leaves alone.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
