//! Fencepost's own calls fail, hang or come late.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use serde_json::{Value, json};

use crate::{
    commands::run,
    harness::{Cluster, Fencepost, JobHandle, Mishap, Options, Proxy, Space, condition, race, until, yaml},
};

/// The webhook and the controller, with the one at `proxied` behind `proxy`.
pub fn start(cluster: &Cluster, proxy: &Proxy, proxied: usize) -> [Fencepost; 2] {
    let mut commands = cluster.install_by_url();
    commands[proxied].push(format!("--kubeconfig={}", proxy.kubeconfig.display()));
    let processes = commands.map(|arguments| cluster.spawn_all(&arguments));
    cluster.await_webhook();
    processes.map(Fencepost::ready)
}

#[test]
fn a_live_read_that_fails_or_hangs_follows_the_failure_policy_and_says_why() {
    let cluster = Cluster::start(Options::default());
    let proxy = Proxy::start(&cluster);
    let _processes = start(&cluster, &proxy, 0);
    let causes = [("failing", "injected 500"), ("hanging", "did not answer a read within 8 s")];
    proxy.spoil(|_, target| {
        let mishap = if target.contains("/failing") { Mishap::Refused(500) } else { Mishap::Unanswered };
        target.contains("/configmaps/").then_some(mishap)
    });
    race(8, |index| {
        let (name, cause) = causes[index % 2];
        let policy = ["Fail", "Ignore"][index / 2 % 2];
        let space = cluster.space(name);
        let reply = if index < 4 {
            space.status_guard(&format!("{{failurePolicy: {policy}, rules: [{{name: fresh, fence: {{}}}}]}}"));
            let patch = "{metadata: {annotations: {fencepost.dev/read-from: configmaps/app@1}}, status: {a: 2}}";
            space.widget("it", "a: 1").patch(patch)
        } else {
            space.job_guard(&format!("failurePolicy: {policy}"));
            space.try_job("it", "{}")
        };
        if policy == "Fail" {
            reply.refused("InternalError", cause);
        } else {
            assert!(JobHandle::config_hash(&reply.warned(cause)).is_null());
        }
    });

    // Audit promises never to tell the writer anything.
    let space = cluster.space("failing-audit");
    space.status_guard("{mode: Audit, rules: [{name: fresh, fence: {}}]}");
    space.job_guard("mode: Audit");
    let patch = "{metadata: {annotations: {fencepost.dev/read-from: configmaps/app@1}}, status: {a: 2}}";
    for reply in [space.widget("it", "a: 1").patch(patch), space.try_job("it", "{}")] {
        assert!(reply.is_ok() && reply.warnings.is_empty(), "{reply:?}");
    }
}

#[test]
fn a_guard_that_the_webhook_cannot_read_follows_the_failure_policy_and_gives_no_verdict() {
    let cluster = Cluster::start(Options::default());
    let proxy = Proxy::start(&cluster);
    let _processes = start(&cluster, &proxy, 0);

    // The watch delivers none of these guards, and the pre-filter cannot clear a write to embedded JSON.
    proxy.stall_watches();
    let spaces = ["fail", "ignore", "warn"].map(|name| cluster.space(name));
    let [fail, ignore, warn] = spaces.each_ref().map(|space| space.widget("it", "state: '[1]'"));
    for (space, setting) in spaces.iter().zip(["failurePolicy: Fail", "failurePolicy: Ignore", "mode: Warn"]) {
        space.status_guard(&format!("{setting}\nrules: [{{name: rises, monotonic: {{path: /status/state/@json/0}}}}]"));
    }
    let healthy = "status: {state: '[2]'}";
    let stale = "status: {state: '[0]'}";

    proxy.spoil(|_, target| target.contains("/statusguards/").then_some(Mishap::Refused(500)));
    let failed = fail.patch(healthy);
    failed.refused("InternalError", "failed calling webhook");
    failed.refused("InternalError", "cannot read StatusGuard");
    assert!(!failed.is_denied_with("StatusGuard"));
    ignore.patch(stale).ok();
    warn.patch(stale).ok();

    proxy.spoil(|_, _| None);
    fail.patch(healthy).ok();
    assert!(fail.patch(stale).is_denied_with("StatusGuard"));
}

