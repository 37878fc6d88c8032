//! The promises about status writes.

use std::{collections::HashMap, ops::RangeInclusive};

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::{
    Evidence, Findings, Promise, hashes,
    jobs::{stamp, text},
};
use crate::{
    chaos::{
        history::{History, Version, at, during},
        tasks::Lane,
        writers::{Answer, Rule, Write},
    },
    harness::{JobHandle, merged},
};

pub fn check(evidence: &Evidence, findings: &mut Findings) {
    let history = &evidence.history;
    let id = |status: &Value| status["write"].as_u64();
    let mut landings = HashMap::<_, Vec<_>>::new();
    for pair in history.lives("example.com/widgets/").flat_map(|life| life.windows(2)) {
        let old = &pair[0].object;
        let new = &pair[1];
        if old["status"] != new.object["status"] {
            landings.entry(id(&new.object["status"])).or_default().push((old, new));
        }
        let bare = new.object["metadata"]["annotations"].is_null();
        findings.check(Promise::AnnotationsAreStripped, bare, || format!("{new:?}"));
    }

    for write in &evidence.writes {
        let landed = landings.remove(&id(&write.status)).unwrap_or_default();
        let revisions: Vec<_> = landed.iter().map(|(_, new)| new.at).collect();
        let truthful = match write.answer {
            Answer::Stored(at) => revisions == [at],
            Answer::Stopped(_) | Answer::Outage(_) => revisions.is_empty(),
            Answer::Unknown => revisions.len() <= 1,
        };
        findings.check(Promise::AnswersAreTrue, truthful, || format!("stored at {revisions:?}: {write:?}"));

        let as_sent = |old: &Value| merged(old["status"].clone(), &write.status);
        if let Rule::Excused(_) = write.rule {
            let stopped = matches!(write.answer, Answer::Stopped(_) | Answer::Outage(_));
            let intact = landed.iter().all(|(old, new)| new.object["status"] == as_sent(old));
            findings.check(Promise::ExcusedWritesPass, !stopped && intact, || format!("{write:?}"));
            continue;
        }
        for (old, new) in landed {
            let reads = live_reads(history, write, write.since..=new.at);
            let sound = |status: &Value| reads.iter().any(|stale| !violates(write.rule, old, status, *stale));
            let case = || format!("{write:?} turned {old} into {new:?}");
            findings.check(promise(write.rule), sound(&new.object["status"]), case);
            if sound(&as_sent(old)) {
                findings.check(Promise::HealthyWritesAreStoredAsSent, new.object["status"] == as_sent(old), case);
            }
        }

        let (promise, until) = match write.answer {
            Answer::Stopped(until) => (Promise::NoWrongRefusal, until),
            Answer::Outage(until) if is_prefiltered(write.rule) => (Promise::HealthyWritesOutliveTheWebhook, until),
            _ => continue,
        };
        let widget = history.of(&format!("example.com/widgets/{}/{}", write.namespace, write.widget));
        let olds = during(widget, write.since..=until);
        let reads = live_reads(history, write, write.since..=until);
        let deserved = olds
            .iter()
            .map(|old| &old.object)
            .any(|old| reads.iter().any(|stale| violates(write.rule, old, &as_sent(old), *stale)));
        findings.check(promise, deserved, || format!("{write:?} against {olds:?}"));
    }
}

/// For all that a live read within `window` can have found: whether that shows the write to be stale.
fn live_reads(history: &History, write: &Write, window: RangeInclusive<u64>) -> Vec<bool> {
    let input = |resource| during(history.of(&format!("{resource}/{}/input", write.namespace)), window.clone()).iter();
    let sent = &write.status;
    match write.rule {
        Rule::ReadFrom => input("configmaps").map(|map| sent["read"] != map.at).collect(),
        Rule::Leader => input("leases")
            .map(|lease| text(&lease.object["spec"]["holderIdentity"]).split('_').next() != sent["pod"].as_str())
            .collect(),
        Rule::ReadFromJob => {
            let jobs = during(history.of(text(&sent["job"])), window.clone()).iter().map(|job| &job.object);
            let stale = |job: &Value| {
                let superseded = !stamp(job, "superseded").is_null() || stamp(job, "verdict") == "Superseded";
                if job["metadata"]["uid"] != sent["uid"] || superseded {
                    return vec![true];
                }
                let namespace = text(&job["metadata"]["namespace"]);
                let live = hashes::live(history, namespace, Lane::of(namespace).secrets, &window);
                live.iter().map(|config| JobHandle::config_hash(job) != config).collect()
            };
            let reads: Vec<_> = jobs.flat_map(stale).collect();
            if reads.is_empty() { vec![true] } else { reads }
        }
        Rule::AfterJob => newest_job_reads(history, sent, &window),
        _ => vec![false],
    }
}

