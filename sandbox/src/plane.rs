//! Real etcd, kube-apiserver and kube-controller-manager, of which only the API server has a port.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{Mutex, MutexGuard, PoisonError},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use ureq::{
    Agent,
    tls::{Certificate, RootCerts, TlsConfig},
};

use crate::{Folder, Identity, Process, ReservedAddress, identity};

/// How long the programs may take to start, on a machine that is very busy.
const START_TIMEOUT: Duration = Duration::from_mins(3);
/// etcd's socket in the plane's folder, where no other user can reach it. etcd wants a name with a port.
pub const ETCD_SOCKET: &str = "etcd:2379";
const PEER_SOCKET: &str = "etcd:2380";

/// Flags to add to those of each program, without their dashes. A later flag overrides an earlier one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// Those of etcd.
    pub etcd: Vec<String>,
    /// Those of the API server. Its working directory is the plane's folder.
    pub api_server: Vec<String>,
    /// Those of the controller manager.
    pub controller_manager: Vec<String>,
}

/// A control plane. Dropping it leaves nothing behind.
pub struct Plane {
    /// By program. They go before their folder does.
    processes: Mutex<HashMap<&'static str, Process>>,
    programs: PathBuf,
    options: Options,
    /// The kubeconfig of the user `admin`.
    pub kubeconfig: PathBuf,
    /// The kubeconfig of the user `fencepost`, who is an admin too.
    pub own_kubeconfig: PathBuf,
    /// The folder with its data and its logs.
    pub folder: Folder,
    /// That of the API server.
    address: ReservedAddress,
    agent: Agent,
    token: String,
}

impl Plane {
    /// Starts etcd and the API server from the folder `programs`, and waits until they answer.
    pub fn start(programs: &Path, options: Options) -> Result<Self> {
        let folder = Folder::new()?;
        let address = ReservedAddress::new()?;
        let Identity { ca, cert, key, public_key } = Identity::new()?;
        let token = identity::token()?;
        let own_token = identity::token()?;
        let tokens = format!("{token},admin,admin,system:masters\n{own_token},fencepost,fencepost,system:masters\n");
        let files = [
            ("ca.pem", &ca),
            ("cert.pem", &cert),
            ("key.pem", &key),
            ("public.pem", &public_key),
            ("tokens.csv", &tokens),
        ];
        for (name, content) in files {
            folder.write(name, content)?;
        }
        let server = format!("https://{address}");
        let write_kubeconfig =
            |name, token| folder.write(name, &identity::kubeconfig(&server, &ca, token, "default").to_string());
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(fencepost_certs::provider())
            .root_certs(RootCerts::new_with_certs(&[Certificate::from_pem(ca.as_bytes())?]));
        let plane = Self {
            processes: Mutex::default(),
            programs: programs.to_owned(),
            options,
            kubeconfig: write_kubeconfig("kubeconfig", &token)?,
            own_kubeconfig: write_kubeconfig("own-kubeconfig", &own_token)?,
            agent: Agent::config_builder().proxy(None).tls_config(tls.build()).build().new_agent(),
            folder,
            address,
            token,
        };
        plane.launch("etcd")?;
        // An API server that finds no etcd waits a second before it tries again.
        plane.wait_for("etcd", || plane.folder.join(ETCD_SOCKET).exists())?;
        plane.restart("kube-apiserver")?;
        Ok(plane)
    }

    fn flags(&self, program: &str) -> Vec<String> {
        let (own, added) = match program {
            "etcd" => (
                format!(
                    "data-dir=etcd unsafe-no-fsync listen-client-urls=unix://{ETCD_SOCKET} advertise-client-urls=unix://{ETCD_SOCKET} \
                     listen-peer-urls=unix://{PEER_SOCKET} initial-advertise-peer-urls=unix://{PEER_SOCKET} \
                     initial-cluster=default=unix://{PEER_SOCKET}"
                ),
                &self.options.etcd,
            ),
            // With etcd 3.4 a streaming list never ends. A client that is refused one makes a plain list.
            "kube-apiserver" => (
                format!(
                    "etcd-servers=unix://{ETCD_SOCKET} \
                     bind-address=127.0.0.1 advertise-address=127.0.0.1 secure-port={} endpoint-reconciler-type=none \
                     tls-cert-file=cert.pem tls-private-key-file=key.pem token-auth-file=tokens.csv authorization-mode=RBAC \
                     service-account-issuer=https://kubernetes.default.svc service-account-key-file=public.pem \
                     service-account-signing-key-file=key.pem service-cluster-ip-range=10.96.0.0/16 \
                     allow-privileged feature-gates=WatchList=false",
                    self.address.get().port()
                ),
                &self.options.api_server,
            ),
            _ => (
                "kubeconfig=kubeconfig leader-elect=false secure-port=0 use-service-account-credentials root-ca-file=ca.pem \
                 service-account-private-key-file=key.pem kube-api-qps=500 kube-api-burst=1000"
                    .to_owned(),
                &self.options.controller_manager,
            ),
        };
        own.split_whitespace().chain(added.iter().map(String::as_str)).map(|flag| format!("--{flag}")).collect()
    }

    fn processes(&self) -> MutexGuard<'_, HashMap<&'static str, Process>> {
        self.processes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts a program, after killing it if it runs.
    ///
    /// The garbage collector looks for new kinds only every 30 s, so start `kube-controller-manager` after the CRDs.
    pub fn launch(&self, program: &'static str) -> Result<()> {
        self.kill(program);
        let mut command = Command::new(self.programs.join(program));
        // Collecting garbage less often saves processor time, until the program has grown to the limit.
        command
            .args(self.flags(program))
            .current_dir(self.folder.join("."))
            .env("GOGC", "400")
            .env("GOMEMLIMIT", "1GiB");
        let process = Process::start(&mut command, &self.folder.join(&format!("{program}.log")))?;
        self.processes().insert(program, process);
        Ok(())
    }

    /// Kills a program without warning, if it runs.
    pub fn kill(&self, program: &str) {
        self.processes().remove(program);
        // A killed etcd leaves its sockets, and the next one could not bind them.
        if program == "etcd" {
            for socket in [ETCD_SOCKET, PEER_SOCKET] {
                fs::remove_file(self.folder.join(socket)).ok();
            }
        }
    }

    /// Starts a program afresh, and waits until the API server answers.
    pub fn restart(&self, program: &'static str) -> Result<()> {
        self.launch(program)?;
        self.wait_for_path("/readyz")?;
        self.wait_for_path("/api/v1/namespaces/default")
    }

    /// Waits until the API server has something at `path`.
    pub fn wait_for_path(&self, path: &str) -> Result<()> {
        let url = format!("https://{}{path}", self.address);
        let token = format!("Bearer {}", self.token);
        self.wait_for(&url, || self.agent.get(&url).header("Authorization", &token).call().is_ok())
    }

    fn wait_for(&self, what: &str, answers: impl Fn() -> bool) -> Result<()> {
        let started = Instant::now();
        while !answers() {
            self.check_running()?;
            ensure!(started.elapsed() < START_TIMEOUT, "{what} gave no answer within {} s", START_TIMEOUT.as_secs());
            sleep(Duration::from_millis(40));
        }
        Ok(())
    }

    /// Fails if one of its programs has ended.
    pub fn check_running(&self) -> Result<()> {
        self.processes().values_mut().try_for_each(Process::check_running)
    }

    /// The process ID of a program that runs.
    pub fn process_id(&self, program: &str) -> Option<u32> {
        self.processes().get(program).map(Process::id)
    }
}
