//! The objects, guards and Jobs that the benchmarks write.

use std::time::Duration;

use hyper::body::Bytes;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::measure::timed;
use crate::harness::{Api, Cluster, Direct, Fencepost, Object, Reply, Space, items, merged, programs, yaml};

pub const GROUP: &str = "bench.example.com";

pub const RULES: &str = "
- {name: fresh, fence: {}}
- {name: not-older, generation: {}}
- {name: latch, transitions: {path: /status/phase, terminal: [Done]}}
";

/// The pre-filter cannot order times that have a fraction of a second, so this rule sends every heartbeat to the webhook.
pub const UNFILTERED_RULE: &str = "- {name: beats-on, monotonic: {path: /status/heartbeat}}";

pub const SOURCES: [&str; 3] = ["app", "database", "flags"];

/// The one object of a kind of its own, so that no arm pays for matching another's selectors.
pub struct Subject {
    pub resource: String,
    object: Object,
    stored: Value,
}

impl Subject {
    /// The review of a write to it is 7 kB.
    pub fn new(space: &Space, kind: &str) -> Self {
        Self::with(space, kind, &json!({}))
    }

    pub fn with(space: &Space, kind: &str, patch: &Value) -> Self {
        space.cluster.define(kind, GROUP, &json!([{"subresources": {"status": {}}}]));
        let resource = kind.to_lowercase() + "s";
        let collection = format!("/apis/{GROUP}/v1/namespaces/{}/{resource}", space.name);
        let status = json!({"phase": "Running", "observedGeneration": 1, "conditions": conditions(10)});
        let manifest = json!({
            "apiVersion": format!("{GROUP}/v1"), "kind": kind, "metadata": {"name": "it"},
            "spec": {"parts": parts(10)}, "status": status,
        });
        let manifest = merged(manifest, patch);
        let api = space.cluster.admin.clone();
        api.post(&collection, &manifest).ok();
        let object = Object { api, url: format!("{collection}/it"), status_url: format!("{collection}/it/status") };
        let stored = object.write(&json!({"status": manifest["status"]})).ok();
        Self { resource, object, stored }
    }

    /// Creates a StatusGuard on its kind, and does not wait for it.
    pub fn guard(&self, space: &Space, rules: &str) -> Object {
        space.submit("StatusGuard", &self.guard_spec(rules))
    }

    /// Puts many guards in force, and returns the controller that takes the place of the `running` one. That one would
    /// register the guards one by one, which takes the API server much longer.
    pub fn many_guards(
        &self,
        space: &Space,
        rules: &str,
        count: usize,
        running: Fencepost,
        arguments: &[String],
    ) -> Fencepost {
        drop(running);
        let guards: Vec<_> = (0..count).map(|_| self.guard(space, rules)).collect();
        let restarted = space.cluster.spawn_all(arguments).ready();
        space.in_force(&guards);
        restarted
    }

    pub fn guard_spec(&self, rules: &str) -> Value {
        json!({"target": {"group": GROUP, "resource": self.resource}, "rules": yaml(rules)})
    }

    /// The entries of a configuration that take the writes to its status.
    pub fn entries(&self, cluster: &Cluster, phase: &str) -> Vec<Value> {
        let status = format!("{}/status", self.resource);
        let takes = |entry: &Value| items(&entry["rules"]).iter().any(|rule| rule["resources"][0] == status);
        cluster.entries(phase).into_iter().filter(takes).collect()
    }

    /// The object as a healthy operator would write it next.
    fn next(&self) -> Value {
        let mut next = self.stored.clone();
        next["status"]["heartbeat"] = format!("{:.6}", Timestamp::now()).into();
        next
    }

    /// The review of that write.
    pub fn review(&self, space: &Space) -> Bytes {
        let target = json!({"request": {"resource": {"group": GROUP, "resource": self.resource}}});
        merged(Direct::review(&space.name, &self.stored, &self.next()), &target).to_string().into()
    }

    /// Times a healthy update of its status.
    pub fn beat(&mut self) -> Duration {
        let next = self.next();
        let (took, reply) = timed(|| self.object.api.put(&self.object.status_url, &next));
        self.stored = reply.ok();
        took
    }

    /// Tries to lower the observed generation, and stores nothing.
    pub fn try_stale(&self) -> Reply {
        self.try_write(&json!({"status": {"observedGeneration": 0}}))
    }

    /// Tries a status that was worked out for another generation, which only `fence` can refuse.
    pub fn try_unfenced(&self) -> Reply {
        self.try_write(&json!({"metadata": {"generation": 7}, "status": {"phase": "Done"}}))
    }

    pub fn try_write(&self, patch: &Value) -> Reply {
        self.object.api.put(&format!("{}?dryRun=All", self.object.status_url), &merged(self.stored.clone(), patch))
    }
}

pub fn conditions(count: usize) -> Vec<Value> {
    let condition = |index| {
        json!({
            "type": format!("Part{index}Ready"), "status": "True", "reason": "Reconciled", "observedGeneration": 1,
            "message": "The part is up to date and all its replicas are available.",
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        })
    };
    (0..count).map(condition).collect()
}

pub fn parts(count: usize) -> Vec<Value> {
    (0..count).map(|index| json!({"name": format!("part-{index}"), "image": "example.com/part:1.2.3"})).collect()
}

/// A namespace that has the [`SOURCES`].
pub fn job_space<'a>(cluster: &'a Cluster, name: &str) -> Space<'a> {
    let space = cluster.space(name);
    for source in SOURCES {
        space.config(source, "{host: db.example.com, level: info, workers: '8'}");
    }
    space
}

/// A Job that reads the [`SOURCES`].
pub fn job(name: &str) -> Value {
    let mut job = Space::job_manifest(name, "{}");
    job["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        SOURCES.map(|source| json!({"configMapRef": {"name": source}})).into();
    job
}

/// Writes the status that the Job controller gives a Job when its pod starts.
pub fn start(api: &Api, job: &Object) {
    api.merge(&job.status_url, &json!({"status": {"startTime": Timestamp::now(), "active": 1}})).ok();
}

/// Makes the two writes with which the Job controller completes a Job.
pub fn complete(api: &Api, job: &Object) {
    let now = Timestamp::now();
    let [met, complete] = ["SuccessCriteriaMet", "Complete"]
        .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": now}));
    // Kubernetes 1.30 has that condition only for a success policy.
    let mut conditions = Vec::from_iter(programs::is_at_least(31).then_some(met));
    job.await_cache();
    api.merge(&job.status_url, &json!({"status": {"active": 0, "succeeded": 1, "conditions": conditions}})).ok();
    conditions.push(complete);
    job.await_cache();
    api.merge(&job.status_url, &json!({"status": {"completionTime": now, "conditions": conditions}})).ok();
}
