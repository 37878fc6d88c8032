//! The compiled guards, from a watch. A guard that the watch has not delivered yet is read live.

use std::{
    collections::HashMap,
    fmt::Debug,
    sync::{
        Arc, PoisonError, RwLock,
        atomic::{AtomicBool, Ordering},
    },
};

use fencepost_cluster::{Cluster, Doing, watch};
use fencepost_protocol::{
    api::{JobGuard, Problem, StatusGuard},
    job,
    registration::GuardRef,
    status,
};
use futures::StreamExt;
use kube::{
    Api, Resource, ResourceExt,
    runtime::watcher::{Config, Event},
};
use serde::de::DeserializeOwned;

use crate::error::ReviewError;

pub(crate) trait Kind:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
    type Compiled: Send + Sync;

    fn compile(&self) -> Result<Self::Compiled, Vec<Problem>>;
}

impl Kind for StatusGuard {
    type Compiled = status::Guard;

    fn compile(&self) -> Result<status::Guard, Vec<Problem>> {
        status::Guard::compile(self)
    }
}

impl Kind for JobGuard {
    type Compiled = job::Guard;

    fn compile(&self) -> Result<job::Guard, Vec<Problem>> {
        job::Guard::compile(self)
    }
}

/// A guard, and which version of it this is.
type Versioned<K> = (GuardRef, Arc<<K as Kind>::Compiled>);
type Loaded<K> = HashMap<String, Versioned<K>>;

pub(crate) struct Guards<K: Kind> {
    api: Api<K>,
    loaded: RwLock<Loaded<K>>,
    synced: AtomicBool,
}

impl<K: Kind> Guards<K> {
    pub(crate) fn new(cluster: &Cluster) -> Self {
        Self { api: cluster.all(), loaded: RwLock::default(), synced: AtomicBool::new(false) }
    }

    pub(crate) fn is_synced(&self) -> bool {
        self.synced.load(Ordering::Relaxed)
    }

    pub(crate) async fn follow(&self) {
        let mut events = std::pin::pin!(watch(self.api.clone(), Config::default()));
        let mut listed = Loaded::<K>::new();
        // An invalid guard is left out. The controller unregisters it, and says why in its status.
        let load = |into: &mut Loaded<K>, guard: &K| match guard.compile() {
            Ok(compiled) => drop(into.insert(guard.name_any(), (GuardRef::of(guard), Arc::new(compiled)))),
            Err(_) => drop(into.remove(&guard.name_any())),
        };
        while let Some(event) = events.next().await {
            let loaded = || self.loaded.write().unwrap_or_else(PoisonError::into_inner);
            match event {
                Event::Init => listed.clear(),
                Event::InitApply(guard) => load(&mut listed, &guard),
                Event::InitDone => {
                    *loaded() = std::mem::take(&mut listed);
                    self.synced.store(true, Ordering::Relaxed);
                }
                Event::Apply(guard) => load(&mut loaded(), &guard),
                Event::Delete(guard) => drop(loaded().remove(&guard.name_any())),
            }
        }
    }

    pub(crate) fn all(&self) -> Vec<Arc<K::Compiled>> {
        self.loaded.read().unwrap_or_else(PoisonError::into_inner).values().map(|(_, guard)| guard.clone()).collect()
    }

    /// The guard that an entry was made from, or a later version of it, if the watch has delivered it.
    pub(crate) fn known(&self, wanted: &GuardRef) -> Option<Versioned<K>> {
        let loaded = self.loaded.read().unwrap_or_else(PoisonError::into_inner);
        loaded.get(&wanted.name).filter(|(known, _)| known.covers(wanted)).cloned()
    }

    /// Reads a guard live. It is not kept, since that could undo a deletion that the watch has delivered meanwhile.
    pub(crate) async fn read(&self, name: &str) -> Result<Option<Versioned<K>>, ReviewError> {
        let kind = K::kind(&());
        let guard = self.api.get_opt(name).await.doing(format_args!("read {kind} {name}"))?;
        let compiled = guard.map(|guard| guard.compile().map(|it| (GuardRef::of(&guard), Arc::new(it)))).transpose();
        compiled.map_err(|_| ReviewError::Unavailable(format!("{kind} {name} is invalid: see its Ready condition")))
    }
}
