//! Looks up the schema of a guard's target. Only an edit of a guard makes that necessary.

use std::time::Duration;

use fencepost_cluster::{Cluster, Discovery};
use fencepost_protocol::{api::Target, registration::Served};
use tokio::sync::Mutex;

use crate::error::ReviewError;

/// A review goes on without the schema after this long, well before the API server gives up on it.
const TIMEOUT: Duration = Duration::from_secs(5);

/// Runs one look-up at a time, because an OpenAPI document takes megabytes.
pub(crate) struct Schemas(Mutex<Discovery>);

impl Schemas {
    pub(crate) fn new(cluster: &Cluster) -> Self {
        Self(Mutex::new(Discovery::new(cluster.clone())))
    }

    /// Reads a CRD live. A resource without one may come from an earlier look-up.
    pub(crate) async fn recent(&self, target: &Target) -> Result<Served, ReviewError> {
        in_time(async { self.0.lock().await.served(target).await }).await
    }

    /// Reads any resource live.
    pub(crate) async fn current(&self, target: &Target) -> Result<Served, ReviewError> {
        in_time(async {
            let mut discovery = self.0.lock().await;
            discovery.forget();
            discovery.served(target).await
        })
        .await
    }
}

async fn in_time(look_up: impl Future<Output = fencepost_cluster::Result<Served>>) -> Result<Served, ReviewError> {
    match tokio::time::timeout(TIMEOUT, Box::pin(look_up)).await {
        Ok(served) => Ok(served?),
        Err(_) => Err(ReviewError::Unavailable(format!("the look-up took more than {} s", TIMEOUT.as_secs()))),
    }
}
