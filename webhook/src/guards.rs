//! The compiled guards of every kind, from a watch. A guard that the watch has not delivered yet is read live.

use std::{
    collections::HashMap,
    sync::{
        PoisonError, RwLock, RwLockReadGuard,
        atomic::{AtomicBool, Ordering},
    },
};

use fencepost_cluster::{Cluster, Doing, watch};
use fencepost_protocol::{
    kinds::{AnyGuard, GuardKind},
    registration::GuardRef,
};
use futures::{StreamExt, future::join_all};
use kube::{
    ResourceExt,
    api::DynamicObject,
    runtime::watcher::{Config, Event},
};
use serde_json::json;

use crate::error::ReviewError;

/// A guard, and which generation of it this is.
pub(crate) type Versioned = (GuardRef, AnyGuard);
type ByName = HashMap<String, Versioned>;

pub(crate) struct Guards {
    cluster: Cluster,
    caches: [Cache; 3],
}

struct Cache {
    kind: GuardKind,
    loaded: RwLock<ByName>,
    synced: AtomicBool,
}

impl Guards {
    pub(crate) fn new(cluster: &Cluster) -> Self {
        let cache = |kind| Cache { kind, loaded: RwLock::default(), synced: AtomicBool::new(false) };
        Self { cluster: cluster.clone(), caches: GuardKind::ALL.map(cache) }
    }

    pub(crate) fn are_synced(&self) -> bool {
        self.caches.iter().all(|cache| cache.synced.load(Ordering::Relaxed))
    }

    /// Keeps the caches current, for ever.
    pub(crate) async fn follow(&self) {
        join_all(self.caches.iter().map(|cache| cache.follow(&self.cluster))).await;
    }

    fn loaded(&self, kind: GuardKind) -> RwLockReadGuard<'_, ByName> {
        self.caches[kind as usize].loaded.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn all(&self, kind: GuardKind) -> Vec<AnyGuard> {
        self.loaded(kind).values().map(|(_, guard)| guard.clone()).collect()
    }

    /// Gives the guard that an entry was made from, or a later generation of it, if the watch has delivered one.
    pub(crate) fn cached(&self, kind: GuardKind, wanted: &GuardRef) -> Option<Versioned> {
        self.loaded(kind).get(&wanted.name).filter(|(version, _)| version.covers(wanted)).cloned()
    }

    /// Reads a guard live. It is not cached, since that could undo a deletion that the watch has delivered meanwhile.
    pub(crate) async fn read(&self, kind: GuardKind, name: &str) -> Result<Option<Versioned>, ReviewError> {
        let what = format!("{} {name}", kind.resource().kind);
        let guard = self.cluster.guards(kind).get_opt(name).await.doing(format_args!("read {what}"))?;
        let invalid = || ReviewError::Unavailable(format!("{what} is invalid: see its Ready condition"));
        guard.map(|guard| compile(kind, &guard).ok_or_else(invalid)).transpose()
    }
}

fn compile(kind: GuardKind, guard: &DynamicObject) -> Option<Versioned> {
    Some((GuardRef::of(guard), kind.compile_stored(&json!(guard)).ok()?))
}

impl Cache {
    async fn follow(&self, cluster: &Cluster) {
        let mut events = std::pin::pin!(watch(cluster.guards(self.kind), Config::default()));
        let mut listed = ByName::new();
        while let Some(event) = events.next().await {
            let loaded = || self.loaded.write().unwrap_or_else(PoisonError::into_inner);
            match event {
                Event::Init => listed.clear(),
                Event::InitApply(guard) => self.load(&mut listed, &guard),
                Event::InitDone => {
                    *loaded() = std::mem::take(&mut listed);
                    self.synced.store(true, Ordering::Relaxed);
                }
                Event::Apply(guard) => self.load(&mut loaded(), &guard),
                Event::Delete(guard) => {
                    loaded().remove(&guard.name_any());
                }
            }
        }
    }

    /// An invalid guard is left out. The controller unregisters it, and says why in its status.
    fn load(&self, into: &mut ByName, guard: &DynamicObject) {
        match compile(self.kind, guard) {
            Some(compiled) => into.insert(guard.name_any(), compiled),
            None => into.remove(&guard.name_any()),
        };
    }
}
