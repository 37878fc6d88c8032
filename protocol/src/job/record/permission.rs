//! What the admin permits in a record's spec, and how a run uses that up.

use super::{Record, spec::JobRecordStatus};
use crate::job::{Outcome, plan::Plan};

impl Record {
    /// Whether `spec.rerun` has been raised since the last claim.
    pub(crate) fn permits_rerun(&self) -> bool {
        self.spec.rerun > self.rerun_used()
    }

    fn rerun_used(&self) -> i64 {
        self.status.claim.as_ref().map_or(0, |claim| claim.rerun)
    }

    /// Gives the `spec.rerun` that permits one more run, even if someone has lowered it.
    pub fn next_rerun(&self) -> i64 {
        self.spec.rerun.max(self.rerun_used()).saturating_add(1)
    }

    /// Whether the plan that would run now is the one that ran last, so that approving it starts nothing.
    pub fn is_spent(&self) -> bool {
        !self.permits_rerun() && self.status.last_run().is_some_and(|last| last.plan.is_same(&self.status.plan))
    }

    /// Whether the spec holds an approval of `plan` that no run has used, or one that a rerun renews.
    pub(crate) fn approves(&self, plan: &Plan) -> bool {
        let Some(approved) = &self.spec.approved_plan_hash else { return false };
        // An approval by `v1` holds for the first `v2` plan that uses it. After that it must not cover a Job that differs
        // in what only `v2` sees, such as a `postStart` command.
        let last = self.status.last_run();
        let used_by_another = last.is_some_and(|last| !last.plan.is_v1() && !last.plan.is_same(plan));
        let names_plan = *approved == plan.plan_hash || (plan.has_hash(approved) && !used_by_another);
        let is_in_use = self.status.open_claim().is_some_and(|claim| claim.plan.has_hash(approved));
        names_plan && (self.permits_rerun() || (self.spent_approval().is_none() && !is_in_use))
    }

    /// Gives `spec.approvedPlanHash` if its plan has run since the admin wrote it.
    pub fn spent_approval(&self) -> Option<&String> {
        let approved = self.spec.approved_plan_hash.as_ref()?;
        // Release 0.1 did not store that.
        let is_spent_in_0_1 = self.status.last_run().is_some_and(|last| {
            let claimed = self.status.claim.as_ref().is_some_and(|claim| claim.plan.has_hash(approved));
            let before_adoption = last.outcome == Some(Outcome::Adopted)
                && self.status.history.iter().any(|run| run.plan_hash == *approved);
            last.fingerprint.is_of_0_1() && last.outcome.is_some() && (claimed || before_adoption)
        });
        (self.status.spent_approval.as_ref() == Some(approved) || is_spent_in_0_1).then_some(approved)
    }

    /// Copies the status, to be changed and written. An approval that has been withdrawn or replaced is no longer spent.
    pub(crate) fn next_status(&self) -> JobRecordStatus {
        JobRecordStatus { spent_approval: self.spent_approval().cloned(), ..self.status.clone() }
    }

    /// Notes in `status` that `plan` has run, which spends an approval of it.
    pub(crate) fn spend_approval(&self, plan: &Plan, status: &mut JobRecordStatus) {
        if let Some(approved) = self.spec.approved_plan_hash.as_ref().filter(|approved| plan.has_hash(approved)) {
            status.spent_approval = Some(approved.clone());
        }
    }
}
