//! The loop that reconciles JobRecords: it updates a record's plan when a source changes, and deletes expired records.

use std::sync::Arc;

use fencepost_cluster::{Doing, Error, Result, watch};
use fencepost_protocol::{
    api::{JobRecord, JobRecordStatus},
    job::{
        Facts, Record,
        record::{self, Upkeep},
    },
};
use futures::{Stream, StreamExt, TryStreamExt};
use k8s_openapi::jiff::Timestamp;
use kube::{
    ResourceExt,
    api::{DeleteParams, Preconditions},
    runtime::{
        Controller, WatchStreamExt,
        controller::{self, Action},
        reflector::{ObjectRef, store::Writer},
        watcher::{Config, Event},
    },
};
use tracing::Instrument;

use crate::{
    CONCURRENCY, Context, RETRY, changed,
    index::{Dependency, Dependent},
    metrics::Loop,
    post_params,
};

pub(crate) async fn run(
    context: Arc<Context>,
    writer: Writer<JobRecord>,
    wakeups: impl Stream<Item = ObjectRef<JobRecord>> + Send + 'static,
) {
    let (indexing, mut listed_at) = (context.clone(), 0);
    let events = watch(context.cluster.all::<JobRecord>(), Config::default())
        .map(|event| Ok(event.modify(|record| record.metadata.managed_fields = None)))
        .reflect(writer)
        .inspect_ok(move |event| update_index(&indexing, event, &mut listed_at));
    Controller::for_stream(changed(events, context.records.clone()), context.records.clone())
        .with_config(controller::Config::default().concurrency(CONCURRENCY))
        .reconcile_on(wakeups)
        .run(
            |record, context| {
                let span =
                    tracing::info_span!("reconcile_record", namespace = record.namespace(), record = record.name_any());
                reconcile(record, context).instrument(span)
            },
            error_policy,
            context,
        )
        .for_each(|_| async {})
        .await;
}

/// Keeps the index in step with one watch event. `listed_at` holds the time at which the latest list began.
fn update_index(context: &Context, event: &Event<JobRecord>, listed_at: &mut u64) {
    let index = &context.index;
    match event {
        Event::Init => *listed_at = index.now(),
        Event::InitDone => {
            index.remove_unlisted(*listed_at, |dependent| matches!(dependent, Dependent::Record(..)));
            index.wake_all(|dependent| matches!(dependent, Dependent::Job(..)));
        }
        Event::Apply(record) | Event::InitApply(record) => {
            let (namespace, name) = (record.namespace().unwrap_or_default(), record.name_any());
            let sources = record.status.iter().flat_map(|status| &status.plan.sources);
            index.subscribe(
                Dependent::Record(namespace.clone(), name.clone()),
                sources.map(|source| Dependency::Source(namespace.clone(), source.id.clone())),
            );
            index.notify_changed(&Dependency::RecordContent(namespace, name));
        }
        Event::Delete(record) => {
            let (namespace, name) = (record.namespace().unwrap_or_default(), record.name_any());
            index.subscribe(Dependent::Record(namespace.clone(), name.clone()), []);
            index.notify_changed(&Dependency::RecordExists(namespace, name));
        }
    }
}

async fn reconcile(record: Arc<JobRecord>, context: Arc<Context>) -> Result<Action> {
    let (namespace, name) = (record.namespace().unwrap_or_default(), record.name_any());
    let current = Record::from(&*record);
    // Until the Jobs are listed, every record looks unused.
    context.jobs.wait_until_ready().await.ok();
    let in_use = context.index.has_subscribers(&Dependency::RecordExists(namespace.clone(), name));
    let unused_since = record.creation_timestamp().filter(|_| !in_use).map(|time| time.0);
    let mut facts = Facts::default();
    loop {
        let now = Timestamp::now();
        let adoption = current.adopted(now).map(|status| Ok(Upkeep::Write(status.into())));
        match adoption.unwrap_or_else(|| record::upkeep(&current.status, unused_since, &facts, now)) {
            Err(need) => context.fetch(&namespace, need, &mut facts).await?,
            Ok(Upkeep::Rest(None)) => return Ok(Action::await_change()),
            Ok(Upkeep::Rest(Some(until))) => return Ok(Action::requeue(until.duration_since(now).unsigned_abs())),
            Ok(Upkeep::Write(status)) => {
                return match write_status(&context, &record, *status).await {
                    Ok(_) => Ok(Action::await_change()),
                    Err(error) => await_change_if_lost(&context, error),
                };
            }
            Ok(Upkeep::Expire) => {
                let preconditions =
                    Some(Preconditions { resource_version: record.resource_version(), uid: record.uid() });
                let (api, name) = (context.cluster.api::<JobRecord>(&namespace), record.name_any());
                let deleted = api.delete(&name, &DeleteParams { preconditions, ..DeleteParams::default() }).await;
                if let Err(error) = deleted.doing("delete the record") {
                    return await_change_if_lost(&context, error);
                }
                tracing::info!(namespace, record = name, "the record expired");
                return Ok(Action::await_change());
            }
        }
    }
}

/// Writes a record's status, unless the record has changed since it was read.
pub(crate) async fn write_status(context: &Context, record: &JobRecord, status: JobRecordStatus) -> Result<JobRecord> {
    let next = JobRecord { metadata: record.metadata.clone(), spec: record.spec.clone(), status: Some(status) };
    let api = context.cluster.api(&record.namespace().unwrap_or_default());
    let written = api.replace_status(&record.name_any(), &post_params(), &next).await;
    // An older CRD drops the fields that it lacks, and the same write would then be made again for ever.
    let whole = written.and_then(|written: JobRecord| {
        let dropped = || kube::Error::Service("the API server dropped some fields: apply this version's CRDs".into());
        if written.status == next.status { Ok(written) } else { Err(dropped()) }
    });
    whole.doing("write the record's status")
}

/// A write that lost a race needs no retry: the watch delivers the newer record, or its deletion.
fn await_change_if_lost(context: &Context, error: Error) -> Result<Action> {
    match context.metrics.count_if_lost(Loop::Records, &error) {
        Some(_) => Ok(Action::await_change()),
        None => Err(error),
    }
}

#[expect(clippy::needless_pass_by_value, reason = "kube's signature")]
fn error_policy(record: Arc<JobRecord>, error: &Error, context: Arc<Context>) -> Action {
    tracing::warn!(namespace = record.namespace(), record = record.name_any(), %error);
    context.metrics.count_failure(Loop::Records);
    Action::requeue(RETRY)
}
