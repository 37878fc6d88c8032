//! An operator that gives each Widget one ConfigMap with a random name, which it records in `status.volume`.
//!
//! It creates the ConfigMap first, so after a crash it makes a second. With `CORRECTED=true` it records the name first.

use std::{env, sync::Arc, time::Duration};

use anyhow::Result;
use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta, Patch, PatchParams, PostParams},
    runtime::{Controller, controller::Action, watcher},
};
use serde_json::json;

fn widgets() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("example.com", "v1", "Widget"))
}

async fn create(client: &Client, widget: &DynamicObject, name: &str) -> kube::Result<()> {
    let owner_references = Some(Vec::from_iter(widget.controller_owner_ref(&widgets())));
    let metadata = ObjectMeta { name: Some(name.to_owned()), owner_references, ..ObjectMeta::default() };
    let volume = ConfigMap { metadata, ..ConfigMap::default() };
    match Api::default_namespaced(client.clone()).create(&PostParams::default(), &volume).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
        created => created.map(drop),
    }
}

async fn reconcile(widget: Arc<DynamicObject>, client: Arc<Client>) -> kube::Result<Action> {
    if let Some(name) = widget.data["status"]["volume"].as_str() {
        create(&client, &widget, name).await?;
        return Ok(Action::requeue(Duration::from_secs(2)));
    }
    let name = format!("{}-{:08x}", widget.name_any(), fastrand::u32(..));
    if env::var("CORRECTED").as_deref() != Ok("true") {
        create(&client, &widget, &name).await?;
    }
    let patch = json!({"metadata": {"resourceVersion": widget.resource_version()}, "status": {"volume": name}});
    let api = Api::<DynamicObject>::default_namespaced_with(Client::clone(&client), &widgets());
    api.patch_status(&widget.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await?;
    Ok(Action::await_change())
}

#[tokio::main]
async fn main() -> Result<()> {
    let client = Client::try_default().await?;
    Controller::new_with(
        Api::default_namespaced_with(client.clone(), &widgets()),
        watcher::Config::default(),
        widgets(),
    )
    .run(reconcile, |_, _, _| Action::requeue(Duration::from_secs(3)), Arc::new(client))
    .for_each(async |result| eprintln!("{result:?}"))
    .await;
    Ok(())
}
