//! The controller's metrics. No label holds an object's name, so only guards add series.

use std::collections::BTreeMap;

use fencepost_cluster::Error;
use fencepost_protocol::job::{Outcome, record::spec::JobRecord};
use kube::runtime::reflector::Store;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeLabelSet, EncodeLabelValue, EncodeMetric},
    metrics::{
        MetricType,
        counter::Counter,
        family::Family,
        gauge::{ConstGauge, Gauge},
    },
    registry::Registry,
};

use crate::stamped::StampedJob;

/// One of the controller's three loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Loop {
    Guards,
    Jobs,
    Records,
}

impl Loop {
    const ALL: [Self; 3] = [Self::Guards, Self::Jobs, Self::Records];

    fn label(self) -> &'static str {
        match self {
            Self::Guards => "guards",
            Self::Jobs => "jobs",
            Self::Records => "records",
        }
    }
}

/// Why a write lost a race with another writer. The variants are named after the API server's reasons.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EncodeLabelValue)]
pub(crate) enum LostWrite {
    /// The object changed after it was read, so the precondition failed.
    Conflict,
    /// Another writer created the object first.
    AlreadyExists,
    /// The object was deleted after it was read.
    NotFound,
}

impl LostWrite {
    const ALL: [Self; 3] = [Self::Conflict, Self::AlreadyExists, Self::NotFound];

    /// Classifies the error of a write. Returns `None` for a real failure.
    pub(crate) fn of(error: &Error) -> Option<Self> {
        let status = error.status()?;
        match status.code {
            409 if status.reason == "AlreadyExists" => Some(Self::AlreadyExists),
            409 => Some(Self::Conflict),
            404 => Some(Self::NotFound),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct OutcomeLabels {
    guard: String,
    outcome: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct FailureLabels {
    r#loop: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct LostWriteLabels {
    r#loop: &'static str,
    cause: LostWrite,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub(crate) struct GuardLabels {
    pub(crate) kind: String,
    pub(crate) guard: String,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, EncodeLabelSet)]
struct HeldJobLabels {
    guard: String,
    waiting_for: String,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, EncodeLabelSet)]
struct RecordLabels {
    up_to_date: String,
}

#[derive(Default)]
pub(crate) struct Metrics {
    outcomes: Family<OutcomeLabels, Counter>,
    failures: Family<FailureLabels, Counter>,
    lost_writes: Family<LostWriteLabels, Counter>,
    pub(crate) guards_ready: Family<GuardLabels, Gauge>,
    pub(crate) ca_expiry: Gauge,
}

impl Metrics {
    pub(crate) fn new(registry: &mut Registry, jobs: Store<StampedJob>, records: Store<JobRecord>) -> Self {
        let metrics = Self::default();
        registry.register("job_outcomes", "Outcomes written to JobRecords", metrics.outcomes.clone());
        registry.register(
            "controller_failures",
            "Attempts that failed and will be repeated, by loop",
            metrics.failures.clone(),
        );
        registry.register(
            "controller_lost_writes",
            "Writes that lost a race with another writer, by loop and cause",
            metrics.lost_writes.clone(),
        );
        registry.register("guard_ready", "Whether each guard is registered", metrics.guards_ready.clone());
        registry.register("ca_expiry_timestamp_seconds", "When the current CA expires", metrics.ca_expiry.clone());
        // A series that starts at its first failure would hide that failure from `rate`.
        for r#loop in Loop::ALL.map(Loop::label) {
            metrics.failures.get_or_create(&FailureLabels { r#loop }).inc_by(0);
            for cause in LostWrite::ALL {
                metrics.lost_writes.get_or_create(&LostWriteLabels { r#loop, cause }).inc_by(0);
            }
        }
        registry.register_collector(Box::new(CacheCollector { jobs, records }));
        metrics
    }

    pub(crate) fn count_outcome(&self, guard: &str, outcome: Outcome) {
        self.outcomes.get_or_create(&OutcomeLabels { guard: guard.to_owned(), outcome: outcome.to_string() }).inc();
    }

    pub(crate) fn count_failure(&self, in_loop: Loop) {
        self.failures.get_or_create(&FailureLabels { r#loop: in_loop.label() }).inc();
    }

    /// Counts the error of a write if that write lost a race, and returns the cause. Any other error is left to the caller.
    pub(crate) fn count_if_lost(&self, in_loop: Loop, error: &Error) -> Option<LostWrite> {
        let cause = LostWrite::of(error)?;
        tracing::debug!(?cause, %error, "a write lost a race");
        self.lost_writes.get_or_create(&LostWriteLabels { r#loop: in_loop.label(), cause }).inc();
        Some(cause)
    }
}

/// Counts the cached objects at each scrape.
#[derive(Debug)]
struct CacheCollector {
    jobs: Store<StampedJob>,
    records: Store<JobRecord>,
}

impl Collector for CacheCollector {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> std::fmt::Result {
        let jobs = self.jobs.state();
        let held = jobs.iter().filter_map(|stamped| {
            let stamp = &stamped.job.as_ref()?.stamp;
            Some(HeldJobLabels {
                guard: stamp.guard.clone(),
                waiting_for: stamp.waiting_for.as_ref()?.kind().to_owned(),
            })
        });
        count(&mut encoder, "held_jobs", "Jobs that are held, by what they wait for.", held)?;
        let records = self.records.state();
        let states = records.iter().filter_map(|record| {
            Some(RecordLabels { up_to_date: format!("{:?}", record.status.as_ref()?.conditions.first()?.status) })
        });
        count(&mut encoder, "job_records", "JobRecords, by their UpToDate condition.", states)
    }
}

/// Encodes a gauge that says how often each label set occurs in `items`.
fn count(
    encoder: &mut DescriptorEncoder<'_>,
    name: &str,
    help: &str,
    items: impl Iterator<Item = impl EncodeLabelSet + Ord>,
) -> std::fmt::Result {
    let mut counts = BTreeMap::<_, u64>::new();
    for labels in items {
        *counts.entry(labels).or_default() += 1;
    }
    let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
    counts.into_iter().try_for_each(|(labels, count)| ConstGauge::new(count).encode(family.encode_family(&labels)?))
}
