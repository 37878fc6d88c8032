//! A blocking client that speaks JSON, and shows each answer whole.

use std::{
    path::Path,
    sync::{Arc, LazyLock, Mutex},
};

use futures::{AsyncBufReadExt, StreamExt};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio_util::task::AbortOnDropHandle;

use super::{items, until};

/// The groups of the tests' writers. They may do anything, but queue at the API server as any service account does.
pub const WRITERS: [&str; 2] = ["testers", "system:serviceaccounts"];

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    RUNTIME.block_on(work)
}

/// Runs `work` in the background, until the handle is dropped.
pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(RUNTIME.spawn(work))
}

#[derive(Clone)]
pub struct Api {
    pub client: kube::Client,
    headers: Vec<(&'static str, String)>,
}

#[derive(Debug)]
#[must_use = "say what the answer should be"]
pub struct Reply {
    pub code: u16,
    pub body: Value,
    pub warnings: Vec<String>,
}

impl Reply {
    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.code)
    }

    /// Whether the answer holds the receipt for the claim that sent `token`.
    pub fn has_receipt(&self, token: &str) -> bool {
        let receipt = format!("fencepost-claim/{token}");
        items(&self.body["metadata"]["managedFields"]).iter().any(|entry| entry["manager"] == receipt)
    }

    pub fn message(&self) -> &str {
        self.body["message"].as_str().unwrap_or_default()
    }

    /// Whether the write was denied with a message that holds `text`. A 500 can name a guard too, but is no verdict.
    pub fn is_denied_with(&self, text: &str) -> bool {
        self.code < 500 && self.message().contains(text)
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(self.is_ok(), "answered {}: {}", self.code, self.body);
        self.body
    }

    /// Asserts the code and the reason of a refusal, and that its message holds `text`.
    #[track_caller]
    pub fn refused(&self, reason: &str, text: &str) {
        let code = match reason {
            "BadRequest" => 400,
            "Forbidden" => 403,
            "Conflict" | "AlreadyExists" => 409,
            "Invalid" => 422,
            _ => 500,
        };
        assert_eq!((self.code, self.body["reason"].as_str()), (code, Some(reason)), "{}", self.body);
        assert!(self.message().contains(text), "{:?} lacks {text:?}", self.message());
    }

    /// Asserts success with a warning that holds `text`.
    #[track_caller]
    pub fn warned(self, text: &str) -> Value {
        assert!(self.warnings.iter().any(|warning| warning.contains(text)), "no warning holds {text:?}: {self:?}");
        self.ok()
    }
}

impl Api {
    pub fn connect(kubeconfig: &Path) -> Self {
        let client = block_on(async {
            let mut config = kube::Config::from_custom_kubeconfig(
                Kubeconfig::read_from(kubeconfig).unwrap(),
                &KubeConfigOptions::default(),
            )
            .await
            .unwrap();
            config.default_retry = false;
            fencepost_cluster::client(config).unwrap()
        });
        Self { client, headers: Vec::new() }
    }

    /// The same connection, as a user who is in `groups`.
    pub fn as_member(&self, user: &str, groups: &[&str]) -> Self {
        let groups = groups.iter().map(|group| ("Impersonate-Group", (*group).to_owned()));
        Self { client: self.client.clone(), headers: groups.chain([("Impersonate-User", user.to_owned())]).collect() }
    }

    /// The same connection, as a user who may do anything.
    pub fn as_user(&self, user: &str) -> Self {
        self.as_member(user, &WRITERS)
    }

    /// The same user, with the token of a pod.
    pub fn in_pod(mut self, pod: &str) -> Self {
        self.headers.push(("Impersonate-Extra-authentication.kubernetes.io%2Fpod-name", pod.to_owned()));
        self
    }

    fn request(&self, method: &str, path: &str) -> http::request::Builder {
        self.headers.iter().fold(http::Request::builder().method(method).uri(path), |request, (name, value)| {
            request.header(*name, value)
        })
    }

    pub fn try_call(&self, method: &str, path: &str, content_type: &str, body: &Value) -> kube::Result<Reply> {
        let bytes = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = self.request(method, path).header("Content-Type", content_type).body(bytes.into()).unwrap();
        block_on(async {
            let (head, body) = self.client.send(request).await?.into_parts();
            let bytes = body.collect_bytes().await?;
            let warnings = head
                .headers
                .get_all("Warning")
                .iter()
                .map(|text| String::from_utf8_lossy(text.as_bytes()).replace("\\\"", "\""));
            let body = serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
            Ok(Reply { code: head.status.as_u16(), body, warnings: warnings.collect() })
        })
    }

    pub fn call(&self, method: &str, path: &str, content_type: &str, body: &Value) -> Reply {
        self.try_call(method, path, content_type, body).unwrap_or_else(|error| panic!("{method} {path}: {error}"))
    }

