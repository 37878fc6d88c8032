//! A task's record: how it changes, and what keeps it true between Jobs.
//!
//! What is owed is never stored as a flag. It is the difference between two hashes, `completed.planHash` and
//! `planHash`, so a config change that races with a completion cannot be lost.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{Drift, Facts, Job, Need, Reading, hash};
use crate::{
    Refusal,
    api::{Claim, Completion, Condition, JobRecord, JobRecordSpec, JobRecordStatus, Outcome, Plan, Run, Truth},
    json,
};

/// The type of the record's one condition.
const UP_TO_DATE: &str = "UpToDate";
/// How many outcomes a record keeps. The model checker uses a shorter history, so that it sees one overflow.
pub(crate) const HISTORY: usize = if cfg!(test) { 2 } else { 10 };
const LIFETIME: SignedDuration = SignedDuration::from_hours(7 * 24);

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

/// A new record without its spec. The right to create one, or to restore it from a backup, is not the right to approve.
pub fn unapproved(sent: &Value) -> Value {
    let mut cleared = sent.clone();
    json::put(&mut cleared, &["spec"], Some(json!(JobRecordSpec::default())));
    cleared
}

/// The refusal of a write to a record's status by anyone but the controller.
pub fn check_status_writer(writer: &str, controller: &str) -> Result<(), Refusal> {
    if writer == controller {
        return Ok(());
    }
    Err(Refusal::forbidden(
        "only Fencepost's controller writes a JobRecord's status. To permit another run, raise spec.rerun.",
    ))
}

/// What to do about a record, apart from what its Jobs cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Upkeep {
    Write(Box<JobRecordStatus>),
    Expire,
    /// Nothing, until something changes or this time comes.
    Rest(Option<Timestamp>),
}

/// `unused_since` is the record's creation time, or `None` while it has a Job.
pub fn upkeep(
    status: &JobRecordStatus,
    unused_since: Option<Timestamp>,
    facts: &Facts,
    now: Timestamp,
) -> Result<Upkeep, Need> {
    let activity = status.history.iter().map(|run| run.time).chain(status.latest.as_ref().map(|job| job.stamped_at));
    let last_used =
        unused_since.filter(|_| status.claim.is_none()).map(|created| activity.fold(created, Timestamp::max));
    let expiry = last_used.and_then(|time| time.checked_add(LIFETIME).ok());
    if expiry.is_some_and(|expiry| expiry <= now) {
        return Ok(Upkeep::Expire);
    }
    let mut next = status.clone();
    if status.latest.is_some() {
        next.plan = Plan::new(&status.plan.workload_hash, &facts.config_unless_still(&status.plan.sources)?.sources);
        next.derive(now);
    }
    Ok(if next == *status { Upkeep::Rest(expiry) } else { Upkeep::Write(next.into()) })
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
                (Truth::False, "ConfigChanged", format!("{} changed since Job {job} was stamped.", hash::list(&ids)))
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

#[cfg(test)]
mod tests {
    use serde_json::from_value;

    use super::*;
    use crate::job::testing::yaml;

    fn day(day: i64) -> Timestamp {
        Timestamp::from_second(day * 86_400).unwrap()
    }

    fn run(name: &str, outcome: Outcome, ended: i64) -> Run {
        let job = crate::api::JobRef { job_name: name.into(), job_uid: name.into(), stamped_at: day(0) };
        Run { job, plan_hash: name.into(), outcome, repeats: None, time: day(ended) }
    }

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

    #[test]
    fn a_record_expires_a_week_after_its_last_job_unless_it_holds_a_claim() {
        let mut status = JobRecordStatus { history: vec![run("a", Outcome::Failed, 3)], ..JobRecordStatus::default() };
        let at = |status: &JobRecordStatus, unused_since, now| {
            upkeep(status, unused_since, &Facts::default(), day(now)).unwrap()
        };
        assert_eq!(at(&status, Some(day(0)), 9), Upkeep::Rest(Some(day(10))));
        assert_eq!(at(&status, Some(day(0)), 10), Upkeep::Expire);
        assert_eq!(at(&status, None, 10), Upkeep::Rest(None));
        status.claim = from_value(yaml(
            "{jobName: a, jobUID: a, stampedAt: '1970-01-01T00:00:00Z', revision: 1, rerun: 0, podSelector: ''}",
        ))
        .unwrap();
        assert_eq!(at(&status, Some(day(0)), 10), Upkeep::Rest(None));
    }
}
