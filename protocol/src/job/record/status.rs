//! How a task's record changes as its Jobs start and end.
//!
//! What is owed is never stored as a flag. It is the difference between two hashes, `completed.planHash` and
//! `planHash`, so a config change that races with a completion cannot be lost.

use k8s_openapi::jiff::Timestamp;

use super::spec::{Claim, Completion, JobRecord, JobRecordSpec, JobRecordStatus, JobRef, Run};
use crate::{
    guard::{Condition, Truth},
    job::{
        Drift, Job, Reading,
        outcome::Outcome,
        plan::{Plan, drift},
    },
};

/// The type of the record's one condition.
const UP_TO_DATE: &str = "UpToDate";
/// How many outcomes a record keeps. The model checker uses a shorter history, so that it sees one overflow.
pub(crate) const HISTORY: usize = if cfg!(test) { 2 } else { 10 };

/// A JobRecord without its metadata.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Record {
    pub spec: JobRecordSpec,
    pub status: JobRecordStatus,
}

impl From<&JobRecord> for Record {
    fn from(record: &JobRecord) -> Self {
        Self { spec: record.spec.clone(), status: record.status.clone().unwrap_or_default() }
    }
}

impl Record {
    /// Whether the claim names this Job and its plan as now stamped.
    pub(crate) fn names(&self, job: &Job) -> bool {
        self.status.claim.as_ref().is_some_and(|claim| {
            claim.job.job_uid == job.uid
                && claim.revision == job.stamp.revision
                && claim.plan.plan_hash == job.stamp.plan.plan_hash
        })
    }
}

impl JobRecordStatus {
    pub(crate) fn run_of(&self, uid: &str) -> Option<&Run> {
        self.history.iter().find(|run| run.job.job_uid == uid)
    }

    /// Whether no Job that the record knows is newer than this one.
    pub(crate) fn follows(&self, job: &Job) -> bool {
        self.latest
            .as_ref()
            .is_none_or(|latest| (latest.stamped_at, &latest.job_uid) <= (job.stamp.stamped_at, &job.uid))
    }

    /// Makes this Job, on the live config, the plan that would run now.
    pub(crate) fn adopt(&mut self, job: &Job, live: &Reading) {
        self.latest = Some(job.reference());
        self.plan = Plan::new(&job.stamp.plan.workload_hash, &live.sources);
    }

    pub(crate) fn grant(&mut self, job: &Job, rerun: i64) {
        let (plan, revision, pod_selector) = (job.stamp.plan.clone(), job.stamp.revision, job.pod_selector.clone());
        self.previous_claim =
            self.claim.replace(Claim { job: job.reference(), plan, revision, rerun, pod_selector, outcome: None });
    }

    /// Undoes a claim that is sure never to be used. Otherwise the plan before it could start twice in a row.
    pub(crate) fn give_back(&mut self) {
        self.claim = self.previous_claim.take();
    }

    /// Adds how a Job ended. Jobs may be recorded in any order, so the one that ended last is found by its time.
    pub(crate) fn conclude(&mut self, run: Run, plan: &Plan) {
        if let Some(claim) = self.claim.as_mut().filter(|claim| claim.job.job_uid == run.job.job_uid) {
            claim.outcome = Some(run.outcome);
            self.previous_claim = None;
        }
        let is_latest = self
            .completed
            .as_ref()
            .is_none_or(|last| (last.time, last.job.stamped_at) <= (run.time, run.job.stamped_at));
        let is_claimant = self.claim.as_ref().is_some_and(|claim| claim.job.job_uid == run.job.job_uid);
        if run.outcome.counts() && (is_latest || is_claimant) {
            self.completed =
                Some(Completion { job: run.job.clone(), plan: plan.clone(), outcome: run.outcome, time: run.time });
        }
        self.history.push(run);
        self.history.drain(..self.history.len().saturating_sub(HISTORY));
    }

    /// Fills in the fields that follow from the others.
    pub(crate) fn derive(&mut self, now: Timestamp) {
        self.consumed_plan_hash = self.claim.as_ref().map(|claim| claim.plan.plan_hash.clone());
        // Kubernetes keeps whole seconds.
        self.last_outcome =
            self.history.iter().max_by_key(|run| (run.time.as_second(), run.job.stamped_at)).map(|run| run.outcome);
        let (status, reason, message) = self.up_to_date();
        self.conditions = vec![Condition::new(UP_TO_DATE, (status, reason, &message), &self.conditions, now)];
    }

    fn up_to_date(&self) -> (Truth, &'static str, String) {
        let Some(completed) = &self.completed else {
            return (
                Truth::False,
                "NeverCompleted",
                "No Job has completed on the config that it was stamped with.".to_owned(),
            );
        };
        let job = &completed.job.job_name;
        let comparable = completed.plan.has_known_version();
        if comparable && completed.plan.plan_hash == self.plan.plan_hash {
            return (Truth::True, "Completed", format!("Job {job} completed the plan that would run now."));
        }
        match completed.plan.drift(&self.plan.sources) {
            Drift::Changed(ids) => {
                (Truth::False, "ConfigChanged", format!("{} changed since Job {job} was stamped.", drift::list(&ids)))
            }
            _ if comparable && completed.plan.workload_hash != self.plan.workload_hash => {
                (Truth::False, "WorkloadChanged", format!("The newest Job runs something else than Job {job} did."))
            }
            Drift::Deleted(id) if completed.outcome == Outcome::Unverified => {
                (Truth::Unknown, "Unverified", format!("{id} was deleted before Job {job} completed."))
            }
            Drift::Deleted(id) => {
                (Truth::False, "SourceDeleted", format!("{id} was deleted after Job {job} completed."))
            }
            Drift::Incomparable | Drift::None => {
                (Truth::Unknown, "Unverified", format!("Job {job} was stamped with another key or hash version."))
            }
        }
    }
}

impl Job {
    pub(crate) fn reference(&self) -> JobRef {
        JobRef { job_name: self.name.clone(), job_uid: self.uid.clone(), stamped_at: self.stamp.stamped_at }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::{day, run};

    #[test]
    fn a_job_that_is_recorded_late_does_not_displace_a_later_one() {
        let mut status = JobRecordStatus::default();
        status.conclude(run("later", Outcome::Succeeded, 2), &Plan::default());
        status.conclude(run("earlier", Outcome::Unverified, 1), &Plan::default());
        status.derive(day(3));
        assert_eq!(
            (status.completed.unwrap().job.job_name.as_str(), status.last_outcome),
            ("later", Some(Outcome::Succeeded))
        );
    }
}
