//! Rotation without a restart, an admin's own files, and client certificates.

use std::fs;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::harness::{Cluster, Direct, Options, Protocol, block_on, until};

pub fn new_ca(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, name);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// A certificate and its key, in PEM.
pub fn issue(ca: &CertifiedIssuer<'_, KeyPair>) -> [String; 2] {
    let key = KeyPair::generate().unwrap();
    [CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, ca).unwrap().pem(), key.serialize_pem()]
}

#[test]
fn a_ca_that_grows_old_is_replaced_under_load() {
    let cluster = Cluster::start(Options::default());
    let fencepost = cluster.spawn(&["run", "--local", "--ca-lifetime=30s", "--ca-overlap=8s"]).ready();
    cluster.space("rotation").under_load(|| cluster.replace_ca(|| {}));
    assert!(fencepost.logs().iter().filter(|line| line["message"] == "serving a new certificate").count() >= 2);
}

#[test]
fn own_files_are_served_only_once_they_are_trusted_and_are_reloaded() {
    let cluster = Cluster::start(Options::default());
    let [mut webhook, mut controller] = cluster.install_by_url();
    let files = ["tls.crt", "tls.key", "ca.crt"].map(|name| cluster.scratch(name));
    let renew = |name| {
        let ca = new_ca(name);
        files
            .iter()
            .zip(issue(&ca).into_iter().chain([ca.pem()]))
            .for_each(|(file, text)| fs::write(file, text).unwrap());
    };
    renew("first");
    webhook
        .extend([format!("--tls-cert-file={}", files[0].display()), format!("--tls-key-file={}", files[1].display())]);
    controller.extend([format!("--ca-file={}", files[2].display()), "--ca-overlap=15s".to_owned()]);

    let webhook = cluster.spawn_all(&webhook);
    until("it is alive", || webhook.probe("/healthz").is_some());
    assert_eq!(webhook.probe("/readyz"), None, "the API server cannot trust it yet");
    let _controller = cluster.spawn_all(&controller).ready();
    let _webhook = webhook.ready();
    cluster.await_webhook();
    cluster.space("files").under_load(|| cluster.replace_ca(|| renew("second")));
}

#[test]
fn with_a_client_ca_only_its_clients_get_an_answer_and_a_new_one_needs_no_restart() {
    let cluster = Cluster::start(Options::default());
    let [mut webhook, controller] = cluster.install_by_url();
    let ca = new_ca("clients");
    let file = cluster.scratch("clients.crt");
    fs::write(&file, ca.pem()).unwrap();
    webhook.push(format!("--client-ca-file={}", file.display()));
    let [_controller, replica] = [controller, webhook.clone()].map(|arguments| cluster.spawn_all(&arguments).ready());
    let entry = || cluster.entries("validating").remove(0);
    until("the new address is registered", || entry()["clientConfig"]["url"].as_str().unwrap().contains(&webhook[3]));

    let answered = |identity: Option<[String; 2]>| {
        let entry = entry();
        block_on(async {
            Direct::open_as(&entry, Protocol::Http1, identity).await.ok()?.exchange("{}".into()).await.ok()
        })
        .is_some()
    };
    assert_eq!([Some(issue(&ca)), Some(issue(&new_ca("other"))), None].map(answered), [true, false, false]);

    // A mounted Secret changes in one step, as a rename does.
    let replace = |text: &str| {
        let draft = cluster.scratch("draft.crt");
        fs::write(&draft, text).unwrap();
        fs::rename(draft, &file).unwrap();
    };
    let next = new_ca("next");
    let admitted = || [Some(issue(&ca)), Some(issue(&next)), None].map(answered);
    let complaints = || replica.process.log().matches("the new client CA is unusable").count();
    replace("no certificate");
    until("it has logged the broken file", || complaints() == 1);
    assert_eq!(admitted(), [true, false, false]);
    fs::remove_file(&file).unwrap();
    until("it has logged the missing file", || complaints() == 2);
    assert_eq!(admitted(), [true, false, false]);

    replace(&next.pem());
    until("the new CA is in force", || answered(Some(issue(&next))));
    assert_eq!((admitted(), complaints()), ([false, true, false], 2));
}
