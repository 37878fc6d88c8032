//! Operators that race to write status from stale copies, one lane for each rule, and those who edit under them.

use std::{collections::VecDeque, sync::Mutex, thread::Scope, time::Duration};

use fastrand::Rng;
use serde_json::{Value, json};

use super::run::{Run, revision};
use crate::harness::{Cluster, Object, Reply, Space, merged, yaml};

const WRITERS: usize = 6;
const WIDGETS: [&str; 2] = ["a", "b"];
const PODS: [&str; 2] = ["pod-a", "pod-b"];
const PHASES: [&str; 3] = ["Pending", "Running", "Done"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Fence,
    Generation,
    Monotonic,
    MonotonicInJson,
    Transitions,
    Freeze,
    Require,
    Quiet,
    Claim,
    ReadFrom,
    ReadFromJob,
    AfterJob,
    Leader,
    /// `monotonic`, which should stop none of these writes.
    Excused(Excuse),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excuse {
    Exempt,
    Override,
    Warn,
    Audit,
}

const UNFILTERED: &str = "monotonic: {path: /status/state/@json/count}";
const RULES: [(Rule, &str); 17] = [
    (Rule::Fence, "fence: {}"),
    (Rule::Generation, "generation: {}"),
    (Rule::Monotonic, "monotonic: {path: /status/count}"),
    (Rule::MonotonicInJson, UNFILTERED),
    (
        Rule::Transitions,
        "transitions: {path: /status/phase, exits: [{from: Pending, to: [Running]}, {from: Running, to: [Done]}, {from: Done, to: [Pending]}]}",
    ),
    (
        Rule::Freeze,
        "freeze: {path: /status/hash}, action: Repair, when: [{path: /status/rolling, operator: In, values: ['true']}]",
    ),
    (
        Rule::Require,
        "require: {path: /status/reason, operator: DoesNotExist}, action: Repair, when: [{path: /status/ok, operator: In, values: ['true']}]",
    ),
    (Rule::Quiet, "quiet: {paths: [/status/probe/time, /status/write]}"),
    (Rule::Claim, "claim: {path: /status/consumed, approved: /spec/approved}"),
    (Rule::ReadFrom, "fence: {}"),
    (Rule::ReadFromJob, "fence: {}"),
    (Rule::AfterJob, "afterJob: {path: /status/write, namespace: JOBS, labels: {task: /status/task}}"),
    (Rule::Leader, "leader: {lease: {namespace: NAMESPACE, name: input}}, when: [{users: [operator]}]"),
    (Rule::Excused(Excuse::Exempt), UNFILTERED),
    (Rule::Excused(Excuse::Override), UNFILTERED),
    (Rule::Excused(Excuse::Warn), UNFILTERED),
    (Rule::Excused(Excuse::Audit), UNFILTERED),
];

/// One status write, as its writer saw it. Its status holds a `write` that no other has.
#[derive(Clone, Debug)]
pub struct Write {
    pub rule: Rule,
    pub namespace: String,
    pub widget: &'static str,
    pub status: Value,
    /// It was sent after this revision.
    pub since: u64,
    pub answer: Answer,
    /// What the API server said, if it did not accept the write.
    #[expect(dead_code, reason = "a failed check prints it")]
    pub message: String,
}

/// Each has the revision by which it had arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Stored(u64),
    /// A guard denied or dropped it.
    Stopped(u64),
    /// The API server could not reach the webhook, or the webhook could not read the guard.
    Outage(u64),
    Unknown,
}

struct Lane<'a> {
    rule: Rule,
    /// The rule, and then any that it needs beside it.
    rules: Vec<Value>,
    space: Space<'a>,
    guard: Option<Object>,
    /// The last few copies that anyone has seen of each Widget, and of the ConfigMap or of any Job.
    caches: [Mutex<VecDeque<Value>>; 3],
}

pub struct Writers<'a> {
    lanes: Vec<Lane<'a>>,
    log: Mutex<Vec<Write>>,
}

