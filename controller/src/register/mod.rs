//! The loop that registers guards, and with them the CA bundle, in the two webhook configurations.

mod authority;
mod configuration;
mod guards;
mod overlap;

use std::{
    collections::{HashMap, HashSet},
    fmt::Debug,
    time::Duration,
};

pub use authority::Authority;
pub(crate) use configuration::CONFIGURATIONS;
use configuration::Configuration;
use fencepost_cluster::{Cluster, Discovery, named, watch};
use fencepost_protocol::{
    kinds::GUARD_KINDS,
    names,
    registration::{Cause, Endpoint, Entry, Install, NotReady},
};
use futures::{FutureExt, StreamExt, future::ready, stream, stream::BoxStream};
use k8s_openapi::{
    api::{
        admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
        core::v1::Secret,
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Resource, ResourceExt,
    api::DynamicObject,
    core::PartialObjectMeta,
    runtime::watcher::{Config, Event},
};
use tracing::Instrument;

use crate::{
    RETRY,
    metrics::{GuardLabels, Loop, Metrics},
};

/// Changes that come together are registered together.
const DEBOUNCE: Duration = Duration::from_millis(50);
/// How often a guard is tried again that waits for something unwatched: an aggregated API, or a permission.
const RECHECK: Duration = Duration::from_secs(15);
const FOREVER: Duration = Duration::from_hours(24);

/// Why a pass of registration failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A call to the API server failed.
    #[error(transparent)]
    Cluster(#[from] fencepost_cluster::Error),
    /// The certificates or the hash key could not be made or stored.
    #[error(transparent)]
    Certs(#[from] fencepost_certs::Error),
    /// The CA of another issuer is missing or unreadable.
    #[error("{0}")]
    Authority(String),
}

/// What the controller writes into every webhook entry.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Where Fencepost is installed, and which user its controller is.
    pub install: Install,
    /// How the API server reaches the webhook.
    pub endpoint: Endpoint,
    /// Who issues the serving certificate.
    pub authority: Authority,
    /// How long a replaced CA stays in the bundle.
    pub ca_overlap: Duration,
}

/// Writes the guards' entries and the CA bundle into the webhook configurations, and reports in each guard's status.
pub struct Registrar {
    cluster: Cluster,
    settings: Settings,
    discovery: Discovery,
    ca_rotation: authority::CaRotation,
    overlap: overlap::EntryOverlap,
    /// The names of the CRDs that guards are for.
    targets: HashSet<String>,
    /// Whether each guard is Ready, by kind and name.
    readiness: Vec<(String, String, bool)>,
}

/// A watch event that may call for another pass.
enum Change {
    Any,
    /// The CRD of this name has changed, which matters only if a guard targets it.
    Crd(String),
}

impl Registrar {
    /// Makes a registrar. It reads and writes nothing before its first pass.
    pub fn new(cluster: Cluster, settings: Settings) -> Self {
        let discovery = Discovery::new(cluster.clone());
        Self {
            cluster,
            settings,
            discovery,
            ca_rotation: authority::CaRotation::default(),
            overlap: overlap::EntryOverlap::default(),
            targets: HashSet::new(),
            readiness: Vec::new(),
        }
    }

    /// Registers everything once. Returns how long that holds if nothing changes.
    ///
    /// The configurations are read first, all else live after them, and they are written with their resourceVersions.
    /// So a controller that is paused anywhere in here cannot put back an older state.
    pub async fn pass(&mut self) -> Result<Duration, Error> {
        let mut configurations = Vec::new();
        for (phase, resource) in CONFIGURATIONS {
            match Configuration::read(&self.cluster, phase, resource).await {
                Err(error) if error.has_code(404) => {
                    return self.report_missing_configuration(resource).await.and(Err(error.into()));
                }
                read => configurations.push(read?),
            }
        }
        fencepost_certs::ensure_hash_key(&self.cluster).await?;
        let published: Vec<u8> = configurations.iter().flat_map(Configuration::bundle).collect();
        let (bundle, bundle_valid_for) = self.ca_rotation.bundle(&self.cluster, &self.settings, &published).await?;
        let mut guards = guards::read(&self.cluster, &mut self.discovery, &self.settings.install).await?;
        self.targets = guards.iter().flat_map(|guard| guard.targets.clone()).collect();
        self.overlap.keep_outgoing(&mut guards, &configurations);

        let fixed = Entry::fixed(&self.settings.install);
        for configuration in &configurations {
            // One entry that the API server rejects must not keep out all the others.
            loop {
                let entries: Vec<_> = fixed.iter().chain(guards.iter().flat_map(guards::Candidate::entries)).collect();
                let Err(rejection) = configuration.write(&self.cluster, &self.settings, &bundle, &entries).await else {
                    break;
                };
                let rejected = guards
                    .iter_mut()
                    .find(|guard| guard.entries().any(|entry| Some(&entry.name) == rejection.entry.as_ref()));
                let Some(rejected) = rejected else { return Err(rejection.error.into()) };
                rejected.registration = Err(NotReady::rejected(&rejection.error.to_string()));
            }
        }
        let overlap = self.overlap.start_timers(&guards);
        self.report(&guards).await?;
        let waits = guards.iter().filter_map(guards::Candidate::fault).any(|fault| fault.cause.may_pass_unseen());
        Ok(bundle_valid_for.min(overlap.unwrap_or(if waits { RECHECK } else { FOREVER })))
    }

    /// Tells every guard that a configuration is gone. Only an admin may bring it back.
    async fn report_missing_configuration(&mut self, resource: &str) -> Result<(), Error> {
        let mut guards = guards::read(&self.cluster, &mut self.discovery, &self.settings.install).await?;
        for guard in &mut guards {
            let message = format!("{resource}/{} is missing. Apply Fencepost's manifests again.", names::CONFIGURATION);
            guard.registration = Err(NotReady { cause: Cause::ConfigurationMissing, message });
        }
        self.report(&guards).await
    }

    async fn report(&mut self, guards: &[guards::Candidate]) -> Result<(), Error> {
        self.readiness =
            guards.iter().map(|guard| (guard.resource.kind.clone(), guard.name(), guard.fault().is_none())).collect();
        for guard in guards {
            guard.report(&self.cluster).await?;
        }
        Ok(())
    }

    pub(crate) async fn run(mut self, metrics: &Metrics) {
        let mut inputs = self.watch_inputs();
        let (mut wait, mut crd_changed) = (Duration::ZERO, false);
        loop {
            // Discovery follows a CRD's deletion a moment later, so look twice.
            let again = std::mem::take(&mut crd_changed);
            let relevant = async {
                while let Some(change) = inputs.next().await {
                    match change {
                        Change::Crd(name) if !self.targets.contains(&name) => {}
                        Change::Crd(_) => {
                            crd_changed = true;
                            return;
                        }
                        Change::Any => return,
                    }
                }
            };
            tokio::time::timeout(if again { wait.min(RETRY * 2) } else { wait }, relevant).await.ok();
            tokio::time::sleep(DEBOUNCE).await;
            while let Some(Some(change)) = inputs.next().now_or_never() {
                crd_changed |= matches!(change, Change::Crd(name) if self.targets.contains(&name));
            }
            if again || crd_changed {
                self.discovery.forget();
            }
            wait = self.reconcile(metrics).instrument(tracing::info_span!("reconcile_registration")).await;
            metrics.ca_expiry.set(self.ca_rotation.expiry());
            metrics.guards_ready.clear();
            for (kind, name, ready) in &self.readiness {
                metrics
                    .guards_ready
                    .get_or_create(&GuardLabels { kind: kind.clone(), guard: name.clone() })
                    .set((*ready).into());
            }
        }
    }

    /// Runs one pass, and returns how long to wait for the next if nothing changes.
    async fn reconcile(&mut self, metrics: &Metrics) -> Duration {
        match self.pass().await {
            Ok(valid_for) => return valid_for,
            // A 404 is a failure here: it means that a configuration is missing, and only an admin can restore it.
            Err(Error::Cluster(error) | Error::Certs(fencepost_certs::Error::Cluster(error)))
                if error.has_code(409) =>
            {
                metrics.count_if_lost(Loop::Guards, &error);
            }
            Err(error) => {
                tracing::warn!(%error, "registration failed");
                metrics.count_failure(Loop::Guards);
            }
        }
        RETRY
    }

    fn watch_inputs(&self) -> stream::SelectAll<BoxStream<'static, Change>> {
        let cluster = &self.cluster;
        let crds = watch(cluster.all::<PartialObjectMeta<CustomResourceDefinition>>(), Config::default()).filter_map(
            |event| {
                ready(match event {
                    Event::Apply(crd) | Event::Delete(crd) => Some(Change::Crd(crd.name_any())),
                    Event::InitDone => Some(Change::Any),
                    Event::Init | Event::InitApply(_) => None,
                })
            },
        );
        let secrets = self.settings.authority.secret().into_iter().chain([names::KEY_SECRET]);
        let mut all =
            stream::select_all(secrets.map(|name| changes::<Secret>(cluster.api(&cluster.namespace), named(name))));
        for kind in GUARD_KINDS {
            all.push(changes::<DynamicObject>(
                Api::all_with(cluster.client.clone(), &kind.resource()),
                Config::default(),
            ));
        }
        all.extend([
            changes::<MutatingWebhookConfiguration>(cluster.all(), named(names::CONFIGURATION)),
            changes::<ValidatingWebhookConfiguration>(cluster.all(), named(names::CONFIGURATION)),
            crds.boxed(),
        ]);
        all
    }
}

/// Reports each change to an object, except one that leaves its generation as it was, such as a status write.
fn changes<K>(api: Api<PartialObjectMeta<K>>, config: Config) -> BoxStream<'static, Change>
where
    K: Resource + Clone + Debug + Send + 'static,
{
    let mut generations = HashMap::new();
    let changed = watch(api, config).filter(move |event| {
        ready(match event {
            Event::Apply(object) => {
                object.metadata.generation.is_none_or(|now| generations.insert(object.uid(), now) != Some(now))
            }
            Event::Delete(object) => {
                generations.remove(&object.uid());
                true
            }
            Event::InitDone => true,
            Event::Init | Event::InitApply(_) => false,
        })
    });
    changed.map(|_| Change::Any).boxed()
}
