//! `fencepost controller`

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::Result;
use axum::http::Uri;
use clap::Args;
use fencepost_certs::Lifetimes;
use fencepost_controller::{Authority, Registrar, Settings};
use fencepost_protocol::registration::{Endpoint, Install};
use k8s_openapi::jiff::SignedDuration;

use crate::{
    connection::{self, Connection},
    health, shutdown,
    telemetry::Logging,
};

/// Register guards, settle Jobs and keep records. Any number may run at once
#[derive(Args)]
pub(crate) struct Controller {
    /// Where to serve /healthz, /readyz and /metrics, in plain HTTP
    #[arg(long, default_value = "0.0.0.0:8080", value_name = "ADDRESS")]
    health_listen: SocketAddr,
    #[command(flatten)]
    reach: Reach,
    /// Issue no certificates, and publish the CA that is in ca.crt of this Secret
    #[arg(long, value_name = "NAME")]
    ca_secret: Option<String>,
    /// Issue no certificates, and publish the CA that is in this file
    #[arg(long, conflicts_with = "ca_secret", value_name = "FILE")]
    ca_file: Option<PathBuf>,
    #[command(flatten)]
    rotation: Rotation,
    #[command(flatten)]
    logging: Logging,
}

/// How the API server reaches the webhook.
#[derive(Args)]
pub(super) struct Reach {
    /// The webhook's Service, in Fencepost's namespace
    #[arg(long, default_value = "fencepost", value_name = "NAME")]
    service: String,
    /// Reach the webhook at this URL instead, as in https://192.0.2.1:10250
    #[arg(long, conflicts_with = "service", value_parser = https_url, value_name = "URL")]
    url: Option<Uri>,
}

#[derive(Args)]
pub(super) struct Rotation {
    /// How long a serving certificate lasts. It is replaced after two thirds of that
    #[arg(long, default_value = "2160h", value_parser = lifetime, value_name = "DURATION")]
    cert_lifetime: Duration,
    /// How long a CA lasts. It is replaced after two thirds of that
    #[arg(long, default_value = "43800h", value_parser = lifetime, value_name = "DURATION")]
    ca_lifetime: Duration,
    /// How long a replaced CA stays trusted
    #[arg(long, default_value = "1h", value_parser = duration, value_name = "DURATION")]
    pub(super) ca_overlap: Duration,
}

impl Controller {
    pub(crate) async fn run(self, connection: &Connection) -> Result<()> {
        let health_listener = health::listen(self.health_listen, "--health-listen").await?;
        let (cluster, user) = connection.open().await?;
        let external = self.ca_secret.map(Authority::Secret).or(self.ca_file.map(Authority::File));
        let authority = external.unwrap_or_else(|| self.rotation.authority(self.reach.host(&cluster.namespace)));
        connection::require(&cluster, &user, fencepost_controller::permissions(&cluster.namespace, &authority)).await?;
        self.logging.start()?;

        let install = Install { namespace: cluster.namespace.clone(), controller: user };
        let settings =
            Settings { install, endpoint: self.reach.endpoint(), authority, ca_overlap: self.rotation.ca_overlap };
        let (mut registry, stop) = (health::registry(), shutdown::on_signal()?);
        let (work, readiness) =
            fencepost_controller::start(cluster.clone(), Registrar::new(cluster, settings), &mut registry);
        health::serve(health_listener, health::router(registry, stop.clone(), readiness))?;
        // There is nothing to drain: the work is safe to drop between any two writes.
        stop.run_until_cancelled(work).await;
        Ok(())
    }
}

impl Reach {
    /// The name that the serving certificate must have.
    pub(super) fn host(&self, namespace: &str) -> String {
        let host = self.url.as_ref().and_then(Uri::host).map(|host| host.trim_matches(['[', ']']).to_owned());
        host.unwrap_or_else(|| format!("{}.{namespace}.svc", self.service))
    }

    fn endpoint(&self) -> Endpoint {
        let url =
            self.url.as_ref().and_then(Uri::authority).map(|authority| Endpoint::Url(format!("https://{authority}")));
        url.unwrap_or_else(|| Endpoint::Service(self.service.clone()))
    }
}

impl Rotation {
    pub(super) fn authority(&self, host: String) -> Authority {
        Authority::Own { host, lifetimes: Lifetimes { ca: self.ca_lifetime, leaf: self.cert_lifetime } }
    }
}

fn https_url(text: &str) -> Result<Uri, &'static str> {
    text.parse()
        .ok()
        .filter(|url: &Uri| url.scheme_str() == Some("https") && url.path() == "/")
        .ok_or("write https://HOST:PORT, with no path")
}

pub(super) fn duration(text: &str) -> Result<Duration, &'static str> {
    text.parse::<SignedDuration>()
        .ok()
        .and_then(|duration| duration.try_into().ok())
        .ok_or("write a duration such as 30s, 5m or 12h")
}

fn lifetime(text: &str) -> Result<Duration, &'static str> {
    let sensible = Duration::from_secs(30)..=Duration::from_hours(876_000);
    Some(duration(text)?).filter(|lifetime| sensible.contains(lifetime)).ok_or("choose between 30s and 876000h")
}
