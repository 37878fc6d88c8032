//! Keeps a Job's stamp and its hold through an update, and judges its success.
//!
//! No update is ever answered 409 or 422, which Flux takes for an immutable field and cures by re-creating the Job.

use serde_json::Value;

use super::{
    answer::{Admitted, Stop, message, refuse},
    attempts, hold, status, unreadable,
};
use crate::{
    guard::Mode,
    job::{Facts, Job, Need, Presence, Stamp, Suspender, Wait, kueue, outcome::Outcome, stamp},
    json,
};

/// An update of a Job.
#[derive(Clone, Copy)]
pub struct Update<'a> {
    /// The Job as it is stored.
    pub stored: &'a Value,
    /// The Job as the writer wants it.
    pub sent: &'a Value,
    /// Whether the write came through `jobs/status`.
    pub on_status: bool,
    /// Whether the writer is Fencepost's controller.
    pub by_controller: bool,
}

/// Gives the sent Job the stored stamp. Only the controller edits a stamp, and nobody adds one.
pub fn restored(update: Update<'_>) -> Value {
    let mut job = update.sent.clone();
    if !update.by_controller || !Stamp::is_on(&update.stored["metadata"]) {
        stamp::copy(update.stored, &mut job);
    }
    job
}

/// Decides what is stored for an update of a Job, or refuses it.
pub fn update(update: Update<'_>, facts: &Facts) -> Result<Admitted, Stop> {
    let Update { stored, sent, on_status, by_controller } = update;
    let mut object = restored(update);
    if !Stamp::is_on(&stored["metadata"]) {
        return Ok(Admitted { object, warnings: Vec::new(), mode: None });
    }
    let (spec, sent_status) =
        if on_status { (&stored["spec"], &sent["status"]) } else { (&sent["spec"], &stored["status"]) };
    let Some((old, mut new)) = Job::read(stored).zip(Job::from_parts(&object["metadata"], spec, sent_status)) else {
        return unreadable::update(stored, sent, on_status);
    };
    // The client may have left these out.
    (new.uid, new.presence) = (old.uid.clone(), old.presence);
    attempts::check_edit(&old, &new, &stored["spec"], spec).map_err(|why| refuse(&old.stamp.guard, why))?;

    let sent_stamp = new.stamp.clone();
    let Decision { mut job, warning } =
        if on_status { decide_status(&old, new, facts)? } else { decide_spec(&old, new, by_controller, facts)? };
    if old.queue_label.is_none() && job.queue_label.is_some() && !job.holds_by_suspend && old.never_started() {
        job.stamp.node_selector_keys = Some(kueue::node_selector_keys(spec));
    }
    if job.stamp == sent_stamp {
        // Writing it again would drop what a later release has added to its JSON.
        hold::set_finalizer(&mut object, job.finalizer);
    } else {
        hold::write_metadata(&job, &mut object);
    }
    if on_status {
        status::amend(&old, &job, &stored["status"], &mut object);
    } else {
        hold::write_spec(&job, &mut object);
    }
    let warnings = warning.iter().map(|text| message(&old.stamp.guard, text)).collect();
    Ok(Admitted { object, warnings, mode: Some(old.stamp.mode) })
}

/// The Job to store, and what to tell its writer.
pub(crate) struct Decision {
    pub(crate) job: Job,
    warning: Option<String>,
}

/// Decides on a write to the Job itself. `new` has the stored stamp, unless the controller sent it.
pub(crate) fn decide_spec(old: &Job, mut new: Job, by_controller: bool, facts: &Facts) -> Result<Decision, Need> {
    let warning = if old.progress.finished_at().is_some() {
        keep_ended(old, &mut new);
        None
    } else if old.never_started() {
        hold_or_release(old, &mut new, by_controller, facts)?
    } else {
        judge_resume(old, &mut new, facts)?
    };
    Ok(Decision { job: new, warning })
}

/// Decides on a write to the Job's status.
pub(crate) fn decide_status(old: &Job, mut new: Job, facts: &Facts) -> Result<Decision, Stop> {
    let warning = judge_ending(old, &mut new, facts)?;
    Ok(Decision { job: new, warning })
}

fn is_claimed(job: &Job, facts: &Facts) -> Result<bool, Need> {
    Ok(!job.stamp.policy.runs.needs_claim() || facts.record(&job.stamp.record)?.is_some_and(|record| record.names(job)))
}

