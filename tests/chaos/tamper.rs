//! Some promises can only be broken by Fencepost, so a run without guards says nothing about their checks. For those,
//! the evidence of a good run is forged.

use serde_json::{Value, json};

use super::{
    check::{Evidence, Promise},
    children::{self, Verb},
    history::{History, Version},
    tasks::{Asked, SECRET},
    writers::{Answer, Rule},
};

pub const PROMISES: [Promise; 27] = [
    Promise::AnswersAreTrue,
    Promise::HealthyWritesAreStoredAsSent,
    Promise::NoWrongRefusal,
    Promise::HealthyWritesOutliveTheWebhook,
    Promise::ExcusedWritesPass,
    Promise::AnnotationsAreStripped,
    Promise::SupersededJobsShowNoSuccess,
    Promise::NoWrongSupersession,
    Promise::RecordTellsTheTruth,
    Promise::JobsStartInOrder,
    Promise::NoWrongSkip,
    Promise::NoWrongDenial,
    Promise::NoJobIsSuspended,
    Promise::HeldJobsHaveNoStartTime,
    Promise::RunningJobsHaveNoFinalizer,
    Promise::NoSuspendedFalse,
    Promise::NoWrongDeletion,
    Promise::NoReplacementOverlaps,
    Promise::WarnOnlyObserves,
    Promise::OnlyNeededChildrenAreKept,
    Promise::NoWrongRefusalOfACreate,
    Promise::NoWrongRefusalOfAnUpdate,
    Promise::OnlyDuplicatesAreRefused,
    Promise::OtherWritersPass,
    Promise::ChildAnswersAreTrue,
    Promise::SecretsAppearNowhere,
    Promise::NothingPanics,
];

/// Forges a breach of each of [`PROMISES`].
pub fn forge(evidence: &mut Evidence) {
    let mut healthy = evidence.writes.iter_mut().filter(|write| write.rule == Rule::Generation).filter_map(|write| {
        let Answer::Stored(at) = write.answer else { return None };
        write.since = at - 1;
        Some((write, at))
    });
    for answer in [Answer::Stopped, Answer::Outage] {
        let (write, at) = healthy.next().unwrap();
        write.answer = answer(at);
    }
    healthy.next().unwrap().0.status["lost"] = true.into();
    let excused = evidence.writes.iter_mut().find(|write| matches!(write.rule, Rule::Excused(_))).unwrap();
    excused.answer = Answer::Outage(excused.since);
    evidence.requests.iter_mut().for_each(|request| request.kind = Asked::Refused);
    evidence.logs.extend(["\npanicked at ", SECRET]);

    refuse_stored_children(evidence);
    add_older_jobs(&mut evidence.history, "jobs/strict");

    let mut edit = |prefix: &str, patch: Value| {
        let objects = evidence.history.0.iter_mut().filter(|(key, _)| key.starts_with(prefix));
        for Version { object, .. } in objects.flat_map(|(_, versions)| versions).filter(|it| !it.object.is_null()) {
            json_patch::merge(object, &patch);
        }
    };
    edit("example.com/widgets/claim", json!({"metadata": {"annotations": {"fencepost.dev/claim": "kept"}}}));
    edit("jobs/report", json!({"metadata": {"annotations": {"fencepost.dev/superseded": "configmaps/app"}}}));
    edit("jobs/firmware", json!({"status": {"conditions": [{"type": "Suspended", "status": "False"}]}}));
    edit("fencepost.dev/jobrecords/hook", json!({"status": {"completed": {"jobUID": "none"}}}));
    edit("jobs/observed", json!({"metadata": {"finalizers": ["fencepost.dev/record"]}}));
    edit("jobs/eager", json!({"metadata": {"annotations": {"fencepost.dev/outcome": "Failed"}}}));
    edit("pods/", json!({"status": {"phase": "Pending"}}));
    edit("jobs/hook", json!({"metadata": {"annotations": {"fencepost.dev/superseded": "configmaps/app"}}}));
    edit("jobs/hook", json!({"status": {"succeeded": 3}}));
    edit("jobs/report", json!({"metadata": {"finalizers": ["fencepost.dev/record"]}}));
    edit("jobs/strict", json!({"status": {"startTime": "2000-01-01T00:00:00Z"}}));
    edit("jobs/upgraded", json!({"spec": {"suspend": true}}));
    edit("fencepost.dev/jobrecords/upgraded", json!({"status": {"completed": {"planHash": "v1-another"}}}));
}

/// Says of each write of a child that landed that it was refused, by what was stored when it was sent.
fn refuse_stored_children(evidence: &mut Evidence) {
    for write in &mut evidence.child_writes {
        // The check must fail on the verb that the rule judges, and not merely on the other.
        let is_ruled_on = (write.verb == Verb::Delete) == (write.rule == children::Rule::Keep);
        if is_ruled_on && matches!(write.answer, Answer::Stored(_)) {
            write.answer = Answer::Stopped(write.since);
        }
    }
}

/// Gives each Job under `prefix` an older one, which stays held to the end.
fn add_older_jobs(history: &mut History, prefix: &str) {
    let firsts: Vec<_> = history.lives(prefix).map(|life| life[0].clone()).collect();
    for (index, mut held) in firsts.into_iter().enumerate() {
        let older = json!({"uid": "older", "annotations": {"fencepost.dev/stamped-at": "2000-01-01T00:00:00Z"}});
        json_patch::merge(&mut held.object["metadata"], &older);
        history.0.insert(format!("{prefix}/older-{index}"), vec![held, Version { at: u64::MAX, object: Value::Null }]);
    }
}
