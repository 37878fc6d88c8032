//! The promises about the Jobs that Fencepost deletes.

use super::{
    Findings, Promise,
    jobs::{Job, has_finished, stamp},
    runs::ended,
};
use crate::chaos::{
    history::at,
    tasks::{Asked, Request},
};

pub fn check(job: &Job<'_>, requests: &[Request], findings: &mut Findings) {
    let deleted = job.deleted();
    let before = at(job.versions, deleted - 1);
    let by_a_user = requests.iter().any(|request| {
        let overlaps = *request.window.start() < job.gone && deleted <= *request.window.end();
        overlaps
            && request.kind == Asked::Deletion
            && request.namespace == job.namespace
            && before["metadata"]["name"] == request.job
    });
    // Kubernetes deletes a finished Job when its TTL is up.
    if by_a_user || has_finished(before) {
        return;
    }
    let due = job.lane.mode == "Enforce" && job.lane.superseded == "Delete" && stamp(before, "outcome") == "Superseded";
    findings.check(Promise::NoWrongDeletion, due, || job.to_string());
    // A replacement can have its name as soon as it is gone.
    let stopped = job.pods.iter().all(|pod| ended(pod) < job.gone);
    findings.check(Promise::NoReplacementOverlaps, stopped, || job.to_string());
}
