//! How a task's record changes as its Jobs start and end.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::spec::{Claim, Completion, JobRecord, JobRecordSpec, JobRecordStatus, JobRef, Run};
use crate::{
    guard::Condition,
    job::{
        Job, Outcome, Reading,
        helm::HelmAction,
        plan::{FieldKey, Fingerprint, Plan},
        spec::Repeat,
        velero,
    },
};

/// The type of the record's one condition.
const UP_TO_DATE: &str = "UpToDate";
/// How many outcomes a record keeps.
pub(crate) const HISTORY: usize = 10;

/// A JobRecord without its metadata.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Record {
    /// What the admin permits.
    pub spec: JobRecordSpec,
    /// What has run, and what would run now.
    pub status: JobRecordStatus,
    /// True if a backup tool has created the record, and has not written its status. What the task has run is then unknown.
    pub lacks_restored_status: bool,
}

impl From<&JobRecord> for Record {
    fn from(record: &JobRecord) -> Self {
        let mut status = record.status.clone().unwrap_or_default();
        status.remember_history_of_0_1();
        let lacks_restored_status = record.labels().contains_key(velero::RESTORE_LABEL) && status.latest.is_none();
        Self { spec: record.spec.clone(), status, lacks_restored_status }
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

impl JobRecordStatus {
    /// The run of the Job with this UID, while the history has it.
    pub fn run_of(&self, uid: &str) -> Option<&Run> {
        self.history.iter().find(|run| run.job.job_uid == uid)
    }

    pub(crate) fn claim_of(&self, job: &Job) -> Option<&Claim> {
        self.claim.as_ref().filter(|claim| claim.job.job_uid == job.uid)
    }

    /// Gives the claim, unless its Job has ended.
    pub fn open_claim(&self) -> Option<&Claim> {
        self.claim.as_ref().filter(|claim| claim.outcome.is_none())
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
    pub(crate) fn set_latest(&mut self, job: &Job, live: &Reading, key: Option<&FieldKey>) {
        self.latest = Some(job.reference());
        self.latest_labels = job.labels.iter().cloned().collect();
        self.plan = job.stamp.plan.on(&live.sources);
        self.fingerprint = job.fingerprint(key);
        self.follow_sources(live);
        self.task = self.task.take().or_else(|| job.stamp.task.clone());
        self.guard = Some(job.stamp.guard.clone());
        self.remember = job.stamp.policy.runs.remember;
        let matched_before = std::mem::replace(&mut self.ignore_matches, job.ignore_matches.clone());
        for (pattern, has_matched) in &mut self.ignore_matches {
            *has_matched |= matched_before.get(pattern) == Some(&true);
        }
    }

    /// Brings the plan that would run now up to the live config.
    pub(crate) fn follow_sources(&mut self, live: &Reading) {
        self.plan = self.plan.on(&live.sources);
        for (id, uid) in &mut self.fingerprint.source_uids {
            if let Some(live) = live.uids.get(id) {
                uid.clone_from(live);
            }
        }
    }

    /// Lists the fingerprints in the places where release 0.1 stored some.
    pub(crate) fn fingerprints(&mut self) -> impl Iterator<Item = &mut Fingerprint> {
        let claims = self.claim.iter_mut().chain(&mut self.previous_claim).map(|claim| &mut claim.fingerprint);
        let completed = self.completed.iter_mut().map(|completed| &mut completed.fingerprint);
        [&mut self.fingerprint].into_iter().chain(claims).chain(completed)
    }

    pub(crate) fn grant(&mut self, job: &Job, rerun: i64, key: Option<&FieldKey>) {
        if job.starts_afresh() {
            self.earlier_plans.clear();
        } else {
            self.remember_last_run();
        }
        self.previous_claim = self.claim.replace(Claim {
            job: job.reference(),
            plan: job.stamp.plan.clone(),
            fingerprint: job.fingerprint(key),
            revision: job.stamp.revision,
            rerun,
            pod_selector: job.pod_selector.clone(),
            replaced_by: None,
            outcome: None,
        });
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
            self.last_run = None;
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
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::{day, run};

    fn end(status: &mut JobRecordStatus, run: Run) {
        let job = run.job.clone();
        let outcome = run.outcome;
        let time = run.time;
        status.add_run(run, HISTORY);
        status.add_completion(Completion {
            job,
            plan: Plan::default(),
            fingerprint: Fingerprint::default(),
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