/// Decides whether a Job that has never started may do so after this write.
fn hold_or_release(old: &Job, new: &mut Job, by_controller: bool, facts: &Facts) -> Result<Option<String>, Need> {
    let resumes = old.suspended && !new.suspended;
    let releases = by_controller
        && old.stamp.is_held()
        && new.stamp.released
        && new.stamp.waiting_for.is_none()
        && old.presence == Presence::Live;
    let mut is_held = old.stamp.is_held() || new.stamp.waiting_for.is_some();
    if releases {
        // The controller has just read the config, but its record may have been stale.
        let same_plan = !new.stamp.policy.runs.needs_claim() || new.workload.hash == new.stamp.plan.workload_hash;
        is_held = !(same_plan && is_claimed(new, facts)?);
        if is_held {
            (new.stamp, new.suspended) = (old.stamp.clone(), old.suspended);
        } else {
            hold::lift(new);
        }
    } else if resumes && !is_held {
        // Whoever suspended the Job is about to start it, perhaps on a stale stamp.
        let live = facts.config(&new.wanted)?;
        if let Some(renewed) = new.stamp.renewed(&new.workload, live) {
            new.stamp = renewed;
        } else if repeats_a_v1_run_in_this_flavor(new, facts)? {
            new.stamp = new.stamp.revised(new.workload.on(&live.sources), live);
        }
        is_held = new.stamp.waiting_for.is_some() || !is_claimed(new, facts)?;
        if !is_held {
            new.stamp.suspended_by = None;
        }
    }

    if !is_held {
        // From here on the claim is used, so nothing needs the Job's name until it ends.
        new.finalizer &= new.never_started() || new.presence != Presence::Live;
        return Ok(None);
    }
    let was_paused = old.is_paused();
    hold::apply(new, old.queue_label.is_some());
    if was_paused && !new.is_paused() {
        // Its wait begins now, and it has taken no claim while it could not use one.
        new.stamp.reported_wait = None;
        new.stamp.waiting_for.get_or_insert(Wait::Claim);
    }
    let tries_to_start = !by_controller && (resumes || new.stamp.parallelism != old.stamp.parallelism);
    let state = if new.suspended && resumes { "suspended" } else { "held" };
    Ok(tries_to_start.then(|| match &new.stamp.waiting_for {
        Some(what) => format!("the Job stays {state}, waiting for {}", json::one_line(&what.to_string(), 300)),
        None => format!("the Job stays {state} until JobRecord {} names it and its plan", new.stamp.record),
    }))
}

/// Hash `v1` counts the node labels of a Kueue flavor, so a Job is seen to repeat a `v1` run only once Kueue admits it.
fn repeats_a_v1_run_in_this_flavor(job: &Job, facts: &Facts) -> Result<bool, Need> {
    if !job.stamp.policy.runs.needs_claim() || job.workload.hash_v1 == job.stamp.plan.workload_hash_v1 {
        return Ok(false);
    }
    let Some(status) = facts.record(&job.stamp.record)?.map(|record| &record.status) else { return Ok(false) };
    let mut earlier =
        status.previous_claim.iter().map(|claim| &claim.plan).chain(status.completed.iter().map(|it| &it.plan));
    Ok(earlier.any(|plan| plan.workload_hash == job.workload.hash_v1))
}

/// Decides whether a Job that has started, and was then suspended, may go on.
fn judge_resume(old: &Job, new: &mut Job, facts: &Facts) -> Result<Option<String>, Need> {
    if !old.suspended || new.suspended {
        return Ok(None);
    }
    let objection = match new.resume_objection() {
        Some(objection) => objection.to_owned(),
        None if is_claimed(new, facts)? => {
            new.stamp.suspended_by = None;
            return Ok(None);
        }
        None => format!("JobRecord {} does not name it and its plan", new.stamp.record),
    };
    new.suspended = true;
    Ok(Some(format!("the Job stays suspended, because {objection}")))
}

/// A Job that ended while it was held gets its parallelism back once it is recorded. Until then the hold proves that it never ran.
fn keep_ended(old: &Job, new: &mut Job) {
    if new.stamp.queue_name.is_some() && old.queue_label.is_none() {
        new.queue_label = None;
    }
    if new.stamp.outcome.is_some() {
        hold::lift_after_end(new);
    } else if old.is_held_at_zero() {
        (new.stamp.parallelism, new.parallelism) = (Some(new.own_parallelism()), 0);
    } else if old.stamp.suspended_by == Some(Suspender::Fencepost) {
        new.suspended = true;
    }
}

/// Judges the first write that shows a success. From then on, or from the first that shows a failure, the finalizer keeps
/// the Job until it is recorded.
fn judge_ending(old: &Job, new: &mut Job, facts: &Facts) -> Result<Option<String>, Stop> {
    let has_ended = |job: &Job| job.progress.shows_success() || job.progress.shows_failure();
    if has_ended(old) || !has_ended(new) {
        return Ok(None);
    }
    // No finalizer can be added to a Job that is being deleted.
    new.finalizer |= old.stamp.mode == Mode::Enforce && old.presence == Presence::Live && old.stamp.outcome.is_none();
    if new.progress.shows_failure() || new.stamp.verdict.is_some() {
        return Ok(None);
    }
    if old.stamp.is_held() || (old.never_started() && !is_claimed(old, facts)?) {
        return Err(refuse(&old.stamp.guard, "this Job is held, so it cannot have succeeded"));
    }
    let (verdict, why) = match old.judge(facts)? {
        // The controller may have recorded it as Abandoned already, and the two must agree.
        (verdict, _) if verdict.counts() && old.presence != Presence::Live => {
            (Outcome::Abandoned, "the Job was deleted before it finished".to_owned())
        }
        judged => judged,
    };
    if verdict == Outcome::Superseded && old.stamp.withholds() {
        return Err(refuse(
            &old.stamp.guard,
            &format!("the success of this Job is withheld, because {why}. Run a new Job"),
        ));
    }
    new.stamp.verdict = Some(verdict);
    Ok((verdict != Outcome::Succeeded).then(|| format!("this success counts as {verdict}, because {why}")))
}
