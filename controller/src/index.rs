//! Which Jobs and records to look at when something changes, and what was last seen of the sources that they use.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use fencepost_protocol::api::{JobRecord, Source, SourceId, SourceKind};
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use kube::runtime::reflector::ObjectRef;
use tokio::sync::Notify;

use crate::stamped::Stamped;

/// Something that Jobs or records depend on. Each starts with its namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Topic {
    Source(String, SourceId),
    /// That a record exists.
    Task(String, String),
    /// What a record says.
    Record(String, String),
}

/// A namespace and a name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Dependent {
    Job(String, String),
    Record(String, String),
}

#[derive(Default)]
struct Subscribers {
    dependents: HashSet<Arc<Dependent>>,
    /// The time of the last news, or of the first subscription.
    since: u64,
    /// What live reads have found since then.
    sightings: Vec<Source>,
}

#[derive(Default)]
struct State {
    topics: HashMap<Arc<Topic>, Subscribers>,
    /// With the time of each subscription.
    subscriptions: HashMap<Arc<Dependent>, (u64, Vec<Arc<Topic>>)>,
    /// The kinds whose watches have listed, so that news of them is sure to arrive.
    watched: HashSet<SourceKind>,
    clock: u64,
}

pub(crate) struct Index {
    state: Mutex<State>,
    jobs: UnboundedSender<ObjectRef<Stamped>>,
    records: UnboundedSender<ObjectRef<JobRecord>>,
    /// Notified when something depends on a Secret.
    pub(crate) secrets_used: Notify,
}

pub(crate) struct Wakeups {
    pub(crate) jobs: UnboundedReceiver<ObjectRef<Stamped>>,
    pub(crate) records: UnboundedReceiver<ObjectRef<JobRecord>>,
}

impl Index {
    pub(crate) fn new() -> (Self, Wakeups) {
        let ((jobs, job_wakeups), (records, record_wakeups)) = (unbounded(), unbounded());
        (
            Self { state: Mutex::default(), jobs, records, secrets_used: Notify::new() },
            Wakeups { jobs: job_wakeups, records: record_wakeups },
        )
    }

