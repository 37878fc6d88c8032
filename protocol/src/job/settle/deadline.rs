//! Makes a Job's `activeDeadlineSeconds` count from its release.
//!
//! It counts from `status.startTime`, which the webhook keeps off a held Job. A Job can still get one while the webhook is
//! unregistered, and Kubernetes lets nobody remove it. The stamp then says by how much the webhook must extend the deadline.

use k8s_openapi::jiff::Timestamp;

use super::Edit;
use crate::job::{Job, Progress, Stamp};

/// Ten years, in seconds.
const UNTIL_THE_RELEASE: i64 = 10 * 365 * 24 * 3600;

/// Says since when the deadline has been running. That of a suspended Job starts afresh when the Job is resumed.
fn running_since(job: &Job) -> Option<Timestamp> {
    job.start_time.filter(|_| job.active_deadline.is_some() && !job.suspended)
}

/// Keeps a deadline that is running from ending a held Job.
pub(super) fn postpone(job: &Job) -> Option<Edit> {
    let is_due = job.never_started() && job.stamp.waiting_for.is_some() && running_since(job).is_some();
    let deadline_extension = Some(UNTIL_THE_RELEASE);
    (is_due && job.stamp.deadline_extension != deadline_extension)
        .then(|| Edit::Stamp(Stamp { deadline_extension, ..job.stamp.clone() }.into()))
}

/// Gives the seconds of its deadline that the Job has spent held.
pub(super) fn extension_at_release(job: &Job, now: Timestamp) -> Option<i64> {
    // A Job that was started by hand may have got its `startTime` only then.
    if job.is_started_by_hand() && job.stamp.deadline_extension.is_none() {
        return None;
    }
    running_since(job).map(|since| now.duration_since(since).as_secs().max(0))
}

/// Starts the deadline of a released Job. The Job controller does that only along with its first pod, which it may be unable
/// to create.
pub(super) fn start(job: &Job) -> Option<Edit> {
    let may_run = job.stamp.released && job.parallelism > 0 && !job.suspended;
    let is_due = may_run && job.progress == Progress::Idle && job.active_deadline.is_some();
    (is_due && !job.is_queued() && !job.is_managed_elsewhere).then_some(Edit::Start)
}
