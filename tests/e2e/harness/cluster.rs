//! A cluster to test on, and Fencepost's processes on it.

use std::{
    env, fs,
    path::PathBuf,
    process::Command,
    sync::{
        LazyLock, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

use fencepost_protocol::{key::SigningKey, registration::UrlPath};
use fencepost_sandbox::{Folder, ReservedAddress};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{Api, Options, Process, Space, WRITERS, condition, eventually, items, merged, plane::Plane, until, yaml};

pub const CONFIGURATIONS: &str = "/apis/admissionregistration.k8s.io/v1";

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

static SHARED: LazyLock<(Cluster, Option<Fencepost>)> = LazyLock::new(|| {
    // Never KUBECONFIG or ~/.kube/config: the tests must not reach a cluster by accident.
    let cluster = match env::var_os("FENCEPOST_TEST_KUBECONFIG") {
        Some(kubeconfig) => Cluster::existing(kubeconfig.into()),
        None => Cluster::start(Options { controllers: true, ..Options::default() }),
    };
    let installed =
        cluster.api.find("/apis/apps/v1/namespaces/fencepost-system/deployments/fencepost-webhook").is_some();
    if installed {
        cluster.await_webhook();
    }
    let fencepost = (!installed).then(|| cluster.run_local());
    (cluster, fencepost)
});

pub struct Cluster {
    /// The tests' user. It is not the kubeconfig's, because that one counts as the controller.
    pub api: Api,
    pub admin: Api,
    pub kubeconfig: PathBuf,
    plane: Option<Plane>,
    folder: Folder,
    addresses: Mutex<Vec<ReservedAddress>>,
    has_short_timings: bool,
}

impl Cluster {
    /// The one cluster, with Fencepost, of all tests that need nothing special. Each keeps to a namespace of its own.
    pub fn shared() -> &'static Self {
        &SHARED.0
    }

    /// A control plane for one test, without Fencepost.
    pub fn start(options: Options) -> Self {
        let plane = Plane::lease(options, |kubeconfig| drop(Self::existing(kubeconfig.into())));
        Self::connect(plane.kubeconfig().into(), Some(plane))
    }

    /// Makes Fencepost's processes use short intervals, for a test that would otherwise sit out the real ones.
    pub fn with_short_timings(self) -> Self {
        Self { has_short_timings: true, ..self }
    }

    /// A control plane that serves MutatingAdmissionPolicies. Before Kubernetes 1.32 there is none, and no such test.
    pub fn with_policies() -> Option<Self> {
        if !super::programs::is_at_least(32) {
            eprintln!("This test is left out, because it needs Kubernetes 1.32.");
            return None;
        }
        Some(Self::start(Options { mutating_policies: true, ..Options::default() }))
    }

    fn connect(kubeconfig: PathBuf, plane: Option<Plane>) -> Self {
        let admin = Api::connect(&kubeconfig);
        let api = admin.as_user("tester");
        let folder = Folder::new().unwrap();
        Self { api, admin, kubeconfig, plane, folder, addresses: Mutex::default(), has_short_timings: false }
    }

    /// Gives a cluster the tests' user and kinds.
    pub fn existing(kubeconfig: PathBuf) -> Self {
        let cluster = Self::connect(kubeconfig, None);
        let bindings = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";
        let binding = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "testers"},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}, "subjects": [{"kind": "Group", "name": "testers"}],
        });
        cluster.admin.apply(&format!("{bindings}/testers"), "test", &binding).ok();
        until("the testers have their rights", || cluster.api.reachable(bindings));
        cluster.define("Widget", "example.com", &json!([{"subresources": {"status": {}}}]));
        cluster.define("Gadget", "example.com", &json!([{}]));
        cluster
    }

    /// Installs a CRD. Each of `versions` is a patch to a version `v1` that takes any fields.
    pub fn define(&self, kind: &str, group: &str, versions: &Value) {
        self.define_as(kind, &(kind.to_lowercase() + "s"), group, versions);
    }

    pub fn define_as(&self, kind: &str, plural: &str, group: &str, versions: &Value) {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let version = |(index, patch)| {
            merged(json!({"name": "v1", "served": true, "storage": index == 0, "schema": schema}), patch)
        };
        let versions: Vec<_> = items(versions).iter().enumerate().map(version).collect();
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"}},
            "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions},
        });
        self.api.apply(&format!("{CRDS}/{plural}.{group}"), "test", &crd).ok();
        let url = format!("/apis/{group}/{}/{plural}", versions[0]["name"].as_str().unwrap());
        until("the CRD is served", || self.api.reachable(&url));
    }

    pub fn space(&self, name: &str) -> Space<'_> {
        Space::on(self, name)
    }

    /// A path for a file that goes with the cluster.
    pub fn scratch(&self, name: &str) -> PathBuf {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        self.folder.join(&format!("{}-{name}", COUNT.fetch_add(1, Ordering::Relaxed)))
    }

    /// A loopback address that stays reserved as long as the cluster lives.
    pub fn reserve_address(&self) -> String {
        self.addresses.lock().unwrap().push_mut(ReservedAddress::new().unwrap()).to_string()
    }

    /// Writes a kubeconfig that impersonates a user.
    pub fn kubeconfig_as(&self, user: &str, groups: &[&str]) -> PathBuf {
        let mut config = yaml(&fs::read_to_string(&self.kubeconfig).unwrap());
        let file = self.scratch("kubeconfig");
        let credentials = &mut config["users"][0]["user"];
        (credentials["as"], credentials["as-groups"]) = (json!(user), json!(groups));
        fs::write(&file, config.to_string()).unwrap();
        file
    }

    /// Writes a kubeconfig for the tests' user. The cluster's own user may count as the controller.
    pub fn tester_kubeconfig(&self) -> PathBuf {
        self.kubeconfig_as("tester", &WRITERS)
    }

    /// Whether the tests have started its control plane.
    pub fn is_throwaway(&self) -> bool {
        self.plane.is_some()
    }

    pub fn plane(&self) -> &Plane {
        self.plane.as_ref().expect("this test needs a control plane of its own")
    }

    /// The `fencepost` command, aimed at this cluster.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let program = env::var_os("FENCEPOST_TEST_PROGRAM").unwrap_or_else(|| env!("CARGO_BIN_EXE_fencepost").into());
        let mut command = Command::new(program);
        command.args(arguments).env("KUBECONFIG", &self.kubeconfig);
        command.envs(self.has_short_timings.then_some(("FENCEPOST_TEST_SHORT_TIMINGS", "1")));
        command
    }

    /// Starts a Fencepost process, and does not wait for it.
    pub fn spawn(&self, arguments: &[&str]) -> Fencepost {
        let health = ReservedAddress::new().unwrap();
        let mut command = self.command(arguments);
        Fencepost {
            process: Process::start(
                command.args(["--health-listen", &health.to_string()]),
                &self.scratch("fencepost.log"),
            ),
            health,
        }
    }

    pub fn run_local(&self) -> Fencepost {
        let fencepost = self.spawn(&["run", "--local"]).ready();
        self.await_configurations();
        fencepost
    }

    /// Sets up what an install would, and returns the arguments for `fencepost webhook` and `fencepost controller`.
    pub fn install_by_url(&self) -> [Vec<String>; 2] {
        drop(self.run_local());
        let address = self.reserve_address();
        let url = format!("--url=https://{address}");
        let webhook = ["webhook", &url, "--listen", &address, "--controller-user=admin", "--shutdown-delay=3s"];
        [webhook.map(String::from).into(), ["controller", &url].map(String::from).into()]
    }

    /// Waits until the API server reaches the webhook.
    pub fn await_webhook(&self) {
        let guard = json!({"apiVersion": "fencepost.dev/v1alpha1", "kind": "JobGuard", "metadata": {"name": "probe"}, "spec": {"mode": "Warn", "owner": {"kind": "pod"}}});
        until("the webhook answers", || {
            self.api
                .post("/apis/fencepost.dev/v1alpha1/jobguards?dryRun=All", &guard)
                .message()
                .contains("spec.owner.kind")
        });
    }

    pub fn spawn_all(&self, arguments: &[String]) -> Fencepost {
        self.spawn(&arguments.iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// The entries of the mutating or the validating configuration.
    pub fn entries(&self, phase: &str) -> Vec<Value> {
        items(&self.api.get(&format!("{CONFIGURATIONS}/{phase}webhookconfigurations/fencepost"))["webhooks"]).to_vec()
    }

    /// Gives an entry with another route, and with the secret that the controller would make for that.
    pub fn rerouted(&self, mut entry: Value, route: impl FnOnce(&str) -> String) -> Value {
        let secret = self.api.get("/api/v1/namespaces/fencepost-system/secrets/fencepost-key");
        let key = SigningKey::from_secret(&serde_json::from_value(secret).unwrap()).unwrap();
        let url: http::Uri = entry["clientConfig"]["url"].as_str().unwrap().parse().unwrap();
        let path = UrlPath::parse(url.path());
        let path = path.period.sign(&key, &route(path.route));
        entry["clientConfig"]["url"] = format!("https://{}{path}", url.authority().unwrap()).into();
        entry
    }

    /// Waits until a replica has reported since `time`, and the controller has replaced the URLs because of that.
    pub fn await_new_urls(&self, time: Timestamp) {
        let lease = "/apis/coordination.k8s.io/v1/namespaces/fencepost-system/leases/fencepost-recovery";
        let reported = eventually("a replica has reported", || {
            self.api.find(lease)?["spec"]["renewTime"].as_str()?.parse().ok().filter(|renewed| *renewed > time)
        });
        let is_new = |phase| {
            let period = UrlPath::of_client(&self.entries(phase)[0]["clientConfig"]).unwrap().period;
            period.end(Some(reported)) == period.end(None)
        };
        until("the URLs are replaced", || is_new("mutating") && is_new("validating"));
        self.await_configurations();
    }

    /// Waits for the controller's verdict on the current generation of a guard, and returns its Ready condition.
    pub fn readiness(&self, guard_url: &str) -> Value {
        eventually("the guard has been checked", || {
            let guard = self.api.get(guard_url);
            (guard["status"]["observedGeneration"] == guard["metadata"]["generation"])
                .then(|| condition(&guard, "Ready").clone())
        })
    }

    pub fn await_configurations(&self) {
        self.api.await_configurations();
    }
}

/// One `fencepost` process. Dropping it kills it.
pub struct Fencepost {
    pub process: Process,
    pub health: ReservedAddress,
}

impl Fencepost {
    pub fn ready(mut self) -> Self {
        until("Fencepost is ready", || {
            self.process.assert_running();
            self.probe("/readyz").is_some()
        });
        self
    }

    /// The body of a successful answer from the health port.
    pub fn probe(&self, path: &str) -> Option<String> {
        ureq::get(format!("http://{}{path}", self.health)).call().ok()?.into_body().read_to_string().ok()
    }

    /// The sum of the series whose line starts with `name` and holds `label`.
    pub fn metric(&self, name: &str, label: &str) -> u64 {
        let metrics = self.probe("/metrics").unwrap();
        let series = metrics.lines().filter(|line| line.starts_with(name) && line.contains(label));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }

    /// Its log so far. Every line must be JSON.
    pub fn logs(&self) -> Vec<Value> {
        let log = self.process.log();
        let whole = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"))).collect()
    }
}

impl Drop for Fencepost {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.process.log();
            eprintln!(
                "The end of Fencepost's log:\n{}",
                &log[log.ceil_char_boundary(log.len().saturating_sub(4000))..]
            );
        }
    }
}
