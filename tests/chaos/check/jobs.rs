//! The promises about each Job's stamp, its success and its record.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    ops::RangeInclusive,
};

use serde_json::Value;

use super::{Evidence, Findings, Promise, deletions, hashes, holds, runs};
use crate::{
    chaos::{
        history::{History, Version, at},
        tasks::{Asked, FORGED, Lane, V1_JOB},
    },
    harness::{JobHandle, condition, items},
};

pub fn stamp<'a>(job: &'a Value, key: &str) -> &'a Value {
    JobHandle::stamp(job, key)
}

pub fn has_finalizer(job: &Value) -> bool {
    items(&job["metadata"]["finalizers"]).contains(&"fencepost.dev/record".into())
}

pub fn is_deleted(job: &Value) -> bool {
    !job["metadata"]["deletionTimestamp"].is_null()
}

pub fn has_finished(job: &Value) -> bool {
    ["Complete", "Failed"].iter().any(|kind| condition(job, kind)["status"] == "True")
}

fn shows_failure(job: &Value) -> bool {
    ["FailureTarget", "Failed"].iter().any(|kind| condition(job, kind)["status"] == "True")
}

/// Whether the Job shows a success or a failure, though it may not have finished yet.
pub fn has_ended(job: &Value) -> bool {
    JobHandle::shows_success(job) || shows_failure(job)
}

/// A Job that fails while the webhook is down gets no finalizer, because no outage may keep it from failing.
pub fn failed_unkept(job: &Value) -> bool {
    shows_failure(job) && !has_finalizer(job)
}

pub fn failed_as_superseded(job: &Value) -> bool {
    condition(job, "FailureTarget")["reason"] == "ConfigSuperseded"
}

pub struct Job<'a> {
    pub history: &'a History,
    pub lane: &'static Lane,
    pub namespace: &'a str,
    pub uid: &'a str,
    /// Without the deletion.
    pub versions: &'a [Version],
    pub gone: u64,
    /// The life of each of its pods.
    pub pods: Vec<&'a [Version]>,
    pub record: &'a [Version],
}

pub fn check(evidence: &Evidence, findings: &mut Findings) {
    let Evidence { history, requests, .. } = evidence;
    let mut pods = BTreeMap::<_, Vec<_>>::new();
    for life in history.lives("pods/") {
        pods.entry(text(&life[0].object["metadata"]["ownerReferences"][0]["uid"])).or_default().push(life);
    }
    let mut tasks = BTreeMap::<_, Vec<_>>::new();
    for life in history.lives("jobs/") {
        let (deletion, versions) = life.split_last().unwrap();
        let metadata = &versions[0].object["metadata"];
        let [namespace, uid, task] = [&metadata["namespace"], &metadata["uid"], &metadata["labels"]["task"]].map(text);
        let lane = Lane::of(namespace);
        let record = history.of(&format!("fencepost.dev/jobrecords/{namespace}/{task}"));
        let pods = pods.remove(uid).unwrap_or_default();
        let job = Job { history, lane, namespace, uid, versions, gone: deletion.at, pods, record };
        tasks.entry((namespace, task)).or_default().push(job);
    }
    for refusal in requests.iter().filter(|request| request.kind == Asked::Refused) {
        runs::check_denial(history, refusal, findings);
    }
    for jobs in tasks.values() {
        for job in jobs {
            deletions::check(job, requests, findings);
        }
        if jobs[0].lane.mode != "Enforce" {
            for job in jobs {
                job.check_observed(findings);
            }
            continue;
        }
        for job in jobs {
            job.check_stamp(findings);
            job.check_verdict(findings);
            job.check_withheld(findings);
            job.check_outcome(findings);
            holds::check(job, findings);
        }
        check_record(jobs, findings);
        if jobs[0].lane.repeat != "Always" {
            runs::check(jobs, findings);
        }
    }
}

