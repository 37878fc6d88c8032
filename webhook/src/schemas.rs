//! Looks up the schemas of a guard's targets. Only a write of a guard, or a violation, makes that necessary.

use std::{collections::HashMap, time::Duration};

use fencepost_cluster::{Cluster, Discovery};
use fencepost_protocol::{guard::Target, registration::Served};
use tokio::sync::Mutex;

use crate::error::ReviewError;

/// A review goes on without the schema after this long, well before the API server gives up on it.
const TIMEOUT: Duration = Duration::from_secs(5);

type ByName = HashMap<String, Served>;

/// Runs one look-up at a time, because an OpenAPI document takes megabytes.
pub(crate) struct Schemas(Mutex<Discovery>);

impl Schemas {
    pub(crate) fn new(cluster: &Cluster) -> Self {
        Self(Mutex::new(Discovery::new(cluster.clone())))
    }

    /// Reads each CRD live. A resource without one may come from an earlier look-up.
    pub(crate) async fn recent(&self, targets: Vec<&Target>) -> Result<ByName, ReviewError> {
        self.look_up(targets, false).await
    }

    /// Reads each resource live.
    pub(crate) async fn current(&self, targets: Vec<&Target>) -> Result<ByName, ReviewError> {
        self.look_up(targets, true).await
    }

    async fn look_up(&self, targets: Vec<&Target>, forget: bool) -> Result<ByName, ReviewError> {
        let look_up = async {
            let mut discovery = self.0.lock().await;
            let mut served = ByName::new();
            if forget {
                discovery.forget();
            }
            for target in targets {
                served.insert(target.to_string(), discovery.served(target).await?);
            }
            Ok(served)
        };
        let late = |_| ReviewError::Unavailable(format!("the look-up took more than {} s", TIMEOUT.as_secs()));
        tokio::time::timeout(TIMEOUT, Box::pin(look_up)).await.map_err(late)?
    }
}
