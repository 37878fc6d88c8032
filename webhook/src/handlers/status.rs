//! Writes to the targets of StatusGuards.

use std::{collections::BTreeSet, sync::Arc};

use fencepost_cluster::decide;
use fencepost_protocol::{
    WriteScope,
    job::newest::StaleJob,
    registration::{GuardRef, GuardRoute, Shape},
    status::{self, Answer, Facts, Guard, Need, RuleFit, Verdict, Write},
};
use tracing::Instrument;

use crate::{Webhook, error::ReviewError, live::require_selected, reply::Reply, review::Request};

fn scope(shape: &Shape, request: &Request) -> WriteScope {
    shape.scope_of(&request.asked_for.as_ref().unwrap_or(&request.resource).version, request.on_status())
}

pub(crate) async fn judge(
    webhook: &Webhook,
    route: &GuardRoute,
    version: &GuardRef,
    guard: Arc<Guard>,
    request: &mut Request,
) -> Result<Reply, ReviewError> {
    let (shape, mut fit) = route.detail.as_deref().and_then(RuleFit::parse_detail).ok_or(ReviewError::UnknownRoute)?;
    // The entry counts the rules of its own generation, and an edit may have moved them. If the look-up fails, that
    // count is still the best there is.
    if *version != route.guard
        && !fit.is_empty()
        && let Ok(served) = webhook.limits.read_live(webhook.schemas.recent(vec![&guard.spec.target])).await
    {
        fit = served.values().find_map(|served| guard.rule_fit(served)).map_or(fit, |later| fit.updated(later));
    }
    let guard = if fit.is_empty() { guard } else { Arc::new(guard.fitted(fit)) };
    let stored = request.old_object.take();
    let write = Write::new(scope(&shape, request), request.user_info.clone(), stored, request.sent()?);
    judge_by(webhook, route, (version, guard), &shape, request, &write).await
}

async fn judge_by(
    webhook: &Webhook,
    route: &GuardRoute,
    (version, guard): (&GuardRef, Arc<Guard>),
    shape: &Shape,
    request: &Request,
    write: &Write,
) -> Result<Reply, ReviewError> {
    let phase = route.phase;
    let current = *version == route.guard;
    let span = || super::origin(route, request).span();
    let sent = request.sent()?;
    let judge = |facts: &Facts| {
        if current { guard.judge(write, Some(phase), facts) } else { guard.judge_ahead(write, phase, facts) }
    };
    let needs = |verdict: &Verdict| -> BTreeSet<Need> { verdict.unjudged.iter().map(|it| it.need.clone()).collect() };
    let decision = |facts: &Facts| {
        let verdict = judge(facts);
        if verdict.unjudged.is_empty() { Ok(verdict) } else { Err(needs(&verdict)) }
    };
    let fetch = |needs: BTreeSet<Need>, mut facts| {
        let cluster = &webhook.cluster;
        let namespaces = &guard.common.namespaces;
        let writer = &write.user;
        let reads = async move {
            require_selected(cluster, namespaces, &request.namespace).await?;
            cluster.read_for_status(writer, needs.into_iter().collect(), &mut facts).await?;
            Ok(facts)
        };
        webhook.limits.read_live(reads.instrument(span()))
    };
    // If a read fails, the rules that need none still have their say.
    let (Verdict { answer, violations, grants_claim, stale_jobs, .. }, failure) = match decide(decision, fetch).await {
        Ok(verdict) => (verdict, None),
        Err(error) => (judge(&Facts::default()), Some(error)),
    };

    if !stale_jobs.is_empty() && !request.dry_run {
        delete(webhook, &stale_jobs).instrument(span()).await;
    }

    let is_undone = matches!(&answer, Answer::Amend(amended) if write.is_no_op(amended));
    let mut reply = match answer {
        Answer::Allow if grants_claim => Reply::amend(sent, &status::add_receipt(sent.clone())),
        Answer::Allow => Reply::default(),
        Answer::Deny(refusal) => refusal.into(),
        Answer::Amend(amended) => {
            let kept = write.resend(sent, amended);
            Reply::amend(sent, &if grants_claim { status::add_receipt(kept) } else { kept })
        }
    };
    super::warn_of(&violations, &mut reply);
    if !violations.is_empty() {
        let object = request.object_name(&write.new);
        let marked = webhook.marked((version, &guard), shape.custom, &object, &violations).await;
        webhook.report((route, &guard.common), request, &write.new, is_undone, marked, &mut reply);
    }
    if let Some(error) = failure {
        if current && super::fails_open(guard.spec.mode) {
            return Err(error);
        }
        reply = span().in_scope(|| reply.apply_failure_policy(guard.common.failure_policy, &guard.common.name, &error));
    }
    Ok(Reply { mode: Some(guard.spec.mode), ..reply })
}

/// A failure changes no answer. The operator retries its refused write, and that tries the delete again.
async fn delete(webhook: &Webhook, jobs: &[StaleJob]) {
    let deletes = async {
        for job in jobs {
            webhook.cluster.delete_stale_job(job).await?;
            tracing::info!(namespace = job.namespace, job = job.name, "deleted a Job that ran on old config");
        }
        Ok(())
    };
    if let Err(error) = webhook.limits.read_live(deletes).await {
        tracing::warn!(%error, "a Job that ran on old config stays");
    }
}

pub(crate) fn strip(request: &Request) -> Result<Reply, ReviewError> {
    let sent = request.sent()?;
    Ok(Reply::amend(sent, &status::strip(request.old_object.as_ref(), sent)))
}
