//! Decides when the secrets in the entries' URLs are replaced.

use std::time::Duration;

use fencepost_cluster::{Cluster, Doing, Result};
use fencepost_protocol::{names, registration::Period};
use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};

use super::{Configuration, FOREVER, RECHECK};

#[derive(Default)]
pub(super) struct UrlRotation {
    /// What was published last. If someone empties the configurations, an API server may go on using it for a moment.
    last: Option<Period>,
}

impl UrlRotation {
    /// Returns the period to publish, and how soon to ask again.
    pub(super) async fn period(
        &mut self,
        cluster: &Cluster,
        configurations: &[Configuration],
    ) -> Result<(Period, Duration)> {
        self.last = configurations.iter().filter_map(Configuration::period).max().or(self.last);
        let has_secrets = self.last.is_some_and(|last| last != Period::UNSIGNED);
        if !has_secrets && cluster.has_running_pod(&cluster.namespace, names::PODS_WITHOUT_URL_SECRETS).await? {
            tracing::warn!("the webhook's URLs get no secret while one of its pods is of release 0.1");
            return Ok((Period::UNSIGNED, RECHECK));
        }
        let lease = cluster.api::<Lease>(&cluster.namespace).get_opt(names::RECOVERY_LEASE).await;
        let lease = lease.doing(format_args!("read Lease {}", names::RECOVERY_LEASE))?;
        let recovered = lease.and_then(|lease| lease.spec?.renew_time).map(|time| time.0);
        let now = Timestamp::now();
        let period = match self.last {
            None => Period::first(now),
            Some(last) if last.end(recovered).is_some_and(|end| end <= now) => last.next(now),
            Some(last) => last,
        };
        let left = period.end(recovered).map_or(FOREVER, |end| end.duration_since(now).try_into().unwrap_or_default());
        Ok((period, left))
    }
}
