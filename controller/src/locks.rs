//! Lets workers take turns at a record or a source, so that they do not all make the same read or lose the same race.
//!
//! A lock only saves calls. Preconditions keep the writes safe, as they must between two controllers.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};

use crate::index::Dependency;

/// After this long a worker goes on without its locks, so that one call that hangs does not hold up the others.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Locks(Mutex<HashMap<Dependency, Weak<AsyncMutex<()>>>>);

impl Locks {
    /// Takes the locks in the set's order, so that no two workers wait for each other. Dropping the result frees them.
    pub(crate) async fn lock(&self, dependencies: BTreeSet<Dependency>) -> Vec<OwnedMutexGuard<()>> {
        let mut guards = Vec::new();
        let all = async {
            for dependency in dependencies {
                guards.push(self.mutex(dependency).lock_owned().await);
            }
        };
        tokio::time::timeout(LONGEST_WAIT, all).await.ok();
        guards
    }

    fn mutex(&self, dependency: Dependency) -> Arc<AsyncMutex<()>> {
        let mut in_use = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        in_use.retain(|_, mutex| mutex.strong_count() > 0);
        let known = in_use.entry(dependency).or_default();
        let mutex = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&mutex);
        mutex
    }
}
