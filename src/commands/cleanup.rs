//! `fencepost cleanup`

use std::{fmt::Debug, pin::pin};

use anyhow::Result;
use clap::Args;
use fencepost_cluster::{Cluster, Doing, list};
use fencepost_protocol::{
    job::{Stamp, settle::Edit},
    kinds, names,
};
use futures::TryStreamExt;
use k8s_openapi::{
    api::{
        admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
        batch::v1::Job,
        core::v1::Secret,
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Resource, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams},
};
use serde::de::DeserializeOwned;

use crate::{connection::Connection, ui::output::print};

/// Unregister Fencepost and drop its finalizers. Held Jobs are listed, and stay held
///
/// It works whether or not Fencepost is running, and may be repeated.
#[derive(Args)]
pub(crate) struct Cleanup {
    /// Also delete the CRDs, and so all guards and records, and the Secrets with the certificates and the hash key
    #[arg(long)]
    purge: bool,
}

impl Cleanup {
    pub(crate) async fn run(self, connection: &Connection) -> Result<()> {
        let (cluster, _) = connection.open().await?;
        // A controller that still runs would refill an emptied configuration, but it may not create a deleted one.
        delete(&cluster.all::<MutatingWebhookConfiguration>(), names::CONFIGURATION).await?;
        delete(&cluster.all::<ValidatingWebhookConfiguration>(), names::CONFIGURATION).await?;
        drop_finalizers(&cluster).await?;
        if self.purge {
            for crd in kinds::crds() {
                delete(&cluster.all::<CustomResourceDefinition>(), &crd.name_any()).await?;
            }
            for name in [names::TLS_SECRET, names::KEY_SECRET] {
                delete(&cluster.api::<Secret>(&cluster.namespace), name).await?;
            }
        }
        Ok(())
    }
}

async fn delete<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned>(
    api: &Api<K>,
    name: &str,
) -> Result<()> {
    let what = format!("{} {name}", K::kind(&()));
    match api.delete_opt(name, &DeleteParams::default()).await.doing(format_args!("delete {what}"))? {
        Some(_) => print(&format!("deleted {what}\n")),
        None => Ok(()),
    }
}

/// Drops Fencepost's finalizer from every Job, and names the Jobs that stay held.
///
/// It lists all Jobs, because a Job can lose the stamp's label once the webhook is unregistered.
async fn drop_finalizers(cluster: &Cluster) -> Result<()> {
    let api = cluster.all::<Job>();
    let mut jobs = pin!(list::paged(ListParams::default(), async |params| api.list_metadata(&params).await));
    while let Some(job) = jobs.try_next().await.doing("list Jobs")? {
        let namespace = job.namespace().unwrap_or_default();
        let name = job.name_any();
        if job.finalizers().iter().any(|finalizer| finalizer == names::FINALIZER) {
            let patch = Patch::Strategic(Edit::drop_finalizer());
            let patched = cluster.api::<Job>(&namespace).patch_metadata(&name, &PatchParams::default(), &patch).await;
            match patched.doing(format_args!("drop the finalizer of Job {namespace}/{name}")) {
                Err(error) if !error.has_code(404) => return Err(error.into()),
                _ => print(&format!("dropped the finalizer of Job {namespace}/{name}\n"))?,
            }
        }
        let metadata = serde_json::json!(job.metadata);
        let stamp = Stamp::read(&metadata).filter(|_| job.metadata.deletion_timestamp.is_none());
        if let Some(stamp) = stamp.filter(|stamp| stamp.is_held() && stamp.outcome.is_none()) {
            print(&format!("Job {namespace}/{name} stays held: delete it, or {}\n", stamp.how_to_release(&metadata)))?;
        }
    }
    Ok(())
}
