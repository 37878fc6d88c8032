//! Names, reads and writes the JobRecord that `approve`, `rerun` and `adopt` are about.

use anyhow::{Context, Result, bail};
use fencepost_cluster::{Cluster, Doing};
use fencepost_protocol::job::record::spec::JobRecord;
use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};

use crate::connection::{Connection, object_name};

/// Takes `NAME`, or `jobrecord/NAME` as `kubectl get -o name` prints it.
pub(crate) fn name(text: &str) -> Result<String, &'static str> {
    match text.split_once('/') {
        Some((kind, name)) if kind.starts_with("jobrecord") || kind == "jrec" => object_name(name),
        _ => object_name(text),
    }
}

pub(crate) async fn read(connection: &Connection, name: &str) -> Result<(Cluster, JobRecord)> {
    let (cluster, _) = connection.open().await?;
    let namespace = connection.namespace(&cluster);
    let record = cluster.record(&namespace, name).await?;
    let record = record.with_context(|| {
        format!("there is no JobRecord {name} in namespace {namespace}: `kubectl get jobrecords -A` lists them")
    })?;
    Ok((cluster, record))
}

/// Patches the spec, unless the record has changed since it was read.
pub(crate) async fn write(cluster: &Cluster, record: &JobRecord, spec: Value) -> Result<()> {
    let patch = Patch::Merge(json!({"metadata": {"resourceVersion": record.resource_version()}, "spec": spec}));
    let api = cluster.api::<JobRecord>(&record.namespace().unwrap_or_default());
    unless_changed(api.patch(&record.name_any(), &PatchParams::default(), &patch).await)
}

/// Explains the refusal of a write to a record that has changed since it was read.
pub(crate) fn unless_changed(written: kube::Result<JobRecord>) -> Result<()> {
    match written.doing("update the JobRecord") {
        Err(error) if error.has_code(409) => {
            bail!("the record has changed meanwhile, so nothing was written: run this again")
        }
        written => Ok(written.map(drop)?),
    }
}
