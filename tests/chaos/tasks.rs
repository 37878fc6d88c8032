//! Those who create Jobs, edit their config, approve, meddle and delete, and a stand-in for the kubelet.

use std::{ops::RangeInclusive, sync::Mutex, thread::Scope};

use fastrand::Rng;
use serde_json::{Value, json};

use super::{check::hashes, run::Run};
use crate::harness::{Cluster, Object, Space, merged, until, yaml};

/// Every value of a Secret starts with this.
pub const SECRET: &str = "hunter2hunter2h";
/// What a user writes into a stamp.
pub const FORGED: &str = "forged";
/// The name and the UID of a Job that the first release ran.
pub const V1_JOB: &str = "before-the-upgrade";

/// A namespace whose Jobs have one policy. Its name starts with the lane's.
#[derive(Debug)]
pub struct Lane {
    pub name: &'static str,
    pub mode: &'static str,
    pub superseded: &'static str,
    pub repeat: &'static str,
    pub on_repeat: &'static str,
    pub secrets: bool,
    pub manual_and_pinned: bool,
    /// Whether its tasks ran under the first release. Nobody edits its config or permits a rerun, so they never run again.
    ran_under_v1: bool,
}

const PLAIN: Lane = Lane {
    name: "report",
    mode: "Enforce",
    superseded: "Report",
    repeat: "Always",
    on_repeat: "Skip",
    secrets: false,
    manual_and_pinned: false,
    ran_under_v1: false,
};
pub static LANES: [Lane; 9] = [
    PLAIN,
    Lane { name: "hook", superseded: "Fail", secrets: true, ..PLAIN },
    Lane { name: "eager", superseded: "Delete", ..PLAIN },
    Lane { name: "migration", superseded: "Delete", repeat: "UntilSuccess", ..PLAIN },
    Lane { name: "firmware", superseded: "Fail", repeat: "Never", manual_and_pinned: true, ..PLAIN },
    Lane { name: "once", repeat: "Never", ..PLAIN },
    Lane { name: "strict", repeat: "Never", on_repeat: "Deny", ..PLAIN },
    Lane { name: "upgraded", repeat: "Never", ran_under_v1: true, ..PLAIN },
    Lane { name: "observed", mode: "Warn", superseded: "Delete", repeat: "UntilSuccess", ..PLAIN },
];

impl Lane {
    pub fn of(namespace: &str) -> &'static Self {
        LANES.iter().find(|lane| namespace.starts_with(lane.name)).unwrap()
    }

    fn guard(&self) -> Value {
        let manual = |yes, no| if self.manual_and_pinned { yes } else { no };
        // The config goes back and forth all the time. Only the lane with approvals asks each time that a plan returns.
        let remember = (!self.manual_and_pinned).then_some("Last");
        json!({
            "mode": self.mode,
            "config": {"kinds": &["ConfigMap", "Secret"][..=self.secrets.into()], "delivery": manual("Pinned", "Live")},
            "superseded": {"action": self.superseded, "alsoWhen": &["Running"][..(self.name == "eager").into()]},
            "runs": {"repeat": self.repeat, "onRepeat": self.on_repeat, "approval": manual("Manual", "Automatic"), "remember": remember},
            "task": {"by": "Labels", "labels": ["task"]},
        })
    }
}

/// What a user asked for a Job, as far as etcd does not show it.
#[derive(Clone, Debug)]
pub struct Request {
    pub kind: Asked,
    pub namespace: String,
    pub job: String,
    /// The revisions between which it was handled.
    pub window: RangeInclusive<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Asked {
    Deletion,
    /// A creation that a guard refused.
    Refused,
}

pub struct Tasks<'a> {
    spaces: Vec<(&'static Lane, Space<'a>, Option<Object>)>,
    log: Mutex<Vec<Request>>,
}

