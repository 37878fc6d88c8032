//! Runs one replica of the webhook, for `fencepost webhook` and `fencepost run`.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, anyhow, bail};
use fencepost_certs::{Origin, Serving};
use fencepost_cluster::Cluster;
use fencepost_webhook::{Server, tls_config};
use futures::{StreamExt, stream};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::{client_ca::ClientCa, health};

/// One replica of the webhook, ready to start.
pub(crate) struct Replica {
    pub(crate) cluster: Cluster,
    /// The controller's user name.
    pub(crate) controller: String,
    pub(crate) origin: Origin,
    /// The name by which the API server calls the webhook.
    pub(crate) host: String,
    pub(crate) client_ca: Option<ClientCa>,
    pub(crate) listener: TcpListener,
    /// How long to go on serving after the signal to stop.
    pub(crate) shutdown_delay: Duration,
}

impl Replica {
    /// Serves reviews until `stop` is cancelled, and returns once the requests in flight have their answers.
    pub(crate) async fn serve(
        self,
        mut registry: Registry,
        health_listener: TcpListener,
        stop: CancellationToken,
    ) -> Result<()> {
        let Self { cluster, controller, origin, host, client_ca, listener, shutdown_delay } = self;
        let serving = Arc::new(Serving::default());
        let tls = tls_config(serving.clone(), client_ca.as_ref().and_then(|file| file.pem.as_deref()))
            .map_err(|why| anyhow!("cannot use --client-ca-file: {why}"))?;
        let tls_updates = match client_ca {
            Some(file) => {
                let serving = serving.clone();
                file.changes(move |pem| tls_config(serving.clone(), Some(pem)))
            }
            None => stream::empty().boxed(),
        };
        let webhook = fencepost_webhook::Webhook::new(cluster.clone(), controller, serving.clone(), &mut registry);
        let probed = webhook.clone();
        let health = health::router(registry, stop.clone(), move || probed.readiness());
        health::serve(health_listener, health.clone())?;

        let serve = async {
            // Until there is a certificate, connections wait in the listener's queue.
            if stop.run_until_cancelled(serving.loaded()).await.is_some() {
                tracing::info!(address = %listener.local_addr()?, "serving reviews");
                let router = webhook.router().merge(health);
                let server = Server { listener, tls: Some(tls), router, shutdown_delay };
                tokio::spawn(server.serve(stop, tls_updates)).await?;
            }
            // An API server that is down may not keep the pod from ending.
            tokio::time::timeout(Duration::from_secs(5), webhook.flush()).await.ok();
            tracing::info!("drained");
            Ok(())
        };
        tokio::select! {
            drained = serve => drained,
            ((), ()) = async { tokio::join!(webhook.work(), serving.follow(&cluster, origin, &host)) } => bail!("the watches ended"),
        }
    }
}
