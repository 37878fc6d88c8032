//! The webhook's metrics. No label holds an object's or a user's name, so only guards add series.

use std::{sync::Arc, time::Duration};

use fencepost_certs::Serving;
use fencepost_protocol::{
    guard::Violation,
    kinds::GuardKind,
    registration::{GuardRoute, Route},
};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeLabelSet, EncodeMetric},
    metrics::{
        counter::Counter,
        family::Family,
        gauge::ConstGauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct ReviewLabels {
    route: &'static str,
    answer: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct DurationLabels {
    route: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct ViolationLabels {
    guard: String,
    rule: String,
    action: String,
    mode: String,
}

impl From<&Violation> for ViolationLabels {
    fn from(Violation { guard, rule, action, mode, .. }: &Violation) -> Self {
        Self { guard: guard.clone(), rule: rule.clone(), action: format!("{action:?}"), mode: format!("{mode:?}") }
    }
}

/// Names a route in metrics and logs.
pub(crate) fn route_label(route: Option<&Route>) -> &'static str {
    match route {
        Some(Route::Guard(route)) => guard_label(route),
        Some(Route::Strip) => "strip",
        Some(Route::StampJob | Route::CheckHold) => "job_create",
        Some(Route::UpdateJob) => "job_update",
        Some(Route::PinPod) => "pod",
        Some(Route::CheckGuard) => "guard",
        Some(Route::CheckCrd) => "crd",
        Some(Route::CreateRecord | Route::RecordStatus) => "record",
        None => "unknown",
    }
}

pub(crate) fn guard_label(route: &GuardRoute) -> &'static str {
    match GuardKind::by_resource(&route.resource) {
        Some(GuardKind::Status) => "status",
        Some(GuardKind::Child) => "child",
        Some(GuardKind::Job) => "job_create",
        None => "unknown",
    }
}

pub(crate) struct Metrics {
    reviews: Family<ReviewLabels, Counter>,
    durations: Family<DurationLabels, Histogram, fn() -> Histogram>,
    violating_writes: Family<ViolationLabels, Counter>,
    evidence_dropped: Counter,
}

impl Metrics {
    pub(crate) fn new(registry: &mut Registry, serving: Arc<Serving>) -> Self {
        let metrics = Self {
            reviews: Family::default(),
            durations: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_1, 4.0, 9))),
            violating_writes: Family::default(),
            evidence_dropped: Counter::default(),
        };
        registry.register("reviews", "Admission reviews, by route and answer", metrics.reviews.clone());
        registry.register(
            "review_duration_seconds",
            "Time from a review's first byte to its answer",
            metrics.durations.clone(),
        );
        registry.register(
            "violating_writes",
            "Writes that violated a rule, without dry runs and repeated calls",
            metrics.violating_writes.clone(),
        );
        registry.register(
            "evidence_dropped",
            "Writes whose violations were not logged, for lack of time",
            metrics.evidence_dropped.clone(),
        );
        registry.register_collector(Box::new(CertificateCollector(serving)));
        metrics
    }

    pub(crate) fn reviewed(&self, route: Option<&Route>, answer: &'static str, took: Duration) {
        let route = route_label(route);
        self.reviews.get_or_create(&ReviewLabels { route, answer }).inc();
        self.durations.get_or_create(&DurationLabels { route }).observe(took.as_secs_f64());
    }

    pub(crate) fn unauthenticated(&self) {
        self.reviews.get_or_create(&ReviewLabels { route: route_label(None), answer: "unauthenticated" }).inc();
    }

    pub(crate) fn write_violated(&self, violation: &Violation) {
        self.violating_writes.get_or_create(&violation.into()).inc();
    }

    pub(crate) fn evidence_dropped(&self) {
        self.evidence_dropped.inc();
    }
}

#[derive(Debug)]
struct CertificateCollector(Arc<Serving>);

impl Collector for CertificateCollector {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> std::fmt::Result {
        let trusted = ConstGauge::new(u64::from(self.0.is_trusted()));
        let help = "Whether the webhook configurations trust the certificate that is being served.";
        trusted.encode(encoder.encode_descriptor("certificate_trusted", help, None, trusted.metric_type())?)?;
        if self.0.expiry() == 0 {
            return Ok(());
        }
        let gauge = ConstGauge::new(self.0.expiry());
        let help = "When the serving certificate expires.";
        gauge.encode(encoder.encode_descriptor(
            "certificate_expiry_timestamp_seconds",
            help,
            None,
            gauge.metric_type(),
        )?)
    }
}
