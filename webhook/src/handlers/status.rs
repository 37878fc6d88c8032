//! Writes to the targets of StatusGuards.

use std::{collections::BTreeSet, sync::Arc};

use fencepost_protocol::{
    api::StatusGuard,
    registration::GuardRoute,
    status::{self, Answer, Facts, Need, RuleFit, Verdict, Write},
};

use crate::{
    Webhook,
    error::ReviewError,
    live::{decide, require_selected},
    reply::Reply,
    review::{Part, Request},
};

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

    let scope = shape.door(&request.asked_for.as_ref().unwrap_or(&request.resource).version, request.on_status());
    let status_fields = guard.status_fields(phase);
    let read = |part| {
        Ok::<_, ReviewError>(Write::new(scope, request.user_info.clone(), request.stored(part)?, request.sent(part)?))
    };
    // Most writes are healthy, and the few fields that the rules read are enough to see that.
    // What cannot be read in part, such as a status that is no object, is left to the full reading.
    if let Some(top) = guard.fields().filter(|_| current)
        && let Ok(write) = read(Part::Fields { top, status: status_fields.as_ref() })
        && guard.passes_in_part(&write, phase)
    {
        return Ok(Reply::default());
    }

    let write = read(Part::All)?;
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
    webhook.report(guard.clone(), request, write.object(), is_undone, violations, &mut reply);
    if let Some(error) = failure {
        reply = reply.apply_failure_policy(guard.failure_policy(), guard.name(), &error);
    }
    Ok(Reply { mode: Some(guard.spec().mode), ..reply })
}

pub(crate) fn strip(request: &Request<'_>) -> Result<Reply, ReviewError> {
    let sent = request.sent(Part::All)?;
    Ok(Reply::amend(&sent, &status::strip(request.stored(Part::All)?.as_ref(), &sent)))
}
