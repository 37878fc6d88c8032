//! Applies what the operator needs, and takes it out again.

use std::{fs, time::Duration};

use anyhow::{Context, Result, bail};
use data_encoding::BASE64;
use fencepost_cluster::{Cluster, Doing};
use fencepost_protocol::json;
use fencepost_sandbox::{Folder, Identity};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, DynamicObject, PostParams, Preconditions},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    inputs::{self, Given},
    janitor::FIELD_MANAGER,
};

/// Where controller-runtime looks for its certificate, below `$TMPDIR`.
const CERTIFICATES: &str = "k8s-webhook-server/serving-certs";
/// How long a new CRD may take to be served, or a guard to be Ready.
const PATIENCE: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(40);

/// What has been created, the newest last.
pub(crate) struct Installed {
    cluster: Cluster,
    namespace: String,
    created: Vec<(Api<DynamicObject>, DynamicObject)>,
    /// The operator's `$TMPDIR`, if it has webhooks.
    pub(crate) temporary: Option<Folder>,
}

impl Installed {
    pub(crate) fn new(cluster: &Cluster, namespace: &str) -> Self {
        Self { cluster: cluster.clone(), namespace: namespace.to_owned(), created: Vec::new(), temporary: None }
    }

    /// Applies the objects of `--apply`. The webhooks come last, since the operator is not there yet to answer them.
    pub(crate) async fn apply(&mut self, mut objects: Vec<Given>, webhook_port: u16) -> Result<()> {
        objects.sort_by_key(|given| match given.object["kind"].as_str().unwrap_or_default() {
            "Namespace" | "CustomResourceDefinition" => 0,
            "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => 2,
            _ => 1,
        });
        let identity = Identity::new()?;
        for mut given in objects {
            if redirect_webhooks(&mut given.object, webhook_port, &identity.ca) && self.temporary.is_none() {
                let folder = self.temporary.insert(Folder::new()?);
                fs::create_dir_all(folder.join(CERTIFICATES))?;
                for (name, pem) in [("tls.crt", &identity.cert), ("tls.key", &identity.key), ("ca.crt", &identity.ca)] {
                    folder.write(&format!("{CERTIFICATES}/{name}"), pem)?;
                }
            }
            self.create(given).await?;
        }
        let is_crd =
            |object: &DynamicObject| object.types.as_ref().is_some_and(|it| it.kind == "CustomResourceDefinition");
        for (api, crd) in self.created.iter().filter(|(_, object)| is_crd(object)) {
            wait_for(api, crd, "Established").await?;
        }
        Ok(())
    }

