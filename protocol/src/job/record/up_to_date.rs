//! The condition `UpToDate`: whether the plan that would run now has completed.
//!
//! What is owed is never stored as a flag. It is the difference between two hashes, `completed.planHash` and
//! `planHash`, so a config change that races with a completion cannot be lost.

use super::spec::{JobRecordStatus, PastRun};
use crate::{
    guard::Truth,
    job::{Drift, Outcome, plan::drift, spec::Remember},
};

impl JobRecordStatus {
    /// Whether the plan that would run now is among those that `remember: All` counts as done.
    fn was_completed_earlier(&self) -> bool {
        // Release 0.1 named no guard. It kept earlier plans only under `remember: All`, and only by their hashes.
        let is_remembered = |run: &PastRun| {
            self.remember == Some(Remember::All) || (self.guard.is_none() && run.plan.config_hash.is_empty())
        };
        let earlier = self.earlier_plans.iter().rev().find(|run| self.plan.has_hash(&run.plan.plan_hash));
        earlier.is_some_and(|run| is_remembered(run) && run.outcome.counts())
    }

    /// Gives the condition's status, reason and message.
    pub(super) fn up_to_date(&self) -> (Truth, &'static str, String) {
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
        if !ran_last && self.was_completed_earlier() {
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
