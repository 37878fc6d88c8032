//! The reads that explaining a ChildGuard, or a child, takes.

use std::collections::HashMap;

use anyhow::{Result, anyhow};
use fencepost_cluster::{Cluster, Discovery};
use fencepost_protocol::{
    child::{Guard, spec::ChildGuard},
    kinds::{AnyGuard, GuardKind},
    names,
};
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::Value;

use super::{
    child_guard::OperatorDelete,
    explanation::Explanation,
    object::{Subject, read_guard},
};
use crate::commands::report::{live, unready::Unready};

pub(super) async fn explain_guard(cluster: &Cluster, object: &Value) -> Result<Explanation> {
    let stored = ChildGuard::deserialize(object).map_err(|error| anyhow!("cannot read this ChildGuard: {error}"))?;
    // Only an admin may make these reads. Anyone else learns what the guard's Ready condition says.
    let has_entry = unless_forbidden(has_entry(cluster, &stored.name_any()).await)?;
    let lacking = unless_forbidden(live::lacking_rights(cluster, &stored).await)?;
    Ok(Explanation::of_child_guard(&stored, has_entry, &lacking.unwrap_or_default()))
}

fn unless_forbidden<T>(read: fencepost_cluster::Result<T>) -> fencepost_cluster::Result<Option<T>> {
    match read {
        Err(error) if error.has_code(403) => Ok(None),
        read => read.map(Some),
    }
}

async fn has_entry(cluster: &Cluster, guard: &str) -> fencepost_cluster::Result<bool> {
    let name = format!("{guard}.child.{}", names::GROUP);
    Ok(live::entries(cluster).await?.iter().flatten().flatten().any(|entry| entry["name"] == name))
}

/// Says which ChildGuards select the object, and what each would answer to the operator's delete.
pub(super) async fn explain_child(cluster: &Cluster, subject: &Subject<'_>) -> Result<Explanation> {
    let mut explanation = Explanation { fine: true, ..Explanation::default() };
    let guards = match live::guards(cluster, GuardKind::Child).await {
        Err(error) if error.has_code(403) => {
            return Ok(explanation.with_fault("You may not list ChildGuards, so none is shown.".into()));
        }
        listed => listed?,
    };
    let mut discovery = Discovery::new(cluster.clone());
    for stored in guards.iter().filter(|guard| subject.is_selected_by(guard)) {
        let guard = match read_guard(GuardKind::Child, stored).map(|guard| subject.part_of(guard)) {
            Ok(AnyGuard::Child(guard)) => guard,
            Ok(_) => continue,
            Err(fault) => {
                explanation = explanation.with_fault(fault);
                continue;
            }
        };
        explanation.facts.push(format!(
            "ChildGuard {} ({:?}) selects it.",
            guard.common.name.as_str(),
            guard.spec.mode
        ));
        if let Some(Unready { problem, .. }) = Unready::of(stored) {
            explanation =
                explanation.with_fault(format!("What follows holds only if the guard is in force, and {problem}."));
        }
        match explain_delete(cluster, &mut discovery, &guard, subject.object).await {
            Ok(found) => explanation.facts.extend(found),
            Err(error) => {
                explanation =
                    explanation.with_fault(format!("What would come of the operator's delete is unknown: {error}"));
            }
        }
    }
    Ok(explanation)
}

async fn explain_delete(
    cluster: &Cluster,
    discovery: &mut Discovery,
    guard: &Guard,
    child: &Value,
) -> Result<Vec<String>> {
    let mut served = HashMap::new();
    for target in guard.targets() {
        // Not everyone may read CRDs, but everyone may use discovery.
        let found = match unless_forbidden(discovery.served(target).await)? {
            Some(found) => found,
            None => discovery.discover(target).await?,
        };
        served.insert(target.to_string(), found);
    }
    let fit = guard.fit(&served).map_err(|fault| anyhow!(fault.message))?;
    let delete = OperatorDelete::new(guard, &fit, child);
    let namespace = child["metadata"]["namespace"].as_str().unwrap_or_default();
    let owner = match delete.owner_to_read() {
        Some(name) => Some(cluster.owner(guard, &fit, namespace, &name).await?),
        None => None,
    };
    Ok(delete.explain(owner))
}
