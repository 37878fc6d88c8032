//! Keeps a Job's stamp and its hold through an update, and judges its success.
//!
//! No update is ever answered 409 or 422, which Flux takes for an immutable field and cures by re-creating the Job.

use serde_json::Value;

use super::{
    answer::{Admitted, Stop, refuse},
    attempts,
};
use crate::{
    job::{
        Facts, Job, Need, Presence, Stamp, Suspender,
        outcome::Outcome,
        spec::Repeat,
        stamp::{self, PIN_LABEL},
    },
    json, names,
};

/// An update of a Job.
#[derive(Clone, Copy)]
pub struct Update<'a> {
    pub stored: &'a Value,
    pub sent: &'a Value,
    /// Whether it came through `jobs/status`.
    pub on_status: bool,
    pub by_controller: bool,
}

/// The sent Job with the stored stamp. Only the controller edits a stamp, and nobody adds one.
pub fn restored(update: Update<'_>) -> Value {
    let mut job = update.sent.clone();
    if !update.by_controller || update.stored["metadata"]["labels"][names::CONFIG_HASH].is_null() {
        stamp::copy(update.stored, &mut job);
    }
    job
}

pub fn update(update: Update<'_>, facts: &Facts) -> Result<Admitted, Stop> {
    let Update { stored, sent, on_status, by_controller } = update;
    let mut admitted = Admitted { object: restored(update), warnings: Vec::new() };
    let object = &mut admitted.object;
    let Some(old) = Job::read(stored) else { return Ok(admitted) };
    let (spec, status) =
        if on_status { (&stored["spec"], &sent["status"]) } else { (&sent["spec"], &stored["status"]) };
    let Some(mut new) = Job::from_parts(&object["metadata"], spec, status) else { return Ok(admitted) };
    new.uid.clone_from(&old.uid); // The client may have left it out.
    attempts::check_edit(&old, &stored["spec"], spec).map_err(|why| refuse(&old.stamp.guard, why))?;

    let decision = decide(&old, &new, by_controller, facts)?;
    if decision.stamp != new.stamp {
        json_patch::merge(object, &decision.stamp.patch());
    }
    if !on_status {
        json::put(object, &["spec", "suspend"], Some(decision.suspended.into()));
        json::put(object, &PIN_LABEL, old.stamp.is_pinned().then(|| "true".into()));
    } else if old.stamp.released {
        hide_resumption(&stored["status"], object);
    }
    if let Some(text) = decision.warning {
        admitted.warnings.push(format!("JobGuard {:?}: {text}.", json::one_line(&old.stamp.guard, 253)));
    }
    Ok(admitted)
}

/// Removes `Suspended: False`, which Argo CD takes for the end of the Job.
fn hide_resumption(stored: &Value, job: &mut Value) {
    // The API server lets startTime move only in a write that shows that condition. The next write loses it.
    let restarts = !stored["startTime"].is_null() && stored["startTime"] != job["status"]["startTime"];
    if let Some(conditions) = job.pointer_mut("/status/conditions").and_then(Value::as_array_mut) {
        conditions.retain(|condition| restarts || condition["type"] != "Suspended" || condition["status"] != "False");
    }
}

pub(crate) struct Decision {
    pub(crate) stamp: Stamp,
    pub(crate) suspended: bool,
    warning: Option<String>,
}

/// `new` has the stored stamp, unless the controller sent it.
pub(crate) fn decide(old: &Job, new: &Job, by_controller: bool, facts: &Facts) -> Result<Decision, Stop> {
    let mut decision = Decision { stamp: new.stamp.clone(), suspended: new.suspended, warning: None };
    let claimed = |job: &Job| -> Result<bool, Need> {
        Ok(!job.stamp.policy.runs.needs_claim()
            || facts.record(&job.stamp.record)?.is_some_and(|record| record.names(job)))
    };

    if old.suspended && !new.suspended && old.progress.finished_at().is_none() {
        // The controller has just read the config. Anyone else may be about to start the Job on a stale stamp.
        let releases = by_controller && new.stamp.suspended_by.is_none();
        if old.never_started()
            && !releases
            && let Some(renewed) = new.stamp.renewed(&new.workload_hash, facts.config(&new.wanted)?)
        {
            decision.stamp = renewed;
        }
        let job = Job { stamp: decision.stamp.clone(), ..new.clone() };
        let same_plan = !job.stamp.policy.runs.needs_claim() || job.workload_hash == job.stamp.plan.workload_hash;
        // Suspending a Job stops its pods, and resuming it would start them again.
        let second_start = job.stamp.policy.runs.repeat == Repeat::Never && old.stamp.suspended_by.is_none();
        if job.stamp.waiting_for.is_none() && same_plan && !second_start && claimed(&job)? {
            decision.stamp.suspended_by = None;
            decision.stamp.released |=
                old.stamp.waiting_for.is_some() || old.stamp.suspended_by == Some(Suspender::Fencepost);
        } else {
            if releases {
                decision.stamp = old.stamp.clone();
            } else if old.never_started() && !new.queued {
                decision.stamp.suspended_by = Some(Suspender::Fencepost);
            }
            decision.suspended = true;
            decision.warning = Some(match &decision.stamp.waiting_for {
                Some(what) => {
                    format!("the Job stays suspended, waiting for {}", json::one_line(&what.to_string(), 300))
                }
                None if second_start => {
                    "the Job stays suspended, because it has run: delete it, and raise spec.rerun of its record"
                        .to_owned()
                }
                None if !same_plan => {
                    "the Job stays suspended, because it is no longer the plan that it started with: undo the edit, or create a new Job".to_owned()
                }
                None => format!("the Job stays suspended until JobRecord {} names it and its plan", job.stamp.record),
            });
        }
    }

    if new.progress.shows_success()
        && !old.progress.shows_success()
        && new.stamp.verdict.is_none()
        && !old.progress.shows_failure()
    {
        if old.stamp.waiting_for.is_some() || (old.never_started() && !claimed(old)?) {
            return Err(refuse(&old.stamp.guard, "this Job is held, so it cannot have succeeded"));
        }
        let (verdict, why) = match old.judge(facts)? {
            // The controller may have recorded it as that already, and the two must agree.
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
        decision.stamp.verdict = Some(verdict);
        decision.warning =
            (verdict != Outcome::Succeeded).then(|| format!("this success counts as {verdict}, because {why}"));
    }
    Ok(decision)
}
