//! The owner of a Job.

use serde_json::Value;

use crate::json;

/// The object that owns a Job, and so its record too.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Owner {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
}

impl Owner {
    /// The controlling owner, or else the first.
    pub fn of(metadata: &Value) -> Option<Self> {
        let owners = json::items(&metadata["ownerReferences"]);
        let owner = owners.iter().find(|owner| owner["controller"] == true).or(owners.first())?;
        serde::Deserialize::deserialize(owner).ok()
    }
}
