//! Judges the changes that a watch shows, after the fact.
//!
//! A watch shows what was stored, not who sent it or what they had read. So some rules cannot be judged, and the writer
//! is known only by its field manager.

use std::fmt;

use fencepost_protocol::{
    guard::Violation,
    json,
    mark::Marker,
    recording::Event,
    status::{Facts, Guard, Write},
};
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use crate::{
    churn::{self, Churn},
    fights::{Fight, Fights},
    loops::Loops,
    stream::{self, VersionStream},
    text::shown_key,
};

/// The kinds of finding that `audit` and `provoke` make.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Symptom {
    /// A stored write violates a rule.
    StaleWrite,
    /// Several writes in quick succession said nothing new.
    HotLoop,
    /// Two writers keep undoing each other's change to one field.
    Fight,
    /// An object is created and deleted in a loop.
    CreateLoop,
    /// A child was created against a ChildGuard's rule.
    StaleCreate,
    /// A child was deleted against a ChildGuard's rule.
    StaleDelete,
}

impl Symptom {
    /// The symptom in two words.
    pub fn label(self) -> &'static str {
        match self {
            Self::StaleWrite => "stale write",
            Self::HotLoop => "hot loop",
            Self::Fight => "write fight",
            Self::CreateLoop => "create loop",
            Self::StaleCreate => "stale create",
            Self::StaleDelete => "stale delete",
        }
    }
}

/// One finding of an audit.
#[derive(Debug, Serialize)]
pub struct AuditFinding {
    /// The kind of finding.
    pub finding: Symptom,
    /// The object's `namespace/name`, or its name if it is cluster-scoped.
    pub object: String,
    /// The field manager that most likely wrote, or `unknown`.
    pub manager: String,
    /// What was wrong with the write, for people.
    pub detail: String,
}

impl fmt::Display for AuditFinding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} by {}: {}", self.object, self.manager, self.detail)
    }
}

/// The judgement of one write that a watch has shown.
#[derive(Debug)]
pub struct AuditedWrite {
    /// The object's `namespace/name`, or its name if it is cluster-scoped.
    pub object: String,
    /// The resourceVersion that the write made.
    pub resource_version: Option<u64>,
    /// The field manager that most likely wrote, or `unknown`.
    pub manager: String,
    /// Whether a guard selects the object, and has a rule that can be judged.
    pub is_selected: bool,
    /// The violations of all rules but `quiet`.
    pub violations: Vec<Violation>,
    /// Whether the write violates a `quiet` rule.
    pub is_needless: bool,
    /// Whether the write has no time, and would start a hot loop if it had closely followed those before it.
    pub may_start_a_loop: bool,
    hot_loop: Option<String>,
    fight: Option<String>,
}

impl AuditedWrite {
    /// One finding for each violation, and one for a hot loop or a fight that the write shows.
    pub fn findings(&self) -> impl Iterator<Item = AuditFinding> {
        let stale = self.violations.iter().map(|violation| (Symptom::StaleWrite, violation.to_string()));
        let all = stale.chain(self.hot_loop.clone().map(|detail| (Symptom::HotLoop, detail)));
        let all = all.chain(self.fight.clone().map(|detail| (Symptom::Fight, detail)));
        all.map(|(finding, detail)| AuditFinding {
            finding,
            object: self.object.clone(),
            manager: self.manager.clone(),
            detail,
        })
    }
}

/// Finds stale writes and hot loops in the successive versions of one resource's objects.
#[derive(Default)]
pub struct Auditor {
    guards: Vec<Guard>,
    versions: VersionStream,
    loops: Loops,
    fights: Fights,
    churn: Churn,
    marker: Option<Marker>,
}

impl Auditor {
    /// Also returns a line for each rule or setting that it cannot apply, with the reason. Pass `false` if it is not
    /// known whether the kind has a status subresource: its writes show that.
    ///
    /// With a `marker`, no free text is in the findings.
    pub fn new(guards: Vec<Guard>, has_status_subresource: bool, mut marker: Option<Marker>) -> (Self, Vec<String>) {
        let mut unjudged = Vec::new();
        let guards: Vec<_> = guards.into_iter().filter_map(|guard| guard.for_a_watch(&mut unjudged)).collect();
        if let Some(marker) = &mut marker {
            for guard in &guards {
                guard.add_words_to(&mut marker.words);
            }
        }
        let versions = VersionStream::new(has_status_subresource);
        (Self { guards, versions, marker, ..Self::default() }, unjudged)
    }

    /// Whether any rule of the guards can be judged from a watch.
    pub fn has_rules(&self) -> bool {
        !self.guards.is_empty()
    }

    /// How many objects the auditor remembers.
    pub fn count(&self) -> usize {
        self.versions.object_count()
    }

    /// How often versions were missing.
    pub fn gaps(&self) -> u64 {
        self.versions.gaps()
    }

