//! Takes the steps that [`settle::next`] names, each with the resourceVersion of what it writes.

use std::{mem, sync::Arc, time::Duration};

use fencepost_cluster::{Doing, Error, Result, events::Notice};
use fencepost_protocol::{
    api::{JobRecord, JobRecordSpec, JobRecordStatus, Outcome},
    job::{
        Edit, Facts, Job, Need, Presence, Record, pin,
        settle::{self, Propagation, Step},
    },
};
use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::OwnerReference, jiff::Timestamp};
use kube::{
    Resource, ResourceExt,
    api::{DeleteParams, Patch, Preconditions},
    runtime::{controller::Action, reflector::ObjectRef},
};
use serde_json::Value;

use crate::{Context, RETRY, patch_params, post_params, records, stamped::Stamped};

/// A Job that keeps losing races lets others have a turn.
const MAX_WRITES: usize = 16;

/// Steps until the Job is at rest.
pub(super) async fn settle(context: &Context, stamped: Stamped) -> Result<Action> {
    context.records.wait_until_ready().await.ok();
    let namespace = stamped.namespace().unwrap_or_default();
    let cached =
        stamped.job.as_ref().and_then(|job| context.records.get(&ObjectRef::new(&job.stamp.record).within(&namespace)));
    let mut work = Work { context, namespace, stamped, record: cached, facts: Facts::default() };
    for _ in 0..MAX_WRITES {
        if let Some(action) = work.step().await? {
            return Ok(action);
        }
    }
    Ok(Action::requeue(RETRY / 10))
}

struct Work<'a> {
    context: &'a Context,
    namespace: String,
    stamped: Stamped,
    record: Option<Arc<JobRecord>>,
    facts: Facts,
}

