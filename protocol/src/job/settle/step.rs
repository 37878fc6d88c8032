//! The steps that the controller takes, and how one that writes a Job's record is made.

use k8s_openapi::jiff::Timestamp;

use super::Edit;
use crate::{
    guard::SourceId,
    job::{
        Drift, Facts, Job, Need, Outcome, Presence, Standing,
        doubt::{self, Doubt},
        record::{
            Record,
            spec::{Completion, JobRecordStatus, PastRun, Run},
        },
        repeat::Repetition,
    },
};

/// What the controller must do next for a Job.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// Do nothing until the Job, its record or one of its sources changes, or until [`Job::hold_deadline`].
    Rest,
    /// Look again soon, because the Job waits for something that is not watched.
    Poll,
    /// Create the Job's record. If the namespace is terminating, set [`Facts::can_have_no_record`] instead.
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
        let mut status = self.record.next_status();
        let is_refused = self.job.stamp.policy.runs.needs_claim() && status.clash_with(self.job).is_some();
        if status.knows_none_newer(self.job) && !is_refused {
            status.set_latest(
                self.job,
                self.facts.cached_config(&self.job.stamp.plan.sources)?,
                self.facts.field_key()?,
            );
        }
        Ok(status)
    }

    /// Makes the step that records how the Job ended.
    pub(super) fn conclude(self, outcome: Outcome) -> Result<Step, Need> {
        let Self { job, record, facts, now, .. } = self;
        let mut status = self.next_status()?;
        let plan = &job.stamp.plan;
        let time = job.progress.finished_at().unwrap_or(now);
        let fingerprint = job.fingerprint(facts.field_key()?);
        // A Job that has failed or is being deleted gets no more pods, so one that was never let start never will.
        let has_run = !job.was_never_let_start() || job.progress.shows_success();
        match (has_run, status.claim_of(job).is_some()) {
            (false, true) => status.give_back(),
            (true, false) if status.clash_with(job).is_none() => {
                let stamped_at = Some(job.stamp.stamped_at);
                status.add_unclaimed_run(
                    PastRun { plan: plan.clone(), fingerprint: fingerprint.clone(), stamped_at, outcome },
                    time,
                );
            }
            _ => {}
        }
        if has_run {
            record.spend_approval(plan, &mut status);
        }
        let changed = if outcome == Outcome::Superseded { self.changed_sources()? } else { Vec::new() };
        status.add_run(Run { changed, ..Run::new(job.reference(), plan, outcome, time) }, self.history);
        if outcome.counts() {
            let helm_hook = job.is_helm_hook;
            status.add_completion(Completion {
                job: job.reference(),
                plan: plan.clone(),
                fingerprint,
                helm_hook,
                outcome,
                time,
            });
        }
        Ok(self.write(status)?.unwrap_or(Step::Rest))
    }

    /// Names some of the sources that have superseded the Job: those in its mark, and those that differ now.
    fn changed_sources(self) -> Result<Vec<SourceId>, Need> {
        let plan = &self.job.stamp.plan;
        let drift = plan.drift(&self.facts.cached_config(&plan.sources)?.sources);
        let mark = self.job.stamp.superseded.as_deref().unwrap_or_default();
        let has_changed = |id: &&SourceId| {
            mark.split([',', ' ']).any(|word| word == id.to_string())
                || matches!(&drift, Drift::Changed(ids) if ids.contains(id))
        };
        Ok(plan.sources.iter().map(|source| &source.id).filter(has_changed).take(5).cloned().collect())
    }

    /// Makes the step that records the Job as skipped.
    pub(super) fn skip(self, repetition: &Repetition) -> Result<Step, Need> {
        let Self { job, record, facts, now, .. } = self;
        let mut status = self.next_status()?;
        if let Some(last) = record.status.last_run().filter(|_| repetition.is_of_last_run) {
            let mut fingerprint = job.fingerprint(facts.field_key()?);
            // A skip does no work, so it cannot put an end to such a doubt.
            if repetition.doubts.iter().any(Doubt::is_about_reinstall) {
                fingerprint.source_uids.clone_from(&last.fingerprint.source_uids);
                fingerprint.helm_revision_uid.clone_from(&last.fingerprint.helm_revision_uid);
            }
            status.confirm_last_run(&job.stamp.plan, fingerprint);
        }
        let run = Run {
            repeats: Some(repetition.outcome.unwrap_or(Outcome::Abandoned)),
            doubt: doubt::join(&repetition.doubts),
            ..Run::new(job.reference(), &job.stamp.plan, Outcome::Skipped, now)
        };
        status.add_run(run, self.history);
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
