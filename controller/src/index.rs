//! Maps a changed ConfigMap, Secret or record to the Jobs and records that must be reconciled.
//!
//! It also caches the digests of sources between their watch events, so that a reconcile seldom reads them again.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use fencepost_protocol::{
    guard::{SourceId, SourceKind},
    job::{Reading, Wanted, record::spec::JobRecord},
};
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use kube::runtime::reflector::ObjectRef;
use tokio::sync::Notify;

use crate::stamped::StampedJob;

/// Something that a Job or a record depends on. The first field of each variant is the namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Dependency {
    /// The content of a ConfigMap or a Secret.
    Source(String, SourceId),
    /// The existence of the named record. Every Job of a task subscribes to it, which keeps the record from expiring.
    RecordExists(String, String),
    /// The spec and status of the named record. Only a Job that has not started, or that has the claim, subscribes to it.
    RecordContent(String, String),
}

impl Dependency {
    fn is_source_of_kind(&self, kind: SourceKind) -> bool {
        matches!(self, Self::Source(_, id) if id.kind == kind)
    }
}

/// An object to reconcile when one of its dependencies changes, by namespace and name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Dependent {
    Job(String, String),
    Record(String, String),
}

/// What a live read found of one source.
#[derive(Clone)]
pub(crate) struct Digest {
    pub(crate) reading: Reading,
    /// When the read began.
    pub(crate) read_at: u64,
}

#[derive(Default)]
struct Subscribers {
    dependents: HashSet<Arc<Dependent>>,
    /// When the dependency last changed, or got its first subscriber.
    changed_at: u64,
    /// The digests that live reads have found since `changed_at`, one for each set of keys.
    digests: HashMap<Wanted, Digest>,
}

struct Subscription {
    made_at: u64,
    dependencies: Vec<Arc<Dependency>>,
}

#[derive(Default)]
struct State {
    dependencies: HashMap<Arc<Dependency>, Subscribers>,
    /// What each dependent has subscribed to.
    subscriptions: HashMap<Arc<Dependent>, Subscription>,
    /// The kinds whose watches have listed. A digest of any other kind is not cached, because no event would invalidate
    /// it.
    watched: HashSet<SourceKind>,
    /// A logical clock, which orders reads, subscriptions and changes.
    clock: u64,
}

pub(crate) struct Index {
    state: Mutex<State>,
    jobs: UnboundedSender<ObjectRef<StampedJob>>,
    records: UnboundedSender<ObjectRef<JobRecord>>,
    /// Starts the watch on Secrets, once something depends on one.
    pub(crate) secrets_used: Notify,
}

/// The reconcile requests that the index sends to the two loops.
pub(crate) struct Wakeups {
    pub(crate) jobs: UnboundedReceiver<ObjectRef<StampedJob>>,
    pub(crate) records: UnboundedReceiver<ObjectRef<JobRecord>>,
}

impl Index {
    pub(crate) fn new() -> (Self, Wakeups) {
        let (jobs, job_wakeups) = unbounded();
        let (records, record_wakeups) = unbounded();
        (
            Self { state: Mutex::default(), jobs, records, secrets_used: Notify::new() },
            Wakeups { jobs: job_wakeups, records: record_wakeups },
        )
    }

