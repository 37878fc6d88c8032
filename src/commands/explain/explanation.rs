//! Says in words where a Job or its task stands, and what to do next.

use fencepost_protocol::{
    guard::Truth,
    job::{
        Drift, Failure, Job, Outcome, Presence, describe,
        plan::{Source, drift},
        record::Record,
    },
};
use serde::Serialize;

const NEW_JOB: &str = "Create a new Job, which will run on the live config.";
/// The fix for the cause in a Job's `error` annotation.
pub(crate) const REMOVE_THE_CAUSE: &str =
    "Remove that cause, such as a full quota or a missing right. The controller keeps trying by itself.";

/// What `fencepost explain` prints.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Explanation {
    /// Whether nothing waits for anyone.
    pub(crate) fine: bool,
    /// What is so, with the most important first.
    pub(crate) facts: Vec<String>,
    /// What to do about it.
    pub(crate) next: Vec<String>,
}

impl Explanation {
    /// `live` is what the Job's sources hold now, if they could be read.
    pub(crate) fn of_job(job: &Job, live: Option<&[Source]>, namespace: &str) -> Self {
        let stamp = &job.stamp;
        let command = |verb: &str| format!("`fencepost {verb} {} -n {namespace}`", stamp.record);
        let drift = live.map(|live| stamp.plan.drift(live));
        let changed = match &drift {
            Some(Drift::Changed(ids)) => stamp.superseded.clone().or_else(|| Some(drift::list(ids))),
            _ => stamp.superseded.clone(),
        };
        let (state, next) = match stamp.outcome {
            Some(outcome) => ended(job, outcome, changed, command),
            None => not_ended(job, changed, command),
        };
        let mut facts = vec![
            format!("Job {} {state}.", job.name),
            format!("JobGuard {} stamped it with plan {}.", stamp.guard, stamp.plan.plan_hash),
            format!("The plan leaves out {}.", job.left_out()),
        ];
        facts.extend(match drift {
            None => Some("Its live config could not be read with your rights, so a change may be missing here.".to_owned()),
            Some(Drift::Deleted(id)) => Some(format!("{id} has been deleted, so its config cannot be verified.")),
            Some(Drift::Incomparable) => Some(
                "Its config cannot be verified: the hash key or version differs, or a CSI driver makes one of its Secrets.".to_owned(),
            ),
            Some(Drift::None | Drift::Changed(_)) => None,
        });
        if let Some(error) = &job.error {
            facts.insert(1, error.clone());
            return Self { fine: false, facts, next: vec![REMOVE_THE_CAUSE.to_owned()] };
        }
        let is_plain_skip = stamp.outcome == Some(Outcome::Skipped) && job.failure.is_none() && job.doubt().is_none();
        Self { fine: next.is_none() || is_plain_skip, facts, next: next.into_iter().collect() }
    }

    /// Explains a Job whose stamp this version cannot read.
    pub(crate) fn of_unreadable_job(name: &str) -> Self {
        let [fact, next] = describe::unreadable_job(name);
        Self { fine: false, facts: vec![fact], next: vec![next] }
    }

    /// Adds that the record `name` does not decode, with the decoder's `error`.
    #[must_use]
    pub(crate) fn with_unreadable_record(mut self, name: &str, error: &str) -> Self {
        let [fact, next] = describe::unreadable_record(name, error);
        self.facts.push(fact);
        self.next = vec![next];
        Self { fine: false, ..self }
    }

    /// Adds what the record says. Advice about a Job comes first, since it is more exact.
    #[must_use]
    pub(crate) fn with_record(mut self, name: &str, record: &Record) -> Self {
        let status = &record.status;
        let Some(condition) = status.conditions.first() else { return self };
        let state = match condition.status {
            Truth::True => "is up to date",
            Truth::False => "is out of date",
            Truth::Unknown => "may be out of date",
        };
        self.facts.push(format!("JobRecord {name} {state}. {}", condition.message));
        if condition.status != Truth::True && status.last_run().is_some() {
            self.facts.extend(record.changes().into_iter().map(|change| format!("Since the last run, {change}.")));
        }
        let runs = status.history.iter().rev();
        self.facts.extend(runs.map(|run| format!("{:.0}  {}  Job {}", run.time, run.outcome, run.job.job_name)));
        let is_under_way = |uid: &String| {
            status.run_of(uid).is_none() && status.completed.as_ref().is_none_or(|it| it.job.job_uid != *uid)
        };
        if condition.status != Truth::True
            && !status.latest.as_ref().is_some_and(|latest| is_under_way(&latest.job_uid))
        {
            self.fine = false;
            if self.next.is_empty() {
                self.next.push(NEW_JOB.to_owned());
                // A record does not know its guard's policy.
                let rerun = "Under repeat: Never or approval: Manual, use `fencepost rerun` first, since this plan has started.";
                self.next.extend((record.is_spent() && status.claim.is_some()).then(|| rerun.to_owned()));
            }
        }
        self
    }
}

