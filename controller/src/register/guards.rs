//! Reads the guards, works out each one's entries, and reports back in its status.

use std::collections::{HashMap, hash_map};

use fencepost_cluster::{Cluster, Discovery, Doing, Result, access::Permission};
use fencepost_protocol::{
    api::GuardStatus,
    kinds::GUARD_KINDS,
    registration::{Cause, CompiledGuard, Entry, GuardRef, Install, NotReady, OptIn, Registration, Served},
};
use k8s_openapi::jiff::Timestamp;
use kube::{
    Api,
    api::{ApiResource, DynamicObject, ListParams, ObjectMeta, Patch},
};
use serde::Deserialize;
use serde_json::json;

use crate::patch_params;

/// A guard of any kind, and what this pass has made of it.
pub(super) struct Candidate {
    pub(super) resource: ApiResource,
    metadata: ObjectMeta,
    status: GuardStatus,
    /// The names that its targets' CRDs have, or would have.
    pub(super) targets: Vec<String>,
    pub(super) registration: std::result::Result<Registration, NotReady>,
    /// Entries of its earlier generations. It is not reported as registered until they are gone.
    pub(super) outgoing: Vec<Entry>,
    /// A guard that lacks a right is still registered, because otherwise what it selects would go unguarded.
    missing_permission: Option<NotReady>,
}

pub(super) async fn read(cluster: &Cluster, discovery: &mut Discovery, install: &Install) -> Result<Vec<Candidate>> {
    let mut candidates = Vec::new();
    let mut served = HashMap::<String, Served>::new();
    for kind in GUARD_KINDS {
        let resource = kind.resource();
        for guard in list(cluster, &resource).await? {
            let (mut targets, mut missing) = (Vec::new(), None);
            let registration = match kind.compile_stored(&json!(guard)) {
                Err(problems) => Err(problems.into()),
                Ok(compiled) => {
                    for target in compiled.targets() {
                        if let hash_map::Entry::Vacant(slot) = served.entry(target.to_string()) {
                            slot.insert(discovery.served(target).await?);
                        }
                        targets.push(target.to_string());
                    }
                    missing = missing_permission(cluster, &*compiled).await?;
                    compiled.entries(&GuardRef::of(&guard), &served, install)
                }
            };
            candidates.push(Candidate {
                resource: resource.clone(),
                status: GuardStatus::deserialize(&guard.data["status"]).unwrap_or_default(),
                metadata: guard.metadata,
                targets,
                registration,
                outgoing: Vec::new(),
                missing_permission: missing,
            });
        }
    }
    Ok(candidates)
}

/// A kind whose CRD is not installed yet has no guards.
async fn list(cluster: &Cluster, resource: &ApiResource) -> Result<Vec<DynamicObject>> {
    let api = Api::all_with(cluster.client.clone(), resource);
    match api.list(&ListParams::default()).await.doing(format_args!("list {}", resource.plural)) {
        Err(error) if error.has_code(404) => Ok(Vec::new()),
        listed => Ok(listed?.items),
    }
}

async fn missing_permission(cluster: &Cluster, guard: &dyn CompiledGuard) -> Result<Option<NotReady>> {
    for OptIn { verb, target, fix } in guard.permissions() {
        if let Some(lacking) =
            cluster.lacking(vec![Permission::new(verb, &target.group, &target.resource)]).await?.pop()
        {
            let message = format!("Fencepost may not {lacking}. {fix}");
            return Ok(Some(NotReady { cause: Cause::MissingPermission, message }));
        }
    }
    Ok(None)
}

impl Candidate {
    pub(super) fn name(&self) -> String {
        self.metadata.name.clone().unwrap_or_default()
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.registration.iter().flat_map(|registration| registration.entries.iter().chain(&self.outgoing))
    }

    pub(super) fn fault(&self) -> Option<&NotReady> {
        self.registration.as_ref().err().or(self.missing_permission.as_ref())
    }

    pub(super) async fn report(&self, cluster: &Cluster) -> Result<()> {
        let unfiltered =
            self.registration.as_ref().map(|registration| registration.unfiltered_rules.clone()).unwrap_or_default();
        let status = self.status.next(self.metadata.generation, self.fault(), unfiltered, Timestamp::now());
        if status == self.status || !self.outgoing.is_empty() {
            return Ok(());
        }
        let mut patch = json!({"metadata": {"resourceVersion": self.metadata.resource_version}, "status": status});
        if status.unfiltered_rules.is_empty() {
            patch["status"]["unfilteredRules"] = json!(null);
        }
        let api = Api::<DynamicObject>::all_with(cluster.client.clone(), &self.resource);
        let written = api.patch_status(&self.name(), &patch_params(), &Patch::Merge(patch)).await;
        match written.doing(format_args!("write the status of {} {}", self.resource.kind, self.name())) {
            Err(error) if !error.has_code(404) => return Err(error),
            _ => tracing::info!(
                kind = self.resource.kind,
                guard = self.name(),
                ready = self.fault().is_none(),
                why = self.fault().map(|fault| &fault.message),
                "guard checked"
            ),
        }
        Ok(())
    }
}
