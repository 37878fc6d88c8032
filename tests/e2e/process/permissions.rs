//! The permissions that Fencepost checks, at start and in `doctor`, are those that the chart grants.

use std::{collections::BTreeSet, time::Duration};

use fencepost_certs::Lifetimes;
use fencepost_cluster::access::Permission;
use fencepost_controller::Authority;
use fencepost_manifests::NAMESPACE;
use fencepost_webhook::Webhook;
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::{Value, json};

use crate::{
    commands::run,
    harness::{Cluster, Options, documents, items, until},
};

/// The chart, rendered with its default values.
const BASE: &str = "manifests/base/fencepost.yaml";

/// Returns what the Role and the ClusterRole with this name grant.
fn granted(name: &str) -> Vec<Permission> {
    let mut granted = Vec::new();
    for role in documents(BASE).iter().filter(|object| object["metadata"]["name"] == name) {
        for rule in items(&role["rules"]) {
            let rule: PolicyRule = serde_json::from_value(rule.clone()).unwrap();
            let mut permissions = Vec::new();
            for group in rule.api_groups.iter().flatten() {
                for resource in rule.resources.iter().flatten() {
                    permissions.extend(rule.verbs.iter().map(|verb| Permission::new(verb, group, resource)));
                }
            }
            for mut permission in permissions {
                if role["kind"] == "Role" {
                    permission = permission.within(NAMESPACE);
                }
                match &rule.resource_names {
                    Some(names) => granted.extend(names.iter().map(|name| permission.clone().named(name))),
                    None => granted.push(permission),
                }
            }
        }
    }
    granted
}

#[test]
fn each_process_checks_exactly_what_its_roles_grant() {
    let lifetimes = Lifetimes { ca: Duration::MAX, leaf: Duration::MAX };
    let authority = Authority::Own { host: String::new(), lifetimes };
    // The webhook works without this right, so it need not check for it.
    let optional = format!("{:?}", Permission::new("get", "apiextensions.k8s.io", "customresourcedefinitions"));
    for (name, checked) in [
        ("fencepost-webhook", Webhook::permissions(NAMESPACE, Some("fencepost-tls"))),
        ("fencepost-controller", fencepost_controller::permissions(NAMESPACE, &authority)),
    ] {
        let [checked, granted] = [checked, granted(name)]
            .map(|permissions| permissions.iter().map(|it| format!("{it:?}")).collect::<BTreeSet<_>>());
        let differing: Vec<_> = checked
            .symmetric_difference(&granted)
            .filter(|it| name != "fencepost-webhook" || **it != optional)
            .collect();
        assert!(differing.is_empty(), "{name} checks these or is granted them, but not both: {differing:#?}");
    }
}

#[test]
fn doctor_reports_a_controller_that_could_not_renew_its_certificate() {
    let cluster = Cluster::start(Options::default());
    let _fencepost = cluster.run_local();
    for mut object in documents(BASE).into_iter().filter(|it| it["metadata"]["name"] == "fencepost-controller") {
        let kind = object["kind"].as_str().unwrap().to_lowercase();
        let scope = match kind.as_str() {
            "clusterrole" | "clusterrolebinding" => String::new(),
            "role" | "rolebinding" | "deployment" => format!("/namespaces/{NAMESPACE}"),
            _ => continue,
        };
        if kind == "role" {
            object["rules"][0]["verbs"] = json!(["get", "list", "watch"]);
        }
        let version = object.get("apiVersion").and_then(Value::as_str).unwrap();
        cluster.api.post(&format!("/apis/{version}{scope}/{kind}s"), &object).ok();
    }
    let doctor = || cluster.command(&["doctor"]);
    until("the roles are in force", || {
        !String::from_utf8(doctor().output().unwrap().stdout).unwrap().contains("may not get")
    });
    run(&mut doctor()).says(1, &["update secrets fencepost-key", "update secrets fencepost-tls"]);
}
