//! How the webhook keeps a Job from starting, and lets it go.
//!
//! A held Job has `parallelism: 0`. Deploy tools then take it for unfinished, whereas Flux takes a suspended Job for a
//! healthy one. Only the webhook edits the fields involved, so none of them changes its owner in `managedFields`.

use serde_json::Value;

use crate::{
    job::{Job, Suspender, kueue, stamp::PIN_LABEL, state::has_finalizer, velero},
    json, names,
};

/// Holds a Job, or keeps it held. `in_queue` says that the stored Job has Kueue's label.
pub(super) fn apply(job: &mut Job, in_queue: bool) {
    let by_suspend = job.stamp.parallelism.is_none()
        && (job.holds_by_suspend || job.stamp.suspended_by == Some(Suspender::Fencepost));
    if in_queue {
        // Without its label Kueue would forget the Job, but keep the quota.
        job.stamp.queue_name = None;
    } else if by_suspend || job.stamp.queue_name.is_some() {
        job.stamp.queue_name = job.queue_label.take().or(job.stamp.queue_name.take());
    }
    if by_suspend {
        if !job.suspended || job.stamp.suspended_by.is_none() {
            let theirs = job.is_queued() || job.suspended;
            job.stamp.suspended_by = Some(if theirs { Suspender::Creator } else { Suspender::Fencepost });
        }
        job.suspended = true;
    } else {
        take_parallelism(job);
        job.stamp.suspended_by = job.suspended.then_some(Suspender::Creator);
    }
}

/// Gives the Job back what [`apply`] took. A queued Job goes to Kueue suspended, so that Kueue sizes it anew.
pub(super) fn lift(job: &mut Job) {
    return_parallelism(job);
    job.queue_label = job.queue_label.take().or(job.stamp.queue_name.take());
    job.is_gated = false;
    job.suspended |= job.is_queued();
    job.stamp.suspended_by = job.suspended.then_some(Suspender::Creator);
}

/// Does the same for a Job that has ended without starting.
///
/// Flux would take a suspended Job for healthy even if it has failed. So a queue label that was taken stays off, since Kueue
/// lets that label change only on a suspended Job.
pub(super) fn lift_after_end(job: &mut Job) {
    return_parallelism(job);
    if job.stamp.suspended_by == Some(Suspender::Fencepost) || job.is_gated {
        job.suspended = false;
        job.stamp.suspended_by = None;
        job.is_gated = false;
    }
}

/// Moves the Job's parallelism into its stamp.
pub(super) fn take_parallelism(job: &mut Job) {
    job.stamp.parallelism = Some(job.own_parallelism());
    job.parallelism = 0;
}

fn return_parallelism(job: &mut Job) {
    job.parallelism = job.own_parallelism();
    job.stamp.parallelism = None;
}

/// Writes the stamp and the finalizer of `job` into `object`.
pub(super) fn write_metadata(job: &Job, object: &mut Value) {
    json_patch::merge(object, &job.stamp.patch());
    set_finalizer(object, job.finalizer);
}

/// Writes the fields of a hold into `object`.
pub(super) fn write_spec(job: &Job, object: &mut Value) {
    json::put(object, &["spec", "suspend"], Some(job.suspended.into()));
    json::put(object, &["spec", "parallelism"], Some(job.parallelism.into()));
    json::put(object, &["metadata", "labels", kueue::QUEUE_LABEL], job.queue_label.clone().map(Value::from));
    kueue::set_gate(object, job.is_gated);
    if job.stamp.is_pinned() {
        json::put(object, &PIN_LABEL, Some("true".into()));
    }
    if job.excludes_pods_from_backup {
        json::put(object, &velero::EXCLUDE_PODS, Some("true".into()));
    }
    if let Some(own) = job.active_deadline {
        let seconds = own.as_secs().saturating_add(job.stamp.deadline_extension.unwrap_or(0));
        json::put(object, &["spec", "activeDeadlineSeconds"], Some(seconds.into()));
    }
}

pub(super) fn set_finalizer(object: &mut Value, wanted: bool) {
    if has_finalizer(&object["metadata"]) != wanted {
        let others = json::items(&object["metadata"]["finalizers"]).iter().filter(|it| *it != names::FINALIZER);
        let finalizers = others.cloned().chain(wanted.then(|| names::FINALIZER.into())).collect();
        json::put(object, &["metadata", "finalizers"], Some(finalizers));
    }
}
