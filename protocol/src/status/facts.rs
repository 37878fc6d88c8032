//! What a rule may ask of the cluster.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Read, Seen};
use crate::job::newest::{JobQuery, Objection};

/// The live reads made so far.
#[derive(Debug, Default)]
pub struct Facts {
    /// The state of each object that a `read-from` annotation names.
    pub reads: BTreeMap<Read, Seen>,
    /// Each Lease's `holderIdentity`, if it exists and has one.
    pub holders: BTreeMap<LeaseRef, Option<String>>,
    /// What speaks against taking the newest such Job's work for done, if anything does.
    pub jobs: BTreeMap<JobQuery, Option<Objection>>,
}

/// A live read that a rule needs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// Read an object that the `read-from` annotation names, into [`Facts::reads`].
    Read(Read),
    /// Read a Lease's holder, into [`Facts::holders`].
    Lease(LeaseRef),
    /// Judge the newest such Job by the live config, into [`Facts::jobs`].
    Job(JobQuery),
}

/// The Lease of the operator's leader election.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct LeaseRef {
    /// Its namespace.
    #[schemars(length(max = 63))]
    pub namespace: String,
    /// Its name.
    #[schemars(length(max = 253))]
    pub name: String,
}
