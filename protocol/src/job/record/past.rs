//! What a task has run: its last run, and the plans before that.

use k8s_openapi::jiff::Timestamp;

use super::spec::{Claim, Completion, JobRecordStatus, JobRef, PastRun};
use crate::job::{
    Outcome,
    plan::{Fingerprint, Plan},
};

/// How many earlier plans a record keeps.
const EARLIER_PLANS: usize = 100;
/// It keeps fewer while no Job has needed a claim, since each Job of such a task may be another plan.
const EARLIER_PLANS_WITHOUT_CLAIM: usize = 10;
/// An earlier plan keeps its sources and their UIDs only while they take fewer bytes than this.
const MAX_SOURCE_BYTES: usize = 2048;

/// A run, wherever the record keeps it.
#[derive(Clone, Copy, Debug)]
pub struct RunView<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) fingerprint: &'a Fingerprint,
    pub(crate) stamped_at: Option<Timestamp>,
    /// `None` while it still runs.
    pub(crate) outcome: Option<Outcome>,
}

impl<'a> From<&'a Claim> for RunView<'a> {
    fn from(Claim { job, plan, fingerprint, outcome, .. }: &'a Claim) -> Self {
        Self { plan, fingerprint, stamped_at: Some(job.stamped_at), outcome: *outcome }
    }
}

impl<'a> From<&'a Completion> for RunView<'a> {
    fn from(Completion { job, plan, fingerprint, outcome, .. }: &'a Completion) -> Self {
        Self { plan, fingerprint, stamped_at: Some(job.stamped_at), outcome: Some(*outcome) }
    }
}

impl<'a> From<&'a PastRun> for RunView<'a> {
    fn from(PastRun { plan, fingerprint, stamped_at, outcome }: &'a PastRun) -> Self {
        Self { plan, fingerprint, stamped_at: *stamped_at, outcome: Some(*outcome) }
    }
}

impl JobRecordStatus {
    /// Gives the run that began last, with a claim or without one.
    pub fn last_run(&self) -> Option<RunView<'_>> {
        let closed_claim = self.claim.as_ref().filter(|claim| !self.has_completed_since(claim));
        (self.open_claim().map(RunView::from))
            .or(self.last_run.as_ref().map(RunView::from))
            .or(closed_claim.map(RunView::from))
            .or(self.completed.as_ref().map(RunView::from))
    }

    /// Release 0.1 did not store that a Job had completed without a claim, after the one that had it.
    fn has_completed_since(&self, claim: &Claim) -> bool {
        let is_of_0_1 = |it: &&Completion| it.fingerprint.is_of_0_1() && claim.fingerprint.is_of_0_1();
        let Some(completed) = self.completed.as_ref().filter(is_of_0_1) else { return false };
        let place = |job: &JobRef| self.history.iter().position(|run| run.job == *job);
        match (place(&completed.job), place(&claim.job)) {
            (None, None) => completed.job.stamped_at > claim.job.stamped_at,
            (completed, claimed) => completed > claimed,
        }
    }

    /// Adds the run of a Job that ended at `time` and had no claim. It ran under `Warn`, or someone started it by hand.
    pub(crate) fn add_unclaimed_run(&mut self, run: PastRun, time: Timestamp) {
        let has_claim = |job: &JobRef| self.claim.as_ref().is_some_and(|claim| claim.job == *job);
        let is_late = self.history.iter().any(|it| it.time > time && (it.outcome.counts() || has_claim(&it.job)));
        if is_late || self.open_claim().is_some() {
            self.remember(run.clone());
        }
        if is_late {
            return;
        }
        if self.last_run().is_some_and(|last| !last.plan.is_same(&run.plan)) {
            self.remember_last_run();
        }
        // Otherwise `completed` says it all.
        self.last_run = (self.claim.is_some() || !run.outcome.counts()).then_some(run);
    }

    /// Notes that a Job was skipped as a repeat of the last run, so that the next Job is compared with this one.
    ///
    /// Its plan may be hashed in a newer way, and Helm deletes the Secrets of old revisions.
    pub(crate) fn confirm_last_run(&mut self, plan: &Plan, fingerprint: Fingerprint) {
        let Some(RunView { outcome: Some(outcome), stamped_at, plan: last_plan, fingerprint: last }) = self.last_run()
        else {
            return;
        };
        let known = Fingerprint { field_digests: last.field_digests.clone(), ..fingerprint.clone() };
        if last_plan != plan || *last != known {
            self.last_run = Some(PastRun { plan: plan.clone(), fingerprint, stamped_at, outcome });
        }
    }

    pub(super) fn remember_last_run(&mut self) {
        if let Some(RunView { plan, fingerprint, stamped_at, outcome: Some(outcome) }) = self.last_run() {
            self.remember(PastRun { plan: plan.clone(), fingerprint: fingerprint.clone(), stamped_at, outcome });
        }
    }

    fn remember(&mut self, mut run: PastRun) {
        run.fingerprint.shorten();
        if serde_json::json!([run.plan.sources, run.fingerprint.source_uids]).to_string().len() > MAX_SOURCE_BYTES {
            run.plan.sources.clear();
            run.fingerprint.source_uids.clear();
        }
        self.earlier_plans.retain(|earlier| !run.plan.has_hash(&earlier.plan.plan_hash));
        self.earlier_plans.push(run);
        let most = if self.claim.is_some() { EARLIER_PLANS } else { EARLIER_PLANS_WITHOUT_CLAIM };
        self.earlier_plans.drain(..self.earlier_plans.len().saturating_sub(most));
    }

    /// Unless told to remember all plans, release 0.1 kept earlier ones only in the history, which soon moves on. It did
    /// not store whether a failed Job had started, so such a plan counts too.
    pub(super) fn remember_history_of_0_1(&mut self) {
        if !self.fingerprint.is_of_0_1() || !self.earlier_plans.is_empty() || self.claim.is_none() {
            return;
        }
        for run in self.history.clone() {
            if self.last_run().is_some_and(|last| !last.plan.has_hash(&run.plan_hash)) {
                self.remember(PastRun {
                    plan: Plan { plan_hash: run.plan_hash, ..Plan::default() },
                    fingerprint: Fingerprint::default(),
                    stamped_at: Some(run.job.stamped_at),
                    outcome: run.repeats.unwrap_or(run.outcome),
                });
            }
        }
    }

    /// Whether any part of the record shows that `plan` has run. Release 0.1 seldom kept `earlierPlans`.
    pub(crate) fn mentions_run_of(&self, plan: &Plan) -> bool {
        // A Job that failed or was abandoned may never have started.
        let have_run = self.history.iter().filter(|run| !matches!(run.outcome, Outcome::Failed | Outcome::Abandoned));
        let claimed = self.claim.iter().map(|claim| &claim.plan);
        let plans = claimed.chain(self.completed.iter().map(|completed| &completed.plan));
        have_run.map(|run| &run.plan_hash).chain(plans.map(|it| &it.plan_hash)).any(|hash| plan.has_hash(hash))
    }
}
