//! `fencepost webhook`

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use clap::Args;
use fencepost_certs::Origin;
use fencepost_protocol::names;

use super::{client_ca::ClientCa, flags::WebhookAddress, health, listen::Listen, replica::Replica, telemetry::Logging};
use crate::{
    connection::{self, Connection},
    shutdown,
    ui::duration::duration,
};

/// Serve admission reviews. Replicas share nothing
#[derive(Args)]
pub(crate) struct Webhook {
    /// Where to serve reviews, over TLS. A port alone takes every IPv4 and IPv6 address
    #[arg(long, default_value = ":10250", value_name = "ADDRESS")]
    listen: Listen,
    /// Where to serve /healthz, /readyz and /metrics, in plain HTTP
    #[arg(long, default_value = ":8080", value_name = "ADDRESS")]
    health_listen: Listen,
    #[command(flatten)]
    address: WebhookAddress,
    /// The user name of the controller [default: the service account fencepost-controller]
    #[arg(long, value_name = "USER")]
    controller_user: Option<String>,
    /// The Secret that holds tls.crt and tls.key
    #[arg(long, default_value = names::TLS_SECRET, value_name = "NAME")]
    tls_secret: String,
    /// Take the certificate from this file instead
    #[arg(long, requires = "tls_key_file", conflicts_with = "tls_secret", value_name = "FILE")]
    tls_cert_file: Option<PathBuf>,
    /// The key of --tls-cert-file
    #[arg(long, requires = "tls_cert_file", value_name = "FILE")]
    tls_key_file: Option<PathBuf>,
    /// Admit only clients with a certificate from this CA. The file is reloaded when it changes
    #[arg(long, value_name = "FILE")]
    client_ca_file: Option<PathBuf>,
    /// How long to go on serving after SIGTERM, while the Service stops sending requests
    #[arg(long, default_value = "5s", value_parser = duration, value_name = "DURATION")]
    shutdown_delay: Duration,
    #[command(flatten)]
    logging: Logging,
}

impl Webhook {
    pub(crate) async fn run(self, connection: &Connection) -> Result<()> {
        let read = |path: &PathBuf, flag| {
            std::fs::read(path).with_context(|| format!("cannot read {} ({flag})", path.display()))
        };
        let client_ca = self.client_ca_file.map(ClientCa::read).transpose()?;
        let (origin, secret) = match self.tls_cert_file.zip(self.tls_key_file) {
            Some((cert, key)) => {
                read(&cert, "--tls-cert-file").and(read(&key, "--tls-key-file"))?;
                (Origin::Files { cert, key }, None)
            }
            None => (Origin::Secret(self.tls_secret.clone()), Some(self.tls_secret.as_str())),
        };
        let listener = self.listen.bind("--listen").await?;
        let health_listener = self.health_listen.bind("--health-listen").await?;
        let (cluster, user) = connection.open().await?;
        connection::require(&cluster, &user, fencepost_webhook::Webhook::permissions(&cluster.namespace, secret))
            .await?;

        let namespace = &cluster.namespace;
        let controller =
            self.controller_user.unwrap_or_else(|| format!("system:serviceaccount:{namespace}:fencepost-controller"));
        let host = self.address.host(namespace);
        let replica =
            Replica { cluster, controller, origin, host, client_ca, listener, shutdown_delay: self.shutdown_delay };
        self.logging.start()?;
        replica.serve(health::registry(), health_listener, shutdown::on_signal()?).await
    }
}
