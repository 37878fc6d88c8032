//! The promises about how a Job looks while it is held, and about when it has Fencepost's finalizer.

use serde_json::Value;

use super::{
    Findings, Promise,
    jobs::{Job, failed_unkept, has_ended, has_finalizer, has_finished, is_deleted, stamp},
};
use crate::chaos::history::Version;

pub fn check(job: &Job<'_>, findings: &mut Findings) {
    let started = job.start().map_or(u64::MAX, |version| version.at);
    for Version { at, object } in job.versions {
        let case = || format!("at {at}: {job}");
        // Nobody in the run suspends a Job, so only Fencepost can have.
        findings.check(Promise::NoJobIsSuspended, object["spec"]["suspend"] != true, case);
        if *at < started && !has_finished(object) {
            findings.check(Promise::HeldJobsHaveNoStartTime, object["status"]["startTime"].is_null(), case);
        }
        if *at >= started && !has_ended(object) && !is_deleted(object) {
            findings.check(Promise::RunningJobsHaveNoFinalizer, !has_finalizer(object), case);
        }
    }

    // No finalizer can be added to a Job that is being deleted.
    let is_kept = |job: &Value| !is_deleted(job) && !failed_unkept(job);
    let ended = job.first(has_ended).filter(|version| is_kept(&version.object)).map_or(u64::MAX, |it| it.at);
    let lacks_outcome = |job: &Value| stamp(job, "outcome").is_null();
    for Version { at, object } in job.versions.iter().filter(|version| lacks_outcome(&version.object)) {
        if *at < started || *at >= ended {
            findings
                .check(Promise::FinalizerKeepsHeldAndEndedJobs, has_finalizer(object), || format!("at {at}: {job}"));
        }
    }
}
