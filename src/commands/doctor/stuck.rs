//! Finds a Job that needs an admin's attention.

use std::time::Duration;

use fencepost_protocol::job::{Job, Presence, Stamp, Wait, describe, has_finalizer};
use k8s_openapi::{api::batch::v1 as batch, jiff::Timestamp};
use kube::ResourceExt;
use serde_json::json;

use crate::commands::{
    explain::explanation::{Explanation, REMOVE_THE_CAUSE},
    report::unready::CHECK_THE_CONTROLLER,
};

/// Checks that a stamped Job has not waited for `stuck_after` or longer. A Job that waits for approval, or for
/// another Job of its task, is never stuck. Returns the problem and its fix.
pub(super) fn check(object: &batch::Job, now: Timestamp, stuck_after: Duration) -> Option<(String, String)> {
    let value = json!(object);
    let namespace = object.namespace()?;
    let name = format!("{namespace}/{}", object.name_any());
    let Some(job) = Job::read(&value) else {
        let [_, fix] = describe::unreadable_job(&name);
        return Stamp::is_on(&value["metadata"])
            .then_some((format!("Job {name} has a stamp that this version cannot read"), fix));
    };
    if let Some(error) = job.error {
        return Some((format!("the controller keeps failing on Job {name}. {error}"), REMOVE_THE_CAUSE.to_owned()));
    }
    let long_ago = |time: Timestamp| now.duration_since(time).unsigned_abs() >= stuck_after;

    let ended_at = object.metadata.deletion_timestamp.as_ref().map(|time| time.0).or(job.progress.finished_at());
    if ended_at.is_some_and(long_ago) && has_finalizer(&value["metadata"]) {
        return Some((
            format!("Job {name} has ended, and still has Fencepost's finalizer"),
            CHECK_THE_CONTROLLER.to_owned(),
        ));
    }
    let waiting_for = job.stamp.waiting_for.clone()?;
    let is_expected = matches!(waiting_for, Wait::Approval | Wait::Job(_));
    if is_expected || job.presence != Presence::Live || !long_ago(job.stamp.stamped_at) {
        return None;
    }
    let fix = if waiting_for.is_brief() {
        CHECK_THE_CONTROLLER.to_owned()
    } else {
        Explanation::of_job(&job, None, &namespace).next.concat()
    };
    Some((format!("Job {name} is waiting for {waiting_for}"), fix))
}

#[cfg(test)]
mod tests {
    use fencepost_protocol::{
        job::testing::patched,
        names::{self, stamp as key},
    };

    use super::*;

    fn second(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// Checks a Job that was stamped at second 0, with a limit of a minute.
    fn check_job(waiting_for: Option<&str>, patch: &str, now: i64) -> Option<(String, String)> {
        let job = json!({"metadata": {
            "name": "migrate", "namespace": "shop", "finalizers": [names::FINALIZER],
            "labels": {names::CONFIG_HASH: "c"},
            "annotations": {
                key::GUARD: "g", key::RECORD: "r", key::MODE: "Enforce", key::FAILURE_POLICY: "Fail", key::POLICY: "{}",
                key::STAMPED_AT: second(0), key::PLAN_HASH: "p", key::WORKLOAD_HASH: "w", key::SOURCES: "[]",
                key::REVISION: "1",
            },
        }});
        let job = patched(&job, &json!({"metadata": {"annotations": {key::WAITING_FOR: waiting_for}}}).to_string());
        check(&serde_json::from_value(patched(&job, patch)).unwrap(), second(now), Duration::from_mins(1))
    }

    #[test]
    fn a_held_job_is_stuck_unless_it_waits_for_approval_or_its_turn() {
        for (waiting_for, now, fix) in [
            ("claim", 59, None),
            ("claim", 60, Some(CHECK_THE_CONTROLLER)),
            ("configmaps/app", 60, Some("Create configmaps/app, with the keys that the Job names.")),
            ("approval", 60, None),
            ("jobs/other", 60, None),
        ] {
            let finding = check_job(Some(waiting_for), "{}", now);
            assert_eq!(finding.as_ref().map(|(_, fix)| fix.as_str()), fix, "{waiting_for} at {now}");
        }
        let stuck = check_job(Some("claim"), "{}", 60).unwrap();
        assert_eq!(stuck.0, "Job shop/migrate is waiting for claim");
        assert_eq!(check_job(None, "{}", 60), None);
        assert_eq!(check_job(Some("claim"), "metadata: {deletionTimestamp: '1970-01-01T00:00:30Z'}", 60), None);
    }

    #[test]
    fn an_ended_job_must_lose_its_finalizer_in_time() {
        let deleted = "metadata: {deletionTimestamp: '1970-01-01T00:00:30Z'}";
        let failed =
            "status: {conditions: [{type: Failed, status: 'True', lastTransitionTime: '1970-01-01T00:00:30Z'}]}";
        for ended in [deleted, failed] {
            assert_eq!(check_job(None, ended, 89), None);
            assert_eq!(
                check_job(None, ended, 90).unwrap().0,
                "Job shop/migrate has ended, and still has Fencepost's finalizer"
            );
        }
        assert_eq!(check_job(None, &format!("{failed}\nmetadata: {{finalizers: [other]}}"), 90), None);
    }
}
