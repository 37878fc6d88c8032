//! Reads the guards, works out each one's entries, and reports back in its status.

use std::{collections::HashMap, fmt::Debug};

use fencepost_cluster::{Cluster, Discovery, Doing, Result, access::Permission};
use fencepost_protocol::{
    api::{Delivery, GuardStatus, JobGuard, SourceKind, StatusGuard},
    job, names,
    registration::{Cause, Entry, GuardRef, Install, NotReady, Registration, Served},
    status,
};
use k8s_openapi::jiff::Timestamp;
use kube::{
    Resource,
    api::{ListParams, ObjectMeta, Patch},
    core::Request,
};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;

use crate::patch_params;

/// A guard of either kind.
pub(super) struct Candidate {
    pub(super) kind: &'static str,
    metadata: ObjectMeta,
    status: GuardStatus,
    /// The name that its target's CRD has, or would have.
    pub(super) target: Option<String>,
    pub(super) registration: std::result::Result<Registration, NotReady>,
    /// Entries of its earlier generations. It is not reported as registered until they are gone.
    pub(super) outgoing: Vec<Entry>,
    /// A fault that does not keep it from being registered: without it, its Jobs would run unguarded.
    handicap: Option<NotReady>,
}

pub(super) async fn read(cluster: &Cluster, discovery: &mut Discovery, install: &Install) -> Result<Vec<Candidate>> {
    let mut candidates = Vec::new();
    let mut served = HashMap::<String, Served>::new();
    for guard in list::<StatusGuard>(cluster).await? {
        let target = guard.spec.target.to_string();
        let registration = match status::Guard::compile(&guard) {
            Err(problems) => Err(problems.into()),
            Ok(compiled) => {
                if !served.contains_key(&target) {
                    served.insert(target.clone(), discovery.served(&guard.spec.target).await?);
                }
                Registration::of_status_guard(&compiled, &GuardRef::of(&guard), &served[&target], install)
            }
        };
        let status = guard.status.unwrap_or_default();
        candidates.push(Candidate {
            kind: "StatusGuard",
            metadata: guard.metadata,
            status,
            target: Some(target),
            registration,
            outgoing: Vec::new(),
            handicap: None,
        });
    }
    for guard in list::<JobGuard>(cluster).await? {
        let compiled = job::Guard::compile(&guard);
        let handicap = if let Ok(compiled) = &compiled { missing_permission(cluster, compiled).await? } else { None };
        let registration = compiled
            .map(|compiled| Registration::of_job_guard(&compiled, GuardRef::of(&guard), install))
            .map_err(NotReady::from);
        let status = guard.status.unwrap_or_default();
        candidates.push(Candidate {
            kind: "JobGuard",
            metadata: guard.metadata,
            status,
            target: None,
            registration,
            outgoing: Vec::new(),
            handicap,
        });
    }
    Ok(candidates)
}

/// None before the CRD is installed.
async fn list<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned>(cluster: &Cluster) -> Result<Vec<K>> {
    match cluster.all::<K>().list(&ListParams::default()).await.doing(format_args!("list {}", K::plural(&()))) {
        Err(error) if error.has_code(404) => Ok(Vec::new()),
        listed => Ok(listed?.items),
    }
}

async fn missing_permission(cluster: &Cluster, guard: &job::Guard) -> Result<Option<NotReady>> {
    let config = guard.policy().config;
    let opt_ins = [
        (config.kinds.contains(&SourceKind::Secret), Permission::new("watch", "", "secrets"), "secrets"),
        (config.delivery == Delivery::Pinned, Permission::new("create", "", "configmaps"), "pinning"),
    ];
    for (_, permission, name) in opt_ins.into_iter().filter(|(needed, ..)| *needed) {
        if let Some(lacking) = cluster.lacking(vec![permission]).await?.pop() {
            let message = format!(
                "Fencepost may not {lacking}. Set the Helm value rbac.{name}=true, or add the kustomize component {name}."
            );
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
        self.registration.as_ref().err().or(self.handicap.as_ref())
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
        let requests = Request::new(format!("/apis/{}/v1alpha1/{}s", names::GROUP, self.kind.to_lowercase()));
        let written = cluster
            .send::<IgnoredAny>(requests.patch_subresource(
                "status",
                &self.name(),
                &patch_params(),
                &Patch::Merge(patch),
            ))
            .await;
        match written.doing(format_args!("write the status of {} {}", self.kind, self.name())) {
            Err(error) if !error.has_code(404) => return Err(error),
            _ => tracing::info!(
                kind = self.kind,
                guard = self.name(),
                ready = self.fault().is_none(),
                why = self.fault().map(|fault| &fault.message),
                "guard checked"
            ),
        }
        Ok(())
    }
}
