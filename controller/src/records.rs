//! The loop that reconciles JobRecords: it updates a record's plan when a source changes, and deletes expired records.

use std::{convert::Infallible, sync::Arc, time::Instant};

use fencepost_cluster::{Doing, Error, Result, events::Notice, watch};
use fencepost_protocol::job::{
    describe,
    record::{
        Record,
        spec::{JobRecord, JobRecordSpec, JobRecordStatus},
    },
    settle::{self, JobEvent, Upkeep},
};
use futures::{Stream, StreamExt, TryStreamExt, channel::mpsc, future::ready};
use k8s_openapi::jiff::Timestamp;
use kube::{
    Resource, ResourceExt,
    api::{DeleteParams, Preconditions},
    core::{DeserializeGuard, error_boundary::InvalidObject},
    runtime::{
        Controller, WatchStreamExt,
        controller::{self, Action},
        reflector::{ObjectRef, store::Writer},
        watcher::{Config, Event},
    },
};
use tracing::Instrument;

use crate::{
    CONCURRENCY, Context, changed,
    index::{Dependency, Dependent},
    metrics::Loop,
    post_params,
};

pub(crate) async fn run(
    context: Arc<Context>,
    writer: Writer<JobRecord>,
    wakeups: impl Stream<Item = ObjectRef<JobRecord>> + Send + 'static,
) {
    let indexing = context.clone();
    let mut listed_at = 0;
    let (reports, unreadable) = mpsc::unbounded();
    let events = watch(context.cluster.all::<DeserializeGuard<JobRecord>>(), Config::default())
        .filter_map(move |event| ready(readable(event, &reports)))
        .map(|event| Ok(event.modify(|record| record.metadata.managed_fields = None)))
        .reflect(writer)
        .inspect_ok(move |event| update_index(&indexing, event, &mut listed_at));
    let store = context.records.store.clone();
    let reconciling = Controller::for_stream(changed(events, store.clone()), store)
        .with_config(controller::Config::default().concurrency(CONCURRENCY))
        .reconcile_on(wakeups)
        .run(
            |record, context| {
                let span =
                    tracing::info_span!("reconcile_record", namespace = record.namespace(), record = record.name_any());
                async move { Ok(reconcile_if_due(&record, &context).await) }.instrument(span)
            },
            |_, never: &Infallible, _| match *never {},
            context.clone(),
        )
        .for_each(|_| async {});
    futures::join!(reconciling, unreadable.for_each(|invalid| report_unreadable(&context, invalid)));
}

/// Keeps a record that this version cannot decode out of the cache, and sends it to `reports`.
///
/// Its Jobs then read it live and fail on that, so nothing overwrites it or lets it expire.
fn readable(
    event: Event<DeserializeGuard<JobRecord>>,
    reports: &mpsc::UnboundedSender<InvalidObject>,
) -> Option<Event<JobRecord>> {
    if let Event::Apply(DeserializeGuard(Err(invalid))) | Event::InitApply(DeserializeGuard(Err(invalid))) = &event {
        reports.unbounded_send(invalid.clone()).ok();
    }
    let evict = |invalid: InvalidObject| Event::Delete(without_content(invalid));
    match event {
        Event::Init => Some(Event::Init),
        Event::InitDone => Some(Event::InitDone),
        Event::InitApply(record) => record.0.ok().map(Event::InitApply),
        Event::Apply(record) => Some(record.0.map_or_else(evict, Event::Apply)),
        Event::Delete(record) => Some(record.0.map_or_else(evict, Event::Delete)),
    }
}

fn without_content(invalid: InvalidObject) -> JobRecord {
    JobRecord { metadata: invalid.metadata, spec: JobRecordSpec::default(), status: None }
}

async fn report_unreadable(context: &Context, invalid: InvalidObject) {
    let name = invalid.metadata.name.clone().unwrap_or_default();
    let told = describe::unreadable_record(&name, &invalid.error);
    let about = without_content(invalid).object_ref(&());
    let message = told.join(" ");
    tracing::warn!(namespace = about.namespace, record = name, "{message}");
    context.cluster.publish(Notice { about, warning: true, reason: "UnreadableRecord".to_owned(), message }).await;
}

/// Keeps the index in step with one watch event. `listed_at` holds the time at which the latest list began.
fn update_index(context: &Context, event: &Event<JobRecord>, listed_at: &mut u64) {
    let index = &context.index;
    match event {
        Event::Init => *listed_at = index.now(),
        Event::InitDone => {
            context.records.forget_answers();
            index.remove_unlisted(*listed_at, |dependent| matches!(dependent, Dependent::Record(..)));
            index.wake_all(|dependent| matches!(dependent, Dependent::Job(..)));
        }
        Event::Apply(record) | Event::InitApply(record) => {
            let namespace = record.namespace().unwrap_or_default();
            let name = record.name_any();
            let sources = record.status.iter().flat_map(|status| &status.plan.sources);
            index.subscribe(
                Dependent::Record(namespace.clone(), name.clone()),
                sources.map(|source| Dependency::Source(namespace.clone(), source.id.clone())),
            );
            index.notify_changed(&Dependency::RecordContent(namespace, name));
        }
        Event::Delete(record) => {
            let namespace = record.namespace().unwrap_or_default();
            let name = record.name_any();
            index.subscribe(Dependent::Record(namespace.clone(), name.clone()), []);
            index.notify_changed(&Dependency::RecordExists(namespace, name));
        }
    }
}