    /// Creates an object, unless the cluster has it. Returns whether it was new.
    async fn create(&mut self, mut given: Given) -> Result<bool> {
        let resolved = self.resolve(&mut given).await?;
        let namespace = given.object["metadata"]["namespace"].as_str().unwrap_or_default();
        self.create_namespace(namespace).await?;
        let api = inputs::api(&self.cluster, &resolved, namespace);
        let object: DynamicObject =
            serde_json::from_value(given.object.clone()).with_context(|| given.place.clone())?;
        let what = format!("{} {}", resolved.resource.kind, object.name_any());
        match api.create(&PostParams::default(), &object).await.doing(format_args!("create {what}")) {
            Err(error) if error.has_code(409) => {
                eprintln!("{}: {what} exists already, and stays as it is.", given.place);
            }
            created => {
                self.created.push((api, created.with_context(|| given.place.clone())?));
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Finds the resource of an object. If its CRD has just been created, discovery may need a moment.
    pub(crate) async fn resolve(&self, given: &mut Given) -> Result<fencepost_cluster::Resolved> {
        let is_its_crd = |crd: &DynamicObject| crd.data["spec"]["names"]["kind"] == given.object["kind"];
        let patience =
            if self.created.iter().any(|(_, object)| is_its_crd(object)) { PATIENCE / 5 } else { Duration::ZERO };
        let deadline = Instant::now() + patience;
        loop {
            match given.resolve(&self.cluster, &self.namespace).await {
                Err(_) if Instant::now() < deadline => sleep(POLL).await,
                resolved => return resolved,
            }
        }
    }

    pub(crate) async fn create_namespace(&mut self, name: &str) -> Result<()> {
        let resource = kube::api::ApiResource::erase::<k8s_openapi::api::core::v1::Namespace>(&());
        let api = Api::all_with(self.cluster.client.clone(), &resource);
        if !name.is_empty() && api.get_opt(name).await.doing(format_args!("read namespace {name}"))?.is_none() {
            let created = api.create(&PostParams::default(), &DynamicObject::new(name, &resource)).await;
            self.created.push((api, created.doing(format_args!("create namespace {name}"))?));
        }
        Ok(())
    }

    /// Puts a guard in force under Enforce, with `operator` among its writers.
    pub(crate) async fn enforce(&mut self, mut guard: Given, operator: &str) -> Result<()> {
        let is_of_children = guard.object["kind"] == "ChildGuard";
        let spec = &mut guard.object["spec"];
        json::put(spec, &["mode"], Some("Enforce".into()));
        json::put(spec, &["enforceIn"], None);
        if is_of_children {
            json::put(spec, &["writers", "users"], Some(json!([operator])));
        }
        let place = guard.place.clone();
        if !self.create(guard).await.context("--enforce needs --sandbox, or a cluster with Fencepost")? {
            bail!("{place}: --enforce would have to change this guard of the cluster: give yours another name");
        }
        let Some((api, created)) = self.created.last() else { return Ok(()) };
        wait_for(api, created, "Ready").await.context(place)?;
        // The API server gives no sign once it has loaded the guard's entries.
        sleep(Duration::from_millis(300)).await;
        Ok(())
    }

    /// Deletes all that has been created.
    pub(crate) async fn remove(&mut self) {
        while let Some((api, object)) = self.created.pop() {
            let same =
                DeleteParams::background().preconditions(Preconditions { uid: object.uid(), resource_version: None });
            if let Err(error) =
                api.delete(&object.name_any(), &same).await.doing(format_args!("delete {}", object.name_any()))
            {
                eprintln!("{error}");
            }
        }
    }
}

async fn wait_for(api: &Api<DynamicObject>, object: &DynamicObject, condition: &str) -> Result<()> {
    let name = object.name_any();
    let deadline = Instant::now() + PATIENCE;
    loop {
        let stored = api.get(&name).await.doing(format_args!("read {name}"))?;
        let found = json::items(&stored.data["status"]["conditions"]).iter().find(|it| it["type"] == condition);
        match found {
            Some(found) if found["status"] == "True" => return Ok(()),
            _ if Instant::now() < deadline => sleep(POLL).await,
            _ => bail!(
                "{name} is not {condition}: {}",
                found.map_or("it has no such condition".into(), |it| json::text(&it["message"]))
            ),
        }
    }
}

/// Points the webhooks of a configuration or a CRD at loopback. Returns whether it has any.
fn redirect_webhooks(object: &mut Value, port: u16, ca: &str) -> bool {
    let redirect = |client: &mut Value| {
        let url: Option<axum::http::Uri> = client["url"].as_str().and_then(|url| url.parse().ok());
        let path = url.as_ref().map(axum::http::Uri::path).or(client["service"]["path"].as_str()).unwrap_or("/");
        *client = json!({"url": format!("https://127.0.0.1:{port}{path}"), "caBundle": BASE64.encode(ca.as_bytes())});
    };
    if let Some(client) = object.pointer_mut("/spec/conversion/webhook/clientConfig") {
        redirect(client);
        return true;
    }
    let Some(webhooks) = object.get_mut("webhooks").and_then(Value::as_array_mut) else { return false };
    // Between two trials the operator is down, and its objects must still be deleted.
    let is_reset = format!(
        "request.operation == 'DELETE' ? has(request.options.gracePeriodSeconds) && request.options.gracePeriodSeconds == 0 : \
         has(request.options.fieldManager) && request.options.fieldManager == '{FIELD_MANAGER}'"
    );
    for webhook in webhooks.iter_mut().filter(|webhook| webhook.is_object()) {
        redirect(&mut webhook["clientConfig"]);
        let not_reset = json!({"name": FIELD_MANAGER, "expression": format!("!({is_reset})")});
        webhook["matchConditions"] = [json::items(&webhook["matchConditions"]), &[not_reset]].concat().into();
    }
    true
}
