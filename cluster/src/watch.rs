//! A watch that never ends.

use std::{fmt::Debug, future::ready, time::Duration};

use futures::{Stream, StreamExt};
use kube::{
    Api, Resource,
    runtime::watcher::{self, Event},
};
use serde::de::DeserializeOwned;

/// Small pages keep the memory for a first list small.
const PAGE_SIZE: u32 = 200;
const RETRY: Duration = Duration::from_secs(1);

/// Watches one object. RBAC can limit such a watch by `resourceNames`.
pub fn named(name: &str) -> watcher::Config {
    watcher::Config::default().fields(&format!("metadata.name={name}"))
}

/// Watches `api`. A failure is logged and tried again, from a fresh list if need be.
pub fn watch<K>(api: Api<K>, config: watcher::Config) -> impl Stream<Item = Event<K>> + Send
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let url = api.resource_url().to_owned();
    let mut failures = 0_u32;
    let events = watcher::watcher(api, config.page_size(PAGE_SIZE)).then(move |event| {
        match &event {
            Ok(Event::Init) => {}
            Ok(_) => failures = 0,
            Err(error) => {
                failures += 1;
                tracing::warn!(url, %error, "watch failed");
            }
        }
        let pause = event.is_err().then(|| RETRY * (failures - 1).min(10) + RETRY / 5);
        async move {
            if let Some(pause) = pause {
                tokio::time::sleep(pause).await;
            }
            event.ok()
        }
    });
    events.filter_map(ready)
}
