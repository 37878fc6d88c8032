//! The loop that registers guards, and with them the CA bundle, in the two webhook configurations.

mod authority;
mod configuration;
mod guards;
mod handover;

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

use crate::{RETRY, metrics::Metrics};

/// Changes that come together are registered together.
const DEBOUNCE: Duration = Duration::from_millis(50);
/// How often a guard is tried again that waits for something unwatched: an aggregated API, or a permission.
const RECHECK: Duration = Duration::from_secs(15);
const FOREVER: Duration = Duration::from_hours(24);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] fencepost_cluster::Error),
    #[error(transparent)]
    Certs(#[from] fencepost_certs::Error),
    #[error("{0}")]
    Authority(String),
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub install: Install,
    pub endpoint: Endpoint,
    pub authority: Authority,
    /// How long a replaced CA stays in the bundle.
    pub ca_overlap: Duration,
}

pub struct Registrar {
    cluster: Cluster,
    settings: Settings,
    discovery: Discovery,
    trust: authority::Trust,
    handover: handover::Handover,
    /// The names of the CRDs that guards are for.
    targets: HashSet<String>,
    /// Whether each guard is Ready, by kind and name.
    readiness: Vec<(String, String, bool)>,
}

enum News {
    Any,
    Crd(String),
}

impl Registrar {
    pub fn new(cluster: Cluster, settings: Settings) -> Self {
        let discovery = Discovery::new(cluster.clone());
        Self {
            cluster,
            settings,
            discovery,
            trust: authority::Trust::default(),
            handover: handover::Handover::default(),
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
                Err(error) if error.has_code(404) => return self.unregistered(resource).await.and(Err(error.into())),
                read => configurations.push(read?),
            }
        }
        fencepost_certs::ensure_hash_key(&self.cluster).await?;
        let published: Vec<u8> = configurations.iter().flat_map(Configuration::bundle).collect();
        let (bundle, bundle_holds) = self.trust.bundle(&self.cluster, &self.settings, &published).await?;
        let mut guards = guards::read(&self.cluster, &mut self.discovery, &self.settings.install).await?;
        self.targets = guards.iter().flat_map(|guard| guard.targets.clone()).collect();
        self.handover.extend(&mut guards, &configurations);

        let fixed = Entry::fixed(&self.settings.install);
        for configuration in &configurations {
            // One entry that the API server rejects must not keep out all the others.
            loop {
                let entries: Vec<_> = fixed.iter().chain(guards.iter().flat_map(guards::Candidate::entries)).collect();
                let Err(rejection) = configuration.write(&self.cluster, &self.settings, &bundle, &entries).await else {
                    break;
                };
                let culprit = guards
                    .iter_mut()
                    .find(|guard| guard.entries().any(|entry| Some(&entry.name) == rejection.entry.as_ref()));
                let Some(culprit) = culprit else { return Err(rejection.error.into()) };
                culprit.registration = Err(NotReady::rejected(&rejection.error.to_string()));
            }
        }
        let overlap = self.handover.written(&guards);
        self.report(&guards).await?;
        let waits = guards.iter().filter_map(guards::Candidate::fault).any(|fault| fault.cause.may_pass_unseen());
        Ok(bundle_holds.min(overlap.unwrap_or(if waits { RECHECK } else { FOREVER })))
    }

    /// Tells every guard that a configuration is gone. Only an admin may bring it back.
    async fn unregistered(&mut self, resource: &str) -> Result<(), Error> {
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
        let mut news = self.news();
        let (mut wait, mut crd_changed) = (Duration::ZERO, false);
        loop {
            // Discovery follows a CRD's deletion a moment later, so look twice.
            let again = std::mem::take(&mut crd_changed);
            let relevant = async {
                while let Some(news) = news.next().await {
                    match news {
                        News::Crd(name) if !self.targets.contains(&name) => {}
                        News::Crd(_) => return crd_changed = true,
                        News::Any => return,
                    }
                }
            };
            tokio::time::timeout(if again { wait.min(RETRY * 2) } else { wait }, relevant).await.ok();
            tokio::time::sleep(DEBOUNCE).await;
            while let Some(Some(news)) = news.next().now_or_never() {
                crd_changed |= matches!(news, News::Crd(name) if self.targets.contains(&name));
            }
            if again || crd_changed {
                self.discovery.forget();
            }
            wait = self.pass().await.unwrap_or_else(|error| {
                tracing::warn!(%error, "registration failed");
                metrics.count_failure(crate::metrics::Loop::Guards);
                RETRY
            });
            metrics.ca_expiry.set(self.trust.expiry());
            metrics.guards_ready.clear();
            for (kind, name, ready) in &self.readiness {
                metrics
                    .guards_ready
                    .get_or_create(&[("kind", kind.clone()), ("guard", name.clone())])
                    .set((*ready).into());
            }
        }
    }

    fn news(&self) -> stream::SelectAll<BoxStream<'static, News>> {
        let cluster = &self.cluster;
        let crds = watch(cluster.all::<PartialObjectMeta<CustomResourceDefinition>>(), Config::default()).filter_map(
            |event| {
                ready(match event {
                    Event::Apply(crd) | Event::Delete(crd) => Some(News::Crd(crd.name_any())),
                    Event::InitDone => Some(News::Any),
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

/// News of objects whose generation has changed, or that have none.
fn changes<K>(api: Api<PartialObjectMeta<K>>, config: Config) -> BoxStream<'static, News>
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
    changed.map(|_| News::Any).boxed()
}
