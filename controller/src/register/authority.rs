//! Which CAs the API server is told to trust.

use std::{
    path::PathBuf,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use fencepost_certs::{CA_FIELD, Lifetimes};
use fencepost_cluster::{Cluster, Doing};
use fencepost_protocol::names;
use k8s_openapi::api::core::v1::Secret;

use super::{Error, FOREVER, RECHECK, Settings};

/// Who issues the serving certificate.
#[derive(Clone, Debug)]
pub enum Authority {
    /// The controller does, for this host name.
    Own { host: String, lifetimes: Lifetimes },
    /// Someone else does, and keeps the CA in this Secret.
    Secret(String),
    /// Someone else does, and keeps the CA in this file.
    File(PathBuf),
}

impl Authority {
    pub(crate) fn secret(&self) -> Option<&str> {
        match self {
            Self::Own { .. } => Some(names::TLS_SECRET),
            Self::Secret(name) => Some(name),
            Self::File(_) => None,
        }
    }

    /// The current CA, and how long that holds if no watch says otherwise.
    async fn current(&self, cluster: &Cluster) -> Result<(Vec<u8>, Duration), Error> {
        match self {
            Self::Own { host, lifetimes } => {
                let (ca, renewal) = fencepost_certs::ensure(cluster, host, *lifetimes).await?;
                Ok((ca, renewal.duration_since(SystemTime::now()).unwrap_or_default()))
            }
            Self::Secret(name) => {
                let secret = cluster
                    .api::<Secret>(&cluster.namespace)
                    .get_opt(name)
                    .await
                    .doing(format_args!("read Secret {name}"))?;
                Ok((secret.and_then(|secret| secret.data?.remove(CA_FIELD)).unwrap_or_default().0, FOREVER))
            }
            Self::File(path) => match tokio::fs::read(path).await {
                Ok(ca) => Ok((ca, RECHECK)),
                Err(error) => Err(Error::Authority(format!("cannot read {}: {error}", path.display()))),
            },
        }
    }
}

/// The current CA, and since when this controller has known it. After a restart the overlap starts again.
#[derive(Default)]
pub(super) struct Trust(Option<(Vec<u8>, Instant)>);

impl Trust {
    /// The bundle to publish, and how long it holds.
    pub(super) async fn bundle(
        &mut self,
        cluster: &Cluster,
        settings: &Settings,
        published: &[u8],
    ) -> Result<(Vec<u8>, Duration), Error> {
        let (ca, holds) = settings.authority.current(cluster).await?;
        let now = SystemTime::now();
        if fencepost_certs::expiry(&ca).is_none() {
            // The replicas keep their certificates while a Secret is being issued again, so keep trusting those.
            let why = format!(
                "there is no CA certificate in PEM in {}",
                settings
                    .authority
                    .secret()
                    .map_or("the CA file".to_owned(), |name| format!("{CA_FIELD} of Secret {name}"))
            );
            if published.is_empty() {
                return Err(Error::Authority(why));
            }
            tracing::warn!("{why}");
            return Ok((fencepost_certs::bundle(&[], published, now), holds));
        }
        let since = self.0.take().filter(|(known, _)| *known == ca).map_or_else(Instant::now, |(_, since)| since);
        let overlap = settings.ca_overlap.saturating_sub(since.elapsed());
        let alone = fencepost_certs::bundle(&ca, &[], now);
        let bundle = if overlap.is_zero() { alone.clone() } else { fencepost_certs::bundle(&ca, published, now) };
        self.0 = Some((ca, since));
        let holds = if bundle == alone { holds } else { holds.min(overlap) };
        Ok((bundle, holds))
    }

    /// When the current CA expires, in seconds since 1970.
    pub(super) fn expiry(&self) -> i64 {
        let expiry = self.0.as_ref().and_then(|(ca, _)| fencepost_certs::expiry(ca)?.duration_since(UNIX_EPOCH).ok());
        expiry.and_then(|expiry| expiry.as_secs().try_into().ok()).unwrap_or_default()
    }
}
