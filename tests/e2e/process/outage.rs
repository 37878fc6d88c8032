//! What goes on, and what stops, while the webhook is down.

use serde_json::json;

use crate::{
    harness::{Cluster, JobHandle, Object, Options, Space, condition, until, yaml},
    status::LATCH,
};

const STALE: &str = "status: {phase: New}";

fn done(space: &Space<'_>, guard: &str) -> Object {
    space.status_guard(&format!("{LATCH}\n{guard}"));
    space.widget("it", "phase: Done")
}

#[test]
fn with_the_webhook_down_only_suspect_writes_under_fail_are_refused() {
    let cluster = Cluster::start(Options::default());
    let fencepost = cluster.run_local();
    let spaces = ["healthy", "fail", "ignore", "warn", "override"].map(|name| cluster.space(name));
    let rules = "[{name: a, fence: {}}, {name: b, generation: {}}, {name: c, transitions: {path: /status/phase, terminal: [Done]}}, \
                 {name: d, generation: {path: /status/conditions/(type)/observedGeneration}}, {name: e, monotonic: {path: /status/nodes/*/seen}}, \
                 {name: f, freeze: {path: /metadata/finalizers, allow: [Add]}}]";
    let unfiltered = spaces[0].status_guard(&format!("rules: {rules}")).status()["unfilteredRules"].take();
    assert_eq!(unfiltered, json!(null));
    let healthy = spaces[0].widget("it", "{phase: New, nodes: {a: {seen: '2026-01-01T00:00:00Z'}}}");
    let fail = done(&spaces[1], "exempt: {users: [restorer]}");
    let ignore = done(&spaces[2], "failurePolicy: Ignore");
    let warn = done(&spaces[3], "mode: Warn");
    let overridden = done(&spaces[4], "");
    spaces[0].example("owed-reboot");
    let node = spaces[0]
        .create_global("/api/v1/nodes", &json!({"metadata": {"name": "node", "labels": {"test": spaces[0].name}}}));
    let rbac = "/apis/rbac.authorization.k8s.io/v1";
    for (user, rule) in [
        (
            json!({"kind": "Group", "name": "writers"}),
            "{apiGroups: [example.com], resources: [widgets, widgets/status], verbs: [get, patch]}".to_owned(),
        ),
        (
            json!({"kind": "User", "name": "oncall"}),
            format!(
                "{{apiGroups: [fencepost.dev], resources: [statusguards], resourceNames: [{}-1], verbs: [override, get]}}",
                spaces[4].name
            ),
        ),
    ] {
        let metadata = json!({"name": user["name"]});
        cluster.api.post(&format!("{rbac}/clusterroles"), &json!({"metadata": metadata, "rules": [yaml(&rule)]})).ok();
        let binding =
            json!({"metadata": metadata, "roleRef": {"kind": "ClusterRole", "name": user["name"]}, "subjects": [user]});
        cluster.api.post(&format!("{rbac}/clusterrolebindings"), &binding).ok();
    }
    let [oncall, other] = ["oncall", "other"].map(|user| cluster.api.as_member(user, &["writers"]));
    until("the roles are in force", || {
        oncall.reachable(&format!("/apis/fencepost.dev/v1alpha1/statusguards/{}-1", spaces[4].name))
    });
    let overriding =
        |it: &Object| it.api.merge(&format!("{}?fieldManager=fencepost-override", it.status_url), &yaml(STALE));
    overridden.by(&other).refuses("Conflict", "latch", overriding);
    overridden.by(&oncall).refuses("Conflict", "latch", |it| it.patch(STALE));
    fail.by(&oncall).refuses("Conflict", "latch", overriding);

    drop(fencepost);
    let conditions = "[{type: A, observedGeneration: 1}, {type: B}]";
    healthy.patch(&format!("{{metadata: {{generation: 1}}, status: {{phase: Done, observedGeneration: 1, conditions: {conditions}, nodes: {{a: {{seen: '2026-01-01T00:00:01Z'}}}}}}}}")).ok();
    healthy.patch("{metadata: {finalizers: [example.com/a]}, spec: {a: 1}}").ok();
    healthy.patch("metadata: {finalizers: null}").ok();
    node.patch("metadata: {annotations: {node.alpha.kubernetes.io/ttl: '0'}}").ok();
    node.patch("metadata: {annotations: {skyhook.nvidia.com/nodeState_a: '{}'}}")
        .refused("InternalError", "failed calling webhook");
    fail.refuses("InternalError", "failed calling webhook", |it| it.patch(STALE));
    fail.by(&cluster.api.as_user("restorer")).patch(STALE).ok();
    overriding(&overridden.by(&oncall)).ok();
    ignore.patch(STALE).ok();
    warn.patch(STALE).ok();
}

#[test]
fn under_ignore_a_new_job_runs_unstamped_but_a_held_one_stays_held() {
    let cluster = Cluster::start(Options::default());
    let fencepost = cluster.run_local();
    let space = cluster.space("lenient");
    space.job_guard("failurePolicy: Ignore");
    let held = space.job("held", "{}");

    drop(fencepost);
    for escape in ["spec: {parallelism: 1}", "metadata: {annotations: null}", "status: {succeeded: 1}"] {
        held.refuses("InternalError", "failed calling webhook", |job| job.patch(escape));
    }
    let unstamped = space.job("new", "{}").created;
    assert_eq!((JobHandle::config_hash(&unstamped), &unstamped["spec"]["parallelism"]), (&json!(null), &json!(1)));
}

/// The Job controller stops the other pods before it stores that a `successPolicy` is met. If that write is lost, it
/// counts them as failures.
#[test]
fn an_outage_delays_a_success_unless_the_pods_that_a_success_policy_stops_exceed_the_backoff_limit() {
    let cluster = Cluster::start(Options { controllers: true, ..Options::default() });
    let [webhook, controller] = cluster.install_by_url();
    let serving = cluster.spawn_all(&webhook).ready();
    let _controller = cluster.spawn_all(&controller).ready();
    cluster.await_webhook();
    let space = cluster.space("delayed");
    space.job_guard("{task: {by: Name}}");
    space.config("app", "mode: a");
    let shape =
        "completionMode: Indexed, completions: 3, parallelism: 3, successPolicy: {rules: [{succeededCount: 1}]}";
    let [tight, roomy] =
        [1, 2].map(|limit| space.job(&format!("limit-{limit}"), &format!("spec: {{{shape}, backoffLimit: {limit}}}")));
    // Kubernetes 1.30 drops a successPolicy unless its feature gate is on.
    let has_policy = !tight.created["spec"]["successPolicy"].is_null();
    let pods = [&tight, &roomy].map(|job| job.running(3));

    drop(serving);
    for (job, pods) in [&tight, &roomy].into_iter().zip(&pods) {
        pods.iter().take(if has_policy { 1 } else { 3 }).for_each(|pod| job.end_pod(pod, "Succeeded"));
        until("no pod of the Job runs", || job.pods().iter().all(|pod| pod["status"]["phase"] != "Pending"));
        assert!(!JobHandle::shows_success(&job.get()));
    }

    let _serving = cluster.spawn_all(&webhook).ready();
    roomy.settles_as("Succeeded");
    if has_policy {
        assert_eq!(condition(&tight.settles_as("Failed"), "Failed")["reason"], "BackoffLimitExceeded");
    } else {
        tight.settles_as("Succeeded");
    }
}
