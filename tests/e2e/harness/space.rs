//! A test's own namespace, and the guards and objects in it.

use std::sync::Mutex;

use serde_json::{Value, json};

use super::{Api, Cluster, Reply, documents, eventually, merged, yaml};

pub struct Space<'a> {
    pub cluster: &'a Cluster,
    pub api: Api,
    pub name: String,
    /// The cluster-scoped objects to delete afterwards.
    litter: Mutex<Vec<String>>,
    /// The one of them that goes with the control plane instead.
    kept: Option<String>,
}

impl<'a> Space<'a> {
    /// A new namespace in the shared cluster.
    pub fn new(name: &str) -> Self {
        Self::on(Cluster::shared(), name)
    }

    /// A namespace that the cluster already has.
    pub fn existing(cluster: &'a Cluster, name: &str) -> Self {
        Self { cluster, api: cluster.api.clone(), name: name.to_owned(), litter: Mutex::default(), kept: None }
    }

    pub(super) fn on(cluster: &'a Cluster, name: &str) -> Self {
        let name = format!("{name:.50}-{:06x}", fastrand::u32(..1 << 24));
        let mut space = Self::existing(cluster, &name);
        let namespace = space.create_global("/api/v1/namespaces", &json!({"metadata": {"name": space.name}}));
        // Emptying it would take more calls than most tests make.
        space.kept = cluster.is_throwaway().then_some(namespace.url);
        space
    }

    /// Creates a cluster-scoped object that goes with the test.
    pub fn create_global(&self, collection: &str, object: &Value) -> Object {
        let url = format!("{collection}/{}", object["metadata"]["name"].as_str().unwrap());
        self.api.post(&format!("{collection}?fieldValidation=Strict"), object).ok();
        self.litter.lock().unwrap().push(url.clone());
        Object { api: self.api.clone(), status_url: format!("{url}/status"), url }
    }

    /// The URL of a collection in this namespace.
    pub fn url(&self, resource: &str) -> String {
        let prefix = match resource {
            "widgets" | "gadgets" => "apis/example.com/v1",
            "jobs" | "cronjobs" => "apis/batch/v1",
            "deployments" | "replicasets" | "statefulsets" => "apis/apps/v1",
            "jobrecords" => "apis/fencepost.dev/v1alpha1",
            "leases" => "apis/coordination.k8s.io/v1",
            "poddisruptionbudgets" => "apis/policy/v1",
            "roles" | "rolebindings" => "apis/rbac.authorization.k8s.io/v1",
            _ => "api/v1",
        };
        format!("/{prefix}/namespaces/{}/{resource}", self.name)
    }

    pub fn object(&self, resource: &str, name: &str) -> Object {
        let url = format!("{}/{name}", self.url(resource));
        Object {
            api: self.api.clone(),
            status_url: if resource == "gadgets" { url.clone() } else { format!("{url}/status") },
            url,
        }
    }

    #[track_caller]
    pub fn create(&self, resource: &str, name: &str, body: &Value) -> Object {
        let mut object = merged(json!({"metadata": {"name": name}}), body);
        if let "widgets" | "gadgets" = resource {
            object = merged(
                object,
                &json!({"apiVersion": "example.com/v1", "kind": if resource == "widgets" { "Widget" } else { "Gadget" }}),
            );
        }
        self.api.post(&self.url(resource), &object).ok();
        self.object(resource, name)
    }

    /// A Widget with this status.
    pub fn widget(&self, name: &str, status: &str) -> Object {
        let widget = self.create("widgets", name, &json!({"spec": {}}));
        widget.write(&json!({"status": yaml(status)})).ok();
        widget
    }

    /// A PersistentVolumeClaim with these labels. It has no storage class, so it stays pending.
    pub fn volume_claim(&self, name: &str, labels: &str) -> Object {
        let spec = yaml("{accessModes: [ReadWriteOnce], storageClassName: '', resources: {requests: {storage: 1Gi}}}");
        self.create("persistentvolumeclaims", name, &json!({"metadata": {"labels": yaml(labels)}, "spec": spec}))
    }

