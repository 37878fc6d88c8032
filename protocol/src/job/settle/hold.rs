//! The controller's state machine for a Job that has never started: keep its stamp fresh, claim, and only then release.

use k8s_openapi::jiff::Timestamp;

use super::{
    Edit, deadline,
    queue::{self, Turn},
    step::{Step, UnrecordedJob},
};
use crate::{
    guard::Mode,
    job::{
        Facts, Failure, Job, Need, Outcome, Stamp, Suspender, Wait, doubt, record::spec::Run, repeat, spec::Delivery,
    },
    json,
};

pub(super) fn next(unrecorded: UnrecordedJob<'_>) -> Result<Step, Need> {
    let UnrecordedJob { job, record, facts, now, history } = unrecorded;
    let own_claim = record.status.claim_of(job);
    if own_claim.is_some_and(|claim| claim.revision > job.stamp.revision) {
        return Ok(Step::Rest); // This copy of the Job is stale.
    }
    let needs_claim = job.stamp.policy.runs.needs_claim() && own_claim.is_none();
    if let Some(clash) = record.status.clash_with(job).filter(|_| needs_claim) {
        return Ok(Step::Edit(Edit::Fail(Failure::TaskNameClash, format!("The Job may not run, because {clash}"))));
    }
    if let Some(newer) = own_claim.and_then(|claim| claim.replaced_by.as_ref()) {
        return Ok(Step::Edit(Edit::replaced_by(newer)));
    }
    let live = facts.config(&job.wanted)?;
    if let Some(renewed) = job.stamp.renewed(&job.workload, live) {
        return Ok(Step::Edit(Edit::Stamp(renewed.into())));
    }
    let mut status = unrecorded.next_status()?;
    // Revisions only rise, and the webhook releases no Job on a claim that does not name it as it is.
    if own_claim.is_some() && !record.names(job) {
        status.give_back();
        return Ok(unrecorded.write(status)?.unwrap_or(Step::Rest));
    }

    let turn = match &live.lacking {
        Some(lacking) if job.stamp.mode == Mode::Enforce => Turn::Wait(lacking.clone()),
        _ if needs_claim => queue::turn(unrecorded, live)?,
        _ if job.is_parked() && job.is_held_at_zero() => Turn::Paused,
        _ => Turn::Claim,
    };
    let then = match turn {
        Turn::Skip => return unrecorded.skip(&repeat::repetition(job, record, facts)?),
        Turn::GiveWayTo(newer) => Step::Edit(Edit::replaced_by(&newer.name)),
        Turn::CloseAbandonedClaim(claim) => {
            record.spend_approval(&claim.plan, &mut status);
            status.add_run(Run::new(claim.job.clone(), &claim.plan, Outcome::Abandoned, now), history);
            Step::Rest
        }
        Turn::Replace => {
            if let Some(claim) = &mut status.claim {
                claim.replaced_by = Some(job.name.clone());
            }
            Step::Rest
        }
        Turn::Wait(reason @ (Wait::Rerun | Wait::Approval)) => {
            let doubt = doubt::join(&repeat::repetition(job, record, facts)?.doubts);
            match wait(job, facts, now, reason, Step::Rest) {
                Step::Edit(Edit::Wait(stamp, error)) => Step::Edit(Edit::Wait(Stamp { doubt, ..*stamp }.into(), error)),
                step => step,
            }
        }
        Turn::Wait(reason) => wait(job, facts, now, reason, Step::Rest),
        Turn::Poll(reason) => wait(job, facts, now, reason, Step::Poll),
        Turn::Paused if job.stamp.waiting_for.is_some() => {
            let stamp = Stamp { waiting_for: None, reported_wait: None, released: false, ..job.stamp.clone() };
            Step::Edit(Edit::Stamp(stamp.into()))
        }
        // Pinning comes before the claim, so that a plan is not consumed by a Job that cannot start.
        Turn::Claim if job.stamp.is_held() && job.stamp.is_pinned() && !facts.pinned => match facts.pin_error {
            Some(_) => wait(job, facts, now, Wait::Pin, Step::Poll),
            None => Step::Pin,
        },
        Turn::Claim if needs_claim => {
            status.grant(job, record.spec.rerun, facts.field_key()?);
            Step::Rest
        }
        Turn::Claim if job.stamp.is_held() => Step::Edit(release(job, now)),
        Turn::Claim | Turn::Paused => Step::Rest,
    };
    Ok(unrecorded.write(status)?.unwrap_or(then))
}

/// Reports a new reason to wait, fails a Job that has waited too long, or else gives `meanwhile`.
pub(super) fn wait(job: &Job, facts: &Facts, now: Timestamp, reason: Wait, meanwhile: Step) -> Step {
    let reported = job.stamp.reported_wait.as_ref();
    if job.stamp.waiting_for.as_ref() == Some(&reason) && reported.is_some_and(|(wait, _)| *wait == reason) {
        return match job.hold_deadline() {
            Some(deadline) if deadline <= now => Step::Edit(held_too_long(job, &reason)),
            _ => meanwhile,
        };
    }
    let lacks_source = |wait: &Wait| matches!(wait, Wait::Source(_));
    let since = match reported {
        // A source that goes missing has the Job's whole deadline to come back.
        Some((earlier, since)) if lacks_source(earlier) || !lacks_source(&reason) => *since,
        _ => now,
    };
    let stamp = Stamp {
        waiting_for: Some(reason.clone()),
        reported_wait: Some((reason, since)),
        doubt: None,
        ..job.stamp.clone()
    };
    Step::Edit(Edit::Wait(stamp.into(), facts.pin_error.clone()))
}

pub(super) fn held_too_long(job: &Job, reason: &Wait) -> Edit {
    let timeout = job.stamp.policy.hold.duration();
    let by_own_deadline = matches!(reason, Wait::Source(_))
        && job.active_deadline.is_some_and(|own| timeout.is_none_or(|timeout| own <= timeout));
    let limit = if by_own_deadline { "its activeDeadlineSeconds" } else { "the guard's hold.timeout" };
    let what = json::one_line(&reason.to_string(), 300);
    Edit::Fail(Failure::HeldTooLong, format!("The Job waited for {what} past {limit}. Its plan has not run"))
}

fn released(job: &Job, now: Timestamp) -> Stamp {
    let deadline_extension = deadline::extension_at_release(job, now);
    Stamp {
        waiting_for: None,
        reported_wait: None,
        doubt: None,
        released: true,
        deadline_extension,
        ..job.stamp.clone()
    }
}

/// Makes the stamp say what is so of a Job that someone has started by hand. From then on it is a running Job like any other.
pub(super) fn accept_start(job: &Job, facts: &Facts, now: Timestamp) -> Result<Edit, Need> {
    let plan = job.plan_at_start(facts.config(&job.stamped_sources())?);
    let mut stamp = Stamp { plan, parallelism: None, queue_name: None, suspended_by: None, ..released(job, now) };
    // Its pods were not pointed at any copies.
    stamp.policy.config.delivery = Delivery::Live;
    Ok(Edit::Stamp(stamp.into()))
}

fn release(job: &Job, now: Timestamp) -> Edit {
    let released = released(job, now);
    match job.stamp.suspended_by {
        Some(Suspender::Fencepost) => Edit::Resume(Stamp { suspended_by: None, ..released }.into()),
        _ => Edit::Stamp(released.into()),
    }
}
