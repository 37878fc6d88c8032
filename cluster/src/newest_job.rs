//! The reads and the delete of an `afterJob` rule.

use fencepost_protocol::job::{
    newest::{Facts, JobQuery, Need, Objection, StaleJob},
    record::spec::JobRecord,
};
use k8s_openapi::api::batch::v1::Job;
use kube::api::{Api, ApiResource, DeleteParams, DynamicObject, ListParams, Preconditions};

use crate::{Cluster, Doing, Result, decide, list};

impl Cluster {
    /// Judges the newest of the Jobs by the live config.
    pub(crate) async fn objection_to_newest_job(&self, query: &JobQuery) -> Result<Option<Objection>> {
        let namespace = &query.namespace;
        let fetch = |need, mut facts: Facts| async move {
            match need {
                Need::Jobs => {
                    let params = ListParams::default().labels(&query.selector());
                    let jobs =
                        list::filter_map(&self.jobs(namespace), params, |job| query.job(&serde_json::json!(job))).await;
                    facts.jobs = Some(jobs.doing(format_args!("list the Jobs in {namespace}"))?);
                }
                Need::Records => {
                    let keep = |record: JobRecord| query.has_record(&record).then_some(record);
                    let records = list::filter_map(&self.api(namespace), ListParams::default(), keep).await;
                    facts.records = Some(records.doing(format_args!("list the JobRecords in {namespace}"))?);
                }
                Need::Config(wanted) => {
                    let reading = self.read_config(namespace, &wanted).await?;
                    facts.configs.push((wanted, reading));
                }
            }
            Ok(facts)
        };
        decide(|facts| query.objection(facts), fetch).await
    }

    /// The typed Job would drop the fields of later releases, and its decoder would add half a megabyte to the image.
    pub(crate) fn jobs(&self, namespace: &str) -> Api<DynamicObject> {
        self.dynamic(&ApiResource::erase::<Job>(&()), Some(namespace))
    }

    /// Deletes the Job, unless it is gone or has been replaced.
    pub async fn delete_stale_job(&self, StaleJob { namespace, name, uid }: &StaleJob) -> Result<()> {
        let params =
            DeleteParams::background().preconditions(Preconditions { uid: Some(uid.clone()), resource_version: None });
        let deleted = self.jobs(namespace).delete(name, &params).await;
        match deleted.doing(format_args!("delete Job {namespace}/{name}")) {
            Err(error) if !error.has_code(404) && !error.has_code(409) => Err(error),
            _ => Ok(()),
        }
    }
}
