//! Operators that write children from stale copies of their owner, one lane for each rule of a ChildGuard,
//! and those who scale, finish, delete and re-create the owners.

use std::{collections::VecDeque, sync::Mutex, thread::Scope};

use fastrand::Rng;
use serde_json::{Value, json};

use super::{run::Run, writers::Answer};
use crate::harness::{Cluster, Object, Space, merged, race, yaml};

/// The name of the one Widget in each lane. Its children are ConfigMaps.
pub const OWNER: &str = "owner";
/// The one child of the lane that updates.
pub const UPDATED: &str = "size";
const FINALIZER: &str = "example.com/cleanup";
/// As text, 9 would come after 10.
const ORDINALS: std::ops::Range<u64> = 8..12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Keep,
    NeedsOwner,
    Forbid,
    ForbidUpdate,
    Unique,
}

const RULES: [(Rule, &str); 5] = [
    (
        Rule::Keep,
        "keep: {}, when: [{path: /metadata/name/@ordinal, operator: LessThan, valueFrom: {path: /spec/replicas, of: Owner}}]",
    ),
    (Rule::NeedsOwner, "needsOwner: {}"),
    (Rule::Forbid, "forbid: {}, when: [{path: /status/phase, of: Owner, operator: In, values: [Succeeded]}]"),
    (
        Rule::ForbidUpdate,
        "forbid: {operations: [Update]}, when: [{path: /data/id, operator: Changed}, \
         {path: /data/replicas, operator: LessThan, valueFrom: {path: /spec/replicas, of: Owner}}]",
    ),
    (Rule::Unique, "unique: {by: [/metadata/labels/step]}"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Create,
    Update,
    Delete,
}

/// One write of a child, as its writer saw it.
#[derive(Clone, Debug)]
pub struct ChildWrite {
    pub rule: Rule,
    pub namespace: String,
    pub verb: Verb,
    /// Whether the guard lists its writer.
    pub judged: bool,
    /// The child that was sent, or that was to be deleted. Its `data.id` is one that no other has.
    pub child: Value,
    /// It was sent after this revision.
    pub since: u64,
    pub answer: Answer,
}

struct Lane<'a> {
    rule: Rule,
    spec: Value,
    space: Space<'a>,
    guard: Option<Object>,
    /// The last few versions of the owner, newest first.
    cache: Mutex<VecDeque<Value>>,
}

pub struct Children<'a> {
    lanes: Vec<Lane<'a>>,
    log: Mutex<Vec<ChildWrite>>,
}

impl<'a> Children<'a> {
    pub fn prepare(cluster: &'a Cluster, guarded: bool) -> Self {
        let lane = |(rule, text): (Rule, &str)| {
            let space = cluster.space(&format!("child-{rule:?}").to_lowercase());
            let owner = space.create("widgets", OWNER, &new_owner()).get();
            let spec = yaml(&format!("{{name: rule, {text}}}"));
            let label = matches!(rule, Rule::Keep | Rule::ForbidUpdate).then_some("owner");
            if rule == Rule::ForbidUpdate {
                space.create("configmaps", UPDATED, &json!({"metadata": {"labels": {"owner": OWNER}}}));
            }
            let guard =
                guarded.then(|| space.submit("ChildGuard", &json!({"owner": {"label": label}, "rules": [spec]})));
            Lane { rule, spec, space, guard, cache: Mutex::new([owner].into()) }
        };
        Self { lanes: RULES.map(lane).into(), log: Mutex::default() }
    }

    pub fn guards(&self) -> impl Iterator<Item = &Object> {
        self.lanes.iter().filter_map(|lane| lane.guard.as_ref())
    }

    pub fn load<'s>(&'s self, scope: &'s Scope<'s, '_>, run: &'s Run) {
        let any = |random: &mut Rng| random.choice(&self.lanes).unwrap();
        // The run without guards is short, and must still break each rule many times.
        let pause = if self.guards().next().is_some() { 100..400 } else { 20..80 };
        for writer in 0..2 {
            run.load(scope, ("child writer", writer), pause.clone(), move |random| {
                // Few passes of `keep` end in a delete, so its lane gets more turns.
                let lane = if random.u8(..4) == 0 { &self.lanes[0] } else { any(random) };
                let writes = lane.reconcile(run, random);
                self.log.lock().unwrap().extend(writes);
            });
        }
        run.load(scope, "owner editor", pause, move |random| any(random).edit_owner(run, random));
        run.load(scope, "child guard editor", 2000..6000, move |random| any(random).edit_guard(run, random));
    }

    pub fn log(&self) -> Vec<ChildWrite> {
        std::mem::take(&mut self.log.lock().unwrap())
    }
}