impl<'a> Tasks<'a> {
    pub fn prepare(cluster: &'a Cluster, guarded: bool) -> Self {
        let prepare = |lane: &'static Lane| {
            let space = cluster.space(lane.name);
            space.config("app", "mode: a");
            space.create("secrets", "app", &json!({"stringData": {"token": SECRET}}));
            if lane.ran_under_v1 {
                for task in ["x", "y"] {
                    record_v1_run(cluster, &space, task);
                }
            }
            let guard = guarded.then(|| space.submit("JobGuard", &lane.guard()));
            (lane, space, guard)
        };
        Self { spaces: LANES.iter().map(prepare).collect(), log: Mutex::default() }
    }

    /// The namespace whose Jobs complete on whatever config, and are never deleted for that.
    pub fn plain_namespace(&self) -> &str {
        &self.spaces[0].1.name
    }

    pub fn guards(&self) -> impl Iterator<Item = &Object> {
        self.spaces.iter().filter_map(|(.., guard)| guard.as_ref())
    }

    pub fn load<'s>(&'s self, scope: &'s Scope<'s, '_>, run: &'s Run) {
        let any = |random: &mut Rng| random.choice(&self.spaces).unwrap();
        for creator in 0..2 {
            run.load(scope, ("creator", creator), 20..1000, move |random| {
                if run.is_ahead(&run.jobs) {
                    return;
                }
                let (lane, space, _) = any(random);
                let refusal = create(run, lane, space, random);
                self.log.lock().unwrap().extend(refusal);
            });
        }
        run.load(scope, "config editor", 150..900, move |random| {
            let (lane, space, _) = any(random);
            let value = random.choice(["a", "b", "c"]).unwrap();
            if lane.ran_under_v1 {
                return;
            }
            let (resource, patch) = if lane.secrets && random.bool() {
                ("secrets", json!({"stringData": {"token": format!("{SECRET}{value}")}}))
            } else {
                ("configmaps", json!({"data": {"mode": value}}))
            };
            run.call("PATCH", &space.object(resource, "app").url, &patch);
        });
        run.load(scope, "job guard editor", 500..3000, move |random| {
            let patch = json!({"spec": {"priority": random.u8(..)}});
            any(random).2.as_ref().map(|guard| run.call("PATCH", &guard.url, &patch));
        });
        run.load(scope, "meddler", 50..300, move |random| {
            let deletion = meddle(run, &any(random).1, random);
            self.log.lock().unwrap().extend(deletion);
        });
    }

    pub fn serve<'s>(&'s self, scope: &'s Scope<'s, '_>, run: &'s Run) {
        run.serve(scope, "kubelet", 100..300, move |random| {
            for pod in run.list("/api/v1/pods?fieldSelector=status.phase=Pending") {
                let Some(phase) = ["Succeeded", "Succeeded", "Succeeded", "Failed"].get(random.usize(..12)) else { continue };
                let [namespace, name] = ["namespace", "name"].map(|field| pod["metadata"][field].as_str().unwrap());
                let patch = json!({"metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]}, "status": {"phase": phase}});
                run.call("PATCH", &format!("/api/v1/namespaces/{namespace}/pods/{name}/status"), &patch);
            }
        });
        run.serve(scope, "admin", 300..900, move |random| {
            for (lane, space, _) in
                self.spaces.iter().filter(|(lane, ..)| lane.repeat != "Always" && !lane.ran_under_v1)
            {
                let Some(record) = random.choice(run.list(&space.url("jobrecords"))) else { continue };
                let rerun = record["spec"]["rerun"].as_u64().unwrap() + u64::from(random.u8(..6) == 0);
                let approved = lane.manual_and_pinned.then_some(&record["status"]["planHash"]);
                let url = space.object("jobrecords", record["metadata"]["name"].as_str().unwrap()).url;
                run.call("PATCH", &url, &json!({"spec": {"rerun": rerun, "approvedPlanHash": approved}}));
            }
        });
    }

    pub fn log(&self) -> Vec<Request> {
        std::mem::take(&mut self.log.lock().unwrap())
    }

    /// Every Job has a short TTL, so one that stays is stuck.
    pub fn await_all_gone(&self) {
        /// Shows what was left if the wait fails.
        struct Left(Vec<Value>);
        impl Drop for Left {
            fn drop(&mut self) {
                self.0.iter().for_each(|job| {
                    eprintln!("stuck: {}", merged(job.clone(), &yaml("metadata: {managedFields: null}")));
                });
            }
        }
        let mut left = Left(Vec::new());
        until("every Job has ended and gone", || {
            left.0 = self.spaces[0].1.api.list("/apis/batch/v1/jobs");
            left.0.is_empty()
        });
    }
}

/// Writes, as the controller's user, the record that the first release left of a Job that succeeded.
fn record_v1_run(cluster: &Cluster, space: &Space<'_>, task: &str) {
    let job = space.api.post(&format!("{}?dryRun=All", space.url("jobs")), &Space::job_manifest(V1_JOB, "{}")).ok();
    let map = space.object("configmaps", "app").get();
    let config = hashes::config(&map, None);
    let workload = hashes::workload_v1(&job);
    let plan = json!({
        "planHash": hashes::plan(&config, &workload), "configHash": config, "workloadHash": workload,
        "sources": [{"kind": "ConfigMap", "name": "app", "digest": hashes::config_map(&map)}],
    });
    let time = "2026-01-01T00:00:00Z";
    let latest = json!({"jobName": V1_JOB, "jobUID": V1_JOB, "stampedAt": time});
    let run = merged(merged(plan.clone(), &latest), &json!({"outcome": "Succeeded"}));
    let status = json!({
        "latest": latest,
        "consumedPlanHash": plan["planHash"],
        "claim": merged(run.clone(), &json!({"revision": 1, "rerun": 0, "podSelector": format!("job-name={V1_JOB}")})),
        "completed": merged(run, &json!({"time": time})),
        "conditions": [{"type": "UpToDate", "status": "True", "reason": "Completed", "message": "", "lastTransitionTime": time}],
    });
    let record =
        json!({"apiVersion": "fencepost.dev/v1alpha1", "kind": "JobRecord", "metadata": {"name": task}, "spec": {}});
    cluster.admin.post(&space.url("jobrecords"), &record).ok();
    cluster.admin.merge(&space.object("jobrecords", task).status_url, &json!({"status": merged(plan, &status)})).ok();
}

/// Two tasks with three names each, so that Jobs race for a claim and names are used again.
fn any_job(random: &mut Rng) -> (char, String) {
    let task = random.char('x'..='y');
    (task, format!("{task}{}", random.u8(..3)))
}

fn create(run: &Run, lane: &Lane, space: &Space<'_>, random: &mut Rng) -> Option<Request> {
    let (task, name) = any_job(random);
    let since = run.at_least();
    let labels = json!({"task": task, "observed": (lane.mode != "Enforce").then_some("yes")});
    let metadata = json!({"labels": labels, "annotations": {"since": since.to_string()}});
    let patch = json!({"metadata": metadata, "spec": {"ttlSecondsAfterFinished": random.u8(..2)}});
    let mut job = merged(Space::job_manifest(&name, "{}"), &patch);
    if task == 'y' && lane.repeat != "Never" {
        job = merged(job, &yaml("spec: {completions: 3, parallelism: 2}"));
    }
    if lane.secrets {
        let sources = &mut job["spec"]["template"]["spec"]["containers"][0]["envFrom"];
        sources.as_array_mut().unwrap().push(json!({"secretRef": {"name": "app"}}));
    }
    if random.u8(..10) == 0 {
        job["metadata"]["annotations"]["fencepost.dev/record"] = FORGED.into();
    }
    let reply = run.call_as(&run.api, "POST", &space.url("jobs"), &job)?;
    if reply.is_ok() {
        run.jobs.add();
    }
    let refused = reply.is_denied_with("denied the request");
    refused.then(|| Request {
        kind: Asked::Refused,
        namespace: space.name.clone(),
        job: name,
        window: since..=run.at_most(),
    })
}

fn meddle(run: &Run, space: &Space<'_>, random: &mut Rng) -> Option<Request> {
    let (task, name) = any_job(random);
    let since = run.at_least();
    let job = space.object("jobs", &name);
    let key = random.choice(["plan-hash", "record", "verdict", "superseded", "waiting-for", "parallelism"]).unwrap();
    let forgery = json!({"metadata": {"annotations": {format!("fencepost.dev/{key}"): FORGED}}});
    match random.u8(..8) {
        0 => {
            let options = json!({"propagationPolicy": random.choice(["Background", "Foreground"])});
            run.call("DELETE", &job.url, &options);
            let window = since..=run.at_most();
            return Some(Request { kind: Asked::Deletion, namespace: space.name.clone(), job: name, window });
        }
        1 => run.call("PATCH", &job.url, &json!({"metadata": {"labels": {"fencepost.dev/config-hash": null}}})),
        2 | 3 => run.call("PATCH", &job.url, &forgery),
        4 => run.call("PATCH", &job.status_url, &forgery),
        5 => run.call("PATCH", &job.url, &json!({"spec": {"suspend": false}})),
        // One pod is what the author of an x asked for, so this may also be the manifest applied again.
        6 if task == 'x' => run.call("PATCH", &job.url, &json!({"spec": {"parallelism": 1}})),
        _ => run.call("PATCH", &job.url, &json!({"spec": {"parallelism": 3}})),
    };
    None
}
