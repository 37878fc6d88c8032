//! Writes to the targets of StatusGuards.

use std::collections::BTreeSet;

use fencepost_protocol::{
    api::Mode,
    registration::{GuardRef, Shape},
    status::{self, Answer, Facts, Guard, Phase, Verdict, Write},
};

use super::{in_time, selects};
use crate::{
    Webhook,
    error::ReviewError,
    reply::Reply,
    review::{Part, Request},
};

pub(crate) async fn judge(
    webhook: &Webhook,
    entry: &GuardRef,
    shape: &Shape,
    phase: Phase,
    request: &Request<'_>,
) -> Result<Reply, ReviewError> {
    let guard = match webhook.status_guards.known(entry) {
        Some(known) => Some(known),
        None => in_time(webhook.status_guards.read(&entry.name)).await?,
    };
    // The entry may have outlived its guard, or the guard's target.
    let aimed = |guard: &Guard| {
        guard.spec().target.group == request.resource.group && guard.spec().target.resource == request.resource.name
    };
    let Some((version, guard)) = guard.filter(|(_, guard)| aimed(guard)) else { return Ok(Reply::default()) };
    let current = version == *entry;

    let door = shape.door(&request.asked_for.as_ref().unwrap_or(&request.resource).version, request.on_status());
    let status_fields = guard.status_fields(phase);
    let read = |part| {
        Ok::<_, ReviewError>(Write::new(door, request.user_info.clone(), request.stored(part)?, request.sent(part)?))
    };
    let mut facts = Facts::default();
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
    let mut verdict = judge(&facts);
    let mut learned = Ok(());
    if !verdict.unjudged.is_empty() {
        let needs: BTreeSet<_> = verdict.unjudged.into_iter().map(|unjudged| unjudged.need).collect();
        learned = in_time(async {
            if !selects(&webhook.cluster, guard.namespaces(), &request.namespace).await? {
                return Err(ReviewError::Unavailable(format!("it does not select namespace {}", request.namespace)));
            }
            Ok(webhook.cluster.learn_status(write.user(), needs.into_iter().collect(), &mut facts).await?)
        })
        .await;
        verdict = judge(&facts);
    }

    let Verdict { answer, violations, .. } = verdict;
    let mut reply = match answer {
        Answer::Allow => Reply::default(),
        Answer::Deny(refusal) => refusal.into(),
        Answer::Amend(amended) => {
            let sent = request.sent(Part::All)?;
            Reply::amend(&sent, &write.resend(&sent, amended))
        }
    };
    for violation in &violations {
        let text = format!("{}: {violation}", violation.consequence());
        reply.audit.entry(violation.rule.clone()).or_insert_with(|| text.clone());
        reply.warnings.extend((reply.refusal.is_none() && guard.spec().mode != Mode::Audit).then_some(text));
    }
    if let Err(error) = learned {
        reply = reply.apply_failure_policy(guard.failure_policy(), guard.name(), &error);
    }
    if !violations.is_empty() {
        webhook.metrics.violated(&violations);
        if !webhook.evidence.submit(guard, request, &write, violations) {
            webhook.metrics.evidence_dropped();
        }
    }
    Ok(reply)
}

pub(crate) fn strip(request: &Request<'_>) -> Result<Reply, ReviewError> {
    let sent = request.sent(Part::All)?;
    Ok(Reply::amend(&sent, &status::strip(request.stored(Part::All)?.as_ref(), &sent)))
}