impl Lane<'_> {
    /// Does what an operator would whose copy of the owner is stale half of the time.
    fn reconcile(&self, run: &Run, random: &mut Rng) -> Vec<ChildWrite> {
        let owner = {
            let copies = self.cache.lock().unwrap();
            copies[if random.bool() { random.usize(..copies.len()) } else { 0 }].clone()
        };
        let judged = random.u8(..8) != 0;
        let reference =
            json!({"apiVersion": "example.com/v1", "kind": "Widget", "name": OWNER, "uid": owner["metadata"]["uid"]});
        let referring = json!({"generateName": "child-", "ownerReferences": [reference]});
        let create = |judged, metadata: &Value, id: u64| {
            self.send(run, Verb::Create, judged, json!({"metadata": metadata, "data": {"id": id.to_string()}}))
        };
        match self.rule {
            // These children have no ownerReference, so the garbage collector deletes none of them.
            Rule::Keep => {
                let ordinal = random.u64(ORDINALS);
                let name = format!("data-{ordinal}");
                let is_needed = owner["spec"]["replicas"].as_u64() > Some(ordinal) && !is_being_deleted(&owner);
                match run.get(&self.space.object("configmaps", &name).url) {
                    None => vec![create(judged, &json!({"name": name, "labels": {"owner": OWNER}}), random.u64(..))],
                    Some(_) if is_needed => Vec::new(),
                    Some(child) => vec![self.send(run, Verb::Delete, judged, child)],
                }
            }
            // This operator has yet to notice that its owner has finished or is being deleted.
            Rule::NeedsOwner | Rule::Forbid => vec![create(judged, &referring, random.u64(..))],
            Rule::ForbidUpdate => {
                let data = json!({"id": random.u64(..).to_string(), "replicas": owner["spec"]["replicas"].to_string()});
                vec![self.send(run, Verb::Update, judged, json!({"data": data}))]
            }
            Rule::Unique if random.bool() => {
                let children = run.list(&format!("{}?labelSelector=step", self.space.url("configmaps")));
                Vec::from_iter(random.choice(children).map(|child| self.send(run, Verb::Delete, judged, child)))
            }
            Rule::Unique => {
                let metadata = merged(referring, &json!({"labels": {"step": random.choice(["a", "b"])}}));
                let ids = [random.u64(..), random.u64(..)];
                race(ids.len(), |racer| create(true, &metadata, ids[racer]))
            }
        }
    }

    fn send(&self, run: &Run, verb: Verb, judged: bool, child: Value) -> ChildWrite {
        let api = run.api.as_user(if judged { "operator" } else { "bystander" });
        let since = run.at_least();
        let collection = self.space.url("configmaps");
        let metadata = &child["metadata"];
        let reply = match verb {
            Verb::Create => run.call_as(&api, "POST", &collection, &child),
            Verb::Update => run.call_as(&api, "PATCH", &format!("{collection}/{UPDATED}"), &child),
            Verb::Delete => {
                let url = format!("{collection}/{}", metadata["name"].as_str().unwrap());
                run.call_as(&api, "DELETE", &url, &json!({"preconditions": {"uid": metadata["uid"]}}))
            }
        };
        let answer = match reply {
            Some(reply) if reply.is_ok() => Answer::Stored(run.at_most()),
            Some(reply) if reply.is_denied_with("ChildGuard") => Answer::Stopped(run.at_most()),
            // The API server itself refuses the loser of a race for a fixed name.
            Some(reply) if self.rule == Rule::Unique && reply.body["reason"] == "AlreadyExists" => {
                Answer::Stopped(run.at_most())
            }
            Some(reply) if reply.message().contains("failed calling webhook") => Answer::Outage(run.at_most()),
            _ => Answer::Unknown,
        };
        ChildWrite { rule: self.rule, namespace: self.space.name.clone(), verb, judged, child, since, answer }
    }

    /// Takes the owner one step through its life.
    fn edit_owner(&self, run: &Run, random: &mut Rng) {
        let owner = self.space.object("widgets", OWNER);
        let edited = match run.get(&owner.url) {
            None => run.call("POST", &self.space.url("widgets"), &new_owner()),
            Some(live) if is_being_deleted(&live) => {
                run.call("PATCH", &owner.url, &yaml("metadata: {finalizers: null}"))
            }
            Some(_) if random.u8(..8) == 0 => run.call("DELETE", &owner.url, &Value::Null),
            Some(_) if self.rule == Rule::Forbid => {
                let phase = random.choice(["Running", "Succeeded"]);
                run.call("PATCH", &owner.status_url, &json!({"status": {"phase": phase}}))
            }
            Some(_) => {
                let replicas = random.u64(ORDINALS.start..=ORDINALS.end);
                run.call("PATCH", &owner.url, &json!({"spec": {"replicas": replicas}}))
            }
        };
        if let Some(edited) = edited.filter(|edited| edited["kind"] == "Widget") {
            let mut copies = self.cache.lock().unwrap();
            copies.push_front(edited);
            copies.truncate(6);
        }
    }

    /// No edit changes what the guard lets through, but a `unique` rule moves it to the other admission phase.
    fn edit_guard(&self, run: &Run, random: &mut Rng) {
        let Some(guard) = &self.guard else { return };
        let mut rules = vec![self.spec.clone()];
        if random.bool() {
            rules.push(yaml("{name: idle, unique: {by: [/metadata/labels/unused]}}"));
        }
        run.call("PATCH", &guard.url, &json!({"spec": {"rules": rules}}));
    }
}

fn new_owner() -> Value {
    let metadata = json!({"name": OWNER, "finalizers": [FINALIZER]});
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata, "spec": {"replicas": ORDINALS.end}})
}

pub fn is_being_deleted(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}
