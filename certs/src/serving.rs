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
use futures::{Stream, StreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use kube::runtime::watcher::Event;
use rustls::{
    pki_types::{PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

use crate::{
    provider, published, store,
    x509::{chain, trusts},
};

/// How long API servers get to load a new CA bundle before a certificate that needs it is served.
const SETTLE: Duration = Duration::from_secs(5);
/// How often files are read again, and expiry is checked against the wall clock.
const TICK: Duration = Duration::from_secs(2);

/// Where the certificate and its key come from.
#[derive(Clone, Debug)]
pub enum Origin {
    /// A Secret in Fencepost's namespace.
    Secret(String),
    Files {
        cert: PathBuf,
        key: PathBuf,
    },
}

#[derive(Debug, Default)]
pub struct Serving {
    current: ArcSwapOption<CertifiedKey>,
    trusted: AtomicBool,
    expiry: AtomicU64,
    loaded: tokio::sync::Notify,
}

impl ResolvesServerCert for Serving {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.current.load_full()
    }
}

enum News {
    /// A certificate chain and its key, in PEM.
    Offer(Vec<u8>, Vec<u8>),
    /// The bundle of the first or the second configuration.
    Bundle(usize, Vec<u8>),
    Tick,
}

impl Serving {
    /// Whether both webhook configurations trust the certificate that is being served.
    pub fn is_trusted(&self) -> bool {
        self.trusted.load(Ordering::Relaxed)
    }

    /// When that certificate expires, in seconds since 1970. Zero before there is one.
    pub fn expiry(&self) -> u64 {
        self.expiry.load(Ordering::Relaxed)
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
        let mut news = stream::select_all([
            offers(cluster, origin),
            published::bundles(cluster).map(|(index, bundle)| News::Bundle(index, bundle)).boxed(),
            ticks().map(|()| News::Tick).boxed(),
        ]);
        let mut bundles = [Vec::new(), Vec::new()];
        let (mut last_offer, mut next, mut next_trusted_since) = (None, None, None);
        while let Some(news) = news.next().await {
            match news {
                News::Offer(cert, key) if last_offer.as_ref().is_none_or(|(c, k)| (c, k) != (&cert, &key)) => {
                    let loaded = load(&cert, &key)
                        .inspect_err(|error| tracing::error!(error, "the new certificate is unusable"));
                    (next, next_trusted_since) = (loaded.ok().map(|key| (key, crate::expiry(&cert))), None);
                    last_offer = Some((cert, key));
                }
                News::Bundle(index, bundle) => bundles[index] = bundle,
                News::Offer(..) | News::Tick => {}
            }
            let trusted =
                |key: &CertifiedKey| bundles.iter().all(|bundle| trusts(bundle, &key.cert, host, SystemTime::now()));
            let mut serving_well = self.current.load().as_deref().is_some_and(trusted);
            let next_trusted = next.as_ref().is_some_and(|(key, _)| trusted(key));
            next_trusted_since = next_trusted.then(|| next_trusted_since.unwrap_or_else(Instant::now));
            let due = next_trusted_since.is_some_and(|since: Instant| !serving_well || since.elapsed() >= SETTLE);
            if let Some((key, expiry)) = next.take_if(|_| due) {
                self.current.store(Some(Arc::new(key)));
                let expiry = expiry.and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
                self.expiry.store(expiry.as_secs(), Ordering::Relaxed);
                self.loaded.notify_waiters();
                serving_well = true;
                tracing::info!(host, "serving a new certificate");
            }
            if self.trusted.swap(serving_well, Ordering::Relaxed) && !serving_well {
                tracing::warn!(host, "the webhook configurations no longer trust this replica's certificate");
            }
        }
    }
}

fn ticks() -> impl Stream<Item = ()> {
    stream::unfold(tokio::time::interval(TICK), |mut interval| async {
        interval.tick().await;
        Some(((), interval))
    })
}

/// A deleted Secret or an unreadable file offers nothing, so the replica keeps what it has.
fn offers(cluster: &Cluster, origin: Origin) -> stream::BoxStream<'static, News> {
    match origin {
        Origin::Secret(name) => (watch(cluster.api::<Secret>(&cluster.namespace), named(&name)))
            .filter_map(|event| async move {
                let (Event::Apply(secret) | Event::InitApply(secret)) = event else { return None };
                Some(News::Offer(
                    store::field(&secret, store::CERT_FIELD).to_vec(),
                    store::field(&secret, store::KEY_FIELD).to_vec(),
                ))
            })
            .boxed(),
        Origin::Files { cert, key } => (ticks())
            .filter_map(move |()| {
                std::future::ready(
                    std::fs::read(&cert).ok().zip(std::fs::read(&key).ok()).map(|(cert, key)| News::Offer(cert, key)),
                )
            })
            .boxed(),
    }
}

fn load(cert: &[u8], key: &[u8]) -> Result<CertifiedKey, String> {
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| "it comes with no private key in PEM")?;
    CertifiedKey::from_der(chain(cert), key, &provider()).map_err(|error| error.to_string())
}
