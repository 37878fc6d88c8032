//! The one list of guard kinds, and what follows from it.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResourceExt, ResourceExt};

use crate::{
    cel,
    child::spec::ChildGuard,
    guard::FailurePolicy,
    job::{record::spec::JobRecord, spec::JobGuard},
    names,
    registration::{Entry, Install, Kind, Phase, Route},
    status::spec::StatusGuard,
};

/// Every kind of guard. The API server calls their entries in this order.
// As a `const`, the code of each kind would be compiled again into each crate that uses it.
pub static GUARD_KINDS: &[Kind] = &[Kind::of::<StatusGuard>(), Kind::of::<ChildGuard>(), Kind::of::<JobGuard>()];

/// Finds a guard kind by the name that URLs and RBAC rules give it, such as `jobguards`.
pub fn by_resource(plural: &str) -> Option<&'static Kind> {
    GUARD_KINDS.iter().find(|kind| kind.resource().plural == plural)
}

/// All of Fencepost's CRDs, sorted by name.
pub fn crds() -> Vec<CustomResourceDefinition> {
    let mut crds: Vec<_> = GUARD_KINDS.iter().map(|kind| (kind.crd)()).chain([JobRecord::crd()]).collect();
    crds.sort_by_key(ResourceExt::name_any);
    crds
}

impl Entry {
    /// The entries that exist whatever the guards are: each kind's own, and the one that refuses an invalid guard.
    pub fn fixed(install: &Install) -> Vec<Self> {
        let mut resources: Vec<_> = GUARD_KINDS.iter().map(|kind| kind.resource().plural).collect();
        resources.sort();
        let resources: Vec<_> = resources.iter().map(String::as_str).collect();
        let check = Self::new(Phase::Validating, "guards", Route::CheckGuard, FailurePolicy::Fail)
            .on(names::GROUP, &[names::VERSION], &resources, &["CREATE", "UPDATE"])
            .only_if("prefilter", cel::changed(&["spec"]));
        GUARD_KINDS.iter().flat_map(|kind| (kind.fixed_entries)(install)).chain([check]).collect()
    }
}
