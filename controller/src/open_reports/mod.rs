//! The loop that copies each guard's evidence into a ClusterReport of the OpenReports API.

mod report;

use std::{collections::BTreeSet, time::Duration};

use fencepost_cluster::{Cluster, Doing, Result, access::Permission, watch};
use fencepost_protocol::kinds::GuardKind;
use futures::{StreamExt, future::join_all};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject},
    core::GroupVersionKind,
    runtime::watcher::{Config, Event},
};
use serde_json::{Value, json};

use crate::post_params;

const GROUP: &str = "openreports.io";
/// How long to wait after a failure, such as that the CRD is not installed yet.
const RETRY: Duration = Duration::from_secs(30);

/// The rights that [`publish_reports`] needs.
pub fn report_permissions() -> Vec<Permission> {
    Permission::each(&["get", "create", "update"], GROUP, "clusterreports").collect()
}

/// Keeps a ClusterReport for each guard that has flagged a write, for ever.
pub async fn publish_reports(cluster: Cluster) {
    join_all(GuardKind::ALL.into_iter().map(|kind| follow(&cluster, kind.resource()))).await;
}

async fn follow(cluster: &Cluster, resource: ApiResource) {
    let guards = Api::<DynamicObject>::all_with(cluster.client.clone(), &resource);
    let mut events = std::pin::pin!(watch(guards.clone(), Config::default()));
    let mut failed = BTreeSet::new();
    let mut retries = tokio::time::interval(RETRY);
    loop {
        let due = tokio::select! {
            event = events.next() => match event {
                Some(Event::Apply(guard) | Event::InitApply(guard)) => BTreeSet::from([guard.name_any()]),
                Some(_) => continue,
                None => return,
            },
            _ = retries.tick() => std::mem::take(&mut failed),
        };
        for name in due {
            match publish(cluster, &guards, &resource.kind, &name).await {
                Ok(()) => continue,
                Err(error) if error.has_code(404) => tracing::debug!(%error, "the OpenReports CRDs are not installed"),
                Err(error) if error.has_code(409) => {}
                Err(error) => tracing::warn!(%error, "a guard's report is out of date"),
            }
            failed.insert(name);
        }
    }
}

/// The report is read before the guard, and written with its resourceVersion. So no older evidence replaces newer.
async fn publish(cluster: &Cluster, guards: &Api<DynamicObject>, kind: &str, guard: &str) -> Result<()> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, "v1alpha1", "ClusterReport"));
    let reports = Api::<DynamicObject>::all_with(cluster.client.clone(), &resource);
    let name = report::name(kind, guard);
    let stored = reports.get_opt(&name).await.doing(format_args!("read ClusterReport {name}"))?;
    let Some(guard) = guards.get_opt(guard).await.doing(format_args!("read {kind} {guard}"))? else { return Ok(()) };
    let wanted = report::report(&json!(guard));
    let results = |report: &Value| report["results"].as_array().cloned().unwrap_or_default();
    if results(&wanted) == stored.as_ref().map(|stored| results(&stored.data)).unwrap_or_default() {
        return Ok(());
    }
    let action = format!("write ClusterReport {name}");
    let mut report: DynamicObject = serde_json::from_value(wanted).map_err(kube::Error::SerdeError).doing(&action)?;
    report.metadata.resource_version = stored.and_then(|stored| stored.resource_version());
    let written = match report.metadata.resource_version {
        Some(_) => reports.replace(&name, &post_params(), &report).await,
        None => reports.create(&post_params(), &report).await,
    };
    written.map(drop).doing(action)
}
