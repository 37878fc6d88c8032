//! Judges the operator's writes by the ChildGuards of `-f`. The operator counts as one of their `writers`.

use std::collections::HashMap;

use anyhow::{Result, anyhow};
use fencepost_analysis::provoke::Call;
use fencepost_cluster::{ChildWrite, Cluster, Discovery};
use fencepost_protocol::{
    child::{Facts, Fit, Guard, Write},
    guard::Violation,
};

use crate::files::Document;

pub(super) struct FittedGuard {
    pub(super) guard: Guard,
    pub(super) fit: Fit,
}

impl FittedGuard {
    pub(super) async fn new(cluster: &Cluster, document: &Document) -> Result<Self> {
        let guard = document.child_guard()?;
        let discovery = Discovery::new(cluster.clone());
        let mut served = HashMap::new();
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
        self.guard.spec.target.to_string() == call.target.to_string()
    }

    /// Makes the live reads that the webhook would.
    pub(super) async fn violations(&self, cluster: &Cluster, call: &Call, write: &Write) -> Result<Vec<Violation>> {
        let Self { guard, fit } = self;
        let namespace = write.child["metadata"]["namespace"].as_str().unwrap_or_default();
        let judged = &ChildWrite { guard, fit, write, version: &call.version, namespace };
        let decision = |facts: &Facts| {
            let verdict = guard.judge(fit, write, facts);
            verdict.needs.first().cloned().map_or(Ok(verdict.violations), Err)
        };
        let fetch = |need, mut facts| async move {
            cluster.read_for_child(judged, &need, &mut facts).await?;
            Ok(facts)
        };
        fencepost_cluster::decide(decision, fetch).await
    }
}
