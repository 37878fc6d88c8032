//! What Fencepost is compared with. The admission policies hold the same rules as the guard. OPA has no `fence`.

use std::{
    fmt::Display,
    fs,
    net::TcpListener,
    sync::{Arc, Mutex},
    time::Duration,
};

use fencepost_webhook::Server;
use http::{Version, header::CONTENT_TYPE};
use hyper::body::Bytes;
use rcgen::{CertifiedKey, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use super::subjects::{GROUP, Subject};
use crate::harness::{Cluster, Direct, Process, Protocol, Space, block_on, programs, repository, until};

const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";

fn status_updates(subject: &Subject) -> Value {
    let resource = format!("{}/status", subject.resource);
    json!([{"apiGroups": [GROUP], "apiVersions": ["v1"], "resources": [resource], "operations": ["UPDATE"]}])
}

/// The guard's rules as someone would write them by hand: a mutating policy for `fence`, and a validating one for the rest.
pub fn admission_policies(space: &Space, subject: &Subject) {
    let observed = |object| format!("{object}.?status.?observedGeneration.orValue(0)");
    let not_older = "variables.sent == variables.stored || variables.sent <= oldObject.metadata.generation \
        && (variables.sent > variables.stored || variables.stored > oldObject.metadata.generation)";
    let latch = "oldObject.?status.?phase.orValue('') != 'Done' || object.?status.?phase.orValue('') == 'Done'";
    let validating = json!({
        "variables": [{"name": "stored", "expression": observed("oldObject")}, {"name": "sent", "expression": observed("object")}],
        "validations": [{"expression": not_older, "message": "not-older"}, {"expression": latch, "message": "latch"}],
    });
    let stale = "(object.metadata.?generation != oldObject.metadata.?generation \
        || object.metadata.?uid != oldObject.metadata.?uid) && object.?status != oldObject.?status";
    let conflict = r#"[JSONPatch{op: "add", path: "/metadata/resourceVersion", value: "1"}]"#;
    let mutating = json!({
        "matchConditions": [{"name": "stale", "expression": stale}], "reinvocationPolicy": "Never",
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": conflict}}],
    });
    for (kind, version, mut policy, mut binding) in [
        ("Validating", "v1", validating, json!({"validationActions": ["Deny"]})),
        ("Mutating", "v1beta1", mutating, json!({})),
    ] {
        policy["matchConstraints"] = json!({"resourceRules": status_updates(subject)});
        binding["policyName"] = "peer".into();
        for (suffix, spec) in [("", policy), ("Binding", binding)] {
            space.create_policy(&json!({
                "apiVersion": format!("admissionregistration.k8s.io/{version}"),
                "kind": format!("{kind}AdmissionPolicy{suffix}"), "metadata": {"name": "peer"}, "spec": spec,
            }));
        }
    }
}

/// Sends every update of the subject's status to a webhook.
pub fn register(cluster: &Cluster, subject: &Subject, endpoint: &Value) {
    let entry = json!({
        "name": "peer.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": endpoint["clientConfig"], "rules": status_updates(subject),
    });
    configure(cluster, "validating", subject, &[entry]);
}

/// Gives `subject` the entries that Fencepost has for `guarded`, pre-filters and all, but aimed at another webhook.
pub fn mirror(cluster: &Cluster, guarded: &Subject, subject: &Subject, endpoint: &Value) {
    for phase in ["mutating", "validating"] {
        let mut entries = guarded.entries(cluster, phase);
        for entry in &mut entries {
            entry["clientConfig"] = endpoint["clientConfig"].clone();
            entry["rules"] = status_updates(subject);
        }
        configure(cluster, phase, subject, &entries);
    }
}

fn configure(cluster: &Cluster, phase: &str, subject: &Subject, entries: &[Value]) {
    let configuration = json!({"metadata": {"name": subject.resource}, "webhooks": entries});
    cluster.admin.post(&format!("{ADMISSION}/{phase}webhookconfigurations"), &configuration).ok();
}

/// A certificate for a loopback address, and the part of a webhook entry that points there.
fn certify(address: impl Display) -> (CertifiedKey<KeyPair>, Value) {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let url = format!("https://{address}/");
    let bundle = data_encoding::BASE64.encode(identity.cert.pem().as_bytes());
    (identity, json!({"clientConfig": {"url": url, "caBundle": bundle}}))
}

pub struct Opa {
    _process: Process,
    pub endpoint: Value,
}

impl Opa {
    pub fn start(cluster: &Cluster) -> Self {
        let address = cluster.reserve_address();
        let (identity, endpoint) = certify(&address);
        let cert = cluster.scratch("cert.pem");
        let key = cluster.scratch("key.pem");
        fs::write(&cert, identity.cert.pem()).unwrap();
        fs::write(&key, identity.signing_key.serialize_pem()).unwrap();
        let mut command = programs::tool("opa");
        command.args(["run", "--server", "--skip-version-check", "--log-level=error"]);
        command.arg(format!("--addr={address}"));
        command.arg("--tls-cert-file").arg(cert).arg("--tls-private-key-file").arg(key);
        let mut process =
            Process::start(command.arg(repository("tests/bench/policy.rego")), &cluster.scratch("opa.log"));
        until("OPA listens", || {
            process.assert_running();
            block_on(Direct::open(&endpoint, Protocol::Http1)).is_ok()
        });
        Self { _process: process, endpoint }
    }
}

/// The least that a webhook can do: it finds the first `uid` in the text, which is the request's, and allows it.
pub struct AllowAll {
    pub endpoint: Value,
    seen: Arc<Mutex<Seen>>,
    _runtime: Runtime,
}

#[derive(Clone, Default)]
pub struct Seen {
    pub calls: usize,
    pub last_review: Bytes,
    pub last_version: Option<Version>,
}

impl AllowAll {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (identity, endpoint) = certify(listener.local_addr().unwrap());
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        let builder = rustls::ServerConfig::builder_with_provider(fencepost_certs::provider());
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let mut tls = builder.with_single_cert(vec![identity.cert.der().clone()], key.into()).unwrap();
        // The same offer as Fencepost's, so that the API server chooses the same for both.
        tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];

        let seen = Arc::<Mutex<Seen>>::default();
        let sink = seen.clone();
        let router = axum::Router::new().fallback(async move |version: Version, review: Bytes| {
            let answer = allow(&review);
            let mut seen = sink.lock().unwrap();
            *seen = Seen { calls: seen.calls + 1, last_review: review, last_version: Some(version) };
            ([(CONTENT_TYPE, "application/json")], answer)
        });
        let runtime = Runtime::new().unwrap();
        listener.set_nonblocking(true).unwrap();
        runtime.spawn(async {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            Server { listener, tls: Some(tls), router, shutdown_delay: Duration::ZERO }
                .serve(CancellationToken::new(), futures::stream::empty())
                .await;
        });
        Self { endpoint, seen, _runtime: runtime }
    }

    pub fn seen(&self) -> Seen {
        self.seen.lock().unwrap().clone()
    }
}

fn allow(review: &[u8]) -> String {
    const KEY: &[u8] = br#""uid":""#;
    let start = review.windows(KEY.len()).position(|text| text == KEY).unwrap() + KEY.len();
    let uid = String::from_utf8_lossy(review[start..].split(|byte| *byte == b'"').next().unwrap());
    format!(
        r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{{"uid":"{uid}","allowed":true}}}}"#
    )
}
