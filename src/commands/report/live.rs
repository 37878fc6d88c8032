//! The live look at a guard that `report`, `explain` and `doctor` share. What may not be read becomes a note.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Context, Result};
use axum::http::Request;
use fencepost_cluster::{Cluster, Doing, Resolved, access::Permission, list};
use fencepost_protocol::{
    child::{self, spec::ChildGuard},
    guard::GuardStatus,
    job::{record::spec::JobRecord, spec::JobGuard},
    json,
    kinds::GuardKind,
    names,
    registration::{OptIn, Phase},
};
use futures::TryStreamExt;
use k8s_openapi::{
    api::core::v1::{Namespace, ServiceAccount},
    jiff::Timestamp,
};
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, ListParams},
    core::DeserializeGuard,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    calls::ServerCounts,
    look::{Look, Tasks},
    scope::{Scope, Selection},
};
use crate::connection::object_name;

/// Reads the API server's metrics, or says why it cannot.
pub(crate) async fn server_counts(cluster: &Cluster) -> Result<ServerCounts, String> {
    let request = Request::get("/metrics").body(Vec::new()).map_err(|error| error.to_string())?;
    let text = cluster.client.request_text(request).await.doing("read the API server's /metrics");
    text.map(|text| ServerCounts::parse(&text))
        .map_err(|error| format!("The writes that it has seen are not counted: {error}"))
}

pub(crate) async fn at_guard(
    cluster: &Cluster,
    kind: &str,
    guard: &Value,
    counts: &Result<ServerCounts, String>,
) -> Look {
    let mut look = Look::default();
    match counts {
        Ok(counts) => look.calls = Some(counts.of_guard(kind, guard["metadata"]["name"].as_str().unwrap_or_default())),
        Err(why) => look.notes.push(why.clone()),
    }
    match tasks(cluster, kind, guard).await {
        Ok(tasks) => look.tasks = tasks,
        Err(error) => look.notes.push(format!("Its tasks were not looked at: {error}")),
    }
    if let Some(guard) = ChildGuard::deserialize(guard).ok().filter(|_| kind == "ChildGuard") {
        match lacking_rights(cluster, &guard).await {
            Ok(lacking) => look.lacking = lacking,
            Err(error) => look.notes.push(format!("The webhook's rights were not checked: {error}")),
        }
    }
    let Some(scope) = Scope::of(guard) else { return look };
    match selection(cluster, &scope).await {
        Ok(selection) => look.selection = selection,
        Err(error) => look.notes.push(format!("What it selects is unknown: {error:#}")),
    }
    let rules = GuardStatus::deserialize(&guard["status"]).unwrap_or_default().rules;
    if rules.iter().flat_map(|rule| &rule.samples).any(|sample| sample.has_marks() || sample.path.contains('+')) {
        match cluster.signing_key().await {
            Ok(key) => look.key = key.map(Arc::new),
            Err(error) => look.notes.push(format!("A sample with marks cannot be followed up: {error}")),
        }
    }
    let mut failures = BTreeSet::new();
    for sample in rules.iter().flat_map(|rule| &rule.samples) {
        let read = async {
            // The sample's path is one of the version that the write was judged in.
            let target = &scope.target;
            let version = sample.api_version.rsplit('/').next().unwrap_or_default();
            let found = cluster.resolve(&format!("{}.{version}.{}", target.resource, target.group)).await?;
            let api = api(cluster, found.first().context("its version is not served")?, &sample.namespace);
            let name = object_name(&sample.name).map_err(anyhow::Error::msg)?;
            // No value of a Secret is in a sample, so none is read.
            let object = if target.to_string() == "secrets" {
                api.get_metadata_opt(&name).await.map(|object| json!(object))
            } else {
                api.get_opt(&name).await.map(|object| json!(object))
            };
            anyhow::Ok(object.doing(format_args!("read {target}"))?)
        };
        match read.await {
            Ok(object) => drop(look.objects.insert(sample.object(), object)),
            Err(error) => drop(failures.insert(format!("A sample cannot be followed up: {error:#}"))),
        }
    }
    look.notes.extend(failures.into_iter().take(1));
    look
}