    /// Creates or replaces a ConfigMap.
    pub fn config(&self, name: &str, data: &str) {
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": yaml(data)});
        self.api.apply(&self.object("configmaps", name).url, "test", &map).ok();
    }

    /// Creates a guard for this namespace alone, and does not wait for it.
    pub fn submit(&self, kind: &str, spec: &Value) -> Object {
        let name = format!("{}-{}", self.name, self.litter.lock().unwrap().len());
        self.create_global(
            &format!("/apis/fencepost.dev/v1alpha1/{}s", kind.to_lowercase()),
            &self.draft(kind, &name, spec),
        )
    }

    /// A guard for this namespace alone. By default it enforces, a StatusGuard targets Widgets, and a ChildGuard judges
    /// the ConfigMaps of Widgets that the user `operator` writes.
    pub fn draft(&self, kind: &str, name: &str, spec: &Value) -> Value {
        let mut defaults = json!({"mode": "Enforce", "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.name}}});
        if kind == "StatusGuard" && spec["target"].is_null() {
            defaults["target"] = json!({"group": "example.com", "resource": "widgets"});
        }
        if kind == "ChildGuard" {
            defaults["target"] = json!({"resource": "configmaps"});
            defaults["owner"] = json!({"group": "example.com", "resource": "widgets"});
            defaults["writers"] = json!({"users": ["operator"]});
        }
        json!({"apiVersion": "fencepost.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": merged(defaults, spec)})
    }

    /// Waits until the guards, as they now are, are in force.
    #[track_caller]
    pub fn in_force<'g>(&self, guards: impl IntoIterator<Item = &'g Object>) {
        for guard in guards {
            // A busy API server may take too long to compile new entries. The controller then tries again.
            let is_final = |ready: &Value| ready["reason"] != "WriteFailed";
            let ready =
                eventually("the entries are written", || Some(self.cluster.readiness(&guard.url)).filter(is_final));
            assert_eq!(ready["status"], "True", "{}: {ready}", guard.url);
        }
        self.cluster.await_configurations();
    }

    #[track_caller]
    pub fn guard(&self, kind: &str, spec: &Value) -> Object {
        let guard = self.submit(kind, spec);
        self.in_force([&guard]);
        guard
    }

    #[track_caller]
    pub fn status_guard(&self, spec: &str) -> Object {
        self.guard("StatusGuard", &yaml(spec))
    }

    #[track_caller]
    pub fn child_guard(&self, spec: &str) -> Object {
        self.guard("ChildGuard", &yaml(spec))
    }

    #[track_caller]
    pub fn job_guard(&self, spec: &str) -> Object {
        self.guard("JobGuard", &yaml(spec))
    }

    /// Puts the guards of a file in manifests/examples in force, for this namespace. Nodes are told apart by a label.
    pub fn example(&self, name: &str) {
        let submit = |guard: &Value| {
            let mut spec = guard["spec"].clone();
            if spec["target"]["resource"] == "nodes" {
                spec["objectSelector"] = json!({"matchLabels": {"test": self.name}});
            }
            self.submit(guard["kind"].as_str().unwrap(), &spec)
        };
        self.in_force(&documents(&format!("manifests/examples/{name}.yaml")).iter().map(submit).collect::<Vec<_>>());
    }

    /// Waits for an Event of this type from Fencepost about the object `name`, whose message holds all of `texts`.
    #[track_caller]
    pub fn await_event(&self, name: &str, kind: &str, texts: &[&str]) {
        let url =
            format!("{}?fieldSelector=source=fencepost,type={kind},involvedObject.name={name}", self.url("events"));
        super::until(&format!("{name} has a {kind} Event with {texts:?}"), || {
            self.api
                .list(&url)
                .iter()
                .any(|event| texts.iter().all(|text| event["message"].as_str().unwrap().contains(text)))
        });
    }

    /// The messages of the Events that Fencepost has published about the object `name`.
    pub fn events(&self, name: &str) -> Vec<String> {
        let events =
            self.api.list(&format!("{}?fieldSelector=source=fencepost,involvedObject.name={name}", self.url("events")));
        events
            .iter()
            .map(|event| format!("{}: {}", event["reason"].as_str().unwrap(), event["message"].as_str().unwrap()))
            .collect()
    }
}

impl Drop for Space<'_> {
    fn drop(&mut self) {
        let litter = self.litter.get_mut().unwrap_or_else(std::sync::PoisonError::into_inner);
        for url in litter.iter().rev().filter(|url| self.kept.as_ref() != Some(url)) {
            self.api.try_call("DELETE", url, "application/json", &Value::Null).ok();
        }
    }
}

