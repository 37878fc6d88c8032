//! What the proxy's requests and the supervisor share, and the undelayed watches that show what was really stored.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use axum::{
    body::Bytes,
    http::{Request, Response, request::Parts},
};
use fencepost_analysis::provoke::{Call, Rewind, Schedule, Witness};
use fencepost_cluster::{
    Cluster, Resolved,
    changes::{self, Watched},
};
use fencepost_protocol::{User, status::Guard};
use futures::StreamExt;
use tokio::sync::Notify;

use super::{children::FittedGuard, report::Report, stage::Stage};
use crate::{
    connection::describe,
    files::{Document, recordings::Recorder, rulebook::Rulebook},
};

const IMPERSONATE: &str = "impersonate-user";

pub(super) struct Run {
    pub(super) cluster: Cluster,
    pub(super) user: User,
    /// Whether the operator has the rights of `user`, and not those of the connection.
    pub(super) is_impersonating: bool,
    /// The faults go by this, unless there is a `stage`.
    pub(super) schedule: Schedule,
    pub(super) stage: Option<Arc<Stage>>,
    pub(super) child_guards: Vec<FittedGuard>,
    /// It is notified at each write of the operator.
    pub(super) wrote: Notify,
    pub(super) rulebook: Rulebook,
    started: Instant,
    state: Mutex<State>,
    kinds: tokio::sync::Mutex<HashMap<String, Arc<Kind>>>,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) witness: Witness,
    /// The moment that the operator's lists show, since its last restart.
    pub(super) rewind: Option<Rewind>,
    /// How many status writes the operator has sent, and how many watches of each resource. The schedule goes by these.
    pub(super) updates: u64,
    pub(super) watches: HashMap<String, u64>,
    /// By resource and number, the operator's watches that are behind, and since when.
    pub(super) behind: BTreeMap<(String, u64), Duration>,
    pub(super) report: Report,
    pub(super) recorder: Option<Recorder>,
    /// Why the recording is incomplete.
    pub(super) failure: Option<anyhow::Error>,
    /// Each resource and namespace that is being watched.
    watched: HashSet<(String, String)>,
}

/// A resource that the operator has used.
pub(super) struct Kind {
    pub(super) resolved: Resolved,
    pub(super) guards: Vec<Guard>,
    /// Whether it has a status, or a given guard judges it or its children.
    pub(super) is_of_interest: bool,
}

