//! `/healthz`, `/readyz` and `/metrics`.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use fencepost_webhook::Server;
use prometheus_client::{encoding::text::encode, registry::Registry};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub(crate) fn registry() -> Registry {
    Registry::with_prefix("fencepost")
}

/// Builds the three routes. `/readyz` fails with the cause that `readiness` gives, and always once `stop` is cancelled.
pub(crate) fn router(
    registry: Registry,
    stop: CancellationToken,
    readiness: impl Fn() -> Result<(), &'static str> + Clone + Send + Sync + 'static,
) -> Router {
    let registry = Arc::new(registry);
    let ready = async move || match if stop.is_cancelled() { Err("draining") } else { readiness() } {
        Ok(()) => (StatusCode::OK, "ok"),
        Err(why) => (StatusCode::SERVICE_UNAVAILABLE, why),
    };
    let metrics = async move || {
        let mut text = String::new();
        encode(&mut text, &registry).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
        Ok::<_, StatusCode>(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
    };
    Router::new().route("/healthz", get("ok")).route("/readyz", get(ready)).route("/metrics", get(metrics))
}

/// Serves `router` in plain HTTP, until the process ends.
pub(crate) fn serve(listener: TcpListener, router: Router) -> Result<()> {
    tracing::info!(address = %listener.local_addr()?, "serving health and metrics");
    tokio::spawn(
        Server { listener, tls: None, router, shutdown_delay: Duration::ZERO }
            .serve(CancellationToken::new(), futures::stream::empty()),
    );
    Ok(())
}
