//! A control plane for one test. Starting one takes seconds of processor time, so the tests pass them on.
//!
//! Between two tests, etcd gets back the keys that it had at first. The API server follows that as it follows any write,
//! and no finalizer or webhook can stand in the way.

use std::{
    collections::BTreeMap,
    env, fs,
    io::{self, BufRead, BufReader, Write},
    os::unix::net::UnixStream,
    path::Path,
    sync::Mutex,
};

use data_encoding::BASE64;
use serde_json::{Value, json};

use super::{Api, items, programs::FOLDER, until};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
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

/// An idle control plane still takes processor time and memory.
const MOST_IDLE: usize = 4;

static IDLE: Mutex<Vec<Pooled>> = Mutex::new(Vec::new());

struct Pooled {
    plane: fencepost_sandbox::Plane,
    /// The controller manager is started for each test that wants it, so `controllers` is false here.
    options: Options,
    /// What etcd held at first, in Base64.
    keys: BTreeMap<String, String>,
}

pub struct Plane {
    pooled: Option<Pooled>,
    /// How much of the audit log is from earlier tests.
    audited_before: usize,
}

impl Plane {
    /// `prepare` sets up a new one, from its kubeconfig.
    pub fn lease(wanted: Options, prepare: impl FnOnce(&Path)) -> Self {
        let options = Options { controllers: false, ..wanted };
        let idle = IDLE.lock().unwrap().extract_if(.., |idle| idle.options == options).next();
        let pooled = idle.inspect(Pooled::reset).unwrap_or_else(|| {
            let plane = fencepost_sandbox::Plane::start(&FOLDER, flags(options)).unwrap();
            prepare(&plane.kubeconfig);
            Pooled { keys: stored(&plane), plane, options }
        });
        let audited_before = fs::read(pooled.plane.folder.join("audit.log")).map_or(0, |log| log.len());
        if wanted.controllers {
            pooled.plane.launch("kube-controller-manager").unwrap();
        }
        Self { pooled: Some(pooled), audited_before }
    }

    fn get(&self) -> &fencepost_sandbox::Plane {
        &self.pooled.as_ref().unwrap().plane
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.get().kubeconfig
    }

    pub fn process_id(&self, program: &str) -> u32 {
        self.get().process_id(program).unwrap()
    }

    /// Kills a program without warning, starts it again, and waits until the API server answers.
    pub fn restart(&self, program: &'static str) {
        self.get().restart(program).unwrap();
    }

    pub fn call_etcd(&self, path: &str, request: &Value) -> impl BufRead + use<> {
        call_etcd(self.get(), path, request)
    }

    /// What the API server has audited in this test so far.
    pub fn audit(&self) -> Vec<Value> {
        let log = fs::read(self.get().folder.join("audit.log")).expect("start the cluster with Options::audit");
        log[self.audited_before..]
            .split(|byte| *byte == b'\n')
            .filter_map(|line| serde_json::from_slice(line).ok())
            .collect()
    }
}

impl Drop for Plane {
    fn drop(&mut self) {
        let pooled = self.pooled.take().unwrap();
        pooled.plane.kill("kube-controller-manager");
        // The chaos run and the benchmarks get a new one each.
        let is_plain = Options { audit: false, mutating_policies: false, ..pooled.options } == Options::default();
        if is_plain && !std::thread::panicking() && !env::args().any(|argument| argument.starts_with("bench")) {
            let mut idle = IDLE.lock().unwrap();
            idle.insert(0, pooled);
            idle.truncate(MOST_IDLE);
        }
    }
}

impl Pooled {
    fn reset(&self) {
        let api = Api::connect(&self.plane.kubeconfig);
        let now = stored(&self.plane);
        let added = now.keys().filter(|key| !self.keys.contains_key(*key));
        let deletes = added.map(|key| json!({"request_delete_range": {"key": key}}));
        let changed = self.keys.iter().filter(|(key, value)| now.get(*key) != Some(value));
        let puts = changed.map(|(key, value)| json!({"request_put": {"key": key, "value": value}}));
        // The watch cache takes one event for each revision, so each write is a transaction of its own.
        for write in deletes.chain(puts) {
            call_etcd(&self.plane, "kv/txn", &json!({"success": [write]}));
        }
        until("only the first kinds are served", || {
            let groups = api.get("/apis");
            let mut names = items(&groups["groups"]).iter().filter_map(|group| group["name"].as_str());
            names.all(|name| name == "example.com" || name.ends_with(".k8s.io") || !name.contains('.'))
                && items(&api.get("/apis/example.com/v1")["resources"]).len() == 3
        });
        api.await_configurations();
    }
}

