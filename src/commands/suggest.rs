//! `fencepost suggest`

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use fencepost_protocol::{
    api::Target,
    registration::{Served, ServedVersion},
    status::Suggestion,
};

use crate::{
    connection::{Connection, describe},
    input,
    output::{Output, print},
};

/// Write a commented starting guard, in Warn mode, from a resource's schema
#[derive(Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Suggest {
    /// A resource in the cluster, named as kubectl names it
    resource: Option<String>,
    /// Or CRDs: a file, a folder, or - for standard input
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
}

impl Suggest {
    pub(crate) async fn run(self, connection: &Connection, output: &Output) -> Result<()> {
        let mut guards = Vec::new();
        if let Some(name) = &self.resource {
            let (cluster, _) = connection.open().await?;
            let (resolved, version) = describe(&cluster, name).await?;
            guards.push(Suggestion::from_schema(&resolved.target(), &version));
        }
        for crd in
            input::read(&self.files)?.iter().filter(|document| document.value["kind"] == "CustomResourceDefinition")
        {
            let spec = &crd.value["spec"];
            let names = spec["group"].as_str().zip(spec["names"]["plural"].as_str());
            let (group, resource) =
                names.with_context(|| format!("{}: the CRD lacks its group or plural", crd.place("spec")))?;
            let stored = spec["versions"].as_array().into_iter().flatten().find(|version| version["storage"] == true);
            let is_stored = |version: &ServedVersion| stored.is_some_and(|stored| stored["name"] == version.name);
            let version = Served::of_crd(&crd.value).versions.into_iter().max_by_key(is_stored);
            let version =
                version.with_context(|| format!("{}: the CRD serves no version", crd.place("spec.versions")))?;
            guards.push(Suggestion::from_schema(
                &Target { group: group.to_owned(), resource: resource.to_owned(), versions: Vec::new() },
                &version,
            ));
        }
        ensure!(!guards.is_empty(), "there is no CustomResourceDefinition in these files");
        if output.is_json() {
            return guards.iter().try_for_each(|guard| output.emit(&guard.manifest(), []));
        }
        print(&guards.iter().map(Suggestion::to_string).collect::<Vec<_>>().join("---\n"))
    }
}
