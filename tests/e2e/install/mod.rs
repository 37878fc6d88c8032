//! Fencepost as pods behind its Service, under the shipped RBAC. tests/installed installs it, and runs these in order.

mod helm;
mod kustomize;
mod values;

use crate::harness::{
    Cluster,
    programs::{output, tool},
};

const NAMESPACE: &str = "--namespace=fencepost-system";

fn run(program: &str, arguments: &[&str]) -> String {
    output(
        tool(program)
            .args(arguments)
            .env("KUBECONFIG", &Cluster::shared().kubeconfig)
            .current_dir(crate::harness::repository(".")),
    )
}

/// Waits until both Deployments are rolled out, and the old pods are gone.
fn await_rollout() {
    run("kubectl", &["rollout", "status", "deployment", NAMESPACE, "--timeout=3m"]);
    crate::harness::until("the old pods are gone", || {
        Cluster::shared().api.list("/api/v1/namespaces/fencepost-system/pods").len() == 3
    });
}
