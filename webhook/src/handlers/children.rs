//! Writes of the targets of ChildGuards.

use std::collections::BTreeSet;

use fencepost_cluster::{ChildWrite, decide};
use fencepost_protocol::{
    child::{Facts, Fit, Guard, Need, Verdict, Write},
    names,
    registration::{GuardRef, GuardRoute},
};

use crate::{Webhook, error::ReviewError, live::require_selected, reply::Reply, review::Request};

pub(crate) async fn judge(
    webhook: &Webhook,
    route: &GuardRoute,
    version: &GuardRef,
    guard: &Guard,
    request: &Request,
) -> Result<Reply, ReviewError> {
    let fit = route.detail.as_deref().and_then(|detail| detail.parse().ok()).ok_or(ReviewError::UnknownRoute)?;
    let write = Write::between(request.user_info.clone(), request.old_object.clone(), request.sent().ok().cloned());
    let write = write.ok_or_else(|| ReviewError::Malformed("the review has no object".to_owned()))?;

    // An edit may have changed the owner or moved the rules, so the entry's fit is only for its own generation.
    let fit =
        if *version == route.guard { Ok(fit) } else { webhook.limits.read_live(look_up_fit(webhook, guard)).await };
    let (verdict, failure) = match fit {
        Ok(fit) => match with_live_reads(webhook, request, guard, &fit, &write).await {
            Ok(verdict) => (verdict, None),
            // The rules that need no read still have their say.
            Err(error) => (guard.judge(&fit, &write, &Facts::default()), Some(error)),
        },
        Err(error) => (Verdict::default(), Some(error)),
    };

    let mut reply = verdict.refusal.map(Reply::from).unwrap_or_default();
    if let Some(name) = verdict.name {
        let mut named = write.child.clone();
        named["metadata"]["name"] = name.into();
        reply = Reply::amend(&write.child, &named);
    }
    super::warn_of(&verdict.violations, &mut reply);
    webhook.report((route, &guard.common), request, &write.child, false, verdict.violations, &mut reply);
    if let Some(error) = failure {
        if *version == route.guard && super::fails_open(guard.spec.mode) {
            return Err(error);
        }
        reply = reply.apply_failure_policy(guard.common.failure_policy, &guard.common.name, &error);
    }
    Ok(Reply { mode: Some(guard.spec.mode), ..reply })
}

async fn look_up_fit(webhook: &Webhook, guard: &Guard) -> Result<Fit, ReviewError> {
    let served = webhook.schemas.recent(guard.targets()).await?;
    guard.fit(&served).map_err(|fault| ReviewError::Unavailable(fault.message))
}

async fn with_live_reads(
    webhook: &Webhook,
    request: &Request,
    guard: &Guard,
    fit: &Fit,
    write: &Write,
) -> Result<Verdict, ReviewError> {
    let judged = &ChildWrite { guard, fit, write, version: &request.resource.version, namespace: &request.namespace };
    if !names::is_label(judged.version) {
        return Err(ReviewError::Malformed("the review's version is no valid name".to_owned()));
    }
    let decision = |facts: &Facts| {
        let verdict = guard.judge(fit, write, facts);
        if verdict.needs.is_empty() { Ok(verdict) } else { Err(verdict.needs) }
    };
    let fetch = |needs: BTreeSet<Need>, mut facts: Facts| {
        webhook.limits.read_live(async move {
            // The first round of reads checks the namespace.
            if facts.owner.is_none() && facts.name_holder.is_none() {
                require_selected(&webhook.cluster, &guard.common.namespaces, judged.namespace).await?;
            }
            for need in &needs {
                webhook.cluster.read_for_child(judged, need, &mut facts).await?;
            }
            Ok(facts)
        })
    };
    decide(decision, fetch).await
}
