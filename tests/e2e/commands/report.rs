//! `report`, from a guard's first warning until it enforces.

use serde_json::{Value, json};

use super::run;
use crate::harness::{Cluster, Object, Options, Space, condition, documents, items, until, yaml};

const GUARDS: &str = "/apis/fencepost.dev/v1alpha1/statusguards";
const NOT_OLDER: &str = "rules: [{name: not-older, generation: {}}]";

/// The advice on one guard, with no minimum age.
fn advice(cluster: &Cluster, guard: &Object, min_writes: &str) -> Value {
    let arguments = ["report", guard.name(), "--min-age=0s", "--min-writes", min_writes, "-o", "json"];
    run(&mut cluster.command(&arguments)).says(0, &[]).json()["guards"][0].take()
}

/// Runs the `kubectl patch` that the report has printed.
fn follow(guard: &Object, command: &Value) {
    let (start, patch) = command.as_str().unwrap().split_once(" -p ").unwrap();
    let kind = guard.get()["kind"].as_str().unwrap().to_lowercase();
    assert_eq!(start, format!("kubectl patch {kind}/{} --type=merge", guard.name()));
    guard.write(&serde_json::from_str(patch.trim_matches('\'')).unwrap()).ok();
}

/// A Widget whose second spec has been reconciled.
fn reconciled(space: &Space<'_>) -> Object {
    let widget = space.widget("it", "observedGeneration: 1");
    for patch in ["spec: {size: 2}", "status: {observedGeneration: 2}"] {
        widget.patch(patch).ok();
        // Under Warn, a review against an older version would count.
        widget.await_cache();
    }
    widget
}

#[test]
fn a_guard_goes_from_warn_through_a_race_and_enforce_in_to_enforce() {
    let cluster = Cluster::start(Options::default()).with_short_timings();
    let _fencepost = cluster.run_local();
    let spaces = ["canary", "production"].map(|name| cluster.space(name));
    let guard = spaces[0].status_guard(&format!("mode: Warn\nnamespaceSelector: null\n{NOT_OLDER}"));
    let [canary, production] = spaces.each_ref().map(reconciled);
    let stale = |widget: &Object| widget.by(&cluster.api.as_user("laggard")).patch("status: {observedGeneration: 1}");
    let verdict = |min_writes| advice(&cluster, &guard, min_writes)["verdict"].take();
    assert_eq!(verdict("20"), "too early");

    stale(&production).warned("would be refused");
    guard.when("has counted it", |it| it["status"]["violations"] == 1);
    let doubt = advice(&cluster, &guard, "20");
    assert_eq!(
        (&doubt["verdict"], &doubt["rules"][0]["samples"][0]["aftermath"]),
        (&json!("look first"), &json!("stands"))
    );
    let shown = [
        "look first",
        "by laggard (1)",
        "2 of 2 widgets.example.com",
        "█  1 flagged",
        "from 2 to 1",
        "kubectl get widgets",
    ];
    run(&mut cluster.command(&["report"])).says(0, &shown);
    run(&mut cluster.command(&["explain", &format!("statusguard/{}", guard.name())])).says(1, &shown);

    production.patch("status: {observedGeneration: 2}").ok();
    assert_eq!(verdict("20"), "too early");
    (0..15).for_each(|beat| drop(canary.write(&json!({"status": {"beat": beat}})).ok()));
    let ready = advice(&cluster, &guard, "20");
    assert_eq!(
        (&ready["verdict"], &ready["rules"][0]["samples"][0]["aftermath"]),
        (&json!("ready to enforce"), &json!("undone"))
    );
    assert!(
        ready["writes"]["cleared"].as_u64() >= Some(20) && ready["writes"]["reviewed"].as_u64() >= Some(1),
        "{ready}"
    );
    run(&mut cluster.command(&["report"])).says(0, &["too early", "--min-age is 7d"]);

    follow(&guard, &ready["next"][0]);
    spaces[0].in_force([&guard]);
    let partly = advice(&cluster, &guard, "20");
    assert_eq!((&partly["selects"]["enforced"], items(&partly["next"]).len()), (&json!(1), 1), "{partly}");
    stale(&canary).refused("Conflict", "not-older");
    stale(&production).warned("would be refused");
    production.patch("status: {observedGeneration: 2}").ok();

    guard.patch("spec: {mode: Enforce}").refused("Invalid", "remove enforceIn");
    follow(&guard, &partly["next"][0]);
    spaces[0].in_force([&guard]);
    stale(&production).refused("Conflict", "not-older");
    let status =
        guard.when("has kept its counts through the edits", |it| it["status"]["violations"] == 4)["status"].take();
    assert_eq!(
        (&status["rulesInForce"], &status["lastViolation"]),
        (&json!("1/1"), &status["rules"][0]["lastViolation"])
    );

    guard.patch("spec: {rules: [{name: not-older, generation: {allowMissing: true}}]}").ok();
    guard.when("starts afresh", |it| it["status"]["violations"] == 0 && it["status"]["lastViolation"].is_null());
}

