//! What the libraries of Flux, kstatus and Argo CD make of every stored version of a Job.
//!
//! None may call a guarded Job healthy earlier than its twin, which no guard selects.

use std::{collections::BTreeSet, fs, process::Command};

use serde_json::{Value, json};

use super::built;
use crate::harness::{History, JobHandle, Space, condition, programs::output, repository};

const TASK: &str = "metadata: {labels: {task: it}}";

/// A namespace with the ConfigMap `app`, and a watch on its Jobs.
struct Watched {
    space: Space<'static>,
    history: History,
}

impl Watched {
    fn unguarded(name: &str) -> Self {
        let space = Space::new(name);
        space.config("app", "mode: a");
        Self { history: space.api.record(&space.url("jobs")), space }
    }

    fn guarded(name: &str, fields: &str) -> Self {
        let watched = Self::unguarded(name);
        watched.space.job_guard(&format!("{{task: {{by: Labels, labels: [task]}}, {fields}}}"));
        watched
    }

    /// Asks about every version of a Job, from its creation to `last`.
    fn ask_up_to(&self, last: &Value) -> Verdicts {
        let mut versions = self.history.up_to_version_of(last);
        versions.retain(|job| job["metadata"]["uid"] == last["metadata"]["uid"]);
        let is_last = |job: &Value| job["metadata"]["resourceVersion"] == last["metadata"]["resourceVersion"];
        self.ask(&versions[..=versions.iter().position(is_last).unwrap()])
    }

    fn ask(&self, versions: &[Value]) -> Verdicts {
        let file = self.space.cluster.scratch("jobs.jsonl");
        fs::write(&file, versions.iter().map(Value::to_string).collect::<Vec<_>>().join("\n")).unwrap();
        let program = built(repository("target/clients/deploy-tools"));
        let printed = output(Command::new(program).stdin(fs::File::open(file).unwrap()));
        let verdicts: Vec<_> = printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert!(!verdicts.is_empty() && verdicts.len() == versions.len(), "{printed}");
        Verdicts(verdicts)
    }
}

/// What the tools say of each version of one Job, oldest first.
#[derive(Debug)]
struct Verdicts(Vec<Value>);

impl Verdicts {
    /// Names the tools that call at least one version healthy.
    fn healthy_to(&self) -> BTreeSet<&str> {
        let all = self.0.iter().flat_map(|verdicts| verdicts.as_object().unwrap());
        all.filter(|(_, verdict)| *verdict == "Current" || *verdict == "Healthy").map(|(tool, _)| &**tool).collect()
    }

    #[track_caller]
    fn never_healthy(&self) -> &Self {
        assert!(self.healthy_to().is_empty(), "{self:?}");
        self
    }

    #[track_caller]
    fn no_healthier_than(&self, twin: &Self) -> &Self {
        assert!(self.healthy_to().is_subset(&twin.healthy_to()), "{self:?}, but its twin has {twin:?}");
        self
    }

    #[track_caller]
    fn end_healthy(&self) {
        assert_eq!(self.0.last(), Some(&json!({"flux": "Current", "kstatus": "Current", "argocd": "Healthy"})));
    }

    #[track_caller]
    fn end_failed(&self) {
        assert_eq!(self.0.last(), Some(&json!({"flux": "Failed", "kstatus": "Failed", "argocd": "Degraded"})));
    }
}

/// Waits until the Job's status counts its pod, and returns that version.
fn active(job: &JobHandle) -> Value {
    job.when("has an active pod", |job| job["status"]["active"] == 1)
}

/// The verdicts on an unguarded Job for as long as its pod runs.
fn running_twin() -> Verdicts {
    let watched = Watched::unguarded("running-twin");
    watched.ask_up_to(&active(&watched.space.job("it", TASK)))
}

/// The verdicts on the whole life of an unguarded Job whose pod fails.
fn failed_twin() -> Verdicts {
    let watched = Watched::unguarded("failed-twin");
    let job = watched.space.job("it", TASK);
    watched.ask_up_to(&job.end(1, "Failed").when("has failed", |job| condition(job, "Failed")["status"] == "True"))
}

#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn without_fencepost_only_kstatus_calls_a_job_healthy_before_it_succeeds() {
    for twin in [running_twin(), failed_twin()] {
        assert_eq!(twin.healthy_to(), ["kstatus"].into());
    }
}