impl Job<'_> {
    pub fn first(&self, holds: impl Fn(&Value) -> bool) -> Option<&Version> {
        self.versions.iter().find(|version| holds(&version.object))
    }

    /// The first version that lets the Job controller make pods. A Job that finishes unstarted has none.
    pub fn start(&self) -> Option<&Version> {
        self.first(|job| job["spec"]["parallelism"] != 0 && job["spec"]["suspend"] != true && !has_finished(job))
    }

    /// The revision at which its deletion began.
    pub fn deleted(&self) -> u64 {
        self.first(is_deleted).map_or(self.gone, |version| version.at)
    }

    /// The completion that an earlier release has left in its task's record, if there is one.
    pub fn v1_completion(&self) -> Option<&Value> {
        let mut completions = self.record.iter().map(|record| &record.object["status"]["completed"]);
        completions.find(|completed| completed["jobUID"] == V1_JOB)
    }

    /// The config that it ran on: what its stamp says, or without one what was live when it was created.
    pub fn config(&self) -> String {
        let stamped = JobHandle::config_hash(&self.versions.last().unwrap().object).as_str().map(str::to_owned);
        stamped.unwrap_or_else(|| self.live(&(self.versions[0].at..=self.versions[0].at)).pop_first().unwrap())
    }

    pub fn plan(&self) -> String {
        hashes::plan(&self.config(), &hashes::workload_v2(&self.versions[0].object))
    }

    pub fn plan_v1(&self) -> String {
        hashes::plan(&self.config(), &hashes::workload_v1(&self.versions[0].object))
    }

    /// Whether it showed success before anyone deleted it.
    pub fn succeeded_in_time(&self) -> bool {
        self.success().is_some_and(|version| !is_deleted(&version.object))
    }

    /// The first version that shows success, unless the Job was skipped.
    pub fn success(&self) -> Option<&Version> {
        self.first(JobHandle::shows_success).filter(|version| stamp(&version.object, "verdict") != "Skipped")
    }

    /// The versions of the record that add this Job to its history, with the entry.
    pub fn entries(&self) -> Vec<(u64, &Value)> {
        let entry = |record| {
            items(Value::pointer(record, "/status/history").unwrap_or(&Value::Null))
                .iter()
                .find(|run| run["jobUID"] == self.uid)
        };
        let added = self.record.windows(2).filter(|pair| entry(&pair[0].object).is_none());
        added.filter_map(|pair| Some((pair[1].at, entry(&pair[1].object)?))).collect()
    }

    fn live(&self, window: &RangeInclusive<u64>) -> BTreeSet<String> {
        hashes::live(self.history, self.namespace, self.lane.secrets, window)
    }

    /// For each stamp that it has had: the revisions in which the config was read, and the Job with that stamp.
    fn stampings(&self) -> Vec<(RangeInclusive<u64>, &Value)> {
        let created = &self.versions[0];
        let sent = text(&created.object["metadata"]["annotations"]["since"]).parse().unwrap();
        let again = self
            .versions
            .windows(2)
            .filter(|pair| JobHandle::config_hash(&pair[0].object) != JobHandle::config_hash(&pair[1].object));
        let again = again.map(|pair| (pair[0].at..=pair[1].at, &pair[1].object));
        [(sent..=created.at, &created.object)].into_iter().chain(again).collect()
    }

    /// Outside Enforce an outage blocks nothing, so neither a stamp nor an outcome is promised.
    fn check_observed(&self, findings: &mut Findings) {
        let is_held = |job: &Value| job["spec"]["suspend"] == true || job["spec"]["parallelism"] == 0;
        let touched = self.first(|job| is_held(job) || has_finalizer(job) || failed_as_superseded(job));
        findings.check(Promise::WarnOnlyObserves, touched.is_none() && self.entries().len() <= 1, || self.to_string());
    }

    fn check_stamp(&self, findings: &mut Findings) {
        for (window, job) in self.stampings() {
            let config = text(JobHandle::config_hash(job));
            let plan = hashes::plan(config, &hashes::workload_v2(job));
            let right = self.live(&window).contains(config) && *stamp(job, "plan-hash") == plan;
            findings.check(Promise::StampedWithLiveConfig, right, || format!("within {window:?}: {self}"));
        }
        for Version { at, object } in self.versions {
            let right = *stamp(object, "workload-hash") == hashes::workload_v2(object)
                && *stamp(object, "workload-hash-v1") == hashes::workload_v1(object);
            findings.check(Promise::StampHasBothWorkloadHashes, right, || format!("at {at}: {object}"));
        }
        for pair in self.versions.windows(2) {
            let old = &pair[0].object;
            let new = &pair[1].object;
            let stays = |key| stamp(old, key).is_null() || stamp(old, key) == stamp(new, key);
            let started = self.start().is_some_and(|start| start.at <= pair[0].at);
            let kept = ["record", "superseded", "verdict", "outcome"].into_iter().all(stays)
                && (!started || (stays("plan-hash") && JobHandle::config_hash(old) == JobHandle::config_hash(new)))
                && !new["metadata"]["annotations"].as_object().unwrap().values().any(|value| value == FORGED);
            findings.check(Promise::StampIsKept, kept, || format!("at {}: {self}", pair[1].at));
            if !stamp(new, "released").is_null() {
                let clean = condition(new, "Suspended")["status"] != "False";
                findings.check(Promise::NoSuspendedFalse, clean, || format!("at {}: {self}", pair[1].at));
            }
        }
    }

    fn check_verdict(&self, findings: &mut Findings) {
        let superseded = |job: &Value| {
            !stamp(job, "superseded").is_null()
                || [stamp(job, "verdict"), stamp(job, "outcome")].contains(&&"Superseded".into())
                || (failed_as_superseded(job) && stamp(job, "verdict") != "Skipped")
        };
        if let Some(success) = self.success() {
            let pod_ends =
                self.pods.iter().filter_map(|pod| pod.iter().find(|it| it.object["status"]["phase"] == "Succeeded"));
            let judged = pod_ends.map(|ended| ended.at).max().unwrap_or(success.at)..=success.at;
            let right = if superseded(&success.object) {
                self.lane.superseded == "Report" && stamp(&success.object, "verdict") == "Superseded"
            } else {
                self.live(&judged).contains(&self.config())
            };
            findings.check(Promise::SuccessOnlyOnStampedConfig, right, || format!("within {judged:?}: {self}"));
        }
        if let Some(marked) = self.first(superseded) {
            let window = *self.stampings().pop().unwrap().0.start()..=marked.at;
            let changed = self.live(&window) != [self.config()].into();
            findings.check(Promise::NoWrongSupersession, changed, || format!("within {window:?}: {self}"));
        }
    }

    /// A Job of several pods may count some of them, but never all, and no more once it is failing.
    fn check_withheld(&self, findings: &mut Findings) {
        if self.lane.superseded == "Report" {
            return;
        }
        let succeeded = |job: &Value| job["status"]["succeeded"].as_u64().unwrap_or(0);
        for pair in self.versions.windows(2) {
            let old = &pair[0].object;
            let new = &pair[1].object;
            if !stamp(new, "superseded").is_null() || failed_as_superseded(new) {
                let rises = shows_failure(new) && succeeded(new) > succeeded(old);
                let withheld = !JobHandle::shows_success(new) && !rises;
                findings.check(Promise::SupersededJobsShowNoSuccess, withheld, || format!("at {}: {self}", pair[1].at));
            }
        }
    }

    fn check_outcome(&self, findings: &mut Findings) {
        let entries = self.entries();
        let told = self.first(|job| !stamp(job, "outcome").is_null());
        // A delete that has read a Job without a finalizer removes what has that name by then, whatever finalizers it has.
        let last = &self.versions.last().unwrap().object;
        if has_finalizer(last) && !is_deleted(last) {
            return findings.check(Promise::RecordedOnceAndFirst, entries.len() <= 1, || self.to_string());
        }
        // A running Job has no finalizer, so one that is deleted may go before a controller has seen that.
        let before_deletion = || at(self.versions, self.deleted() - 1);
        let deleted_while_running =
            self.start().is_some() && (!has_ended(before_deletion()) || failed_unkept(before_deletion()));
        let in_order = match (&entries[..], told) {
            ([(recorded, _)], Some(told)) => *recorded < told.at,
            ([] | [_], None) => deleted_while_running && !stamp(last, "record").is_null(),
            _ => false,
        };
        findings.check(Promise::RecordedOnceAndFirst, in_order, || self.to_string());
        let [(recorded, entry)] = &entries[..] else { return };

        let job = at(self.versions, *recorded);
        let deleted = self.deleted() < *recorded;
        let true_of_the_job = match text(&entry["outcome"]) {
            "Succeeded" => self.succeeded_in_time() && stamp(job, "verdict") == "Succeeded",
            "Superseded" => stamp(job, "verdict") == "Superseded" || !stamp(job, "superseded").is_null(),
            "Failed" => shows_failure(job),
            "Skipped" => self.pods.is_empty(),
            "Abandoned" => deleted && !self.succeeded_in_time() && stamp(last, "verdict") != "Succeeded",
            _ => false,
        };
        // A Job that has never started can be stamped again while its outcome is being recorded.
        let names = |job: &Value| entry["planHash"] == *stamp(job, "plan-hash");
        let its_plan = names(job) || (self.pods.is_empty() && self.first(names).is_some());
        let agrees = told.is_none_or(|told| *stamp(&told.object, "outcome") == entry["outcome"]) && its_plan;
        findings.check(Promise::RecordTellsTheTruth, true_of_the_job && agrees, || self.to_string());
    }
}

