//! What a decision about a Job may ask of the cluster. All but Helm's Secrets is in the Job's namespace.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::{
    FieldKey, HelmQuery, HelmRevision, Job, Presence, Reading, Stamp, Wanted,
    plan::Source,
    record::{Record, spec::JobRef},
};

/// A fact that a decision lacks. Put it in [`Facts`] and ask again.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Need {
    /// The JobRecord of this name.
    Record(String),
    /// These sources, read live.
    Config(Vec<Wanted>),
    /// The sources of a plan. A cached read will do if it agrees with the plan, or was made after the plan was read. If
    /// it is stale, the source's watch event makes the controller decide again.
    ConfigOfPlan(Vec<Source>),
    /// The pods that this label selector finds.
    Pods(String),
    /// A live look at a Job, taken after the record was read.
    Standing(JobRef),
    /// Some of Helm's Secrets. There are none if Fencepost may not list Secrets.
    HelmRevisions(HelmQuery),
    /// The Jobs of this record that have no outcome. A watch's cache will do, since it gets Jobs in order.
    OpenJobs(String),
    /// The records that [`JobRecord::is_orphan_of`](crate::job::record::spec::JobRecord::is_orphan_of) the record of this name.
    OrphanedRecords(String),
    /// The key for the digests of fields.
    FieldKey,
    /// Whether any pod that this label selector finds is running or may yet run, read live.
    RunningPod(String),
}

/// The answers so far. They are good for one decision: discard them after each write.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Facts {
    /// The answer to [`Need::Record`]. It is `Some(None)` if the record does not exist.
    pub record: Option<Option<Record>>,
    /// The answer to [`Need::Config`] or [`Need::ConfigOfPlan`].
    pub config: Option<Reading>,
    /// The answer to [`Need::Pods`].
    pub pods: Option<Pods>,
    /// The answers to [`Need::Standing`], by UID.
    pub standings: BTreeMap<String, Standing>,
    /// Set once the stamp's pinned ConfigMaps are known to exist.
    pub pinned: bool,
    /// True if the Job can have no record: its namespace is terminating, or the record has gone with its owner.
    pub can_have_no_record: bool,
    /// Why the pinned ConfigMaps cannot be made, once that has been tried.
    pub pin_error: Option<String>,
    /// The answers to [`Need::HelmRevisions`].
    pub helm_revisions: BTreeMap<HelmQuery, Vec<HelmRevision>>,
    /// The answer to [`Need::OrphanedRecords`].
    pub orphaned_records: Option<Vec<Record>>,
    /// The answer to [`Need::FieldKey`]. It is `Some(None)` while there is no hash key.
    pub field_key: Option<Option<FieldKey>>,
    /// The answer to [`Need::OpenJobs`], in any order.
    pub open_jobs: Option<Vec<Arc<Job>>>,
    /// The answer to [`Need::RunningPod`].
    pub has_running_pod: Option<bool>,
}

impl Facts {
    pub(crate) fn record(&self, name: &str) -> Result<Option<&Record>, Need> {
        self.record.as_ref().map(Option::as_ref).ok_or_else(|| Need::Record(name.to_owned()))
    }

    pub(crate) fn config(&self, wanted: &[Wanted]) -> Result<&Reading, Need> {
        self.config.as_ref().ok_or_else(|| Need::Config(wanted.to_vec()))
    }

    pub(crate) fn cached_config(&self, sources: &[Source]) -> Result<&Reading, Need> {
        self.config.as_ref().ok_or_else(|| Need::ConfigOfPlan(sources.to_vec()))
    }

    pub(crate) fn pods(&self, selector: &str) -> Result<Pods, Need> {
        self.pods.ok_or_else(|| Need::Pods(selector.to_owned()))
    }

    /// This costs one small answer, however many pods there are. [`Self::pods`] lists them all.
    pub(crate) fn has_running_pod(&self, selector: &str) -> Result<bool, Need> {
        let counted = self.pods.map(|pods| pods.running > 0);
        counted.or(self.has_running_pod).ok_or_else(|| Need::RunningPod(selector.to_owned()))
    }

    pub(crate) fn helm_revisions(&self, query: HelmQuery) -> Result<&[HelmRevision], Need> {
        self.helm_revisions.get(&query).map(Vec::as_slice).ok_or(Need::HelmRevisions(query))
    }

    pub(crate) fn open_jobs(&self, record: &str) -> Result<&[Arc<Job>], Need> {
        self.open_jobs.as_deref().ok_or_else(|| Need::OpenJobs(record.to_owned()))
    }

    pub(crate) fn orphaned_records(&self, record: &str) -> Result<&[Record], Need> {
        self.orphaned_records.as_deref().ok_or_else(|| Need::OrphanedRecords(record.to_owned()))
    }

    pub(crate) fn field_key(&self) -> Result<Option<&FieldKey>, Need> {
        self.field_key.as_ref().map(Option::as_ref).ok_or(Need::FieldKey)
    }

    pub(crate) fn standing(&self, job: &JobRef) -> Result<Standing, Need> {
        self.standings.get(&job.job_uid).copied().ok_or_else(|| Need::Standing(job.clone()))
    }
}

/// A Job's pods. A Job whose success is withheld looks as if it were running, so only they tell that it has ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pods {
    /// The pods that are running or may yet run, terminating ones included.
    pub(crate) running: usize,
    pub(crate) succeeded: usize,
    /// Those of them that nobody has deleted. A program that is told to stop may exit with 0 before its work is done.
    pub(crate) succeeded_undisturbed: usize,
    pub(crate) failed: usize,
}

impl Pods {
    /// Counts one more pod, which has this `status.phase`.
    pub fn add(&mut self, phase: Option<&str>, is_deleted: bool) {
        match phase {
            Some("Succeeded") => {
                self.succeeded += 1;
                self.succeeded_undisturbed += usize::from(!is_deleted);
            }
            Some("Failed") => self.failed += 1,
            _ => self.running += 1,
        }
    }
}

/// Whether a Job may still cause a write to its record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Standing {
    /// The Job exists, and does not carry its outcome yet.
    Open,
    /// It carries its outcome, but could still start a pod: it is about to be deleted.
    Stopping,
    /// The Job is gone, or carries its outcome and can start no pod.
    Closed,
}

impl Standing {
    /// `job` is `None` if it is gone. One whose stamp this version cannot read may still run, so it is open.
    pub fn of_object(job: Option<&Value>) -> Self {
        match job.filter(|job| Stamp::is_on(&job["metadata"])).map(Job::read) {
            Some(None) => Self::Open,
            read => Self::of(read.flatten().as_ref()),
        }
    }

    /// `job` is `None` if it is gone.
    pub fn of(job: Option<&Job>) -> Self {
        match job {
            Some(job) if job.stamp.outcome.is_none() => Self::Open,
            Some(job) if job.presence == Presence::Live && job.progress.finished_at().is_none() => Self::Stopping,
            _ => Self::Closed,
        }
    }
}
