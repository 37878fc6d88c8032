//! The client, with timeouts so that no call hangs for ever.

use std::time::Duration;

use kube::{Client, Config, client::ClientBuilder};
use tower::timeout::TimeoutLayer;

/// A connection that is silent for this long has died. The limit is just above the length of a watch.
const READ_TIMEOUT: Duration = Duration::from_secs(310);

/// Builds a client for `config`. It does not connect yet.
pub fn client(mut config: Config) -> kube::Result<Client> {
    config.read_timeout = Some(READ_TIMEOUT);
    Ok(ClientBuilder::try_from(config)?
        .with_layer(&TimeoutLayer::new(fencepost_protocol::Timings::get().response_timeout))
        .build())
}
