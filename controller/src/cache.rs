//! A watch's cache that also shows the controller's own writes, as client-go's `MutationCache` does.
//!
//! Without them, a reconcile that runs before the watch has delivered the last write makes it again, and gets a 409.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use kube::{
    Resource,
    runtime::reflector::{ObjectRef, Store},
};

/// An object that the watch has not delivered after this long has been deleted, and is forgotten.
const LONGEST_LAG: Duration = Duration::from_mins(1);

pub(crate) struct Cache<K: Resource<DynamicType = ()> + 'static> {
    /// What the watch has delivered.
    pub(crate) store: Store<K>,
    /// What the API server has answered, and the watch may not have delivered yet.
    answers: Mutex<HashMap<ObjectRef<K>, AnsweredObject<K>>>,
}

struct AnsweredObject<K> {
    object: Arc<K>,
    at: Instant,
}

impl<K: Resource<DynamicType = ()> + Clone> Cache<K> {
    pub(crate) fn new(store: Store<K>) -> Self {
        Self { store, answers: Mutex::default() }
    }

    fn answers(&self) -> MutexGuard<'_, HashMap<ObjectRef<K>, AnsweredObject<K>>> {
        self.answers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the newest copy of an object. Only the watch says which objects exist.
    pub(crate) fn get(&self, key: &ObjectRef<K>) -> Option<Arc<K>> {
        let watched = self.store.get(key)?;
        Some(self.newer_than(&watched).unwrap_or(watched))
    }

    /// Gives the newest copy of this very object, unless that is `copy`.
    pub(crate) fn newer_than(&self, copy: &K) -> Option<Arc<K>> {
        let key = ObjectRef::from_obj(copy);
        let answered = self.answers().get(&key).map(|answer| answer.object.clone());
        let copies = answered.into_iter().chain(self.store.get(&key));
        copies.filter(|other| is_newer(&**other, copy)).max_by_key(|other| version(&**other))
    }

    /// Keeps what the API server has answered to a write or a read, until the watch has caught up with it.
    pub(crate) fn remember(&self, object: Arc<K>) {
        let key = ObjectRef::from_obj(&*object);
        let mut answers = self.answers();
        if answers.get(&key).is_none_or(|known| !is_newer(&*known.object, &*object)) {
            answers.insert(key, AnsweredObject { object, at: Instant::now() });
        }
        answers.retain(|key, answer| match self.store.get(key) {
            Some(watched) => is_newer(&*answer.object, &*watched),
            None => answer.at.elapsed() < LONGEST_LAG,
        });
    }

    /// Forgets every answer. Call it after each list, since a restore of etcd takes resourceVersions back.
    pub(crate) fn forget_answers(&self) {
        self.answers().clear();
    }
}

/// Whether `copy` is known to be a later version of the same object as `other`.
fn is_newer<K: Resource>(copy: &K, other: &K) -> bool {
    copy.meta().uid == other.meta().uid && version(copy).zip(version(other)).is_some_and(|(own, other)| own > other)
}

fn version<K: Resource>(object: &K) -> Option<u64> {
    object.meta().resource_version.as_ref()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use kube::runtime::{reflector, watcher::Event};
    use serde_json::{from_value, json};

    use super::*;

    fn copy(uid: &str, version: u64) -> ConfigMap {
        from_value(json!({"metadata": {"name": "it", "uid": uid, "resourceVersion": version.to_string()}})).unwrap()
    }

    #[test]
    fn an_answer_shows_only_while_the_watch_has_an_older_copy_of_the_same_object() {
        for (event, expected) in [
            (Event::Apply(copy("a", 9)), Some(copy("a", 10))),
            (Event::Apply(copy("a", 11)), Some(copy("a", 11))),
            (Event::Apply(copy("b", 9)), Some(copy("b", 9))),
            (Event::Delete(copy("a", 11)), None),
        ] {
            let (store, mut writer) = reflector::store();
            let cache = Cache::new(store);
            cache.remember(copy("a", 10).into());
            cache.remember(copy("a", 8).into());
            writer.apply_watcher_event(&event);
            assert_eq!(cache.get(&ObjectRef::new("it")).as_deref(), expected.as_ref());
        }
    }
}
