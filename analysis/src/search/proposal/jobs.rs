//! The guards for a Job whose success counted for config that it did not run on.

use std::collections::BTreeSet;

use fencepost_protocol::json;
use serde_json::{Value, json};

use super::{Draft, Evidence, Rule, split, status};
use crate::search::{ObjectId, Play, Sample, Version, fields};

const JOBS: &str = "jobs.batch";

/// The JobGuard stops a Job whose config changes while it runs. `afterJob` covers a change after it has succeeded.
pub(super) fn drafts(evidence: Evidence<'_>) -> Vec<Draft> {
    let jobs = evidence.play.versions.iter().filter(|it| it.id.resource == JOBS && evidence.play.is_touched(&it.id));
    let owns_one = |sample: &&Sample| jobs.clone().any(|job| is_owned_by(job.object(), sample));
    let Some(owner) = evidence.samples.iter().find(owns_one) else { return Vec::new() };
    let resource = owner.id.resource.as_str();
    let kind = json!({"group": split(resource).1, "kind": owner.object["kind"]});
    let fields = vec![("owner", kind), ("superseded", json!({"action": "Delete"}))];
    let after_job = after_job(evidence.cleans, owner).map(|rule| status::draft(resource).with(rule));
    [Draft::new("JobGuard", &[resource, JOBS], fields)].into_iter().chain(after_job).collect()
}

fn is_owned_by(job: &Value, owner: &Sample) -> bool {
    let is_to_owner = |it: &Value| it["kind"] == owner.object["kind"] && it["name"] == *owner.id.name;
    json::items(&job["metadata"]["ownerReferences"]).iter().any(is_to_owner)
}

/// Finds the path that records a success. In the clean runs it changes only then, or gets some of its values only then.
fn after_job(cleans: &[&Play], owner: &Sample) -> Option<Rule> {
    let mut changes = Vec::new();
    for play in cleans {
        for version in play.writes.iter().filter(|write| write.id == owner.id).filter_map(|it| play.version_of(it)) {
            let follows_success = follows_a_success(play, version, owner);
            let set = version.replaced.iter().filter_map(|(path, _)| Some((path, version.fields.get(path)?)));
            changes.extend(set.map(|(path, value)| (path, json::text(value), follows_success)));
        }
    }
    let is_usable = |path: &&String| fields::is_steady(path) && !fields::is_observed_generation(path);
    let paths: BTreeSet<_> =
        changes.iter().filter(|(.., after)| *after).map(|(path, ..)| *path).filter(is_usable).collect();
    let rule = |path: &String| {
        let values = |wanted: bool| -> BTreeSet<_> {
            changes
                .iter()
                .filter(|(own, _, after)| *own == path && *after == wanted)
                .map(|(_, value, _)| value)
                .collect()
        };
        let [after, otherwise] = [true, false].map(values);
        let meaning = format!("{path} records a Job's success only while that Job's config is the live one.");
        let rule = Rule::new("ran-on-this-config", meaning, ("afterJob", json!({"path": path})));
        if otherwise.is_empty() {
            return Some(rule);
        }
        after.is_disjoint(&otherwise).then(|| rule.when(vec![json!({"path": path, "operator": "In", "values": after})]))
    };
    paths.into_iter().filter_map(rule).min_by_key(|rule| rule.when.len())
}

/// Whether the newest Job of the owner was there and had succeeded when `version` was written.
fn follows_a_success(play: &Play, version: &Version, owner: &Sample) -> bool {
    let is_created = |it: &&Version| it.id.resource == JOBS && it.before.is_none() && is_owned_by(it.object(), owner);
    let newest: Option<&ObjectId> = play
        .versions
        .iter()
        .filter(is_created)
        .rfind(|it| it.resource_version < version.resource_version)
        .map(|it| &it.id);
    let job = newest.and_then(|id| play.object_at(id, version.resource_version));
    job.is_some_and(|job| job["status"]["succeeded"].as_u64() > Some(0))
}
