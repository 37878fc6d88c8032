//! Takes the steps that [`settle::next`] names, each with the resourceVersion of what it writes.

use std::{sync::Arc, time::Duration};

use fencepost_cluster::{Doing, Error, Result, events::Notice};
use fencepost_protocol::job::{
    Facts, Job, Need, Owner, Presence, describe,
    record::{
        Record,
        spec::{JobRecord, JobRecordSpec, JobRecordStatus},
    },
    settle::{self, Edit, JobEvent, Propagation, Setback, Step},
};
use k8s_openapi::{api::core::v1::ObjectReference, jiff::Timestamp};
use kube::{
    Resource, ResourceExt,
    api::{DeleteParams, Patch, Preconditions},
    runtime::{controller::Action, reflector::ObjectRef},
};
use serde_json::Value;
use tokio::sync::OwnedMutexGuard;

use super::{cached, pinning};
use crate::{
    Context, RETRY,
    index::{Dependency, Dependent},
    metrics::{Loop, LostWrite},
    patch_params, post_params, records,
    stamped::StampedJob,
};

/// After this many steps a Job is requeued, so that one which keeps losing races does not starve the others.
const MAX_WRITES: usize = 16;

/// The state of one reconcile. Each write replaces `stamped` or `record` with what the API server stored.
pub(super) struct Reconciler<'a> {
    context: &'a Context,
    namespace: String,
    pub(super) stamped: StampedJob,
    /// A time on the index's clock by which the controller had this copy of the Job.
    seen_at: u64,
    record: Option<Arc<JobRecord>>,
    /// True if the last read of the record failed, so that `record` proves nothing.
    is_record_unknown: bool,
    pub(super) facts: Facts,
    /// True if its writes get nowhere, although none fails.
    pub(super) is_stalled: bool,
    /// True if a write to the Job has lost a race.
    pub(super) has_lost_race: bool,
}

impl<'a> Reconciler<'a> {
    pub(super) async fn new(context: &'a Context, stamped: StampedJob) -> Self {
        context.records.store.wait_until_ready().await.ok();
        let namespace = stamped.namespace().unwrap_or_default();
        let (stamped, seen_at) = if let Some(newer) = context.jobs.newer_than(&stamped) {
            (Arc::unwrap_or_clone(newer), context.index.now())
        } else {
            let seen_at = context.index.seen_at(&Dependent::Job(namespace.clone(), stamped.name_any()));
            (stamped, seen_at)
        };
        let record = stamped
            .job
            .as_ref()
            .and_then(|job| context.records.get(&ObjectRef::new(&job.stamp.record).within(&namespace)));
        Self {
            context,
            namespace,
            stamped,
            seen_at,
            record,
            is_record_unknown: false,
            facts: Facts::default(),
            is_stalled: false,
            has_lost_race: false,
        }
    }

    /// Takes steps until the Job needs no further write, or has to wait.
    pub(super) async fn take_steps(&mut self) -> Result<Action> {
        for _ in 0..MAX_WRITES {
            if let Some(action) = self.step().await? {
                return Ok(action);
            }
        }
        self.is_stalled = true;
        Ok(Action::requeue(RETRY))
    }

    /// Says why the Job's ConfigMaps could not be pinned, if it still waits for that.
    pub(super) fn pin_error(&self) -> Option<String> {
        self.stamped.job.as_ref().filter(|job| job.never_started()).and(self.facts.pin_error.clone())
    }

    /// Gives facts that hold only the record as it was last seen, if it could be read.
    pub(super) fn known_record(&self) -> Facts {
        let record = (!self.is_record_unknown).then(|| self.record.as_deref().map(Record::from));
        Facts { record, ..Facts::default() }
    }

