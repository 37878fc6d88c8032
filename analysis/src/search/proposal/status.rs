//! The StatusGuard rules that would have refused a write of the finding, and no write of a clean run.

use fencepost_protocol::{
    User, WriteScope, json,
    status::{Facts, Guard, Write},
};
use serde_json::json;

use super::{
    Draft, Evidence, Rule,
    family::{self, Follows},
    target,
};
use crate::search::{OperatorWrite, Play, fields};

pub(super) fn drafts(evidence: Evidence<'_>) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for write in evidence.suspects().filter(|write| evidence.play.samples.contains(&write.id)) {
        let is_refused_by = |draft: &Draft| compile(draft).is_some_and(|guard| refuses(&guard, evidence.play, write));
        let refuses_a_clean_write = |draft: &Draft| {
            let mut writes = evidence.cleans.iter().flat_map(|play| play.writes.iter().map(move |write| (play, write)));
            compile(draft).is_none_or(|guard| writes.any(|(play, write)| refuses(&guard, play, write)))
        };
        if !drafts.iter().any(is_refused_by) {
            let empty = draft(&write.id.resource);
            let mut candidates = candidates(evidence, write).into_iter().map(|rule| empty.with(rule));
            drafts.extend(candidates.find(|draft| is_refused_by(draft) && !refuses_a_clean_write(draft)));
        }
    }
    drafts
}

pub(super) fn draft(resource: &str) -> Draft {
    Draft::new("StatusGuard", &[resource], vec![("target", target(resource))])
}

/// A status that names its generation says which spec it is for. So does one that repeats a field of the spec.
fn candidates(evidence: Evidence<'_>, write: &OperatorWrite) -> Vec<Rule> {
    let Some(version) = evidence.play.version_of(write) else { return Vec::new() };
    let generations =
        version.fields.keys().filter(|path| fields::is_observed_generation(path) && family::is_steady(path));
    let current = generations.map(|path| {
        let meaning = "The status changes only for the spec as it is now.".to_owned();
        Rule::new("for-this-spec", meaning, ("generation", json!({"path": path, "level": "Current"})))
    });
    let settled = family::settled_moments(evidence.cleans).filter_map(|(play, at)| play.object_at(&write.id, at));
    let follows = family::follows(settled.map(|object| (object, object)), |path| path.starts_with("/status/"));
    let repeats = follows.into_iter().map(|Follows { path, field }| {
        let check = json!({"path": path, "operator": "Equals", "valueFrom": {"path": field}});
        let when = ["Changed", "Exists"].map(|operator| json!({"path": path, "operator": operator}));
        Rule::new("repeats-the-spec", format!("{path} changes only to the value of {field}."), ("require", check))
            .when(when.into())
    });
    current.chain(repeats).collect()
}

fn compile(draft: &Draft) -> Option<Guard> {
    Guard::compile(&serde_json::from_value(draft.manifest("Enforce")).ok()?).ok()
}

fn refuses(guard: &Guard, play: &Play, write: &OperatorWrite) -> bool {
    let version = play.version_of(write).filter(|_| guard.spec.target.to_string() == write.id.resource);
    let Some((old, new)) = version.and_then(|it| it.before.as_deref().zip(it.after.as_deref())) else { return false };
    let mut new = new.clone();
    json::put(&mut new, &["metadata", "resourceVersion"], None);
    let write = Write::new(WriteScope::between(old, &new, None), User::default(), Some(old.clone()), &new);
    !guard.judge(&write, None, &Facts::default()).violations.is_empty()
}