impl Run {
    /// Checks the given guards against the cluster, because one that does not fit would find nothing.
    pub(super) async fn prepare(
        cluster: Cluster,
        user: User,
        given: &[Document],
        is_enforced: bool,
        schedule: Schedule,
    ) -> Result<Self> {
        let rulebook = Rulebook::new(given)?;
        let mut state = State::default();
        let mut child_guards = Vec::new();
        for document in given {
            if document.value["kind"] == "ChildGuard" {
                child_guards.push(FittedGuard::new(&cluster, document).await?);
            } else if document.value["kind"] == "StatusGuard" {
                let guard = document.status_guard()?;
                let target = &guard.spec.target;
                let version = target.versions.first().map(|version| format!("{version}.")).unwrap_or_default();
                let (_, version) =
                    describe(&cluster, &format!("{}.{version}{}", target.resource, target.group)).await?;
                let problems = guard.check_paths(&version.schema);
                ensure!(problems.is_empty(), document.error(&problems));
                for rule in guard.spec.rules.iter().filter(|it| it.needs_lease() || (it.needs_jobs() && !is_enforced)) {
                    let why = if rule.needs_lease() { "COMMAND is no pod" } else { "it acts only under --enforce" };
                    let guard = guard.common.name.as_str();
                    let rule = &rule.name;
                    state.report.note(format!("StatusGuard {guard:?}, rule {rule:?} is not judged: {why}"));
                }
            }
        }
        let has_guard = !rulebook.is_given || !rulebook.given().is_empty() || !child_guards.is_empty();
        let has_guard = has_guard || given.iter().any(|document| document.value["kind"] == "JobGuard");
        ensure!(has_guard, "there is no StatusGuard and no ChildGuard in these files");
        let (wrote, kinds) = Default::default();
        Ok(Self {
            cluster,
            user,
            is_impersonating: false,
            schedule,
            stage: None,
            child_guards,
            wrote,
            rulebook,
            started: Instant::now(),
            state: state.into(),
            kinds,
        })
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How far into the run it is.
    pub(super) fn now(&self) -> Duration {
        self.started.elapsed()
    }

    /// Sends a request of the operator on as it came.
    pub(super) async fn forward(&self, head: &Parts, body: Bytes) -> Result<Response<kube::client::Body>> {
        let mut request = Request::from_parts(head.clone(), body.into());
        if self.is_impersonating && !head.headers.contains_key(IMPERSONATE) {
            request.headers_mut().insert(IMPERSONATE, self.user.username.parse()?);
        }
        Ok(self.cluster.client.send(request).await?)
    }

    /// Chooses what the restarted operator will list, and says so.
    pub(super) fn prepare_restart(&self, nth: u64) -> String {
        let mut state = self.state();
        let now = self.now();
        state.rewind = state.witness.rewind(self.schedule, nth, now);
        state.report.restarts += 1;
        match state.rewind {
            Some(rewind) => {
                let age = now.saturating_sub(rewind.at).as_secs_f64();
                format!("Restarting COMMAND on the cluster as it was {age:.1} s ago.")
            }
            None => "Restarting COMMAND on the cluster as it is, because nothing has been edited of late.".to_owned(),
        }
    }

    /// Looks up the resource of a call, and watches it from now on if it is of interest. There is none if the API server
    /// does not serve it yet.
    pub(super) async fn follow(self: &Arc<Self>, call: &Call) -> Result<Option<Arc<Kind>>> {
        let Some(kind) = self.kind(call).await? else { return Ok(None) };
        let mut state = self.state();
        let name = call.target.to_string();
        let is_covered = state.watched.contains(&(name.clone(), String::new()));
        if kind.is_of_interest && !is_covered && state.watched.insert((name, call.namespace.clone())) {
            tokio::spawn(self.clone().observe(kind.clone(), call.namespace.clone()));
        }
        Ok(Some(kind))
    }

    async fn kind(&self, call: &Call) -> Result<Option<Arc<Kind>>> {
        let target = &call.target;
        let mut kinds = self.kinds.lock().await;
        let name = format!("{}.{}.{}", target.resource, call.version, target.group);
        if let Some(kind) = kinds.get(&name) {
            return Ok(Some(kind.clone()));
        }
        let Some(resolved) = self.cluster.resolve(&name).await?.into_iter().next() else { return Ok(None) };
        let guards = self.rulebook.guards_of(target);
        let is_owner = self.child_guards.iter().any(|it| it.guard.owner.to_string() == target.to_string());
        let is_of_interest = is_owner
            || (self.rulebook.is_given && !guards.is_empty())
            || changes::has_status(&self.cluster, &resolved).await;
        let described = if is_of_interest { self.cluster.describe(&resolved).await.ok().flatten() } else { None };
        if let Some(marker) = &mut self.state().witness.marker {
            for guard in &guards {
                guard.add_words_to(&mut marker.words);
            }
            if let Some(version) = described {
                marker.words.add_schema(&version.schema);
            }
        }
        Ok(Some(kinds.entry(name).or_insert(Arc::new(Kind { resolved, guards, is_of_interest })).clone()))
    }

    async fn observe(self: Arc<Self>, kind: Arc<Kind>, namespace: String) {
        let resource = &kind.resolved.resource;
        let target = kind.resolved.target();
        let api = self.cluster.dynamic(resource, Some(namespace.as_str()).filter(|it| !it.is_empty()));
        let mut events = std::pin::pin!(changes::watch(api, resource.clone()));
        while let Some(seen) = events.next().await {
            let mut state = self.state();
            match seen {
                Watched::Event { event, is_listed } => {
                    if let Some(Err(error)) = state.recorder.as_mut().map(|recorder| recorder.record(&event)) {
                        (state.recorder, state.failure) = (None, Some(error));
                    }
                    state.witness.observe(&target, event, self.now(), is_listed);
                }
                Watched::Refused(why) => state.report.note(format!("{target} is in no timeline or recording: {why}")),
                Watched::Listed(_) | Watched::Interrupted(_) | Watched::Missed(_) => {}
            }
        }
    }
}
