//! What `report` reads in the cluster, beside a guard's own status.

use std::{collections::BTreeMap, sync::Arc};

use fencepost_protocol::{
    job::{record::spec::JobRecord, spec::JobGuard},
    key::SigningKey,
    registration::OptIn,
};
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::{calls::Calls, config::ConfigFinding, scope::Selection};

/// What only a live look shows. What could not be read is missing.
#[derive(Default)]
pub(crate) struct Look {
    /// What the guard selects.
    pub(crate) selection: Option<Selection>,
    /// The writes that it has seen.
    pub(crate) calls: Option<Calls>,
    /// The objects of its samples, by [`Sample::object`](fencepost_protocol::guard::Sample::object). One that is gone is `null`.
    pub(crate) objects: BTreeMap<String, Value>,
    /// The key of the samples' marks, if it could be read.
    pub(crate) key: Option<Arc<SigningKey>>,
    /// Whether to say which value each sample's object has now.
    pub(crate) shows_values: bool,
    /// What a JobGuard's records show.
    pub(crate) tasks: Option<Tasks>,
    /// The rights that a ChildGuard needs, and the webhook is known to lack.
    pub(crate) lacking: Vec<OptIn>,
    /// Why something is missing.
    pub(crate) notes: Vec<String>,
}

/// What the records of one JobGuard show.
#[derive(Debug, Default)]
pub(crate) struct Tasks {
    /// Whether it has a record. It has none if other guards take all the Jobs that it selects.
    pub(crate) exist: bool,
    /// Whether `runs` has given a Job its claim, which happens only where the guard enforces.
    pub(crate) have_a_claim: bool,
    /// What is wrong with its `config`.
    pub(crate) findings: Vec<ConfigFinding>,
}

impl Tasks {
    /// `records` are those that name the guard.
    pub(crate) fn of_guard(guard: &JobGuard, records: &[JobRecord], now: Timestamp) -> Self {
        Self {
            exist: !records.is_empty(),
            have_a_claim: records.iter().filter_map(|it| it.status.as_ref()).any(|status| status.claim.is_some()),
            findings: ConfigFinding::of_guard(guard, records, now),
        }
    }
}
