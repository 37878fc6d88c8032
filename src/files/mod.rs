//! Reads users' files, however they were saved. Every command reads through here, so all take the same forms.

mod document;
mod folder;
mod limits;
mod reader;
pub(crate) mod recordings;
pub(crate) mod rulebook;
mod split;
mod yaml;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use fencepost_protocol::guard::Target;
use serde_json::Value;

use self::folder::Listing;
pub(crate) use self::{
    document::{Document, kind_names},
    reader::Stream,
};

/// The files of a folder that hold manifests, and those that hold recordings.
const MANIFESTS: &[&str] = &["json", "yaml", "yml"];
const RECORDINGS: &[&str] = &["json", "yaml", "yml", "jsonl", "ndjson", "gz"];

/// The fields of a kustomization that can change what a guard says.
const PATCHES: &[&str] =
    &["patches", "patchesJson6902", "patchesStrategicMerge", "replacements", "transformers", "components"];
/// The other fields that can change a Job's plan or task.
const JOB_EDITS: &[&str] = &[
    "namespace",
    "namePrefix",
    "nameSuffix",
    "images",
    "labels",
    "commonLabels",
    "commonAnnotations",
    "configMapGenerator",
    "secretGenerator",
];

/// The documents in files, in folders, or for `-` on standard input. Lists are unpacked.
pub(crate) fn read(paths: &[PathBuf]) -> Result<Vec<Document>> {
    read_as_written(paths, &kind_names(), PATCHES)
}

/// The Jobs in these files.
pub(crate) fn read_jobs(paths: &[PathBuf]) -> Result<Vec<Document>> {
    let mut documents = read_as_written(paths, &["Job".to_owned()], &[PATCHES, JOB_EDITS].concat())?;
    documents.retain(|document| document.value["kind"] == "Job");
    Ok(documents)
}

/// The objects in these files, as they are written. What is no object, such as kustomize's own settings, is left out.
pub(crate) fn read_objects(paths: &[PathBuf]) -> Result<Vec<Document>> {
    let mut documents = read_as_written(paths, &[], &[])?;
    documents.retain(|document| ["apiVersion", "kind"].iter().any(|field| !document.value[field].is_null()));
    Ok(documents)
}

/// The CRDs in these files, which may hold anything else too.
pub(crate) fn read_crds(paths: &[PathBuf]) -> Result<Vec<Document>> {
    let mut documents = read_as_written(paths, &[], &[])?;
    documents.retain(|document| document.value["kind"] == "CustomResourceDefinition");
    if let (Some(path), []) = (paths.first(), documents.as_slice()) {
        bail!("there is no CustomResourceDefinition in {}", path.display());
    }
    Ok(documents)
}

/// The one object in a file.
pub(crate) fn read_one(path: &Path) -> Result<Document> {
    match <[Document; 1]>::try_from(read(&[path.to_owned()])?) {
        Ok([document]) if document.value.is_object() => Ok(document),
        _ => bail!("{} must hold exactly one object", path.display()),
    }
}

/// The files that `path` stands for, where it names recordings.
pub(crate) fn recordings(path: &Path) -> Result<Vec<PathBuf>> {
    let files = Listing::of(path, RECORDINGS)?.files;
    ensure!(!files.is_empty(), "{} holds no YAML or JSON file", path.display());
    Ok(files)
}

pub(crate) fn crd_of<'a>(target: &Target, crds: &'a [Document]) -> Option<&'a Value> {
    crds.iter().map(|crd| &crd.value).find(|crd| crd["metadata"]["name"] == target.to_string())
}

/// Fails if a kustomization has one of `edits` and there is an object of one of `kinds`. The cluster would get
/// another object than the one that is read here.
fn read_as_written(paths: &[PathBuf], kinds: &[String], edits: &[&str]) -> Result<Vec<Document>> {
    let mut all = Vec::new();
    for path in paths {
        let listing = Listing::of(path, MANIFESTS)?;
        let mut documents = Vec::new();
        for file in &listing.files {
            documents.extend(reader::read(file)?);
        }
        ensure!(!documents.is_empty(), "{} holds no YAML or JSON document", path.display());
        if let Some((place, field)) = listing.first_use_of(edits)
            && let Some(kind) = kinds.iter().find(|kind| documents.iter().any(|it| it.value["kind"] == **kind))
        {
            bail!("{place}: `{field}` may change a {kind}, and only kustomize can apply that: {}", folder::BUILD_IT);
        }
        all.extend(documents);
    }
    Ok(all)
}
