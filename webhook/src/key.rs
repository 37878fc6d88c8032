//! The installation's key as this replica has read it, and the check of a call's URL against it.

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwapOption;
use fencepost_cluster::Cluster;
use fencepost_protocol::{key::SigningKey, registration::UrlPath};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};

/// Calls with a wrong secret cause at most one read of the key in this time.
const READ_INTERVAL: Duration = Duration::from_secs(1);
/// How long such a call waits for the right key to turn up.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct Key {
    current: ArcSwapOption<SigningKey>,
    /// The key before it, and when that was found to be replaced.
    replaced: ArcSwapOption<(Arc<SigningKey>, Instant)>,
    is_in_doubt: Notify,
    was_read: Notify,
}

impl Key {
    /// `None` until [`Self::follow`] has found one.
    pub(crate) fn current(&self) -> Option<Arc<SigningKey>> {
        self.current.load_full()
    }

    /// Reads the key until there is one, and again whenever a call puts it in doubt. If its Secret goes, the key stays.
    pub(crate) async fn follow(&self, cluster: &Cluster) {
        loop {
            match cluster.signing_key().await {
                Ok(Some(key)) => self.set(key),
                Ok(None) => {}
                Err(error) => tracing::warn!(%error, "the hash key may be out of date"),
            }
            self.was_read.notify_waiters();
            sleep(READ_INTERVAL).await;
            if self.current.load().is_some() {
                self.is_in_doubt.notified().await;
            }
        }
    }

    /// Whether the controller has made this path. It may have done so with a key that this replica has yet to read.
    pub(crate) async fn has_signed(&self, path: &UrlPath<'_>) -> bool {
        let wait_for_key = async {
            loop {
                let was_read = self.was_read.notified();
                if self.is_known_to_have_signed(path) {
                    return;
                }
                self.is_in_doubt.notify_one();
                was_read.await;
            }
        };
        self.is_known_to_have_signed(path) || timeout(PATIENCE, wait_for_key).await.is_ok()
    }

    fn is_known_to_have_signed(&self, path: &UrlPath<'_>) -> bool {
        self.current.load().as_ref().is_some_and(|key| path.is_from(key))
            || self.replaced.load().as_deref().is_some_and(|(key, time)| {
                time.elapsed() < fencepost_protocol::Timings::get().url_grace && path.is_from(key)
            })
    }

    fn set(&self, key: SigningKey) {
        if self.current().as_deref() != Some(&key) {
            let old = self.current.swap(Some(Arc::new(key)));
            self.replaced.store(old.map(|old| Arc::new((old, Instant::now()))));
        }
    }
}
