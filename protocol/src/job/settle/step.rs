//! The steps that the controller takes, and how one that writes a Job's record is made.

use k8s_openapi::jiff::Timestamp;

use super::Edit;
use crate::job::{
    Facts, Job, Need, Presence, Record, Standing,
    outcome::Outcome,
    record::spec::{Completion, JobRecordStatus, Run},
};

/// What the controller must do next for a Job.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// Do nothing until the Job, its record or one of its sources changes, or until [`Job::hold_deadline`].
    Rest,
    /// Look again soon, because the Job waits for something that is not watched.
    Poll,
    /// Create the Job's record. If the namespace is terminating, set [`Facts::homeless`] instead.
    CreateRecord,
    /// Replace the status of the Job's record.
    WriteRecord(Box<JobRecordStatus>),
    /// Make and verify the pinned ConfigMaps, then set [`Facts::pinned`] or [`Facts::pin_error`].
    Pin,
    /// Patch the Job.
    Edit(Edit),
    /// Delete the Job.
    Delete(Propagation),
}

/// How a deletion treats the Job's pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Propagation {
    /// The Job goes at once, and its pods after it.
    Background,
    /// The Job, and so its name, stays until its pods are gone.
    Foreground,
}

/// A Job that is not yet in its record's history.
#[derive(Clone, Copy)]
pub(super) struct UnrecordedJob<'a> {
    pub(super) job: &'a Job,
    pub(super) record: &'a Record,
    pub(super) facts: &'a Facts,
    pub(super) now: Timestamp,
    /// How many outcomes the record keeps.
    pub(super) history: usize,
}

impl UnrecordedJob<'_> {
    /// Copies the record's status, with this Job as its newest if it is.
    pub(super) fn next_status(self) -> Result<JobRecordStatus, Need> {
        let mut status = self.record.status.clone();
        let is_refused = self.job.stamp.policy.runs.needs_claim() && status.clash_with(self.job).is_some();
        if status.knows_none_newer(self.job) && !is_refused {
            status.set_latest(self.job, self.facts.cached_config(&self.job.stamp.plan.sources)?);
        }
        Ok(status)
    }

    /// Makes the step that records how the Job ended.
    pub(super) fn conclude(self, outcome: Outcome, repeats: Option<Outcome>) -> Result<Step, Need> {
        let Self { job, now, .. } = self;
        let mut status = self.next_status()?;
        // A Job that has failed or is being deleted gets no more pods, so one that was never let start never will.
        if job.was_never_let_start() && !job.progress.shows_success() && status.claim_of(job).is_some() {
            status.give_back();
        }
        let (plan, time) = (&job.stamp.plan, job.progress.finished_at().unwrap_or(now));
        status.add_run(
            Run { job: job.reference(), plan_hash: plan.plan_hash.clone(), outcome, repeats, time },
            self.history,
        );
        if outcome.counts() {
            let field_digests = job.workload.field_digests.clone();
            status.add_completion(Completion {
                job: job.reference(),
                plan: plan.clone(),
                field_digests,
                helm_hook: job.is_helm_hook,
                outcome,
                time,
            });
        }
        Ok(self.write(status)?.unwrap_or(Step::Rest))
    }

    /// Makes the step that stores `status`. `None` if it is stored.
    ///
    /// The history is what keeps a Job from being counted twice, and it is short. So once it is full, no entry is pushed
    /// out before its Job carries the outcome itself, and a Job that is not in it is first checked to be really open.
    pub(super) fn write(self, mut status: JobRecordStatus) -> Result<Option<Step>, Need> {
        status.derive(self.now);
        let stored = &self.record.status;
        if status == *stored {
            return Ok(None);
        }
        if let Some(oldest) = stored.history.first().filter(|_| stored.history.len() >= self.history) {
            if self.job.presence != Presence::Gone && self.facts.standing(&self.job.reference())? != Standing::Open {
                return Ok(Some(Step::Rest));
            }
            if status.run_of(&oldest.job.job_uid).is_none() && self.facts.standing(&oldest.job)? == Standing::Open {
                return Ok(Some(Step::Poll));
            }
        }
        Ok(Some(Step::WriteRecord(status.into())))
    }
}
