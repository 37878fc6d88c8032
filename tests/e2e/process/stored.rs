//! Fencepost starts on what an earlier release has stored.

use serde_json::{Value, json};

use super::certificates::{issue, new_ca};
use crate::harness::{Cluster, Options, documents, until};

fn fixture(name: &str) -> Value {
    documents(&format!("protocol/fixtures/v0.1/{name}.json")).remove(0)
}

#[test]
fn the_guards_certificates_and_key_of_the_first_release_are_used_as_they_are() {
    let cluster = Cluster::start(Options::default());
    let api = &cluster.api;
    for crd in documents("protocol/fixtures/v0.1/crds.yaml") {
        api.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &crd).ok();
    }
    api.post("/api/v1/namespaces", &json!({"metadata": {"name": "fencepost-system"}})).ok();
    let guards = "/apis/fencepost.dev/v1alpha1/statusguards";
    let secrets = "/api/v1/namespaces/fencepost-system/secrets";
    until("the CRDs are served", || api.reachable(guards));
    let guard = fixture("status-guard-every-field");
    assert_eq!(api.post(&format!("{guards}?fieldValidation=Strict"), &guard).ok()["spec"], guard["spec"]);

    // No private key is committed, so the fixture has only the layout.
    let mut tls = fixture("tls-secret");
    let ca = new_ca("stored");
    let [certificate, key] = issue(&ca);
    for field in tls["stringData"].as_object_mut().unwrap().values_mut() {
        *field = match field.as_str().unwrap() {
            "CA_CERTIFICATE" => ca.pem(),
            "CA_KEY" => ca.key().serialize_pem(),
            "CERTIFICATE" => certificate.clone(),
            _ => key.clone(),
        }
        .into();
    }
    let hash_key = json!({"metadata": {"name": "fencepost-key"}, "data": fixture("key-secret")["data"]});
    let stored = [hash_key, tls].map(|secret| api.post(secrets, &secret).ok());

    let _fencepost = cluster.run_local();
    cluster.await_webhook();
    assert_eq!(cluster.readiness(&format!("{guards}/every-field"))["status"], "True");
    for secret in stored {
        assert_eq!(api.get(&format!("{secrets}/{}", secret["metadata"]["name"].as_str().unwrap())), secret);
    }
}
