//! What a decision about a Job may ask of the cluster. Everything is in the Job's namespace.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;

use super::{Job, Presence, Reading, Record, Wanted, plan::Source, record::spec::JobRef};

/// A fact that a decision lacks. Put it in [`Facts`] and ask again.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Need {
    Record(String),
    /// These sources, read live.
    Config(Vec<Wanted>),
    /// The sources of a plan. If nothing has happened to them since they were last seen with these digests, that
    /// sighting will do: all that follows from "unchanged" is corrected once a change is seen.
    ConfigUnlessStill(Vec<Source>),
    /// The pods that this label selector finds.
    Pods(String),
    /// A live look at a Job, taken after the record was read.
    Standing(JobRef),
}

/// The answers so far. They are good for one decision: discard them after each write.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Facts {
    /// `Some(None)` if the record does not exist.
    pub record: Option<Option<Record>>,
    pub config: Option<Reading>,
    pub pods: Option<Pods>,
    /// By UID.
    pub standings: BTreeMap<String, Standing>,
    /// Set once the stamp's pinned ConfigMaps are known to exist.
    pub pinned: bool,
    /// Set once the API server has said that the namespace is terminating, or the record has gone with its owner.
    pub homeless: bool,
}

impl Facts {
    pub(crate) fn record(&self, name: &str) -> Result<Option<&Record>, Need> {
        self.record.as_ref().map(Option::as_ref).ok_or_else(|| Need::Record(name.to_owned()))
    }

    pub(crate) fn config(&self, wanted: &[Wanted]) -> Result<&Reading, Need> {
        self.config.as_ref().ok_or_else(|| Need::Config(wanted.to_vec()))
    }

    pub(crate) fn config_unless_still(&self, sources: &[Source]) -> Result<&Reading, Need> {
        self.config.as_ref().ok_or_else(|| Need::ConfigUnlessStill(sources.to_vec()))
    }

    pub(crate) fn pods(&self, selector: &str) -> Result<Pods, Need> {
        self.pods.ok_or_else(|| Need::Pods(selector.to_owned()))
    }

    pub(crate) fn standing(&self, job: &JobRef) -> Result<Standing, Need> {
        self.standings.get(&job.job_uid).copied().ok_or_else(|| Need::Standing(job.clone()))
    }
}

/// A Job's pods. A Job whose success is withheld looks as if it were running, so only they tell that it has ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pods {
    /// Those that are running or may yet, terminating ones included.
    pub(crate) running: usize,
    pub(crate) succeeded: usize,
    pub(crate) failed: usize,
}

impl Pods {
    pub fn count(pods: &[Pod]) -> Self {
        let phases = pods.iter().map(|pod| pod.status.as_ref().and_then(|status| status.phase.as_deref()));
        let count = |phase| phases.clone().filter(|found| *found == Some(phase)).count();
        let (succeeded, failed) = (count("Succeeded"), count("Failed"));
        Self { running: pods.len() - succeeded - failed, succeeded, failed }
    }
}

/// Whether a Job may still cause a write to its record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Standing {
    Open,
    /// It carries its outcome, but could still start a pod: it is about to be deleted.
    Stopping,
    Closed,
}

impl Standing {
    /// `job` is `None` if it is gone.
    pub fn of(job: Option<&Job>) -> Self {
        match job {
            Some(job) if job.stamp.outcome.is_none() => Self::Open,
            Some(job) if job.presence == Presence::Live && job.progress.finished_at().is_none() => Self::Stopping,
            _ => Self::Closed,
        }
    }
}
