//! Judges the writes of children in recordings by ChildGuards, after the fact.
//!
//! A watch does not show who wrote, so each write counts as the operator's. A delete that Kubernetes itself may have
//! made is left out, and so is a write whose owner the recordings do not show at that moment.

#[cfg(test)]
mod tests;
mod watches;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fencepost_protocol::{
    child::{Facts, Fit, Guard, Operation, OwnerResource, Write},
    guard::{Target, Violation},
    json,
    recording::Event,
};
use k8s_openapi::jiff::SignedDuration;
use serde_json::Value;

use self::watches::{Change, Known, Sighting, Watch, Watches};
use crate::{stream, text::counted};

const NAMESPACES: &str = "namespaces";
/// The namespace controller is taken to reach an owner within this time of its child.
const NAMESPACE_SWEEP: SignedDuration = SignedDuration::from_secs(60);

/// Collects the events of children and owners, and judges them once it has all.
pub struct ChildReplay {
    guards: Vec<Guard>,
    watches: Watches,
}

/// What the guards say of the recordings.
#[derive(Default)]
pub struct Judged {
    /// Each write that a guard has judged, in the order in which they were stored.
    pub writes: Vec<JudgedWrite>,
    /// One line for each guard and each reason for which it left something out.
    pub not_judged: Vec<String>,
    /// What the verdicts take for granted.
    pub notes: Vec<String>,
}

/// One write of a child.
pub struct JudgedWrite {
    /// The recording that shows it.
    pub file: String,
    /// The line on which its event starts.
    pub line: usize,
    /// The child's resource.
    pub resource: String,
    /// The child's `namespace/name`, or its name if it is cluster-scoped.
    pub object: String,
    /// The field manager of a create, or `unknown`.
    pub manager: String,
    /// The resourceVersion that the write made.
    pub resource_version: u64,
    /// The violations of all guards.
    pub violations: Vec<Violation>,
}

/// Why a write that a guard selects is not judged.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Doubt {
    Listed,
    OwnerUnknown,
    GarbageCollector,
    NamespaceDeletion,
}

impl Doubt {
    /// Follows a number of writes.
    fn words(self) -> &'static str {
        match self {
            Self::Listed => "may have come before the watch began",
            Self::OwnerUnknown => "came while the recording does not show the owner",
            Self::GarbageCollector => "may be the garbage collector's",
            Self::NamespaceDeletion => "may be part of a namespace's deletion",
        }
    }
}

impl ChildReplay {
    /// The guards judge as under Enforce, whatever their mode.
    pub fn new(guards: Vec<Guard>) -> Self {
        let resources = |guard: &Guard| [guard.spec.target.to_string(), guard.owner.to_string(), NAMESPACES.to_owned()];
        let watches = Watches::of(guards.iter().flat_map(resources));
        Self { guards: guards.into_iter().map(Guard::enforcing).collect(), watches }
    }

    /// Takes the next event of any kind, which starts on this line of this file.
    pub fn see(&mut self, event: &Event, file: &str, line: usize) {
        if !self.guards.is_empty() {
            self.watches.see(event, file, line);
        }
    }

    /// Judges every write. Unless the recordings were read `is_whole`, an owner's last events may be missing.
    pub fn judge(mut self, is_whole: bool) -> Judged {
        if is_whole {
            self.watches.end_file();
        }
        let mut judged = Judged::default();
        let mut writes = BTreeMap::<_, JudgedWrite>::new();
        for guard in &self.guards {
            let name = format!("ChildGuard {:?}", guard.common.name);
            let outcomes = match Judge::new(guard, &self.watches) {
                Ok(judge) => judge.outcomes(),
                Err(why) => {
                    judged.not_judged.push(format!("{name} is not judged: {why}"));
                    continue;
                }
            };
            if outcomes.is_empty() {
                judged.not_judged.push(format!("{name}: the recording holds no write that its rules concern"));
            }
            if guard.common.namespaces.needs_labels() {
                judged
                    .not_judged
                    .push(format!("{name}: namespaceSelector is not applied, so choose the namespace with -n"));
            }
            let mut doubts = BTreeMap::<_, u64>::new();
            for (key, outcome) in outcomes {
                match outcome {
                    Ok(mut write) => {
                        let violations = std::mem::take(&mut write.violations);
                        writes.entry(key).or_insert(write).violations.extend(violations);
                    }
                    Err(doubt) => *doubts.entry(doubt).or_default() += 1,
                }
            }
            for (doubt, count) in doubts {
                judged.not_judged.push(format!("{name}: {} {}", counted(count, "write"), doubt.words()));
            }
        }
        if !writes.is_empty() {
            let note = "a watch does not show who wrote, so each write of a child counts as the operator's";
            judged.notes.push(note.to_owned());
        }
        judged.writes = writes.into_values().collect();
        judged
    }
}

