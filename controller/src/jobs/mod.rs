//! The loop that settles Jobs: what wakes it. What it then does is in [`steps`].

mod steps;

use std::sync::Arc;

use fencepost_cluster::{Error, watch};
use fencepost_protocol::{job::Presence, names};
use futures::{Stream, StreamExt, TryStreamExt, channel::mpsc, future::ready};
use kube::{
    ResourceExt,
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
    stamped::Stamped,
};

/// How often the record of a Job that is already gone is tried.
const DEPARTED_ATTEMPTS: usize = 5;

pub(crate) async fn run(
    context: Arc<Context>,
    writer: Writer<Stamped>,
    wakeups: impl Stream<Item = ObjectRef<Stamped>> + Send + 'static,
) {
    let (departures, departed) = mpsc::unbounded();
    let (filtering, indexing, mut listed) = (context.cluster.clone(), context.clone(), 0);
    let events = watch(context.cluster.all::<Stamped>(), Config::default().labels(names::CONFIG_HASH))
        // The webhook does not see those namespaces, so a stamp there is not its work.
        .filter(move |event| match event {
            Event::Apply(job) | Event::InitApply(job) | Event::Delete(job) => {
                ready(filtering.may_guard(&job.namespace().unwrap_or_default()))
            }
            Event::Init | Event::InitDone => ready(true),
        })
        .map(Ok)
        .reflect(writer)
        .inspect_ok(move |event| {
            index(&indexing, event, &mut listed);
            if let Event::Delete(job) = event {
                departures.unbounded_send(job.clone()).ok();
            }
        });
    let settling = Controller::for_stream(changed(events, context.jobs.clone()), context.jobs.clone())
        .with_config(controller::Config::default().concurrency(CONCURRENCY))
        .reconcile_on(wakeups)
        .run(|job, context| async move { steps::settle(&context, (*job).clone()).await }, retry, context.clone())
        .for_each(|_| async {});
    let burying = departed.for_each_concurrent(usize::from(CONCURRENCY), |job| record_departed(&context, job));
    futures::join!(settling, burying);
}

fn index(context: &Context, event: &Event<Stamped>, listed: &mut u64) {
    let index = &context.index;
    let (stamped, present) = match event {
        Event::Init => return *listed = index.now(),
        Event::InitDone => return index.sweep(*listed, |dependent| matches!(dependent, Dependent::Job(..))),
        Event::Apply(stamped) | Event::InitApply(stamped) => (stamped, true),
        Event::Delete(stamped) => (stamped, false),
    };
    let namespace = stamped.namespace().unwrap_or_default();
    let mut topics = Vec::new();
    if let Some(job) = stamped.job.as_ref().filter(|_| present) {
        topics.extend(job.source_ids().map(|id| Topic::Source(namespace.clone(), id.clone())));
        topics.push(Topic::Task(namespace.clone(), job.stamp.record.clone()));
        topics.extend(
            (job.never_started() && job.stamp.outcome.is_none())
                .then(|| Topic::Record(namespace.clone(), job.stamp.record.clone())),
        );
    }
    index.subscribe(Dependent::Job(namespace.clone(), stamped.name_any()), topics);
    if let Some(job) = stamped.job.as_ref().filter(|_| !present) {
        index.announce(&Topic::Record(namespace.clone(), job.stamp.record.clone()));
        index.wake(&Dependent::Record(namespace, job.stamp.record.clone()));
    }
}

/// Outside Enforce no finalizer keeps a Job, so with a short TTL its last state is all that there is to record.
async fn record_departed(context: &Arc<Context>, mut stamped: Stamped) {
    let Some(job) = stamped.job.as_mut().filter(|job| job.stamp.outcome.is_none()) else { return };
    job.presence = Presence::Gone;
    for _ in 0..DEPARTED_ATTEMPTS {
        match steps::settle(context, stamped.clone()).await {
            Ok(action) if action == Action::await_change() => return,
            Ok(_) => {}
            Err(error) => drop(retry(Arc::new(stamped.clone()), &error, context.clone())),
        }
        tokio::time::sleep(RETRY).await;
    }
}

#[expect(clippy::needless_pass_by_value, reason = "kube's signature")]
fn retry(job: Arc<Stamped>, error: &Error, context: Arc<Context>) -> Action {
    tracing::warn!(namespace = job.namespace(), job = job.name_any(), %error);
    context.metrics.failed("jobs");
    Action::requeue(RETRY)
}