impl<'a> Writers<'a> {
    /// `jobs` is the namespace of the Jobs whose success is recorded.
    pub fn prepare(cluster: &'a Cluster, guarded: bool, jobs: &str) -> Self {
        let lane = |(rule, text): (Rule, &str)| {
            let space = cluster.space(&format!("{rule:?}").to_lowercase().replace(['(', ')'], ""));
            let status = r#"{count: 0, state: '{"count": 0}', phase: Pending, probe: {time: 0, up: true}}"#;
            let [a, b] = WIDGETS.map(|name| space.widget(name, status).patch("spec: {approved: 0}").ok());
            let input = space.create("configmaps", "input", &json!({})).get();
            space.create("leases", "input", &json!({"spec": {"holderIdentity": PODS[0]}}));
            let spec =
                yaml(&format!("{{name: rule, {}}}", text.replace("NAMESPACE", &space.name).replace("JOBS", jobs)));
            let mut rules = vec![spec];
            // Alone, `quiet` lets a write land in an outage, and the checker cannot tell when there was one. This rule is
            // never violated, but it makes every write fail unless the webhook has judged it.
            if rule == Rule::Quiet {
                rules.push(yaml("{name: closed, monotonic: {path: /status/write/@json/unused}, action: Drop}"));
            }
            let excuse = yaml(match rule {
                Rule::Excused(Excuse::Exempt) => "exempt: {users: [operator]}",
                Rule::Excused(Excuse::Warn) => "mode: Warn",
                Rule::Excused(Excuse::Audit) => "mode: Audit",
                _ => "{}",
            });
            let guard = guarded.then(|| space.submit("StatusGuard", &merged(json!({"rules": rules}), &excuse)));
            Lane { rule, rules, space, guard, caches: [a, b, input].map(|copy| Mutex::new([copy].into())) }
        };
        Self { lanes: RULES.map(lane).into(), log: Mutex::default() }
    }

    pub fn guards(&self) -> impl Iterator<Item = &Object> {
        self.lanes.iter().filter_map(|lane| lane.guard.as_ref())
    }

    pub fn load<'s>(&'s self, scope: &'s Scope<'s, '_>, run: &'s Run) {
        let any = |random: &mut Rng| random.choice(&self.lanes).unwrap();
        for writer in 0..WRITERS {
            // Writers move through the lanes in pairs, so that they meet on one object.
            let mut turn = writer / 2 * 5;
            run.load(scope, ("writer", writer), 0..3, move |random| {
                if run.is_ahead(&run.writes) {
                    std::thread::sleep(Duration::from_millis(150));
                }
                turn += usize::from(random.u8(..8) == 0);
                let write = self.lanes[turn % self.lanes.len()].write(run, random);
                self.log.lock().unwrap().push(write);
            });
        }
        run.load(scope, "spec editor", 10..40, move |random| any(random).edit_input(run, random));
        run.load(scope, "guard editor", 200..1200, move |random| any(random).edit_guard(run, random));
    }

    pub fn log(&self) -> Vec<Write> {
        std::mem::take(&mut self.log.lock().unwrap())
    }
}

