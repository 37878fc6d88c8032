//! An operator that fetches each Widget's `spec.url`, which may take long, and writes the answer to `status.health`.

use std::{env, io, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use futures::StreamExt;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
    runtime::{Controller, controller::Action, watcher},
};
use serde_json::json;

async fn check(widget: &DynamicObject) -> Result<String> {
    let url = widget.data["spec"]["url"].as_str().context("spec.url is missing")?.to_owned();
    Ok(tokio::task::spawn_blocking(|| ureq::get(url).call()?.into_body().read_to_string()).await??)
}

async fn reconcile(widget: Arc<DynamicObject>, widgets: Arc<Api<DynamicObject>>) -> io::Result<Action> {
    let health = check(&widget).await.map_err(io::Error::other)?;
    let patch = json!({
        "metadata": {"generation": widget.metadata.generation, "uid": widget.metadata.uid},
        "status": {"health": health},
    });
    let name = widget.name_any();
    let params = PatchParams::default();
    widgets.patch_status(&name, &params, &Patch::Merge(patch)).await.map_err(io::Error::other)?;
    Ok(Action::await_change())
}

#[tokio::main]
async fn main() -> Result<()> {
    let namespace = env::var("NAMESPACE").context("set NAMESPACE")?;
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("example.com", "v1", "Widget"));
    let widgets = Api::namespaced_with(Client::try_default().await?, &namespace, &resource);
    Controller::new_with(widgets.clone(), watcher::Config::default(), resource)
        .run(reconcile, |_, _, _| Action::requeue(Duration::from_secs(5)), Arc::new(widgets))
        .for_each(async |result| {
            if let Err(error) = result {
                eprintln!("{:#}", anyhow::Error::from(error));
            }
        })
        .await;
    Ok(())
}
