//! Jobs, and the pods of pinned ones.

use std::sync::Arc;

use fencepost_protocol::{
    Reason, Refusal,
    guard::Consequence,
    job::{
        self, Facts, Job, Owner, Stamp,
        admit::{self, Admitted, Stop, Update},
    },
    kinds::{AnyGuard, GuardKind},
    names,
    registration::GuardRef,
};
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use crate::{Webhook, error::ReviewError, live::selects, reply::Reply, review::Request};

/// Whichever guard's entry is called, the Job gets the stamp of the guard that wins.
pub(crate) async fn stamp(
    webhook: &Webhook,
    entry: Option<&GuardRef>,
    request: &Request,
) -> Result<Reply, ReviewError> {
    let sent = request.sent()?;
    let unstamped = || Reply::amend(sent, &admit::unstamped(sent));
    let mut chosen = None;
    let stamped = webhook.limits.read_live(async {
        chosen = winner(webhook, entry, sent, &request.namespace).await?;
        let Some(guard) = &chosen else { return Ok(unstamped()) };
        let now = Timestamp::now();
        decide(webhook, &request.namespace, sent, |facts| {
            let decided = admit::create(guard, sent, facts, now);
            // A Job that is let through meets the entry of every guard that selects it.
            if decided.is_err() || entry.is_some_and(|entry| entry.name == guard.common.name) {
                count_refusal(webhook, guard, request, sent, &decided);
            }
            decided
        })
        .await
    });
    let stamped = stamped.await;
    let Some(guard) = chosen else { return stamped };
    let is_own_entry = entry.is_some_and(|entry| entry.name == guard.common.name);
    let reply = match stamped {
        Ok(reply) => reply,
        // A stamp that the Job came with must still go.
        Err(error) if is_own_entry && super::fails_open(guard.spec.mode) && unstamped().patch.is_empty() => {
            return Err(error);
        }
        Err(error) => unstamped().apply_failure_policy(guard.common.failure_policy, &guard.common.name, &error),
    };
    Ok(Reply { mode: Some(guard.spec.mode), ..reply })
}

/// Counts a Job that the guard refuses. Outside Enforce, that is one which it leaves unstamped.
fn count_refusal(
    webhook: &Webhook,
    guard: &job::Guard,
    request: &Request,
    job: &Value,
    decided: &Result<Admitted, Stop>,
) {
    let sample = match decided {
        _ if request.dry_run => return,
        Err(Stop::Refuse(refusal)) => request.sample(job, Consequence::Refused, &refusal.message),
        Ok(admitted) if !Stamp::is_on(&admitted.object["metadata"]) => {
            request.sample(job, Consequence::WouldBeRefused, &admitted.warnings.concat())
        }
        Ok(_) | Err(Stop::Need(_)) => return,
    };
    if let Some(rule) = guard.common.rule_ids.iter().find(|rule| rule.name == job::Guard::REFUSED) {
        webhook.ledger.add("JobGuard", &guard.common.name, rule, sample);
    }
}

async fn winner(
    webhook: &Webhook,
    entry: Option<&GuardRef>,
    job: &Value,
    namespace: &str,
) -> Result<Option<Arc<job::Guard>>, ReviewError> {
    let of_jobs = |guard| if let AnyGuard::Job(guard) = guard { Some(guard) } else { None };
    let mut guards: Vec<_> = webhook.guards.all(GuardKind::Job).into_iter().filter_map(of_jobs).collect();
    // This replica may not have the entry's guard yet, or the one that another replica has just stamped the Job for.
    let stale = entry.filter(|entry| webhook.guards.cached(GuardKind::Job, entry).is_none());
    let stale = stale.map(|entry| entry.name.clone());
    let stamped = Stamp::read(&job["metadata"]).map(|stamp| stamp.guard);
    let unknown = stamped
        .filter(|name| names::is_subdomain(name) && guards.iter().all(|guard| guard.common.name.as_str() != name));
    for name in stale.into_iter().chain(unknown) {
        guards.retain(|guard| guard.common.name.as_str() != name);
        guards.extend(webhook.guards.read(GuardKind::Job, &name).await?.and_then(|(_, guard)| of_jobs(guard)));
    }
    for guard in job::Guard::rank(guards, &admit::unstamped(job)) {
        if !namespace.is_empty() && selects(&webhook.cluster, &guard.common.namespaces, namespace).await? {
            let is_enforced = webhook.enforces_in(&guard.common, namespace).await?;
            return Ok(Some(guard.enforcing_part.clone().filter(|_| is_enforced).unwrap_or(guard)));
        }
    }
    Ok(None)
}

