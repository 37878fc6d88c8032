//! Real etcd, kube-apiserver and kube-controller-manager, on free loopback ports. There is no kubelet.

use std::{fs, net::TcpListener, path::PathBuf, process::Command};

use serde_json::{Value, json};

use super::{
    Api,
    process::{Folder, Process},
    programs::FOLDER,
    until,
};

#[derive(Clone, Copy, Default)]
pub struct Options {
    /// Whether to start kube-controller-manager. Without it no Job gets pods, and no garbage is collected.
    pub controllers: bool,
    pub audit: bool,
    /// Whether etcd waits for the disk, as in production.
    pub durable: bool,
}

pub struct Plane {
    processes: Vec<Process>,
    pub kubeconfig: PathBuf,
    folder: Folder,
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

impl Plane {
    pub fn start(options: Options) -> Self {
        let folder = Folder::new();
        let file = |name: &str, content: &str| {
            fs::write(folder.join(name), content).unwrap();
            folder.join(name).display().to_string()
        };
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let (cert, key) =
            (file("cert.pem", &identity.cert.pem()), file("key.pem", &identity.signing_key.serialize_pem()));
        let public_key = file("public.pem", &identity.signing_key.public_key_pem());
        let token = data_encoding::HEXLOWER.encode(&rcgen::KeyPair::generate().unwrap().public_key_raw()[1..17]);
        let tokens = file("tokens.csv", &format!("{token},admin,admin,system:masters\n"));
        let [etcd, peer, port] = [(); 3].map(|()| free_port());
        let (etcd, peer) = (format!("http://127.0.0.1:{etcd}"), format!("http://127.0.0.1:{peer}"));
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": format!("https://127.0.0.1:{port}"), "certificate-authority": cert}}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        });
        let kubeconfig = file("kubeconfig", &config.to_string());
        let audit = file(
            "audit.yaml",
            "apiVersion: audit.k8s.io/v1\nkind: Policy\nomitStages: [RequestReceived]\nrules: [{level: Metadata}]",
        );
        let path = |name| folder.join(name).display().to_string();

        let start = |name: &str, flags: &[String]| {
            let flags = flags.iter().filter(|flag| !flag.is_empty()).map(|flag| format!("--{flag}"));
            Process::start(Command::new(FOLDER.join(name)).args(flags), &folder.join(&format!("{name}.log")))
        };
        let when = |wanted, flag: String| if wanted { flag } else { String::new() };
        let mut processes = vec![
            start(
                "etcd",
                &[
                    format!("data-dir={}", path("etcd")),
                    format!("listen-client-urls={etcd}"),
                    format!("advertise-client-urls={etcd}"),
                    format!("listen-peer-urls={peer}"),
                    format!("initial-advertise-peer-urls={peer}"),
                    format!("initial-cluster=default={peer}"),
                    // So that the tests can store the largest objects that the API server accepts.
                    "max-request-bytes=4194304".into(),
                    when(!options.durable, "unsafe-no-fsync".into()),
                ],
            ),
            start(
                "kube-apiserver",
                &[
                    format!("etcd-servers={etcd}"),
                    format!("secure-port={port}"),
                    "bind-address=127.0.0.1".into(),
                    "advertise-address=127.0.0.1".into(),
                    "endpoint-reconciler-type=none".into(),
                    format!("tls-cert-file={cert}"),
                    format!("tls-private-key-file={key}"),
                    format!("token-auth-file={tokens}"),
                    "authorization-mode=RBAC".into(),
                    "service-account-issuer=https://kubernetes.default.svc".into(),
                    format!("service-account-key-file={public_key}"),
                    format!("service-account-signing-key-file={key}"),
                    "service-cluster-ip-range=10.96.0.0/16".into(),
                    when(options.audit, format!("audit-policy-file={audit}")),
                    when(options.audit, format!("audit-log-path={}", path("audit.log"))),
                ],
            ),
        ];
        let api = Api::connect(kubeconfig.as_ref());
        until("the API server is ready", || {
            processes.iter_mut().for_each(Process::assert_running);
            api.reachable("/readyz") && api.reachable("/api/v1/namespaces/default")
        });
        if options.controllers {
            processes.push(start(
                "kube-controller-manager",
                &[
                    format!("kubeconfig={kubeconfig}"),
                    "leader-elect=false".into(),
                    "secure-port=0".into(),
                    "use-service-account-credentials".into(),
                    format!("service-account-private-key-file={key}"),
                    "kube-api-qps=500".into(),
                    "kube-api-burst=1000".into(),
                ],
            ));
        }
        Self { processes, kubeconfig: kubeconfig.into(), folder }
    }

    /// What the API server has audited so far.
    pub fn audit(&self) -> Vec<Value> {
        let log = fs::read_to_string(self.folder.join("audit.log")).expect("start the cluster with Options::audit");
        log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }
}

impl Drop for Plane {
    fn drop(&mut self) {
        self.processes.clear(); // Before their folder goes.
    }
}
