//! What the controller does about a Job whose next step keeps failing.
//!
//! A failure that may pass is only waited out. A refusal that lasts must not keep a deleted Job, or outlast a hold's timeout.

use std::time::Duration;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{JobEvent, Step, hold::held_too_long, next::clean_up};
use crate::{
    job::{Facts, Job, Need, Presence},
    json, names,
};

/// The latest of an unbroken series of failures on one Job or record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setback {
    /// The error, which completes "Fencepost …". It holds no Secret value.
    pub cause: String,
    /// How long ago the series began.
    pub failing_for: Duration,
    /// For how long each failure has been a refusal. `None` if this one was not, as a timeout, a 429 or a 5xx is not.
    pub refused_for: Option<Duration>,
}

impl Setback {
    /// Names the step to take in place of the one that failed. `facts.record` is `None` if the record cannot be read.
    pub fn next(&self, job: &Job, facts: &Facts, now: Timestamp) -> Result<Step, Need> {
        if !self.is_lasting_refusal() {
            return Ok(Step::Rest);
        }
        if job.presence == Presence::Deleting && reason_to_keep(job, facts).is_none() {
            return clean_up(job, None, facts);
        }
        let is_recorded = facts.record.iter().flatten().any(|record| record.status.run_of(&job.uid).is_some());
        Ok(match &job.stamp.waiting_for {
            Some(wait) if !is_recorded && self.hold_left(job, now) == Some(Duration::ZERO) => {
                Step::Edit(held_too_long(job, wait))
            }
            _ => Step::Rest,
        })
    }

    /// Whether only an admin is likely to end the failures.
    pub fn is_lasting_refusal(&self) -> bool {
        self.refused_for.is_some_and(|time| time >= crate::Timings::get().lasting_failure)
    }

    /// Says how long a held Job may still wait, if it has a limit.
    pub fn hold_left(&self, job: &Job, now: Timestamp) -> Option<Duration> {
        if job.presence != Presence::Live || !job.never_started() || job.stamp.waiting_for.is_none() {
            return None;
        }
        let left = match job.hold_deadline() {
            Some(deadline) => deadline.duration_since(now),
            None if job.is_paused() => return None,
            // The controller has not got as far as reporting the wait, so the timeout counts from the first refusal.
            None => job.stamp.policy.hold.duration()? - SignedDuration::try_from(self.refused_for?).ok()?,
        };
        Some(left.try_into().unwrap_or_default())
    }

    /// Gives the Warning about the failure, unless it may still be a blip.
    pub fn event(&self) -> Option<JobEvent> {
        let is_due = self.refused_for.is_some() || self.failing_for >= crate::Timings::get().lasting_failure;
        is_due.then(|| self.warning("ReconcileFailed", ""))
    }

    /// Gives the same Warning for a Job, and adds why its deletion waits, if it does.
    pub fn event_about(&self, job: &Job, facts: &Facts) -> Option<JobEvent> {
        let mut event = self.event()?;
        if let Some(reason) = reason_to_keep(job, facts) {
            event.message = format!(
                "{} The deletion waits, because {reason}. To give that up, remove the finalizer {}.",
                event.message,
                names::FINALIZER
            );
        }
        Some(event)
    }

    /// Gives the Warning about a Job that has lost its finalizer by [`Self::next`].
    pub fn unrecorded_event(&self) -> JobEvent {
        self.warning(
            "NotRecorded",
            " The Job was deleted, and no one-shot promise needs its outcome, so it was let go.",
        )
    }

    /// Makes the patch that puts `message` in a Job's [`error`](Job::error), or clears that.
    pub fn patch(message: Option<&str>) -> Value {
        json!({"metadata": {"annotations": {names::stamp::ERROR: message}}})
    }

    fn warning(&self, reason: &str, more: &str) -> JobEvent {
        let message = format!("Fencepost {}.{more}", json::one_line(self.cause.trim_end_matches('.'), 600));
        JobEvent { owner: None, warning: true, reason: reason.to_owned(), message }
    }
}

/// Says which promise of `runs` needs a deleted Job to stay until its record is written, if one does.
fn reason_to_keep(job: &Job, facts: &Facts) -> Option<&'static str> {
    let record = facts.record.as_ref().and_then(Option::as_ref);
    let is_recorded = job.stamp.outcome.is_some() || record.is_some_and(|it| it.status.run_of(&job.uid).is_some());
    if job.presence != Presence::Deleting || !job.finalizer || !job.stamp.policy.runs.needs_claim() || is_recorded {
        None
    } else if !job.was_never_let_start() {
        Some("the Job has run, and its record must say how it ended")
    } else if facts.record.is_none() || record.is_some_and(|it| it.status.claim_of(job).is_some()) {
        Some("the Job has not run, and must give back any claim so that its plan still can")
    } else {
        None
    }
}
