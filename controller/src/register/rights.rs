//! Notices a change to RBAC, which may take away a right that a guard needs.

use std::{
    fmt::Debug,
    future::ready,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use fencepost_cluster::{Cluster, watch};
use futures::{Stream, StreamExt, stream};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use kube::{
    Api, Resource,
    core::PartialObjectMeta,
    runtime::watcher::{Config, Event},
};

/// How long the API server's authorizer may take to follow a change.
const AUTHORIZER_LAG: Duration = Duration::from_secs(3);

/// Whether any guard needs a right beyond those that every install has. While none does, no change to RBAC matters.
#[derive(Default)]
pub(super) struct Rights(Arc<AtomicBool>);

impl Rights {
    pub(super) fn set_needed(&self, is_needed: bool) {
        self.0.store(is_needed, Ordering::Relaxed);
    }

    /// Reports each batch of changes that matter, at once and again when the authorizer has followed.
    ///
    /// A guard needs its rights in all namespaces, so no Role or RoleBinding can give them.
    pub(super) fn changes(&self, cluster: &Cluster) -> impl Stream<Item = ()> + Send + use<> {
        let is_needed = self.0.clone();
        stream::select(changes::<ClusterRole>(cluster.all()), changes::<ClusterRoleBinding>(cluster.all()))
            .filter(move |()| ready(is_needed.load(Ordering::Relaxed)))
            .ready_chunks(1024)
            .flat_map(|_| stream::iter([Duration::ZERO, AUTHORIZER_LAG]).then(tokio::time::sleep))
    }
}

fn changes<K>(api: Api<PartialObjectMeta<K>>) -> impl Stream<Item = ()> + Send
where
    K: Resource + Clone + Debug + Send + 'static,
{
    let events = watch(api, Config::default());
    events.filter(|event| ready(!matches!(event, Event::Init | Event::InitApply(_)))).map(drop)
}