#[test]
fn each_way_of_being_inert_is_told_apart() {
    let cluster = Cluster::start(Options::default());
    let fencepost = cluster.run_local();
    let space = cluster.space("inert");
    space.widget("it", "observedGeneration: 1");
    let in_doctor = || run(&mut cluster.command(&["doctor"]));
    let is_inert = |guard: &Object, why: &str| {
        let advice = advice(&cluster, guard, "0");
        assert!(advice["verdict"] == "inert" && advice["reason"].as_str().unwrap().contains(why), "{advice:#}");
    };

    let ready_guard = space.create_global(GUARDS, &documents("manifests/guards/velero-restores.yaml")[0]);
    cluster.readiness(&ready_guard.url);
    is_inert(&ready_guard, "TargetNotServed");
    let typo = space.status_guard(&format!("objectSelector: {{matchLabels: {{app: wbe}}}}\n{NOT_OLDER}"));
    is_inert(&typo, "check objectSelector");
    in_doctor().says(0, &["velero-restores is idle", &format!("{} selects nothing now", typo.name())]);

    let digest = || typo.status()["rules"][0]["digest"].take();
    let before = digest();
    typo.patch("spec: {objectSelector: {matchLabels: {app: web}}}").ok();
    cluster.readiness(&typo.url);
    assert_ne!(digest(), before, "its time under the wrong selector must not count");

    for (spec, why) in [
        (format!("namespaceSelector: {{matchLabels: {{team: none}}}}\n{NOT_OLDER}"), "check namespaceSelector"),
        (format!("target: {{group: example.com, resource: gadgets}}\n{NOT_OLDER}"), "there are no gadgets"),
        (format!("target: {{group: example.com, resource: wigdets}}\n{NOT_OLDER}"), "Check the spelling"),
        (
            "{target: {resource: pods}, rules: [{name: a, monotonic: {path: /status/nothing}}]}".to_owned(),
            "PathNotInSchema",
        ),
        (NOT_OLDER.to_owned(), "No write has reached it"),
    ] {
        let guard = space.submit("StatusGuard", &yaml(&spec));
        cluster.readiness(&guard.url);
        is_inert(&guard, why);
    }
    in_doctor().says(1, &["wigdets"]);
    space.create("configmaps", "child", &json!({"metadata": {"labels": {"owner": "it"}}}));
    let unknown_writer = space.child_guard("{owner: {label: owner}, rules: [{name: a, keep: {}}]}");
    space.object("configmaps", "child").patch("data: {a: b}").ok();
    is_inert(&unknown_writer, "`writers` names it");

    // Without a webhook no guard can be edited, so this one loses its status instead.
    drop(fencepost);
    typo.patch("status: {observedGeneration: null}").ok();
    assert_eq!(condition(&typo.get(), "Ready")["status"], "True");
    is_inert(&typo, "has not registered it");
}

#[test]
fn writes_that_passed_while_the_webhook_was_down_are_not_counted_as_judged() {
    let cluster = Cluster::start(Options::default());
    let fencepost = cluster.run_local();
    let space = cluster.space("blind");
    let guard = space.status_guard(&format!("mode: Warn\n{NOT_OLDER}"));
    let widget = reconciled(&space);
    assert_eq!(advice(&cluster, &guard, "1")["verdict"], "ready to enforce");
    drop(fencepost);
    for _ in 0..5 {
        widget.patch("status: {observedGeneration: 1}").ok();
        widget.patch("status: {observedGeneration: 2}").ok();
    }
    let blind = advice(&cluster, &guard, "1");
    assert_eq!(blind["verdict"], "look first", "{blind:#}");
    assert_eq!(blind["writes"]["reviewed"], 0, "{blind:#}");
    let unjudged = blind["writes"]["unjudged"].as_u64().unwrap();
    assert!(unjudged >= 5, "{blind:#}");
    let accepting = ["report", "--min-age=0s", "--min-writes=1", &format!("--max-unjudged={unjudged}")];
    run(&mut cluster.command(&accepting)).says(0, &["ready to enforce"]);
}

