//! The controller: three small loops that read, ask `protocol` what to do, and write.
//!
//! Nothing depends on there being one controller. Every write has a precondition.

mod backoff;
mod cache;
mod fetch;
mod hash_key;
mod index;
mod jobs;
mod locks;
mod metrics;
mod open_reports;
mod records;
mod register;
mod sources;
mod stamped;

use std::{sync::Arc, time::Duration};

use fencepost_cluster::{Cluster, Ledger, access::Permission};
use fencepost_protocol::{job::record::spec::JobRecord, kinds::GuardKind, names};
use futures::{FutureExt, Stream, StreamExt, future::ready, stream};
use kube::{
    Resource,
    api::{PatchParams, PostParams},
    runtime::{
        reflector::{self, Store},
        watcher::{self, Event},
    },
};
pub use open_reports::{publish_reports, report_permissions};
use prometheus_client::registry::Registry;
pub use register::{Authority, Registrar, Settings};

const FIELD_MANAGER: &str = "fencepost-controller";
/// How many Jobs, and how many records, are worked on at once.
const CONCURRENCY: u16 = 16;
/// How long to wait after a failed call.
const RETRY: Duration = Duration::from_secs(1);

/// How long an exit waits for the last write of evidence.
const LAST_WRITE: Duration = Duration::from_secs(5);

/// What the loops for Jobs and records share.
struct Context {
    cluster: Cluster,
    index: index::Index,
    jobs: cache::Cache<stamped::StampedJob>,
    records: cache::Cache<JobRecord>,
    hash_key: hash_key::WatchedKey,
    locks: locks::Locks,
    failing_jobs: backoff::Backoffs<stamped::Stage>,
    /// A new generation makes a record due, since an admin has edited it.
    failing_records: backoff::Backoffs<Option<i64>>,
    metrics: metrics::Metrics,
    /// It counts the superseded Jobs of each guard.
    ledger: Ledger,
}

/// Registers the metrics. Returns the work, which goes on until `stop` ends, and a readiness check.
pub fn start<Stop: Future<Output = ()>>(
    cluster: Cluster,
    registrar: Registrar,
    registry: &mut Registry,
    stop: Stop,
) -> (impl Future<Output = ()> + use<Stop>, impl Fn() -> Result<(), &'static str> + Clone + use<Stop>) {
    let (records, record_writer) = reflector::store();
    let (jobs, job_writer) = reflector::store();
    let (index, wakeups) = index::Index::new();
    let metrics = metrics::Metrics::new(registry, jobs.clone(), records.clone());
    let jobs = cache::Cache::new(jobs);
    let records = cache::Cache::new(records);
    let context = Arc::new(Context {
        cluster,
        index,
        jobs,
        records,
        hash_key: hash_key::WatchedKey::default(),
        locks: locks::Locks::default(),
        failing_jobs: backoff::Backoffs::default(),
        failing_records: backoff::Backoffs::default(),
        metrics,
        ledger: Ledger::default(),
    });
    let probed = context.clone();
    let readiness = move || {
        let listed =
            async { probed.jobs.store.wait_until_ready().await.and(probed.records.store.wait_until_ready().await) };
        listed.now_or_never().map(drop).ok_or("the Jobs and records are not listed")
    };
    let work = async move {
        let loops = async {
            futures::join!(
                registrar.run(&context.metrics),
                context.hash_key.follow(&context.cluster),
                sources::follow(&context),
                records::run(context.clone(), record_writer, wakeups.records),
                jobs::run(context.clone(), job_writer, wakeups.jobs),
            );
        };
        let until_stopped = async {
            // The loops are safe to drop between any two writes. Only the counts that they have made are still to be written.
            tokio::select! {
                () = loops => {}
                () = stop => {}
            }
            tokio::time::timeout(LAST_WRITE, context.ledger.flush(&context.cluster)).await.ok();
        };
        tokio::select! {
            () = until_stopped => {}
            () = context.ledger.run(&context.cluster) => {}
        }
    };
    (Box::pin(work), readiness)
}

/// What the controller cannot work without. Secrets and pinning are checked for the guards that ask for them.
pub fn permissions(namespace: &str, authority: &Authority) -> Vec<Permission> {
    const WATCH: &[&str] = &["get", "list", "watch"];
    const EDIT: &[&str] = &["get", "list", "watch", "patch"];
    let cluster_wide: [(&[&str], &str, &str); 12] = [
        (&["get", "list", "watch", "create", "delete"], names::GROUP, "jobrecords"),
        (&["update"], names::GROUP, "jobrecords/status"),
        (&["get", "list", "watch", "patch", "delete"], "batch", "jobs"),
        (&["patch"], "batch", "jobs/status"),
        (&["list"], "", "pods"),
        (&["create"], "authorization.k8s.io", "subjectaccessreviews"),
        (WATCH, "", "configmaps"),
        (&["create"], "", "events"),
        (WATCH, "apiextensions.k8s.io", "customresourcedefinitions"),
        (&["list", "watch"], "apiregistration.k8s.io", "apiservices"),
        (&["list", "watch"], "rbac.authorization.k8s.io", "clusterroles"),
        (&["list", "watch"], "rbac.authorization.k8s.io", "clusterrolebindings"),
    ];
    let secrets = authority.secret().into_iter().chain([names::KEY_SECRET]);
    let secrets =
        secrets.flat_map(|name| Permission::each(WATCH, "", "secrets").map(move |it| it.within(namespace).named(name)));
    let written: &[&str] = match authority {
        Authority::Own { .. } => &[names::KEY_SECRET, names::TLS_SECRET],
        Authority::Secret(_) | Authority::File(_) => &[names::KEY_SECRET],
    };
    let updates = written.iter().map(|name| Permission::new("update", "", "secrets").within(namespace).named(name));
    let lease = Permission::each(WATCH, "coordination.k8s.io", "leases");
    let guards: Vec<_> = GuardKind::ALL.into_iter().map(|kind| kind.resource().plural).collect();
    let guards = guards.iter().flat_map(|resource| {
        let status = Permission::new("patch", names::GROUP, &format!("{resource}/status"));
        Permission::each(WATCH, names::GROUP, resource).chain([status])
    });
    guards
        .chain(cluster_wide.into_iter().flat_map(|(verbs, group, resource)| Permission::each(verbs, group, resource)))
        .chain(Permission::on_configurations(EDIT))
        .chain(secrets)
        .chain(updates)
        .chain(lease.map(|it| it.within(namespace).named(names::RECOVERY_LEASE)))
        .chain([Permission::new("create", "", "secrets").within(namespace)])
        .collect()
}

/// The objects to work on, given events that `store` has already taken in.
///
/// The store shows nothing of a list until it is complete. Work on one of its objects before that would find an old
/// copy or none, and nothing would bring it up again.
fn changed<K>(
    events: impl Stream<Item = watcher::Result<Event<K>>>,
    store: Store<K>,
) -> impl Stream<Item = watcher::Result<K>>
where
    K: Resource<DynamicType = ()> + Clone,
{
    events.filter_map(|event| ready(event.ok())).flat_map(move |event| {
        let objects = match event {
            Event::Apply(object) => vec![Arc::new(object)],
            Event::InitDone => store.state(),
            Event::Init | Event::InitApply(_) | Event::Delete(_) => Vec::new(),
        };
        stream::iter(objects).map(|object| Ok(Arc::unwrap_or_clone(object)))
    })
}

fn post_params() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), dry_run: false }
}

fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() }
}
