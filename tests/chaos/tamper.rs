//! Some promises can only be broken by Fencepost, so a run without guards says nothing about their checks. For those,
//! the evidence of a good run is forged.

use serde_json::{Value, json};

use super::{
    check::{Evidence, Promise},
    history::Version,
    tasks::{Asked, SECRET},
    writers::{Answer, Rule},
};

pub const PROMISES: [Promise; 16] = [
    Promise::AnswersAreTrue,
    Promise::HealthyWritesAreStoredAsSent,
    Promise::NoWrongRefusal,
    Promise::HealthyWritesOutliveTheWebhook,
    Promise::ExcusedWritesPass,
    Promise::AnnotationsAreStripped,
    Promise::NoWrongSupersession,
    Promise::RecordTellsTheTruth,
    Promise::NoWrongSkip,
    Promise::NoWrongDenial,
    Promise::NoSuspendedFalse,
    Promise::NoWrongDeletion,
    Promise::NoReplacementOverlaps,
    Promise::WarnOnlyObserves,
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
    edit("jobs/", json!({"spec": {"suspend": true}}));
}
