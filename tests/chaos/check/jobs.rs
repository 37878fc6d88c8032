//! The promises about each Job's stamp, its success and its record.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    ops::RangeInclusive,
};

use serde_json::Value;

use super::{Evidence, Findings, Promise, deletions, hashes, runs};
use crate::{
    chaos::{
        history::{History, Version, at},
        tasks::{Asked, FORGED, Lane},
    },
    harness::{JobHandle, condition, items},
};

pub fn stamp<'a>(job: &'a Value, key: &str) -> &'a Value {
    JobHandle::stamp(job, key)
}

fn finalized(job: &Value) -> bool {
    items(&job["metadata"]["finalizers"]).contains(&"fencepost.dev/record".into())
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
        let (record, pods) =
            (history.of(&format!("fencepost.dev/jobrecords/{namespace}/{task}")), pods.remove(uid).unwrap_or_default());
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
            job.check_outcome(findings);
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

    /// The config that it ran on: what its stamp says, or without one what was live when it was created.
    pub fn config(&self) -> String {
        let stamped = JobHandle::config_hash(&self.versions.last().unwrap().object).as_str().map(str::to_owned);
        stamped.unwrap_or_else(|| self.live(&(self.versions[0].at..=self.versions[0].at)).pop_first().unwrap())
    }

    pub fn plan(&self) -> String {
        hashes::plan(&self.config(), text(stamp(&self.versions[0].object, "workload-hash")))
    }

    /// Whether it showed success before anyone deleted it.
    pub fn succeeded_in_time(&self) -> bool {
        self.success().is_some_and(|version| version.object["metadata"]["deletionTimestamp"].is_null())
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
        let touched = self.first(|job| job["spec"]["suspend"] == true || finalized(job) || failed_as_superseded(job));
        findings.check(Promise::WarnOnlyObserves, touched.is_none() && self.entries().len() <= 1, || self.to_string());
    }

    fn check_stamp(&self, findings: &mut Findings) {
        for (window, job) in self.stampings() {
            let config = text(JobHandle::config_hash(job));
            let plan = hashes::plan(config, text(stamp(job, "workload-hash")));
            let right = self.live(&window).contains(config) && *stamp(job, "plan-hash") == plan;
            findings.check(Promise::StampedWithLiveConfig, right, || format!("within {window:?}: {self}"));
        }
        for pair in self.versions.windows(2) {
            let (old, new) = (&pair[0].object, &pair[1].object);
            let stays = |key| stamp(old, key).is_null() || stamp(old, key) == stamp(new, key);
            let started = old["spec"]["suspend"] != true;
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

    fn check_outcome(&self, findings: &mut Findings) {
        let dropped = self.first(|job| !finalized(job)).map_or(self.gone, |version| version.at);
        let (entries, told) = (self.entries(), self.first(|job| !stamp(job, "outcome").is_null()));
        // A delete by name that has read one Job can remove its successor instead, whatever finalizers that has.
        let last = &self.versions.last().unwrap().object;
        if finalized(last) && last["metadata"]["deletionTimestamp"].is_null() {
            return findings.check(Promise::RecordedOnceAndFirst, entries.len() <= 1, || self.to_string());
        }
        let ([(recorded, entry)], Some(told)) = (&entries[..], told) else {
            return findings.check(Promise::RecordedOnceAndFirst, false, || self.to_string());
        };
        findings.check(Promise::RecordedOnceAndFirst, *recorded < told.at && told.at < dropped, || self.to_string());

        let job = at(self.versions, *recorded);
        let deleted = !job["metadata"]["deletionTimestamp"].is_null();
        let failing = ["FailureTarget", "Failed"].iter().any(|kind| condition(job, kind)["status"] == "True");
        let true_of_the_job = match text(&entry["outcome"]) {
            "Succeeded" => self.succeeded_in_time() && stamp(job, "verdict") == "Succeeded",
            "Superseded" => stamp(job, "verdict") == "Superseded" || !stamp(job, "superseded").is_null(),
            "Failed" => failing,
            "Skipped" => self.pods.is_empty(),
            "Abandoned" => deleted && !self.succeeded_in_time() && stamp(last, "verdict") != "Succeeded",
            _ => false,
        };
        // A Job that has never started can be stamped again while its outcome is being recorded.
        let names = |job: &Value| entry["planHash"] == *stamp(job, "plan-hash");
        let its_plan = names(job) || (self.pods.is_empty() && self.first(names).is_some());
        let agrees = *stamp(&told.object, "outcome") == entry["outcome"] && its_plan;
        findings.check(Promise::RecordTellsTheTruth, true_of_the_job && agrees, || self.to_string());
    }
}

fn check_record(jobs: &[Job<'_>], findings: &mut Findings) {
    let succeeded = |job: &&Job<'_>| job.entries().iter().any(|(_, entry)| entry["outcome"] == "Succeeded");
    let completions: BTreeMap<_, _> = jobs.iter().filter(succeeded).map(|job| (job.uid, job.plan())).collect();
    let written = || jobs[0].record.iter().filter(|version| !version.object["status"].is_null());
    for version in written() {
        let (status, case) = (&version.object["status"], || format!("{version:?}"));
        let completed = &status["completed"];
        if !completed.is_null() {
            let real = completions.get(text(&completed["jobUID"])).is_some_and(|plan| completed["planHash"] == *plan);
            findings.check(Promise::RecordTellsTheTruth, real, case);
        }
        let says = condition(&version.object, "UpToDate")["status"] == "True";
        findings.check(Promise::UpToDateIsRight, says == (completed["planHash"] == status["planHash"]), case);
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
        write!(f, "Job {} in {}, pods {pods:?}, recorded {:?}", self.uid, self.namespace, self.entries())?;
        for Version { at, object } in self.versions {
            let marks =
                ["plan-hash", "waiting-for", "superseded", "verdict", "outcome"].map(|key| text(stamp(object, key)));
            let conditions: Vec<_> =
                items(&object["status"]["conditions"]).iter().map(|it| text(&it["type"])).collect();
            let (suspended, deleted) = (&object["spec"]["suspend"], text(&object["metadata"]["deletionTimestamp"]));
            write!(f, "\n      {at}: {marks:?} suspend {suspended} {conditions:?} {deleted}")?;
        }
        Ok(())
    }
}