/// The write may land if any Job of its task has succeeded on a config of the window, or if there may be none to judge.
/// It may be refused unless one Job was the newest all that time, and a success on every config of the window.
fn newest_job_reads(history: &History, sent: &Value, window: &RangeInclusive<u64>) -> Vec<bool> {
    let namespace = text(&sent["jobs"]);
    let prefix = format!("jobs/{namespace}/");
    let is_of_task = |life: &&[Version]| life[0].object["metadata"]["labels"]["task"] == sent["task"];
    let jobs: Vec<_> = history.lives(&prefix).filter(is_of_task).filter(|life| life[0].at <= *window.end()).collect();
    let configs = hashes::live(history, namespace, false, window);
    let succeeded_on = |job: &Value, config: &String| {
        JobHandle::shows_success(job) && JobHandle::config_hash(job) == config && stamp(job, "superseded").is_null()
    };
    let mut so_far = jobs.iter().copied().flatten().filter(|version| version.at <= *window.end());
    let has_success = so_far.any(|it| configs.iter().any(|config| succeeded_on(&it.object, config)));

    let records = format!("fencepost.dev/jobrecords/{namespace}/{}", text(&sent["task"]));
    let is_recorded = !at(history.of(&records), *window.start())["status"]["latest"].is_null();
    let is_there = |life: &&[Version]| {
        life[0].at <= *window.start() && during(life, window.clone()).iter().all(|it| !it.object.is_null())
    };
    let may_land = has_success || !(is_recorded || jobs.iter().any(is_there));

    let newest = jobs.iter().max_by_key(|life| text(stamp(&life[0].object, "stamped-at")).parse::<Timestamp>().ok());
    let must_land = newest.is_none_or(|life| {
        let counts =
            |job: &Value| stamp(job, "verdict") != "Superseded" && configs.iter().all(|it| succeeded_on(job, it));
        is_there(life) && during(life, window.clone()).iter().all(|it| counts(&it.object))
    });
    may_land.then_some(false).into_iter().chain((!must_land).then_some(true)).collect()
}

fn violates(rule: Rule, widget: &Value, new: &Value, read_is_stale: bool) -> bool {
    let old = &widget["status"];
    let inner = |status: &Value| status["state"].as_str().unwrap().parse::<Value>().unwrap()["count"].as_u64();
    match rule {
        Rule::Fence => new["read"] != widget["metadata"]["generation"],
        Rule::Generation => new["observedGeneration"].as_u64() < old["observedGeneration"].as_u64(),
        Rule::Monotonic => new["count"].as_u64() < old["count"].as_u64(),
        Rule::MonotonicInJson => inner(new) < inner(old),
        Rule::Transitions => matches!(
            (old["phase"].as_str().unwrap(), new["phase"].as_str().unwrap()),
            ("Pending", "Done") | ("Running", "Pending") | ("Done", "Running")
        ),
        Rule::Freeze => new["rolling"] == true && new["hash"] != old["hash"],
        Rule::Require => new["ok"] == true && !new["reason"].is_null(),
        Rule::Quiet => {
            let follows_edit = widget["metadata"]["generation"] != 1 && widget["metadata"]["editedSinceStatus"] == true;
            new["probe"]["up"] == old["probe"]["up"] && !old["write"].is_null() && !follows_edit
        }
        Rule::Claim => new["consumed"] != widget["spec"]["approved"] || new["consumed"] == old["consumed"],
        Rule::ReadFrom | Rule::ReadFromJob | Rule::AfterJob | Rule::Leader => read_is_stale,
        Rule::Excused(_) => false,
    }
}

fn promise(rule: Rule) -> Promise {
    match rule {
        Rule::Fence => Promise::FenceHolds,
        Rule::Generation => Promise::GenerationHolds,
        Rule::Monotonic | Rule::MonotonicInJson => Promise::MonotonicHolds,
        Rule::Transitions => Promise::TransitionsHold,
        Rule::Freeze => Promise::FreezeHolds,
        Rule::Require => Promise::RequireHolds,
        Rule::Quiet => Promise::QuietHolds,
        Rule::Claim => Promise::OneClaimantWins,
        Rule::ReadFrom => Promise::ReadFromHolds,
        Rule::ReadFromJob => Promise::ReadFromJobHolds,
        Rule::AfterJob => Promise::AfterJobHolds,
        Rule::Leader => Promise::OnlyTheLeaderWrites,
        Rule::Excused(_) => Promise::ExcusedWritesPass,
    }
}

fn is_prefiltered(rule: Rule) -> bool {
    !matches!(
        rule,
        Rule::MonotonicInJson
            | Rule::Quiet
            | Rule::Claim
            | Rule::ReadFrom
            | Rule::ReadFromJob
            | Rule::AfterJob
            | Rule::Leader
    )
}
