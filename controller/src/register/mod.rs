//! The loop that registers guards, and with them the CA bundle, in the two webhook configurations.

mod authority;
mod configuration;
mod guards;
mod lookups;
mod overlap;
mod rights;
mod url_secrets;

use std::{
    collections::{HashMap, HashSet},
    fmt::Debug,
    sync::Arc,
    time::Duration,
};

pub use authority::Authority;
use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use configuration::Configuration;
use fencepost_cluster::{Cluster, named, watch};
use fencepost_protocol::{
    key::SigningKey,
    kinds::GuardKind,
    names,
    registration::{Budget, Cause, Credentials, Endpoint, Entry, Install, NotReady, Phase},
};
use futures::{FutureExt, StreamExt, future::ready, stream, stream::BoxStream};
use k8s_openapi::{
    api::{
        admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
        coordination::v1::Lease,
        core::v1::Secret,
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
    kube_aggregator::pkg::apis::apiregistration::v1::APIService,
};
use kube::{
    Api, Resource, ResourceExt,
    api::DynamicObject,
    core::PartialObjectMeta,
    runtime::watcher::{Config, Event},
};
use tracing::Instrument;

use crate::metrics::{GuardLabels, Loop, Metrics};

/// Changes that come together are registered together.
const DEBOUNCE: Duration = Duration::from_millis(50);
/// How often a guard is tried again that waits for a permission, which another authorizer than RBAC may give.
const RECHECK: Duration = Duration::from_secs(15);
const FOREVER: Duration = Duration::from_hours(24);
/// How long discovery takes to follow a CRD's deletion.
const DISCOVERY_LAG: Duration = Duration::from_secs(2);
/// The pauses after failures in a row. Jitter can double one.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(250))
    .with_max_delay(Duration::from_secs(30))
    .without_max_times()
    .with_jitter();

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

impl Error {
    /// Returns the failed call if it lost a race to another writer.
    ///
    /// A 404 is not such a case: it means that a configuration is missing, and only an admin can restore it.
    fn conflict(&self) -> Option<&fencepost_cluster::Error> {
        match self {
            Self::Cluster(error) | Self::Certs(fencepost_certs::Error::Cluster(error)) if error.has_code(409) => {
                Some(error)
            }
            _ => None,
        }
    }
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
    lookups: lookups::Lookups,
    /// The pauses that are left in this row of failed passes.
    pauses: ExponentialBackoff,
    /// The hash key, once a pass has read it.
    key: Option<Arc<SigningKey>>,
    ca_rotation: authority::CaRotation,
    url_rotation: url_secrets::UrlRotation,
    overlap: overlap::EntryOverlap,
    /// The entries that the API server has rejected. It would do so again, after the other configuration had been written.
    rejected: Vec<(Entry, NotReady)>,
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
    /// So has the APIService `VERSION.GROUP`.
    ApiService(String),
}

impl Change {
    /// Whether it can change what the API server serves of one of `targets`.
    fn is_of(&self, targets: &HashSet<String>) -> bool {
        let group = |name: &str| name.split_once('.').map(|(_, group)| group.to_owned());
        match self {
            Self::Any => false,
            Self::Crd(name) => targets.contains(name),
            Self::ApiService(name) => targets.iter().any(|target| group(target) == group(name)),
        }
    }
}

impl Registrar {
    /// Makes a registrar. It reads and writes nothing before its first pass.
    pub fn new(cluster: Cluster, settings: Settings) -> Self {
        let lookups = lookups::Lookups::new(cluster.clone());
        Self {
            cluster,
            settings,
            lookups,
            pauses: BACKOFF.build(),
            key: None,
            ca_rotation: authority::CaRotation::default(),
            url_rotation: url_secrets::UrlRotation::default(),
            overlap: overlap::EntryOverlap::default(),
            rejected: Vec::new(),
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
        for phase in Phase::ALL {
            match Configuration::read(&self.cluster, phase).await {
                Err(error) if error.has_code(404) => {
                    return self.report_missing_configuration(phase.resource()).await.and(Err(error.into()));
                }
                read => configurations.push(read?),
            }
        }
        let credentials = self.credentials(&configurations).await;
        let stored: Vec<_> = configurations.iter().flat_map(Configuration::parsed).collect();
        let mut guards = guards::read(&self.cluster, &mut self.lookups, &self.settings.install, &stored).await?;
        self.targets = guards.iter().flat_map(|guard| guard.targets.clone()).collect();
        let (credentials, credentials_valid_for) = match credentials {
            Ok(credentials) => credentials,
            Err(error) => {
                let unwritten = Phase::ALL.map(|phase| (phase, error.to_string()));
                return Err(self.report_unwritten(&mut guards, &unwritten, error).await);
            }
        };
        self.overlap.keep_outgoing(&mut guards, &configurations);
        self.rejected.retain(|(entry, fault)| guards::leave_out(&mut guards, entry, fault));
        let Settings { install, endpoint, .. } = &self.settings;
        let mut fixed = Entry::fixed(install);
        fixed.extend(Entry::for_crds(&self.targets));
        let budget = Budget { install, endpoint, bundle: credentials.ca_bundle.len(), ca: self.ca_rotation.size() };
        guards::fit(&mut guards, &fixed, &budget);

        let mut unwritten = Vec::new();
        let mut failure = None;
        for configuration in &configurations {
            match self.write(configuration, &credentials, &fixed, &mut guards).await {
                Ok(()) => {}
                // What this pass has read is out of date, so it may write nothing more.
                Err(error) if error.has_code(409) => return Err(error.into()),
                Err(error) => {
                    unwritten.push((configuration.phase, error.to_string()));
                    failure = Some(error);
                }
            }
        }
        if let Some(error) = failure {
            return Err(self.report_unwritten(&mut guards, &unwritten, error.into()).await);
        }
        let overlap = self.overlap.start_timers(&guards);
        self.report(&guards).await?;

        let waits = guards.iter().filter_map(guards::Candidate::fault).any(|fault| fault.cause.may_pass_unseen());
        let valid_for = overlap.unwrap_or(if waits { RECHECK } else { FOREVER });
        let valid_for = valid_for.min(credentials_valid_for).min(self.lookups.valid_for());
        if self.lookups.missed_a_crd() || guards.iter().any(|guard| guard.permissions_unknown) {
            return Ok(valid_for.min(self.next_pause()));
        }
        self.pauses = BACKOFF.build();
        Ok(valid_for)
    }

    /// Makes sure that the Secrets exist. Returns what to publish, and how soon to work it out again.
    async fn credentials(&mut self, configurations: &[Configuration]) -> Result<(Credentials, Duration), Error> {
        let key = fencepost_certs::ensure_hash_key(&self.cluster).await?;
        self.key = Some(Arc::new(key.clone()));
        let published: Vec<u8> = configurations.iter().flat_map(Configuration::bundle).collect();
        let (ca_bundle, bundle_valid_for) = self.ca_rotation.bundle(&self.cluster, &self.settings, &published).await?;
        let (period, period_valid_for) = self.url_rotation.period(&self.cluster, configurations).await?;
        Ok((Credentials { ca_bundle, key, period }, bundle_valid_for.min(period_valid_for)))
    }

    /// Writes one configuration. A guard whose entry the API server rejects is left out, so that it keeps out no other.
    async fn write(
        &mut self,
        configuration: &Configuration,
        credentials: &Credentials,
        fixed: &[Entry],
        guards: &mut [guards::Candidate],
    ) -> fencepost_cluster::Result<()> {
        loop {
            let entries: Vec<_> = fixed.iter().chain(guards.iter().flat_map(guards::Candidate::entries)).collect();
            let Err(rejection) = configuration.write(&self.cluster, &self.settings, credentials, &entries).await else {
                return Ok(());
            };
            let fault = NotReady::rejected(&rejection.error.to_string());
            let entry = rejection.entry.filter(|entry| guards::leave_out(guards, entry, &fault));
            self.rejected.push((*entry.ok_or(rejection.error)?, fault));
        }
    }

    /// Tells each guard whose entries are missing from a configuration why it was not written, and hands `error` back.
    async fn report_unwritten(
        &mut self,
        guards: &mut [guards::Candidate],
        unwritten: &[(Phase, String)],
        error: Error,
    ) -> Error {
        if error.conflict().is_some() {
            return error;
        }
        for guard in &mut *guards {
            for (phase, why) in unwritten {
                guard.not_written(*phase, why);
            }
        }
        if let Err(error) = self.report(guards).await {
            tracing::warn!(%error, "a guard's status is out of date");
        }
        error
    }

    /// Tells every guard that a configuration is gone. Only an admin may bring it back.
    async fn report_missing_configuration(&mut self, resource: &str) -> Result<(), Error> {
        let mut guards = guards::read(&self.cluster, &mut self.lookups, &self.settings.install, &[]).await?;
        for guard in &mut guards {
            let message = format!("{resource}/{} is missing. Apply Fencepost's manifests again.", names::CONFIGURATION);
            guard.unregister(NotReady { cause: Cause::ConfigurationMissing, message });
        }
        self.report(&guards).await
    }

    /// Writes the status of every guard, even if that of one cannot be written.
    async fn report(&mut self, guards: &[guards::Candidate]) -> Result<(), Error> {
        self.readiness =
            guards.iter().map(|guard| (guard.resource.kind.clone(), guard.name(), guard.is_ready())).collect();
        let mut result = Ok(());
        for guard in guards {
            result = result.and(guard.report(&self.cluster, self.key.as_ref()).await);
        }
        Ok(result?)
    }

    fn next_pause(&mut self) -> Duration {
        self.pauses.next().unwrap_or(RECHECK)
    }

    pub(crate) async fn run(mut self, metrics: &Metrics) {
        let mut inputs = self.watch_inputs();
        let mut wait = Duration::ZERO;
        let mut target_changed = false;
        loop {
            // Discovery follows a CRD's deletion a moment later, so look twice.
            let again = std::mem::take(&mut target_changed);
            let relevant = async {
                while let Some(change) = inputs.next().await {
                    target_changed = change.is_of(&self.targets);
                    if target_changed || matches!(change, Change::Any) {
                        return;
                    }
                }
            };
            tokio::time::timeout(if again { wait.min(DISCOVERY_LAG) } else { wait }, relevant).await.ok();
            tokio::time::sleep(DEBOUNCE).await;
            while let Some(Some(change)) = inputs.next().now_or_never() {
                target_changed |= change.is_of(&self.targets);
            }
            if again || target_changed {
                self.lookups.refresh();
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
        let error = match self.pass().await {
            Ok(valid_for) => return valid_for,
            Err(error) => error,
        };
        if let Some(conflict) = error.conflict() {
            metrics.count_if_lost(Loop::Guards, conflict);
        } else {
            tracing::warn!(%error, "registration failed");
            metrics.count_failure(Loop::Guards);
        }
        self.next_pause()
    }

    fn watch_inputs(&self) -> stream::SelectAll<BoxStream<'static, Change>> {
        let cluster = &self.cluster;
        let secrets = self.settings.authority.secret().into_iter().chain([names::KEY_SECRET]);
        let mut all =
            stream::select_all(secrets.map(|name| changes::<Secret>(cluster.api(&cluster.namespace), named(name))));
        for kind in GuardKind::ALL {
            all.push(changes::<DynamicObject>(
                Api::all_with(cluster.client.clone(), &kind.resource()),
                Config::default(),
            ));
        }
        let lookups = stream::unfold(self.lookups.ended.clone(), |ended| async move {
            ended.notified().await;
            Some((Change::Any, ended))
        });
        all.extend([
            lookups.boxed(),
            self.lookups.rights.changes(cluster).map(|()| Change::Any).boxed(),
            changes::<MutatingWebhookConfiguration>(cluster.all(), named(names::CONFIGURATION)),
            changes::<ValidatingWebhookConfiguration>(cluster.all(), named(names::CONFIGURATION)),
            changes::<Lease>(cluster.api(&cluster.namespace), named(names::RECOVERY_LEASE)),
            named_changes::<CustomResourceDefinition>(cluster.all(), Change::Crd),
            named_changes::<APIService>(cluster.all(), Change::ApiService),
        ]);
        all
    }
}

/// Reports each change to an object by its name.
fn named_changes<K>(api: Api<PartialObjectMeta<K>>, change: fn(String) -> Change) -> BoxStream<'static, Change>
where
    K: Resource<DynamicType = ()> + Clone + Debug + Send + 'static,
{
    let changes = watch(api, Config::default()).filter_map(move |event| {
        ready(match event {
            Event::Apply(object) | Event::Delete(object) => Some(change(object.name_any())),
            Event::InitDone => Some(Change::Any),
            Event::Init | Event::InitApply(_) => None,
        })
    });
    changes.boxed()
}

/// Reports each change to an object, except one that leaves its generation as it was, such as a status write.
///
/// The loss of `managedFields` leaves the generation alone too, and is reported because a pass must repair it.
fn changes<K>(api: Api<PartialObjectMeta<K>>, config: Config) -> BoxStream<'static, Change>
where
    K: Resource + Clone + Debug + Send + 'static,
{
    let mut generations = HashMap::new();
    let changed = watch(api, config).filter(move |event| {
        ready(match event {
            Event::Apply(object) => {
                object.metadata.generation.is_none_or(|now| generations.insert(object.uid(), now) != Some(now))
                    || object.metadata.managed_fields.is_none()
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
