//! Whether the newest of some Jobs has succeeded on the config as it is now, which is what `afterJob` asks.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use kube::{ResourceExt, api::ObjectMeta};
use serde_json::Value;

use super::{
    Drift, Job, Presence, Progress, Reading, Wanted, plan::Plan, record::spec::JobRecord, spec::SupersededAction,
};
use crate::{guard::Mode, json};

/// Some Jobs of one namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct JobQuery {
    /// Their namespace.
    pub namespace: String,
    /// What they have in common.
    pub of: JobsOf,
}

/// What some Jobs have in common.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum JobsOf {
    /// They have these labels, which are all valid.
    Labels(BTreeMap<String, String>),
    /// The object with this UID owns them.
    Owner(String),
}

/// Why the work may not be recorded as done.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Objection {
    /// Says what is wrong and what to do, in whole sentences.
    pub why: String,
    /// The Job that must go before its operator makes a new one.
    pub job_to_delete: Option<StaleJob>,
}

/// A Job that succeeded on config that has changed since.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StaleJob {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Its UID.
    pub uid: String,
}

/// One of the Jobs that a query finds.
#[derive(Debug)]
pub struct Found {
    created: Timestamp,
    /// It is `None` if the Job has no stamp.
    job: Option<Job>,
}

/// The live reads made so far.
#[derive(Debug, Default)]
pub struct Facts {
    /// What [`JobQuery::job`] makes of the Jobs.
    pub jobs: Option<Vec<Found>>,
    /// The records that [`JobQuery::has_record`] accepts.
    pub records: Option<Vec<JobRecord>>,
    /// The sources that were asked for, and what they hold.
    pub configs: Vec<(Vec<Wanted>, Reading)>,
}

/// A live read that [`JobQuery::objection`] needs.
#[derive(Debug, PartialEq, Eq)]
pub enum Need {
    /// List the Jobs, into [`Facts::jobs`].
    Jobs,
    /// List the records, into [`Facts::records`].
    Records,
    /// Read these sources, into [`Facts::configs`].
    Config(Vec<Wanted>),
}

impl Facts {
    fn config_of(&self, plan: &Plan) -> Result<&Reading, Need> {
        let wanted: Vec<_> = plan.sources.iter().map(Wanted::from).collect();
        let found = self.configs.iter().find(|(read, _)| *read == wanted);
        found.map(|(_, reading)| reading).ok_or(Need::Config(wanted))
    }
}

impl JobQuery {
    /// A label selector that all of the Jobs match. It may be empty.
    pub fn selector(&self) -> String {
        let JobsOf::Labels(labels) = &self.of else { return String::new() };
        labels.iter().map(|(label, value)| format!("{label}={value}")).collect::<Vec<_>>().join(",")
    }

    /// Reads a Job that matches the selector. It gives `None` if that is not one of the Jobs.
    pub fn job(&self, object: &Value) -> Option<Found> {
        let metadata = &object["metadata"];
        if let JobsOf::Owner(uid) = &self.of {
            json::items(&metadata["ownerReferences"]).iter().find(|owner| owner["uid"] == **uid)?;
        }
        let job = Job::read(object);
        let stamped_at = job.as_ref().map(|job| job.stamp.stamped_at);
        Some(Found { created: stamped_at.or(json::time(&metadata["creationTimestamp"]))?, job })
    }

    /// Whether the newest Job of the record's task is one of the Jobs.
    pub fn has_record(&self, record: &JobRecord) -> bool {
        match (&self.of, &record.status) {
            (_, None) => false,
            (JobsOf::Owner(uid), _) => record.owner_references().iter().any(|owner| owner.uid == *uid),
            (JobsOf::Labels(labels), Some(status)) => {
                labels.iter().all(|(label, value)| status.latest_labels.get(label) == Some(value))
            }
        }
    }

    /// Says why the work may not be recorded as done, if it may not.
    ///
    /// A Job that succeeded on the live config settles it. Otherwise a newer Job may be gone, so the records are read too.
    pub fn objection(&self, facts: &Facts) -> Result<Option<Objection>, Need> {
        let newest = facts.jobs.as_ref().ok_or(Need::Jobs)?.iter().max_by_key(|found| found.created);
        let of_job = match newest.map(|found| &found.job) {
            None => None,
            Some(None) => return Ok(None),
            Some(Some(job)) => match self.objection_to_job(job, facts)? {
                None => return Ok(None),
                objection => objection,
            },
        };
        let records = facts.records.as_ref().ok_or(Need::Records)?.iter();
        let latest = records.filter_map(|record| Some((record.status.as_ref()?.latest.as_ref()?.stamped_at, record)));
        match latest.max_by_key(|(stamped_at, _)| *stamped_at) {
            Some((stamped_at, record)) if newest.is_none_or(|found| found.created < stamped_at) => {
                objection_to_record(record, facts)
            }
            _ => Ok(of_job),
        }
    }

    fn objection_to_job(&self, job: &Job, facts: &Facts) -> Result<Option<Objection>, Need> {
        let name = format!("Job {}/{}", self.namespace, job.name);
        if !matches!(job.progress, Progress::Counted | Progress::SuccessCriteriaMet | Progress::Complete(_)) {
            let why = format!("{name} has not succeeded. Read it again, and record its success once it has.");
            return Ok(Some(Objection { why, job_to_delete: None }));
        }
        if job.is_current(facts.config_of(&job.stamp.plan)?) {
            return Ok(None);
        }
        let deletes =
            job.stamp.mode == Mode::Enforce && job.stamp.policy.superseded.action() == SupersededAction::Delete;
        let stale = StaleJob { namespace: self.namespace.clone(), name: job.name.clone(), uid: job.uid.clone() };
        Ok(Some(Objection {
            why: format!("{name} ran on config that has changed since. Run a new Job, and record that one."),
            job_to_delete: (deletes && job.presence == Presence::Live).then_some(stale),
        }))
    }
}

fn objection_to_record(record: &JobRecord, facts: &Facts) -> Result<Option<Objection>, Need> {
    let Some(status) = &record.status else { return Ok(None) };
    let completed = status.completed.as_ref().filter(|it| it.plan.has_workload_of(&status.plan) != Some(false));
    let fault = match completed {
        None => "shows no success",
        Some(completed) => match completed.plan.drift(&facts.config_of(&completed.plan)?.sources) {
            Drift::None | Drift::Incomparable => return Ok(None),
            Drift::Changed(_) | Drift::Deleted(_) => "shows a success only on config that has changed since",
        },
    };
    let ObjectMeta { namespace, name, .. } = &record.metadata;
    let [namespace, name] = [namespace, name].map(|text| text.as_deref().unwrap_or_default());
    let why = format!("the Job is gone, and JobRecord {namespace}/{name} {fault}. Run a new Job, and record that one.");
    Ok(Some(Objection { why, job_to_delete: None }))
}
