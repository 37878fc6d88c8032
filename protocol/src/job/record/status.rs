//! How a task's record changes as its Jobs start and end.
//!
//! What is owed is never stored as a flag. It is the difference between two hashes, `completed.planHash` and
//! `planHash`, so a config change that races with a completion cannot be lost.

use k8s_openapi::jiff::Timestamp;

use super::spec::{Claim, Completion, EarlierPlan, JobRecord, JobRecordSpec, JobRecordStatus, JobRef, Run};
use crate::{
    guard::{Condition, Truth},
    job::{
        Drift, Job, Reading,
        doubt::HelmAction,
        outcome::Outcome,
        plan::{Plan, drift},
        spec::{Remember, Repeat},
    },
};

/// The type of the record's one condition.
const UP_TO_DATE: &str = "UpToDate";
/// How many outcomes a record keeps.
pub(crate) const HISTORY: usize = 10;
/// How many plans it keeps under `remember: All`, beside the claim's.
const EARLIER_PLANS: usize = 100;

/// A JobRecord without its metadata.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Record {
    /// What the admin permits.
    pub spec: JobRecordSpec,
    /// What has run, and what would run now.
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
        self.status
            .claim_of(job)
            .is_some_and(|claim| claim.revision == job.stamp.revision && claim.is_for(&job.stamp.plan))
    }
}

impl Claim {
    /// A controller of the first release, which may still run during an upgrade, takes a Job at `parallelism: 0` for a
    /// running one and gives it a free claim. It does not know `workloadHashV1`, which is how such a claim shows.
    pub(crate) fn is_for(&self, plan: &Plan) -> bool {
        self.plan.plan_hash == plan.plan_hash && self.plan.workload_hash_v1 == plan.workload_hash_v1
    }
}

impl Job {
    pub(crate) fn reference(&self) -> JobRef {
        JobRef { job_name: self.name.clone(), job_uid: self.uid.clone(), stamped_at: self.stamp.stamped_at }
    }

    /// Whether Helm is installing afresh, so that all earlier runs were for a release that no longer exists.
    pub(crate) fn starts_afresh(&self) -> bool {
        self.stamp.helm_action == Some(HelmAction::Install) && self.stamp.policy.runs.repeat == Repeat::UntilSuccess
    }
}

/// The plan that a task ran last.
#[derive(Clone, Copy)]
pub(crate) struct LastRun<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) field_digests: &'a str,
    /// `None` while it still runs.
    pub(crate) outcome: Option<Outcome>,
}

impl JobRecordStatus {
    pub(crate) fn run_of(&self, uid: &str) -> Option<&Run> {
        self.history.iter().find(|run| run.job.job_uid == uid)
    }

    pub(crate) fn claim_of(&self, job: &Job) -> Option<&Claim> {
        self.claim.as_ref().filter(|claim| claim.job.job_uid == job.uid)
    }

    /// Gives the claim, unless its Job has ended.
    pub fn open_claim(&self) -> Option<&Claim> {
        self.claim.as_ref().filter(|claim| claim.outcome.is_none())
    }