    pub fn reachable(&self, path: &str) -> bool {
        self.try_call("GET", path, "application/json", &Value::Null).is_ok_and(|reply| reply.is_ok())
    }

    #[track_caller]
    pub fn find(&self, path: &str) -> Option<Value> {
        Some(self.call("GET", path, "application/json", &Value::Null)).filter(|reply| reply.code != 404).map(Reply::ok)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call("GET", path, "application/json", &Value::Null).ok()
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        items(&self.get(path)["items"]).to_vec()
    }

    pub fn post(&self, path: &str, body: &Value) -> Reply {
        self.call("POST", path, "application/json", body)
    }

    pub fn put(&self, path: &str, body: &Value) -> Reply {
        self.call("PUT", path, "application/json", body)
    }

    pub fn merge(&self, path: &str, body: &Value) -> Reply {
        self.call("PATCH", path, "application/merge-patch+json", body)
    }

    /// Server-side apply.
    pub fn apply(&self, path: &str, manager: &str, body: &Value) -> Reply {
        let joiner = if path.contains('?') { '&' } else { '?' };
        self.call(
            "PATCH",
            &format!("{path}{joiner}fieldManager={manager}&force=true"),
            "application/apply-patch+yaml",
            body,
        )
    }

    pub fn delete(&self, path: &str) -> Reply {
        self.delete_with(path, "Background")
    }

    pub fn delete_with(&self, path: &str, propagation: &str) -> Reply {
        self.call("DELETE", path, "application/json", &json!({"propagationPolicy": propagation}))
    }

    /// Records every version that the objects of a collection have from now on.
    pub fn record(&self, collection: &str) -> History {
        let events = Arc::<Mutex<Vec<Value>>>::default();
        let sink = events.clone();
        History { events, _watch: self.watch(collection, move |event| sink.lock().unwrap().push(event)) }
    }

    /// Hands each event of a collection to `sink` as it arrives, from now on.
    pub fn watch(&self, collection: &str, mut sink: impl FnMut(Value) + Send + 'static) -> AbortOnDropHandle<()> {
        let from =
            self.get(&format!("{collection}?limit=1"))["metadata"]["resourceVersion"].as_str().unwrap().to_owned();
        let request =
            self.request("GET", &format!("{collection}?watch=1&resourceVersion={from}")).body(Vec::new()).unwrap();
        let client = self.client.clone();
        spawn(async move {
            let mut lines = std::pin::pin!(client.request_stream(request).await.unwrap().lines());
            while let Some(Ok(line)) = lines.next().await {
                sink(serde_json::from_str(&line).unwrap());
            }
        })
    }
}

pub struct History {
    events: Arc<Mutex<Vec<Value>>>,
    _watch: AbortOnDropHandle<()>,
}

impl History {
    /// Every version so far, once the watch has delivered an event of which `last` holds.
    pub fn up_to(&self, last: impl Fn(&Value) -> bool) -> Vec<Value> {
        until("the watch has caught up", || self.events.lock().unwrap().iter().any(&last));
        self.events.lock().unwrap().iter().map(|event| event["object"].clone()).collect()
    }

    pub fn up_to_version_of(&self, object: &Value) -> Vec<Value> {
        self.up_to(|event| event["object"]["metadata"]["resourceVersion"] == object["metadata"]["resourceVersion"])
    }

    pub fn up_to_deletion(&self) -> Vec<Value> {
        self.up_to(|event| event["type"] == "DELETED")
    }
}

impl Api {
    /// Waits until the API server has loaded the webhook configurations as they are now.
    ///
    /// It gives no sign of that. But it loads them in order, so a newer one that takes effect shows it. That one has a
    /// condition that errors, which refuses a write without any webhook being called.
    pub fn await_configurations(&self) {
        for phase in ["Mutating", "Validating"] {
            let name = format!("probe-{}", fastrand::u32(..));
            let url = format!("/apis/admissionregistration.k8s.io/v1/{}webhookconfigurations", phase.to_lowercase());
            let entry = json!({
                "name": "probe.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
                "clientConfig": {"service": {"namespace": "none", "name": "none"}},
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["podtemplates"], "operations": ["CREATE"]}],
                "objectSelector": {"matchLabels": {"probe": name}},
                "matchConditions": [{"name": "errors", "expression": "object.loaded == 1"}],
            });
            self.post(&url, &json!({"metadata": {"name": name}, "webhooks": [entry]})).ok();
            let probe = json!({"metadata": {"name": name, "labels": {"probe": name}}, "template": {"spec": {"containers": [{"name": "a", "image": "a"}]}}});
            until("the configuration is loaded", || {
                self.post("/api/v1/namespaces/default/podtemplates?dryRun=All", &probe).message().contains("loaded")
            });
            self.delete(&format!("{url}/{name}")).ok();
        }
    }
}
