//! Edits a Job's status, so that no deploy tool takes the Job for further along than it is.

use serde_json::Value;

use crate::{
    job::{Job, Progress},
    json,
};

/// `stored` is the stored status, and `job` the object to edit.
pub(super) fn amend(old: &Job, new: &Job, stored: &Value, job: &mut Value) {
    if old.is_held_at_zero() && new.progress.finished_at().is_none() {
        hide_start(stored, job);
    }
    if old.stamp.released || old.is_held_at_zero() {
        hide_resumption(stored, job);
    }
    let is_superseded = old.stamp.superseded.is_some() && old.stamp.withholds();
    if new.progress.shows_failure() && (new.failure.is_some() || is_superseded) {
        hide_success(stored, job);
    }
    // No Job may finish without a startTime, and a suspended Job has none or loses it to Kueue.
    if let Progress::Failed(time) = new.progress
        && new.failure.is_some()
        && new.start_time.is_none()
    {
        json::put(job, &["status", "startTime"], Some(format!("{time:.0}").into()));
    }
}

/// kstatus takes a Job with a `startTime` for healthy, and `activeDeadlineSeconds` counts from it.
///
/// The Job controller stores a `startTime` only along with another change. The rest of its write is kept, so that it has
/// no change left to store. It then sends nothing more for a held Job, even if it restarts while the webhook is down.
pub(super) fn hide_start(stored: &Value, job: &mut Value) {
    json::put(job, &["status", "startTime"], stored.get("startTime").cloned());
}

/// Removes `Suspended: False`, which Argo CD takes for the end of the Job.
fn hide_resumption(stored: &Value, job: &mut Value) {
    // The API server lets startTime move only in a write that shows that condition. The next write loses it.
    let restarts = !stored["startTime"].is_null() && stored["startTime"] != job["status"]["startTime"];
    if let Some(conditions) = job.pointer_mut("/status/conditions").and_then(Value::as_array_mut) {
        conditions.retain(|condition| restarts || condition["type"] != "Suspended" || condition["status"] != "False");
    }
}

/// The Job controller goes on counting the pods of a failing Job, and Helm 3 takes `succeeded` for a success.
fn hide_success(stored: &Value, job: &mut Value) {
    for field in ["succeeded", "completedIndexes"] {
        json::put(job, &["status", field], stored.get(field).cloned());
    }
    json::put(job, &["status", "uncountedTerminatedPods", "succeeded"], None);
}