pub(crate) fn check_hold(request: &Request) -> Result<Reply, ReviewError> {
    Ok(admit::check_hold(request.sent()?).err().map(Reply::from).unwrap_or_default())
}

pub(crate) async fn update(webhook: &Webhook, request: &Request) -> Result<Reply, ReviewError> {
    let sent = request.sent()?;
    let stored = request.old_object.as_ref().unwrap_or(&Value::Null);
    let by_controller = request.user_info.username == webhook.controller;
    let update = Update { stored, sent, on_status: request.on_status(), by_controller };
    if let Ok(reply) = reply_to(sent, admit::update(update, &Facts::default())) {
        return Ok(reply);
    }
    let old = Job::read(stored).ok_or_else(|| ReviewError::Malformed("oldObject has no readable stamp".to_owned()))?;
    // A forged review could name any source in any namespace, and learn from the answer whether it guessed a digest.
    let genuine = async {
        let live = live_job(webhook, &request.namespace, &old.name, &old.uid).await?;
        let same = live.is_some_and(|live| live.reads_as(&old));
        if same {
            Ok(())
        } else {
            Err(ReviewError::Unavailable("the Job has just been changed or deleted: try again".to_owned()))
        }
    };
    let decided = webhook.limits.read_live(async {
        let (genuine, reply) =
            futures::join!(genuine, decide(webhook, &request.namespace, sent, |facts| admit::update(update, facts)));
        genuine.and(reply)
    });
    let reply = decided.await.unwrap_or_else(|error| {
        Reply::amend(sent, &admit::restored(update)).apply_failure_policy(
            old.stamp.outage_policy(),
            &old.stamp.guard,
            &error,
        )
    });
    Ok(Reply { mode: Some(old.stamp.mode), ..reply })
}

pub(crate) async fn pin(webhook: &Webhook, request: &Request) -> Result<Reply, ReviewError> {
    let sent = request.sent()?;
    let Some(owner) = Owner::of(&sent["metadata"]).filter(|owner| owner.kind == "Job") else {
        return Ok(Reply::default());
    };
    let Some(job) = live_job(webhook, &request.namespace, &owner.name, &owner.uid).await? else {
        let message = format!("this pod has the label {}, but its Job is gone or has no stamp", names::PINNED);
        return Ok(Refusal { reason: Reason::Forbidden, message }.into());
    };
    let mut pod = sent.clone();
    job::pin::redirect(&job, &mut pod);
    Ok(Reply::amend(sent, &pod))
}

async fn live_job(webhook: &Webhook, namespace: &str, name: &str, uid: &str) -> Result<Option<Job>, ReviewError> {
    if namespace.is_empty() || !names::is_subdomain(name) {
        return Ok(None);
    }
    Ok(webhook.cluster.job(namespace, name, uid).await?)
}

/// Fetches facts until `decision` has all that it needs.
async fn decide(
    webhook: &Webhook,
    namespace: &str,
    sent: &Value,
    decision: impl Fn(&Facts) -> Result<Admitted, Stop>,
) -> Result<Reply, ReviewError> {
    let fetch = |need, mut facts| async move {
        webhook.cluster.read_for_job(namespace, need, &mut facts).await?;
        Ok(facts)
    };
    fencepost_cluster::decide(|facts| reply_to(sent, decision(facts)), fetch).await
}

/// Turns a decision into a reply, or gives the fact that it still needs.
fn reply_to(sent: &Value, decided: Result<Admitted, Stop>) -> Result<Reply, job::Need> {
    match decided {
        Ok(Admitted { object, warnings, mode }) => Ok(Reply { warnings, mode, ..Reply::amend(sent, &object) }),
        Err(Stop::Refuse(refusal)) => Ok(refusal.into()),
        Err(Stop::Need(need)) => Err(need),
    }
}
