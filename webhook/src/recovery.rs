//! Tells the controller when calls may have failed. Their writers have then seen the secrets in the URLs.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use fencepost_cluster::Cluster;
use fencepost_protocol::names;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::api::{ObjectMeta, Patch, PatchParams};
use tokio::time::{Instant, sleep};

const TICK: Duration = Duration::from_secs(1);
/// A tick that takes this long shows that the process was frozen.
const FROZEN: Duration = Duration::from_secs(5);
/// A replica reports at most once in this time, however many calls fail.
const REPORT_INTERVAL: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(crate) struct Recovery {
    has_lost_a_call: AtomicBool,
}

/// A call that is being answered. It counts as lost if it is dropped, as it is when the API server hangs up.
pub(crate) struct Call<'a>(Option<&'a Recovery>);

impl Call<'_> {
    pub(crate) fn answered(mut self) {
        self.0 = None;
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        if let Some(recovery) = self.0 {
            recovery.has_lost_a_call.store(true, Ordering::Relaxed);
        }
    }
}

impl Recovery {
    pub(crate) fn call(&self) -> Call<'_> {
        Call(Some(self))
    }

    /// Renews the Lease each time this replica is ready again, for ever. Its start counts as the end of an outage.
    pub(crate) async fn report(&self, cluster: &Cluster, is_ready: impl Fn() -> bool) {
        let mut had_outage = true;
        let mut next_report = Instant::now();
        loop {
            let before = Instant::now();
            sleep(TICK).await;
            let is_ready = is_ready();
            had_outage |= self.has_lost_a_call.swap(false, Ordering::Relaxed) || before.elapsed() > FROZEN || !is_ready;
            if had_outage && is_ready && before >= next_report {
                match renew(cluster).await {
                    Ok(_) => (had_outage, next_report) = (false, before + REPORT_INTERVAL),
                    Err(error) => tracing::warn!(%error, lease = names::RECOVERY_LEASE, "cannot ask for new URLs"),
                }
            }
        }
    }
}

async fn renew(cluster: &Cluster) -> kube::Result<Lease> {
    let spec = LeaseSpec { renew_time: Some(MicroTime(Timestamp::now())), ..LeaseSpec::default() };
    let metadata = ObjectMeta { name: Some(names::RECOVERY_LEASE.to_owned()), ..ObjectMeta::default() };
    let patch = Patch::Apply(Lease { metadata, spec: Some(spec) });
    let params = PatchParams::apply("fencepost-webhook").force();
    cluster.api(&cluster.namespace).patch(names::RECOVERY_LEASE, &params, &patch).await
}