    /// Also advances the clock.
    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.clock += 1;
        state
    }

    pub(crate) fn now(&self) -> u64 {
        self.state().clock
    }

    /// Replaces what `dependent` depends on.
    pub(crate) fn subscribe(&self, dependent: Dependent, topics: impl IntoIterator<Item = Topic>) {
        let (mut state, dependent) = (self.state(), Arc::new(dependent));
        let State { topics: all, subscriptions, clock, .. } = &mut *state;
        let shared = |topic| all.get_key_value(&topic).map_or_else(|| Arc::new(topic), |(known, _)| known.clone());
        let topics: HashSet<_> = topics.into_iter().map(shared).collect();
        for topic in &topics {
            if matches!(&**topic, Topic::Source(_, id) if id.kind == SourceKind::Secret) {
                self.secrets_used.notify_one();
            }
            let fresh = || Subscribers { since: *clock, ..Subscribers::default() };
            all.entry(topic.clone()).or_insert_with(fresh).dependents.insert(dependent.clone());
        }
        for dropped in
            subscriptions.remove(&dependent).unwrap_or_default().1.iter().filter(|topic| !topics.contains(*topic))
        {
            if all.get_mut(dropped).is_some_and(|subscribers| {
                subscribers.dependents.remove(&dependent) && subscribers.dependents.is_empty()
            }) {
                all.remove(dropped);
            }
        }
        if !topics.is_empty() {
            subscriptions.insert(dependent, (*clock, topics.into_iter().collect()));
        }
    }

    /// After a fresh list that began at `listed`: forgets those of one kind that it did not hold.
    pub(crate) fn sweep(&self, listed: u64, of_kind: impl Fn(&Dependent) -> bool) {
        let missed = |(dependent, (at, _)): (&Arc<Dependent>, &(u64, _))| {
            (*at < listed && of_kind(dependent)).then(|| (**dependent).clone())
        };
        let missed: Vec<_> = self.state().subscriptions.iter().filter_map(missed).collect();
        for dependent in missed {
            self.subscribe(dependent, []);
        }
    }

    pub(crate) fn has_subscribers(&self, topic: &Topic) -> bool {
        self.state().topics.contains_key(topic)
    }

    pub(crate) fn announce(&self, topic: &Topic) {
        let mut state = self.state();
        let now = state.clock;
        state.topics.get_mut(topic).into_iter().for_each(|subscribers| self.tell(subscribers, now));
    }

    /// Any source of this kind may have changed, and from now on each change is announced.
    pub(crate) fn announce_all(&self, kind: SourceKind) {
        let mut state = self.state();
        state.watched.insert(kind);
        let now = state.clock;
        let of_kind =
            state.topics.iter_mut().filter(|(topic, _)| matches!(&***topic, Topic::Source(_, id) if id.kind == kind));
        of_kind.for_each(|(_, subscribers)| self.tell(subscribers, now));
    }

    fn tell(&self, subscribers: &mut Subscribers, now: u64) {
        subscribers.since = now;
        subscribers.sightings.clear();
        subscribers.dependents.iter().for_each(|dependent| self.wake(dependent));
    }

    pub(crate) fn wake_all(&self, of_kind: impl Fn(&Dependent) -> bool) {
        self.state()
            .subscriptions
            .keys()
            .filter(|dependent| of_kind(dependent))
            .for_each(|dependent| self.wake(dependent));
    }

    pub(crate) fn wake(&self, dependent: &Dependent) {
        // A send fails only once the loop has been dropped.
        match dependent {
            Dependent::Job(namespace, name) => drop(self.jobs.unbounded_send(ObjectRef::new(name).within(namespace))),
            Dependent::Record(namespace, name) => {
                drop(self.records.unbounded_send(ObjectRef::new(name).within(namespace)));
            }
        }
    }

    /// Notes what a live read that began at `began` found, except for sources of which there has been news since.
    pub(crate) fn sighted(&self, namespace: &str, sources: &[Source], began: u64) {
        let mut state = self.state();
        for source in sources {
            let watched = state.watched.contains(&source.id.kind);
            let subscribers = state.topics.get_mut(&Topic::Source(namespace.to_owned(), source.id.clone()));
            if let Some(subscribers) = subscribers.filter(|subscribers| watched && subscribers.since < began) {
                subscribers.sightings.retain(|seen| seen.keys != source.keys);
                subscribers.sightings.push(source.clone());
            }
        }
    }

    /// Whether each of `sources` has been read live with this digest, with no news of it since.
    pub(crate) fn still(&self, namespace: &str, sources: &[Source]) -> bool {
        let state = self.state();
        sources.iter().all(|source| {
            let subscribers = state.topics.get(&Topic::Source(namespace.to_owned(), source.id.clone()));
            subscribers.is_some_and(|subscribers| subscribers.sightings.contains(source))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sighting_does_not_outlive_news_that_came_during_its_read() {
        let (index, mut wakeups) = Index::new();
        let id = SourceId { kind: SourceKind::ConfigMap, name: "app".into() };
        let (topic, job) = (Topic::Source("ns".into(), id.clone()), Dependent::Job("ns".into(), "job".into()));
        let sources = [Source { id, keys: None, digest: Some("a".into()), key_id: None }];
        index.announce_all(SourceKind::ConfigMap);
        index.subscribe(job.clone(), [topic.clone()]);

        let began = index.now();
        index.announce(&topic);
        index.sighted("ns", &sources, began);
        assert!(!index.still("ns", &sources));
        assert_eq!(wakeups.jobs.try_recv().unwrap().name, "job");

        index.sighted("ns", &sources, index.now());
        assert!(index.still("ns", &sources));
        index.subscribe(job, []);
        assert!(!index.has_subscribers(&topic));
    }
}