    /// Looks at the next event before [`Self::audit`] takes it, for a loop of creates and deletes.
    pub fn create_loop(&mut self, event: &Event) -> Option<AuditFinding> {
        self.churn.see(event).then(|| {
            let metadata = &event.object["metadata"];
            let owner = &metadata["ownerReferences"][0];
            let of = owner["kind"].as_str().zip(owner["name"].as_str()).map(|(kind, name)| format!(" for {kind} {name}"));
            let mut creators = json::items(&metadata["managedFields"]).iter().filter(|it| it["subresource"].is_null());
            AuditFinding {
                finding: Symptom::CreateLoop,
                object: stream::object_name(&event.object),
                manager: creators.next().and_then(|it| it["manager"].as_str()).unwrap_or("unknown").to_owned(),
                detail: format!(
                    "it was created{} and deleted {} times in a row, at most {} s apart. A watch does not show who deletes",
                    of.unwrap_or_default(),
                    churn::ROUNDS,
                    churn::GAP.as_secs()
                ),
            }
        })
    }

    /// Takes the next event of the resource, and judges the write that it shows, if it shows one.
    pub fn audit(&mut self, event: Event) -> Option<AuditedWrite> {
        self.loops.follow(&event);
        self.fights.follow(&event);
        self.versions.push(event, |seen| {
            let judgement = Judgement::of(&self.guards, seen.write, self.marker.as_ref());
            let time = seen.time.unwrap_or(Timestamp::UNIX_EPOCH);
            let hot_loop = if judgement.stale.is_empty() {
                self.loops.see(seen.old, &seen.write.new, judgement.quiet_path.as_deref(), time)
            } else {
                None
            };
            let object = stream::object_name(&seen.write.new);
            let fight = seen.time.and_then(|time| self.fights.see(seen.old, &seen.write.new, seen.manager, time));
            let fight = fight.map(|Fight { keys, writers: [first, second], changes }| {
                let keys: Vec<_> = keys.iter().map(|key| shown_key(key, &object, self.marker.as_ref())).collect();
                let path = format!("/{}", keys.join("/"));
                format!("{first} and {second} keep undoing each other's change to {path}: {changes} changes in turn")
            });
            AuditedWrite {
                object,
                fight,
                resource_version: seen.resource_version,
                manager: seen.manager.to_owned(),
                is_selected: judgement.is_selected,
                violations: judgement.stale,
                is_needless: judgement.quiet_path.is_some(),
                may_start_a_loop: hot_loop.is_some() && seen.time.is_none(),
                hot_loop: seen.time.and(hot_loop).map(|found| found.detail),
            }
        })
    }
}

/// What the guards of a resource say of one write.
#[derive(Default)]
pub(super) struct Judgement {
    is_selected: bool,
    pub(super) stale: Vec<Violation>,
    /// The path of the first violation of a `quiet` rule. That counts towards a loop, and is not stale.
    pub(super) quiet_path: Option<String>,
}

impl Judgement {
    pub(super) fn of(guards: &[Guard], write: &Write, marker: Option<&Marker>) -> Self {
        let mut judgement = Self::default();
        let selects =
            |guard: &&Guard| write.old.iter().chain([&write.new]).any(|it| guard.common.selectors_match(it, None));
        for guard in guards.iter().filter(selects) {
            judgement.is_selected = true;
            for violation in guard.judge(write, None, &Facts::default()).violations {
                let violation = match marker {
                    Some(marker) => marker.violation(&stream::object_name(&write.new), &violation),
                    None => violation,
                };
                if guard.is_quiet(&violation.rule) {
                    judgement.quiet_path.get_or_insert(violation.path);
                } else {
                    judgement.stale.push(violation);
                }
            }
        }
        judgement
    }
}

#[cfg(test)]
mod tests {
    use fencepost_protocol::{recording::EventType, status::testing::guard};
    use serde_json::{Value, json};

    use super::*;

    /// Counts the findings in the write that made `object`.
    fn findings(auditor: &mut Auditor, kind: EventType, object: Value) -> usize {
        let event = Event { kind, time: Some(Timestamp::UNIX_EPOCH), resource: None, object };
        auditor.audit(event).map_or(0, |write| write.findings().count())
    }

    #[test]
    fn versions_on_either_side_of_a_gap_are_not_compared() {
        let (mut auditor, _) = Auditor::new(vec![guard("monotonic: {path: /status/count}")], true, None);
        let version = |count: u8| json!({"metadata": {"uid": "a"}, "status": {"count": count}});
        let see = |auditor: &mut Auditor, count| findings(auditor, EventType::Modified, version(count));
        assert_eq!([see(&mut auditor, 5), see(&mut auditor, 4)], [0, 1]);
        findings(&mut auditor, EventType::Error, Value::Null);
        assert_eq!([see(&mut auditor, 3), see(&mut auditor, 2)], [0, 1]);
    }

    #[test]
    fn progress_beside_a_quiet_value_is_no_hot_loop() {
        for (progress, expected) in [(1, 0), (0, 1)] {
            let (mut auditor, _) = Auditor::new(vec![guard("quiet: {paths: [/status/sync/nonce]}")], true, None);
            let version =
                |beat| json!({"metadata": {"uid": "a"}, "status": {"done": beat * progress, "sync": {"nonce": beat}}});
            assert_eq!(
                (0..10).map(|beat| findings(&mut auditor, EventType::Modified, version(beat))).sum::<usize>(),
                expected
            );
        }
    }
}