    /// Locks the state and advances the clock, so that no two operations have the same time.
    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.clock += 1;
        state
    }

    pub(crate) fn now(&self) -> u64 {
        self.state().clock
    }

    /// Replaces what `dependent` depends on.
    pub(crate) fn subscribe(&self, dependent: Dependent, dependencies: impl IntoIterator<Item = Dependency>) {
        let mut state = self.state();
        let dependent = Arc::new(dependent);
        let State { dependencies: all, subscriptions, clock, .. } = &mut *state;
        // Many Jobs use the same source, so they share one copy of its name.
        let shared = |new| all.get_key_value(&new).map_or_else(|| Arc::new(new), |(known, _)| known.clone());
        let dependencies: HashSet<_> = dependencies.into_iter().map(shared).collect();
        for dependency in &dependencies {
            if dependency.is_source_of_kind(SourceKind::Secret) {
                self.secrets_used.notify_one();
            }
            let first = || Subscribers { changed_at: *clock, ..Subscribers::default() };
            all.entry(dependency.clone()).or_insert_with(first).dependents.insert(dependent.clone());
        }
        let previous = subscriptions.remove(&dependent).map(|it| it.dependencies).unwrap_or_default();
        for dropped in previous.iter().filter(|dependency| !dependencies.contains(*dependency)) {
            let Some(subscribers) = all.get_mut(dropped) else { continue };
            subscribers.dependents.remove(&dependent);
            if subscribers.dependents.is_empty() {
                all.remove(dropped);
                // With no Job left, the record may expire.
                if let Dependency::RecordExists(namespace, name) = &**dropped {
                    self.wake(&Dependent::Record(namespace.clone(), name.clone()));
                }
            }
        }
        if !dependencies.is_empty() {
            subscriptions
                .insert(dependent, Subscription { made_at: *clock, dependencies: Vec::from_iter(dependencies) });
        }
    }

    /// Unsubscribes the dependents of one kind that were missing from a list which began at `listed_at`.
    ///
    /// An object that was deleted while its watch was down gets no delete event, and would stay in the index for ever.
    pub(crate) fn remove_unlisted(&self, listed_at: u64, of_kind: impl Fn(&Dependent) -> bool) {
        let unlisted: Vec<_> = (self.state().subscriptions.iter())
            .filter(|(dependent, subscription)| subscription.made_at < listed_at && of_kind(dependent))
            .map(|(dependent, _)| Dependent::clone(dependent))
            .collect();
        for dependent in unlisted {
            self.subscribe(dependent, []);
        }
    }

    /// Gives a time by which the controller had every copy of `dependent` that its watch has delivered.
    pub(crate) fn seen_at(&self, dependent: &Dependent) -> u64 {
        let state = self.state();
        state.subscriptions.get(dependent).map_or(state.clock, |subscription| subscription.made_at)
    }

    pub(crate) fn dependents(&self, dependency: &Dependency) -> Vec<Arc<Dependent>> {
        let state = self.state();
        state.dependencies.get(dependency).into_iter().flat_map(|it| &it.dependents).cloned().collect()
    }

    pub(crate) fn has_subscribers(&self, dependency: &Dependency) -> bool {
        self.state().dependencies.contains_key(dependency)
    }

    /// Drops the cached digests of `dependency`, and wakes its dependents.
    pub(crate) fn notify_changed(&self, dependency: &Dependency) {
        let mut state = self.state();
        let now = state.clock;
        if let Some(subscribers) = state.dependencies.get_mut(dependency) {
            self.invalidate_and_wake(subscribers, now);
        }
    }

    /// Treats every source of `kind` as changed. The caller must report each later change, since caching now begins.
    pub(crate) fn notify_all_changed(&self, kind: SourceKind) {
        let mut state = self.state();
        state.watched.insert(kind);
        let now = state.clock;
        for (dependency, subscribers) in &mut state.dependencies {
            if dependency.is_source_of_kind(kind) {
                self.invalidate_and_wake(subscribers, now);
            }
        }
    }

    fn invalidate_and_wake(&self, subscribers: &mut Subscribers, now: u64) {
        subscribers.changed_at = now;
        subscribers.digests.clear();
        subscribers.dependents.iter().for_each(|dependent| self.wake(dependent));
    }

    pub(crate) fn wake_all(&self, of_kind: impl Fn(&Dependent) -> bool) {
        self.state()
            .subscriptions
            .keys()
            .filter(|dependent| of_kind(dependent))
            .for_each(|dependent| self.wake(dependent));
    }

    fn wake(&self, dependent: &Dependent) {
        // A send fails only at shutdown, when the receiving loop has been dropped.
        match dependent {
            Dependent::Job(namespace, name) => self.jobs.unbounded_send(ObjectRef::new(name).within(namespace)).ok(),
            Dependent::Record(namespace, name) => {
                self.records.unbounded_send(ObjectRef::new(name).within(namespace)).ok()
            }
        };
    }

    /// Caches what a live read found. A source that changed after `read_at` is left out: its digest may be stale, and
    /// the event that would invalidate it has already passed.
    pub(crate) fn cache_digest(&self, namespace: &str, wanted: &Wanted, digest: Digest) {
        let mut state = self.state();
        let watched = state.watched.contains(&wanted.id.kind);
        let subscribers = state.dependencies.get_mut(&Dependency::Source(namespace.to_owned(), wanted.id.clone()));
        if let Some(subscribers) = subscribers.filter(|it| watched && it.changed_at < digest.read_at) {
            subscribers.digests.insert(wanted.clone(), digest);
        }
    }

    /// Gives what a live read found, if the source has had no watch event since.
    pub(crate) fn digest(&self, namespace: &str, wanted: &Wanted) -> Option<Digest> {
        let state = self.state();
        let subscribers = state.dependencies.get(&Dependency::Source(namespace.to_owned(), wanted.id.clone()))?;
        subscribers.digests.get(wanted).cloned()
    }
}

#[cfg(test)]
mod tests {
    use fencepost_protocol::job::Source;

    use super::*;

    #[test]
    fn a_digest_is_not_cached_if_its_source_changed_during_the_read() {
        let (index, mut wakeups) = Index::new();
        let id = SourceId { kind: SourceKind::ConfigMap, name: "app".into() };
        let dependency = Dependency::Source("ns".into(), id.clone());
        let job = Dependent::Job("ns".into(), "job".into());
        let source =
            Source { id, keys: None, ignored_keys: [].into(), csi: false, digest: Some("a".into()), key_id: None };
        let wanted = Wanted::from(&source);
        let reading = Reading::from(vec![source]);
        index.notify_all_changed(SourceKind::ConfigMap);
        index.subscribe(job.clone(), [dependency.clone()]);

        let read_at = index.now();
        index.notify_changed(&dependency);
        index.cache_digest("ns", &wanted, Digest { reading: reading.clone(), read_at });
        assert!(index.digest("ns", &wanted).is_none());
        assert_eq!(wakeups.jobs.try_recv().unwrap().name, "job");

        index.cache_digest("ns", &wanted, Digest { reading: reading.clone(), read_at: index.now() });
        assert_eq!(index.digest("ns", &wanted).unwrap().reading, reading);
        index.subscribe(job, []);
        assert!(!index.has_subscribers(&dependency));
    }

    #[test]
    fn a_record_is_woken_when_its_last_job_is_missing_from_a_list() {
        let (index, mut wakeups) = Index::new();
        index
            .subscribe(Dependent::Job("ns".into(), "job".into()), [Dependency::RecordExists("ns".into(), "it".into())]);
        assert!(wakeups.records.try_recv().is_err());
        index.remove_unlisted(index.now(), |_| true);
        assert_eq!(wakeups.records.try_recv().unwrap().name, "it");
    }
}
