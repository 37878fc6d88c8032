//! Whether a Job may run, given what its task has run before.

use super::{LastRun, Record};
use crate::job::{
    Drift, Job, Wait,
    outcome::Outcome,
    plan::{Plan, Version},
    spec::{Approval, Remember, Repeat, WhenUnsure},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Permit {
    Run,
    /// The plan has run, with this outcome unless it still runs, and may not run again.
    Repeat(Option<Outcome>),
    /// Only the admin can permit it, in this way.
    Await(Wait),
}

impl Record {
    /// Whether `spec.rerun` has been raised since the last claim.
    fn permits_rerun(&self) -> bool {
        self.spec.rerun > self.rerun_used()
    }

    fn rerun_used(&self) -> i64 {
        self.status.claim.as_ref().map_or(0, |claim| claim.rerun)
    }

    /// Whether the plan that would run now is the one that ran last, so that approving it starts nothing.
    pub fn is_spent(&self) -> bool {
        !self.permits_rerun() && self.status.last_run().is_some_and(|last| last.plan.is_same(&self.status.plan))
    }

    /// Gives the `spec.rerun` that permits one more run, even if someone has lowered it.
    pub fn next_rerun(&self) -> i64 {
        self.spec.rerun.max(self.rerun_used()).saturating_add(1)
    }

    /// An approval by `v1` holds for the first `v2` plan that uses it. After that it must not cover a Job that differs
    /// in what only `v2` sees, such as a `postStart` command.
    fn approves(&self, plan: &Plan) -> bool {
        let Some(approved) = &self.spec.approved_plan_hash else { return false };
        let used_by_another = self
            .status
            .last_run()
            .is_some_and(|last| last.plan.version() != Some(Version::V1) && !last.plan.is_same(plan));
        *approved == plan.plan_hash || (plan.has_hash(approved) && !used_by_another)
    }

    pub(crate) fn permit(&self, job: &Job) -> Permit {
        let (runs, plan) = (job.stamp.policy.runs, &job.stamp.plan);
        let manual = runs.approval == Approval::Manual;
        let runs_if_unsure = runs.when_unsure == Some(WhenUnsure::Run);
        let is_barred = |outcome: Option<Outcome>| match runs.repeat {
            Repeat::Always => false,
            Repeat::UntilSuccess if job.starts_afresh() || (runs_if_unsure && !job.doubts.is_empty()) => false,
            Repeat::UntilSuccess => outcome.is_some_and(Outcome::counts),
            Repeat::Never => true,
        };

        if let Some(LastRun { plan: last, outcome, .. }) = self.status.last_run().filter(|_| !self.permits_rerun()) {
            let earlier = self.status.earlier_outcome(plan).filter(|_| runs.remember == Remember::All);
            if last.is_same(plan) {
                if is_barred(outcome) {
                    return Permit::Repeat(outcome);
                }
                // One approval starts one Job.
                if manual {
                    return Permit::Await(Wait::Approval);
                }
            } else if earlier.is_some() && is_barred(earlier) {
                return Permit::Repeat(earlier);
            } else if is_barred(outcome) && !manual && !runs_if_unsure && may_be_same(last, plan) {
                return Permit::Await(Wait::Rerun);
            }
        }
        if manual && !self.approves(plan) { Permit::Await(Wait::Approval) } else { Permit::Run }
    }
}

/// With a new key or hash version, the same plan has a new hash. It must not pass for a new plan.
fn may_be_same(last: &Plan, plan: &Plan) -> bool {
    match last.has_workload_of(plan) {
        Some(same) => same && last.drift(&plan.sources) == Drift::Incomparable,
        None => true,
    }
}
