//! The compiled guards of every kind, from a watch. A guard that the watch has not delivered yet is read live.

use std::{
    any::Any,
    collections::HashMap,
    sync::{
        Arc, PoisonError, RwLock,
        atomic::{AtomicBool, Ordering},
    },
};

use fencepost_cluster::{Cluster, Doing, watch};
use fencepost_protocol::{
    kinds::GUARD_KINDS,
    registration::{CompiledGuard, GuardKind, GuardRef, Kind},
};
use futures::{StreamExt, future::join_all};
use kube::{
    Api, ResourceExt,
    api::DynamicObject,
    runtime::watcher::{Config, Event},
};
use serde_json::json;

use crate::error::ReviewError;

/// A guard, and which generation of it this is.
pub(crate) type Versioned<G> = (GuardRef, Arc<G>);
type ByName = HashMap<String, Versioned<dyn CompiledGuard>>;

pub(crate) struct Guards {
    cluster: Cluster,
    /// Each kind's cache, by the kind's name.
    caches: HashMap<String, Cache>,
}

struct Cache {
    kind: &'static Kind,
    loaded: RwLock<ByName>,
    synced: AtomicBool,
}

impl Guards {
    pub(crate) fn new(cluster: &Cluster) -> Self {
        let cache = |kind| Cache { kind, loaded: RwLock::default(), synced: AtomicBool::new(false) };
        let caches = GUARD_KINDS.iter().map(|kind| (kind.resource().kind, cache(kind))).collect();
        Self { cluster: cluster.clone(), caches }
    }

    pub(crate) fn are_synced(&self) -> bool {
        self.caches.values().all(|cache| cache.synced.load(Ordering::Relaxed))
    }

    /// Keeps the caches current, for ever.
    pub(crate) async fn follow(&self) {
        join_all(self.caches.values().map(|cache| cache.follow(&self.cluster))).await;
    }

    pub(crate) fn all<K: GuardKind>(&self) -> Vec<Arc<K::Compiled>> {
        let all = self.look_at::<K, _>(|loaded| loaded.values().map(|(_, guard)| downcast(guard)).collect());
        all.unwrap_or_default()
    }

    /// Gives the guards of every kind.
    pub(crate) fn of_every_kind(&self) -> Vec<Arc<dyn CompiledGuard>> {
        let guards = |cache: &Cache| -> Vec<_> {
            cache
                .loaded
                .read()
                .unwrap_or_else(PoisonError::into_inner)
                .values()
                .map(|(_, guard)| guard.clone())
                .collect()
        };
        self.caches.values().flat_map(guards).collect()
    }

    /// Gives the guard that an entry was made from, or a later generation of it, if the watch has delivered one.
    pub(crate) fn cached<K: GuardKind>(&self, wanted: &GuardRef) -> Option<Versioned<K::Compiled>> {
        self.look_at::<K, _>(|loaded| {
            let (version, guard) = loaded.get(&wanted.name).filter(|(version, _)| version.covers(wanted))?;
            Some((version.clone(), downcast(guard)?))
        })
    }

    /// Reads a guard live. It is not cached, since that could undo a deletion that the watch has delivered meanwhile.
    pub(crate) async fn read<K: GuardKind + Clone + std::fmt::Debug>(
        &self,
        name: &str,
    ) -> Result<Option<Versioned<K::Compiled>>, ReviewError> {
        let kind = K::kind(&());
        let guard = self.cluster.all::<K>().get_opt(name).await.doing(format_args!("read {kind} {name}"))?;
        let compiled = guard.map(|guard| guard.compile().map(|it| (GuardRef::of(&guard), Arc::new(it)))).transpose();
        compiled.map_err(|_| ReviewError::Unavailable(format!("{kind} {name} is invalid: see its Ready condition")))
    }

    fn look_at<K: GuardKind, T>(&self, look: impl FnOnce(&ByName) -> Option<T>) -> Option<T> {
        look(&self.caches.get(&*K::kind(&()))?.loaded.read().unwrap_or_else(PoisonError::into_inner))
    }
}

pub(crate) fn downcast<G: CompiledGuard>(guard: &Arc<dyn CompiledGuard>) -> Option<Arc<G>> {
    (guard.clone() as Arc<dyn Any + Send + Sync>).downcast().ok()
}

impl Cache {
    async fn follow(&self, cluster: &Cluster) {
        let api = Api::<DynamicObject>::all_with(cluster.client.clone(), &self.kind.resource());
        let mut events = std::pin::pin!(watch(api, Config::default()));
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
        match self.kind.compile_stored(&json!(guard)) {
            Ok(compiled) => into.insert(guard.name_any(), (GuardRef::of(guard), compiled)),
            Err(_) => into.remove(&guard.name_any()),
        };
    }
}
