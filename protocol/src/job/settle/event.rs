//! The Events that follow the controller's edits of a Job.

use super::Edit;
use crate::{
    job::{Failure, Job, Outcome, Owner, Wait, doubt::Doubt},
    json,
};

/// An Event to publish once an edit is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobEvent {
    /// The Event is about this owner of the Job. Without one it is about the Job.
    pub owner: Option<Owner>,
    /// Whether its type is `Warning`, and not `Normal`.
    pub warning: bool,
    /// Its `reason`.
    pub reason: String,
    /// Its `message`.
    pub message: String,
}

impl Edit {
    /// Lists the Events for this edit of a Job in `namespace`.
    pub fn events(&self, job: &Job, namespace: &str) -> Vec<JobEvent> {
        if let Self::Wait(stamp, error) = self {
            let Some(wait) = stamp.waiting_for.as_ref().filter(|wait| !wait.is_brief() || error.is_some()) else {
                return Vec::new();
            };
            let advice = error.as_ref().map_or_else(
                || {
                    stamp
                        .advice(|verb| format!("`fencepost {verb} {} -n {namespace}`", stamp.record))
                        .unwrap_or_default()
                },
                |error| format!("Fencepost {}", json::one_line(error, 600)),
            );
            let message = format!("The Job is held, waiting for {}. {advice}", json::one_line(&wait.to_string(), 300));
            let warning = !matches!(wait, Wait::Approval | Wait::Job(_));
            return vec![JobEvent { owner: None, warning, reason: "Held".to_owned(), message }];
        }
        let Some((outcome, message)) = self.announcement(job) else { return Vec::new() };
        let is_doubtful = outcome == Outcome::Skipped && job.doubt().is_some();
        let warning = is_doubtful || job.failure.is_some() || !matches!(outcome, Outcome::Succeeded | Outcome::Skipped);
        let mut events = vec![JobEvent { owner: None, warning, reason: outcome.to_string(), message }];
        // Whoever wonders why a CronJob does nothing looks at the CronJob.
        if is_doubtful && job.doubts.contains(&Doubt::CronJobTick) {
            let message = format!("Fencepost skipped Job {}. {}", job.name, events[0].message);
            events.push(JobEvent { owner: job.owner.clone(), message, ..events[0].clone() });
        }
        events
    }

    /// Gives the outcome that the edit announces, if it does, and the text of its Event.
    pub fn announcement(&self, job: &Job) -> Option<(Outcome, String)> {
        let Self::Acknowledge(outcome) = *self else { return None };
        let what = match outcome {
            Outcome::Succeeded | Outcome::Unverified if job.is_past_deadline => {
                "The Job shows a failure, but its pods had all succeeded when its deadline passed, so its work counts"
                    .to_owned()
            }
            Outcome::Succeeded => "The Job completed on the config that it was stamped with".to_owned(),
            Outcome::Superseded => {
                format!(
                    "{} changed while the Job ran, so it does not count",
                    job.stamp.superseded.as_deref().unwrap_or("Its config")
                )
            }
            Outcome::Failed => job.failure.as_ref().map_or("The Job failed", |(_, message)| message).to_owned(),
            Outcome::Skipped if job.failed_for(Failure::ConfigSuperseded) => {
                "The Job's plan changed while it was being skipped, so it failed without pods. Create it again"
                    .to_owned()
            }
            Outcome::Skipped | Outcome::Adopted => {
                let doubt = job.doubt().map(|doubt| format!(". {doubt}")).unwrap_or_default();
                format!("The Job's plan has already run, so it was finished without pods, and has no logs{doubt}")
            }
            Outcome::Unverified => {
                "The Job completed, but its config can no longer be compared with the stamp".to_owned()
            }
            Outcome::Abandoned => "The Job was deleted before it finished".to_owned(),
        };
        Some((outcome, format!("{what}. See JobRecord {}.", job.stamp.record)))
    }
}