    /// A Job that ran without a claim has still run, so this is the claim's plan only if none has completed since.
    pub(crate) fn last_run(&self) -> Option<LastRun<'_>> {
        let place = |job: &JobRef| self.history.iter().position(|run| run.job == *job);
        let completed_at = self.completed.as_ref().and_then(|completed| place(&completed.job));
        let claim = self.claim.as_ref().filter(|claim| claim.outcome.is_none() || completed_at <= place(&claim.job));
        let claimed = claim.map(|it| LastRun { plan: &it.plan, field_digests: &it.field_digests, outcome: it.outcome });
        let completed = self.completed.as_ref();
        claimed.or(completed.map(|it| LastRun {
            plan: &it.plan,
            field_digests: &it.field_digests,
            outcome: Some(it.outcome),
        }))
    }

    /// Says how `plan` ended, if it is among those that `remember: All` has kept.
    pub(crate) fn earlier_outcome(&self, plan: &Plan) -> Option<Outcome> {
        self.earlier_plans.iter().rev().find(|earlier| plan.has_hash(&earlier.plan_hash)).map(|earlier| earlier.outcome)
    }

    /// Says which other task has this record, if one does.
    pub(crate) fn clash_with(&self, job: &Job) -> Option<String> {
        let (ours, theirs) = job.stamp.task.as_ref().zip(self.task.as_ref()).filter(|(ours, theirs)| ours != theirs)?;
        Some(format!(
            "its task's labels ({ours}) give the same name as those of another task ({theirs}), which has JobRecord {}: \
             change one of the values",
            job.stamp.record
        ))
    }

    /// Whether no Job that the record knows is newer than this one.
    pub(crate) fn knows_none_newer(&self, job: &Job) -> bool {
        self.latest
            .as_ref()
            .is_none_or(|latest| (latest.stamped_at, &latest.job_uid) <= (job.stamp.stamped_at, &job.uid))
    }

    /// Makes this Job, on the live config, the plan that would run now.
    pub(crate) fn set_latest(&mut self, job: &Job, live: &Reading) {
        self.latest = Some(job.reference());
        self.plan = job.stamp.plan.on(&live.sources);
        self.field_digests.clone_from(&job.workload.field_digests);
        self.task = self.task.take().or_else(|| job.stamp.task.clone());
    }

    pub(crate) fn grant(&mut self, job: &Job, rerun: i64) {
        if job.stamp.policy.runs.remember == Remember::All && !job.starts_afresh() {
            self.remember_last_run();
        } else {
            self.earlier_plans.clear();
        }
        self.previous_claim = self.claim.replace(Claim {
            job: job.reference(),
            plan: job.stamp.plan.clone(),
            field_digests: job.workload.field_digests.clone(),
            revision: job.stamp.revision,
            rerun,
            pod_selector: job.pod_selector.clone(),
            replaced_by: None,
            outcome: None,
        });
    }

    pub(super) fn remember_last_run(&mut self) {
        let Some(LastRun { plan, outcome: Some(outcome), .. }) = self.last_run() else { return };
        let plan = plan.clone();
        self.earlier_plans.retain(|earlier| !plan.has_hash(&earlier.plan_hash));
        self.earlier_plans.push(EarlierPlan { plan_hash: plan.plan_hash, outcome });
        self.earlier_plans.drain(..self.earlier_plans.len().saturating_sub(EARLIER_PLANS));
    }

    /// Undoes a claim that is sure never to be used. Otherwise the plan before it could start twice in a row.
    pub(crate) fn give_back(&mut self) {
        self.claim = self.previous_claim.take();
    }

    /// Adds how a Job ended, and keeps the last `history` outcomes.
    pub(crate) fn add_run(&mut self, run: Run, history: usize) {
        if let Some(claim) = self.claim.as_mut().filter(|claim| claim.job.job_uid == run.job.job_uid) {
            claim.outcome = Some(run.outcome);
            self.previous_claim = None;
        }
        self.history.push(run);
        self.history.drain(..self.history.len().saturating_sub(history));
    }

    /// Jobs may be recorded in any order, so the one that completed last is found by its time.
    pub(crate) fn add_completion(&mut self, new: Completion) {
        let is_latest = self
            .completed
            .as_ref()
            .is_none_or(|last| (last.time, last.job.stamped_at) <= (new.time, new.job.stamped_at));
        if is_latest || self.claim.as_ref().is_some_and(|claim| claim.job.job_uid == new.job.job_uid) {
            self.completed = Some(new);
        }
    }

    /// Fills in the fields that follow from the others.
    pub(crate) fn derive(&mut self, now: Timestamp) {
        self.consumed_plan_hash = self.claim.as_ref().map(|claim| claim.plan.plan_hash.clone());
        let runs = self.history.iter().map(|run| (run.time, run.job.stamped_at, run.outcome));
        // An adoption is not in the history, where it could push out a Job that has yet to be told its outcome.
        let adopted =
            self.completed.iter().filter(|it| it.outcome == Outcome::Adopted).map(|it| (it.time, it.time, it.outcome));
        // Kubernetes keeps whole seconds.
        self.last_outcome = runs
            .chain(adopted)
            .max_by_key(|(time, stamped_at, _)| (time.as_second(), *stamped_at))
            .map(|(.., outcome)| outcome);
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
        let up_to_date = |message| (Truth::True, "Completed", message);
        if completed.plan.is_same(&self.plan) {
            return up_to_date(match completed.outcome {
                Outcome::Adopted => format!("The plan that would run now was adopted from Job {job}."),
                _ => format!("Job {job} completed the plan that would run now."),
            });
        }
        let ran_last = self.last_run().is_some_and(|last| last.plan.is_same(&self.plan));
        if !ran_last && self.earlier_outcome(&self.plan).is_some_and(Outcome::counts) {
            return up_to_date("An earlier Job completed the plan that would run now.".to_owned());
        }
        let same_workload = completed.plan.has_workload_of(&self.plan);
        match completed.plan.drift(&self.plan.sources) {
            Drift::Changed(ids) => {
                (Truth::False, "ConfigChanged", format!("{} changed since Job {job} was stamped.", drift::list(&ids)))
            }
            _ if same_workload == Some(false) => {
                (Truth::False, "WorkloadChanged", format!("The newest Job runs something else than Job {job} did."))
            }
            Drift::Deleted(id) if completed.outcome == Outcome::Unverified => {
                (Truth::Unknown, "Unverified", format!("{id} was deleted before Job {job} completed."))
            }
            Drift::Deleted(id) if completed.helm_hook && same_workload == Some(true) => {
                up_to_date(format!("The Helm hook {job} completed, and {id} was deleted after it."))
            }
            Drift::Deleted(id) => {
                (Truth::False, "SourceDeleted", format!("{id} was deleted after Job {job} completed."))
            }
            Drift::Incomparable | Drift::None => (
                Truth::Unknown,
                "Unverified",
                format!(
                    "Job {job} was stamped with another key or hash version, or a CSI driver makes one of its Secrets."
                ),
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::{day, run};

    fn end(status: &mut JobRecordStatus, run: Run) {
        let (job, outcome, time) = (run.job.clone(), run.outcome, run.time);
        status.add_run(run, HISTORY);
        status.add_completion(Completion {
            job,
            plan: Plan::default(),
            field_digests: String::new(),
            helm_hook: false,
            outcome,
            time,
        });
    }

    #[test]
    fn a_job_that_is_recorded_late_does_not_displace_a_later_one() {
        let mut status = JobRecordStatus::default();
        end(&mut status, run("later", Outcome::Succeeded, 2));
        end(&mut status, run("earlier", Outcome::Unverified, 1));
        status.derive(day(3));
        assert_eq!(
            (status.completed.unwrap().job.job_name.as_str(), status.last_outcome),
            ("later", Some(Outcome::Succeeded))
        );
    }

    #[test]
    fn the_history_keeps_the_last_ten_outcomes() {
        let mut status = JobRecordStatus::default();
        (0..12).for_each(|index| end(&mut status, run(&index.to_string(), Outcome::Succeeded, index)));
        assert_eq!((status.history.len(), status.history[0].job.job_name.as_str()), (10, "2"));
    }
}
