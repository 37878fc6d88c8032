//! Finds the files that a path stands for.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{document::Document, reader};

const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// The fields of a kustomization that list manifests and other folders.
const INCLUDES: [&str; 3] = ["resources", "bases", "components"];
pub(super) const BUILD_IT: &str = "pipe the output of `kubectl kustomize` to this command, and give - as the file";

/// A file, or the files of a folder together with those that its kustomization includes.
#[derive(Default)]
pub(super) struct Listing {
    pub(super) files: Vec<PathBuf>,
    kustomizations: Vec<Document>,
    /// The real paths of what has been listed, and of what is no manifest.
    settled: HashSet<PathBuf>,
}

impl Listing {
    pub(super) fn of(path: &Path, extensions: &[&str]) -> Result<Self> {
        let mut listing = Self::default();
        if !path.is_dir() {
            listing.files.push(path.to_owned());
            return Ok(listing);
        }
        listing.include(path, extensions)?;
        // Test cases lie beside the guards, and no kustomization lists them.
        listing.add_files_of(path, extensions)?;
        Ok(listing)
    }

    /// Where a kustomization first sets one of `fields`, and which.
    pub(super) fn first_use_of<'a>(&self, fields: &[&'a str]) -> Option<(String, &'a str)> {
        self.kustomizations.iter().find_map(|kustomization| {
            let field = fields.iter().find(|field| !strings(&kustomization.value[**field]).is_empty())?;
            Some((kustomization.place(field), *field))
        })
    }

    fn include(&mut self, path: &Path, extensions: &[&str]) -> Result<()> {
        if !self.settle(path) {
            return Ok(());
        }
        if !path.is_dir() {
            self.files.push(path.to_owned());
            return Ok(());
        }
        let Some(file) = KUSTOMIZATIONS.iter().map(|name| path.join(name)).find(|file| file.is_file()) else {
            return self.add_files_of(path, extensions);
        };
        self.settle(&file);
        for kustomization in reader::read(&file)? {
            for field in INCLUDES {
                for name in strings(&kustomization.value[field]) {
                    let included = path.join(name);
                    let place = kustomization.place(field);
                    ensure!(included.exists(), "{place}: one of the {field} is no local file or folder: {BUILD_IT}");
                    self.include(&included, extensions)?;
                }
            }
            // Any other file that it names is a patch, a setting, or a generator's input, which is written KEY=FILE.
            for name in strings(&kustomization.value) {
                let file = path.join(name.split_once('=').map_or(name, |(_, file)| file));
                if file.is_file() {
                    self.settle(&file);
                }
            }
            self.kustomizations.push(kustomization);
        }
        Ok(())
    }

    fn add_files_of(&mut self, folder: &Path, extensions: &[&str]) -> Result<()> {
        let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut files: Vec<_> = entries.with_context(|| format!("cannot read {}", folder.display()))?;
        files.sort();
        for file in files {
            let extension = file.extension().unwrap_or_default();
            let is_wanted = file.is_file() && extensions.iter().any(|known| extension.eq_ignore_ascii_case(known));
            if is_wanted && self.settle(&file) {
                self.files.push(file);
            }
        }
        Ok(())
    }

    /// Returns whether the path is new.
    fn settle(&mut self, path: &Path) -> bool {
        self.settled.insert(path.canonicalize().unwrap_or_else(|_| path.to_owned()))
    }
}

/// All the strings in a value, at any depth.
fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(members) => members.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}
