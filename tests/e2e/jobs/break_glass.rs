//! Jobs through an outage of the webhook, and through the time in which it is unregistered.

use serde_json::{Value, json};

use super::TASK;
use crate::{
    commands::run,
    harness::{Cluster, JobHandle, Options, Space, condition, until},
};

const MANUAL: &str = "{runs: {repeat: Never, approval: Manual}, task: {by: Labels, labels: [task]}}";

fn with_controllers() -> Cluster {
    Cluster::start(Options { controllers: true, ..Options::default() })
}

/// Unregisters the webhook, and waits until the API server has noticed.
fn break_glass(cluster: &Cluster) {
    run(&mut cluster.command(&["cleanup"])).says(0, &["stays held"]);
    cluster.await_configurations();
}

fn in_task(task: &str, spec: &str) -> String {
    format!("{{metadata: {{labels: {{task: {task}}}}}, spec: {{{spec}}}}}")
}

#[test]
fn a_job_that_is_started_by_hand_ends_with_its_true_outcome_and_has_used_its_attempt() {
    let cluster = with_controllers();
    let fencepost = cluster.run_local();
    let space = cluster.space("by-hand");
    let guard = space.job_guard(MANUAL);
    let lacking = space.job("lacking", &in_task("lacking", ""));
    lacking.reports_wait_for("configmaps/app");
    let without_config = in_task("running", "template: {spec: {containers: [{name: a, image: 'a:1'}]}}");
    let running = space.job("running", &without_config);
    let finished = space.job("finished", &without_config.replace("running", "finished"));
    let behind = space.job("behind", &without_config);
    behind.reports_wait_for("approval");

    drop(fencepost);
    break_glass(&cluster);
    space.config("app", "mode: a");
    for job in [&lacking, &running, &finished] {
        job.patch("spec: {parallelism: 1}").ok();
        job.running(1);
    }
    finished.succeed().when("is complete", JobHandle::shows_success);
    let _fencepost = cluster.run_local();
    space.in_force([&guard]);

    behind.held_for("jobs/running");
    for job in [lacking.succeed(), running.succeed(), &finished] {
        assert_eq!(condition(&job.settles_as("Succeeded"), "Complete")["status"], "True");
        job.up_to_date("True");
    }
    behind.settles_as("Skipped");
    run(&mut cluster.command(&["doctor"])).says(0, &[]);
}

#[test]
fn a_start_time_from_while_the_webhook_was_unregistered_uses_up_none_of_the_deadline() {
    let cluster = with_controllers();
    let fencepost = cluster.run_local();
    let space = cluster.space("start-time");
    let guard = space.job_guard(MANUAL);
    space.config("app", "mode: a");
    let manifest = Space::job_manifest("it", &in_task("it", "activeDeadlineSeconds: 600"));
    let job = space.handle(space.api.apply(&space.object("jobs", "it").url, "gitops", &manifest).ok());
    let plan = JobHandle::stamp(&job.reports_wait_for("approval"), "plan-hash").clone();

    drop(fencepost);
    break_glass(&cluster);
    let nearly_over = k8s_openapi::jiff::Timestamp::now() - std::time::Duration::from_secs(500);
    job.write(&json!({"status": {"startTime": format!("{nearly_over:.0}")}})).ok();
    let _fencepost = cluster.run_local();
    space.in_force([&guard]);

    let deadline = |job: &Value| job["spec"]["activeDeadlineSeconds"].as_i64().unwrap();
    job.when("cannot reach its deadline", |job| deadline(job) > 100_000_000);
    job.record.write(&json!({"spec": {"approvedPlanHash": plan}})).ok();
    job.running(1);
    let extended = deadline(&job.get());
    assert!((1100..1400).contains(&extended), "{extended}");
    assert_eq!(deadline(&space.api.apply(&job.url, "gitops", &manifest).ok()), extended);
    job.succeed().settles_as("Succeeded");
}

#[test]
fn work_that_was_done_counts_although_the_deadline_passed_while_the_webhook_was_down() {
    if !crate::harness::programs::is_at_least(31) {
        return eprintln!("This test is left out. Kubernetes 1.30 fails no Job whose success it cannot store.");
    }
    let cluster = with_controllers();
    let fencepost = cluster.run_local();
    let space = cluster.space("late-success");
    space.job_guard("{runs: {repeat: Never}, task: {by: Labels, labels: [task]}}");
    space.config("app", "mode: a");
    let [done, unfinished] =
        ["done", "unfinished"].map(|name| space.job(name, &in_task(name, "activeDeadlineSeconds: 600")));
    done.running(1);
    unfinished.running(1);

    drop(fencepost);
    done.succeed();
    for job in [&done, &unfinished] {
        job.patch("spec: {activeDeadlineSeconds: 1}").ok();
        job.when("has failed", |job| condition(job, "Failed")["reason"] == "DeadlineExceeded");
    }
    let _fencepost = cluster.run_local();
    done.settles_as("Succeeded");
    unfinished.settles_as("Failed");
    space.await_event("done", "Normal", &["its pods had all succeeded"]);
}

#[test]
fn held_jobs_cost_a_restarted_job_controller_no_call_while_the_webhook_is_down() {
    let cluster = Cluster::start(Options { controllers: true, audit: true, ..Options::default() });
    let fencepost = cluster.run_local();
    let space = cluster.space("restarted");
    space.job_guard(MANUAL);
    space.config("app", "mode: a");
    let held: Vec<_> = (0..5).map(|index| space.job(&format!("held-{index}"), TASK)).collect();
    for job in &held {
        job.reports_wait_for("approval");
    }

    drop(fencepost);
    let writes_to = |prefix: &str| {
        let is_write = |event: &&Value| event["verb"] == "update" && event["objectRef"]["subresource"] == "status";
        let audit = cluster.plane().audit();
        audit.iter().filter(is_write).filter(|it| it["objectRef"]["name"].as_str().unwrap().starts_with(prefix)).count()
    };
    let before = writes_to("held-");
    cluster.plane().restart("kube-controller-manager");
    // The Job controller takes up the Jobs that it lists before any that comes later.
    let unguarded = cluster.space("unguarded");
    for name in ["first", "second"] {
        unguarded.job(name, "{}").succeed().when("is complete", JobHandle::shows_success);
    }
    until("the audit log has caught up", || writes_to("second") > 0);
    assert_eq!(writes_to("held-"), before);
}