/// This is why Fencepost does not hold a Job that way, and it shows that the other tests can fail.
#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn a_hold_by_suspend_would_mislead_flux_and_its_release_argo_cd() {
    let watched = Watched::unguarded("suspend");
    let job = watched.space.job("it", "spec: {suspend: true}");
    let held = job.when("is suspended", |job| condition(job, "Suspended")["status"] == "True");
    assert_eq!(watched.ask_up_to(&held).healthy_to(), ["flux"].into());
    job.patch("spec: {suspend: false}").ok();
    assert_eq!(watched.ask(&[active(&job)]).healthy_to(), ["argocd", "kstatus"].into());
}

#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn a_held_job_is_healthy_to_none_and_a_released_one_is_like_its_twin() {
    let watched = Watched::guarded("held", "runs: {approval: Manual}");
    watched.space.api.delete(&watched.space.object("configmaps", "app").url).ok();
    let job = watched.space.job("it", TASK);
    job.held_for("configmaps/app");
    watched.space.config("app", "mode: a");
    let running = active(job.approve());

    let mut held = watched.history.up_to_version_of(&running);
    held.retain(|job| !JobHandle::stamp(job, "waiting-for").is_null());
    watched.ask(&held).never_healthy();
    watched.ask_up_to(&running).no_healthier_than(&running_twin());
    watched.ask_up_to(&job.succeed().settles_as("Succeeded")).end_healthy();
}

#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn a_skipped_job_is_healthy_only_once_the_run_that_it_repeats_has_succeeded() {
    let watched = Watched::guarded("skipped-success", "runs: {repeat: UntilSuccess, whenUnsure: Run}");
    let first = watched.space.job("first", TASK);
    first.running(1);
    let second = watched.space.job("second", TASK);
    second.held_for("jobs/first");
    first.succeed().settles_as("Succeeded");
    let skipped = second.settles_as("Skipped");

    let mut early = watched.history.up_to_version_of(&skipped);
    early.truncate(early.iter().position(JobHandle::shows_success).unwrap());
    early.retain(|job| job["metadata"]["name"] == "second");
    watched.ask(&early).never_healthy();
    watched.ask_up_to(&skipped).end_healthy();
}

#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn a_failed_job_is_like_its_twin_and_its_skipped_repeat_is_never_healthy() {
    let watched = Watched::guarded("skipped-failure", "runs: {repeat: Never}");
    let failed = watched.space.job("first", TASK).end(1, "Failed").settles_as("Failed");
    watched.ask_up_to(&failed).no_healthier_than(&failed_twin()).end_failed();
    watched.ask_up_to(&watched.space.job("second", TASK).settles_as("Skipped")).never_healthy().end_failed();
}

#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn a_job_that_is_held_too_long_is_never_healthy() {
    let watched = Watched::guarded("timed-out", "runs: {approval: Manual}, hold: {timeout: 2s}");
    watched.ask_up_to(&watched.space.job("it", TASK).fails_for("HeldTooLong")).never_healthy().end_failed();
}

#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn a_superseded_job_whose_pod_succeeds_is_no_healthier_than_a_failed_one() {
    let supersede = |action: &str| {
        let watched = Watched::guarded("superseded", &format!("superseded: {{action: {action}}}"));
        let job = watched.space.job("it", TASK);
        job.running(1);
        watched.space.config("app", "mode: b");
        job.succeed();
        (watched, job)
    };
    let twin = failed_twin();
    let (watched, job) = supersede("Fail");
    watched.ask_up_to(&job.settles_as("Superseded")).no_healthier_than(&twin).end_failed();
    let (watched, _) = supersede("Delete");
    watched.ask(&watched.history.up_to_deletion()).no_healthier_than(&twin);
}

#[test]
#[ignore = "needs Go: run `make test-clients`"]
fn a_replaced_job_whose_pod_succeeds_is_no_healthier_than_a_failed_one() {
    let watched = Watched::guarded("replaced", "runs: {repeat: UntilSuccess, whenUnsure: Run, whenBusy: Replace}");
    let old = watched.space.job("old", TASK);
    // The pod takes its time to go, and exits with success when it is told to.
    let pod = watched.space.object("pods", old.running(1)[0]["metadata"]["name"].as_str().unwrap());
    pod.patch("metadata: {finalizers: [batch.kubernetes.io/job-tracking, example.com/slow]}").ok();
    pod.patch("status: {phase: Running}").ok();
    let new = watched.space.job("new", &format!("{TASK}\nspec: {{template: {{spec: {{hostname: new}}}}}}"));
    old.when("is failing", |job| condition(job, "FailureTarget")["reason"] == "Replaced");
    watched.ask_up_to(&new.held_for("jobs/old")).never_healthy();
    pod.patch("status: {phase: Succeeded}").ok();

    watched.ask_up_to(&old.fails_for("Replaced")).no_healthier_than(&failed_twin()).end_failed();
    watched.ask_up_to(&active(&new)).no_healthier_than(&running_twin());
}