/// Says how a Job ended, and what to do next.
fn ended(
    job: &Job,
    outcome: Outcome,
    changed: Option<String>,
    command: impl Fn(&str) -> String,
) -> (String, Option<String>) {
    let new_job = Some(NEW_JOB.to_owned());
    let retry = Some(retry(job, &command));
    match (outcome, &job.failure, changed) {
        (Outcome::Superseded, _, changed) => {
            let changed = changed.as_deref().unwrap_or("its config");
            (format!("was superseded: {changed} changed while it ran, so it does not count"), new_job)
        }
        (Outcome::Skipped, Some((Failure::ConfigSuperseded, _)), _) => {
            ("failed without pods: its plan changed while it was being skipped".to_owned(), new_job)
        }
        (Outcome::Skipped | Outcome::Adopted, ..) => (
            format!(
                "was skipped, and has no pods or logs: its plan has already run{}",
                job.doubt().map(|doubt| format!(". {doubt}")).unwrap_or_default()
            ),
            Some(format!("To run it once more, use {} and create the Job again.", command("rerun"))),
        ),
        (Outcome::Failed, Some((reason, message)), _) => (
            format!("was failed by Fencepost, with the reason {reason}. {message}"),
            match reason {
                Failure::Replaced => None,
                Failure::NotResumable => retry,
                Failure::ConfigSuperseded | Failure::HeldTooLong | Failure::TaskNameClash => new_job,
            },
        ),
        (Outcome::Failed, None, _) => ("failed".to_owned(), retry.map(|retry| format!("Read its pods' logs. {retry}"))),
        (Outcome::Abandoned, ..) => ("was deleted before it finished".to_owned(), retry),
        (Outcome::Unverified, ..) => {
            ("completed, but a source or the hash key was lost, so its config could not be verified".to_owned(), None)
        }
        (Outcome::Succeeded, _, Some(changed)) => (format!("succeeded, but {changed} changed since"), new_job),
        (Outcome::Succeeded, _, None) => ("succeeded on the config that it was stamped with".to_owned(), None),
    }
}

/// Says how to run a plan again that has started and not succeeded.
fn retry(job: &Job, command: impl Fn(&str) -> String) -> String {
    if job.stamp.policy.runs.single_attempt() {
        format!("A plan that has started runs again only if you use {} before you create a new Job.", command("rerun"))
    } else {
        NEW_JOB.to_owned()
    }
}

/// Says where a Job without an outcome stands, and what to do next.
fn not_ended(job: &Job, changed: Option<String>, command: impl Fn(&str) -> String) -> (String, Option<String>) {
    if let Some(what) = &job.stamp.waiting_for {
        let until = job.hold_deadline().map(|time| format!(", and fails at {time:.0} if it still waits then"));
        return (format!("is held, waiting for {what}{}", until.unwrap_or_default()), job.stamp.advice(command));
    }
    if let Some(changed) = changed.filter(|_| !job.never_started()) {
        let next = format!(
            "Its guard's superseded.action is {:?}. Then create a new Job.",
            job.stamp.policy.superseded.action()
        );
        return (format!("is superseded: {changed} changed after it was stamped"), Some(next));
    }
    if job.presence != Presence::Live || job.progress.finished_at().is_some() {
        let next = "If that takes more than a moment, run `fencepost doctor`.".to_owned();
        return ("has ended, and is not recorded yet".to_owned(), Some(next));
    }
    if let Some(objection) = job.resume_objection().filter(|_| job.suspended && !job.never_started()) {
        return (format!("is suspended and cannot be resumed, because {objection}"), Some(retry(job, command)));
    }
    let state = match (job.suspended, job.own_parallelism()) {
        (true, _) => "may run, but is suspended by its creator or its queue",
        (false, 0) => "may run, but its author has set its parallelism to 0",
        (false, _) => "is running",
    };
    (state.to_owned(), None)
}

#[cfg(test)]
mod tests {
    use fencepost_protocol::job::testing::{job, runs};

    use super::*;

    #[test]
    fn a_new_job_is_advised_only_if_it_would_run() {
        for (policy, outcome, failure, needs_rerun) in [
            ("repeat: Never", Outcome::Failed, None, true),
            ("repeat: Never", Outcome::Failed, Some(Failure::NotResumable), true),
            ("approval: Manual", Outcome::Abandoned, None, true),
            ("repeat: Never", Outcome::Failed, Some(Failure::HeldTooLong), false),
            ("repeat: UntilSuccess", Outcome::Failed, None, false),
        ] {
            let mut job = job(&runs(policy), "a", "{}");
            job.stamp.outcome = Some(outcome);
            job.failure = failure.map(|reason| (reason, String::new()));
            let next = Explanation::of_job(&job, None, "shop").next.concat();
            assert_eq!(next.contains("`fencepost rerun it -n shop`"), needs_rerun, "{policy} {failure:?}: {next}");
        }
    }
}