    /// Takes one step. Returns `None` if the next step should follow at once, and otherwise what to wait for.
    async fn step(&mut self) -> Result<Option<Action>> {
        let Some(job) = self.stamped.job.clone() else {
            // A Job whose stamp is unreadable can never be recorded, so its finalizer would block the deletion for ever.
            return if self.stamped.awaits_finalizer {
                self.patch(Edit::drop_finalizer(), false).await
            } else {
                self.report_unreadable().await;
                Ok(Some(Action::await_change()))
            };
        };
        let (step, _record_lock) = self.next_step(&job).await?;
        self.facts = Facts {
            pinned: self.facts.pinned,
            pin_error: self.facts.pin_error.take(),
            can_have_no_record: self.facts.can_have_no_record,
            ..Facts::default()
        };
        let has_recovered = job.error.is_some() && job.presence != Presence::Gone && self.pin_error().is_none();
        match step {
            Step::Rest | Step::Poll if has_recovered => return self.patch(Setback::patch(None), false).await,
            Step::Rest => return Ok(Some(until_deadline(&job).map_or_else(Action::await_change, Action::requeue))),
            Step::Poll => {
                return Ok(Some(Action::requeue(
                    poll_interval(&job).min(until_deadline(&job).unwrap_or(Duration::MAX)),
                )));
            }
            Step::CreateRecord => self.create_record(&job).await?,
            Step::WriteRecord(status) => self.write_record(&job, *status).await?,
            Step::Pin => self.pin(&job).await,
            Step::Edit(edit) => return self.edit(&job, &edit).await,
            Step::Delete(propagation) => return self.delete(&job, propagation).await,
        }
        Ok(None)
    }

    /// Decides on the next step. If that may write the record, it comes with the record's lock, to be held meanwhile.
    async fn next_step(&mut self, job: &Job) -> Result<(Step, Vec<OwnedMutexGuard<()>>)> {
        let mut likely = self.likely_step(job);
        let mut lock = Vec::new();
        if job.stamp.outcome.is_none() && matches!(likely, None | Some(Step::WriteRecord(_))) {
            let record = Dependency::RecordContent(self.namespace.clone(), job.stamp.record.clone());
            lock = self.context.locks.lock([record].into()).await;
            // Whoever had the lock may have done what this Job was about to do.
            likely = self.likely_step(job);
        }
        let step = match likely {
            Some(step @ (Step::Rest | Step::Poll)) => step,
            _ => self.decide(job, |facts, now| settle::next(job, facts, now)).await?,
        };
        Ok((step, lock))
    }

    /// Takes up the newest copy of the record, and names the step that the caches suggest.
    fn likely_step(&mut self, job: &Job) -> Option<Step> {
        if let Some(newer) = self.record.as_ref().and_then(|record| self.context.records.newer_than(record)) {
            self.record = Some(newer);
        }
        cached::next_step(self.context, &self.namespace, job, self.record.as_deref(), self.facts.clone())
    }

    /// Asks for the next step, and fetches each fact that the decision needs.
    pub(super) async fn decide(
        &mut self,
        job: &Job,
        next: impl Fn(&Facts, Timestamp) -> std::result::Result<Step, Need>,
    ) -> Result<Step> {
        loop {
            match next(&self.facts, Timestamp::now()) {
                Ok(step) => return Ok(step),
                Err(Need::Record(_)) => {
                    // The cache may lag. A live Job needs no read to find that out: creating the record then fails with 409.
                    if self.record.is_none() && job.presence != Presence::Live {
                        self.reread_record(job).await?;
                    }
                    self.facts.record = Some(self.record.as_deref().map(Record::from));
                }
                Err(need) => {
                    match (self.context.fetch(&self.namespace, need.clone(), self.seen_at, &mut self.facts).await, need)
                    {
                        // An admin may revoke access to Secrets. The sources of a Job that is being deleted then count as
                        // unchanged, or its finalizer would block the deletion for ever.
                        (Err(error), Need::ConfigOfPlan(stamped))
                            if error.has_code(403) && job.presence != Presence::Live =>
                        {
                            self.facts.config = Some(stamped.into());
                        }
                        (fetched, _) => fetched?,
                    }
                }
            }
        }
    }

    async fn reread_record(&mut self, job: &Job) -> Result<()> {
        let read = self.context.cluster.record(&self.namespace, &job.stamp.record).await;
        self.is_record_unknown = read.is_err();
        self.record = read?.map(Arc::new);
        if let Some(record) = &self.record {
            self.context.records.remember(record.clone());
        }
        Ok(())
    }

