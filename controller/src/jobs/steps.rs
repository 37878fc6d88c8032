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
use tracing::Instrument;

use crate::{
    Context, RETRY,
    metrics::{Loop, LostWrite},
    patch_params, post_params, records,
    stamped::StampedJob,
};

/// After this many steps a Job is requeued, so that one which keeps losing races does not starve the others.
const MAX_WRITES: usize = 16;

/// Takes steps until the Job needs no further write, or has to wait.
pub(super) async fn reconcile(context: &Context, stamped: StampedJob) -> Result<Action> {
    let span = tracing::info_span!(
        "reconcile_job",
        namespace = stamped.namespace(),
        job = stamped.name_any(),
        uid = stamped.uid()
    );
    take_steps(context, stamped).instrument(span).await
}

async fn take_steps(context: &Context, stamped: StampedJob) -> Result<Action> {
    context.records.wait_until_ready().await.ok();
    let namespace = stamped.namespace().unwrap_or_default();
    let cached =
        stamped.job.as_ref().and_then(|job| context.records.get(&ObjectRef::new(&job.stamp.record).within(&namespace)));
    let mut reconciler = Reconciler { context, namespace, stamped, record: cached, facts: Facts::default() };
    for _ in 0..MAX_WRITES {
        if let Some(action) = reconciler.step().await? {
            return Ok(action);
        }
    }
    Ok(Action::requeue(RETRY / 10))
}

/// The state of one reconcile. Each write replaces `stamped` or `record` with what the API server stored.
struct Reconciler<'a> {
    context: &'a Context,
    namespace: String,
    stamped: StampedJob,
    record: Option<Arc<JobRecord>>,
    facts: Facts,
}

