//! The controller's state machine: the next write for one Job.
//!
//! The Job and its record may both be stale, another controller may be at work, and this one may die after any step.
//! What makes that safe is that the caller sends each step with the resourceVersion of the object that it writes, and
//! that whatever is decided about a Job is written to its record first. The model in `model/` checks this.

use k8s_openapi::jiff::Timestamp;

use super::{
    Edit, deadline, hold,
    step::{Propagation, Step, UnrecordedJob},
};
use crate::{
    guard::{SourceId, SourceKind},
    job::{
        Drift, Facts, Failure, Job, Need, Outcome, Presence, Progress, Stamp, Wait,
        plan::drift,
        record::{HISTORY, Record, spec::Run},
        repeat,
        spec::{AlsoWhen, Repeat, SupersededAction},
    },
};

/// Names the next step for a Job. The caller takes it, and asks again until the answer is to rest or to poll.
pub fn next(job: &Job, facts: &Facts, now: Timestamp) -> Result<Step, Need> {
    next_with_history(job, facts, now, HISTORY)
}

/// The model checker passes a short `history`, so that it sees one overflow.
pub(crate) fn next_with_history(job: &Job, facts: &Facts, now: Timestamp, history: usize) -> Result<Step, Need> {
    if job.presence == Presence::Live && !job.lost_labels.is_empty() {
        return Ok(Step::Edit(Edit::Label(job.lost_labels.clone())));
    }
    if let Some(outcome) = job.stamp.outcome {
        return clean_up(job, Some(outcome), facts);
    }
    if job.presence == Presence::Live {
        if job.is_started_by_hand() {
            return hold::accept_start(job, facts, now).map(Step::Edit);
        }
        if let Some(edit) = deadline::postpone(job).or_else(|| deadline::start(job)) {
            return Ok(Step::Edit(edit));
        }
    }
    let record = facts.record(&job.stamp.record)?;
    // Creating or writing the record now would make its restore fail, and it may know of later runs than this Job does.
    if job.was_never_let_start() && repeat::awaits_restore(job, record.unwrap_or(&Record::default())) {
        return match (ending(job, facts)?, job.presence) {
            (None, _) if job.never_started() => Ok(hold::wait(job, facts, now, Wait::Record, Step::Rest)),
            (None, _) => Ok(Step::Rest),
            (Some(outcome), Presence::Live) => Ok(Step::Edit(Edit::Acknowledge(outcome))),
            (Some(_), _) => clean_up(job, None, facts),
        };
    }
    let Some(record) = record else {
        // An owner takes its record along. If the Job had finished, though, the record may just never have been made.
        let ownerless = job.owner.is_some() && job.presence != Presence::Live && job.progress.finished_at().is_none();
        return if facts.can_have_no_record || ownerless { clean_up(job, None, facts) } else { Ok(Step::CreateRecord) };
    };
    let unrecorded = UnrecordedJob { job, record, facts, now, history };
    if let Some(run) = record.status.run_of(&job.uid) {
        if run.repeats.is_none() || job.was_never_let_start() || job.stamp.verdict == Some(Outcome::Skipped) {
            return Ok(acknowledge(job, run));
        }
        // Someone has started the Job by hand between the two writes of a skip, so it has not been skipped.
        let mut status = record.next_status();
        status.history.retain(|run| run.job.job_uid != job.uid);
        status.derive(now);
        return Ok(Step::WriteRecord(status.into()));
    }
    match ending(job, facts)? {
        Some(outcome) => unrecorded.conclude(outcome),
        None if job.never_started() => hold::next(unrecorded),
        None => supervise(unrecorded),
    }
}

