//! `fencepost controller`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use fencepost_controller::{Authority, Registrar, Settings};
use fencepost_protocol::registration::Install;

use super::{
    flags::{Rotation, WebhookAddress},
    health,
    listen::Listen,
    telemetry::Logging,
};
use crate::{
    connection::{self, Connection},
    shutdown,
};

/// Register guards, settle Jobs and keep records. Any number may run at once
#[derive(Args)]
pub(crate) struct Controller {
    /// Where to serve /healthz, /readyz and /metrics, in plain HTTP
    #[arg(long, default_value = ":8080", value_name = "ADDRESS")]
    health_listen: Listen,
    #[command(flatten)]
    address: WebhookAddress,
    /// Issue no certificates, and publish the CA that is in ca.crt of this Secret
    #[arg(long, value_name = "NAME")]
    ca_secret: Option<String>,
    /// Issue no certificates, and publish the CA that is in this file
    #[arg(long, conflicts_with = "ca_secret", value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Also publish what guards have flagged as ClusterReports, once the OpenReports CRDs are installed
    #[arg(long)]
    open_reports: bool,
    #[command(flatten)]
    rotation: Rotation,
    #[command(flatten)]
    logging: Logging,
}

impl Controller {
    pub(crate) async fn run(self, connection: &Connection) -> Result<()> {
        let health_listener = self.health_listen.bind("--health-listen").await?;
        let (cluster, user) = connection.open().await?;
        let external = self.ca_secret.map(Authority::Secret).or(self.ca_file.map(Authority::File));
        let authority = external.unwrap_or_else(|| self.rotation.authority(self.address.host(&cluster.namespace)));
        connection::require(&cluster, &user, fencepost_controller::permissions(&cluster.namespace, &authority)).await?;
        if self.open_reports {
            connection::require(&cluster, &user, fencepost_controller::report_permissions()).await?;
            tokio::spawn(fencepost_controller::publish_reports(cluster.clone()));
        }
        self.logging.start()?;

        let install = Install { namespace: cluster.namespace.clone(), controller: user };
        let settings =
            Settings { install, endpoint: self.address.endpoint(), authority, ca_overlap: self.rotation.ca_overlap };
        let mut registry = health::registry();
        let stop = shutdown::on_signal()?;
        let (work, readiness) = fencepost_controller::start(
            cluster.clone(),
            Registrar::new(cluster, settings),
            &mut registry,
            stop.clone().cancelled_owned(),
        );
        health::serve(health_listener, health::router(registry, stop.clone(), readiness))?;
        work.await;
        Ok(())
    }
}