/// Reconciles a record unless it is backing off. After a failure it publishes each new cause once, and sets the pause.
async fn reconcile_if_due(record: &JobRecord, context: &Context) -> Action {
    // The watch delivers the newer copy, and a write that rests on this one would be lost.
    if context.records.newer_than(record).is_some() {
        return Action::await_change();
    }
    let backoffs = &context.failing_records;
    let uid = record.uid().unwrap_or_default();
    if let Some(left) = backoffs.pause_left(&uid, &record.metadata.generation, Instant::now()) {
        return Action::requeue(left);
    }
    let error = match reconcile(record, context).await {
        Ok(action) => {
            backoffs.reset(&uid);
            return action;
        }
        Err(error) => error,
    };
    tracing::warn!(namespace = record.namespace(), record = record.name_any(), %error);
    context.metrics.count_failure(Loop::Records);
    let (mut failures, setback) = backoffs.add(&uid, error.to_string(), error.is_refusal(), Instant::now());
    let news = setback.event().filter(|event| failures.reported.as_ref() != Some(&event.message));
    if let Some(JobEvent { warning, reason, message, .. }) = news {
        failures.reported = Some(message.clone());
        context.cluster.publish(Notice { about: record.object_ref(&()), warning, reason, message }).await;
    }
    failures.state = Some(record.metadata.generation);
    let pause = failures.pause();
    backoffs.postpone(uid, failures, pause, Instant::now());
    Action::requeue(pause)
}

async fn reconcile(record: &JobRecord, context: &Context) -> Result<Action> {
    let namespace = record.namespace().unwrap_or_default();
    let name = record.name_any();
    let current = Record::from(record);
    // Until the Jobs are listed, every record looks unused.
    context.jobs.store.wait_until_ready().await.ok();
    let seen_at = context.index.seen_at(&Dependent::Record(namespace.clone(), name.clone()));
    let in_use = context.index.has_subscribers(&Dependency::RecordExists(namespace.clone(), name));
    // A record that a Job uses does not expire.
    let created_at = record.creation_timestamp().filter(|_| !in_use).map(|time| time.0);
    let now = Timestamp::now();
    let within = namespace.as_str();
    let fetch = |need, mut facts| async move {
        context.fetch(within, need, seen_at, &mut facts).await?;
        Ok::<_, Error>(facts)
    };
    match fencepost_cluster::decide(|facts| settle::upkeep(&current, created_at, facts, now), fetch).await? {
        Upkeep::Rest(None) => {}
        Upkeep::Rest(Some(until)) => return Ok(Action::requeue(until.duration_since(now).unsigned_abs())),
        Upkeep::Write(status) => {
            if let Err(error) = write_status(context, record, *status).await {
                return await_change_if_lost(context, error);
            }
        }
        Upkeep::Expire => {
            let name = record.name_any();
            let preconditions = Preconditions { resource_version: record.resource_version(), uid: record.uid() };
            let params = DeleteParams::default().preconditions(preconditions);
            let deleted = context.cluster.api::<JobRecord>(&namespace).delete(&name, &params).await;
            if let Err(error) = deleted.doing("delete the record") {
                return await_change_if_lost(context, error);
            }
            tracing::info!(namespace, record = name, "the record expired");
        }
    }
    Ok(Action::await_change())
}

/// Writes a record's status, unless the record has changed since it was read.
pub(crate) async fn write_status(
    context: &Context,
    record: &JobRecord,
    status: JobRecordStatus,
) -> Result<Arc<JobRecord>> {
    let next = JobRecord { metadata: record.metadata.clone(), spec: record.spec.clone(), status: Some(status) };
    let api = context.cluster.api(&record.namespace().unwrap_or_default());
    let written = api.replace_status(&record.name_any(), &post_params(), &next).await;
    // An older CRD drops the fields that it lacks, and the same write would then be made again for ever.
    let whole = written.and_then(|written: JobRecord| {
        let dropped = || kube::Error::Service("the API server dropped some fields: apply this version's CRDs".into());
        if written.status == next.status { Ok(written) } else { Err(dropped()) }
    });
    let written = Arc::new(whole.doing("write the record's status")?);
    context.records.remember(written.clone());
    Ok(written)
}

/// A write that lost a race needs no retry: the watch delivers the newer record, or its deletion.
fn await_change_if_lost(context: &Context, error: Error) -> Result<Action> {
    match context.metrics.count_if_lost(Loop::Records, &error) {
        Some(_) => Ok(Action::await_change()),
        None => Err(error),
    }
}
