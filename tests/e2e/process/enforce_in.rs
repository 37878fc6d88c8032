//! A guard of each kind warns, and enforces in the namespaces of `enforceIn`.

use serde_json::json;

use crate::{
    harness::{Cluster, Object, Options, Space, condition, until, yaml},
    status::LATCH,
};

const PARTLY: &str = "mode: Warn\nnamespaceSelector: {matchLabels: {kubernetes.io/metadata.name: null, tier: app}}
enforceIn: {matchLabels: {stage: canary}, matchExpressions: [{key: frozen, operator: DoesNotExist}]}";

/// A namespace that is enforced, one for each requirement that fails, and one that is not selected.
fn spaces(cluster: &Cluster) -> [Space<'_>; 4] {
    ["{tier: app, stage: canary}", "{tier: app}", "{tier: app, stage: canary, frozen: 'yes'}", "{stage: canary}"].map(
        |labels| {
            let space = cluster.space("enforce-in");
            cluster
                .api
                .merge(&format!("/api/v1/namespaces/{}", space.name), &json!({"metadata": {"labels": yaml(labels)}}))
                .ok();
            space
        },
    )
}

#[test]
fn a_status_guard_has_one_mode_and_one_failure_policy_in_each_namespace() {
    let cluster = Cluster::start(Options::default());
    let fencepost = cluster.run_local();
    let spaces = spaces(&cluster);
    let guard = spaces[0].status_guard(&format!("{PARTLY}\n{LATCH}"));
    let reopen = |space: &Space<'_>| {
        space.widget(&format!("it-{}", fastrand::u32(..)), "phase: Done").patch("status: {phase: New}")
    };
    let answers = || {
        spaces.each_ref().map(|space| {
            let reply = reopen(space);
            (reply.code, reply.warnings.len())
        })
    };
    assert_eq!(answers(), [(409, 0), (200, 1), (200, 1), (200, 0)]);

    // This moves the rule to the other admission phase, so each of the old entries overlaps with a new one.
    guard.patch("spec: {rules: [{name: latch, transitions: {path: /status/phase, terminal: [Done]}}, {name: fresh, fence: {}}]}").ok();
    spaces[0].in_force([&guard]);
    assert_eq!(answers(), [(409, 0), (200, 1), (200, 1), (200, 0)]);

    let nodes = "{mode: Warn, enforceIn: {matchLabels: {a: b}}, target: {resource: nodes}, rules: [{name: kept, freeze: {path: /spec/unschedulable}}]}";
    let ready = cluster.readiness(&spaces[0].submit("StatusGuard", &yaml(nodes)).url);
    assert!(ready["status"] == "False" && ready["message"].as_str().unwrap().contains("only warns"), "{ready}");
    cluster.await_configurations();
    spaces[0]
        .create_global("/api/v1/nodes", &json!({"metadata": {"name": "a"}}))
        .patch("spec: {unschedulable: true}")
        .warned("kept");

    drop(fencepost);
    assert_eq!(answers(), [(500, 0), (200, 0), (200, 0), (200, 0)]);
}

#[test]
fn a_child_guard_and_a_job_guard_do_so_too_and_keep_evidence() {
    let cluster = Cluster::start(Options { controllers: true, ..Options::default() });
    let _fencepost = cluster.run_local();
    let spaces = spaces(&cluster);
    let children =
        spaces[0].child_guard(&format!("{PARTLY}\nowner: {{label: owner}}\nrules: [{{name: in-use, keep: {{}}}}]"));
    let delete = |space: &Space<'_>| {
        space.widget("it", "{}");
        let child = space.create("configmaps", "child", &json!({"metadata": {"labels": {"owner": "it"}}}));
        let reply = Object::delete(&child.by(&space.api.as_user("operator")));
        (reply.code, reply.warnings.len())
    };
    assert_eq!(spaces.each_ref().map(delete), [(409, 0), (200, 1), (200, 1), (200, 0)]);

    let jobs = spaces[0].job_guard(&format!("{PARTLY}\nsuperseded: {{action: Fail}}"));
    let [enforced, warned] = [&spaces[0], &spaces[1]].map(|space| {
        space.config("app", "mode: a");
        let job = space.job("it", "{}");
        job.running(1);
        space.config("app", "mode: b");
        job
    });
    enforced.marked();
    let ended = [enforced, warned].map(|job| job.succeed().settles_as("Superseded"));
    assert_eq!(ended.each_ref().map(|job| condition(job, "Complete")["status"] == "True"), [false, true]);

    let counts = |guard: &Object| guard.status()["rules"][0]["violations"].take();
    until("both guards have counted", || counts(&children) == 3 && counts(&jobs) == 2);
    assert_eq!(jobs.status()["rules"][0]["name"], "superseded");
}
