//! The controller's metrics. No label holds an object's name, so only guards add series.

use std::collections::BTreeMap;

use fencepost_protocol::api::{JobRecord, Outcome};
use kube::runtime::reflector::Store;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{
        MetricType,
        counter::Counter,
        family::Family,
        gauge::{ConstGauge, Gauge},
    },
    registry::Registry,
};

use crate::stamped::Stamped;

type Labels<const N: usize> = [(&'static str, String); N];

#[derive(Default)]
pub(crate) struct Metrics {
    outcomes: Family<Labels<2>, Counter>,
    failures: Family<Labels<1>, Counter>,
    pub(crate) guards_ready: Family<Labels<2>, Gauge>,
    pub(crate) ca_expiry: Gauge,
}

impl Metrics {
    pub(crate) fn new(registry: &mut Registry, jobs: Store<Stamped>, records: Store<JobRecord>) -> Self {
        let metrics = Self::default();
        registry.register("job_outcomes", "Outcomes written to JobRecords", metrics.outcomes.clone());
        registry.register(
            "controller_failures",
            "Attempts that failed and will be repeated, by loop",
            metrics.failures.clone(),
        );
        registry.register("guard_ready", "Whether each guard is registered", metrics.guards_ready.clone());
        registry.register("ca_expiry_timestamp_seconds", "When the current CA expires", metrics.ca_expiry.clone());
        // A series that starts at its first failure would hide that failure from `rate`.
        for name in ["guards", "jobs", "records"] {
            metrics.failures.get_or_create(&[("loop", name.to_owned())]).inc_by(0);
        }
        registry.register_collector(Box::new(Census { jobs, records }));
        metrics
    }

    pub(crate) fn concluded(&self, guard: &str, outcome: Outcome) {
        self.outcomes.get_or_create(&[("guard", guard.to_owned()), ("outcome", outcome.to_string())]).inc();
    }

    pub(crate) fn failed(&self, name: &str) {
        self.failures.get_or_create(&[("loop", name.to_owned())]).inc();
    }
}

/// Counts the cached objects at each scrape.
#[derive(Debug)]
struct Census {
    jobs: Store<Stamped>,
    records: Store<JobRecord>,
}

impl Collector for Census {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> std::fmt::Result {
        let jobs = self.jobs.state();
        let held = jobs.iter().filter_map(|stamped| {
            let stamp = &stamped.job.as_ref()?.stamp;
            Some([("guard", stamp.guard.clone()), ("waiting_for", stamp.waiting_for.as_ref()?.kind().to_owned())])
        });
        count(&mut encoder, "held_jobs", "Jobs that are held, by what they wait for.", held)?;
        let records = self.records.state();
        let states = records.iter().filter_map(|record| {
            Some([("up_to_date", format!("{:?}", record.status.as_ref()?.conditions.first()?.status))])
        });
        count(&mut encoder, "job_records", "JobRecords, by their UpToDate condition.", states)
    }
}

fn count<const N: usize>(
    encoder: &mut DescriptorEncoder<'_>,
    name: &str,
    help: &str,
    items: impl Iterator<Item = Labels<N>>,
) -> std::fmt::Result {
    let mut counts = BTreeMap::<_, u64>::new();
    items.for_each(|labels| *counts.entry(labels).or_default() += 1);
    let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
    counts.into_iter().try_for_each(|(labels, count)| ConstGauge::new(count).encode(family.encode_family(&labels)?))
}
