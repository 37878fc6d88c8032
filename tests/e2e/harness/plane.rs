//! Real etcd, kube-apiserver and kube-controller-manager, on reserved loopback ports. There is no kubelet.

use std::{collections::HashMap, env, fs, path::PathBuf, process::Command, sync::Mutex};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use super::{
    Api,
    address::ReservedAddress,
    process::{Folder, Process},
    programs::FOLDER,
    until,
};

#[derive(Clone, Copy, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub struct Options {
    /// Whether to start kube-controller-manager. Without it no Job gets pods, and no garbage is collected.
    pub controllers: bool,
    pub audit: bool,
    /// Whether etcd waits for the disk, as in production.
    pub durable: bool,
    /// Whether etcd keeps every version of every object, as JSON.
    pub history: bool,
    /// Whether streaming lists work. With etcd 3.4 they do only if the API server has no watch cache.
    pub streaming_lists: bool,
    /// Whether MutatingAdmissionPolicies are served.
    pub mutating_policies: bool,
}

pub struct Plane {
    /// By program. They go before their folder does.
    processes: Mutex<HashMap<&'static str, Process>>,
    flags: HashMap<&'static str, Vec<String>>,
    /// The size up to which a program may grow before it collects garbage as often as it must.
    memory_limit: &'static str,
    pub kubeconfig: PathBuf,
    pub etcd_url: String,
    folder: Folder,
    _addresses: [ReservedAddress; 3],
}

impl Plane {
    pub fn start(options: Options) -> Self {
        let plane = Self::prepare(options);
        for program in ["etcd", "kube-apiserver"] {
            plane.launch(program);
        }
        plane.await_ready();
        if options.controllers {
            plane.launch("kube-controller-manager");
        }
        plane
    }

    fn prepare(options: Options) -> Self {
        let folder = Folder::new();
        let path = |name| folder.join(name).display().to_string();
        let file = |name, content: &str| {
            fs::write(folder.join(name), content).unwrap();
            path(name)
        };
        let key_pair = KeyPair::generate().unwrap();
        let [cert, ca] = certificates(&key_pair);
        let cert = file("cert.pem", &cert);
        let ca = file("ca.pem", &ca);
        let key = file("key.pem", &key_pair.serialize_pem());
        let public_key = file("public.pem", &key_pair.public_key_pem());
        let token = data_encoding::HEXLOWER.encode(&KeyPair::generate().unwrap().public_key_raw()[1..17]);
        let tokens = file("tokens.csv", &format!("{token},admin,admin,system:masters\n"));
        let addresses = [(); 3].map(|()| ReservedAddress::new());
        let [etcd_url, peer, secure] = addresses.each_ref().map(ReservedAddress::get);
        let etcd_url = format!("http://{etcd_url}");
        let peer = format!("http://{peer}");
        let server = json!({"server": format!("https://{secure}"), "certificate-authority": ca});
        let kubeconfig = file("kubeconfig", &kubeconfig(&server, &json!({"token": token})));
        let audit = file(
            "audit.yaml",
            "apiVersion: audit.k8s.io/v1\nkind: Policy\nomitStages: [RequestReceived]\nrules: [{level: Metadata}]",
        );

        let when = |wanted: bool, flag: &str| if wanted { flag.to_owned() } else { String::new() };
        let gates = env::var("FENCEPOST_TEST_FEATURE_GATES").unwrap_or_default();
        let gates = when(!gates.is_empty(), &format!("feature-gates={gates}"));
        let etcd = vec![
            format!("data-dir={}", path("etcd")),
            format!("listen-client-urls={etcd_url}"),
            format!("advertise-client-urls={etcd_url}"),
            format!("listen-peer-urls={peer}"),
            format!("initial-advertise-peer-urls={peer}"),
            format!("initial-cluster=default={peer}"),
            // So that the tests can store the largest objects that the API server accepts. But etcd also splits a
            // watch's answers at about this size, and its JSON gateway takes none above 4 MiB.
            when(!options.history, "max-request-bytes=4194304"),
            when(!options.durable, "unsafe-no-fsync"),
        ];
        let api_server = vec![
            format!("etcd-servers={etcd_url}"),
            format!("secure-port={}", secure.port()),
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
            when(options.audit, &format!("audit-policy-file={audit}")),
            when(options.audit, &format!("audit-log-path={}", path("audit.log"))),
            when(options.history, "etcd-compaction-interval=0"),
            when(options.history, "storage-media-type=application/json"),
            when(options.streaming_lists, "watch-cache=false"),
            when(options.streaming_lists, "feature-gates=WatchList=true"),
            when(options.mutating_policies, "feature-gates=MutatingAdmissionPolicy=true"),
            when(
                options.mutating_policies,
                "runtime-config=admissionregistration.k8s.io/v1alpha1,admissionregistration.k8s.io/v1beta1",
            ),
            gates.clone(),
        ];
        let manager = vec![
            format!("kubeconfig={kubeconfig}"),
            "leader-elect=false".into(),
            "secure-port=0".into(),
            "use-service-account-credentials".into(),
            format!("service-account-private-key-file={key}"),
            "kube-api-qps=500".into(),
            "kube-api-burst=1000".into(),
            gates,
        ];
        let flags = [("etcd", etcd), ("kube-apiserver", api_server), ("kube-controller-manager", manager)].into();
        // The control planes that run for long, and so grow, all have controllers.
        let memory_limit = if options.controllers { "4GiB" } else { "700MiB" };
        Self {
            processes: Mutex::default(),
            flags,
            memory_limit,
            kubeconfig: kubeconfig.into(),
            etcd_url,
            folder,
            _addresses: addresses,
        }
    }

