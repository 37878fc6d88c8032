//! A plan, as stamps and records store it.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::guard::SourceId;

// A plan is a workload on a config.
#[allow(missing_docs, reason = "it is flattened, so a doc comment would become that of its parents in the CRD")]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// The hash of configHash and workloadHash.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 63))]
    pub plan_hash: String,
    /// The hash of the sources' digests.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 63))]
    pub config_hash: String,
    /// The hash of what runs and where: images, commands, volumes, node and so on.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 63))]
    pub workload_hash: String,
    /// The same workload by hash version v1, with which a v2 plan is compared with a run or an approval from before v2.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 63))]
    pub workload_hash_v1: String,
    /// The ConfigMaps and Secrets that the Job reads.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 512))]
    pub sources: Vec<Source>,
}

/// A ConfigMap or Secret, and a digest of what the Job can see of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Source {
    /// Which source this is.
    #[serde(flatten)]
    pub id: SourceId,
    /// The keys that the Job reads. If absent, it reads them all. A * stands for any text.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Vec<String>>", inner(length(max = 253)))]
    pub keys: Option<BTreeSet<String>>,
    /// The keys that the guard's config.ignore leaves out. A * stands for any text.
    #[serde(default, rename = "ignoredKeys", skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Vec<String>", inner(length(max = 253)))]
    pub ignored_keys: BTreeSet<String>,
    /// True for a Secret of a pod with a CSI volume. The CSI driver may make that Secret when the pod starts, and delete
    /// it afterwards.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub csi: bool,
    /// Absent if the source does not exist. For a Secret it is an HMAC.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub digest: Option<String>,
    /// For a Secret: which key made the HMAC.
    #[serde(rename = "keyID", skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub key_id: Option<String>,
}
