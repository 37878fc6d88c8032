//! Says in words where a Job or its task stands, and what to do next.

use serde::Serialize;

use crate::{
    guard::Truth,
    job::{
        Drift, Job, Presence, Record, Wait,
        outcome::Outcome,
        plan::{Plan, Source, drift},
    },
};

#[derive(Debug, Default, Serialize)]
pub struct Explanation {
    /// Whether nothing waits for anyone.
    pub fine: bool,
    pub facts: Vec<String>,
    pub next: Vec<String>,
}

impl Explanation {
    /// `live` is what the Job's sources hold now, if they could be read.
    pub fn of_job(job: &Job, live: Option<&[Source]>, namespace: &str) -> Self {
        let stamp = &job.stamp;
        let command = |verb: &str| format!("`fencepost {verb} {} -n {namespace}`", stamp.record);
        let drift = live.map(|live| stamp.plan.drift(live));
        let changed = stamp.superseded.clone().or(if let Some(Drift::Changed(ids)) = &drift {
            Some(drift::list(ids))
        } else {
            None
        });
        let new_job = || Some("Create a new Job, which will run on the live config.".to_owned());
        let (fact, next) = match (stamp.outcome, stamp.waiting_for.as_ref(), changed) {
            (Some(Outcome::Superseded), _, changed) => (
                format!(
                    "was superseded: {} changed while it ran, so it does not count",
                    changed.as_deref().unwrap_or("its config")
                ),
                new_job(),
            ),
            (Some(Outcome::Skipped), ..) if job.failed_as_superseded => {
                ("failed without pods: its plan changed while it was being skipped".to_owned(), new_job())
            }
            (Some(Outcome::Skipped), ..) => (
                "was skipped: its plan has already run".to_owned(),
                Some(format!("To run it once more, use {} and create the Job again.", command("rerun"))),
            ),
            (Some(Outcome::Failed), ..) => {
                ("failed".to_owned(), Some("Read its pods' logs, then create a new Job.".to_owned()))
            }
            (Some(Outcome::Abandoned), ..) => ("was deleted before it finished".to_owned(), new_job()),
            (Some(Outcome::Unverified), ..) => (
                "completed, but a source or the hash key was lost, so its config could not be verified".to_owned(),
                None,
            ),
            (Some(Outcome::Succeeded), _, Some(changed)) => {
                (format!("succeeded, but {changed} changed since"), new_job())
            }
            (Some(Outcome::Succeeded), ..) => ("succeeded on the config that it was stamped with".to_owned(), None),
            (None, Some(what), _) => (
                format!("is held, waiting for {what}"),
                Some(match what {
                    Wait::Approval => format!(
                        "Review and approve its plan with {}. If that plan has run before, use {}.",
                        command("approve"),
                        command("rerun")
                    ),
                    Wait::Rerun => format!(
                        "The hash key has changed, so this may be a repeat. If it should run, use {}.",
                        command("rerun")
                    ),
                    Wait::Claim | Wait::Pin | Wait::HashKey => {
                        "That is the controller's to do. If it takes more than a moment, run `fencepost doctor`."
                            .to_owned()
                    }
                    Wait::Job(_) => {
                        format!("A task runs one Job at a time. Wait for {what} and its pods to end, or delete them.")
                    }
                    Wait::Source(source) => format!("Create {source}, with the keys that the Job names."),
                }),
            ),
            (None, None, Some(changed)) => (
                format!("is superseded: {changed} changed after it was stamped"),
                Some(format!(
                    "Its guard's superseded.action is {:?}. Then create a new Job.",
                    stamp.policy.superseded.action
                )),
            ),
            (None, ..) if job.presence != Presence::Live || job.progress.finished_at().is_some() => (
                "has ended, and is not recorded yet".to_owned(),
                Some("If that takes more than a moment, run `fencepost doctor`.".to_owned()),
            ),
            (None, ..) if job.suspended => ("may run, but is suspended by its creator or its queue".to_owned(), None),
            (None, ..) => ("is running".to_owned(), None),
        };
        let mut facts = vec![
            format!("Job {} {fact}.", job.name),
            format!("JobGuard {} stamped it with plan {}.", stamp.guard, stamp.plan.plan_hash),
        ];
        facts.extend(match drift {
            None => {
                Some("Its live config could not be read with your rights, so a change may be missing here.".to_owned())
            }
            Some(Drift::Deleted(id)) => Some(format!("{id} has been deleted, so its config cannot be verified.")),
            Some(Drift::Incomparable) => {
                Some("It was stamped with another hash key or version, so its config cannot be verified.".to_owned())
            }
            Some(Drift::None | Drift::Changed(_)) => None,
        });
        Self {
            fine: next.is_none() || (stamp.outcome == Some(Outcome::Skipped) && !job.failed_as_superseded),
            facts,
            next: next.into_iter().collect(),
        }
    }

    /// Adds what the record says. Advice about a Job comes first, since it is more exact.
    #[must_use]
    pub fn with_record(mut self, name: &str, record: &Record) -> Self {
        let Some(condition) = record.status.conditions.first() else { return self };
        let state = match condition.status {
            Truth::True => "is up to date",
            Truth::False => "is out of date",
            Truth::Unknown => "may be out of date",
        };
        self.facts.push(format!("JobRecord {name} {state}. {}", condition.message));
        let runs = record
            .status
            .history
            .iter()
            .rev()
            .map(|run| format!("{:.0}  {}  Job {}", run.time, run.outcome, run.job.job_name));
        self.facts.extend(runs);
        let under_way =
            record.status.latest.as_ref().is_some_and(|latest| record.status.run_of(&latest.job_uid).is_none());
        if condition.status != Truth::True && !under_way {
            self.fine = false;
            self.next.extend(
                self.next.is_empty().then(|| "Create a new Job, which will run on the live config.".to_owned()),
            );
        }
        self
    }
}

impl Record {
    /// How the plan that would run now differs from the one that ran last.
    pub fn changes(&self) -> Vec<String> {
        let now = &self.status.plan;
        let Some((last, _)) = self.last_run() else {
            return vec!["nothing has run before".to_owned()];
        };
        let find = |plan: &Plan, like: &Source| plan.sources.iter().find(|source| source.id == like.id).cloned();
        let edited = now.sources.iter().filter_map(|source| match find(last, source) {
            None => Some(format!("{} is new", source.id)),
            Some(was) if was.key_id != source.key_id => {
                Some(format!("{} cannot be compared: the hash key has changed", source.id))
            }
            Some(was) => (was.digest != source.digest).then(|| format!("{} has changed", source.id)),
        });
        let dropped = last
            .sources
            .iter()
            .filter(|source| find(now, source).is_none())
            .map(|source| format!("{} is no longer read", source.id));
        let workload = (last.workload_hash != now.workload_hash).then(|| "what runs, or where, has changed".to_owned());
        edited.chain(dropped).chain(workload).collect()
    }
}
