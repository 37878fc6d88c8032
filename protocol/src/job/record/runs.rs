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

    /// Whether the Job comes from a backup, and the record knows nothing yet of what its task has run.
    pub(crate) fn is_awaited_by(&self, job: &Job) -> bool {
        job.stamp.restored_run.is_some() && self.status.last_run().is_none() && !self.permits_rerun()
    }

    pub(crate) fn permit(&self, job: &Job) -> Permit {
        let (runs, plan) = (job.stamp.policy.runs, &job.stamp.plan);
        if self.is_awaited_by(job) {
            return Permit::Await(Wait::Record);
        }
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
            } else if let Some(run) = &job.stamp.restored_run {
                // The task has moved on since, or the config has. Nobody has asked for this Job to run on it.
                return if plan.has_hash(&run.plan_hash) {
                    Permit::Repeat(run.outcome)
                } else {
                    Permit::Await(Wait::Rerun)
                };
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

#[cfg(test)]
mod tests {
    use super::{
        Outcome::{Abandoned, Failed, Succeeded, Superseded, Unverified},
        Permit::{Await, Repeat as Barred, Run},
        *,
    };
    use crate::job::testing::{job, record_after, runs};

    const OTHER: &str = "spec: {template: {spec: {serviceAccountName: other}}}";
    /// Only hash v2 sees this field.
    const SANDBOXED: &str = "spec: {template: {spec: {runtimeClassName: sandbox}}}";

    fn as_v1(mut job: Job) -> Job {
        job.stamp.plan = Plan::new(&job.stamp.plan.workload_hash_v1, "", &job.stamp.plan.sources);
        job
    }

    #[test]
    fn the_policy_and_the_last_outcome_decide_a_repeat() {
        for (policy, outcome, expected) in [
            ("whenBusy: Replace", Some(Succeeded), Run),
            ("repeat: UntilSuccess", Some(Succeeded), Barred(Some(Succeeded))),
            ("repeat: UntilSuccess", Some(Unverified), Barred(Some(Unverified))),
            ("repeat: UntilSuccess", Some(Failed), Run),
            ("repeat: UntilSuccess", Some(Superseded), Run),
            ("repeat: UntilSuccess", None, Run),
            ("repeat: Never", Some(Abandoned), Barred(Some(Abandoned))),
            ("repeat: Never", None, Barred(None)),
            ("approval: Manual", Some(Failed), Await(Wait::Approval)),
        ] {
            let first = job(&runs(policy), "a", "{}");
            let mut record = record_after(&[(&first, outcome)]);
            record.spec.approved_plan_hash = Some(first.stamp.plan.plan_hash.clone());
            let again = job(&runs(policy), "b", "{}");
            assert_eq!(record.permit(&again), expected, "{policy} after {outcome:?}");
            assert!(record.is_spent());

            record.spec.rerun = record.next_rerun();
            assert_eq!((record.permit(&again), record.is_spent()), (Run, false), "{policy} with a rerun");
        }
    }

    #[test]
    fn a_rerun_is_used_up_even_if_it_is_lowered() {
        let first = job(&runs("repeat: Never"), "a", "{}");
        let mut record = record_after(&[]);
        record.status.grant(&first, 5);
        record.spec.rerun = 3;
        assert_eq!((record.permit(&first), record.next_rerun()), (Barred(None), 6));
    }

    #[test]
    fn a_doubtful_repeat_runs_only_if_the_guard_says_so_or_helm_installs_afresh() {
        let latest = "spec: {template: {spec: {containers: [{name: main, image: 'app:latest'}]}}}";
        let install = "metadata: {annotations: {helm.sh/hook: pre-install}}";
        let upgrade = "metadata: {annotations: {helm.sh/hook: pre-upgrade}}";
        let either = "metadata: {annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}}";
        for (policy, patch, is_run) in [
            ("repeat: UntilSuccess", latest, false),
            ("repeat: UntilSuccess, whenUnsure: Run", latest, true),
            ("repeat: UntilSuccess, whenUnsure: Run", "{}", false),
            ("repeat: UntilSuccess, whenUnsure: Run", upgrade, false),
            ("repeat: UntilSuccess, whenUnsure: Run", either, true),
            ("repeat: UntilSuccess", either, false),
            ("repeat: UntilSuccess", install, true),
            ("repeat: Never", install, false),
        ] {
            let record = record_after(&[(&job(&runs(policy), "a", patch), Some(Succeeded))]);
            assert_eq!(record.permit(&job(&runs(policy), "b", patch)) == Run, is_run, "{policy}, {patch}");
        }
    }

    #[test]
    fn an_earlier_plan_counts_only_under_remember_all() {
        for (policy, outcome, expected) in [
            ("repeat: Never", Succeeded, Run),
            ("repeat: Never, remember: All", Failed, Barred(Some(Failed))),
            ("repeat: UntilSuccess, remember: All", Succeeded, Barred(Some(Succeeded))),
            ("repeat: UntilSuccess, remember: All", Failed, Run),
        ] {
            let [a, b, c] = [("a", "{}"), ("b", OTHER), ("c", "{}")].map(|(name, it)| job(&runs(policy), name, it));
            assert_eq!(record_after(&[(&a, Some(outcome)), (&b, Some(Succeeded))]).permit(&c), expected, "{policy}");
        }
    }

    #[test]
    fn a_new_hash_version_makes_no_plan_look_new() {
        let never = runs("repeat: Never");
        let record = record_after(&[(&as_v1(job(&never, "a", "{}")), Some(Succeeded))]);
        assert_eq!(record.permit(&job(&never, "b", "{}")), Barred(Some(Succeeded)));
        assert_eq!(record.permit(&job(&never, "b", SANDBOXED)), Barred(Some(Succeeded)));
        assert_eq!(record.permit(&job(&never, "b", OTHER)), Run);
        let only = "{runs: {repeat: Never}, task: {by: Name}, plan: {only: [/metadata/labels/task]}}";
        assert_eq!(record.permit(&job(only, "b", "{}")), Await(Wait::Rerun));
    }

    #[test]
    fn neither_does_a_new_hash_key() {
        for (policy, expected) in [
            ("repeat: Never", Await(Wait::Rerun)),
            ("repeat: Never, approval: Manual", Await(Wait::Approval)),
            ("repeat: UntilSuccess, whenUnsure: Run", Run),
        ] {
            let [before, after] = ["a", "b"].map(|key| {
                let mut job = job(&runs(policy), key, "{}");
                let mut sources = job.stamp.plan.sources.clone();
                (sources[0].key_id, sources[0].digest) = (Some(key.to_owned()), Some(key.to_owned()));
                job.stamp.plan = job.stamp.plan.on(&sources);
                job
            });
            assert_eq!(record_after(&[(&before, Some(Succeeded))]).permit(&after), expected, "{policy}");
        }
    }

    #[test]
    fn a_v1_approval_covers_one_v2_plan() {
        let manual = runs("approval: Manual");
        let (plain, sandboxed) = (job(&manual, "a", "{}"), job(&manual, "b", SANDBOXED));
        let approved = |mut record: Record| {
            record.spec.approved_plan_hash = Some(as_v1(plain.clone()).stamp.plan.plan_hash);
            record
        };
        assert_eq!(approved(record_after(&[])).permit(&plain), Run);
        assert_eq!(approved(record_after(&[])).permit(&job(&manual, "b", OTHER)), Await(Wait::Approval));
        assert_eq!(approved(record_after(&[(&plain, Some(Succeeded))])).permit(&sandboxed), Await(Wait::Approval));
    }
}
