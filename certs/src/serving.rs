//! The certificate that a replica serves, swapped without a restart.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use arc_swap::ArcSwapOption;
use fencepost_cluster::{Cluster, named, watch};
use fencepost_protocol::registration::Period;
use futures::{Stream, StreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use kube::runtime::watcher::Event;
use rustls::{
    pki_types::{PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

use crate::{
    provider,
    published::{self, Published},
    store,
    x509::{chain, trusts},
};

/// How long API servers get to load a new CA bundle before a certificate that needs it is served.
const BUNDLE_PROPAGATION: Duration = Duration::from_secs(5);
/// How often files are read again, and expiry is checked against the wall clock.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// Where the certificate and its key come from.
#[derive(Clone, Debug)]
pub enum Origin {
    /// A Secret in Fencepost's namespace.
    Secret(String),
    /// Two files, which are read again every few seconds.
    Files {
        /// The certificate chain, in PEM.
        cert: PathBuf,
        /// The private key, in PEM.
        key: PathBuf,
    },
}

/// The certificate that a replica serves. [`Serving::follow`] keeps it current, and rustls asks for it at each
/// handshake.
#[derive(Debug, Default)]
pub struct Serving {
    current: ArcSwapOption<CertifiedKey>,
    trusted: AtomicBool,
    expiry: AtomicU64,
    loaded: tokio::sync::Notify,
    periods: [ArcSwapOption<Period>; 2],
}

impl ResolvesServerCert for Serving {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.current.load_full()
    }
}

/// What makes [`Serving::follow`] check again which certificate to serve.
enum Input {
    /// A certificate chain and its key, in PEM.
    Certificate(Vec<u8>, Vec<u8>),
    /// The mutating (0) or the validating (1) configuration has changed.
    Published(usize, Published),
    /// Time has passed, so a certificate may have expired or become due.
    Tick,
}

impl Serving {
    /// True if both webhook configurations trust the certificate that is being served.
    pub fn is_trusted(&self) -> bool {
        self.trusted.load(Ordering::Relaxed)
    }

    /// Returns when the served certificate expires, in seconds since 1970, or zero before there is one.
    pub fn expiry(&self) -> u64 {
        self.expiry.load(Ordering::Relaxed)
    }

    /// Gives the period of the URLs that each configuration has, or had when it was emptied.
    pub fn url_periods(&self) -> impl Iterator<Item = Period> {
        self.periods.iter().filter_map(|period| period.load().as_deref().copied())
    }

    /// Waits for the first certificate.
    pub async fn loaded(&self) {
        let loaded = self.loaded.notified();
        if self.current.load().is_none() {
            loaded.await;
        }
    }

    /// Follows `origin` for ever. `host` is the name by which the API server calls the webhook.
    pub async fn follow(&self, cluster: &Cluster, origin: Origin, host: &str) {
        let mut inputs = stream::select_all([
            certificates(cluster, origin),
            published::changes(cluster).map(|(index, published)| Input::Published(index, published)).boxed(),
            ticks().map(|()| Input::Tick).boxed(),
        ]);
        let mut bundles = [Vec::new(), Vec::new()];
        let mut last_seen = None;
        let mut next = None;
        let mut next_trusted_since = None;
        while let Some(input) = inputs.next().await {
            match input {
                Input::Certificate(cert, key) if last_seen.as_ref().is_none_or(|(c, k)| (c, k) != (&cert, &key)) => {
                    let loaded = load(&cert, &key)
                        .inspect_err(|error| tracing::error!(error, "the new certificate is unusable"));
                    next = loaded.ok().map(|key| (key, crate::expiry(&cert)));
                    next_trusted_since = None;
                    last_seen = Some((cert, key));
                }
                Input::Published(index, Published { bundle, period }) => {
                    bundles[index] = bundle;
                    if let Some(period) = period {
                        self.periods[index].store(Some(Arc::new(period)));
                    }
                }
                Input::Certificate(..) | Input::Tick => {}
            }
            let trusted =
                |key: &CertifiedKey| bundles.iter().all(|bundle| trusts(bundle, &key.cert, host, SystemTime::now()));
            let mut current_trusted = self.current.load().as_deref().is_some_and(trusted);
            let next_trusted = next.as_ref().is_some_and(|(key, _)| trusted(key));
            next_trusted_since = next_trusted.then(|| next_trusted_since.unwrap_or_else(Instant::now));
            // A switch waits for every API server to load the bundle, unless the current certificate fails anyway.
            let due = next_trusted_since
                .is_some_and(|since: Instant| !current_trusted || since.elapsed() >= BUNDLE_PROPAGATION);
            if let Some((key, expiry)) = next.take_if(|_| due) {
                self.current.store(Some(Arc::new(key)));
                let expiry = expiry.and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
                self.expiry.store(expiry.as_secs(), Ordering::Relaxed);
                self.loaded.notify_waiters();
                current_trusted = true;
                tracing::info!(host, "serving a new certificate");
            }
            if self.trusted.swap(current_trusted, Ordering::Relaxed) && !current_trusted {
                tracing::warn!(host, "the webhook configurations no longer trust this replica's certificate");
            }
        }
    }
}

fn ticks() -> impl Stream<Item = ()> {
    stream::unfold(tokio::time::interval(POLL_INTERVAL), |mut interval| async {
        interval.tick().await;
        Some(((), interval))
    })
}

/// Yields what `origin` holds. A deleted Secret or an unreadable file yields nothing, so the replica keeps its
/// certificate.
fn certificates(cluster: &Cluster, origin: Origin) -> stream::BoxStream<'static, Input> {
    match origin {
        Origin::Secret(name) => (watch(cluster.api::<Secret>(&cluster.namespace), named(&name)))
            .filter_map(|event| async move {
                let (Event::Apply(secret) | Event::InitApply(secret)) = event else { return None };
                Some(Input::Certificate(
                    store::field(&secret, store::CERT_FIELD).to_vec(),
                    store::field(&secret, store::KEY_FIELD).to_vec(),
                ))
            })
            .boxed(),
        Origin::Files { cert, key } => {
            let read = move || Some(Input::Certificate(std::fs::read(&cert).ok()?, std::fs::read(&key).ok()?));
            ticks().filter_map(move |()| std::future::ready(read())).boxed()
        }
    }
}

fn load(cert: &[u8], key: &[u8]) -> Result<CertifiedKey, String> {
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| "it comes with no private key in PEM")?;
    CertifiedKey::from_der(chain(cert), key, &provider()).map_err(|error| error.to_string())
}