fn check_record(jobs: &[Job<'_>], findings: &mut Findings) {
    let succeeded = |job: &&Job<'_>| job.entries().iter().any(|(_, entry)| entry["outcome"] == "Succeeded");
    let mut completions: BTreeMap<_, _> = jobs.iter().filter(succeeded).map(|job| (job.uid, job.plan())).collect();
    if let Some(completed) = jobs[0].v1_completion() {
        completions.insert(V1_JOB, text(&completed["planHash"]).to_owned());
    }
    let written = || jobs[0].record.iter().filter(|version| !version.object["status"].is_null());
    for version in written() {
        let status = &version.object["status"];
        let case = || format!("{version:?}");
        let completed = &status["completed"];
        if !completed.is_null() {
            let real = completions.get(text(&completed["jobUID"])).is_some_and(|plan| completed["planHash"] == *plan);
            findings.check(Promise::RecordTellsTheTruth, real, case);
        }
        let says = condition(&version.object, "UpToDate")["status"] == "True";
        let by_v1 = hashes::plan(text(&status["configHash"]), text(&status["workloadHashV1"]));
        let is = completed["planHash"] == status["planHash"] || completed["planHash"] == by_v1;
        findings.check(Promise::UpToDateIsRight, says == is, case);
    }
    let last = written().next_back().map_or(&Value::Null, |version| &version.object["status"]);
    let now = jobs[0].live(&(u64::MAX..=u64::MAX)).pop_first().unwrap();
    let current = last["planHash"] == hashes::plan(&now, text(&last["workloadHash"]));
    let remembers = completions.is_empty() == last["completed"].is_null();
    findings.check(Promise::UpToDateIsRight, current && remembers, || format!("in the end: {last}"));
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Its life, a line for each version.
impl fmt::Display for Job<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pods: Vec<_> = self.pods.iter().map(|pod| pod[0].at..=pod.last().unwrap().at).collect();
        write!(f, "Job {} in {}, pods {pods:?}, gone at {}", self.uid, self.namespace, self.gone)?;
        write!(f, ", recorded {:?}", self.entries())?;
        for Version { at, object } in self.versions {
            let marks =
                ["plan-hash", "waiting-for", "superseded", "verdict", "outcome"].map(|key| text(stamp(object, key)));
            let conditions: Vec<_> =
                items(&object["status"]["conditions"]).iter().map(|it| text(&it["type"])).collect();
            let parallelism = &object["spec"]["parallelism"];
            let succeeded = &object["status"]["succeeded"];
            let finalizer = has_finalizer(object);
            let deleted = text(&object["metadata"]["deletionTimestamp"]);
            write!(f, "\n      {at}: {marks:?} parallelism {parallelism} succeeded {succeeded} {conditions:?}")?;
            write!(f, " finalizer {finalizer} {deleted}")?;
        }
        Ok(())
    }
}
