//! `fencepost suggest`

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use fencepost_analysis::suggest::{Learners, Suggestion};
use fencepost_protocol::{
    guard::{Problem, Target},
    registration::{Served, ServedVersion},
};

use crate::{
    connection::{Connection, describe},
    files::{self, Document, recordings, rulebook},
    ui::output::{Output, note, print},
};

/// Write a commented starting guard, in Warn mode, from a resource's schema or from recordings of its writes
#[derive(Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Suggest {
    /// A resource in the cluster, named as kubectl names it
    resource: Option<String>,
    /// Or CRDs: a file, a folder, or - for standard input
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Or recordings of a healthy operator, to learn a guard for each kind in them. Needs no cluster
    #[arg(long, num_args = 1.., value_name = "FILE")]
    from: Vec<PathBuf>,
}

impl Suggest {
    pub(crate) async fn run(self, connection: &Connection, output: &Output) -> Result<()> {
        let mut guards = if let Some(name) = &self.resource {
            let (cluster, _) = connection.open().await?;
            let (resolved, version) = describe(&cluster, name).await?;
            vec![Suggestion::from_schema(&resolved.target(), &version)]
        } else if self.from.is_empty() {
            files::read_crds(&self.files)?.iter().map(from_crd).collect::<Result<_>>()?
        } else {
            learn(&self.from, connection.namespace.as_deref())?
        };
        let ready = rulebook::ready_guards()?;
        for guard in &mut guards {
            guard.compile().map_err(|problems| anyhow!(Problem::join(&problems)))?;
            if let Some(warning) = guard.warning() {
                note(&warning);
            }
            if let Some(ready) = ready.iter().find(|ready| rulebook::is_for(ready, guard.target())) {
                let file = format!("manifests/guards/{}.yaml", ready.common.name);
                guard.note(format!(
                    "Note: Prefer the ready guard, {file}, which was written from the operator's source."
                ));
            }
        }
        if output.is_json() {
            return guards.iter().try_for_each(|guard| output.emit(&guard.manifest(), []));
        }
        print(&guards.iter().map(Suggestion::to_string).collect::<Vec<_>>().join("---\n"))
    }
}

fn from_crd(crd: &Document) -> Result<Suggestion> {
    let spec = &crd.value["spec"];
    let names = spec["group"].as_str().zip(spec["names"]["plural"].as_str());
    let (group, resource) =
        names.with_context(|| format!("{}: the CRD lacks its group or plural", crd.place("spec")))?;
    let stored = spec["versions"].as_array().into_iter().flatten().find(|version| version["storage"] == true);
    let is_stored = |version: &ServedVersion| stored.is_some_and(|stored| stored["name"] == version.name);
    let version = Served::of_crd(&crd.value).versions.into_iter().max_by_key(is_stored);
    let version = version.with_context(|| format!("{}: the CRD serves no version", crd.place("spec.versions")))?;
    let target = Target { group: group.to_owned(), resource: resource.to_owned(), versions: Vec::new() };
    Ok(Suggestion::from_schema(&target, &version))
}

/// What casts doubt on a recording also goes to standard error, since the guard is often sent to a file unread.
fn learn(files: &[PathBuf], namespace: Option<&str>) -> Result<Vec<Suggestion>> {
    let mut learners = Learners::default();
    let replayed = recordings::replay(files, namespace, |event, place| {
        learners.learn(event, place.file, place.line);
        Ok(())
    })?;
    for doubt in replayed.notes.into_iter().chain(learners.suspicions()) {
        note(&doubt);
    }
    let guards = learners.suggestions();
    ensure!(!guards.is_empty(), "no status changes in this recording: record while the operator has work to do");
    Ok(guards)
}