/// Calls etcd's JSON gateway, at a path such as `kv/range`. With HTTP/1.0, the body of the answer comes as it is.
fn call_etcd(plane: &fencepost_sandbox::Plane, path: &str, request: &Value) -> impl BufRead + use<> {
    let mut socket = UnixStream::connect(plane.folder.join(fencepost_sandbox::ETCD_SOCKET)).unwrap();
    let body = request.to_string();
    let request = format!("POST /v3/{path} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    socket.write_all(request.as_bytes()).unwrap();
    let mut answer = BufReader::new(socket);
    let head: Vec<_> = (&mut answer).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    assert!(head[0].ends_with("200 OK"), "{head:?}");
    answer
}

/// All that etcd holds, but for what the API server keeps about itself.
fn stored(plane: &fencepost_sandbox::Plane) -> BTreeMap<String, String> {
    const OWN: [&str; 9] = [
        "leases/kube-system/",
        "masterleases/",
        "flowschemas/",
        "prioritylevelconfigurations/",
        "configmaps/kube-system/",
        "ranges/",
        "servicecidrs/",
        "priorityclasses/system-",
        "ipaddresses/10.96.0.1",
    ];
    let [key, range_end] = ["/registry/", "/registry0"].map(|key| BASE64.encode(key.as_bytes()));
    let answer = call_etcd(plane, "kv/range", &json!({"key": key, "range_end": range_end}));
    let answer: Value = serde_json::from_str(&io::read_to_string(answer).unwrap()).unwrap();
    let pairs =
        items(&answer["kvs"]).iter().map(|pair| ["key", "value"].map(|field| pair[field].as_str().unwrap().to_owned()));
    let is_own = |key: &str| {
        let key = String::from_utf8(BASE64.decode(key.as_bytes()).unwrap()).unwrap();
        OWN.iter().any(|own| key["/registry/".len()..].starts_with(own)) && !key.contains("fencepost")
    };
    pairs.filter(|[key, _]| !is_own(key)).map(Into::into).collect()
}

fn flags(options: Options) -> fencepost_sandbox::Options {
    let chosen = |flags: &[(bool, &str)]| -> Vec<_> {
        flags.iter().filter(|(wanted, _)| *wanted).flat_map(|(_, flags)| flags.split(' ')).map(str::to_owned).collect()
    };
    let gates = env::var("FENCEPOST_TEST_FEATURE_GATES").unwrap_or_default();
    let gates = (!gates.is_empty(), &*format!("feature-gates={gates}"));
    let mut api_server = chosen(&[
        (options.audit, "audit-log-path=audit.log audit-log-maxsize=0"),
        (options.history, "etcd-compaction-interval=0 storage-media-type=application/json"),
        (options.streaming_lists, "watch-cache=false feature-gates=WatchList=true"),
        (options.mutating_policies, "feature-gates=MutatingAdmissionPolicy=true"),
        (
            options.mutating_policies,
            "runtime-config=admissionregistration.k8s.io/v1alpha1,admissionregistration.k8s.io/v1beta1",
        ),
        gates,
    ]);
    api_server.extend(
        options.audit.then(|| format!("audit-policy-file={}", super::repository("tests/audit-policy.yaml").display())),
    );
    fencepost_sandbox::Options {
        // The tests store the largest objects that the API server accepts. But etcd also splits a watch's answers at about
        // this size, and its JSON gateway takes none above 4 MiB.
        etcd: chosen(&[(!options.history, "max-request-bytes=4194304"), (options.durable, "unsafe-no-fsync=false")]),
        api_server,
        controller_manager: chosen(&[gates]),
    }
}
