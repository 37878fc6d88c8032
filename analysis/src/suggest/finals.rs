//! Learns which states are final: objects enter them, rest in them, and never leave them.
//!
//! A state is a value of a phase field, or a condition that is True. It follows events and not whole writes, so that it
//! also sees an object that has left a state during a gap.

use std::{
    collections::{BTreeMap, HashMap},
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

/// What is remembered of an object's latest version.
#[derive(Default)]
struct Followed {
    resource_version: Option<u64>,
    /// The resourceVersion from which the object has been followed.
    first_version: Option<u64>,
    status_digest: u64,
    stays: Vec<Stay>,
    /// For each of [`EDIT_EXCEPTIONS`], whether a rule that has it applies to the object.
    applies: [bool; 3],
    /// The states for which the object has been counted. One that runs again is still one object.
    counted: Vec<State>,
}

#[derive(Default)]
struct Evidence {
    is_entered: bool,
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
    /// By UID.
    objects: HashMap<String, Followed>,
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
        let key = stream::key(object);
        let known = self.objects.remove(key);
        if event.kind == EventType::Deleted || stream::is_being_deleted(object) {
            if let Some(mut followed) = known {
                self.end_stays(&mut followed, self.now);
            }
            return;
        }
        let resource_version = object["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok());
        let mut is_watched = known.is_some() && event.kind == EventType::Modified;
        let mut followed = known.unwrap_or_default();
        // Recordings may be given in any order.
        if resource_version.is_some() && resource_version < followed.first_version {
            followed = Followed { counted: followed.counted, ..Followed::default() };
            is_watched = false;
        }
        followed.first_version = followed.first_version.or(resource_version);
        // They may also overlap.
        let is_known = resource_version.is_some() && resource_version <= followed.resource_version;
        if !is_known {
            followed.resource_version = resource_version;
            self.take_version(&mut followed, object, time, is_watched);
        }
        self.objects.insert(key.to_owned(), followed);
    }

    fn take_version(&mut self, followed: &mut Followed, object: &Value, time: Option<Timestamp>, is_watched: bool) {
        let status = &object["status"];
        let digest = self.hasher.hash_one(status);
        let changes_status = digest != followed.status_digest;
        let mut before = std::mem::take(&mut followed.stays);
        for state in states_of(status) {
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
            self.end_stay(cleared, followed.applies, &mut followed.counted, time);
        }
        followed.status_digest = digest;
        followed.applies = EDIT_EXCEPTIONS.map(|exception| !exception.is_some_and(|it| it.holds(object, None)));
        let observed = super::exception::integer(&status["observedGeneration"]);
        self.shows_edits |= observed.is_some_and(|observed| (1..=stream::generation(object)).contains(&observed));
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
    fn end_stay(&mut self, stay: &mut Stay, applies: [bool; 3], counted: &mut Vec<State>, end: Option<Timestamp>) {
        let is_witnessed = std::mem::take(&mut stay.is_witnessed);
        if !is_witnessed || counted.contains(&stay.state) {
            return;
        }
        let Some(evidence) = self.evidence(&stay.state) else { return };
        counted.push(stay.state.clone());
        evidence.is_entered = true;
        for (tally, _) in evidence.tallies.iter_mut().zip(applies).filter(|(_, applies)| *applies) {
            tally.objects += 1;
            tally.longest_stays.extend(between(stay.since, end));
            tally.longest_stays.sort_by(|a, b| b.cmp(a));
            tally.longest_stays.truncate(ENOUGH_OBJECTS);
        }
    }

    fn end_stays(&mut self, followed: &mut Followed, end: Option<Timestamp>) {
        for stay in &mut followed.stays {
            self.end_stay(stay, followed.applies, &mut followed.counted, end);
        }
    }

    /// Ends every stay at the time `end`, since nothing is known of what follows.
    pub(super) fn stop_watching(&mut self, end: Option<Timestamp>) {
        let mut objects = std::mem::take(&mut self.objects);
        for followed in objects.values_mut() {
            self.end_stays(followed, end);
        }
        self.objects = objects;
        self.now = None;
    }

    /// A rule for each phase that was entered and never left. One for a condition also needs all the evidence.
    pub(super) fn rules(&self, has_status_subresource: bool) -> Vec<SuggestedRule> {
        // Without a status subresource every write raises the generation, so it does not show an edit.
        let edit = if self.shows_edits { Exception::UnseenEdit } else { Exception::EverEdited };
        let edit = has_status_subresource.then_some(edit);
        let never_left = self.states.iter().filter(|(_, evidence)| evidence.is_entered && !evidence.is_left);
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
