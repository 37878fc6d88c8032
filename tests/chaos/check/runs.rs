//! The promises about which of a task's Jobs may start.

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
    /// What the admin had written in the record when the Job got its claim.
    permission: &'a Value,
}

pub fn check(jobs: &[Job<'_>], findings: &mut Findings) {
    let mut starts: Vec<_> = jobs.iter().filter_map(Start::of).collect();
    starts.sort_by_key(|start| start.at);
    for start in &starts {
        let (job, status) = (start.job, &at(start.job.record, start.at)["status"]);
        let claimed = status["claim"]["jobUID"] == job.uid && status["consumedPlanHash"] == job.plan();
        let waited = job.pods.iter().all(|pod| pod[0].at > start.at);
        findings.check(Promise::ClaimBeforeStart, claimed && waited, || job.to_string());
        if job.lane.manual_and_pinned {
            let approved = start.permission["approvedPlanHash"] == job.plan();
            findings.check(Promise::OnlyApprovedPlansStart, approved, || job.to_string());
            job.pods.iter().for_each(|pod| check_pin(job, &pod[0], findings));
        }
    }
    for pair in starts.windows(2) {
        let (last, next) = (&pair[0], &pair[1]);
        let case = || format!("{}\n    after {}", next.job, last.job);
        let stopped = last.job.pods.iter().all(|pod| ended(pod) < next.at);
        findings.check(Promise::OneJobAtATime, stopped, case);
        findings.check(Promise::NoPlanTwiceUnasked, !last.bars(&next.job.plan(), next.permission), case);
    }
    for job in jobs {
        for (skipped, entry) in job.entries().into_iter().filter(|(_, entry)| entry["outcome"] == "Skipped") {
            let last = starts.iter().rfind(|start| start.at < skipped);
            let barred = last.is_some_and(|last| last.bars(text(&entry["planHash"]), &at(job.record, skipped)["spec"]));
            let honest = if entry["planHash"] == job.plan() {
                job.first(failed_as_superseded).is_none()
            } else {
                job.first(JobHandle::shows_success).is_none()
            };
            findings.check(Promise::NoWrongSkip, barred && honest, || job.to_string());
        }
    }
}

/// Only the plan that has the claim may be refused, and only under `onRepeat: Deny`.
pub fn check_denial(history: &History, refusal: &Request, findings: &mut Findings) {
    let Request { namespace, job, window, .. } = refusal;
    let (lane, task) = (Lane::of(namespace), &job[..1]);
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
        let resumed = job.first(|job| job["spec"]["suspend"] != true && stamp(job, "verdict") != "Skipped")?;
        let names_it = |record: &&Version| {
            let claim = &record.object["status"]["claim"];
            claim["jobUID"] == job.uid
                && claim["revision"].as_u64() == text(stamp(&resumed.object, "revision")).parse().ok()
        };
        let permission = job.record.iter().find(names_it).map_or(&Value::Null, |record| &record.object["spec"]);
        Some(Self { job, at: resumed.at, permission })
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
