//! Indexed, parallel, `successPolicy` and CronJob Jobs, and those without `completions`.

use serde_json::json;

use super::guarded;
use crate::harness::{JobHandle, Space, condition, eventually};

/// Each shape, how many pods it starts, and how many of them must succeed.
const SHAPES: [(&str, &str, usize, usize); 4] = [
    ("indexed", "spec: {completionMode: Indexed, completions: 3, parallelism: 3}", 3, 3),
    ("parallel", "spec: {completions: 2, parallelism: 2}", 2, 2),
    ("queue", "spec: {parallelism: 2}", 2, 2),
    // The Job controller can count the two pods that it stops as failures: see process/outage.rs.
    (
        "policy",
        "spec: {completionMode: Indexed, completions: 3, parallelism: 3, backoffLimit: 2, \
         successPolicy: {rules: [{succeededCount: 1}]}}",
        3,
        1,
    ),
];

#[test]
fn each_shape_is_recorded_once_and_then_skipped() {
    let space = guarded(
        "shapes",
        "{runs: {repeat: UntilSuccess}, task: {by: Labels, labels: [shape]}, superseded: {action: Fail}}",
    );
    crate::harness::race(SHAPES.len(), |index| {
        let (name, spec, pods, enough) = SHAPES[index];
        let spec = format!("{spec}\nmetadata: {{labels: {{shape: {name}}}}}");
        let job = space.job(name, &spec);
        // Kubernetes 1.30 drops a successPolicy unless its feature gate is on.
        let enough = if job.created["spec"]["successPolicy"].is_null() { pods } else { enough };
        job.running(pods).iter().take(enough).for_each(|pod| job.end_pod(pod, "Succeeded"));
        job.settles_as("Succeeded");
        let again = space.job(&format!("{name}-again"), &spec);
        assert_eq!(condition(&again.settles_as("Skipped"), "Complete")["status"], "True");
        assert!(again.pods().is_empty());
    });
}

#[test]
fn no_shape_shows_success_once_it_is_superseded() {
    let space = guarded("shapes-superseded", "superseded: {action: Fail}");
    let history = space.api.record(&space.url("jobs"));
    let jobs = SHAPES.map(|(name, spec, pods, _)| (space.job(name, spec), pods));
    let pods = jobs.each_ref().map(|(job, pods)| job.running(*pods));
    space.config("app", "mode: b");
    for ((job, _), pods) in jobs.iter().zip(&pods) {
        for pod in pods {
            job.end_pod(pod, "Succeeded");
        }
    }
    for (job, _) in &jobs {
        assert!(!history.up_to_version_of(&job.settles_as("Superseded")).iter().any(JobHandle::shows_success));
    }
}

#[test]
fn a_job_of_no_completions_is_held_like_any_other() {
    let space = guarded("zero", "{runs: {approval: Manual}, task: {by: Name}}");
    let job = space.job("nothing", "spec: {completions: 0}");
    job.patch("status: {succeeded: 1}").refused("Forbidden", "this Job is held");
    let plan = job.up_to_date("False")["status"]["planHash"].take();
    assert!(condition(&job.get(), "Complete").is_null());
    job.record.write(&json!({"spec": {"approvedPlanHash": plan}})).ok();
    job.settles_as("Succeeded");
}

#[test]
fn a_job_that_another_controller_manages_is_warned_that_it_may_stay_open() {
    let space = guarded("managed", "superseded: {action: Fail}");
    space.try_job("it", "spec: {managedBy: example.com/queue}").warned("may stay open");
    assert_eq!(space.try_job("own", "spec: {managedBy: kubernetes.io/job-controller}").warnings, [""; 0]);
}

#[test]
fn the_jobs_of_a_cron_job_share_its_record() {
    let space = guarded("cron", "owner: {group: batch, kind: CronJob}");
    let cron = space.create("cronjobs", "nightly", &json!({"spec": {"schedule": "0 0 * * *", "concurrencyPolicy": "Forbid", "jobTemplate": {"spec": Space::job_manifest("", "{}")["spec"]}}}));
    // It last ran two days ago, so it is due now.
    let earlier = k8s_openapi::jiff::Timestamp::now() - std::time::Duration::from_hours(48);
    cron.write(&json!({"status": {"lastScheduleTime": format!("{earlier:.0}")}})).ok();
    let job = space.handle(eventually("the CronJob has made a Job", || space.api.list(&space.url("jobs")).pop()));
    job.succeed().settles_as("Succeeded");
    assert!(job.record.name().starts_with("nightly-") && job.record.name() != job.name());
    assert_eq!(job.up_to_date("True")["metadata"]["ownerReferences"][0]["name"], "nightly");
}
