//! Writes to the targets of StatusGuards.

use std::{collections::BTreeSet, sync::Arc};

use fencepost_protocol::{
    api::StatusGuard,
    registration::{GuardRoute, Shape},
    status::{self, Answer, Facts, Need, RuleFit, Verdict, Write, WriteScope},
};

use crate::{
    Webhook, count,
    error::ReviewError,
    live::{decide, require_selected},
    reply::Reply,
    review::{Part, Request},
    skim::{Skimmed, skim},
};

/// Gives the review's UID if its write is sure to pass untouched. Any other review is for [`judge`].
///
/// Most writes are healthy, and the few fields that the rules read are enough to see that.
pub(crate) fn clear(webhook: &Webhook, route: &GuardRoute, body: &[u8]) -> Option<String> {
    let (shape, fit) = RuleFit::parse_detail(route.detail.as_deref()?)?;
    let guard = webhook.current_guard::<StatusGuard>(route)?;
    let guard = if fit.is_empty() { guard } else { Arc::new(guard.fitted(fit)) };
    let status_fields = guard.status_fields(route.phase);
    let part = Part::Fields { top: guard.fields()?, status: status_fields.as_ref() };
    let Skimmed { request, stored, sent } = skim(body, part)?;
    let is_for_guard = request.is_for(&guard.spec().target);
    let write = Write::new(scope(&shape, &request), request.user_info, stored, sent);
    (is_for_guard && guard.passes_in_part(&write, route.phase)).then_some(request.uid)
}

fn scope(shape: &Shape, request: &Request<'_>) -> WriteScope {
    shape.door(&request.asked_for.as_ref().unwrap_or(&request.resource).version, request.on_status())
}

pub(crate) async fn judge(webhook: &Webhook, route: &GuardRoute, request: &Request<'_>) -> Result<Reply, ReviewError> {
    let (shape, mut fit) = route.detail.as_deref().and_then(RuleFit::parse_detail).ok_or(ReviewError::UnknownRoute)?;
    let phase = route.phase;
    // The entry may have outlived its guard, or the guard's target.
    let guard = webhook.guard::<StatusGuard>(route, request).await?;
    let Some((version, guard)) = guard.filter(|(_, guard)| request.is_for(&guard.spec().target)) else {
        return Ok(Reply::default());
    };
    let current = version == route.guard;
    // The entry counts the rules of its own generation, and an edit may have moved them. If the look-up fails, that
    // count is still the best there is.
    if !current
        && !fit.is_empty()
        && let Ok(served) = webhook.limits.read_live(webhook.schemas.recent(vec![&guard.spec().target])).await
    {
        fit = served.values().find_map(|served| guard.rule_fit(served)).map_or(fit, |later| fit.updated(later));
    }
    let guard = if fit.is_empty() { guard } else { Arc::new(guard.fitted(fit)) };

    let (stored, sent) = (request.stored(Part::All)?, request.sent(Part::All)?);
    let write = Write::new(scope(&shape, request), request.user_info.clone(), stored, sent);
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
        webhook.limits.read_live(async move {
            require_selected(cluster, namespaces, &request.namespace).await?;
            cluster.learn_status(writer, needs.into_iter().collect(), &mut facts).await?;
            Ok(facts)
        })
    };
    // If a read fails, the rules that need none still have their say.
    let (Verdict { answer, violations, grants_claim, .. }, failure) = match decide(decision, fetch).await {
        Ok(verdict) => (verdict, None),
        Err(error) => (judge(&Facts::default()), Some(error)),
    };

    let is_undone = matches!(&answer, Answer::Amend(amended) if write.is_no_op(amended));
    let mut reply = match answer {
        Answer::Allow if grants_claim => {
            let sent = request.sent(Part::All)?;
            Reply::amend(&sent, &status::add_receipt(sent.clone()))
        }
        Answer::Allow => Reply::default(),
        Answer::Deny(refusal) => refusal.into(),
        Answer::Amend(amended) => {
            let sent = request.sent(Part::All)?;
            let kept = write.resend(&sent, amended);
            Reply::amend(&sent, &if grants_claim { status::add_receipt(kept) } else { kept })
        }
    };
    super::warn_of(&violations, &mut reply);
    let object = count::object_name(request, write.object());
    let marked = webhook.marked((&version, &guard), shape.custom, &object, &violations).await;
    webhook.report(guard.clone(), request, write.object(), is_undone, marked, &mut reply);
    if let Some(error) = failure {
        if current && super::fails_open(guard.spec().mode) {
            return Err(error);
        }
        reply = reply.apply_failure_policy(guard.failure_policy(), guard.name(), &error);
    }
    Ok(Reply { mode: Some(guard.spec().mode), ..reply })
}

pub(crate) fn strip(request: &Request<'_>) -> Result<Reply, ReviewError> {
    let sent = request.sent(Part::All)?;
    Ok(Reply::amend(&sent, &status::strip(request.stored(Part::All)?.as_ref(), &sent)))
}
