//! What `explain` says about a ChildGuard, and about a child that one selects.

use std::collections::HashMap;

use anyhow::{Result, anyhow};
use fencepost_cluster::{Cluster, Discovery};
use fencepost_protocol::{
    child::{Facts, Fit, Guard, Need, Operation, Write, spec::ChildGuard},
    guard::{Mode, Problem},
    json,
    kinds::{AnyGuard, GuardKind},
    names,
};
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::Value;

use super::{
    explanation::Explanation,
    object::{Subject, read_guard},
};
use crate::commands::report::{
    live,
    unready::{CHECK_THE_CONTROLLER, Unready},
};

pub(super) async fn explain_guard(cluster: &Cluster, object: &Value) -> Result<Explanation> {
    let stored = ChildGuard::deserialize(object).map_err(|error| anyhow!("cannot read this ChildGuard: {error}"))?;
    let name = stored.name_any();
    // Only an admin may make these reads. Anyone else learns what the guard's Ready condition says.
    let has_entry = unless_forbidden(has_entry(cluster, &name).await)?;
    let lacking = unless_forbidden(live::lacking_rights(cluster, &stored).await)?.unwrap_or_default();

    let mode = stored.spec.mode;
    let unready = Unready::of(&serde_json::json!(stored));
    let state = match (has_entry, &unready) {
        (Some(false), _) => "is not in force: the webhook configurations have no entry for it",
        (_, None) => "is in force",
        (Some(true), Some(_)) => "is in the webhook configurations, but may not be wholly in force",
        (None, Some(_)) => "may not be in force",
    };
    let fine = unready.is_none() && has_entry != Some(false) && lacking.is_empty();
    let mut facts = vec![format!("ChildGuard {name} ({mode:?}) {state}.")];
    let mut next = Vec::new();
    if let Some(unready) = &unready {
        facts.push(format!("The reason is that {}.", unready.problem));
        next.push(unready.fix.clone());
    } else if has_entry == Some(false) {
        next.push(CHECK_THE_CONTROLLER.to_owned());
    }
    match Guard::compile(&stored) {
        Err(problems) => facts.push(format!("It is invalid: {}", Problem::join(&problems))),
        Ok(guard) => {
            facts.extend(guard.describe());
            for right in guard.permissions() {
                let needs = if lacking.contains(&right) { "lacks" } else { "needs" };
                facts.push(format!("Fencepost {needs} the right to {} {}.", right.verb, right.target));
            }
        }
    }
    for right in &lacking {
        if !next.iter().any(|said| said.contains(&right.fix)) {
            next.push(right.fix.clone());
        }
    }
    Ok(Explanation { fine, facts, next })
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
        explanation.facts.push(format!("ChildGuard {} ({:?}) selects it.", guard.common.name, guard.spec.mode));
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
        served.insert(target.to_string(), discovery.served_to_anyone(target).await?);
    }
    let fit = guard.fit(&served).map_err(|fault| anyhow!(fault.message))?;
    let write = Write { operation: Operation::Delete, user: guard.operator(), child: child.clone(), old: None };
    let namespace = child["metadata"]["namespace"].as_str().unwrap_or_default();
    let mut owner = None;
    for need in guard.judge(&fit, &write, &Facts::default()).needs {
        if let Need::Owner(name) = need {
            owner = Some(cluster.owner(guard, &fit, namespace, &name).await?);
        }
    }
    Ok(describe_delete(guard, &fit, &write, owner))
}

/// Says which owner the child names, and what would come of the operator's delete. `owner` is as in [`Facts::owner`].
fn describe_delete(guard: &Guard, fit: &Fit, write: &Write, owner: Option<Value>) -> Vec<String> {
    let mut facts = Vec::new();
    if let Some((name, uid)) = guard.owner_of(fit, &write.child) {
        let state = match &owner {
            None => "",
            Some(Value::Null) => ", which does not exist",
            Some(it) if uid.is_some_and(|uid| it["metadata"]["uid"] != uid) => ", which now has another UID",
            Some(it) if !it["metadata"]["deletionTimestamp"].is_null() => ", which is being deleted",
            Some(_) => ", which exists",
        };
        facts.push(format!("It names the owner {}/{}{state}.", guard.owner, json::one_line(name, 253)));
    }
    if let Some(why) = guard.why_ignored(fit, write) {
        facts.push(format!("The operator's delete would not be judged: {why}."));
        return facts;
    }
    let verdict = guard.judge(fit, write, &Facts { owner, ..Facts::default() });
    let mode = guard.spec.mode;
    facts.push(match (&verdict.refusal, verdict.violations.first()) {
        (Some(refusal), _) => format!("The operator's delete would be refused now: {refusal}"),
        (None, Some(violation)) if mode == Mode::Enforce => {
            format!("The operator's delete would be allowed with a warning: {violation}")
        }
        (None, Some(violation)) => {
            format!("The operator's delete would be allowed under {mode:?}, and reported: {violation}")
        }
        (None, None) => "The operator's delete would be allowed now: no rule keeps it.".to_owned(),
    });
    if verdict.refusal.is_some()
        && write.child["metadata"]["annotations"][names::OVERRIDE] == guard.common.name.as_str()
    {
        facts.push(format!("It has the annotation {}, so a writer who may override is let through.", names::OVERRIDE));
    }
    facts
}
