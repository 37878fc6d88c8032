//! Bursts, upgrades under load, and uninstalling.

use super::{NAMESPACE, await_rollout, run};
use crate::{
    harness::{JobHandle, Space, eventually, programs::output, race, until, yaml},
    status::LATCH,
};

#[test]
#[ignore = "needs Fencepost installed by Helm: run `make test-installed`"]
fn upgrades_restarts_and_a_new_ca_fail_no_write_and_admit_no_stale_one() {
    let space = Space::new("disruptions");
    let secrets = "/api/v1/namespaces/fencepost-system/secrets";
    let key = space.api.get(&format!("{secrets}/fencepost-key"));
    space.under_load(|| {
        run("kubectl", &["rollout", "restart", "deployment", NAMESPACE]);
        await_rollout();
        run(
            "helm",
            &["upgrade", "fencepost", "manifests/chart", NAMESPACE, "--reuse-values", "--set=logLevel=warn", "--wait"],
        );
        await_rollout();
        space.cluster.replace_ca(|| drop(space.api.delete(&format!("{secrets}/fencepost-tls")).ok()));
    });
    assert_eq!(space.api.get(&format!("{secrets}/fencepost-key")), key);
}

#[test]
#[ignore = "needs Fencepost installed by Helm: run `make test-installed`"]
fn a_burst_by_one_service_account_fails_no_write() {
    let space = Space::new("burst");
    space.job_guard("{}");
    space.config("app", "mode: a");
    let writer = space.api.as_user(&format!("system:serviceaccount:{}:operator", space.name));
    let url = format!("{}?dryRun=All", space.url("jobs"));
    let job = Space::job_manifest("it", "{}");
    // The API server queues 300 requests of one account. It turns further ones away unseen, and client-go repeats those.
    let create = |_| eventually("it is queued", || Some(writer.post(&url, &job)).filter(|reply| reply.code != 429));
    for reply in race(400, create) {
        assert!(JobHandle::config_hash(&reply.ok()).is_string());
    }
}

#[test]
#[ignore = "needs Fencepost installed by Helm: run `make test-installed`"]
fn a_right_that_only_the_controller_has_makes_no_guard_ready() {
    let space = Space::new("webhook-rights");
    let kinds =
        "target: {group: rbac.authorization.k8s.io, resource: clusterroles}, owner: {group: '', resource: namespaces}";
    let spec = yaml(&format!("{{{kinds}, rules: [{{name: one, unique: {{}}}}]}}"));
    let ready = space.cluster.readiness(&space.submit("ChildGuard", &spec).url);
    assert_eq!(ready["reason"], "MissingPermission", "{ready}");
}

#[test]
#[ignore = "needs Fencepost installed by Helm: run `make test-installed`"]
fn uninstalling_frees_writes_and_jobs_and_leaves_no_configuration() {
    let space = Space::new("uninstall");
    space.status_guard(LATCH);
    space.job_guard("{runs: {approval: Manual}, task: {by: Name}}");
    space.config("app", "mode: a");
    let it = space.widget("it", "phase: Done");
    let held = space.job("held", "{}");
    it.refuses("Conflict", "latch", |it| it.patch("status: {phase: New}"));
    held.held_for("approval");
    held.up_to_date("False");

    output(&mut space.cluster.command(&["cleanup"]));
    run("helm", &["uninstall", "fencepost", NAMESPACE, "--wait"]);
    until("the write lands", || it.patch("status: {phase: New}").is_ok());
    // The Job stays held, although nothing keeps the Job controller from giving it a startTime now.
    let left = held.get();
    assert_eq!(JobHandle::stamp(&left, "waiting-for"), "approval");
    assert_eq!((left["spec"]["parallelism"].as_u64(), held.pods().len()), (Some(0), 0));
    held.record.get();

    until("the pods are gone", || space.api.list("/api/v1/namespaces/fencepost-system/pods").is_empty());
    output(&mut space.cluster.command(&["cleanup", "--purge"]));
    let kinds = "mutatingwebhookconfigurations,validatingwebhookconfigurations,clusterroles,clusterrolebindings,crds,secrets,services,flowschemas";
    until("nothing is left", || {
        !run("kubectl", &["get", kinds, "--all-namespaces", "--output=name"]).contains("fencepost")
    });
}
