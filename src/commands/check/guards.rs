//! Validates the guards in the files, and checks them against the CRDs of `--crd`.

use std::collections::HashMap;

use anyhow::{Result, anyhow};
use fencepost_protocol::{
    child,
    guard::{Problem, Target},
    kinds::GuardKind,
    registration::Served,
    status,
};

use crate::files::{Document, crd_of, kind_names};

/// The valid guards of the kinds that judge writes and cases.
#[derive(Default)]
pub(super) struct Guards {
    pub(super) status: Vec<status::Guard>,
    pub(super) child: Vec<child::Guard>,
}

impl Guards {
    /// Validates one guard of any kind, and returns its warnings.
    pub(super) fn add(&mut self, document: &Document, crds: &[Document]) -> Result<Vec<String>> {
        match document.value["kind"].as_str().unwrap_or_default() {
            "StatusGuard" => {
                self.status.push(status_guard(document, crds)?.enforcing());
                Ok(Vec::new())
            }
            "ChildGuard" => {
                let guard = child_guard(document, crds)?;
                let warnings = guard.warnings();
                self.child.push(guard);
                Ok(warnings)
            }
            written => {
                let kind = GuardKind::by_name(written);
                let kind = kind
                    .ok_or_else(|| anyhow!("{}: kind must be {}", document.place("kind"), kind_names().join(" or ")))?;
                Ok(kind.compile_file(&document.value).map_err(|problems| document.error(&problems))?.warnings())
            }
        }
    }

    /// Whether one of `crds` defines a guard's target or owner.
    pub(super) fn use_any(&self, crds: &[Document]) -> bool {
        let targets = self.status.iter().map(|guard| &guard.spec.target);
        targets.chain(self.child.iter().flat_map(child::Guard::targets)).any(|target| crd_of(target, crds).is_some())
    }
}

pub(super) fn child_guard(document: &Document, crds: &[Document]) -> Result<child::Guard> {
    let guard = document.child_guard()?;
    let served = |target: &Target| Some((target.to_string(), Served::of_crd(crd_of(target, crds)?)));
    let served: HashMap<_, _> = guard.targets().into_iter().filter_map(served).collect();
    let problems = guard.check_against(&served);
    if problems.is_empty() { Ok(guard) } else { Err(document.error(&problems)) }
}

fn status_guard(document: &Document, crds: &[Document]) -> Result<status::Guard> {
    let guard = document.status_guard()?;
    let Some(served) = crd_of(&guard.spec.target, crds).map(Served::of_crd) else { return Ok(guard) };
    let Err(fault) = served.versions_for(&guard) else {
        return Ok(guard.fitted(guard.rule_fit(&served).unwrap_or_default()));
    };
    let problems = served
        .versions
        .iter()
        .map(|version| guard.check_paths(&version.schema))
        .filter(|problems| !problems.is_empty())
        .min_by_key(Vec::len);
    Err(document
        .error(&problems.unwrap_or_else(|| vec![Problem { field: "spec.target".to_owned(), message: fault.message }])))
}
