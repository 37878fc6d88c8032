//! Words about a Job or a record that the controller and the commands share.

use super::{
    Job,
    plan::{Plan, Source},
    record::Record,
};
use crate::{guard::SourceKind, json};

/// Says that a Job's stamp cannot be read, and what to do about it.
pub fn unreadable_job(name: &str) -> [String; 2] {
    [
        format!(
            "Job {name} has a stamp that this version of Fencepost cannot read, so it is neither released nor recorded."
        ),
        "Install the version that stamped it, or delete the Job and create it again.".to_owned(),
    ]
}

/// Says that a record does not decode, with the decoder's `error`, and what to do about it.
pub fn unreadable_record(name: &str, error: &str) -> [String; 2] {
    let error = json::one_line(error, 300);
    [
        format!("This version of Fencepost cannot read JobRecord {name}, so its Jobs wait: {error}."),
        "Install the version that wrote the record. If you delete it instead, its plans may run again.".to_owned(),
    ]
}

impl Job {
    /// Lists what can change without making the Job another plan, so that an approval or a skip does not cover it.
    pub fn left_out(&self) -> String {
        let policy = &self.stamp.policy;
        let mut parts = Vec::new();
        if self.stamp.plan.is_v1() {
            parts.push(
                "lifecycle hooks, probes, and the pod's labels, annotations, runtime class and DNS settings (hash v1)"
                    .to_owned(),
            );
        }
        if policy.plan.only.is_empty() {
            parts.push("resources, tolerations, priority, spread, probes that run no command, labels that the pod cannot read, parallelism, and what an image's tag points to".to_owned());
            parts.extend(policy.plan.ignore.iter().cloned());
        } else {
            parts.push(format!("all of the Job but {}", policy.plan.only.join(", ")));
        }
        if !policy.config.only.is_empty() {
            parts.push(format!("all config but {}", policy.config.only.join(", ")));
        } else if !policy.plan.only.is_empty() {
            parts.push("all config".to_owned());
        }
        parts.extend(policy.config.ignore.iter().cloned());
        let unhashed =
            [SourceKind::ConfigMap, SourceKind::Secret].into_iter().filter(|kind| !policy.config.kinds.contains(kind));
        parts.extend(unhashed.map(|kind| format!("what {kind:?}s hold")));
        parts.join("; ")
    }
}

impl Record {
    /// Says how the plan that would run now differs from the one that ran last.
    pub fn changes(&self) -> Vec<String> {
        let now = &self.status.plan;
        let Some(last) = self.status.last_run() else {
            return vec!["nothing has run before".to_owned()];
        };
        let find = |plan: &Plan, like: &Source| plan.sources.iter().find(|source| source.id == like.id).cloned();
        let edited = now.sources.iter().filter_map(|source| match find(last.plan, source) {
            None => Some(format!("{} is new", source.id)),
            Some(was) if was.key_id != source.key_id => {
                Some(format!("{} cannot be compared: the hash key has changed", source.id))
            }
            Some(was) => (was.digest != source.digest).then(|| format!("{} has changed", source.id)),
        });
        let dropped = last.plan.sources.iter().filter(|source| find(now, source).is_none());
        let mut changes: Vec<_> =
            edited.chain(dropped.map(|source| format!("{} is no longer read", source.id))).collect();

        if last.plan.has_workload_of(now) != Some(true) {
            let fields = last.fingerprint.changes(&self.status.fingerprint);
            // The run may have no digests of fields, and a new order of containers or variables changes none.
            if fields.is_empty() {
                changes.push("what runs, or where, has changed".to_owned());
            }
            changes.extend(fields);
        }
        changes
    }
}
