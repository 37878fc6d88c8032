//! Notices a change to RBAC, which may take away a right that a guard needs.

use std::{
    future::ready,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use fencepost_cluster::Cluster;
use futures::{Stream, StreamExt, stream};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};

use super::{Change, named_changes};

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
        let roles = named_changes::<ClusterRole>(cluster.all(), |_| Change::Any);
        let bindings = named_changes::<ClusterRoleBinding>(cluster.all(), |_| Change::Any);
        stream::select(roles, bindings)
            .filter(move |_| ready(is_needed.load(Ordering::Relaxed)))
            .ready_chunks(1024)
            .flat_map(|_| stream::iter([Duration::ZERO, AUTHORIZER_LAG]).then(tokio::time::sleep))
    }
}
