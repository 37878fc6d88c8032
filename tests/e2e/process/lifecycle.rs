//! Starting and stopping.

use std::{fs, net::TcpListener, process::Command};

use serde_json::{Value, json};

use crate::harness::{Cluster, Direct, Options, Protocol, block_on, eventually, programs::output, repository, until};

/// Asserts that the command fails with exactly one line, which holds `text`.
#[track_caller]
fn fails_with(command: &mut Command, text: &str) {
    let output = command.output().unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), error.lines().count()), (Some(2), 1), "{error}");
    assert!(error.contains(text), "{error}");
}

#[test]
fn what_keeps_fencepost_from_starting_is_said_in_one_line() {
    let cluster = Cluster::start(Options::default());
    let edited = |edit: &dyn Fn(&mut Value)| {
        let mut config = serde_json::from_slice(&fs::read(&cluster.kubeconfig).unwrap()).unwrap();
        edit(&mut config);
        let path = cluster.scratch("kubeconfig");
        fs::write(&path, config.to_string()).unwrap();
        path
    };
    let closed = cluster.reserve_address();
    let unreachable = edited(&|config| config["clusters"][0]["cluster"]["server"] = format!("https://{closed}").into());
    let stranger = cluster.scratch("stranger.pem");
    fs::write(&stranger, super::certificates::new_ca("stranger").pem()).unwrap();
    let distrusted = edited(&|config| {
        config["clusters"][0]["cluster"]["certificate-authority"] = json!(stranger);
        config["clusters"][0]["cluster"]["certificate-authority-data"] = Value::Null;
    });
    let powerless = edited(&|config| config["users"][0]["user"]["as"] = "nobody".into());
    let busy = TcpListener::bind("127.0.0.1:0").unwrap();
    let busy = busy.local_addr().unwrap().to_string();

    for arguments in [&["run", "--local"][..], &["webhook", "--listen=127.0.0.1:0"], &["controller"]] {
        let command = |health: &str| cluster.command(&[arguments, &["--health-listen", health]].concat());
        fails_with(
            command("127.0.0.1:0").env("KUBECONFIG", &unreachable),
            "cannot reach the API server: Connection refused",
        );
        fails_with(command("127.0.0.1:0").env("KUBECONFIG", &distrusted), "invalid peer certificate");
        fails_with(command("127.0.0.1:0").env("KUBECONFIG", &powerless), "nobody may not get statusguards");
        fails_with(command("127.0.0.1:0").env("KUBECONFIG", cluster.scratch("missing")), "cannot use the kubeconfig");
        fails_with(&mut command(&busy), &format!("cannot listen on {busy} (--health-listen)"));
    }
}

#[test]
fn an_api_server_whose_certificate_is_a_ca_or_a_strangers_is_refused_with_the_cause() {
    let mut own = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    own.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let key = rcgen::KeyPair::generate().unwrap();
    let own = own.self_signed(&key).unwrap();
    let cluster = Cluster::shared();
    // A handshake is as far as a command gets, so a TLS listener is enough.
    let tls = rustls::ServerConfig::builder_with_provider(fencepost_certs::provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![own.der().clone()], key.serialize_der().try_into().unwrap())
        .unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("https://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let mut handshake = rustls::ServerConnection::new(tls.into()).unwrap();
        handshake.complete_io(&mut listener.accept().unwrap().0).ok();
    });

    let fails_to_trust = |pem: String, server: Option<&str>, cause| {
        let kubeconfig = cluster.scratch("kubeconfig");
        let mut config = crate::harness::yaml(&fs::read_to_string(&cluster.kubeconfig).unwrap());
        let server = server.map_or(config["clusters"][0]["cluster"]["server"].clone(), Value::from);
        let authority = data_encoding::BASE64.encode(pem.as_bytes());
        config["clusters"][0]["cluster"] = json!({"server": server, "certificate-authority-data": authority});
        fs::write(&kubeconfig, config.to_string()).unwrap();
        fails_with(cluster.command(&["run", "--local"]).env("KUBECONFIG", kubeconfig), cause);
    };
    fails_to_trust(own.pem(), Some(&server), "sign it with a separate CA");
    let stranger = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    fails_to_trust(stranger.cert.pem(), None, "invalid peer certificate");
}

#[test]
fn the_webhook_and_the_controller_work_as_two_processes_and_drain_on_sigterm() {
    let cluster = Cluster::start(Options::default());
    let [webhook, controller] = cluster.install_by_url();
    let mut controller = cluster.spawn_all(&controller).ready();
    let mut webhook = cluster.spawn_all(&webhook).ready();
    cluster.await_webhook();
    let space = cluster.space("split");
    space.status_guard(crate::status::LATCH);
    let it = space.widget("it", "phase: Done");
    it.refuses("Conflict", "latch", |it| it.patch("status: {phase: New}"));
    assert_eq!(
        [&webhook, &controller].map(|process| process.probe("/healthz")),
        [Some("ok".into()), Some("ok".into())]
    );

    // After the signal it reports that it is not ready, and goes on answering for the length of the delay.
    let entry = cluster.entries("validating").pop().unwrap();
    let mut direct = Direct::connect(&entry, Protocol::Http2);
    webhook.process.signal("TERM");
    until("it reports that it is draining", || webhook.probe("/readyz").is_none());
    let review = Direct::review(&space.name, &it.get(), &json!({"status": {"phase": "New"}})).to_string();
    assert_eq!(direct.send(review).ok()["response"]["status"]["code"], 409);
    assert!(eventually("the webhook exits", || webhook.process.exited()).success());
    assert!(block_on(Direct::open(&entry, Protocol::Http1)).is_err());
    assert_eq!(webhook.logs().last().unwrap()["message"], "drained");

    controller.process.signal("TERM");
    assert!(eventually("the controller exits", || controller.process.exited()).success());
}

/// glibc can crash if a thread ends just as it is detached. That is too rare to wait for, so here every detach is fatal.
#[test]
fn a_command_ends_without_detaching_a_thread() {
    let folder = tempfile::tempdir().unwrap();
    let [source, library] = ["detach.c", "detach.so"].map(|name| folder.path().join(name));
    fs::write(&source, "#include <unistd.h>\nint pthread_detach(unsigned long thread) { _exit(99); }").unwrap();
    output(Command::new("cc").args(["-shared", "-fPIC", "-o"]).args([&library, &source]));

    for (guards, code) in [("manifests/guards", 0), ("missing.yaml", 2)] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fencepost"));
        let ran = command.args(["check", "-f"]).arg(repository(guards)).env("LD_PRELOAD", &library).output().unwrap();
        assert_eq!(ran.status.code(), Some(code), "{ran:?}");
    }
}
