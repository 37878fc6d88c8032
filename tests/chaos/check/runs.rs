//! The promises about which of a task's Jobs may start.

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::{
    Findings, Promise, hashes,
    jobs::{Job, failed_as_superseded, stamp, text},
};
use crate::{
    chaos::{
        history::{History, Version, at, during},
        tasks::{Lane, Request},
    },
    harness::JobHandle,
};

struct Start<'a> {
    job: &'a Job<'a>,
    at: u64,
    /// When the Job got its claim. That is `at` if it never did.
    claimed: u64,
    /// What the admin had written in the record when the Job got its claim.
    permission: &'a Value,
}

pub fn check(jobs: &[Job<'_>], findings: &mut Findings) {
    let mut starts: Vec<_> = jobs.iter().filter_map(Start::of).collect();
    starts.sort_by_key(|start| start.at);
    for start in &starts {
        let job = start.job;
        let status = &at(start.job.record, start.at)["status"];
        let claimed = status["claim"]["jobUID"] == job.uid && status["consumedPlanHash"] == job.plan();
        let waited = job.pods.iter().all(|pod| pod[0].at > start.at);
        findings.check(Promise::ClaimBeforeStart, claimed && waited, || job.to_string());
        if let Some(completed) = job.v1_completion() {
            findings.check(Promise::NoV1PlanRunsAgain, completed["planHash"] != job.plan_v1(), || job.to_string());
        }
        for older in jobs.iter().filter(|other| is_older(other, job)) {
            let case = || format!("{job}\n    before {older}");
            findings.check(Promise::JobsStartInOrder, !is_in_line(older, start.claimed), case);
        }
        if job.lane.manual_and_pinned {
            let approved = start.permission["approvedPlanHash"] == job.plan();
            findings.check(Promise::OnlyApprovedPlansStart, approved, || job.to_string());
            job.pods.iter().for_each(|pod| check_pin(job, &pod[0], findings));
        }
    }
    for pair in starts.windows(2) {
        let last = &pair[0];
        let next = &pair[1];
        let case = || format!("{}\n    after {}", next.job, last.job);
        let stopped = last.job.pods.iter().all(|pod| ended(pod) < next.at);
        findings.check(Promise::OneJobAtATime, stopped, case);
        // Even a Job that was deleted unseen is recorded before its claim moves on.
        let recorded = last.job.entries().first().is_some_and(|(recorded, _)| *recorded < next.claimed);
        findings.check(Promise::RecordedOnceAndFirst, recorded, case);
        findings.check(Promise::NoPlanTwiceUnasked, !last.bars(&next.job.plan(), next.permission), case);
    }
    for job in jobs {
        if job.start().is_none() {
            findings.check(Promise::ClaimBeforeStart, job.pods.is_empty(), || job.to_string());
            if job.v1_completion().is_some() {
                findings.check(Promise::NoV1PlanRunsAgain, job.pods.is_empty(), || job.to_string());
            }
        }
        for (skipped, entry) in job.entries().into_iter().filter(|(_, entry)| entry["outcome"] == "Skipped") {
            let last = starts.iter().rfind(|start| start.at < skipped);
            let barred = match last {
                Some(last) => last.bars(text(&entry["planHash"]), &at(job.record, skipped)["spec"]),
                None => job.v1_completion().is_some_and(|completed| completed["planHash"] == job.plan_v1()),
            };
            let honest = if entry["planHash"] == job.plan() {
                job.first(failed_as_superseded).is_none()
            } else {
                job.first(JobHandle::shows_success).is_none()
            };
            findings.check(Promise::NoWrongSkip, barred && honest, || job.to_string());
        }
    }
}

/// Two Jobs that are created at once may be stamped in one order and stored in the other. Then neither is the older.
fn is_older(job: &Job<'_>, other: &Job<'_>) -> bool {
    let stamped = |job: &Job<'_>| text(stamp(&job.versions[0].object, "stamped-at")).parse::<Timestamp>().ok();
    stamped(job) < stamped(other) && job.versions[0].at <= other.versions[0].at
}

/// Whether the Job was held at this revision, with nothing of its own to wait for. A task's Jobs have one workload, so
/// an approval that lets one start is good for all.
fn is_in_line(job: &Job<'_>, revision: u64) -> bool {
    let mut so_far = job.versions.iter().filter(|version| version.at < revision);
    job.start().is_none_or(|start| start.at > revision)
        && job.deleted() > revision
        && job.entries().iter().all(|(recorded, _)| *recorded > revision)
        && !so_far.any(|version| stamp(&version.object, "waiting-for") == "pin")
}

/// Only the plan that has the claim may be refused, and only under `onRepeat: Deny`.
pub fn check_denial(history: &History, refusal: &Request, findings: &mut Findings) {
    let Request { namespace, job, window, .. } = refusal;
    let lane = Lane::of(namespace);
    let task = &job[..1];
    let live = hashes::live(history, namespace, lane.secrets, window);
    let records = during(history.of(&format!("fencepost.dev/jobrecords/{namespace}/{task}")), window.clone());
    let spent = records.iter().any(|record| {
        let claim = &record.object["status"]["claim"];
        live.contains(text(&claim["configHash"])) && record.object["spec"]["rerun"].as_u64() <= claim["rerun"].as_u64()
    });
    findings
        .check(Promise::NoWrongDenial, lane.on_repeat == "Deny" && spent, || format!("{refusal:?} with {records:?}"));
}

impl<'a> Start<'a> {
    fn of(job: &'a Job<'a>) -> Option<Self> {
        let released = job.start()?;
        let names_it = |record: &&Version| {
            let claim = &record.object["status"]["claim"];
            claim["jobUID"] == job.uid
                && claim["revision"].as_u64() == text(stamp(&released.object, "revision")).parse().ok()
        };
        let claim = job.record.iter().find(names_it);
        let (claimed, permission) = claim.map_or((released.at, &Value::Null), |it| (it.at, &it.object["spec"]));
        Some(Self { job, at: released.at, claimed, permission })
    }

    /// Whether `plan` would be a repeat of this run that nothing permits.
    fn bars(&self, plan: &str, permission: &Value) -> bool {
        let spent = self.job.lane.repeat == "Never" || self.job.succeeded_in_time();
        spent && plan == self.job.plan() && permission["rerun"].as_u64() <= self.permission["rerun"].as_u64()
    }
}

pub fn ended(pod: &[Version]) -> u64 {
    pod.iter().find(|version| version.object["status"]["phase"] != "Pending").map_or(u64::MAX, |version| version.at)
}

fn check_pin(job: &Job<'_>, pod: &Version, findings: &mut Findings) {
    let name = text(&pod.object["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"]);
    let copies = job.history.of(&format!("configmaps/{}/{name}", job.namespace));
    let stamped = |copy: &Value| copy["immutable"] == true && hashes::config(copy, None) == job.config();
    let right = copies.first().is_some_and(|copy| copy.at < pod.at && stamped(&copy.object));
    findings.check(Promise::PinnedPodsReadTheStamp, right, || format!("it reads {name}: {job}"));
}
