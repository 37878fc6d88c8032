//! Decides which CAs go in the `caBundle` of the webhook configurations.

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
    /// The controller issues it, from a CA of its own.
    Own {
        /// The name by which the API server calls the webhook.
        host: String,
        /// How long the CA and the serving certificate last.
        lifetimes: Lifetimes,
    },
    /// Another issuer, such as cert-manager, keeps its CA in `ca.crt` of this Secret in Fencepost's namespace.
    Secret(String),
    /// Another issuer keeps its CA in this file.
    File(PathBuf),
}

impl Authority {
    /// Returns the name of the Secret that holds the CA, if one does.
    pub(crate) fn secret(&self) -> Option<&str> {
        match self {
            Self::Own { .. } => Some(names::TLS_SECRET),
            Self::Secret(name) => Some(name),
            Self::File(_) => None,
        }
    }

    /// Returns the current CA, and how soon to read it again if no watch reports a change.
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

/// Remembers the current CA and when this controller first saw it, to time the overlap with the replaced CA.
///
/// A restart starts the overlap again, which only keeps the old CA trusted for longer.
#[derive(Default)]
pub(super) struct CaRotation {
    current: Option<(Vec<u8>, Instant)>,
}

impl CaRotation {
    /// Returns the bundle to publish in place of `published`, and how soon to work it out again.
    pub(super) async fn bundle(
        &mut self,
        cluster: &Cluster,
        settings: &Settings,
        published: &[u8],
    ) -> Result<(Vec<u8>, Duration), Error> {
        let (ca, valid_for) = settings.authority.current(cluster).await?;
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
            return Ok((fencepost_certs::bundle(&[], published, now), valid_for));
        }
        let since = self.current.take().filter(|(known, _)| *known == ca).map_or_else(Instant::now, |(_, since)| since);
        let overlap = settings.ca_overlap.saturating_sub(since.elapsed());
        let current_only = fencepost_certs::bundle(&ca, &[], now);
        let bundle =
            if overlap.is_zero() { current_only.clone() } else { fencepost_certs::bundle(&ca, published, now) };
        self.current = Some((ca, since));
        let valid_for = if bundle == current_only { valid_for } else { valid_for.min(overlap) };
        Ok((bundle, valid_for))
    }

    /// Returns the size of the current CA in bytes, or zero before there is one.
    pub(super) fn size(&self) -> usize {
        self.current.as_ref().map_or(0, |(ca, _)| ca.len())
    }

    /// Returns when the current CA expires, in seconds since 1970, or zero before there is one.
    pub(super) fn expiry(&self) -> i64 {
        let expiry =
            self.current.as_ref().and_then(|(ca, _)| fencepost_certs::expiry(ca)?.duration_since(UNIX_EPOCH).ok());
        expiry.and_then(|expiry| expiry.as_secs().try_into().ok()).unwrap_or_default()
    }
}