/// Says how the Job ended, if that is final.
fn ending(job: &Job, facts: &Facts) -> Result<Option<Outcome>, Need> {
    let leaving = job.presence != Presence::Live;
    let withheld = job.stamp.superseded.is_some() && job.stamp.withholds();
    let failure = if withheld { Outcome::Superseded } else { Outcome::Failed };
    // Without a verdict, the success got past a webhook that was down.
    let success = || job.stamp.verdict.map_or_else(|| job.judge(facts).map(|(outcome, _)| outcome), Ok);
    Ok(match job.progress {
        Progress::Complete(_) => Some(success()?),
        Progress::Failed(_) if !withheld && has_missed_only_its_deadline(job, facts)? => Some(success()?),
        Progress::Failed(_) => Some(failure),
        Progress::SuccessCriteriaMet if leaving => Some(success()?),
        Progress::Counted if leaving && job.completions.is_some() => Some(success()?),
        Progress::FailureTarget if leaving => Some(failure),
        _ if leaving => Some(Outcome::Abandoned),
        _ if withheld && deletes(job) && is_due(job, facts)? => Some(Outcome::Superseded),
        _ => None,
    })
}

/// Whether all of a failed Job's work was done. While the webhook is down its success cannot be stored, and the Job
/// controller fails it once its deadline passes.
fn has_missed_only_its_deadline(job: &Job, facts: &Facts) -> Result<bool, Need> {
    let Some(completions) = job.completions.filter(|count| job.is_past_deadline && *count > 0) else {
        return Ok(false);
    };
    Ok(!job.was_never_let_start() && facts.pods(&job.pod_selector)?.succeeded_undisturbed >= completions)
}

/// Names the step for a Job that has started and not ended.
fn supervise(unrecorded: UnrecordedJob<'_>) -> Result<Step, Need> {
    let UnrecordedJob { job, record, facts, .. } = unrecorded;
    let undecided = job.stamp.verdict.is_none() && !job.progress.shows_success() && !job.progress.shows_failure();
    if undecided && let Some(failure) = reason_to_stop(unrecorded)? {
        return Ok(Step::Edit(failure));
    }
    let mut waits = false;
    if undecided && job.stamp.superseded.is_none() {
        if let Some(changed) = changed_sources(job, facts)? {
            // A pinned pod cannot have seen the change, so it counts only if it still stands when the Job is judged.
            let pinned = |id: &SourceId| {
                id.kind == SourceKind::ConfigMap && job.wanted.iter().any(|wanted| wanted.id == *id && !wanted.extra)
            };
            let unseen = job.stamp.is_pinned() && changed.iter().all(pinned);
            if !unseen || (job.stamp.withholds() && is_due(job, facts)?) {
                return Ok(Step::Edit(Edit::Stamp(
                    Stamp { superseded: Some(drift::list(&changed)), ..job.stamp.clone() }.into(),
                )));
            }
            waits = job.stamp.withholds();
        }
    } else if undecided && job.stamp.withholds() {
        if !deletes(job) && is_due(job, facts)? {
            return Ok(Step::Edit(Edit::superseded(job)));
        }
        waits = true;
    }

    let mut status = record.next_status();
    if status.latest.as_ref().is_none_or(|latest| latest.job_uid != job.uid) {
        status = unrecorded.next_status()?;
    }
    // The record was deleted under the Job, or someone started the Job by hand. The next Job must still wait for its pods.
    if job.stamp.policy.runs.needs_claim() && status.open_claim().is_none() && status.claim_of(job).is_none() {
        status.grant(job, record.spec.rerun, facts.field_key()?);
    }
    Ok(unrecorded.write(status)?.unwrap_or(if waits { Step::Poll } else { Step::Rest }))
}

