//! Whether a plan may run, given what its task has run before.

use super::spec::JobRef;
use crate::job::{
    Drift, Record, Wait,
    outcome::Outcome,
    plan::Plan,
    spec::{Approval, Repeat, Runs},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Permit {
    Run,
    /// It ran last, with this outcome unless it still runs, and may not run again.
    Repeat(Option<Outcome>),
    /// Only the admin can permit it. Says by what.
    Await(Wait),
}

impl Record {
    /// The plan that ran last, with its outcome unless it still runs. A task that has run without claims has still run.
    pub(crate) fn last_run(&self) -> Option<(&Plan, Option<Outcome>)> {
        let place = |job: &JobRef| self.status.history.iter().position(|run| run.job == *job);
        match (&self.status.claim, &self.status.completed) {
            (Some(claim), completed)
                if claim.outcome.is_none() || completed.as_ref().and_then(|it| place(&it.job)) <= place(&claim.job) =>
            {
                Some((&claim.plan, claim.outcome))
            }
            (_, completed) => completed.as_ref().map(|completed| (&completed.plan, Some(completed.outcome))),
        }
    }

    /// The last run, unless `spec.rerun` has been raised since.
    fn run_in_the_way(&self) -> Option<(&Plan, Option<Outcome>)> {
        self.last_run().filter(|_| self.spec.rerun <= self.rerun_used())
    }

    fn rerun_used(&self) -> i64 {
        self.status.claim.as_ref().map_or(0, |claim| claim.rerun)
    }

    /// Whether the plan that would run now is the one that ran last, so that approving it starts nothing.
    pub fn is_spent(&self) -> bool {
        self.run_in_the_way().is_some_and(|(last, _)| last.plan_hash == self.status.plan.plan_hash)
    }

    /// The `spec.rerun` that permits one more run, even if someone has lowered it.
    pub fn next_rerun(&self) -> i64 {
        self.spec.rerun.max(self.rerun_used()).saturating_add(1)
    }
}

pub(crate) fn permit(runs: Runs, plan: &Plan, record: &Record) -> Permit {
    let manual = runs.approval == Approval::Manual;
    let approved = record.spec.approved_plan_hash.as_ref() == Some(&plan.plan_hash);

    if let Some((last, outcome)) = record.run_in_the_way() {
        let barred = match runs.repeat {
            Repeat::Always => false,
            Repeat::UntilSuccess => outcome.is_some_and(Outcome::counts),
            Repeat::Never => true,
        };
        if last.plan_hash == plan.plan_hash {
            match (barred, manual) {
                (true, _) => return Permit::Repeat(outcome),
                (false, true) => return Permit::Await(Wait::Approval),
                (false, false) => {}
            }
        }
        // With a new key or hash version, the same plan has a new hash. It must not pass for a new plan.
        let same_workload = last.workload_hash == plan.workload_hash || !last.has_known_version();
        if barred && !manual && same_workload && last.drift(&plan.sources) == Drift::Incomparable {
            return Permit::Await(Wait::Rerun);
        }
    }
    if manual && !approved { Permit::Await(Wait::Approval) } else { Permit::Run }
}

#[cfg(test)]
mod tests {
    use serde_json::from_value;

    use super::*;
    use crate::job::testing::yaml;

    fn plan(config: &str, key: &str) -> Plan {
        Plan::new(
            "v1-w",
            &[from_value(yaml(&format!("{{kind: Secret, name: s, digest: {config}{key}, keyID: {key}}}"))).unwrap()],
        )
    }

    #[test]
    fn a_plan_that_completed_without_a_claim_is_spent_too() {
        let mut record = Record::default();
        let run = yaml(
            "{jobName: j, jobUID: u, stampedAt: '2026-01-01T00:00:00Z', planHash: a, outcome: Succeeded, time: '2026-01-01T00:00:00Z'}",
        );
        record.status.plan = plan("a", "k");
        record.status.conclude(from_value(run).unwrap(), &plan("a", "k"));
        assert!(record.is_spent());
        record.spec.rerun = record.next_rerun();
        assert!(!record.is_spent());
    }

    #[test]
    fn a_plan_runs_again_only_if_its_policy_or_the_admin_says_so() {
        use Outcome::{Failed, Succeeded};
        let (a, b, a_rekeyed) = (plan("a", "k"), plan("b", "k"), plan("a", "l"));
        let approve = |plan: &Plan| format!("approvedPlanHash: {}", plan.plan_hash);
        for (runs, outcome, spec, next, expected) in [
            ("repeat: UntilSuccess", Failed, String::new(), &a, Permit::Run),
            ("repeat: UntilSuccess", Succeeded, String::new(), &a, Permit::Repeat(Some(Succeeded))),
            ("repeat: UntilSuccess", Succeeded, String::new(), &b, Permit::Run),
            ("repeat: UntilSuccess", Succeeded, String::new(), &a_rekeyed, Permit::Await(Wait::Rerun)),
            ("repeat: Never", Failed, String::new(), &a, Permit::Repeat(Some(Failed))),
            ("repeat: Never", Failed, "rerun: 1".into(), &a, Permit::Run),
            ("approval: Manual", Failed, approve(&a), &a, Permit::Await(Wait::Approval)),
            ("approval: Manual", Failed, approve(&a) + ", rerun: 1", &a, Permit::Run),
            ("approval: Manual", Failed, approve(&a) + ", rerun: 1", &b, Permit::Await(Wait::Approval)),
            ("approval: Manual", Failed, approve(&b), &b, Permit::Run),
        ] {
            let mut claim = yaml(
                "{jobName: j, jobUID: u, stampedAt: '2026-01-01T00:00:00Z', revision: 1, rerun: 0, podSelector: ''}",
            );
            json_patch::merge(&mut claim, &serde_json::json!(a));
            claim["outcome"] = serde_json::json!(outcome);
            let status = from_value(serde_json::json!({"claim": claim})).unwrap();
            let record = Record { spec: from_value(yaml(&format!("{{{spec}}}"))).unwrap(), status };
            assert_eq!(
                permit(from_value(yaml(runs)).unwrap(), next, &record),
                expected,
                "{runs}, after {outcome}, {spec}"
            );
        }
    }
}
