//! The controller's state machine for a Job that has never started: keep its stamp fresh, claim, and only then release.

use super::step::{Step, UnrecordedJob};
use crate::{
    guard::Mode,
    job::{
        Edit, Need, Stamp, Standing, Suspender, Wait,
        outcome::Outcome,
        record::{
            runs::{self, Permit},
            spec::{Claim, Run},
        },
    },
};

pub(super) fn next(case: UnrecordedJob<'_>) -> Result<Step, Need> {
    let UnrecordedJob { job, record, facts, .. } = case;
    let own_claim = record.status.claim.as_ref().filter(|claim| claim.job.job_uid == job.uid);
    if own_claim.is_some_and(|claim| claim.revision > job.stamp.revision) {
        return Ok(Step::Rest); // This copy of the Job is stale.
    }
    let live = facts.config(&job.wanted)?;
    if let Some(renewed) = job.stamp.renewed(&job.workload_hash, live) {
        return Ok(Step::Edit(Edit::Stamp(renewed.into())));
    }
    let mut status = case.draft()?;
    // Revisions only rise, and the webhook resumes no Job on another revision's claim.
    if own_claim.is_some_and(|claim| claim.revision < job.stamp.revision) {
        status.give_back();
        return Ok(case.write(status)?.unwrap_or(Step::Rest));
    }

    let needs_claim = job.stamp.policy.runs.needs_claim() && own_claim.is_none();
    let turn = match &live.lacking {
        Some(lacking) if job.stamp.mode == Mode::Enforce => Turn::Wait(lacking.clone(), Step::Rest),
        _ if needs_claim => turn(case)?,
        _ => Turn::Go,
    };
    let held = job.stamp.waiting_for.is_some() || job.stamp.suspended_by == Some(Suspender::Fencepost);
    let then = match turn {
        Turn::Skip(repeated) => return case.conclude(Outcome::Skipped, Some(repeated)),
        Turn::CloseAbandonedClaim(claim) => {
            let run = Run {
                job: claim.job.clone(),
                plan_hash: claim.plan.plan_hash.clone(),
                outcome: Outcome::Abandoned,
                repeats: None,
                time: case.now,
            };
            status.conclude(run, &claim.plan);
            Step::Rest
        }
        Turn::Wait(reason, then) if job.stamp.waiting_for.as_ref() == Some(&reason) => then,
        Turn::Wait(reason, _) => {
            Step::Edit(Edit::Stamp(Stamp { waiting_for: Some(reason), ..job.stamp.clone() }.into()))
        }
        // Pinning comes before the claim, so that a plan is not consumed by a Job that cannot start.
        Turn::Go if held && job.stamp.is_pinned() && !facts.pinned => {
            return Ok(case.write(status)?.unwrap_or(Step::Pin));
        }
        Turn::Go if needs_claim => {
            status.grant(job, record.spec.rerun);
            Step::Rest
        }
        Turn::Go if held => Step::Edit(release(&job.stamp)),
        Turn::Go => Step::Rest,
    };
    Ok(case.write(status)?.unwrap_or(then))
}

enum Turn<'a> {
    Go,
    /// For what, and whether to rest or to poll meanwhile.
    Wait(Wait, Step),
    Skip(Outcome),
    /// The claimant went without leaving an outcome: someone removed its finalizer.
    CloseAbandonedClaim(&'a Claim),
}

/// Whether the Job may take the claim. A claim never moves while a pod of its Job can still run.
fn turn(case: UnrecordedJob<'_>) -> Result<Turn<'_>, Need> {
    let UnrecordedJob { job, record, facts, .. } = case;
    let claim = record.status.claim.as_ref();
    let behind = |claim: &Claim| Wait::Job(claim.job.job_name.clone());
    if let Some(claim) = claim.filter(|claim| claim.outcome.is_none()) {
        return Ok(match facts.standing(&claim.job)? {
            Standing::Open => Turn::Wait(behind(claim), Step::Rest),
            Standing::Stopping | Standing::Closed => Turn::CloseAbandonedClaim(claim),
        });
    }
    // A superseded Job is recorded before it is deleted, and until then it may replace a pod.
    let can_still_run = |claim: &Claim| -> Result<bool, Need> {
        let stopping = claim.outcome == Some(Outcome::Superseded) && facts.standing(&claim.job)? != Standing::Closed;
        Ok(stopping || facts.pods(&claim.pod_selector)?.running > 0)
    };
    Ok(match (runs::permit(job.stamp.policy.runs, &job.stamp.plan, record), claim) {
        (Permit::Repeat(outcome), _) => Turn::Skip(outcome.unwrap_or(Outcome::Abandoned)),
        (Permit::Await(what), _) => Turn::Wait(what, Step::Rest),
        (Permit::Run, Some(claim)) if can_still_run(claim)? => Turn::Wait(behind(claim), Step::Poll),
        (Permit::Run, _) => Turn::Go,
    })
}

fn release(stamp: &Stamp) -> Edit {
    let released = Stamp { waiting_for: None, released: true, ..stamp.clone() };
    match stamp.suspended_by {
        Some(Suspender::Fencepost) => Edit::Resume(Stamp { suspended_by: None, ..released }.into()),
        _ => Edit::Stamp(released.into()),
    }
}
