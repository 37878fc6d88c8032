//! Reconciles a Job if it is due. After a failure it puts the cause on the Job, and sets the pause.

use std::time::{Duration, Instant};

use fencepost_cluster::Result;
use fencepost_protocol::job::{
    Presence,
    settle::{Edit, Setback, Step},
};
use k8s_openapi::jiff::Timestamp;
use kube::{ResourceExt, runtime::controller::Action};

use super::steps::Reconciler;
use crate::{Context, metrics::Loop, stamped::StampedJob};

/// Reconciles a Job that still exists.
pub(super) async fn reconcile(context: &Context, stamped: StampedJob) -> Action {
    let backoffs = &context.failing_jobs;
    let uid = stamped.uid().unwrap_or_default();
    let state = stamped.stage();
    if let Some(left) = backoffs.pause_left(&uid, &state, Instant::now()) {
        return Action::requeue(left);
    }
    let mut reconciler = Reconciler::new(context, stamped).await;
    let (cause, is_refusal) = match (reconciler.take_steps().await, reconciler.pin_error()) {
        (Err(error), _) => (Some(error.to_string()), error.is_refusal()),
        (Ok(_), Some(cause)) => (Some(cause), false),
        (Ok(_), None) if reconciler.is_stalled => (None, false),
        (Ok(action), None) => {
            backoffs.reset(&uid);
            return action;
        }
    };
    let stalled = || "cannot store its writes: they keep losing races, or a webhook undoes them".to_owned();
    let (mut failures, setback) = backoffs.add(&uid, cause.clone().unwrap_or_else(stalled), is_refusal, Instant::now());
    if let Some(cause) = &cause {
        count_failure(context, &reconciler.stamped, cause);
    }
    // A write that stores nothing may have deleted the Job, by dropping its last finalizer.
    if cause.is_some() || !reconciler.stamped.awaits_finalizer {
        let is_let_go = work_around(&mut reconciler, &setback).await.unwrap_or_else(|error| {
            tracing::warn!(%error, "the Job can be neither let go nor failed");
            false
        });
        if !is_let_go && let Err(error) = report(&mut reconciler, &setback, &mut failures.reported).await {
            tracing::warn!(%error, "the cause cannot be put on the Job");
        }
    }
    // After a lost race the watch delivers the newer Job, and the write that was lost should not wait.
    failures.state = (!reconciler.has_lost_race).then_some(state);
    let hold_left = reconciler.stamped.job.as_ref().and_then(|job| setback.hold_left(job, Timestamp::now()));
    let pause = failures.pause();
    let pause = pause.min(hold_left.filter(|left| !left.is_zero()).unwrap_or(Duration::MAX));
    backoffs.postpone(uid, failures, pause, Instant::now());
    Action::requeue(pause)
}

/// Makes one attempt to record a Job that is gone. Returns an error if another attempt is worth making.
pub(super) async fn record_gone(context: &Context, stamped: &StampedJob) -> std::result::Result<(), ()> {
    match Reconciler::new(context, stamped.clone()).await.take_steps().await {
        Ok(action) if action == Action::await_change() => Ok(()),
        Ok(_requeue) => Err(()),
        Err(error) => {
            let uid = stamped.uid().unwrap_or_default();
            let (_, setback) = context.failing_jobs.add(&uid, error.to_string(), error.is_refusal(), Instant::now());
            count_failure(context, stamped, &setback.cause);
            if setback.is_lasting_refusal() { Ok(()) } else { Err(()) }
        }
    }
}

/// Makes the edits that [`Setback::next`] names. Returns true if one has dropped the finalizer.
async fn work_around(reconciler: &mut Reconciler<'_>, setback: &Setback) -> Result<bool> {
    // A Job may have to be failed before it loses its finalizer.
    for _ in 0..2 {
        let Some(job) = reconciler.stamped.job.clone() else { break };
        reconciler.facts = reconciler.known_record();
        let Step::Edit(edit) = reconciler.decide(&job, |facts, now| setback.next(&job, facts, now)).await? else {
            break;
        };
        let wait = reconciler.edit(&job, &edit).await?;
        if edit == Edit::DropFinalizer && !reconciler.has_lost_race {
            if job.stamp.outcome.is_none() {
                reconciler.publish(setback.unrecorded_event()).await;
            }
            return Ok(true);
        }
        if wait.is_some() || job.presence == Presence::Live {
            break;
        }
    }
    Ok(false)
}

/// Publishes each new cause once, and keeps it in an annotation. The Event comes first, since the patch may fail too.
async fn report(reconciler: &mut Reconciler<'_>, setback: &Setback, reported: &mut Option<String>) -> Result<()> {
    let Some(job) = reconciler.stamped.job.clone() else { return Ok(()) };
    let event = setback.event_about(&job, &reconciler.known_record());
    let Some(event) = event.filter(|event| job.error.as_ref() != Some(&event.message)) else { return Ok(()) };
    let patch = Setback::patch(Some(&event.message));
    if reported.as_ref() != Some(&event.message) {
        *reported = Some(event.message.clone());
        reconciler.publish(event).await;
    }
    reconciler.patch(patch, false).await?;
    Ok(())
}

fn count_failure(context: &Context, job: &StampedJob, error: &str) {
    tracing::warn!(namespace = job.namespace(), job = job.name_any(), error);
    context.metrics.count_failure(Loop::Jobs);
}
