//! The loop that keeps records true between Jobs: what would run now, and expiry.

use std::sync::Arc;

use fencepost_cluster::{Doing, Error, Result, watch};
use fencepost_protocol::{
    api::{JobRecord, JobRecordStatus},
    job::{
        Facts,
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

use crate::{
    CONCURRENCY, Context, RETRY, changed,
    index::{Dependent, Topic},
    post_params,
};

pub(crate) async fn run(
    context: Arc<Context>,
    writer: Writer<JobRecord>,
    wakeups: impl Stream<Item = ObjectRef<JobRecord>> + Send + 'static,
) {
    let (indexing, mut listed) = (context.clone(), 0);
    let events = watch(context.cluster.all::<JobRecord>(), Config::default())
        .map(|event| Ok(event.modify(|record| record.metadata.managed_fields = None)))
        .reflect(writer)
        .inspect_ok(move |event| index(&indexing, event, &mut listed));
    Controller::for_stream(changed(events, context.records.clone()), context.records.clone())
        .with_config(controller::Config::default().concurrency(CONCURRENCY))
        .reconcile_on(wakeups)
        .run(keep, retry, context)
        .for_each(|_| async {})
        .await;
}

fn index(context: &Context, event: &Event<JobRecord>, listed: &mut u64) {
    let index = &context.index;
    match event {
        Event::Init => *listed = index.now(),
        Event::InitDone => {
            index.sweep(*listed, |dependent| matches!(dependent, Dependent::Record(..)));
            index.wake_all(|dependent| matches!(dependent, Dependent::Job(..)));
        }
        Event::Apply(record) | Event::InitApply(record) => {
            let (namespace, name) = (record.namespace().unwrap_or_default(), record.name_any());
            let sources = record.status.iter().flat_map(|status| &status.plan.sources);
            index.subscribe(
                Dependent::Record(namespace.clone(), name.clone()),
                sources.map(|source| Topic::Source(namespace.clone(), source.id.clone())),
            );
            index.announce(&Topic::Record(namespace, name));
        }
        Event::Delete(record) => {
            let (namespace, name) = (record.namespace().unwrap_or_default(), record.name_any());
            index.subscribe(Dependent::Record(namespace.clone(), name.clone()), []);
            index.announce(&Topic::Task(namespace, name));
        }
    }
}

async fn keep(record: Arc<JobRecord>, context: Arc<Context>) -> Result<Action> {
    let (namespace, name) = (record.namespace().unwrap_or_default(), record.name_any());
    let status = record.status.clone().unwrap_or_default();
    // Until the Jobs are listed, every record looks unused.
    context.jobs.wait_until_ready().await.ok();
    let in_use = context.index.has_subscribers(&Topic::Task(namespace.clone(), name));
    let unused_since = record.creation_timestamp().filter(|_| !in_use).map(|time| time.0);
    let mut facts = Facts::default();
    loop {
        let now = Timestamp::now();
        match record::upkeep(&status, unused_since, &facts, now) {
            Err(need) => context.learn(&namespace, need, &mut facts).await?,
            Ok(Upkeep::Rest(None)) => return Ok(Action::await_change()),
            Ok(Upkeep::Rest(Some(until))) => return Ok(Action::requeue(until.duration_since(now).unsigned_abs())),
            Ok(Upkeep::Write(status)) => {
                return write(&context, &record, *status).await.map(|_| Action::await_change());
            }
            Ok(Upkeep::Expire) => {
                let preconditions =
                    Some(Preconditions { resource_version: record.resource_version(), uid: record.uid() });
                let (api, name) = (context.cluster.api::<JobRecord>(&namespace), record.name_any());
                api.delete(&name, &DeleteParams { preconditions, ..DeleteParams::default() })
                    .await
                    .doing("delete the record")?;
                tracing::info!(namespace, record = name, "the record expired");
                return Ok(Action::await_change());
            }
        }
    }
}

/// Writes a record's status, unless the record has changed since it was read.
pub(crate) async fn write(context: &Context, record: &JobRecord, status: JobRecordStatus) -> Result<JobRecord> {
    let next = JobRecord { metadata: record.metadata.clone(), spec: record.spec.clone(), status: Some(status) };
    let api = context.cluster.api(&record.namespace().unwrap_or_default());
    api.replace_status(&record.name_any(), &post_params(), &next).await.doing("write the record's status")
}

#[expect(clippy::needless_pass_by_value, reason = "kube's signature")]
fn retry(record: Arc<JobRecord>, error: &Error, context: Arc<Context>) -> Action {
    // The newer version, or the deletion, is on its way through the watch.
    if error.has_code(409) || error.has_code(404) {
        return Action::await_change();
    }
    tracing::warn!(namespace = record.namespace(), record = record.name_any(), %error);
    context.metrics.failed("records");
    Action::requeue(RETRY)
}
