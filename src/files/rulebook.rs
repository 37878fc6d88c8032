//! Chooses the StatusGuards that `audit` and `provoke` judge a resource by.

use anyhow::{Result, anyhow};
use fencepost_analysis::suggest::Suggestion;
use fencepost_protocol::{
    guard::{Problem, Target, decode},
    status::{Guard, spec::StatusGuard},
};
use serde_json::Value;

use super::Document;

/// The guards of `-f`, or without that flag the ready guards and then the conventions.
pub(crate) struct Rulebook {
    guards: Vec<Guard>,
    pub(crate) is_given: bool,
}

impl Rulebook {
    pub(crate) fn new(given: &[Document]) -> Result<Self> {
        let guards = given.iter().filter(|document| document.value["kind"] == "StatusGuard");
        let guards = if given.is_empty() {
            ready_guards()?
        } else {
            guards.map(Document::status_guard).collect::<Result<_>>()?
        };
        Ok(Self { guards, is_given: !given.is_empty() })
    }

    /// The guards that the user has given.
    pub(crate) fn given(&self) -> &[Guard] {
        if self.is_given { &self.guards } else { &[] }
    }

    /// The guards of one resource. Without `-f`, only a resource that may not be guarded has none.
    pub(crate) fn guards_of(&self, target: &Target) -> Vec<Guard> {
        let guards = self.guards.iter().filter(|guard| is_for(guard, target));
        let mut guards: Vec<_> = guards.cloned().collect();
        if guards.is_empty() && !self.is_given {
            guards.extend(Suggestion::from_conventions(target).compile());
        }
        guards
    }
}

pub(crate) fn is_for(guard: &Guard, target: &Target) -> bool {
    let Target { group, resource, .. } = &guard.spec.target;
    (group, resource) == (&target.group, &target.resource)
}

/// The guards of `manifests/guards`. Each has the name of its file.
pub(crate) fn ready_guards() -> Result<Vec<Guard>> {
    let compile = |text: &&str| {
        let guard = decode::<StatusGuard>(&serde_saphyr::from_str::<Value>(text)?);
        guard.and_then(|guard| Guard::compile(&guard)).map_err(|problems| anyhow!(Problem::join(&problems)))
    };
    fencepost_manifests::READY_GUARDS.iter().map(compile).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    #[test]
    fn every_ready_guard_is_embedded() {
        let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/guards")).unwrap();
        let files: BTreeSet<_> = files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
        assert_eq!(
            files,
            super::ready_guards().unwrap().iter().map(|guard| format!("{}.yaml", guard.common.name)).collect()
        );
    }
}
