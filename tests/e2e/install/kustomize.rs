//! The base, with its default RBAC.

use serde_json::json;

use super::{await_rollout, run};
use crate::harness::{Space, yaml};

#[test]
#[ignore = "needs Fencepost installed by kustomize: run `make test-installed`"]
fn a_second_apply_fails_no_write_and_admits_no_stale_one() {
    Space::new("second-apply").under_load(|| {
        let applied = run("kubectl", &["apply", "--kustomize", "manifests/base"]);
        assert!(!applied.contains("created"), "{applied}");
        await_rollout();
    });
}

#[test]
#[ignore = "needs Fencepost installed by kustomize: run `make test-installed`"]
fn by_default_it_can_read_no_secret_and_start_no_workload_and_says_what_it_lacks() {
    let space = Space::new("rights");
    let may = |user: &str, verb, group, resource| {
        let attributes = json!({"namespace": space.name, "verb": verb, "group": group, "resource": resource});
        space
            .api
            .post(
                "/apis/authorization.k8s.io/v1/subjectaccessreviews",
                &json!({"spec": {"user": user, "resourceAttributes": attributes}}),
            )
            .ok()["status"]["allowed"]
            == true
    };
    for account in
        ["webhook", "controller"].map(|name| format!("system:serviceaccount:fencepost-system:fencepost-{name}"))
    {
        assert!(may(&account, "get", "", "configmaps"));
        for (verb, group, resource) in [
            ("get", "", "secrets"),
            ("list", "", "secrets"),
            ("create", "", "pods"),
            ("create", "batch", "jobs"),
            ("create", "", "configmaps"),
        ] {
            assert!(!may(&account, verb, group, resource), "{account} may {verb} {resource}");
        }
    }
    for role in ["edit", "admin"] {
        space.create(
            "rolebindings",
            role,
            &json!({"roleRef": {"kind": "ClusterRole", "name": role}, "subjects": [{"kind": "User", "name": role}]}),
        );
    }
    crate::harness::until("an admin may approve", || may("admin", "patch", "fencepost.dev", "jobrecords"));
    assert!(may("edit", "create", "batch", "jobs") && may("edit", "get", "fencepost.dev", "jobrecords"));
    assert!(["patch", "update", "delete"].into_iter().all(|verb| !may("edit", verb, "fencepost.dev", "jobrecords")));

    let guard = space.submit("JobGuard", &yaml("config: {kinds: [Secret]}"));
    assert!(space.cluster.readiness(&guard.url)["message"].as_str().unwrap().contains("rbac.secrets=true"));
    space.cluster.await_configurations();
    space
        .try_job("it", "spec: {template: {spec: {volumes: [{name: a, secret: {secretName: db}}]}}}")
        .refused("InternalError", "cannot read secrets/db");
    guard.patch("spec: {failurePolicy: Ignore}").ok();
    space.cluster.readiness(&guard.url);
    space.cluster.await_configurations();
    space
        .try_job("it", "spec: {template: {spec: {volumes: [{name: a, secret: {secretName: db}}]}}}")
        .warned("did not judge this write");
}