    async fn create_record(&mut self, job: &Job) -> Result<()> {
        let mut record = JobRecord::new(&job.stamp.record, JobRecordSpec::default());
        record.owner_references_mut().extend(job.owner.as_ref().map(Owner::reference));
        match self.context.cluster.api(&self.namespace).create(&post_params(), &record).await.doing("create the record")
        {
            Ok(created) => self.record = Some(Arc::new(created)),
            Err(error) if is_namespace_terminating(&error) => self.facts.can_have_no_record = true,
            Err(error) if error.has_code(409) => {
                self.count_if_lost(&error);
                self.reread_record(job).await?;
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn write_record(&mut self, job: &Job, status: JobRecordStatus) -> Result<()> {
        let Some(record) = self.record.clone() else { return Ok(()) };
        let before = record.status.as_ref().and_then(|status| status.history.last());
        let new_run = status.history.last().filter(|run| Some(*run) != before).cloned();
        match records::write_status(self.context, &record, status).await {
            Ok(written) => self.record = Some(written),
            Err(error) => {
                return match self.count_if_lost(&error) {
                    Some(LostWrite::NotFound) => {
                        self.record = None;
                        // The garbage collector has deleted the record, so its owner is gone.
                        self.facts.can_have_no_record = job.owner.is_some() && job.presence != Presence::Live;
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

    /// Makes sure that each pinned ConfigMap exists and holds the stamped content, or notes why that cannot be.
    async fn pin(&mut self, job: &Job) {
        match pinning::ensure_copies(&self.context.cluster, &self.namespace, job).await {
            Ok(pinned) => self.facts.pinned = pinned,
            Err(error) => self.facts.pin_error = Some(error),
        }
    }

    async fn report_unreadable(&self) {
        let told = describe::unreadable_job(&self.stamped.name_any());
        let about = self.stamped.object_ref(&());
        let message = told.join(" ");
        tracing::warn!(namespace = self.namespace, job = about.name, "{message}");
        self.context
            .cluster
            .publish(Notice { about, warning: true, reason: "UnreadableStamp".to_owned(), message })
            .await;
    }

    /// Patches the Job and, if the patch was stored, publishes its Events.
    pub(super) async fn edit(&mut self, job: &Job, edit: &Edit) -> Result<Option<Action>> {
        self.facts.pinned = false;
        let patch = edit.patch(job, Timestamp::now());
        let wait = match (self.patch(patch.clone(), edit.is_status()).await, Edit::fallback(patch)) {
            (Err(error), Some(fallback)) if error.has_code(422) => self.patch(fallback, edit.is_status()).await?,
            (patched, _) => patched?,
        };
        if wait.is_none() {
            if let Some((rule, sample)) = edit.evidence(job, &self.namespace, Timestamp::now()) {
                self.context.ledger.add("JobGuard", &job.stamp.guard, &rule, sample);
            }
            for event in edit.events(job, &self.namespace) {
                self.publish(event).await;
            }
        }
        Ok(wait)
    }

    pub(super) async fn publish(&mut self, JobEvent { owner, warning, reason, message }: JobEvent) {
        let about = owner.map_or_else(
            || self.stamped.object_ref(&()),
            |owner| ObjectReference {
                api_version: Some(owner.api_version),
                kind: Some(owner.kind),
                namespace: Some(self.namespace.clone()),
                name: Some(owner.name),
                uid: Some(owner.uid),
                ..ObjectReference::default()
            },
        );
        self.context.cluster.publish(Notice { about, warning, reason, message }).await;
    }

    /// Patches the Job unless it has changed. Returns `None` if the patch was stored, and otherwise what to wait for.
    pub(super) async fn patch(&mut self, mut patch: Value, on_status: bool) -> Result<Option<Action>> {
        let api = self.context.cluster.api::<StampedJob>(&self.namespace);
        let name = self.stamped.name_any();
        patch["metadata"]["resourceVersion"] = self.stamped.resource_version().into();
        let params = patch_params();
        let patch = Patch::Strategic(patch);
        let patched = if on_status {
            api.patch_status(&name, &params, &patch).await
        } else {
            api.patch(&name, &params, &patch).await
        };
        match patched.doing("update the Job") {
            // Nothing was stored: either dropping the last finalizer deleted the Job, or the webhook undid the patch
            // because it read a newer record.
            Ok(same) if same.resource_version() == self.stamped.resource_version() => {
                self.is_stalled = true;
                Ok(Some(Action::requeue(RETRY)))
            }
            Ok(patched) => {
                self.context.jobs.remember(patched.clone().into());
                self.stamped = patched;
                self.seen_at = self.context.index.now();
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
    fn await_change_if_lost(&mut self, error: Error) -> Result<Option<Action>> {
        self.count_if_lost(&error).ok_or(error)?;
        self.has_lost_race = true;
        Ok(Some(Action::await_change()))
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

/// Returns how long it is until a held Job has waited too long, if it has a limit.
fn until_deadline(job: &Job) -> Option<Duration> {
    Some(job.hold_deadline()?.duration_since(Timestamp::now()).try_into().unwrap_or(RETRY))
}