#[test]
fn the_waits_of_one_review_share_a_deadline_so_the_writer_learns_the_cause() {
    let cluster = Cluster::start(Options::default());
    let proxy = Proxy::start(&cluster);
    let _processes = start(&cluster, &proxy, 0);
    let space = cluster.space("deadline");
    let it = space.widget("it", "a: 1");

    // The webhook must first read the guard, which takes half of the API server's 10 s. Its next read hangs.
    proxy.stall_watches();
    space.status_guard("{failurePolicy: Fail, rules: [{name: fresh, fence: {}}]}");
    proxy.spoil(|_, target| {
        if target.contains("/statusguards/") {
            return Some(Mishap::Delayed(std::time::Duration::from_millis(2500)));
        }
        target.contains("/configmaps/").then_some(Mishap::Unanswered)
    });
    it.patch("{metadata: {annotations: {fencepost.dev/read-from: configmaps/app@1}}, status: {a: 2}}")
        .refused("InternalError", "did not answer a read within 8 s");
}

#[test]
fn a_refusal_comes_in_time_although_its_live_read_and_the_read_of_the_schema_hang() {
    let cluster = Cluster::start(Options::default());
    let proxy = Proxy::start(&cluster);
    let _processes = start(&cluster, &proxy, 0);
    let space = cluster.space("late");
    space.status_guard(
        "{failurePolicy: Ignore, rules: [{name: fresh, fence: {}}, {name: rises, monotonic: {path: /status/a}, action: Drop}]}",
    );
    let it = space.widget("it", "a: 2");
    proxy.spoil(|_, target| {
        (target.contains("/configmaps/") || target.contains("/customresourcedefinitions/"))
            .then_some(Mishap::Unanswered)
    });
    let patch = "{metadata: {annotations: {fencepost.dev/read-from: configmaps/app@1}}, status: {a: 1}}";
    assert_eq!(it.patch(patch).warned("dropped")["status"]["a"], 2);
}

#[test]
fn a_list_of_several_pages_loses_no_job_and_a_hanging_call_is_given_up() {
    const JOBS: usize = 210;
    let cluster = Cluster::start(Options::default()).with_short_timings();
    let proxy = Proxy::start(&cluster);
    let _processes = start(&cluster, &proxy, 1);
    let space = cluster.space("pages");
    space.job_guard("{}");
    space.config("app", "mode: a");

    proxy.stall_watches();
    race(3, |thread| (thread..JOBS).step_by(3).for_each(|index| drop(space.job(&format!("job-{index}"), "{}"))));
    let listed = Arc::new(AtomicBool::new(false));
    let mut hung = false;
    let seen = listed.clone();
    proxy.spoil(move |method, target| {
        if target.contains("watch=true") && target.contains("/jobs?") && !seen.load(Relaxed) {
            Some(Mishap::Expired)
        } else if target.contains("continue=") {
            seen.store(true, Relaxed);
            Some(Mishap::Delayed(std::time::Duration::from_millis(300)))
        } else {
            (method == "PUT" && !std::mem::replace(&mut hung, true)).then_some(Mishap::Unanswered)
        }
    });
    proxy.cut_watches();
    until("every Job is in a record", || {
        let records = space.api.list(&space.url("jobrecords"));
        records.iter().filter(|record| !record["status"]["latest"].is_null()).count() == JOBS
    });
    assert!(listed.load(Relaxed));
}

