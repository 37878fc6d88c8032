//! Keeps the hash key in memory, because each write to a record needs it.

use std::sync::{Mutex, PoisonError};

use fencepost_cluster::{Cluster, named, watch};
use fencepost_protocol::{
    job::{FieldKey, HashKey},
    names,
};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Secret;
use kube::runtime::watcher::Event;

#[derive(Default)]
pub(crate) struct WatchedKey(Mutex<Option<HashKey>>);

impl WatchedKey {
    /// Watches the key's Secret for ever.
    pub(crate) async fn follow(&self, cluster: &Cluster) {
        let mut events = std::pin::pin!(watch(cluster.api::<Secret>(&cluster.namespace), named(names::KEY_SECRET)));
        while let Some(event) = events.next().await {
            let key = match event {
                Event::Apply(secret) | Event::InitApply(secret) => HashKey::from_secret(&secret),
                Event::Delete(_) => None,
                Event::Init | Event::InitDone => continue,
            };
            *self.0.lock().unwrap_or_else(PoisonError::into_inner) = key;
        }
    }

    /// `None` until the watch has delivered a key.
    pub(crate) fn for_fields(&self, namespace: &str) -> Option<FieldKey> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).as_ref().map(|key| key.for_fields(namespace))
    }
}
