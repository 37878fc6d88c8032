//! Jobs whose pods the test ends, by writing pod status. The real Job controller does the rest.
//!
//! No scheduler takes these pods, so this works the same where there is a kubelet.

use std::ops::Deref;

use serde_json::{Value, json};

use super::{Object, Reply, Space, condition, eventually, merged, yaml};

impl Space<'_> {
    /// A Job that reads all of the ConfigMap `app`, with one attempt, after a merge patch.
    pub fn job_manifest(name: &str, patch: &str) -> Value {
        let container = json!({"name": "work", "image": "work:1", "envFrom": [{"configMapRef": {"name": "app"}}]});
        let pod = json!({"restartPolicy": "Never", "schedulerName": "none", "automountServiceAccountToken": false, "containers": [container]});
        let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": {"backoffLimit": 0, "template": {"spec": pod}}});
        merged(job, &yaml(patch))
    }

    pub fn try_job(&self, name: &str, patch: &str) -> Reply {
        self.api.post(&self.url("jobs"), &Self::job_manifest(name, patch))
    }

    #[track_caller]
    pub fn job(&self, name: &str, patch: &str) -> JobHandle {
        self.handle(self.try_job(name, patch).ok())
    }

    pub fn handle(&self, created: Value) -> JobHandle {
        let record = created["metadata"]["annotations"]["fencepost.dev/record"].as_str().unwrap_or("none");
        let selector = format!(
            "labelSelector=batch.kubernetes.io/controller-uid={}",
            created["metadata"]["uid"].as_str().unwrap()
        );
        JobHandle {
            object: self.object("jobs", created["metadata"]["name"].as_str().unwrap()),
            record: self.object("jobrecords", record),
            pods: (self.url("pods"), selector),
            created,
        }
    }
}

pub struct JobHandle {
    object: Object,
    pub record: Object,
    pods: (String, String),
    /// The Job as it was first stored.
    pub created: Value,
}

impl Deref for JobHandle {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.object
    }
}

impl JobHandle {
    /// One of Fencepost's annotations on a Job, or null.
    pub fn stamp<'a>(job: &'a Value, key: &str) -> &'a Value {
        &job["metadata"]["annotations"][format!("fencepost.dev/{key}")]
    }

    pub fn config_hash(job: &Value) -> &Value {
        &job["metadata"]["labels"]["fencepost.dev/config-hash"]
    }

    /// Whether an operator could take this version of a Job for a success.
    pub fn shows_success(job: &Value) -> bool {
        let counted = job["status"]["succeeded"].as_u64() >= Some(job["spec"]["completions"].as_u64().unwrap_or(1));
        !condition(job, "Complete").is_null() || !condition(job, "SuccessCriteriaMet").is_null() || counted
    }

    pub fn pods(&self) -> Vec<Value> {
        self.api.list(&format!("{}?{}", self.pods.0, self.pods.1))
    }

    /// Waits until `count` pods have not ended, and returns those.
    #[track_caller]
    pub fn running(&self, count: usize) -> Vec<Value> {
        eventually(&format!("{} has {count} running pods", self.url), || {
            let running: Vec<_> = self.pods().into_iter().filter(|pod| pod["status"]["phase"] == "Pending").collect();
            (running.len() == count).then_some(running)
        })
    }

    pub fn end_pod(&self, pod: &Value, phase: &str) {
        let url = format!("{}/{}/status", self.pods.0, pod["metadata"]["name"].as_str().unwrap());
        self.api.merge(&url, &json!({"status": {"phase": phase}})).ok();
    }

    /// Waits for `count` running pods, and ends them.
    #[track_caller]
    pub fn end(&self, count: usize, phase: &str) -> &Self {
        self.running(count).iter().for_each(|pod| self.end_pod(pod, phase));
        self
    }

    #[track_caller]
    pub fn succeed(&self) -> &Self {
        self.end(1, "Succeeded")
    }

    /// Waits until the Job is settled, asserts how, and returns it.
    #[track_caller]
    pub fn settles_as(&self, outcome: &str) -> Value {
        let job = self.when("is settled", |job| {
            !Self::stamp(job, "outcome").is_null() && job["metadata"]["finalizers"].is_null()
        });
        assert_eq!(Self::stamp(&job, "outcome"), outcome, "{job}");
        job
    }

    /// Waits until the record's history has this Job, asserts how it ended, and returns the record's status.
    #[track_caller]
    pub fn recorded_as(&self, outcome: &str) -> Value {
        let entries = |record: &Value| -> Vec<Value> {
            let history = super::items(&record["status"]["history"]).iter();
            history
                .filter(|run| run["jobUID"] == self.created["metadata"]["uid"])
                .map(|run| run["outcome"].clone())
                .collect()
        };
        let mut record = self.record.when("has the Job", |record| !entries(record).is_empty());
        assert_eq!(entries(&record), [outcome], "{record}");
        record["status"].take()
    }

    /// Waits until the Job is held for `reason` and the Job controller has seen it, and asserts that it has no pod.
    #[track_caller]
    pub fn held_for(&self, reason: &str) -> Value {
        let job = self.when(&format!("waits for {reason}"), |job| {
            Self::stamp(job, "waiting-for") == reason && job["status"]["uncountedTerminatedPods"].is_object()
        });
        assert_eq!((self.pods(), &job["status"]["startTime"]), (Vec::new(), &Value::Null));
        job
    }

    /// Does the same, once the controller has decided that this is what the Job waits for.
    #[track_caller]
    pub fn reports_wait_for(&self, reason: &str) -> Value {
        self.when(&format!("reports a wait for {reason}"), |job| Self::stamp(job, "reported-wait") == reason);
        self.held_for(reason)
    }

    /// Approves the plan that the Job is held with.
    #[track_caller]
    pub fn approve(&self) -> &Self {
        let plan = Self::stamp(&self.held_for("approval"), "plan-hash").clone();
        self.record.when("shows the plan", |record| record["status"]["planHash"] == plan);
        self.record.write(&json!({"spec": {"approvedPlanHash": plan}})).ok();
        self
    }

    /// Waits until Fencepost has failed the Job for `reason`, and has recorded that.
    #[track_caller]
    pub fn fails_for(&self, reason: &str) -> Value {
        let job = self.settles_as("Failed");
        assert_eq!(condition(&job, "Failed")["reason"], reason, "{job}");
        job
    }

    #[track_caller]
    pub fn marked(&self) -> Value {
        self.when("is marked", |job| !Self::stamp(job, "superseded").is_null())
    }

    #[track_caller]
    pub fn up_to_date(&self, status: &str) -> Value {
        self.record.when(&format!("has UpToDate {status}"), |record| condition(record, "UpToDate")["status"] == status)
    }
}
