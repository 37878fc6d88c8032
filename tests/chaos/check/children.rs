//! The promises about the writes of children.
//!
//! The webhook reads the owner at some moment between the sending of a write and its end. So a write may land if any
//! version of the owner in that window allows it, and may be refused if any forbids it. `unique` gets no such window.

use std::{collections::HashMap, ops::RangeInclusive};

use serde_json::Value;

use super::{Evidence, Findings, Promise, jobs::text};
use crate::chaos::{
    children::{ChildWrite, OWNER, Rule, UPDATED, Verb, is_being_deleted},
    history::{History, during},
    writers::Answer,
};

/// A stored child, and the revisions that created it and deleted it.
struct Child<'a> {
    object: &'a Value,
    created: u64,
    gone: Option<u64>,
}

impl Child<'_> {
    fn existed_in(&self, window: &RangeInclusive<u64>) -> bool {
        self.created <= *window.end() && self.gone.is_none_or(|gone| *window.start() < gone)
    }
}

pub fn check(evidence: &Evidence, findings: &mut Findings) {
    let history = &evidence.history;
    let mut children = HashMap::new();
    for life in history.lives("configmaps/child-").filter(|life| life[0].object["data"]["id"].is_string()) {
        let object = &life[0].object;
        let gone = life.last().filter(|last| last.object.is_null()).map(|last| last.at);
        children.insert(id(object), Child { object, created: life[0].at, gone });
    }
    let mut deletes = HashMap::<_, Vec<_>>::new();

    for write in &evidence.child_writes {
        let stored = children.get(id(&write.child));
        let case = || format!("{write:?}");
        let landed = match write.verb {
            Verb::Create => stored.map(|child| child.created),
            Verb::Update => {
                let mut versions = history.of(&format!("configmaps/{}/{UPDATED}", write.namespace)).iter();
                versions.find(|version| version.object["data"]["id"] == id(&write.child)).map(|version| version.at)
            }
            Verb::Delete => stored.and_then(|child| child.gone),
        };
        let truthful = match write.answer {
            Answer::Stored(until) => landed.is_some_and(|at| at <= until),
            // Another delete of the same child may land, so `check_deletion` answers for the refused ones.
            Answer::Stopped(_) | Answer::Outage(_) => write.verb == Verb::Delete || landed.is_none(),
            Answer::Unknown => true,
        };
        findings.check(Promise::ChildAnswersAreTrue, truthful, case);

        if !write.judged {
            let hindered = matches!(write.answer, Answer::Stopped(_) | Answer::Outage(_));
            findings.check(Promise::OtherWritersPass, !hindered, case);
        } else if let Answer::Stopped(until) = write.answer {
            let window = write.since..=until;
            let deserved = if write.rule == Rule::Unique {
                let is_twin = |other: &Child<'_>| other.existed_in(&window) && same_key(other.object, &write.child);
                write.verb == Verb::Create && children.values().any(is_twin)
            } else {
                owners(history, write, until).any(|owner| violates(write, owner))
            };
            findings.check(refusal_promise(write.rule), deserved, case);
        }

        match (write.rule, write.verb, landed) {
            (Rule::Keep, Verb::Delete, _) => deletes.entry(id(&write.child)).or_default().push(write),
            (Rule::NeedsOwner, Verb::Create, Some(at)) if write.judged => {
                findings.check(Promise::NeedsOwnerHolds, may_land(history, write, at), case);
            }
            (Rule::Forbid, Verb::Create, Some(at)) if write.judged => {
                findings.check(Promise::ForbidHolds, may_land(history, write, at), case);
            }
            (Rule::ForbidUpdate, _, Some(at)) if write.judged => {
                findings.check(Promise::ForbiddenUpdatesDoNotLand, may_land(history, write, at), case);
            }
            (Rule::Unique, Verb::Create, Some(at)) => {
                let twins =
                    children.values().filter(|it| it.existed_in(&(at..=at)) && same_key(it.object, &write.child));
                findings.check(Promise::UniqueHolds, twins.count() == 1, case);
            }
            _ => {}
        }
    }

    for (id, child) in children.iter().filter(|(_, child)| child.object["metadata"]["labels"]["owner"] == OWNER) {
        check_deletion(history, child, deletes.get(id).map_or(&[], Vec::as_slice), findings);
    }
}

/// A child under `keep` may go only by a delete that was not refused, and that the guard had to let through.
fn check_deletion(history: &History, child: &Child<'_>, deletes: &[&ChildWrite], findings: &mut Findings) {
    let Some(gone) = child.gone else { return };
    let explains = |delete: &&ChildWrite| {
        let was_under_way = delete.since < gone && matches!(delete.answer, Answer::Stored(_) | Answer::Unknown);
        was_under_way && (!delete.judged || may_land(history, delete, gone))
    };
    findings.check(Promise::KeepHolds, deletes.iter().any(explains), || format!("gone at {gone}: {deletes:?}"));
}

fn may_land(history: &History, write: &ChildWrite, at: u64) -> bool {
    owners(history, write, at).any(|owner| !violates(write, owner))
}

/// All that a live read of the owner can have found by the revision `until`. Null stands for no owner.
fn owners<'a>(history: &'a History, write: &ChildWrite, until: u64) -> impl Iterator<Item = &'a Value> {
    let versions = history.of(&format!("example.com/widgets/{}/{OWNER}", write.namespace));
    during(versions, write.since..=until).iter().map(|version| &version.object)
}

fn violates(write: &ChildWrite, owner: &Value) -> bool {
    let is_live = !owner.is_null() && !is_being_deleted(owner);
    let is_the_one_named = owner["metadata"]["uid"] == *owner_uid(&write.child);
    match (write.rule, write.verb) {
        (Rule::Keep, Verb::Delete) => {
            let ordinal = text(&write.child["metadata"]["name"]).trim_start_matches("data-").parse().unwrap();
            is_live && Some(ordinal) < owner["spec"]["replicas"].as_u64()
        }
        (Rule::NeedsOwner, Verb::Create) => !(is_live && is_the_one_named),
        (Rule::Forbid, Verb::Create) => is_the_one_named && owner["status"]["phase"] == "Succeeded",
        (Rule::ForbidUpdate, _) => {
            text(&write.child["data"]["replicas"]).parse().ok() < owner["spec"]["replicas"].as_u64()
        }
        _ => false,
    }
}

fn refusal_promise(rule: Rule) -> Promise {
    match rule {
        Rule::Keep => Promise::OnlyNeededChildrenAreKept,
        Rule::NeedsOwner | Rule::Forbid => Promise::NoWrongRefusalOfACreate,
        Rule::ForbidUpdate => Promise::NoWrongRefusalOfAnUpdate,
        Rule::Unique => Promise::OnlyDuplicatesAreRefused,
    }
}

fn same_key(stored: &Value, sent: &Value) -> bool {
    owner_uid(stored) == owner_uid(sent) && stored["metadata"]["labels"]["step"] == sent["metadata"]["labels"]["step"]
}

fn owner_uid(child: &Value) -> &Value {
    &child["metadata"]["ownerReferences"][0]["uid"]
}

fn id(child: &Value) -> &str {
    text(&child["data"]["id"])
}
