//! Looks up what the guards target. Discovery runs in the background, because an aggregated API may never answer.

use std::{collections::HashMap, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBackoff};
use fencepost_cluster::{Cluster, Discovery};
use fencepost_protocol::{guard::Target, registration::Served};
use tokio::{
    sync::{Notify, oneshot},
    time::{Instant, timeout, timeout_at},
};

use super::{BACKOFF, FOREVER, RECHECK, rights::Rights};

/// An aggregated API can gain a resource, or publish its schema, with no change to anything that is watched.
const UNWATCHED: Duration = Duration::from_mins(10);
/// How long one pass waits in all for targets that it meets for the first time.
const FIRST_WAIT: Duration = Duration::from_millis(500);

/// What is known of a target.
#[derive(Clone)]
pub(super) enum LookupResult {
    Served(Served),
    /// The look-up failed, for this reason.
    Failed(String),
    /// The first look-up has not ended.
    Pending,
}

pub(super) struct Lookups {
    cluster: Cluster,
    /// The targets that have no CRD, with the versions that the guard names.
    discovered: HashMap<(String, Vec<String>), Lookup>,
    /// The CRDs that this pass has read. They are read live, so that no pass writes entries from an older one.
    crds: HashMap<String, Option<LookupResult>>,
    first_wait_ends: Instant,
    /// Is notified when a look-up in the background ends.
    pub(super) ended: Arc<Notify>,
    pub(super) rights: Rights,
}

struct Lookup {
    answer: LookupResult,
    running: Option<oneshot::Receiver<LookupResult>>,
    /// When to look again. A look-up that starts sets it far ahead, and its answer can only bring it forward.
    due: Instant,
    pauses: ExponentialBackoff,
    used: bool,
}

impl Lookups {
    pub(super) fn new(cluster: Cluster) -> Self {
        let discovered = HashMap::new();
        let crds = HashMap::new();
        Self {
            cluster,
            discovered,
            crds,
            first_wait_ends: Instant::now(),
            ended: Arc::default(),
            rights: Rights::default(),
        }
    }

    pub(super) fn begin_pass(&mut self) {
        self.crds.clear();
        self.first_wait_ends = Instant::now() + FIRST_WAIT;
        for lookup in self.discovered.values_mut() {
            lookup.used = false;
        }
    }

    /// Forgets the targets that no guard has asked for in this pass.
    pub(super) fn end_pass(&mut self) {
        self.discovered.retain(|_, lookup| lookup.used);
    }

    /// Has every target looked up again. Its last answer holds until the new one is there.
    pub(super) fn refresh(&mut self) {
        for lookup in self.discovered.values_mut() {
            lookup.due = Instant::now();
        }
    }

    /// Returns how soon a pass must ask again, if no look-up ends before that.
    pub(super) fn valid_for(&self) -> Duration {
        let left = |lookup: &Lookup| match lookup.running {
            Some(_) => fencepost_protocol::Timings::get().lookup_timeout,
            None => lookup.due.saturating_duration_since(Instant::now()),
        };
        self.discovered.values().map(left).min().unwrap_or(FOREVER)
    }

    /// Whether this pass failed to read a CRD.
    pub(super) fn missed_a_crd(&self) -> bool {
        self.crds.values().any(|answer| matches!(answer, Some(LookupResult::Failed(_))))
    }

    pub(super) async fn get(&mut self, target: &Target) -> LookupResult {
        let name = target.to_string();
        if !self.crds.contains_key(&name) {
            let answer = match Discovery::new(self.cluster.clone()).by_crd(target).await {
                Ok(served) => served.map(LookupResult::Served),
                Err(error) => Some(LookupResult::Failed(error.to_string())),
            };
            self.crds.insert(name.clone(), answer);
        }
        if let Some(answer) = &self.crds[&name] {
            return answer.clone();
        }
        let lookup = self.discovered.entry((name, target.versions.clone())).or_insert_with(|| Lookup {
            answer: LookupResult::Pending,
            running: None,
            due: Instant::now(),
            pauses: BACKOFF.build(),
            used: false,
        });
        // Guards that share a target get the same answer in one pass.
        if !std::mem::replace(&mut lookup.used, true) {
            if let Some(answer) = lookup.running.as_mut().and_then(|running| running.try_recv().ok()) {
                lookup.end(answer);
            }
            if lookup.running.is_none() && lookup.due <= Instant::now() {
                lookup.due = Instant::now() + FOREVER;
                let running = lookup.running.insert(discover(&self.cluster, target, &self.ended));
                if matches!(lookup.answer, LookupResult::Pending)
                    && let Ok(Ok(answer)) = timeout_at(self.first_wait_ends, running).await
                {
                    lookup.end(answer);
                }
            }
        }
        lookup.answer.clone()
    }
}

impl Lookup {
    fn end(&mut self, answer: LookupResult) {
        let valid_for = if let LookupResult::Served(served) = &answer {
            self.pauses = BACKOFF.build();
            if served.versions.iter().all(|version| version.schema.root.is_null()) { UNWATCHED } else { FOREVER }
        } else {
            self.pauses.next().unwrap_or(RECHECK)
        };
        self.due = self.due.min(Instant::now() + valid_for);
        self.running = None;
        self.answer = answer;
    }
}

fn discover(cluster: &Cluster, target: &Target, ended: &Arc<Notify>) -> oneshot::Receiver<LookupResult> {
    let discovery = Discovery::new(cluster.clone());
    let target = target.clone();
    let ended = ended.clone();
    let (sender, receiver) = oneshot::channel();
    tokio::spawn(async move {
        let patience = fencepost_protocol::Timings::get().lookup_timeout;
        let answer = match timeout(patience, discovery.discover(&target)).await {
            Ok(Ok(served)) => LookupResult::Served(served),
            Ok(Err(error)) => LookupResult::Failed(error.to_string()),
            Err(_) => LookupResult::Failed(format!(
                "cannot discover {target}: its API or its OpenAPI document was unavailable for {} s",
                patience.as_secs()
            )),
        };
        if sender.send(answer).is_ok() {
            ended.notify_one();
        }
    });
    receiver
}
