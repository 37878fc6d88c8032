//! One run: who takes part, at what pace, and when it ends.

use std::{
    fmt,
    hash::{DefaultHasher, Hash, Hasher},
    ops::Range,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    thread::{self, Scope},
    time::{Duration, Instant},
};

use fastrand::Rng;
use serde_json::Value;

use super::{
    check::Evidence, children::Children, faults::Faults, history::History, stack::Stack, tasks::Tasks, writers::Writers,
};
use crate::harness::{Api, Cluster, Options, Reply, eventually, items, until};

/// The load goes on until there have been this many acknowledged status writes, Jobs and faults.
#[derive(Clone, Copy)]
pub struct Goals {
    pub writes: u64,
    pub jobs: u64,
    pub faults: u64,
}

pub fn play(seed: u64, goals: Goals, guarded: bool) -> Evidence {
    let started = Instant::now();
    let reached = |stage: &str| println!("{:4} s: {stage}", started.elapsed().as_secs());
    let cluster = Cluster::start(Options { controllers: true, durable: true, history: true, ..Options::default() });
    let stack = Stack::start(&cluster);
    let tasks = Tasks::prepare(&cluster, guarded);
    let writers = Writers::prepare(&cluster, guarded, tasks.plain_namespace());
    let children = Children::prepare(&cluster, guarded);
    let guards = || writers.guards().chain(tasks.guards()).chain(children.guards());
    let faults = Faults::new(&cluster, &stack);
    let run = Run::new(&cluster, seed, goals);
    for guard in guards() {
        cluster.readiness(&guard.url);
    }
    cluster.await_configurations();
    run.seen.store(run.at_most(), Relaxed);
    reached("the cluster is set up");

    thread::scope(|services| {
        let _ends = Raise(&run.settled);
        run.serve(services, "supervisor", 50..100, |_| stack.supervise());
        tasks.serve(services, &run);
        thread::scope(|load| {
            let _ends = Raise(&run.unloaded);
            writers.load(load, &run);
            tasks.load(load, &run);
            children.load(load, &run);
            faults.inject(load, &run);
            for percent in (10..=100).step_by(10) {
                while run.progress() < f64::from(percent) / 100.0 {
                    let before = run.progress();
                    until("the run gets on", || run.progress() > before || run.failed.load(Relaxed));
                    assert!(!run.failed.load(Relaxed));
                }
                reached(&format!(
                    "{percent}% of the goals: {} writes, {} Jobs, {} faults",
                    run.writes, run.jobs, run.faults
                ));
            }
        });
        tasks.await_all_gone();
        for guard in guards() {
            until("the guard is Ready", || cluster.readiness(&guard.url)["status"] == "True");
        }
    });
    stack.await_quiet();
    reached("everything has settled");
    Evidence {
        history: History::read(&cluster),
        writes: writers.log(),
        child_writes: children.log(),
        requests: tasks.log(),
        faults: faults.log(),
        logs: stack.logs(),
    }
}

pub struct Tally {
    count: AtomicU64,
    goal: u64,
}

impl Tally {
    pub fn add(&self) {
        self.count.fetch_add(1, Relaxed);
    }

    pub fn is_met(&self) -> bool {
        self.count.load(Relaxed) >= self.goal
    }

    #[expect(clippy::cast_precision_loss, reason = "the counts are small")]
    fn share(&self) -> f64 {
        (self.count.load(Relaxed) + 1) as f64 / (self.goal + 1) as f64
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.count.load(Relaxed).fmt(formatter)
    }
}

pub struct Run {
    pub api: Api,
    pub writes: Tally,
    pub jobs: Tally,
    pub faults: Tally,
    seed: u64,
    /// The highest revision in any answer so far.
    seen: AtomicU64,
    unloaded: AtomicBool,
    settled: AtomicBool,
    failed: AtomicBool,
}

