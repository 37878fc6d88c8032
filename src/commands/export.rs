//! `fencepost export`

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use fencepost_cluster::Discovery;
use fencepost_protocol::{
    guard::Target,
    registration::Served,
    status::cel::export::{Destination, Export as Policies, GROUP, policies},
};
use serde_json::json;

use crate::{
    connection::Connection,
    files::{self, Document},
    ui::output::{Output, print},
};

/// Print native admission policies that enforce StatusGuards with no Fencepost in the cluster
///
/// The policies judge every object that the schema allows. If a rule's cannot, nothing is printed, and the error says
/// what would make that rule exportable. Without
/// --api-version, the cluster gives the API version and each target's schema.
#[derive(Args)]
pub(crate) struct Export {
    /// StatusGuards: a file, a folder, or - for standard input
    #[arg(short, long = "filename", required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Use this mode in every namespace, in place of each guard's mode and enforceIn
    #[arg(long, value_parser = ["Enforce", "Warn", "Audit"])]
    mode: Option<String>,
    /// Ask no cluster, and write MutatingAdmissionPolicies in this version: v1 from Kubernetes 1.36, v1beta1 from 1.34.
    /// ValidatingAdmissionPolicies are always v1
    #[arg(long, value_parser = ["v1", "v1beta1", "v1alpha1"], value_name = "VERSION")]
    api_version: Option<String>,
    /// The CRD of a target, in place of the cluster's
    #[arg(long, value_name = "FILE")]
    crd: Vec<PathBuf>,
}

impl Export {
    pub(crate) async fn run(self, connection: &Connection, output: &Output) -> Result<()> {
        let crds = files::read_crds(&self.crd)?;
        let mut documents = files::read(&self.files)?;
        documents.retain(|document| !document.is_foreign());
        ensure!(!documents.is_empty(), "there is no guard in these files");
        let guards = all(documents.into_iter().map(|document| {
            let document = self.with_mode(document)?;
            Ok((document.status_guard()?, document))
        }))?;
        let crd_of = |target| files::crd_of(target, &crds).map(Served::of_crd);
        ensure!(
            crds.is_empty() || guards.iter().any(|(guard, _)| crd_of(&guard.spec.target).is_some()),
            "no guard targets a CRD of --crd: check spec.target"
        );

        let (mut discovery, version) = match self.api_version {
            Some(version) => (None, Some(version)),
            None => ask_cluster(connection).await.map(|(discovery, version)| (Some(discovery), version))?,
        };
        let mut exports = Vec::new();
        for (index, (guard, document)) in guards.iter().enumerate() {
            let place = document.place("metadata.name");
            let is_repeated = guards[..index].iter().any(|(other, _)| other.common.name == guard.common.name);
            ensure!(!is_repeated, "{place}: another guard is named {:?}: rename one", guard.common.name);
            let wanted = &guard.spec.target;
            let target = match (crd_of(wanted), &mut discovery) {
                (None, Some(discovery)) => Some(discovery.served(wanted).await?),
                (crd, _) => crd,
            };
            let place_of_target = document.place("spec.target");
            ensure!(
                target.is_some() || crds.is_empty(),
                "{place_of_target}: --crd has no CRD of {wanted}. Check the spelling, or add its CRD"
            );
            ensure!(
                target.as_ref().is_none_or(|target| !target.versions.is_empty()),
                "{place_of_target}: the cluster does not serve {wanted}. Check the spelling, or give its CRD with --crd"
            );
            let destination = Destination { target: target.as_ref(), mutating_version: version.as_deref() };
            exports
                .push(policies(guard, destination).map(|it| (place, it)).map_err(|problems| document.error(&problems)));
        }
        emit(all(exports)?, output)
    }

    fn with_mode(&self, mut document: Document) -> Result<Document> {
        if let Some(kind @ ("JobGuard" | "ChildGuard")) = document.value["kind"].as_str() {
            bail!(
                "{}: cannot export a {kind}: it needs live reads, which a policy cannot make",
                document.place("kind")
            );
        }
        if let Some((mode, spec)) =
            self.mode.as_ref().zip(document.value.get_mut("spec").and_then(|it| it.as_object_mut()))
        {
            spec.insert("mode".to_owned(), json!(mode));
            spec.remove("enforceIn");
        }
        Ok(document)
    }
}

/// Connects, and finds the version that the cluster prefers for MutatingAdmissionPolicies.
async fn ask_cluster(connection: &Connection) -> Result<(Discovery, Option<String>)> {
    let (cluster, _) = connection.open().await.context("to export with no cluster, give --api-version")?;
    let discovery = Discovery::new(cluster);
    let target = Target { group: GROUP.into(), resource: "mutatingadmissionpolicies".into(), versions: Vec::new() };
    let version = discovery.discover(&target).await?.versions.into_iter().next().map(|version| version.name);
    Ok((discovery, version))
}

/// Every value, or every error.
fn all<T>(results: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut errors = Vec::new();
    let values = results.into_iter().filter_map(|it| it.map_err(|error| errors.push(error.to_string())).ok()).collect();
    ensure!(errors.is_empty(), errors.join("\n"));
    Ok(values)
}

fn emit(exports: Vec<(String, Policies)>, output: &Output) -> Result<()> {
    let mut objects = Vec::new();
    for (place, export) in exports {
        for note in export.notes {
            eprintln!("fencepost: note: {place}: {note}");
        }
        objects.extend(export.objects);
    }
    if output.is_json() {
        return output.emit(&json!({"apiVersion": "v1", "kind": "List", "items": objects}), []);
    }
    objects.iter().try_for_each(|object| print(&format!("---\n{}", serde_saphyr::to_string(object)?)))
}
