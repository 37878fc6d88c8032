//! Counts violations in memory, and adds them to their guards' statuses from time to time.
//!
//! Any number of processes may do so. Each adds only its own counts, with the guard's resourceVersion as the precondition.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use fencepost_protocol::{
    guard::{GuardStatus, RuleId, RuleStatus, Sample},
    kinds::GuardKind,
};
use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use serde::Deserialize;
use serde_json::json;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use crate::{Cluster, Doing, Result};

const TICK: Duration = Duration::from_secs(1);
/// After its own write a process waits a little longer than the others must, so that they get their turn.
fn after_a_write() -> Duration {
    fencepost_protocol::Timings::get().evidence_interval.mul_f32(1.1)
}
/// How often the last write before an exit is tried.
const LAST_TRIES: usize = 5;

/// The evidence that this process has not written yet.
#[derive(Default)]
pub struct Ledger {
    /// By the guard's kind and name.
    guards: Mutex<BTreeMap<(&'static str, String), Unwritten>>,
    added: Notify,
    /// It is held during a write, so that an exit waits for the counts that are on their way.
    writing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Unwritten {
    rules: BTreeMap<RuleId, RuleStatus>,
    not_before: Option<Instant>,
}

impl Ledger {
    /// Counts one write. It never waits.
    pub fn add(&self, kind: &'static str, guard: &str, rule: &RuleId, sample: Sample) {
        self.keep(&(kind, guard.to_owned()), [(rule.clone(), RuleStatus::of_one(rule, sample))], None);
        self.added.notify_one();
    }

    /// Writes the counts as they fall due, for ever. It makes no call while nothing is counted.
    pub async fn run(&self, cluster: &Cluster) {
        loop {
            self.added.notified().await;
            while !self.guards().is_empty() {
                sleep(TICK).await;
                self.write_all(cluster, false).await;
            }
        }
    }

    /// Writes all counts now, because the process is about to exit.
    pub async fn flush(&self, cluster: &Cluster) {
        for _ in 0..LAST_TRIES {
            self.write_all(cluster, true).await;
        }
    }

    fn guards(&self) -> MutexGuard<'_, BTreeMap<(&'static str, String), Unwritten>> {
        self.guards.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn keep(
        &self,
        guard: &(&'static str, String),
        rules: impl IntoIterator<Item = (RuleId, RuleStatus)>,
        wait: Option<Duration>,
    ) {
        let mut guards = self.guards();
        let unwritten = guards.entry(guard.clone()).or_default();
        unwritten.not_before = wait.map(|wait| Instant::now() + wait).or(unwritten.not_before);
        for (rule, more) in rules {
            unwritten.rules.entry(rule).and_modify(|known| known.add(&more)).or_insert(more);
        }
    }

    async fn write_all(&self, cluster: &Cluster, is_last: bool) {
        let _writing = self.writing.lock().await;
        let is_due = |_: &_, it: &mut Unwritten| is_last || it.not_before.is_none_or(|time| time <= Instant::now());
        let due: Vec<_> = self.guards().extract_if(.., is_due).filter(|(_, it)| !it.rules.is_empty()).collect();
        for (guard, Unwritten { rules, .. }) in due {
            match write(cluster, &guard, &rules, is_last).await {
                Ok(None) => self.keep(&guard, [], Some(after_a_write())),
                Ok(Some(wait)) => self.keep(&guard, rules, Some(wait)),
                Err(error) if error.has_code(404) => {}
                Err(error) if error.has_code(409) => self.keep(&guard, rules, None),
                Err(error) => {
                    tracing::warn!(%error, "a guard's evidence is out of date");
                    self.keep(&guard, rules, Some(after_a_write()));
                }
            }
        }
    }
}

/// Returns how long to wait instead, if another process has written of late.
async fn write(
    cluster: &Cluster,
    (kind_name, name): &(&'static str, String),
    rules: &BTreeMap<RuleId, RuleStatus>,
    is_last: bool,
) -> Result<Option<Duration>> {
    let Some(kind) = GuardKind::by_name(kind_name) else { return Ok(None) };
    let api = cluster.guards(kind);
    let guard = api.get(name).await.doing(format_args!("read {kind_name} {name}"))?;
    let Ok(compiled) = kind.compile_stored(&json!(guard)) else { return Ok(None) };
    let stored = GuardStatus::deserialize(&guard.data["status"]).unwrap_or_default();
    let now = Timestamp::now();
    if let Some(wait) = stored.evidence_due_in(now).filter(|_| !is_last) {
        return Ok(Some(wait));
    }
    let status = stored.with_evidence(&compiled.common().rule_ids, rules.values(), now);
    let params = PatchParams { field_manager: Some("fencepost-evidence".to_owned()), ..PatchParams::default() };
    let patch = Patch::Merge(status.patch(guard.metadata.resource_version.as_deref()));
    api.patch_status(name, &params, &patch).await.doing(format_args!("write the status of {kind_name} {name}"))?;
    Ok(None)
}