impl Work<'_> {
    /// Takes one step. Returns what to wait for if no other should follow now.
    async fn step(&mut self) -> Result<Option<Action>> {
        let Some(job) = self.stamped.job.clone() else {
            // A stamp that cannot be read can never be recorded, and no deletion may hang.
            return if self.stamped.awaits_finalizer {
                self.patch(Edit::drop_finalizer(), false).await
            } else {
                Ok(Some(Action::await_change()))
            };
        };
        let step = self.decide(&job).await?;
        self.facts = Facts { pinned: self.facts.pinned, homeless: self.facts.homeless, ..Facts::default() };
        match step {
            Step::Rest => return Ok(Some(Action::await_change())),
            Step::Poll => return Ok(Some(Action::requeue(poll_interval(&job)))),
            Step::CreateRecord => self.create_record(&job).await?,
            Step::WriteRecord(status) => self.write_record(&job, *status).await?,
            Step::Pin => return self.pin(&job).await,
            Step::Edit(edit) => return self.edit(&job, &edit).await,
            Step::Delete(propagation) => return self.delete(&job, propagation).await,
        }
        Ok(None)
    }

    async fn decide(&mut self, job: &Job) -> Result<Step> {
        loop {
            match settle::next(job, &self.facts, Timestamp::now()) {
                Ok(step) => return Ok(step),
                Err(Need::Record(_)) => {
                    // For a live Job, creating the record finds out just as well whether the cache is merely late.
                    if self.record.is_none() && job.presence != Presence::Live {
                        self.reread_record(job).await?;
                    }
                    self.facts.record = Some(self.record.as_deref().map(Record::from));
                }
                Err(need) => match (self.context.learn(&self.namespace, need.clone(), &mut self.facts).await, need) {
                    // Access to Secrets can be taken away again, and no deletion may hang for that.
                    (Err(error), Need::ConfigUnlessStill(stamped))
                        if error.has_code(403) && job.presence != Presence::Live =>
                    {
                        self.facts.config = Some(stamped.into());
                    }
                    (learned, _) => learned?,
                },
            }
        }
    }

    async fn reread_record(&mut self, job: &Job) -> Result<()> {
        self.record = self.context.cluster.record(&self.namespace, &job.stamp.record).await?.map(Arc::new);
        Ok(())
    }

    async fn create_record(&mut self, job: &Job) -> Result<()> {
        let mut record = JobRecord::new(&job.stamp.record, JobRecordSpec::default());
        record.owner_references_mut().extend(job.owner.clone().map(|owner| OwnerReference {
            api_version: owner.api_version,
            kind: owner.kind,
            name: owner.name,
            uid: owner.uid,
            ..OwnerReference::default()
        }));
        match self.context.cluster.api(&self.namespace).create(&post_params(), &record).await.doing("create the record")
        {
            Ok(created) => self.record = Some(Arc::new(created)),
            Err(error) if error.has_code(409) => self.reread_record(job).await?,
            Err(error) if namespace_is_going(&error) => self.facts.homeless = true,
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn write_record(&mut self, job: &Job, status: JobRecordStatus) -> Result<()> {
        let Some(record) = mem::take(&mut self.record) else { return Ok(()) };
        let before = record.status.as_ref().and_then(|status| status.history.last());
        let concluded = status.history.last().filter(|run| Some(*run) != before).cloned();
        match records::write(self.context, &record, status).await {
            Ok(written) => self.record = Some(Arc::new(written)),
            Err(error) if error.has_code(409) => return self.reread_record(job).await,
            Err(error) if error.has_code(404) => {
                // The garbage collector has taken it, so its owner is gone.
                self.facts.homeless = job.owner.is_some() && job.presence != Presence::Live;
                return Ok(());
            }
            Err(error) => return Err(error),
        }
        if let Some(run) = concluded {
            let outcome = run.outcome.to_string();
            tracing::info!(
                namespace = self.namespace,
                job = run.job.job_name,
                record = job.stamp.record,
                outcome,
                plan = run.plan_hash,
                "recorded"
            );
            self.context.metrics.concluded(&job.stamp.guard, run.outcome);
        }
        Ok(())
    }

    async fn pin(&mut self, job: &Job) -> Result<Option<Action>> {
        let api = self.context.cluster.api::<ConfigMap>(&self.namespace);
        for source in pin::sources(job) {
            let live = self.context.cluster.content(&self.namespace, &source.id).await?;
            // If the source has changed, the next step stamps the Job again.
            let Some(copy) = live.and_then(|live| pin::copy(job, source, live)) else { return Ok(None) };
            let stored = match api.create(&post_params(), &copy).await.doing(format!("pin {}", source.id)) {
                Err(error) if error.has_code(409) => {
                    api.get(&copy.name_any()).await.doing("read a pinned ConfigMap")?
                }
                created => created?,
            };
            if !pin::verify(source, stored) {
                let name = copy.name_any();
                tracing::warn!(
                    namespace = self.namespace,
                    job = job.name,
                    "ConfigMap {name} is not the immutable copy that it should be: delete it"
                );
                return Ok(Some(Action::requeue(poll_interval(job))));
            }
        }
        self.facts.pinned = true;
        Ok(None)
    }

    async fn edit(&mut self, job: &Job, edit: &Edit) -> Result<Option<Action>> {
        self.facts.pinned = false;
        let patch = edit.patch(job, Timestamp::now());
        let wait = match (self.patch(patch.clone(), edit.is_status()).await, Edit::fallback(patch)) {
            (Err(error), Some(fallback)) if error.has_code(422) => self.patch(fallback, edit.is_status()).await?,
            (patched, _) => patched?,
        };
        if let Some((outcome, message)) = edit.announcement(job).filter(|_| wait.is_none()) {
            let warning = !matches!(outcome, Outcome::Succeeded | Outcome::Skipped);
            let about = self.stamped.object_ref(&());
            self.context.cluster.publish(Notice { about, warning, reason: outcome.to_string(), message }).await;
        }
        Ok(wait)
    }

    /// Returns what to wait for if the patch did not land.
    async fn patch(&mut self, mut patch: Value, on_status: bool) -> Result<Option<Action>> {
        let (api, name) = (self.context.cluster.api::<Stamped>(&self.namespace), self.stamped.name_any());
        patch["metadata"]["resourceVersion"] = self.stamped.resource_version().into();
        let (params, patch) = (patch_params(), Patch::Strategic(patch));
        let patched = if on_status {
            api.patch_status(&name, &params, &patch).await
        } else {
            api.patch(&name, &params, &patch).await
        };
        match patched.doing("update the Job") {
            // The Job went with its last finalizer, or the webhook undid the patch because it knows a newer record.
            Ok(same) if same.resource_version() == self.stamped.resource_version() => Ok(Some(Action::requeue(RETRY))),
            Ok(patched) => {
                self.stamped = patched;
                Ok(None)
            }
            Err(error) => overtaken(error),
        }
    }

    async fn delete(&mut self, job: &Job, propagation: Propagation) -> Result<Option<Action>> {
        let params = if propagation == Propagation::Foreground {
            DeleteParams::foreground()
        } else {
            DeleteParams::background()
        };
        let params = params.preconditions(Preconditions {
            resource_version: self.stamped.resource_version(),
            uid: self.stamped.uid(),
        });
        match self
            .context
            .cluster
            .api::<Stamped>(&self.namespace)
            .delete(&job.name, &params)
            .await
            .doing("delete the Job")
        {
            Ok(_) => tracing::info!(namespace = self.namespace, job = job.name, "deleted a superseded Job"),
            Err(error) => return overtaken(error),
        }
        Ok(Some(Action::await_change()))
    }
}

/// A Job that has changed or gone is on its way through the watch.
fn overtaken(error: Error) -> Result<Option<Action>> {
    if error.has_code(409) || error.has_code(404) { Ok(Some(Action::await_change())) } else { Err(error) }
}

fn namespace_is_going(error: &Error) -> bool {
    let details = error.status().and_then(|status| status.details.as_ref());
    details.is_some_and(|details| {
        details.kind == "namespaces" || details.causes.iter().any(|cause| cause.reason == "NamespaceTerminating")
    })
}

/// A tenth of the Job's age, within bounds: a short Job is settled promptly, and a long one costs few calls.
fn poll_interval(job: &Job) -> Duration {
    (Timestamp::now().duration_since(job.stamp.stamped_at).unsigned_abs() / 10).clamp(RETRY / 2, RETRY * 15)
}