    /// Starts a program, after killing it if it runs.
    fn launch(&self, program: &'static str) {
        let mut processes = self.processes.lock().unwrap();
        processes.remove(program);
        let flags = self.flags[program].iter().filter(|flag| !flag.is_empty()).map(|flag| format!("--{flag}"));
        let log = self.folder.join(&format!("{program}.log"));
        let mut command = Command::new(FOLDER.join(program));
        // Collecting garbage less often saves processor time, until the program has grown to the limit.
        command.args(flags).env("GOGC", "400").env("GOMEMLIMIT", self.memory_limit);
        processes.insert(program, Process::start(&mut command, &log));
    }

    fn await_ready(&self) {
        let api = Api::connect(&self.kubeconfig);
        until("the API server is ready", || {
            self.processes.lock().unwrap().values_mut().for_each(Process::assert_running);
            api.reachable("/readyz") && api.reachable("/api/v1/namespaces/default")
        });
    }

    pub fn process_id(&self, program: &str) -> u32 {
        self.processes.lock().unwrap()[program].id()
    }

    /// Kills a program without warning, starts it again, and waits until the API server answers.
    pub fn restart(&self, program: &'static str) {
        self.launch(program);
        self.await_ready();
    }

    /// What the API server has audited so far.
    pub fn audit(&self) -> Vec<Value> {
        let log = fs::read_to_string(self.folder.join("audit.log")).expect("start the cluster with Options::audit");
        log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }
}

/// The API server's certificate and the one that its clients trust, in PEM.
fn certificates(key: &KeyPair) -> [String; 2] {
    let mut server = CertificateParams::new(["127.0.0.1", "kubernetes"].map(String::from)).unwrap();
    server.distinguished_name.push(DnType::CommonName, "kube-apiserver");
    // kubeadm's CA has this name, both as its subject and as a DNS name.
    let mut ca = CertificateParams::new(["kubernetes".to_owned()]).unwrap();
    ca.distinguished_name.push(DnType::CommonName, "kubernetes");
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap();
    [server.signed_by(key, &ca).unwrap().pem(), ca.pem()]
}

/// A kubeconfig with one cluster and one user.
pub fn kubeconfig(cluster: &Value, user: &Value) -> String {
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "admin", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
    });
    config.to_string()
}
