//! The loop that reconciles Jobs. This module wakes a Job, [`cached`] finds whether it has anything to do, [`steps`] makes
//! the writes, and [`retry`] deals with failures.

mod cached;
mod pinning;
mod retry;
mod steps;

use std::{convert::Infallible, sync::Arc, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use fencepost_cluster::watch;
use fencepost_protocol::{
    job::{Job, Presence},
    names,
};
use futures::{Stream, StreamExt, TryStreamExt, channel::mpsc, future::ready};
use kube::{
    ResourceExt,
    runtime::{
        Controller, WatchStreamExt, controller,
        reflector::{ObjectRef, store::Writer},
        watcher::{Config, Event},
    },
};
use tracing::{Instrument, Span};

use crate::{
    CONCURRENCY, Context, changed,
    index::{Dependency, Dependent},
    stamped::StampedJob,
};

/// The retries for recording a deleted Job. They are few, because each such Job takes up one of the concurrent slots.
const DELETED_JOB_RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_max_times(4).with_jitter();

pub(crate) async fn run(
    context: Arc<Context>,
    writer: Writer<StampedJob>,
    wakeups: impl Stream<Item = ObjectRef<StampedJob>> + Send + 'static,
) {
    let (deletions, deleted) = mpsc::unbounded();
    let filtering = context.cluster.clone();
    let indexing = context.clone();
    let mut listed_at = 0;
    let events = watch(context.cluster.all::<StampedJob>(), Config::default().labels(names::CONFIG_HASH))
        // The webhook is never called for an unguarded namespace, so a stamp there is forged or copied.
        .filter(move |event| match event {
            Event::Apply(job) | Event::InitApply(job) | Event::Delete(job) => {
                ready(filtering.may_guard(&job.namespace().unwrap_or_default()))
            }
            Event::Init | Event::InitDone => ready(true),
        })
        .map(Ok)
        .reflect(writer)
        .inspect_ok(move |event| {
            update_index(&indexing, event, &mut listed_at);
            if let Event::Delete(job) = event {
                deletions.unbounded_send(job.clone()).ok();
            }
        });
    let store = context.jobs.store.clone();
    let reconciling = Controller::for_stream(changed(events, store.clone()), store)
        .with_config(controller::Config::default().concurrency(CONCURRENCY))
        .reconcile_on(wakeups)
        .run(
            |job, context| async move { Ok(retry::reconcile(&context, (*job).clone()).instrument(span(&job)).await) },
            |_, never: &Infallible, _| match *never {},
            context.clone(),
        )
        .for_each(|_| async {});
    let recording_deleted = deleted.for_each_concurrent(usize::from(CONCURRENCY), |job| record_deleted(&context, job));
    futures::join!(reconciling, recording_deleted);
}

/// Keeps the index in step with one watch event. `listed_at` holds the time at which the latest list began.
fn update_index(context: &Context, event: &Event<StampedJob>, listed_at: &mut u64) {
    let index = &context.index;
    match event {
        Event::Init => *listed_at = index.now(),
        Event::InitDone => {
            context.jobs.forget_answers();
            index.remove_unlisted(*listed_at, |dependent| matches!(dependent, Dependent::Job(..)));
        }
        Event::Apply(stamped) | Event::InitApply(stamped) => {
            let namespace = stamped.namespace().unwrap_or_default();
            let dependencies = stamped.job.as_ref().map(|job| dependencies(&namespace, job)).unwrap_or_default();
            index.subscribe(Dependent::Job(namespace.clone(), stamped.name_any()), dependencies);
            if let Some(job) = stamped.job.as_ref().filter(|job| has_ended_with_open_claim(context, &namespace, job)) {
                index.notify_changed(&Dependency::RecordContent(namespace, job.stamp.record.clone()));
            }
        }
        Event::Delete(stamped) => {
            let namespace = stamped.namespace().unwrap_or_default();
            index.subscribe(Dependent::Job(namespace.clone(), stamped.name_any()), []);
            if let Some(job) = &stamped.job {
                // Held Jobs may have been waiting for this one.
                index.notify_changed(&Dependency::RecordContent(namespace, job.stamp.record.clone()));
            }
        }
    }
}

/// Whether the Job has an outcome, while its record still shows its claim as open.
///
/// The Jobs that wait for that claim are normally woken by the write that closes it. A record that was restored from a
/// backup gets no such write, so the Job's own event must wake them.
fn has_ended_with_open_claim(context: &Context, namespace: &str, job: &Job) -> bool {
    let claimant = || {
        let record = context.records.get(&ObjectRef::new(&job.stamp.record).within(namespace))?;
        Some(record.status.as_ref()?.open_claim()?.job.job_uid.clone())
    };
    job.stamp.outcome.is_some() && claimant().is_some_and(|uid| uid == job.uid)
}

fn dependencies(namespace: &str, job: &Job) -> Vec<Dependency> {
    let mut dependencies: Vec<_> =
        job.source_ids().map(|id| Dependency::Source(namespace.to_owned(), id.clone())).collect();
    dependencies.push(Dependency::RecordExists(namespace.to_owned(), job.stamp.record.clone()));
    if job.follows_record() {
        dependencies.push(Dependency::RecordContent(namespace.to_owned(), job.stamp.record.clone()));
    }
    dependencies
}

/// Records the outcome of a Job that was deleted before it had one, from the state in its delete event.
///
/// A running Job has no finalizer, and outside `Enforce` no Job has one, so a Job can go before it is reconciled. kube's
/// controller neither reconciles nor requeues a deleted object, so the retries are made here.
async fn record_deleted(context: &Context, mut stamped: StampedJob) {
    let Some(job) = stamped.job.as_mut().filter(|job| job.stamp.outcome.is_none()) else { return };
    Arc::make_mut(job).presence = Presence::Gone;
    let attempt = || retry::record_gone(context, &stamped);
    attempt.retry(DELETED_JOB_RETRIES).instrument(span(&stamped)).await.ok();
}

fn span(job: &StampedJob) -> Span {
    tracing::info_span!("reconcile_job", namespace = job.namespace(), job = job.name_any(), uid = job.uid())
}
