//! Learns which states are final: objects enter them, rest in them, and never leave them.
//!
//! A state is a value of a phase field, or a condition that is True. It follows events and not whole writes, so that it
//! also sees an object that has left a state during a gap.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    hash::{BuildHasher, RandomState},
};

use fencepost_protocol::{
    json,
    recording::{Event, EventType},
};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{
    conventions::{self, PHASE_FIELDS},
    draft::SuggestedRule,
    exception::Exception,
};
use crate::{stream, text::counted};

/// This many objects must have rested in a state.
const ENOUGH_OBJECTS: usize = 3;
/// An operator may finish its writes within this time of a state's start. Only a longer stay is a rest.
const SETTLING: SignedDuration = SignedDuration::from_secs(5);
/// A field with more values than this holds no phase, and its other values are not followed.
const MAX_STATES: usize = 64;
/// A guard has at most 64 rules, and the other kinds of rule need their share.
const MAX_RULES: usize = 12;
/// A rule has one of these exceptions for an edit. Which one fits shows only at the end of the recordings.
const EDIT_EXCEPTIONS: [Option<Exception>; 3] = [None, Some(Exception::UnseenEdit), Some(Exception::EverEdited)];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Field {
    Phase(&'static str),
    /// The status of the condition of this type.
    Condition(String),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct State {
    field: Field,
    value: String,
}

/// The time that one object spends in one state.
struct Stay {
    state: State,
    since: Option<Timestamp>,
    /// Whether the object was seen to come from another state, and has been watched since.
    is_witnessed: bool,
}

/// What counts in one version of an object.
#[derive(Clone, Default)]
struct Snapshot {
    resource_version: Option<u64>,
    time: Option<Timestamp>,
    states: Vec<State>,
    status_digest: u64,
    /// For each of [`EDIT_EXCEPTIONS`], whether a rule that has it applies to the object.
    applies: [bool; 3],
}

impl Snapshot {
    fn is_after(&self, other: &Self) -> bool {
        self.resource_version.is_none() || self.resource_version > other.resource_version
    }
}

/// One object in one watch.
#[derive(Default)]
struct Followed {
    uid: String,
    first: Snapshot,
    last: Snapshot,
    stays: Vec<Stay>,
}

#[derive(Default)]
struct Evidence {
    /// The UIDs of the objects that were seen to enter the state. One that runs again is still one object.
    entered: HashSet<String>,
    is_left: bool,
    /// Whether the status of an object changed after it had settled in the state.
    is_tended: bool,
    /// There is one for each of [`EDIT_EXCEPTIONS`].
    tallies: [Tally; 3],
}

/// The objects that stayed in a state while its rule applied to them.
#[derive(Default)]
struct Tally {
    objects: u64,
    /// The longest comes first. There are at most [`ENOUGH_OBJECTS`].
    longest_stays: Vec<SignedDuration>,
}

#[derive(Default)]
pub(super) struct Finals {
    /// The objects of the current watch, by UID.
    objects: HashMap<String, Followed>,
    /// Those that were deleted, and those of the other watches.
    ended: Vec<Followed>,
    states: BTreeMap<State, Evidence>,
    /// For each field, the longest stay that ended in another state.
    longest_passing: BTreeMap<Field, SignedDuration>,
    /// Whether a status has said which generation it is for.
    shows_edits: bool,
    /// The latest time in this resource's events of the current recording.
    now: Option<Timestamp>,
    hasher: RandomState,
}

/// When the event arrived, or else when its object was last written.
pub(super) fn time_of(event: &Event) -> Option<Timestamp> {
    event.time.or_else(|| {
        let entries = json::items(&event.object["metadata"]["managedFields"]);
        json::time(entries.iter().map(|entry| &entry["time"]).max_by_key(|time| time.as_str())?)
    })
}

fn between(start: Option<Timestamp>, end: Option<Timestamp>) -> Option<SignedDuration> {
    Some(end?.duration_since(start?))
}

/// Whether a text is written like a name. Free text is no state, and must not reach the guard.
fn is_word(text: &str) -> bool {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_".contains(letter);
    text.len() <= 40 && text.starts_with(|letter: char| letter.is_ascii_alphabetic()) && text.chars().all(is_plain)
}

/// The value of each phase field and of each condition.
fn states_of(status: &Value) -> Vec<State> {
    let phase = |name| Some(State { field: Field::Phase(name), value: status[name].as_str()?.to_owned() });
    let condition = |condition: &Value| {
        let name = condition["type"].as_str().filter(|name| is_word(name))?;
        Some(State { field: Field::Condition(name.to_owned()), value: condition["status"].as_str()?.to_owned() })
    };
    let conditions = json::items(&status["conditions"]).iter().filter_map(condition);
    PHASE_FIELDS.into_iter().filter_map(phase).chain(conditions).collect()
}

impl Finals {
    /// Takes the next event of the resource.
    pub(super) fn follow(&mut self, event: &Event) {
        match event.kind {
            EventType::Bookmark => return,
            EventType::Error => return self.stop_watching(self.now),
            EventType::Added | EventType::Modified | EventType::Deleted => {}
        }
        let time = time_of(event);
        self.now = self.now.max(time);
        let object = &event.object;
        let uid = stream::key(object);
        let resource_version = object["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok());
        let mut known = self.objects.remove(uid);
        let is_gone = event.kind == EventType::Deleted || stream::is_being_deleted(object);
        // A list starts another watch, which may be that of another recording in the same file.
        if let Some(mut followed) = known.take_if(|_| is_gone || event.kind == EventType::Added) {
            self.end_stays(&mut followed, self.now);
            self.ended.push(followed);
        }
        if is_gone {
            return;
        }
        let status = &object["status"];
        let observed = super::exception::integer(&status["observedGeneration"]);
        self.shows_edits |= observed.is_some_and(|observed| (1..=stream::generation(object)).contains(&observed));
        let version = Snapshot {
            resource_version,
            time,
            states: states_of(status),
            status_digest: self.hasher.hash_one(status),
            applies: EDIT_EXCEPTIONS.map(|exception| !exception.is_some_and(|it| it.holds(object, None))),
        };
        let is_watched = known.is_some();
        let mut followed =
            known.unwrap_or_else(|| Followed { uid: uid.to_owned(), first: version.clone(), ..Followed::default() });
        self.take_version(&mut followed, version, is_watched);
        self.objects.insert(uid.to_owned(), followed);
    }

    fn take_version(&mut self, followed: &mut Followed, version: Snapshot, is_watched: bool) {
        if !version.is_after(&followed.last) {
            return;
        }
        let time = version.time;
        let changes_status = version.status_digest != followed.last.status_digest;
        let mut before = std::mem::take(&mut followed.stays);
        for state in version.states.iter().cloned() {
            let index = before.iter().position(|stay| stay.state.field == state.field);
            let stay = match index.map(|index| before.swap_remove(index)) {
                Some(stay) if stay.state == state => {
                    let has_settled = between(stay.since, time).is_some_and(|stayed| stayed > SETTLING);
                    if let Some(evidence) = self.evidence(&state) {
                        evidence.is_tended |= changes_status && has_settled;
                    }
                    stay
                }
                previous => {
                    // A phase that is set once and for all, such as `Active`, marks no end of any work.
                    let has_moved = match &previous {
                        Some(previous) => !previous.state.value.is_empty(),
                        None => matches!(state.field, Field::Condition(_)),
                    };
                    if let Some(previous) = previous {
                        self.leave(previous, time.filter(|_| is_watched));
                    }
                    Stay { state, since: time, is_witnessed: is_watched && has_moved }
                }
            };
            followed.stays.push(stay);
        }
        // The rule allows a value to be cleared, as a retry does.
        for cleared in &mut before {
            self.end_stay(cleared, &followed.uid, followed.last.applies, time);
        }
        followed.last = version;
    }

    /// There is none for a value that could not become a rule.
    fn evidence(&mut self, state: &State) -> Option<&mut Evidence> {
        let may_be_final = match state.field {
            Field::Phase(_) => is_word(&state.value),
            Field::Condition(_) => state.value == "True",
        };
        if may_be_final && self.states.len() < MAX_STATES && !self.states.contains_key(state) {
            self.states.insert(state.clone(), Evidence::default());
        }
        self.states.get_mut(state)
    }

    fn leave(&mut self, stay: Stay, time: Option<Timestamp>) {
        let Some(evidence) = self.evidence(&stay.state) else { return };
        evidence.is_left = true;
        let longest = self.longest_passing.entry(stay.state.field).or_default();
        *longest = between(stay.since, time).unwrap_or_default().max(*longest);
    }

    /// Counts a stay that has not ended in another state.
    fn end_stay(&mut self, stay: &mut Stay, uid: &str, applies: [bool; 3], end: Option<Timestamp>) {
        if !std::mem::take(&mut stay.is_witnessed) {
            return;
        }
        let Some(evidence) = self.evidence(&stay.state) else { return };
        if !evidence.entered.insert(uid.to_owned()) {
            return;
        }
        for (tally, _) in evidence.tallies.iter_mut().zip(applies).filter(|(_, applies)| *applies) {
            tally.objects += 1;
            tally.longest_stays.extend(between(stay.since, end));
            tally.longest_stays.sort_by(|a, b| b.cmp(a));
            tally.longest_stays.truncate(ENOUGH_OBJECTS);
        }
    }

    fn end_stays(&mut self, followed: &mut Followed, end: Option<Timestamp>) {
        for stay in &mut followed.stays {
            self.end_stay(stay, &followed.uid, followed.last.applies, end);
        }
    }

    /// Ends every stay at the time `end`, since nothing is known of what follows.
    fn stop_watching(&mut self, end: Option<Timestamp>) {
        let mut objects = std::mem::take(&mut self.objects);
        for followed in objects.values_mut() {
            self.end_stays(followed, end);
        }
        self.objects = objects;
        self.now = None;
    }

    pub(super) fn end_recording(&mut self, end: Option<Timestamp>) {
        self.stop_watching(end);
        self.ended.extend(std::mem::take(&mut self.objects).into_values());
    }

    /// Follows each object from one watch into the next. They may have come in any order, and may overlap.
    pub(super) fn join_recordings(&mut self) {
        let mut ended = std::mem::take(&mut self.ended);
        ended.sort_by_cached_key(|followed| (followed.uid.clone(), followed.first.resource_version));
        ended.into_iter().reduce(|mut earlier, later| {
            if earlier.uid != later.uid {
                return later;
            }
            self.take_version(&mut earlier, later.first.clone(), false);
            if earlier.last.resource_version > later.last.resource_version { earlier } else { later }
        });
    }

    /// A rule for each phase that was entered and never left. One for a condition also needs all the evidence.
    pub(super) fn rules(&self, has_status_subresource: bool) -> Vec<SuggestedRule> {
        // Without a status subresource every write raises the generation, so it does not show an edit.
        let edit = if self.shows_edits { Exception::UnseenEdit } else { Exception::EverEdited };
        let edit = has_status_subresource.then_some(edit);
        let never_left = self.states.iter().filter(|(_, evidence)| !evidence.entered.is_empty() && !evidence.is_left);
        never_left.filter_map(|(state, evidence)| self.rule(state, evidence, edit)).take(MAX_RULES).collect()
    }

    fn rule(&self, state: &State, evidence: &Evidence, edit: Option<Exception>) -> Option<SuggestedRule> {
        let State { field, value } = state;
        let tally = &evidence.tallies[EDIT_EXCEPTIONS.iter().position(|it| *it == edit)?];
        let passing = self.longest_passing.get(field).copied().unwrap_or_default();
        let needed = passing.max(SETTLING);
        let rest = tally.longest_stays.get(ENOUGH_OBJECTS - 1).filter(|rest| **rest > needed);
        let (mut rule, doubt) = match field {
            Field::Phase(name) => {
                let doubt = doubt_of_phase(value, evidence, tally);
                let lack = format!("it needs {ENOUGH_OBJECTS} objects that stay for more than {} s", needed.as_secs());
                (conventions::stays(name, vec![json!(value)], value), doubt.or(rest.is_none().then_some(lack)))
            }
            Field::Condition(name) if rest.is_none() || evidence.is_tended || conventions::is_kept_up(name) => {
                return None;
            }
            Field::Condition(name) => {
                (conventions::stays_true(name), Some("a retry or an outage may reset a condition".to_owned()))
            }
        };
        rule.unless.extend(edit);
        let objects = counted(tally.objects, "object");
        rule.evidence.push(format!("It applied to {objects} that reached this state, and no object left it."));
        if let Some(rest) = rest {
            rule.evidence.push(format!("At least {ENOUGH_OBJECTS} of them stayed for {} s.", rest.as_secs()));
        }
        match doubt {
            Some(why) => rule.comment_out(&why),
            None if edit.is_none() => rule.evidence.push(conventions::REMOVE_IF_EDITS_RERUN.to_owned()),
            None => rule.evidence.push("Remove it if a failure makes the operator run again.".to_owned()),
        }
        Some(rule)
    }
}

/// Says why a phase may not be final, however long objects rest in it. A healthy run shows no outage and few retries, so
/// a name can speak against a rule. It never speaks for one.
fn doubt_of_phase(phase: &str, evidence: &Evidence, tally: &Tally) -> Option<String> {
    let why = if evidence.is_tended {
        "the operator goes on writing the status in this phase"
    } else if conventions::is_kept_up(phase) {
        "an object in a phase of this name is kept running, and may fail later"
    } else if conventions::is_failure(phase) {
        "the operator may try again"
    } else if tally.objects > 0 && tally.longest_stays.is_empty() {
        "the recording has no times: use `audit --record`, or give kubectl --show-managed-fields"
    } else {
        return None;
    };
    Some(why.to_owned())
}