/// Says what the records of a JobGuard show. A guard of another kind has no tasks.
pub(crate) async fn tasks(cluster: &Cluster, kind: &str, guard: &Value) -> fencepost_cluster::Result<Option<Tasks>> {
    let Some(guard) = JobGuard::deserialize(guard).ok().filter(|_| kind == "JobGuard") else { return Ok(None) };
    let of_guard = |record: DeserializeGuard<JobRecord>| {
        record.0.ok().filter(|record| record.status.as_ref().is_some_and(|status| status.guard == guard.metadata.name))
    };
    let records = list::filter_map(&cluster.all(), ListParams::default(), of_guard).await.doing("list JobRecords")?;
    Ok(Some(Tasks::of_guard(&guard, &records, Timestamp::now())))
}

/// Lists the guards of one kind as they are stored, so that one that does not decode hides no other.
pub(crate) async fn guards(cluster: &Cluster, kind: GuardKind) -> fencepost_cluster::Result<Vec<Value>> {
    Ok(cluster.list_guards(kind).await?.iter().map(|guard| json!(guard)).collect())
}

/// Reads the entries of the mutating and the validating configuration. One that is missing is `None`.
pub(crate) async fn entries(cluster: &Cluster) -> fencepost_cluster::Result<[Option<Vec<Value>>; 2]> {
    let read = async |phase| match cluster.configuration::<Value>(phase).await {
        Err(error) if error.has_code(404) => Ok(None),
        stored => Ok(Some(json::items(&stored?["webhooks"]).to_vec())),
    };
    Ok([read(Phase::Mutating).await?, read(Phase::Validating).await?])
}

/// Finds the rights that a ChildGuard needs and the webhook's ServiceAccount lacks. `run --local` has no such account,
/// and then only the Ready condition tells.
pub(crate) async fn lacking_rights(cluster: &Cluster, stored: &ChildGuard) -> fencepost_cluster::Result<Vec<OptIn>> {
    let accounts = cluster.api::<ServiceAccount>(&cluster.namespace);
    let account = accounts.get_metadata_opt(names::WEBHOOK).await.doing("read the webhook's ServiceAccount")?;
    let (Some(_), Ok(guard)) = (account, child::Guard::compile(stored)) else { return Ok(Vec::new()) };
    let user = fencepost_protocol::User::service_account(&cluster.namespace, names::WEBHOOK);
    let mut lacking = Vec::new();
    for right in guard.permissions() {
        if !cluster.allows(&user, &Permission::from(&right)).await? {
            lacking.push(right);
        }
    }
    Ok(lacking)
}

/// Counts the objects that a guard selects. There is no count if its target is not served.
pub(crate) async fn selection(cluster: &Cluster, scope: &Scope) -> Result<Option<Selection>> {
    let target = &scope.target;
    let Some(resolved) = cluster.resolve(&format!("{}.{}", target.resource, target.group)).await?.pop() else {
        return Ok(None);
    };
    let mut labels = BTreeMap::new();
    let no_labels = BTreeMap::new();
    let mut selection = Selection::default();
    if scope.needs_labels() {
        let labelled = |namespace: Namespace| Some((namespace.name_any(), namespace.labels().clone()));
        labels
            .extend(list::filter_map(&cluster.all(), ListParams::default(), labelled).await.doing("list namespaces")?);
    }
    let api = &api(cluster, &resolved, "");
    let mut objects =
        std::pin::pin!(list::paged(ListParams::default(), |params| async move { api.list_metadata(&params).await }));
    while let Some(object) = objects.try_next().await.doing(format_args!("list {target}"))? {
        let labels = object.metadata.namespace.as_ref().and_then(|name| labels.get(name)).unwrap_or(&no_labels);
        scope.count(&object.metadata, labels, &cluster.namespace, &mut selection);
    }
    Ok(Some(selection))
}

fn api(cluster: &Cluster, resolved: &Resolved, namespace: &str) -> Api<DynamicObject> {
    let namespace = Some(namespace).filter(|name| resolved.namespaced && names::is_label(name));
    cluster.dynamic(&resolved.resource, namespace)
}
