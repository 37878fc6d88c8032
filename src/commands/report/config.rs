//! Finds where a JobGuard's `config` does not fit its Jobs, from their records.

use std::collections::BTreeMap;

use fencepost_protocol::{
    guard::SourceId,
    job::{
        plan::pattern::SourcePattern,
        record::spec::{JobRecord, JobRecordStatus},
        spec::{Config, JobGuard},
    },
};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use serde::Serialize;

/// A source is a finding once it has superseded this many of a task's last Jobs. Fewer may be edits by hand.
const AGAIN_AND_AGAIN: usize = 3;
/// Jobs that ended longer ago do not count.
const RECENT: SignedDuration = SignedDuration::from_hours(7 * 24);

/// Something to change in a JobGuard's `config`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct ConfigFinding {
    /// What is wrong, without a full stop.
    pub(crate) problem: String,
    /// What to do, in whole sentences.
    pub(crate) fix: String,
}

impl ConfigFinding {
    /// `records` are those that name the guard.
    pub(crate) fn of_guard(guard: &JobGuard, records: &[JobRecord], now: Timestamp) -> Vec<Self> {
        let name = guard.name_any();
        let config = &guard.spec.policy.config;
        let own: Vec<_> = records.iter().filter_map(|record| Some((record, record.status.as_ref()?))).collect();
        let mut findings = Vec::new();
        for (record, status) in &own {
            let task = format!("{}/{}", record.namespace().unwrap_or_default(), record.name_any());
            for (source, count) in repeated_changes(status, config, now) {
                let edit = if config.only.is_empty() {
                    format!("add the line `- {source}` to its spec.config.ignore")
                } else {
                    format!("take {source} out of its spec.config.only")
                };
                findings.push(Self {
                    problem: format!(
                        "{source} has superseded {count} of the last {} Jobs of task {task}",
                        status.history.len()
                    ),
                    fix: format!("If its changes do not change the work, edit JobGuard {name}, and {edit}."),
                });
            }
        }
        for pattern in &config.ignore {
            let matches: Vec<_> = own.iter().filter_map(|(_, status)| status.ignore_matches.get(pattern)).collect();
            if !matches.is_empty() && !matches.contains(&&true) {
                findings.push(Self {
                    problem: format!(
                        "{pattern} in spec.config.ignore of JobGuard {name} has matched no source of any Job"
                    ),
                    fix:
                        "Correct the pattern, or remove it. A Job's annotation fencepost.dev/sources lists its sources."
                            .to_owned(),
                });
            }
        }
        findings
    }
}

/// Counts the Jobs that each source has superseded, for those that have done so again and again and still count.
fn repeated_changes<'a>(status: &'a JobRecordStatus, config: &Config, now: Timestamp) -> BTreeMap<&'a SourceId, usize> {
    let mut counts = BTreeMap::new();
    let recent = status.history.iter().filter(|run| now.duration_since(run.time) < RECENT);
    for source in recent.flat_map(|run| &run.changed) {
        *counts.entry(source).or_default() += 1;
    }
    let patterns: Vec<SourcePattern> = config.ignore.iter().filter_map(|text| text.parse().ok()).collect();
    let still_counts = |source: &SourceId| {
        status.plan.sources.iter().any(|it| it.id == *source) && !patterns.iter().any(|it| it.names(source, None))
    };
    counts.retain(|source, count| *count >= AGAIN_AND_AGAIN && still_counts(source));
    counts
}
