//! The owner of a Job.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::Value;

use crate::json;

/// The object that owns a Job, and so its record too.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Owner {
    /// The owner's group and version.
    pub api_version: String,
    /// Its kind.
    pub kind: String,
    /// Its name, in the Job's namespace.
    pub name: String,
    /// Its UID.
    pub uid: String,
}

impl Owner {
    /// Finds the controlling owner in the metadata, or else the first one.
    pub fn of(metadata: &Value) -> Option<Self> {
        let owners = json::items(&metadata["ownerReferences"]);
        let owner = owners.iter().find(|owner| owner["controller"] == true).or(owners.first())?;
        serde::Deserialize::deserialize(owner).ok()
    }

    pub(crate) fn is_cron_job(&self) -> bool {
        self.kind == "CronJob" && self.api_version.starts_with("batch/")
    }

    /// The reference that makes an object go when this owner does.
    pub fn reference(&self) -> OwnerReference {
        let Self { api_version, kind, name, uid } = self.clone();
        OwnerReference { api_version, kind, name, uid, ..OwnerReference::default() }
    }
}
