//! The log line and the Event for each violation. Both happen after the answer has gone.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use fencepost_cluster::{Cluster, events::Notice};
use fencepost_protocol::{registration::CompiledGuard, status::Violation};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::ObjectReference;
use serde_json::Value;
use tokio::sync::{Mutex, mpsc};
use tracing::Span;

use crate::{limits::Limits, live::selects, review::Request};

const QUEUE: usize = 1024;
/// One object gets one Event for one rule in this time.
const QUIET_PERIOD: Duration = Duration::from_mins(1);
/// And a replica publishes at most this many in it.
const EVENTS_PER_PERIOD: usize = 300;
/// One object gets this many log lines for one rule in that time, and as many objects and rules get any as get Events.
const LINES_PER_PERIOD: u32 = 5;

struct Report {
    /// The review's span, which its log lines belong to.
    span: Span,
    guard: Arc<dyn CompiledGuard>,
    about: ObjectReference,
    writer: String,
    dry_run: bool,
    violations: Vec<Violation>,
}

pub(crate) struct Evidence {
    queue: mpsc::Sender<Report>,
    reports: Mutex<mpsc::Receiver<Report>>,
}

impl Evidence {
    pub(crate) fn new() -> Self {
        let (queue, reports) = mpsc::channel(QUEUE);
        Self { queue, reports: Mutex::new(reports) }
    }

    /// Never waits. Returns false if the queue is full.
    pub(crate) fn submit(
        &self,
        guard: Arc<dyn CompiledGuard>,
        request: &Request<'_>,
        object: &Value,
        violations: Vec<Violation>,
    ) -> bool {
        let field = |name: &str| object["metadata"][name].as_str().map(str::to_owned);
        let about = ObjectReference {
            api_version: Some(
                format!("{}/{}", request.kind.group, request.kind.version).trim_start_matches('/').to_owned(),
            ),
            kind: Some(request.kind.name.clone()),
            namespace: Some(request.namespace.clone()).filter(|namespace| !namespace.is_empty()),
            name: field("name").or_else(|| field("generateName")),
            uid: field("uid"),
            ..ObjectReference::default()
        };
        self.queue
            .try_send(Report {
                span: Span::current(),
                guard,
                about,
                writer: request.user_info.username.clone(),
                dry_run: request.dry_run,
                violations,
            })
            .is_ok()
    }

    pub(crate) async fn publish(&self, cluster: &Cluster, limits: &Limits) {
        // Events have a queue of their own, so that a slow API server costs no log line.
        let (events, mut pending) = mpsc::channel::<(Arc<dyn CompiledGuard>, Notice)>(EVENTS_PER_PERIOD);
        let log = async {
            let (mut reports, mut lines, mut limit) =
                (self.reports.lock().await, Limit::new(LINES_PER_PERIOD), Limit::new(1));
            let mut left_out = 0_u64;
            while let Some(Report { span, guard, about, writer, dry_run, violations }) = reports.recv().await {
                for violation in violations {
                    let Violation { guard: name, rule, path, .. } = &violation;
                    let (stored, sent) = violation.values.as_ref().map(|(stored, sent)| (stored, sent)).unzip();
                    let consequence = violation.consequence();
                    let key = format!("{:?}/{:?}/{}/{name}/{rule}", about.uid, about.name, violation.kind);
                    if lines.admits(key.clone(), Instant::now()) {
                        tracing::warn!(
                            parent: &span,
                            guard = name,
                            rule,
                            consequence,
                            kind = about.kind,
                            namespace = about.namespace,
                            name = about.name,
                            writer,
                            path,
                            stored,
                            sent,
                            dry_run,
                            left_out = Some(std::mem::take(&mut left_out)).filter(|count| *count > 0),
                            "violation"
                        );
                    } else {
                        left_out += 1;
                    }
                    if !dry_run && limit.admits(key, Instant::now()) {
                        let message = format!("Write by {writer} {consequence}: {violation}");
                        let notice = Notice {
                            about: about.clone(),
                            warning: true,
                            reason: format!("{}Violated", violation.kind),
                            message,
                        };
                        events.try_send((guard.clone(), notice)).ok();
                    }
                }
            }
        };
        let publish = stream::poll_fn(|context| pending.poll_recv(context)).for_each_concurrent(
            4,
            |(guard, notice)| async move {
                let namespace = notice.about.namespace.clone().unwrap_or_default();
                if limits
                    .read_live(selects(cluster, guard.namespaces(), &namespace))
                    .await
                    .is_ok_and(|selected| selected)
                {
                    cluster.publish(notice).await;
                }
            },
        );
        futures::join!(log, publish);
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

    fn admits(&mut self, key: String, now: Instant) -> bool {
        self.keys.retain(|_, (since, _)| now.duration_since(*since) < QUIET_PERIOD);
        if self.keys.len() >= EVENTS_PER_PERIOD && !self.keys.contains_key(&key) {
            return false;
        }
        let (_, count) = self.keys.entry(key).or_insert((now, 0));
        *count = count.saturating_add(1);
        *count <= self.times
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_limited_for_each_key_and_in_all() {
        let (mut limit, now) = (Limit::new(1), Instant::now());
        let admitted = (0..2000).filter(|count| limit.admits((count / 2).to_string(), now)).count();
        assert_eq!(admitted, EVENTS_PER_PERIOD);
        assert!(limit.admits("0".into(), now + QUIET_PERIOD));
        assert!(!limit.admits("0".into(), now + QUIET_PERIOD));
    }
}
