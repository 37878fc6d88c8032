//! The live reads that a review makes.

use fencepost_cluster::Cluster;
use fencepost_protocol::Namespaces;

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

/// Calls `decision` until it has all the facts that it needs. `fetch` adds what it asked for to the facts so far.
pub(crate) async fn decide<Facts: Default, Need, T, Fetch: Future<Output = Result<Facts, ReviewError>>>(
    decision: impl Fn(&Facts) -> Result<T, Need>,
    fetch: impl Fn(Need, Facts) -> Fetch,
) -> Result<T, ReviewError> {
    let mut facts = Facts::default();
    loop {
        match decision(&facts) {
            Ok(decided) => return Ok(decided),
            Err(need) => facts = fetch(need, facts).await?,
        }
    }
}
