//! An operator that resets a machine once for each approval of its plan, and claims the approval first.
//!
//! Each pass asks `spec.url` for the hash of the plan. A POST to `spec.resetUrl` is the action that must not repeat.

use std::{env, io, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
    runtime::{Controller, controller::Action, watcher},
};
use serde_json::{Value, json};

const INTERVAL: Duration = Duration::from_secs(1);

/// Succeeds only if a guard granted the claim.
async fn claim(widgets: &Api<DynamicObject>, name: &str, plan: &str) -> Result<()> {
    let token = format!("{:x}", fastrand::u128(..));
    let patch = json!({
        "metadata": {"annotations": {"fencepost.dev/claim": token}},
        "status": {"claimedPlanHash": plan},
    });
    let answer = widgets.patch_status(name, &PatchParams::default(), &Patch::Merge(patch)).await?;
    let receipt = Some(format!("fencepost-claim/{token}"));
    ensure!(answer.managed_fields().iter().any(|entry| entry.manager == receipt), "no guard judged the claim");
    Ok(())
}

async fn get(url: &Value) -> Result<String> {
    let request = ureq::get(url.as_str().context("spec.url is missing")?);
    Ok(tokio::task::spawn_blocking(|| request.call()?.into_body().read_to_string()).await??)
}

async fn post(url: &Value) -> Result<String> {
    let request = ureq::post(url.as_str().context("spec.resetUrl is missing")?);
    Ok(tokio::task::spawn_blocking(|| request.send("")?.into_body().read_to_string()).await??)
}

async fn reset_if_approved(widget: &DynamicObject, widgets: &Api<DynamicObject>) -> Result<()> {
    let name = widget.name_any();
    let spec = &widget.data["spec"];
    let status = &widget.data["status"];
    let plan = get(&spec["url"]).await?;
    if spec["approvedPlanHash"] == plan && status["claimedPlanHash"] != plan {
        claim(widgets, &name, &plan).await?;
        let report = json!({"status": {"result": post(&spec["resetUrl"]).await?}});
        widgets.patch_status(&name, &PatchParams::default(), &Patch::Merge(report)).await?;
    }
    Ok(())
}

async fn reconcile(widget: Arc<DynamicObject>, widgets: Arc<Api<DynamicObject>>) -> io::Result<Action> {
    reset_if_approved(&widget, &widgets).await.map_err(io::Error::other)?;
    Ok(Action::requeue(INTERVAL))
}

#[tokio::main]
async fn main() -> Result<()> {
    let namespace = env::var("NAMESPACE").context("set NAMESPACE")?;
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("example.com", "v1", "Widget"));
    let widgets = Api::namespaced_with(Client::try_default().await?, &namespace, &resource);
    Controller::new_with(widgets.clone(), watcher::Config::default(), resource)
        .run(reconcile, |_, _, _| Action::requeue(INTERVAL), Arc::new(widgets))
        .for_each(async |result| {
            if let Err(error) = result {
                eprintln!("{:#}", anyhow::Error::from(error));
            }
        })
        .await;
    Ok(())
}
