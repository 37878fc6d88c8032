//! Writes to the targets of StatusGuards.

use std::{
    collections::BTreeSet,
    sync::{Arc, LazyLock},
};

use fencepost_protocol::{
    api::StatusGuard,
    partial::Reads,
    registration::{GuardRef, GuardRoute, Shape},
    status::{self, Answer, Facts, Guard, Need, RuleFit, Verdict, Write, WriteScope},
};
use tracing::Instrument;

use crate::{
    Webhook, count,
    error::ReviewError,
    live::{decide, require_selected},
    reply::Reply,
    review::Request,
    weight::within_parse_budget,
};

fn scope(shape: &Shape, request: &Request<'_>) -> WriteScope {
    shape.door(&request.asked_for.as_ref().unwrap_or(&request.resource).version, request.on_status())
}

pub(crate) async fn judge(webhook: &Webhook, route: &GuardRoute, request: &Request<'_>) -> Result<Reply, ReviewError> {
    let (shape, mut fit) = route.detail.as_deref().and_then(RuleFit::parse_detail).ok_or(ReviewError::UnknownRoute)?;
    // The entry may have outlived its guard, or the guard's target.
    let guard = webhook.guard::<StatusGuard>(route, request).await?;
    let Some((version, guard)) = guard.filter(|(_, guard)| request.is_for(&guard.spec().target)) else {
        return Ok(Reply::default());
    };
    // The entry counts the rules of its own generation, and an edit may have moved them. If the look-up fails, that
    // count is still the best there is.
    if version != route.guard
        && !fit.is_empty()
        && let Ok(served) = webhook.limits.read_live(webhook.schemas.recent(vec![&guard.spec().target])).await
    {
        fit = served.values().find_map(|served| guard.rule_fit(served)).map_or(fit, |later| fit.updated(later));
    }
    let guard = if fit.is_empty() { guard } else { Arc::new(guard.fitted(fit)) };
    let weight = request.weight(guard.reads())?;
    within_parse_budget(&webhook.limits, weight, judge_by(webhook, route, (&version, guard), &shape, request)).await
}

async fn judge_by(
    webhook: &Webhook,
    route: &GuardRoute,
    (version, guard): (&GuardRef, Arc<Guard>),
    shape: &Shape,
    request: &Request<'_>,
) -> Result<Reply, ReviewError> {
    let (phase, current) = (route.phase, *version == route.guard);
    let span = || super::origin(route, request).span();
    let (stored, sent) = (request.stored(guard.reads())?, request.sent(guard.reads())?);
    let write = Write::new(scope(shape, request), request.user_info.clone(), stored, sent);
    let judge = |facts: &Facts| {
        if current { guard.judge(&write, Some(phase), facts) } else { guard.judge_ahead(&write, phase, facts) }
    };
    let needs = |verdict: &Verdict| -> BTreeSet<Need> { verdict.unjudged.iter().map(|it| it.need.clone()).collect() };
    let decision = |facts: &Facts| {
        let verdict = judge(facts);
        if verdict.unjudged.is_empty() { Ok(verdict) } else { Err(needs(&verdict)) }
    };
    let fetch = |needs: BTreeSet<Need>, mut facts| {
        let (cluster, namespaces, writer) = (&webhook.cluster, guard.namespaces(), write.user());
        let reads = async move {
            require_selected(cluster, namespaces, &request.namespace).await?;
            cluster.learn_status(writer, needs.into_iter().collect(), &mut facts).await?;
            Ok(facts)
        };
        webhook.limits.read_live(reads.instrument(span()))
    };
    // If a read fails, the rules that need none still have their say.
    let (Verdict { answer, violations, grants_claim, .. }, failure) = match decide(decision, fetch).await {
        Ok(verdict) => (verdict, None),
        Err(error) => (judge(&Facts::default()), Some(error)),
    };

    let is_undone = matches!(&answer, Answer::Amend(amended) if write.is_no_op(amended));
    let mut reply = match answer {
        Answer::Allow if grants_claim => {
            let sent = request.sent(guard.reads())?;
            Reply::amend(&sent, &status::add_receipt(sent.clone()))
        }
        Answer::Allow => Reply::default(),
        Answer::Deny(refusal) => refusal.into(),
        Answer::Amend(amended) => {
            let sent = request.sent(guard.reads())?;
            let kept = write.resend(&sent, amended);
            Reply::amend(&sent, &if grants_claim { status::add_receipt(kept) } else { kept })
        }
    };
    super::warn_of(&violations, &mut reply);
    if !violations.is_empty() {
        let object = count::object_name(request, write.object());
        let marked = webhook.marked((version, &guard), shape.custom, &object, &violations).await;
        webhook.report((route, guard.clone()), request, write.object(), is_undone, marked, &mut reply);
    }
    if let Some(error) = failure {
        if current && super::fails_open(guard.spec().mode) {
            return Err(error);
        }
        reply = span().in_scope(|| reply.apply_failure_policy(guard.failure_policy(), guard.name(), &error));
    }
    Ok(Reply { mode: Some(guard.spec().mode), ..reply })
}

pub(crate) async fn strip(webhook: &Webhook, request: &Request<'_>) -> Result<Reply, ReviewError> {
    static READS: LazyLock<Reads> = LazyLock::new(status::reads_of_strip);
    let strip = async {
        let sent = request.sent(&READS)?;
        Ok(Reply::amend(&sent, &status::strip(request.stored(&READS)?.as_ref(), &sent)))
    };
    within_parse_budget(&webhook.limits, request.weight(&READS)?, strip).await
}
