//! Fetches the facts that a decision needs. One read of a source serves every Job and record that it may serve.

use std::{collections::HashSet, slice, sync::Arc};

use fencepost_cluster::Result;
use fencepost_protocol::job::{
    Facts, Job, Need, Reading, Source, Wanted,
    record::{Record, spec::JobRecord},
};
use kube::runtime::reflector::ObjectRef;

use crate::{
    Context,
    index::{Dependency, Dependent, Digest},
};

impl Context {
    /// Fetches the fact that `need` asks for: from the index's cache if the need allows that, and otherwise live.
    ///
    /// `seen_at` is a time by which the controller had the copy of the Job or record that it is deciding on.
    pub(crate) async fn fetch(&self, namespace: &str, need: Need, seen_at: u64, facts: &mut Facts) -> Result<()> {
        match need {
            Need::Config(wanted) => {
                facts.config = Some(self.read_and_cache(namespace, &wanted).await?.into_iter().collect());
            }
            Need::ConfigOfPlan(sources) => {
                facts.config = Some(self.read_unless_cached(namespace, &sources, seen_at).await?);
            }
            other if self.recall(namespace, &other, facts) => {}
            other => {
                self.cluster.read_for_job(namespace, other, facts).await?;
            }
        }
        Ok(())
    }

    /// Answers a need for which the watches' caches will always do. Returns false for any other.
    pub(crate) fn recall(&self, namespace: &str, need: &Need, facts: &mut Facts) -> bool {
        match need {
            Need::OpenJobs(record) => facts.open_jobs = Some(self.open_jobs(namespace, record)),
            Need::OrphanedRecords(name) => {
                let is_orphan =
                    |it: &JobRecord| it.metadata.namespace.as_deref() == Some(namespace) && it.is_orphan_of(name);
                let orphans = self.records.store.state_filter(is_orphan);
                facts.orphaned_records = Some(orphans.iter().map(|record| Record::from(&**record)).collect());
            }
            Need::FieldKey => {
                facts.field_key = self.hash_key.for_fields(namespace).map(Some);
                return facts.field_key.is_some();
            }
            _ => return false,
        }
        true
    }

    fn open_jobs(&self, namespace: &str, record: &str) -> Vec<Arc<Job>> {
        let dependents = self.index.dependents(&Dependency::RecordExists(namespace.to_owned(), record.to_owned()));
        let jobs = dependents.iter().filter_map(|dependent| match &**dependent {
            Dependent::Job(_, name) => self.jobs.store.get(&ObjectRef::new(name).within(namespace))?.job.clone(),
            Dependent::Record(..) => None,
        });
        jobs.filter(|job| job.stamp.outcome.is_none()).collect()
    }

    /// Reads those of a plan's sources for which the cache will not do.
    ///
    /// A digest that differs from the plan's shows a change only if it was read after `seen_at`. An earlier one may be
    /// older than the plan, since the source's watch can lag, and it would supersede a Job that has the newest config.
    async fn read_unless_cached(&self, namespace: &str, sources: &[Source], seen_at: u64) -> Result<Reading> {
        let cached = |source: &Source| {
            let Digest { reading, read_at } = self.index.digest(namespace, &source.into())?;
            (read_at > seen_at || reading.sources == slice::from_ref(source)).then_some(reading)
        };
        // An edit wakes all the source's dependents at once. The first reads it, and the others find it in the cache.
        let uncached = sources.iter().filter(|source| cached(source).is_none());
        let uncached = uncached.map(|source| Dependency::Source(namespace.to_owned(), source.id.clone())).collect();
        let _locks = self.locks.lock(uncached).await;

        let known: Vec<_> = sources.iter().map(cached).collect();
        let unknown = sources.iter().zip(&known).filter(|(_, known)| known.is_none());
        let mut wanted: Vec<_> = unknown.map(|(source, _)| Wanted::from(source)).collect();
        let for_others: Vec<_> = wanted.iter().flat_map(|own| self.also_wanted(namespace, own)).collect();
        wanted.extend(for_others);
        let mut read = self.read_and_cache(namespace, &wanted).await?.into_iter();
        Ok(known.into_iter().filter_map(|known| known.or_else(|| read.next())).collect())
    }

    /// Lists the other sets of keys that a source's dependents see of it, and that have no digest in the cache.
    fn also_wanted(&self, namespace: &str, own: &Wanted) -> HashSet<Wanted> {
        let in_plan = |sources: &[Source]| sources.iter().find(|source| source.id == own.id).map(Wanted::from);
        let wanted_by = |dependent: &Dependent| match dependent {
            Dependent::Job(_, name) => {
                in_plan(&self.jobs.get(&ObjectRef::new(name).within(namespace))?.job.as_ref()?.stamp.plan.sources)
            }
            Dependent::Record(_, name) => {
                in_plan(&self.records.get(&ObjectRef::new(name).within(namespace))?.status.as_ref()?.plan.sources)
            }
        };
        let dependents = self.index.dependents(&Dependency::Source(namespace.to_owned(), own.id.clone()));
        let all = dependents.iter().filter_map(|dependent| wanted_by(dependent));
        all.filter(|other| other != own && self.index.digest(namespace, other).is_none()).collect()
    }

    /// Reads live, and gives a reading for each of `wanted`.
    async fn read_and_cache(&self, namespace: &str, wanted: &[Wanted]) -> Result<Vec<Reading>> {
        let read_at = self.index.now();
        let readings = self.cluster.read_each(namespace, wanted).await?;
        for (wanted, reading) in wanted.iter().zip(&readings) {
            self.index.cache_digest(namespace, wanted, Digest { reading: reading.clone(), read_at });
        }
        Ok(readings)
    }
}
