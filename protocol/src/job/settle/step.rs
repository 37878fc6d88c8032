//! The steps that the controller takes, and how one that writes a Job's record is made.

use k8s_openapi::jiff::Timestamp;

use crate::job::{
    Edit, Facts, Job, Need, Presence, Record, Standing,
    outcome::Outcome,
    record::{
        HISTORY,
        spec::{JobRecordStatus, Run},
    },
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// Nothing, until the Job, its record or one of its sources changes.
    Rest,
    /// Nothing yet, but what it waits for is not watched: look again soon.
    Poll,
    /// If the namespace is terminating, set [`Facts::homeless`] instead.
    CreateRecord,
    WriteRecord(Box<JobRecordStatus>),
    /// Make and verify the pinned ConfigMaps, then set [`Facts::pinned`].
    Pin,
    Edit(Edit),
    Delete(Propagation),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Propagation {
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
}

impl UnrecordedJob<'_> {
    /// The record's status, with this Job as its newest if it is.
    pub(super) fn draft(self) -> Result<JobRecordStatus, Need> {
        let mut status = self.record.status.clone();
        if status.follows(self.job) {
            status.adopt(self.job, self.facts.config_unless_still(&self.job.stamp.plan.sources)?);
        }
        Ok(status)
    }

    pub(super) fn conclude(self, outcome: Outcome, repeats: Option<Outcome>) -> Result<Step, Need> {
        let Self { job, now, .. } = self;
        let mut status = self.draft()?;
        // A Job that is being deleted gets no more pods, so one that never started never will.
        if job.never_started() && status.claim.as_ref().is_some_and(|claim| claim.job.job_uid == job.uid) {
            status.give_back();
        }
        let time = job.progress.finished_at().unwrap_or(now);
        status.conclude(
            Run { job: job.reference(), plan_hash: job.stamp.plan.plan_hash.clone(), outcome, repeats, time },
            &job.stamp.plan,
        );
        Ok(self.write(status)?.unwrap_or(Step::Rest))
    }

    /// The step that stores `status`, or `None` if it is stored.
    ///
    /// The history is what keeps a Job from being counted twice, and it is short. So once it is full, no entry is pushed
    /// out before its Job carries the outcome itself, and a Job that is not in it is first checked to be really open.
    pub(super) fn write(self, mut status: JobRecordStatus) -> Result<Option<Step>, Need> {
        status.derive(self.now);
        let stored = &self.record.status;
        if status == *stored {
            return Ok(None);
        }
        if let Some(oldest) = stored.history.first().filter(|_| stored.history.len() >= HISTORY) {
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
