//! Judges the operator's creates and deletes by the ChildGuards of `-f`. The operator counts as one of their `writers`.

use std::collections::HashMap;

use anyhow::{Result, anyhow};
use fencepost_cluster::{ChildWrite, Cluster, Discovery};
use fencepost_protocol::{
    child::{Facts, Fit, Guard, Write},
    provoke::Call,
    registration::CompiledGuard,
    status::Violation,
};

use crate::input::Document;

pub(super) struct FittedGuard {
    pub(super) guard: Guard,
    pub(super) fit: Fit,
}

impl FittedGuard {
    pub(super) async fn new(cluster: &Cluster, document: &Document) -> Result<Self> {
        let (guard, discovery, mut served) = (document.child_guard()?, Discovery::new(cluster.clone()), HashMap::new());
        for target in guard.targets() {
            served.insert(target.to_string(), discovery.discover(target).await?);
        }
        let problems = guard.check_against(&served);
        if !problems.is_empty() {
            return Err(document.error(&problems));
        }
        let fit = guard.fit(&served).map_err(|fault| anyhow!("{}: {}", document.place("spec"), fault.message))?;
        Ok(Self { guard, fit })
    }

    pub(super) fn targets(&self, call: &Call) -> bool {
        self.guard.spec().target.to_string() == call.target.to_string()
    }

    /// Makes the live reads that the webhook would.
    pub(super) async fn violations(&self, cluster: &Cluster, call: &Call, write: &Write) -> Result<Vec<Violation>> {
        let (Self { guard, fit }, mut facts) = (self, Facts::default());
        let namespace = write.child["metadata"]["namespace"].as_str().unwrap_or_default();
        let judged = ChildWrite { guard, fit, write, version: &call.version, namespace };
        loop {
            let verdict = guard.judge(fit, write, &facts);
            let Some(need) = verdict.needs.first() else { return Ok(verdict.violations) };
            cluster.read_for_child(&judged, need, &mut facts).await?;
        }
    }
}