/// The write that turned a child's `previous` version into `object`, if it is one that a ChildGuard judges.
fn write_of(guard: &Guard, previous: Option<&Value>, sighting: &Sighting, object: &Value) -> Option<Write> {
    let (old, new) = match sighting.change {
        Change::Created | Change::Listed => (None, Some(object)),
        _ if sighting.shows_deletion() => (previous.or(Some(object)), None),
        Change::Updated => (Some(previous?), Some(object)),
        _ => return None,
    };
    Write::between(guard.operator(), old.cloned(), new.cloned())
}

/// The children that exist, by UID, each with the revision of its version.
type Stored = HashMap<String, (u64, Value)>;

/// Judges the recordings by one guard.
struct Judge<'a> {
    guard: &'a Guard,
    fit: Fit,
    watches: &'a Watches,
    /// The namespace and revision of each create of a child or an owner.
    creates: BTreeSet<(&'a str, u64)>,
}

impl<'a> Judge<'a> {
    /// Fails with the reason if the recordings lack one of the guard's kinds.
    fn new(guard: &'a Guard, watches: &'a Watches) -> Result<Self, String> {
        let sightings = |target: &Target| watches.of_resource(&target.to_string()).iter().flat_map(|it| &it.sightings);
        let sample = |target: &Target| {
            let object = sightings(target).next().map(Sighting::object);
            let object = object.ok_or_else(|| format!("the recording holds no {target}"))?;
            let version = json::text(&object["apiVersion"]).rsplit('/').next().unwrap_or_default().to_owned();
            if !target.versions.is_empty() && !target.versions.contains(&version) {
                return Err(format!("the recording holds {target} in {version}, which its paths are not written for"));
            }
            Ok((object, version))
        };
        sample(&guard.spec.target)?;
        let (owner, version) = sample(&guard.owner)?;
        let kind = json::text(&owner["kind"]).into_owned();
        let fit = Fit::from(OwnerResource { version, kind, namespaced: owner["metadata"]["namespace"].is_string() });
        let creates =
            sightings(&guard.spec.target).chain(sightings(&guard.owner)).filter(|it| it.change == Change::Created);
        let creates = creates.map(|sighting| (sighting.namespace.as_str(), sighting.revision)).collect();
        Ok(Self { guard, fit, watches, creates })
    }

    /// What came of each write that the guard selects, by its revision and its child's UID.
    fn outcomes(&self) -> BTreeMap<(u64, String), Result<JudgedWrite, Doubt>> {
        let mut outcomes = BTreeMap::new();
        for watch in self.watches.of_resource(&self.guard.spec.target.to_string()) {
            let mut stored = Stored::new();
            for sighting in &watch.sightings {
                let object = sighting.object();
                let uid = stream::key(&object).to_owned();
                let previous = stored.remove(&uid).map(|(_, previous)| previous);
                let write = write_of(self.guard, previous.as_ref(), sighting, &object);
                if let Some(write) = write.filter(|write| self.concerns(write)) {
                    let key = (sighting.revision, uid.clone());
                    // Where recordings overlap, one that can judge the write is enough.
                    if !matches!(outcomes.get(&key), Some(Ok(_))) {
                        outcomes.insert(key, self.judge(&write, watch, sighting, &stored));
                    }
                }
                if !matches!(sighting.change, Change::Deleted | Change::Repeated) {
                    stored.insert(uid, (sighting.revision, object));
                }
            }
        }
        outcomes
    }