#[derive(Clone)]
pub struct Object {
    pub api: Api,
    pub url: String,
    /// Where its status is written.
    pub status_url: String,
}

impl Object {
    pub fn name(&self) -> &str {
        self.url.rsplit('/').next().unwrap()
    }

    /// The same object, reached by another user.
    pub fn by(&self, api: &Api) -> Self {
        Self { api: api.clone(), ..self.clone() }
    }

    #[track_caller]
    pub fn get(&self) -> Value {
        self.api.get(&self.url)
    }

    /// Waits until the API server's own cache has the latest version. It has a patch reviewed against that cache first,
    /// and once more if that was behind.
    pub fn await_cache(&self) {
        let version = self.get()["metadata"]["resourceVersion"].take();
        self.api.get(&format!("{}?resourceVersion={}", self.url, version.as_str().unwrap()));
    }

    /// The ownerReference by which a child names this object as its controller.
    pub fn reference(&self) -> Value {
        let it = self.get();
        json!({"apiVersion": it["apiVersion"], "kind": it["kind"], "name": self.name(), "uid": it["metadata"]["uid"], "controller": true, "blockOwnerDeletion": true})
    }

    pub fn delete(&self) -> Reply {
        self.api.delete(&self.url)
    }

    /// Whether the object exists and is not being deleted.
    pub fn is_live(&self) -> bool {
        self.api.find(&self.url).is_some_and(|it| it["metadata"]["deletionTimestamp"].is_null())
    }

    pub fn status(&self) -> Value {
        self.get()["status"].take()
    }

    /// Sends a merge patch: to where status is written if it has a status, and otherwise to the main resource.
    pub fn write(&self, patch: &Value) -> Reply {
        self.api.merge(if patch.get("status").is_some() { &self.status_url } else { &self.url }, patch)
    }

    pub fn patch(&self, patch: &str) -> Reply {
        self.write(&yaml(patch))
    }

    /// Asserts that `write` is refused for `reason` with `text` in the message, and that nothing is stored.
    #[track_caller]
    pub fn refuses(&self, reason: &str, text: &str, write: impl FnOnce(&Self) -> Reply) {
        let before = self.get();
        write(self).refused(reason, text);
        assert_eq!(self.get(), before);
    }

    /// Waits until the object exists and `holds` of it.
    #[track_caller]
    pub fn when(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        /// Shows what was last seen if the wait fails.
        struct Seen(Option<Value>);
        impl Drop for Seen {
            fn drop(&mut self) {
                if let Some(object) = self.0.as_ref().filter(|_| std::thread::panicking()) {
                    eprintln!("last seen: {}", merged(object.clone(), &json!({"metadata": {"managedFields": null}})));
                }
            }
        }
        let mut seen = Seen(None);
        eventually(&format!("{} {what}", self.url), || {
            seen.0 = self.api.find(&self.url);
            seen.0.clone().filter(&holds)
        })
    }

    #[track_caller]
    pub fn gone(&self) {
        super::until(&format!("{} is gone", self.url), || self.api.find(&self.url).is_none());
    }
}
