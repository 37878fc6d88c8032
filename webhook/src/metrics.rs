//! The webhook's metrics. No label holds an object's or a user's name, so only guards add series.

use std::{sync::Arc, time::Duration};

use fencepost_certs::Serving;
use fencepost_protocol::{kinds, registration::Route, status::Violation};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{
        counter::Counter,
        family::Family,
        gauge::ConstGauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

type Labels<const N: usize, Text = &'static str> = [(&'static str, Text); N];

pub(crate) struct Metrics {
    reviews: Family<Labels<2>, Counter>,
    durations: Family<Labels<1>, Histogram, fn() -> Histogram>,
    violations: Family<Labels<4, String>, Counter>,
    evidence_dropped: Counter,
}

impl Metrics {
    pub(crate) fn new(registry: &mut Registry, serving: Arc<Serving>) -> Self {
        let metrics = Self {
            reviews: Family::default(),
            durations: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_1, 4.0, 9))),
            violations: Family::default(),
            evidence_dropped: Counter::default(),
        };
        registry.register("reviews", "Admission reviews, by route and answer", metrics.reviews.clone());
        registry.register(
            "review_duration_seconds",
            "Time from a review's first byte to its answer",
            metrics.durations.clone(),
        );
        registry.register("violations", "Violations of guards' rules", metrics.violations.clone());
        registry.register(
            "evidence_dropped",
            "Writes whose violations were not logged, for lack of time",
            metrics.evidence_dropped.clone(),
        );
        registry.register_collector(Box::new(Certificate(serving)));
        metrics
    }

    pub(crate) fn reviewed(&self, route: Option<&Route>, answer: &'static str, took: Duration) {
        let route = match route {
            Some(Route::Guard(route)) => {
                kinds::by_resource(&route.resource).map_or("unknown", |kind| kind.metrics_label)
            }
            Some(Route::Strip) => "strip",
            Some(Route::StampJob(_) | Route::CheckHold) => "job_create",
            Some(Route::UpdateJob) => "job_update",
            Some(Route::PinPod) => "pod",
            Some(Route::CheckGuard) => "guard",
            Some(Route::CreateRecord | Route::RecordStatus) => "record",
            Some(Route::Status { .. }) | None => "unknown",
        };
        self.reviews.get_or_create(&[("route", route), ("answer", answer)]).inc();
        self.durations.get_or_create(&[("route", route)]).observe(took.as_secs_f64());
    }

    pub(crate) fn violated(&self, violations: &[Violation]) {
        for Violation { guard, rule, action, mode, .. } in violations {
            let labels = [
                ("guard", guard.clone()),
                ("rule", rule.clone()),
                ("action", format!("{action:?}")),
                ("mode", format!("{mode:?}")),
            ];
            self.violations.get_or_create(&labels).inc();
        }
    }

    pub(crate) fn evidence_dropped(&self) {
        self.evidence_dropped.inc();
    }
}

#[derive(Debug)]
struct Certificate(Arc<Serving>);

impl Collector for Certificate {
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
