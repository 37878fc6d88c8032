//! The log line and the Event for each violation. Both happen after the answer has gone.

pub(crate) mod count;
pub(crate) mod metrics;

use std::{
    collections::HashMap,
    sync::{Arc, PoisonError},
    time::{Duration, Instant},
};

use fencepost_cluster::{Cluster, events::Notice};
use fencepost_protocol::guard::{Common, Violation};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::ObjectReference;
use serde_json::Value;
use tokio::sync::{Mutex, mpsc};

use crate::{http::limits::Limits, live::selects, review::Request, span::Origin};

const QUEUE: usize = 1024;
/// One object gets one Event for one rule in this time.
const QUIET_PERIOD: Duration = Duration::from_mins(1);
/// And a replica publishes at most this many in it.
const EVENTS_PER_PERIOD: usize = 300;
/// One object gets this many log lines for one rule in that time, and as many objects and rules get any as get Events.
const LINES_PER_PERIOD: u32 = 5;

/// One violation that gets a log line, an Event or both.
struct ViolationReport {
    origin: Origin,
    guard: Arc<Common>,
    about: ObjectReference,
    writer: String,
    dry_run: bool,
    violation: Violation,
    /// If it gets a line: how many violations since the last line got none.
    left_out: Option<u64>,
    gets_event: bool,
}

pub(crate) struct Evidence {
    queue: mpsc::Sender<ViolationReport>,
    reports: Mutex<mpsc::Receiver<ViolationReport>>,
    quotas: std::sync::Mutex<Quotas>,
}

struct Quotas {
    lines: Limit,
    events: Limit,
    left_out: u64,
}

impl Evidence {
    pub(crate) fn new() -> Self {
        let (queue, reports) = mpsc::channel(QUEUE);
        let quotas = Quotas { lines: Limit::new(LINES_PER_PERIOD), events: Limit::new(1), left_out: 0 };
        Self { queue, reports: Mutex::new(reports), quotas: quotas.into() }
    }

    /// Never waits. Returns false if the queue is full. A violation that is past its limits costs next to nothing.
    pub(crate) fn submit(
        &self,
        origin: impl Fn() -> Origin,
        guard: &Arc<Common>,
        request: &Request,
        object: &Value,
        violations: Vec<Violation>,
    ) -> bool {
        let field = |name: &str| object["metadata"][name].as_str();
        let name = field("name").or_else(|| field("generateName"));
        let uid = field("uid");
        let mut has_room = true;
        for violation in violations {
            let key = format!("{uid:?}/{name:?}/{}/{}/{}", violation.kind, violation.guard, violation.rule);
            let (left_out, gets_event) = self.admit(&key, request.dry_run);
            if left_out.is_none() && !gets_event {
                continue;
            }
            let about = ObjectReference {
                api_version: Some(request.kind.api_version()),
                kind: Some(request.kind.name.clone()),
                namespace: Some(request.namespace.clone()).filter(|namespace| !namespace.is_empty()),
                name: name.map(str::to_owned),
                uid: uid.map(str::to_owned),
                ..ObjectReference::default()
            };
            let writer = request.user_info.username.clone();
            let dry_run = request.dry_run;
            let report = ViolationReport {
                origin: origin(),
                guard: guard.clone(),
                about,
                writer,
                dry_run,
                violation,
                left_out,
                gets_event,
            };
            has_room &= self.queue.try_send(report).is_ok();
        }
        has_room
    }

    /// Gives [`ViolationReport::left_out`] and [`ViolationReport::gets_event`].
    fn admit(&self, key: &str, dry_run: bool) -> (Option<u64>, bool) {
        let now = Instant::now();
        let mut quotas = self.quotas.lock().unwrap_or_else(PoisonError::into_inner);
        let gets_line = quotas.lines.admits(key, now);
        quotas.left_out += u64::from(!gets_line);
        (gets_line.then(|| std::mem::take(&mut quotas.left_out)), !dry_run && quotas.events.admits(key, now))
    }

    pub(crate) async fn publish(&self, cluster: &Cluster, limits: &Limits) {
        // Events have a queue of their own, so that a slow API server costs no log line.
        let (events, mut pending) = mpsc::channel::<ViolationReport>(EVENTS_PER_PERIOD);
        let log = async {
            let mut reports = self.reports.lock().await;
            while let Some(report) = reports.recv().await {
                report.log();
                if report.gets_event {
                    events.try_send(report).ok();
                }
            }
        };
        let pending = stream::poll_fn(|context| pending.poll_recv(context));
        futures::join!(log, pending.for_each_concurrent(4, |report| report.publish(cluster, limits)));
    }
}

impl ViolationReport {
    fn log(&self) {
        let Self { origin, about, writer, dry_run, violation, left_out: Some(left_out), .. } = self else { return };
        let (stored, sent) = violation.values.as_ref().map(|(stored, sent)| (stored, sent)).unzip();
        tracing::warn!(
            parent: &origin.span(),
            guard = violation.guard,
            rule = violation.rule,
            consequence = violation.consequence().as_str(),
            kind = about.kind,
            namespace = about.namespace,
            name = about.name,
            writer,
            path = violation.path,
            stored,
            sent,
            dry_run,
            left_out = Some(left_out).filter(|count| **count > 0),
            "violation"
        );
    }

    async fn publish(self, cluster: &Cluster, limits: &Limits) {
        let Self { guard, about, writer, violation, .. } = self;
        let namespace = about.namespace.as_deref().unwrap_or_default();
        if limits.read_live(selects(cluster, &guard.namespaces, namespace)).await.is_ok_and(|selected| selected) {
            let message = format!("Write by {writer} {}: {violation}", violation.consequence());
            let reason = format!("{}Violated", violation.kind);
            cluster.publish(Notice { about, warning: true, reason, message }).await;
        }
    }
}

/// Admits each key a few times in a period, and only so many keys.
struct Limit {
    times: u32,
    /// When each key's period began, and how often it has come since.
    keys: HashMap<String, (Instant, u32)>,
}

impl Limit {
    fn new(times: u32) -> Self {
        Self { times, keys: HashMap::new() }
    }

    fn admits(&mut self, key: &str, now: Instant) -> bool {
        let is_current = |since: &Instant| now.duration_since(*since) < QUIET_PERIOD;
        if let Some((_, count)) = self.keys.get_mut(key).filter(|(since, _)| is_current(since)) {
            *count = count.saturating_add(1);
            return *count <= self.times;
        }
        self.keys.retain(|_, (since, _)| is_current(since));
        let has_room = self.keys.len() < EVENTS_PER_PERIOD;
        if has_room {
            self.keys.insert(key.to_owned(), (now, 1));
        }
        has_room
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_limited_for_each_key_and_in_all() {
        let mut limit = Limit::new(1);
        let now = Instant::now();
        let admitted = (0..2000).filter(|count| limit.admits(&(count / 2).to_string(), now)).count();
        assert_eq!(admitted, EVENTS_PER_PERIOD);
        assert!(limit.admits("0", now + QUIET_PERIOD));
        assert!(!limit.admits("0", now + QUIET_PERIOD));
    }
}
