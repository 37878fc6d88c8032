//! Fetches the facts that `protocol` asks for.

use std::collections::BTreeMap;

use fencepost_protocol::{
    User,
    job::{
        self, HelmQuery, HelmRevision, Job, Standing, Wanted,
        record::{Record, spec::JobRecord},
    },
    status,
};
use futures::future::try_join_all;
use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{Namespace, Secret},
};
use kube::api::ListParams;

use crate::{Cluster, Doing, Result};

impl Cluster {
    /// Reads live the fact that a decision about a Job in `namespace` needs, and stores it in `facts`.
    pub async fn read_for_job(&self, namespace: &str, need: job::Need, facts: &mut job::Facts) -> Result<()> {
        match need {
            job::Need::Record(name) => {
                facts.record = Some(self.record(namespace, &name).await?.as_ref().map(Record::from));
            }
            job::Need::Config(wanted) => facts.config = Some(self.read_config(namespace, &wanted).await?),
            job::Need::ConfigOfPlan(sources) => {
                let wanted: Vec<_> = sources.iter().map(Wanted::from).collect();
                facts.config = Some(self.read_config(namespace, &wanted).await?);
            }
            job::Need::Pods(selector) => facts.pods = Some(self.count_pods(namespace, &selector).await?),
            job::Need::RunningPod(selector) => {
                facts.has_running_pod = Some(self.has_running_pod(namespace, &selector).await?);
            }
            job::Need::Standing(wanted) => {
                let job = self.job_named(namespace, &wanted.job_name).await?;
                let job = job.filter(|job| job["metadata"]["uid"] == wanted.job_uid);
                facts.standings.insert(wanted.job_uid, Standing::of_object(job.as_ref()));
            }
            job::Need::HelmRevisions(query) => {
                let revisions = self.helm_revisions(&query).await?;
                facts.helm_revisions.insert(query, revisions);
            }
            job::Need::FieldKey => facts.field_key = Some(self.hash_key().await?.map(|key| key.for_fields(namespace))),
            // They can only make a Job wait, which the controller decides, from its cache.
            job::Need::OrphanedRecords(_) => facts.orphaned_records = Some(Vec::new()),
            job::Need::OpenJobs(_) => facts.open_jobs = Some(Vec::new()),
        }
        Ok(())
    }

    /// Lists only the metadata of Helm's Secrets. Access to Secrets is opt-in, and without it no release is seen.
    async fn helm_revisions(&self, query: &HelmQuery) -> Result<Vec<HelmRevision>> {
        let api = query.namespace.as_ref().map_or_else(|| self.all::<Secret>(), |namespace| self.api(namespace));
        match api.list_metadata(&ListParams::default().labels(&query.selector)).await.doing("list Helm's releases") {
            Err(error) if error.has_code(403) => Ok(Vec::new()),
            listed => Ok(listed?.iter().map(|secret| HelmRevision::from(&secret.metadata)).collect()),
        }
    }

    /// Reads live, and concurrently, the facts that a verdict on a status write by `writer` needs.
    pub async fn read_for_status(
        &self,
        writer: &User,
        needs: Vec<status::Need>,
        facts: &mut status::Facts,
    ) -> Result<()> {
        let fetched = try_join_all(needs.into_iter().map(|need| async move {
            let mut facts = status::Facts::default();
            match need {
                status::Need::Read(read) => {
                    let seen = self.check_read(writer, &read).await?;
                    facts.reads.insert(read, seen);
                }
                status::Need::Job(query) => {
                    let objection = self.objection_to_newest_job(&query).await?;
                    facts.jobs.insert(query, objection);
                }
                status::Need::Lease(name) => {
                    let lease = self.api::<Lease>(&name.namespace).get_opt(&name.name).await;
                    let lease = lease.doing(format_args!("read Lease {}/{}", name.namespace, name.name))?;
                    facts.holders.insert(name, lease.and_then(|lease| lease.spec?.holder_identity));
                }
            }
            Ok(facts)
        }));
        for fetched in fetched.await? {
            facts.reads.extend(fetched.reads);
            facts.holders.extend(fetched.holders);
            facts.jobs.extend(fetched.jobs);
        }
        Ok(())
    }

    /// Reads the Job with this name and UID. Returns `None` unless it exists and is stamped.
    pub async fn job(&self, namespace: &str, name: &str, uid: &str) -> Result<Option<Job>> {
        Ok(self.job_named(namespace, name).await?.as_ref().and_then(Job::read).filter(|job| job.uid == uid))
    }

    /// Reads a Job as JSON, so that fields newer than this program survive. Returns `None` if it does not exist.
    pub async fn job_named(&self, namespace: &str, name: &str) -> Result<Option<serde_json::Value>> {
        let api = self.jobs(namespace);
        let job = api.get_opt(name).await.doing(format_args!("read Job {namespace}/{name}"))?;
        Ok(job.map(|job| serde_json::json!(job)))
    }

    /// Reads a JobRecord. Returns `None` if it does not exist.
    pub async fn record(&self, namespace: &str, name: &str) -> Result<Option<JobRecord>> {
        self.api(namespace).get_opt(name).await.doing(format_args!("read JobRecord {namespace}/{name}"))
    }

    /// Reads a namespace's labels. The map is empty if the namespace does not exist.
    pub async fn namespace_labels(&self, name: &str) -> Result<BTreeMap<String, String>> {
        let namespace =
            self.all::<Namespace>().get_metadata_opt(name).await.doing(format_args!("read namespace {name}"))?;
        Ok(namespace.and_then(|namespace| namespace.metadata.labels).unwrap_or_default())
    }
}
