//! The admission webhook: decode a review, fetch the facts that `protocol` asks for, encode the verdict.
//!
//! No verdict depends on an earlier call. The API server may call several times for one request, and an allowed write may
//! still fail.

mod error;
mod evidence;
mod guards;
mod handlers;
mod http;
mod key;
mod live;
mod markers;
mod patch;
mod recovery;
mod reply;
mod review;
mod router;
mod schemas;
mod span;

use std::sync::Arc;

use fencepost_certs::Serving;
use fencepost_cluster::{Cluster, Ledger, access::Permission};
use fencepost_protocol::{kinds::GuardKind, names};
pub use http::server::{Server, tls_config};
use prometheus_client::registry::Registry;

/// All that the handlers share.
pub struct Webhook {
    cluster: Cluster,
    /// The controller's user name.
    controller: String,
    serving: Arc<Serving>,
    key: key::Key,
    markers: markers::Markers,
    recovery: recovery::Recovery,
    guards: guards::Guards,
    schemas: schemas::Schemas,
    evidence: evidence::Evidence,
    recent_writes: evidence::count::RecentWrites,
    ledger: Ledger,
    limits: http::limits::Limits,
    metrics: evidence::metrics::Metrics,
}

impl Webhook {
    /// Registers the metrics, and makes a webhook that knows no guard until [`Self::work`] runs.
    ///
    /// `controller` is the controller's user name, which alone may write a JobRecord's status.
    pub fn new(cluster: Cluster, controller: String, serving: Arc<Serving>, registry: &mut Registry) -> Arc<Self> {
        Arc::new(Self {
            key: key::Key::default(),
            markers: markers::Markers::default(),
            recovery: recovery::Recovery::default(),
            guards: guards::Guards::new(&cluster),
            schemas: schemas::Schemas::new(&cluster),
            evidence: evidence::Evidence::new(),
            recent_writes: evidence::count::RecentWrites::default(),
            ledger: Ledger::default(),
            limits: http::limits::Limits::new(http::limits::Sizes::default()),
            metrics: evidence::metrics::Metrics::new(registry, serving.clone()),
            cluster,
            controller,
            serving,
        })
    }

    /// What it cannot work without. `tls_secret` is the Secret that it takes its certificate from, if any.
    pub fn permissions(namespace: &str, tls_secret: Option<&str>) -> Vec<Permission> {
        const READ: &[&str] = &["get", "list", "watch"];
        let secret = tls_secret.into_iter().flat_map(|name| {
            Permission::each(&["list", "watch"], "", "secrets").map(move |it| it.within(namespace).named(name))
        });
        let lease = Permission::each(&["create", "patch"], "coordination.k8s.io", "leases");
        let gets = [
            (names::GROUP, "jobrecords"),
            ("", "configmaps"),
            ("", "namespaces"),
            ("batch", "jobs"),
            ("coordination.k8s.io", "leases"),
        ];
        let guards: Vec<_> = GuardKind::ALL.into_iter().map(|kind| kind.resource().plural).collect();
        (guards.iter().flat_map(|resource| Permission::each(READ, names::GROUP, resource)))
            .chain(guards.iter().map(|resource| Permission::new("patch", names::GROUP, &format!("{resource}/status"))))
            .chain(gets.map(|(group, resource)| Permission::new("get", group, resource)))
            .chain(Permission::each(&["list", "delete"], "batch", "jobs"))
            .chain([
                Permission::new("list", names::GROUP, "jobrecords"),
                Permission::new("create", "", "events"),
                Permission::new("create", "authorization.k8s.io", "subjectaccessreviews"),
            ])
            .chain(Permission::on_configurations(&["list", "watch"]))
            .chain(secret)
            .chain(lease.map(|it| it.within(namespace).named(names::RECOVERY_LEASE)))
            .chain([Permission::new("get", "", "secrets").within(namespace).named(names::KEY_SECRET)])
            .collect()
    }

    /// Follows the guards and the key, and publishes evidence and outages, for ever.
    pub async fn work(&self) {
        futures::join!(
            self.guards.follow(),
            self.key.follow(&self.cluster),
            self.recovery.report(&self.cluster, || self.readiness().is_ok()),
            self.evidence.publish(&self.cluster, &self.limits),
            self.ledger.run(&self.cluster)
        );
    }

    /// Writes the evidence that is still in memory. Call it after the last review, while [`Self::work`] runs.
    pub async fn flush(&self) {
        self.ledger.flush(&self.cluster).await;
    }

    /// Why this replica should get no reviews yet, if it should not.
    pub fn readiness(&self) -> Result<(), &'static str> {
        if !self.serving.is_trusted() {
            return Err("the webhook configurations do not trust this replica's certificate");
        }
        if self.key.current().is_none() {
            return Err("the hash key is not loaded");
        }
        if !self.guards.are_synced() {
            return Err("the guards are not loaded");
        }
        Ok(())
    }
}