    fn concerns(&self, write: &Write) -> bool {
        self.guard.common.selects(&write.child, None) && self.guard.why_ignored(&self.fit, write).is_none()
    }

    fn judge(&self, write: &Write, watch: &Watch, sighting: &Sighting, stored: &Stored) -> Result<JudgedWrite, Doubt> {
        if sighting.change == Change::Listed {
            return Err(Doubt::Listed);
        }
        let known = self.owner_of(write, sighting);
        let owner = known.as_ref().and_then(|known| match known.latest.change {
            Change::Deleted => Some(Value::Null),
            _ => Some(known.latest.object()).filter(Value::is_object),
        });
        if write.operation == Operation::Delete {
            let (known, owner) = known.as_ref().zip(owner.as_ref()).ok_or(Doubt::OwnerUnknown)?;
            if may_be_collected(&write.child, owner) {
                return Err(Doubt::GarbageCollector);
            }
            if self.may_go_with_its_namespace(sighting, known) {
                return Err(Doubt::NamespaceDeletion);
            }
        }
        let facts = Facts { owner, children: Some(self.siblings(write, sighting, stored)), ..Facts::default() };
        let verdict = self.guard.judge(&self.fit, write, &facts);
        if verdict.violations.is_empty() && !verdict.needs.is_empty() {
            return Err(Doubt::OwnerUnknown);
        }
        Ok(JudgedWrite {
            file: watch.file.clone(),
            line: sighting.line,
            resource: self.guard.spec.target.to_string(),
            object: stream::object_name(&write.child),
            manager: sighting.creator.clone().unwrap_or_else(|| "unknown".to_owned()),
            resource_version: sighting.revision,
            violations: verdict.violations,
        })
    }

    fn owner_of(&self, write: &Write, sighting: &Sighting) -> Option<Known<'a>> {
        let (name, _) = self.guard.owner_of(&self.fit, &write.child)?;
        let namespace = if self.fit.owner.namespaced { sighting.namespace.as_str() } else { "" };
        self.watches.look_up(&self.guard.owner.to_string(), namespace, name, sighting.revision)
    }

    /// The children that were stored before a create, and that a `unique` rule compares it with.
    fn siblings(&self, write: &Write, sighting: &Sighting, stored: &Stored) -> Vec<Value> {
        let is_sibling = self.guard.siblings(&self.fit, write);
        let earlier = stored.values().filter(|(revision, _)| *revision < sighting.revision).map(|(_, child)| child);
        let beside = earlier.filter(|child| child["metadata"]["namespace"] == write.child["metadata"]["namespace"]);
        let mut siblings: Vec<_> = beside.filter(|child| is_sibling(child)).cloned().collect();
        siblings.sort_by_key(stream::object_name);
        siblings
    }

    /// The namespace controller deletes one kind after another, so it may reach a child before its owner. Nothing can be
    /// created in the namespace meanwhile.
    fn may_go_with_its_namespace(&self, delete: &Sighting, owner: &Known<'_>) -> bool {
        let namespace = delete.namespace.as_str();
        if let Some(known) = self.watches.look_up(NAMESPACES, "", namespace, delete.revision) {
            return known.latest.shows_deletion();
        }
        let Some(deletion) = owner.deletion.filter(|_| !namespace.is_empty()) else { return false };
        let is_soon = delete.time.zip(deletion.time).is_none_or(|(from, to)| to.duration_since(from) < NAMESPACE_SWEEP);
        let next_create = self.creates.range((namespace, delete.revision)..).next();
        is_soon && next_create.is_none_or(|create| *create > (namespace, deletion.revision))
    }
}

/// The garbage collector deletes a child only if it has owners, and none of them is live. Only `owner` is known.
fn may_be_collected(child: &Value, owner: &Value) -> bool {
    let references = json::items(&child["metadata"]["ownerReferences"]);
    let is_live = owner.is_object() && !stream::is_being_deleted(owner);
    let is_held = is_live && references.iter().any(|reference| reference["uid"] == owner["metadata"]["uid"]);
    !references.is_empty() && !is_held
}
