//! The reads that explaining a ChildGuard, or a child, takes.

use std::collections::HashMap;

use anyhow::{Result, anyhow};
use fencepost_cluster::{Cluster, Discovery, Doing, access::Permission};
use fencepost_protocol::{
    api::ChildGuard,
    child::{Guard, OperatorDelete},
    job::Explanation,
    names,
    registration::{CompiledGuard, OptIn},
    report::{Finding, Subject},
};
use k8s_openapi::api::{
    admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
    core::v1::ServiceAccount,
};
use kube::{ResourceExt, api::ListParams, core::DeserializeGuard};
use serde::Deserialize;
use serde_json::Value;

use crate::{connection::service_account, list};

const WEBHOOK: &str = "fencepost-webhook";

pub(super) async fn explain_guard(cluster: &Cluster, object: &Value) -> Result<Explanation> {
    let stored = ChildGuard::deserialize(object).map_err(|error| anyhow!("cannot read this ChildGuard: {error}"))?;
    // Only an admin may make these reads. Anyone else learns what the guard's Ready condition says.
    let has_entry = unless_forbidden(has_entry(cluster, &stored.name_any()).await)?;
    let lacking = unless_forbidden(lacking_rights(cluster, &stored).await)?;
    Ok(Explanation::of_child_guard(&stored, has_entry, &lacking.unwrap_or_default()))
}

fn unless_forbidden<T>(read: fencepost_cluster::Result<T>) -> fencepost_cluster::Result<Option<T>> {
    match read {
        Err(error) if error.has_code(403) => Ok(None),
        read => read.map(Some),
    }
}

async fn has_entry(cluster: &Cluster, guard: &str) -> fencepost_cluster::Result<bool> {
    let doing = "read the webhook configurations";
    let mutating = cluster.all::<MutatingWebhookConfiguration>().get_opt(names::CONFIGURATION).await.doing(doing)?;
    let validating =
        cluster.all::<ValidatingWebhookConfiguration>().get_opt(names::CONFIGURATION).await.doing(doing)?;
    let mutating = mutating.and_then(|it| it.webhooks).into_iter().flatten().map(|entry| entry.name);
    let validating = validating.and_then(|it| it.webhooks).into_iter().flatten().map(|entry| entry.name);
    let name = format!("{guard}.child.{}", names::GROUP);
    Ok(mutating.chain(validating).any(|entry| entry == name))
}

/// Asks about the webhook's ServiceAccount. `run --local` has none, and then only the Ready condition tells.
async fn lacking_rights(cluster: &Cluster, stored: &ChildGuard) -> fencepost_cluster::Result<Vec<OptIn>> {
    let accounts = cluster.api::<ServiceAccount>(&cluster.namespace);
    let account = accounts.get_metadata_opt(WEBHOOK).await.doing("read the webhook's ServiceAccount")?;
    let (Some(_), Ok(guard)) = (account, Guard::compile(stored)) else { return Ok(Vec::new()) };
    let (user, mut lacking) = (service_account(&cluster.namespace, WEBHOOK), Vec::new());
    for right in guard.permissions() {
        if !cluster.allows(&user, &Permission::new(right.verb, &right.target.group, &right.target.resource)).await? {
            lacking.push(right);
        }
    }
    Ok(lacking)
}

/// Says which ChildGuards select the object, and what each would answer to the operator's delete.
pub(super) async fn explain_child(cluster: &Cluster, subject: &Subject<'_>) -> Result<Vec<String>> {
    let selecting = |stored: DeserializeGuard<ChildGuard>| {
        let stored = stored.0.ok()?;
        let guard = Guard::compile(&stored).ok().filter(|guard| subject.is_child_of(guard))?;
        Some((subject.part_of(guard), Finding::of_guard("ChildGuard", &stored.metadata, stored.status.as_ref())))
    };
    let guards = match list::filter_map(&cluster.all(), ListParams::default(), selecting)
        .await
        .doing("list ChildGuards")
    {
        // An upgrade may not have installed the CRD yet, or the right to list it.
        Err(error) if error.has_code(404) => Vec::new(),
        Err(error) if error.has_code(403) => return Ok(vec!["You may not list ChildGuards, so none is shown.".into()]),
        listed => listed?,
    };
    let (mut discovery, mut facts) = (Discovery::new(cluster.clone()), Vec::new());
    for (guard, finding) in guards {
        facts.push(format!("ChildGuard {} ({:?}) selects it.", guard.name(), guard.spec().mode));
        if let Some(finding) = finding {
            facts.push(format!("What follows holds only if the guard is in force, and {finding}."));
        }
        match explain_delete(cluster, &mut discovery, &guard, subject.object).await {
            Ok(found) => facts.extend(found),
            Err(error) => facts.push(format!("What would come of the operator's delete is unknown: {error}")),
        }
    }
    Ok(facts)
}

async fn explain_delete(
    cluster: &Cluster,
    discovery: &mut Discovery,
    guard: &Guard,
    child: &Value,
) -> Result<Vec<String>> {
    let mut served = HashMap::new();
    for target in guard.targets() {
        // Not everyone may read CRDs, but everyone may use discovery.
        let found = match unless_forbidden(discovery.served(target).await)? {
            Some(found) => found,
            None => discovery.discover(target).await?,
        };
        served.insert(target.to_string(), found);
    }
    let fit = guard.fit(&served).map_err(|fault| anyhow!(fault.message))?;
    let delete = OperatorDelete::new(guard, &fit, child);
    let namespace = child["metadata"]["namespace"].as_str().unwrap_or_default();
    let owner = match delete.owner_to_read() {
        Some(name) => Some(cluster.owner(guard.owner(), &fit.owner, namespace, &name).await?),
        None => None,
    };
    Ok(delete.explain(owner))
}