impl Run {
    fn new(cluster: &Cluster, seed: u64, goals: Goals) -> Self {
        let [writes, jobs, faults] =
            [goals.writes, goals.jobs, goals.faults].map(|goal| Tally { count: AtomicU64::new(0), goal });
        let [unloaded, settled, failed] = Default::default();
        Self { api: cluster.api.clone(), writes, jobs, faults, seed, seen: 0.into(), unloaded, settled, failed }
    }

    fn progress(&self) -> f64 {
        self.writes.share().min(self.jobs.share()).min(self.faults.share())
    }

    /// Whether this kind of load should let the others catch up. A run has ten rounds, each with a tenth of every goal,
    /// so that the faults strike while Jobs race, however long the writes take.
    pub fn is_ahead(&self, tally: &Tally) -> bool {
        tally.share() * 10.0 >= (self.progress() * 10.0).floor() + 1.0
    }

    /// Repeats `step` until the goals are met, with a pause of some milliseconds before each.
    pub fn load<'s>(&'s self, scope: &'s Scope<'s, '_>, name: impl Hash, pause: Range<u64>, step: impl Step + 's) {
        self.repeat(scope, &self.unloaded, name, pause, step);
    }

    /// The same, until everything has settled.
    pub fn serve<'s>(&'s self, scope: &'s Scope<'s, '_>, name: impl Hash, pause: Range<u64>, step: impl Step + 's) {
        self.repeat(scope, &self.settled, name, pause, step);
    }

    fn repeat<'s>(
        &'s self,
        scope: &'s Scope<'s, '_>,
        end: &'s AtomicBool,
        name: impl Hash,
        pause: Range<u64>,
        mut step: impl Step + 's,
    ) {
        let mut seed = DefaultHasher::new();
        (self.seed, name).hash(&mut seed);
        let mut random = Rng::with_seed(seed.finish());
        scope.spawn(move || {
            let on_panic = Raise(&self.failed);
            while !end.load(Relaxed) {
                thread::sleep(Duration::from_millis(random.u64(pause.clone())));
                step(&mut random);
            }
            std::mem::forget(on_panic);
        });
    }

    /// `None` if there was no answer. A PATCH is a merge patch.
    pub fn call_as(&self, api: &Api, method: &str, url: &str, body: &Value) -> Option<Reply> {
        let content_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let Ok(reply) = api.try_call(method, url, content_type, body) else {
            thread::sleep(Duration::from_millis(200));
            return None;
        };
        self.seen.fetch_max(revision(&reply.body), Relaxed);
        Some(reply)
    }

    /// The answer, if the call succeeded.
    pub fn call(&self, method: &str, url: &str, body: &Value) -> Option<Value> {
        self.call_as(&self.api, method, url, body).filter(Reply::is_ok).map(Reply::ok)
    }

    pub fn get(&self, url: &str) -> Option<Value> {
        self.call("GET", url, &Value::Null)
    }

    /// Empty if the call failed.
    pub fn list(&self, url: &str) -> Vec<Value> {
        self.get(url).map_or_else(Vec::new, |list| items(&list["items"]).to_vec())
    }

    /// A revision that etcd has reached by now.
    pub fn at_least(&self) -> u64 {
        self.seen.load(Relaxed)
    }

    /// A revision that etcd had not passed when this was called.
    pub fn at_most(&self) -> u64 {
        revision(&eventually("the API server answers", || self.get("/api/v1/namespaces/default/podtemplates?limit=1")))
    }
}

pub trait Step: FnMut(&mut Rng) + Send {}
impl<F: FnMut(&mut Rng) + Send> Step for F {}

/// An object's resourceVersion is the revision of etcd that stored it.
pub fn revision(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().map_or(0, |text| text.parse().unwrap())
}

/// Raises a flag when it is dropped, so that no thread waits for one that has panicked.
struct Raise<'a>(&'a AtomicBool);

impl Drop for Raise<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
