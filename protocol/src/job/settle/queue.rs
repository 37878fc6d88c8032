//! Whose turn it is among the held Jobs of a task: the oldest that can start goes first.

use super::step::UnrecordedJob;
use crate::job::{
    Job, Need, Outcome, Presence, Reading, Standing, Wait,
    record::spec::Claim,
    repeat::{self, Permit},
    spec::WhenBusy,
};

pub(super) enum Turn<'a> {
    Claim,
    /// The Job waits for something whose change wakes it.
    Wait(Wait),
    /// The Job waits for something that is not watched.
    Poll(Wait),
    /// It is a repeat.
    Skip,
    /// It is permitted, but its author keeps it from starting.
    Paused,
    /// The Job with this claim has gone without leaving an outcome.
    CloseAbandonedClaim(&'a Claim),
    /// The Job with the claim must make way.
    Replace,
    /// This newer Job would replace it as soon as it started.
    GiveWayTo(&'a Job),
}

/// Decides whether the Job may take the claim. A claim never moves while a pod of its Job can still run.
pub(super) fn turn<'a>(unrecorded: UnrecordedJob<'a>, live: &Reading) -> Result<Turn<'a>, Need> {
    let UnrecordedJob { job, record, facts, .. } = unrecorded;
    let behind = |name: &String| Wait::Job(name.clone());
    let open_claim = record.status.open_claim();
    if let Some(claim) = open_claim
        && facts.standing(&claim.job)? != Standing::Open
    {
        return Ok(Turn::CloseAbandonedClaim(claim));
    }
    if open_claim.is_none() && record.pending_adoption().is_some() {
        return Ok(Turn::Wait(Wait::Claim));
    }

    let permit = repeat::permit(job, record, facts)?;
    let others = facts.open_jobs(&job.stamp.record)?.iter().map(AsRef::as_ref);
    let others = others.filter(|other: &&Job| other.uid != job.uid && is_unknown_to_record(other, unrecorded));
    let mut ready = Vec::new();
    for other in others.clone().filter(|other| is_in_line(other)) {
        let permit = repeat::permit(other, record, facts)?;
        if is_ready(other, &permit, live) {
            ready.push((other, permit));
        }
    }
    let replaces = |job: &Job| job.stamp.policy.runs.when_busy == WhenBusy::Replace;
    if permit == Permit::Run && !job.is_paused() {
        let would_run = ready.iter().filter(|(_, permit)| *permit == Permit::Run).map(|(other, _)| *other);
        if let Some(newer) =
            would_run.filter(|other| !is_stale(other, live)).find(|it| it.is_newer_than(job) && replaces(it))
        {
            return Ok(Turn::GiveWayTo(newer));
        }
        if open_claim.is_some_and(|claim| claim.replaced_by.is_none() && claim.job.stamped_at < job.stamp.stamped_at)
            && replaces(job)
        {
            return Ok(Turn::Replace);
        }
    }
    // Even a skip waits its turn, since an older Job may run another plan first.
    let older = ready.iter().map(|(other, _)| *other).filter(|other| job.is_newer_than(other));
    let predecessor = older.max_by_key(|other| (other.stamp.stamped_at, &other.uid));
    match (predecessor, open_claim) {
        (Some(other), Some(_)) => return Ok(Turn::Wait(behind(&other.name))),
        (Some(other), None) => return Ok(Turn::Poll(behind(&other.name))),
        (None, Some(claim)) => return Ok(Turn::Wait(behind(&claim.job.job_name))),
        (None, None) => {}
    }

    // A Job that began under `Warn`, or that someone started by hand, runs without a claim.
    let runs = |other: &&Job| !other.was_never_let_start() && !other.suspended && other.parallelism > 0;
    if let Some(unclaimed) = others.filter(runs).min_by_key(|it| &it.name) {
        return Ok(Turn::Poll(behind(&unclaimed.name)));
    }

    // A superseded Job is recorded before it is deleted, and until then it may replace a pod.
    let can_still_run = |claim: &Claim| -> Result<bool, Need> {
        let stopping = claim.outcome == Some(Outcome::Superseded) && facts.standing(&claim.job)? != Standing::Closed;
        Ok(stopping || facts.has_running_pod(&claim.pod_selector)?)
    };
    Ok(match (permit, &record.status.claim) {
        (Permit::Repeat(_), _) => Turn::Skip,
        (Permit::Await(what), _) => Turn::Wait(what),
        (Permit::Run, _) if job.is_paused() => Turn::Paused,
        (Permit::Run, Some(claim)) if can_still_run(claim)? => Turn::Poll(behind(&claim.job.job_name)),
        (Permit::Run, _) => Turn::Claim,
    })
}

/// Whether another Job of the task has neither the claim nor an outcome in the record.
fn is_unknown_to_record(other: &Job, unrecorded: UnrecordedJob<'_>) -> bool {
    let status = &unrecorded.record.status;
    status.run_of(&other.uid).is_none() && status.claim_of(other).is_none() && status.clash_with(other).is_none()
}

/// Whether such a Job wants the claim.
fn is_in_line(other: &Job) -> bool {
    other.stamp.policy.runs.needs_claim() && other.presence == Presence::Live && other.never_started()
}

/// Whether another Job will be started or skipped without anyone's help, once it is its turn.
fn is_ready(other: &Job, permit: &Permit, live: &Reading) -> bool {
    let is_blocked = matches!(other.stamp.waiting_for, Some(Wait::Source(_) | Wait::HashKey | Wait::Pin))
        // A Job that waits for its record keeps its place, since the Jobs after it may repeat its plan.
        || matches!(permit, Permit::Await(wait) if *wait != Wait::Record);
    !other.is_paused() && (!is_blocked || is_stale(other, live))
}

/// Whether a source of the other Job has changed, so that it is about to be stamped again. Until then, what its stamp says
/// that it waits for may be over.
fn is_stale(other: &Job, live: &Reading) -> bool {
    other.stamp.plan.version().is_some()
        && other.stamp.plan.sources.iter().any(|stamped| {
            live.sources.iter().filter(|now| now.id == stamped.id).any(|now| {
                let same_keys = (&now.keys, &now.ignored_keys) == (&stamped.keys, &stamped.ignored_keys);
                now.digest.is_some() != stamped.digest.is_some() || (same_keys && now.digest != stamped.digest)
            })
        })
}