impl Reconciler<'_> {
    /// Takes one step. Returns `None` if the next step should follow at once, and otherwise what to wait for.
    async fn step(&mut self) -> Result<Option<Action>> {
        let Some(job) = self.stamped.job.clone() else {
            // A Job whose stamp is unreadable can never be recorded, so its finalizer would block the deletion for ever.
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

    /// Asks for the next step, and fetches each fact that the decision needs.
    async fn decide(&mut self, job: &Job) -> Result<Step> {
        loop {
            match settle::next(job, &self.facts, Timestamp::now()) {
                Ok(step) => return Ok(step),
                Err(Need::Record(_)) => {
                    // The cache may lag. A live Job needs no read to find that out: creating the record then fails with 409.
                    if self.record.is_none() && job.presence != Presence::Live {
                        self.reread_record(job).await?;
                    }
                    self.facts.record = Some(self.record.as_deref().map(Record::from));
                }
                Err(need) => match (self.context.fetch(&self.namespace, need.clone(), &mut self.facts).await, need) {
                    // An admin may revoke access to Secrets. The sources of a Job that is being deleted then count as
                    // unchanged, or its finalizer would block the deletion for ever.
                    (Err(error), Need::ConfigUnlessStill(stamped))
                        if error.has_code(403) && job.presence != Presence::Live =>
                    {
                        self.facts.config = Some(stamped.into());
                    }
                    (fetched, _) => fetched?,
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
            Err(error) if is_namespace_terminating(&error) => self.facts.homeless = true,
            Err(error) if error.has_code(409) => {
                self.count_if_lost(&error);
                self.reread_record(job).await?;
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn write_record(&mut self, job: &Job, status: JobRecordStatus) -> Result<()> {
        let Some(record) = mem::take(&mut self.record) else { return Ok(()) };
        let before = record.status.as_ref().and_then(|status| status.history.last());
        let new_run = status.history.last().filter(|run| Some(*run) != before).cloned();
        match records::write_status(self.context, &record, status).await {
            Ok(written) => self.record = Some(Arc::new(written)),
            Err(error) => {
                return match self.count_if_lost(&error) {
                    Some(LostWrite::NotFound) => {
                        // The garbage collector has deleted the record, so its owner is gone.
                        self.facts.homeless = job.owner.is_some() && job.presence != Presence::Live;
                        Ok(())
                    }
                    Some(LostWrite::Conflict | LostWrite::AlreadyExists) => self.reread_record(job).await,
                    None => Err(error),
                };
            }
        }
        if let Some(run) = new_run {
            let outcome = run.outcome.to_string();
            tracing::info!(
                namespace = self.namespace,
                job = run.job.job_name,
                record = job.stamp.record,
                outcome,
                plan = run.plan_hash,
                "recorded"
            );
            self.context.metrics.count_outcome(&job.stamp.guard, run.outcome);
        }
        Ok(())
    }

    /// Makes sure that each pinned ConfigMap exists and holds the stamped content.
    async fn pin(&mut self, job: &Job) -> Result<Option<Action>> {
        let api = self.context.cluster.api::<ConfigMap>(&self.namespace);
        for source in pin::sources(job) {
            let live = self.context.cluster.content(&self.namespace, &source.id).await?;
            // If the source has changed, the next step stamps the Job again.
            let Some(copy) = live.and_then(|live| pin::copy(job, source, live)) else { return Ok(None) };
            let stored = match api.create(&post_params(), &copy).await.doing(format!("pin {}", source.id)) {
                // Jobs with the same config share one copy, so this is no lost write.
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

    /// Patches the Job and, if that gave it an outcome, publishes an Event.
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

    /// Patches the Job unless it has changed. Returns `None` if the patch was stored, and otherwise what to wait for.
    async fn patch(&mut self, mut patch: Value, on_status: bool) -> Result<Option<Action>> {
        let (api, name) = (self.context.cluster.api::<StampedJob>(&self.namespace), self.stamped.name_any());
        patch["metadata"]["resourceVersion"] = self.stamped.resource_version().into();
        let (params, patch) = (patch_params(), Patch::Strategic(patch));
        let patched = if on_status {
            api.patch_status(&name, &params, &patch).await
        } else {
            api.patch(&name, &params, &patch).await
        };
        match patched.doing("update the Job") {
            // Nothing was stored: either dropping the last finalizer deleted the Job, or the webhook undid the patch
            // because it read a newer record.
            Ok(same) if same.resource_version() == self.stamped.resource_version() => Ok(Some(Action::requeue(RETRY))),
            Ok(patched) => {
                self.stamped = patched;
                Ok(None)
            }
            Err(error) => self.await_change_if_lost(error),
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
        let api = self.context.cluster.api::<StampedJob>(&self.namespace);
        match api.delete(&job.name, &params).await.doing("delete the Job") {
            Ok(_) => tracing::info!(namespace = self.namespace, job = job.name, "deleted a superseded Job"),
            Err(error) => return self.await_change_if_lost(error),
        }
        Ok(Some(Action::await_change()))
    }

    /// A write that lost a race needs no retry: the watch delivers the newer Job, or its deletion.
    fn await_change_if_lost(&self, error: Error) -> Result<Option<Action>> {
        match self.count_if_lost(&error) {
            Some(_) => Ok(Some(Action::await_change())),
            None => Err(error),
        }
    }

    fn count_if_lost(&self, error: &Error) -> Option<LostWrite> {
        self.context.metrics.count_if_lost(Loop::Jobs, error)
    }
}

/// True if a create failed because its namespace is terminating, or already deleted.
fn is_namespace_terminating(error: &Error) -> bool {
    let details = error.status().and_then(|status| status.details.as_ref());
    details.is_some_and(|details| {
        details.kind == "namespaces" || details.causes.iter().any(|cause| cause.reason == "NamespaceTerminating")
    })
}

/// Returns a tenth of the Job's age, within bounds, so that a short Job is settled promptly and a long one costs few
/// calls.
fn poll_interval(job: &Job) -> Duration {
    (Timestamp::now().duration_since(job.stamp.stamped_at).unsigned_abs() / 10).clamp(RETRY / 2, RETRY * 15)
}