#[test]
fn a_guard_that_has_refused_writes_is_not_inert_once_its_objects_are_gone() {
    let space = Space::new("gone");
    let guard = space.status_guard(NOT_OLDER);
    let widget = reconciled(&space);
    widget.patch("status: {observedGeneration: 1}").refused("Conflict", "not-older");
    guard.when("has counted it", |it| it["status"]["violations"] == 1);
    widget.delete().ok();
    let advice = advice(space.cluster, &guard, "0");
    assert_eq!(advice["selects"]["objects"], 0);
    assert_eq!(advice["reason"], "It is already enforced.");
}

#[test]
fn a_job_guard_is_ready_only_once_it_has_had_a_job_and_runs_has_been_at_work() {
    let space = Space::new("runs-at-work");
    let guard = space.job_guard("{mode: Warn, task: {by: Name}, runs: {repeat: UntilSuccess}}");
    let outranked = space.job_guard("{mode: Warn, priority: -1}");
    space.config("app", "mode: a");
    space.job("a", "{}").succeed().settles_as("Succeeded");
    let is_early = |guard: &Object, why: &str| {
        let mut advice = advice(space.cluster, guard, "1");
        assert!(advice["verdict"] == "too early" && advice["reason"].as_str().unwrap().contains(why), "{advice:#}");
        advice["next"][0].take()
    };
    is_early(&outranked, "No JobRecord");

    follow(&guard, &is_early(&guard, "`runs` works only where the guard enforces"));
    space.in_force([&guard]);
    is_early(&guard, "No Job has run under its `runs`");
    space.job("b", "{}").succeed().settles_as("Succeeded");
    assert_eq!(advice(space.cluster, &guard, "1")["verdict"], "ready to enforce");
}

#[test]
fn what_the_user_may_not_read_becomes_a_note() {
    let space = Space::new("report-rights");
    let guard = space.status_guard(&format!("mode: Warn\n{NOT_OLDER}"));
    let rbac = "/apis/rbac.authorization.k8s.io/v1";
    let name = &space.name;
    let rules = yaml("[{apiGroups: [fencepost.dev], resources: [statusguards], verbs: [list]}]");
    space.create_global(&format!("{rbac}/clusterroles"), &json!({"metadata": {"name": name}, "rules": rules}));
    let binding = json!({"metadata": {"name": name}, "roleRef": {"kind": "ClusterRole", "name": name}, "subjects": [{"kind": "User", "name": name}]});
    space.create_global(&format!("{rbac}/clusterrolebindings"), &binding);
    until("the role is in force", || space.api.as_member(name, &[]).reachable(GUARDS));

    let mut report = space.cluster.command(&["report", &format!("sguard/{}", guard.name()), "--kubeconfig"]);
    run(report.arg(space.cluster.kubeconfig_as(name, &[])))
        .says(0, &["too early", "cannot read the API server's /metrics", "What it selects is unknown"]);
    run(report.args(["--min-age=0s", "--min-writes=0"])).says(0, &["look first", "counts could not be read"]);
    run(&mut space.cluster.command(&["report", "no-such-guard"])).says(2, &["has no guard no-such-guard"]);
}

#[test]
fn a_source_that_keeps_superseding_a_task_and_a_pattern_that_matches_nothing_are_findings() {
    let cluster = crate::harness::Cluster::start(crate::harness::Options { controllers: true, ..Default::default() });
    let _fencepost = cluster.run_local();
    let space = cluster.space("superseding");
    let guard = space
        .job_guard("{mode: Warn, config: {ignore: [configmaps/app-metadata]}, task: {by: Labels, labels: [task]}}");
    let say = |arguments: &[&str]| run(&mut cluster.command(arguments));
    let report = ["report", guard.name(), "--min-age=1s", "--min-writes=0"];
    say(&["doctor"]).says(0, &[]);
    space.config("app", "mode: start");
    for name in ["a", "b", "c"] {
        let job = space.job(name, "metadata: {labels: {task: it}}");
        job.running(1);
        space.config("app", &format!("mode: {name}"));
        job.succeed().settles_as("Superseded");
    }
    let findings = [
        "configmaps/app has superseded 3 of the last 3 Jobs",
        "`- configmaps/app`",
        "configmaps/app-metadata in spec.config.ignore",
    ];
    say(&["doctor"]).says(1, &findings);
    say(&report).says(0, &findings).says(0, &["look first"]);

    guard.patch("spec: {config: {ignore: [configmaps/app]}}").ok();
    space.in_force([&guard]);
    space.job("d", "metadata: {labels: {task: it}}").succeed().settles_as("Succeeded");
    say(&["doctor"]).says(0, &[]);
}