impl Lane<'_> {
    fn remember(&self, cache: usize, copy: Value) {
        let mut copies = self.caches[cache].lock().unwrap();
        copies.push_front(copy);
        copies.truncate(16);
    }

    /// Mostly the newest copy.
    fn recall(&self, cache: usize, random: &mut Rng) -> Value {
        let copies = self.caches[cache].lock().unwrap();
        copies[if random.u8(..5) == 0 { random.usize(..copies.len()) } else { 0 }].clone()
    }

    fn write(&self, run: &Run, random: &mut Rng) -> Write {
        let index = random.usize(..WIDGETS.len());
        let id = random.u64(..1 << 53);
        let pod = random.choice(PODS).unwrap();
        let patch =
            merged(self.reconcile(&self.recall(index, random), id, pod, random), &json!({"status": {"write": id}}));
        let manager = if self.rule == Rule::Excused(Excuse::Override) { "fencepost-override" } else { "operator" };
        let url = format!("{}?fieldManager={manager}", self.space.object("widgets", WIDGETS[index]).status_url);
        let since = run.at_least();
        let reply = run.call_as(&run.api.as_user("operator").in_pod(pod), "PATCH", &url, &patch);
        let message = reply.as_ref().map(Reply::message).unwrap_or_default().to_owned();
        let answer = match reply {
            Some(reply) if reply.is_ok() => {
                let stored = reply.body["status"]["write"] == id;
                let at = revision(&reply.body);
                self.remember(index, reply.body);
                if stored { Answer::Stored(at) } else { Answer::Stopped(run.at_most()) }
            }
            Some(reply) if reply.is_denied_with("StatusGuard") => Answer::Stopped(run.at_most()),
            Some(reply) if reply.message().contains("failed calling webhook") => Answer::Outage(run.at_most()),
            _ => Answer::Unknown,
        };
        if let Answer::Stored(_) = answer {
            run.writes.add();
        }
        let namespace = self.space.name.clone();
        let status = patch["status"].clone();
        Write { rule: self.rule, namespace, widget: WIDGETS[index], status, since, answer, message }
    }

    /// What an operator would send that has `read` in its cache. It notes in the status what the checker must know.
    fn reconcile(&self, read: &Value, id: u64, pod: &str, random: &mut Rng) -> Value {
        let generation = &read["metadata"]["generation"];
        let status = &read["status"];
        let next = |count: &Value| count.as_u64().unwrap() + 1;
        let annotated =
            |key: &str, text: String, status| json!({"metadata": {"annotations": {key: text}}, "status": status});
        let status = match self.rule {
            Rule::Fence => return json!({"metadata": {"generation": generation}, "status": {"read": generation}}),
            Rule::Generation => json!({"observedGeneration": generation}),
            Rule::Monotonic => json!({"count": next(&status["count"])}),
            Rule::MonotonicInJson | Rule::Excused(_) => {
                let state: Value = status["state"].as_str().unwrap().parse().unwrap();
                json!({"state": json!({"count": next(&state["count"])}).to_string()})
            }
            Rule::Transitions => {
                json!({"phase": PHASES[(PHASES.iter().position(|phase| status["phase"] == *phase).unwrap() + 1) % 3]})
            }
            Rule::Freeze if random.bool() => json!({"rolling": random.bool()}),
            Rule::Freeze => json!({"hash": id}),
            Rule::Require if random.bool() => json!({"ok": true}),
            Rule::Require => json!({"ok": false, "reason": id}),
            Rule::Quiet => json!({"probe": {"time": id, "up": random.bool()}}),
            Rule::Claim => {
                return annotated("fencepost.dev/claim", id.to_string(), json!({"consumed": read["spec"]["approved"]}));
            }
            Rule::ReadFrom => {
                let read = revision(&self.recall(2, random));
                return annotated("fencepost.dev/read-from", format!("configmaps/input@{read}"), json!({"read": read}));
            }
            Rule::ReadFromJob => {
                let job = self.recall(2, random);
                let [namespace, name, uid] =
                    ["namespace", "name", "uid"].map(|it| job["metadata"][it].as_str().unwrap());
                let key = format!("jobs/{namespace}/{name}");
                return annotated("fencepost.dev/read-from", format!("{key}@{uid}"), json!({"job": key, "uid": uid}));
            }
            Rule::AfterJob => {
                json!({"task": random.choice(["x", "y"]), "jobs": self.rules[0]["afterJob"]["namespace"]})
            }
            Rule::Leader => json!({"pod": pod}),
        };
        json!({"status": status})
    }

    fn edit_input(&self, run: &Run, random: &mut Rng) {
        let index = random.usize(..WIDGETS.len());
        let fresh = random.u32(..);
        let (cache, resource, name, patch) = match self.rule {
            Rule::ReadFrom => (Some(2), "configmaps", "input", json!({"data": {"n": fresh.to_string()}})),
            Rule::ReadFromJob => {
                let jobs = run.list("/apis/batch/v1/jobs?labelSelector=task=x,!observed");
                return random.choice(jobs).into_iter().for_each(|job| self.remember(2, job));
            }
            Rule::Leader => {
                (None, "leases", "input", json!({"spec": {"holderIdentity": format!("{}_1", PODS[index])}}))
            }
            _ => (Some(index), "widgets", WIDGETS[index], json!({"spec": {"approved": fresh}})),
        };
        if let Some((cache, edited)) = cache.zip(run.call("PATCH", &self.space.object(resource, name).url, &patch)) {
            self.remember(cache, edited);
        }
    }

    /// No edit changes what the guard lets through, but it may move the rule to the other admission phase.
    fn edit_guard(&self, run: &Run, random: &mut Rng) {
        let Some(guard) = &self.guard else { return };
        let action = |random: &mut Rng| random.choice(["Deny", "Drop"]);
        let mut rules = self.rules.clone();
        if !matches!(self.rule, Rule::Freeze | Rule::Require | Rule::Quiet | Rule::Claim | Rule::AfterJob) {
            rules[0]["action"] = action(random).into();
        }
        if random.bool() {
            rules.push(json!({"name": "idle", "monotonic": {"path": "/status/unused"}, "action": action(random)}));
        }
        run.call("PATCH", &guard.url, &json!({"spec": {"rules": rules}}));
    }
}
