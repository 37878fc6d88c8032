//! The live reads that a review makes.

use std::time::Duration;

use fencepost_cluster::Cluster;
use fencepost_protocol::Namespaces;
use tokio::sync::Semaphore;

use crate::error::ReviewError;

/// The API server waits ten seconds. Giving up sooner lets the answer say why.
const READ_DEADLINE: Duration = Duration::from_secs(8);
/// How many reviews may wait for live reads at once. By default an API server has at most 600 requests in flight.
const MAX_READERS: usize = 600;
static READERS: Semaphore = Semaphore::const_new(MAX_READERS);

pub(crate) async fn in_time<T>(reads: impl Future<Output = Result<T, ReviewError>>) -> Result<T, ReviewError> {
    let busy = |_| ReviewError::Unavailable(format!("{MAX_READERS} other reviews are waiting for the API server"));
    let _reader = READERS.try_acquire().map_err(busy)?;
    let late = || {
        ReviewError::Unavailable(format!("the API server did not answer a read within {} s", READ_DEADLINE.as_secs()))
    };
    tokio::time::timeout(READ_DEADLINE, Box::pin(reads)).await.unwrap_or_else(|_| Err(late()))
}

/// Whether a guard selects `namespace`. The API server has checked that, but anyone who can reach the port can forge
/// a review, so nothing is read or published for one until this has.
pub(crate) async fn selects(cluster: &Cluster, namespaces: &Namespaces, namespace: &str) -> Result<bool, ReviewError> {
    if namespace.is_empty() || !cluster.may_guard(namespace) {
        return Ok(namespace.is_empty());
    }
    let labels = if namespaces.needs_labels() { cluster.namespace_labels(namespace).await? } else { [].into() };
    Ok(namespaces.contains(namespace, &labels))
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
