//! The live reads that a review makes.

use fencepost_cluster::Cluster;
use fencepost_protocol::guard::Namespaces;

use crate::error::ReviewError;

/// Whether a guard selects `namespace`. The API server has checked that, but anyone who can reach the port can forge
/// a review, so nothing is read or published for one until this has.
pub(crate) async fn selects(cluster: &Cluster, namespaces: &Namespaces, namespace: &str) -> Result<bool, ReviewError> {
    if namespace.is_empty() || !cluster.may_guard(namespace) {
        return Ok(namespace.is_empty());
    }
    let labels = if namespaces.needs_labels() { cluster.namespace_labels(namespace).await? } else { [].into() };
    Ok(namespaces.contains(namespace, &labels))
}

/// Fails unless the guard [`selects`] the namespace.
pub(crate) async fn require_selected(
    cluster: &Cluster,
    namespaces: &Namespaces,
    namespace: &str,
) -> Result<(), ReviewError> {
    if selects(cluster, namespaces, namespace).await? {
        return Ok(());
    }
    Err(ReviewError::Unavailable(format!("it does not select namespace {namespace}")))
}