/// Finds a reason, other than its config, to fail a Job that has started.
fn reason_to_stop(unrecorded: UnrecordedJob<'_>) -> Result<Option<Edit>, Need> {
    let UnrecordedJob { job, record, facts, .. } = unrecorded;
    let edit = if let Some(newer) = record.status.claim_of(job).and_then(|claim| claim.replaced_by.as_ref()) {
        Edit::replaced_by(newer)
    } else if let Some(objection) = job.resume_objection().filter(|_| job.suspended && job.is_queued()) {
        // Version v1 counts a flavor's node labels, which are gone until Kueue admits the Job again.
        if job.stamp.policy.runs.repeat != Repeat::Never && job.stamp.plan.is_v1() {
            return Ok(None);
        }
        Edit::Fail(Failure::NotResumable, format!("Its queue has suspended the Job, and {objection}"))
    } else {
        return Ok(None);
    };
    // If its pods have succeeded already, the Job controller is about to say so.
    let pods = facts.pods(&job.pod_selector)?;
    let is_done = pods.running == 0 && pods.succeeded >= job.completions.unwrap_or(1);
    Ok((!is_done).then_some(edit))
}

/// The record has the Job's outcome, and the Job does not yet.
fn acknowledge(job: &Job, run: &Run) -> Step {
    match (job.presence, run.repeats) {
        (Presence::Gone, _) => Step::Rest,
        // Another controller may have stamped it again meanwhile. It must not show success for that plan.
        (Presence::Live, Some(repeated)) if job.never_started() => {
            let repeated = (run.plan_hash == job.stamp.plan.plan_hash).then_some(repeated);
            Step::Edit(Edit::Skip { repeated, doubt: run.doubt.clone() })
        }
        _ => Step::Edit(Edit::Acknowledge(run.outcome)),
    }
}

/// Names the step for a Job of which all that can be recorded has been. `outcome` is `None` if there was nowhere to record it.
pub(super) fn clean_up(job: &Job, outcome: Option<Outcome>, facts: &Facts) -> Result<Step, Need> {
    let open = !job.progress.shows_success() && !job.progress.shows_failure() && !job.never_started();
    Ok(match job.presence {
        Presence::Gone => Step::Rest,
        // Pods whose success is refused keep their finalizers, and a foreground deletion would wait for ever.
        Presence::Deleting
            if open
                && job.stamp.withholds()
                && (job.stamp.superseded.is_some() || changed_sources(job, facts)?.is_some()) =>
        {
            Step::Edit(Edit::superseded(job))
        }
        Presence::Live if outcome == Some(Outcome::Superseded) && deletes(job) => {
            let pods = facts.pods(&job.pod_selector)?;
            let over = pods.running == 0 && (!open || pods.succeeded >= job.completions.unwrap_or(1));
            Step::Delete(if over { Propagation::Background } else { Propagation::Foreground })
        }
        _ if job.finalizer => Step::Edit(Edit::DropFinalizer),
        Presence::Live
            if job.stamp.acts_when(AlsoWhen::Finished)
                && matches!(job.progress, Progress::Complete(_))
                && changed_sources(job, facts)?.is_some() =>
        {
            Step::Delete(Propagation::Background)
        }
        _ => Step::Rest,
    })
}

fn deletes(job: &Job) -> bool {
    job.stamp.policy.superseded.action() == SupersededAction::Delete
}

fn changed_sources(job: &Job, facts: &Facts) -> Result<Option<Vec<SourceId>>, Need> {
    Ok(match job.stamp.plan.drift(&facts.cached_config(&job.stamp.plan.sources)?.sources) {
        Drift::Changed(ids) => Some(ids),
        _ => None,
    })
}

/// Whether it is time to fail or delete a superseded Job.
fn is_due(job: &Job, facts: &Facts) -> Result<bool, Need> {
    if job.stamp.acts_when(AlsoWhen::Running) {
        return Ok(true);
    }
    // This is asked at every poll, so the pods are counted only once they have all ended.
    if facts.has_running_pod(&job.pod_selector)? {
        return Ok(false);
    }
    let pods = facts.pods(&job.pod_selector)?;
    let none_to_come = job.suspended || job.completions == Some(0);
    Ok(pods.running == 0 && (pods.succeeded + pods.failed > 0 || job.progress == Progress::Underway || none_to_come))
}
