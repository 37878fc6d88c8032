//! kubectl, applying Fencepost's own manifests.

use std::process::Command;

use serde_json::json;

use crate::{
    harness::{Cluster, Options, items, programs, until},
    status::LATCH,
};

const VALIDATING: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/fencepost";

#[test]
#[ignore = "a real client: run `make test-clients`"]
fn a_server_side_apply_leaves_the_entries_after_managed_fields_were_lost() {
    let cluster = Cluster::start(Options::default());
    let manifest = cluster.scratch("configuration.yaml");
    let text = "apiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingWebhookConfiguration\nmetadata: {name: fencepost}";
    std::fs::write(&manifest, text).unwrap();
    let apply = |flags: &[&str]| {
        let mut kubectl = Command::new(&*programs::KUBECTL);
        kubectl.env("KUBECONFIG", &cluster.kubeconfig).args(["apply", "--filename"]).arg(&manifest).args(flags);
        programs::output(&mut kubectl);
    };
    apply(&[]);
    let _fencepost = cluster.run_local();

    let lost = cluster.api.merge(VALIDATING, &json!({"metadata": {"managedFields": [{}]}})).ok();
    assert!(lost["metadata"]["managedFields"].is_null());
    // The pass that registers this guard comes after the loss.
    let space = cluster.space("apply");
    space.status_guard(LATCH);
    let before = cluster.api.get(VALIDATING);
    assert!(!items(&before["webhooks"]).is_empty());
    apply(&["--server-side"]);
    // The generation counts the changes to the entries.
    assert_eq!(cluster.api.get(VALIDATING)["metadata"]["generation"], before["metadata"]["generation"]);

    // The loss alone is enough for the controller to repair it.
    cluster.api.merge(VALIDATING, &json!({"metadata": {"managedFields": [{}]}})).ok();
    until("the entries have an owner", || cluster.api.get(VALIDATING)["metadata"]["managedFields"].is_array());
}
