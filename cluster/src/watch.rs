//! A watch that never ends.

use std::{fmt::Debug, future::ready, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::{Stream, StreamExt};
use kube::{
    Api, Resource,
    runtime::watcher::{self, Event},
};
use serde::de::DeserializeOwned;

/// Small pages keep the memory for a first list small.
const PAGE_SIZE: u32 = 200;
/// The pauses after failures. Jitter can double one, so a watch resumes at most 10 s after the API server is back.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(200))
    .with_max_delay(Duration::from_secs(5))
    .without_max_times()
    .with_jitter();

/// Configures a watch of one object. RBAC can limit such a watch by `resourceNames`.
pub fn named(name: &str) -> watcher::Config {
    watcher::Config::default().fields(&format!("metadata.name={name}"))
}

/// Watches `api`. A failure is logged and tried again, from a fresh list if need be.
pub fn watch<K>(api: Api<K>, config: watcher::Config) -> impl Stream<Item = Event<K>> + Send
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let url = api.resource_url().to_owned();
    let mut pauses = BACKOFF.build();
    let events = watcher::watcher(api, config.page_size(PAGE_SIZE)).then(move |event| {
        let mut pause = None;
        match &event {
            // `Init` precedes every attempt to list, so it is no sign of success. kube's `default_backoff` resets on it,
            // and would repeat a forbidden list about once a second for ever.
            Ok(Event::Init) => {}
            Ok(_) => pauses = BACKOFF.build(),
            Err(error) => {
                tracing::warn!(url, %error, "watch failed");
                pause = pauses.next();
            }
        }
        async move {
            if let Some(pause) = pause {
                tokio::time::sleep(pause).await;
            }
            event.ok()
        }
    });
    events.filter_map(ready)
}