#[test]
fn a_rule_that_an_edit_moves_to_the_other_phase_is_in_force_throughout() {
    let cluster = Cluster::start(Options::default());
    let proxy = Proxy::start(&cluster);
    let _processes = start(&cluster, &proxy, 1);
    let space = cluster.space("moved");
    let rules = |action| yaml(&format!("rules: [{{name: rises, monotonic: {{path: /status/n}}, action: {action}}}]"));
    let guard = space.guard("StatusGuard", &rules("Deny"));
    let widget = space.widget("it", "n: 2");
    let fall = || widget.patch("status: {n: 1}");
    let heal = || {
        proxy.heal();
        until("the edit is registered", || cluster.readiness(&guard.url)["status"] == "True");
        space.in_force([&guard]);
    };

    // The webhook has the edit, and neither configuration does.
    proxy.spoil(|method, _| (method == "PATCH").then_some(Mishap::Refused(500)));
    guard.write(&json!({"spec": rules("Drop")})).ok();
    for _ in 0..50 {
        fall().refused("Conflict", "rises");
    }
    heal();
    assert_eq!(fall().warned("dropped")["status"]["n"], 2);

    // Only the configuration that loses the rule has the edit.
    proxy.spoil(|method, target| (method == "PATCH" && target.contains("validating")).then_some(Mishap::Refused(500)));
    let before = cluster.entries("mutating");
    guard.write(&json!({"spec": rules("Deny")})).ok();
    until("the mutating configuration is written", || cluster.entries("mutating") != before);
    cluster.await_configurations();
    fall().refused("Conflict", "rises");
    heal();
    assert_eq!(cluster.entries("mutating").len(), before.len() - 1);
    fall().refused("Conflict", "rises");
}

#[test]
fn a_job_whose_plan_changes_while_it_is_being_skipped_fails_and_says_why() {
    let cluster = Cluster::start(Options { controllers: true, ..Options::default() });
    let proxy = Proxy::start(&cluster);
    let _processes = start(&cluster, &proxy, 1);
    let space = cluster.space("overtaken");
    space.job_guard("{runs: {repeat: UntilSuccess}, task: {by: Labels, labels: [task]}}");
    space.config("app", "mode: a");
    let create = |name| space.job(name, "metadata: {labels: {task: it}}");
    create("first").succeed().settles_as("Succeeded");

    // The record has the skip, and the Job does not. Another controller, whose record is stale, stamps it again.
    proxy.spoil(|_, target| target.contains("/jobs/second/status").then_some(Mishap::Refused(500)));
    let second = create("second");
    second.recorded_as("Skipped");
    space.config("app", "mode: b");
    let dry_run = format!("{}?dryRun=All", space.url("jobs"));
    let on_b = space.api.post(&dry_run, &Space::job_manifest("probe", "metadata: {labels: {task: it}}")).ok();
    let annotations =
        ["plan-hash", "sources"].map(|key| (format!("fencepost.dev/{key}"), JobHandle::stamp(&on_b, key).clone()));
    let labels = json!({"fencepost.dev/config-hash": JobHandle::config_hash(&on_b)});
    second
        .by(&cluster.admin)
        .write(&json!({"metadata": {"labels": labels, "annotations": Value::from_iter(annotations)}}))
        .ok();
    proxy.heal();

    assert_eq!(condition(&second.settles_as("Skipped"), "Failed")["reason"], "ConfigSuperseded");
    assert!(second.pods().is_empty());
    space.await_event("second", "Warning", &["plan changed while it was being skipped"]);
    run(&mut cluster.command(&["explain", "job/second", "-n", &space.name]))
        .says(1, &["plan changed while it was being skipped", "Create a new Job"]);
    create("third").succeed().settles_as("Succeeded");
}

#[test]
fn a_deletion_does_not_hang_when_the_controller_may_no_longer_read_a_source() {
    let cluster = Cluster::start(Options::default());
    let proxy = Proxy::start(&cluster);
    let _processes = start(&cluster, &proxy, 1);
    let space = cluster.space("revoked");
    space.job_guard("{runs: {approval: Manual}, task: {by: Name}}");
    space.config("app", "mode: a");
    proxy.spoil(|_, target| target.contains("/configmaps/app").then_some(Mishap::Refused(403)));
    let job = space.job("it", "{}");
    space.api.delete(&job.url).ok();
    job.gone();
    job.recorded_as("Abandoned");
}
