//! Puts the cluster back as it was before a play. It deletes only what the run has created.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use fencepost_analysis::search::ObjectId;
use fencepost_cluster::Doing;
use fencepost_protocol::json;
use futures::future::join_all;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::inputs;
use crate::commands::provoke::stage::Stage;

pub(super) const FIELD_MANAGER: &str = "fencepost-reset";
/// A namespace that the operator has made takes longest.
const TIMEOUT: Duration = Duration::from_mins(1);
const POLL: Duration = Duration::from_millis(25);

/// Deletes the leader locks of an operator that is gone, so that the next one need not wait for them to expire.
pub(super) async fn free_locks(stage: &Stage) {
    let locks = std::mem::take(&mut stage.scene().locks);
    for request in locks.into_iter().filter_map(|path| axum::http::Request::delete(path).body(Vec::new()).ok()) {
        stage.cluster.client.request_text(request).await.ok();
    }
}

/// The operator must be down.
pub(super) async fn reset(stage: &Stage) -> Result<()> {
    free_locks(stage).await;
    let deadline = Instant::now() + TIMEOUT;
    // A controller may still be creating pods, so it takes two looks that find nothing.
    let mut clear_looks = 0;
    while clear_looks < 2 {
        let left = created(stage);
        clear_looks = if left.is_empty() { clear_looks + 1 } else { 0 };
        let removed = join_all(left.iter().map(|(id, object)| remove(stage, id, object))).await;
        if let Some((id, _)) = left.first().filter(|_| Instant::now() > deadline) {
            removed.into_iter().collect::<fencepost_cluster::Result<()>>()?;
            bail!("{id} is still there, {} s after it was deleted", TIMEOUT.as_secs());
        }
        sleep(POLL).await;
    }
    restore(stage).await
}

/// What the run has created and is still there. A Job's pod that is on its way out is in nobody's way.
fn created(stage: &Stage) -> Vec<(ObjectId, Arc<Value>)> {
    let mut scene = stage.scene();
    let all: Vec<_> = scene.objects.iter().map(|(id, (object, _))| (id.clone(), object.clone())).collect();
    // Each kind has a watch of its own, so an object may have been seen before its owner was.
    for (id, object) in &all {
        scene.adopt(id, object);
    }
    let is_leaving = |pod: &Value| {
        pod["metadata"]["deletionTimestamp"].is_string() && pod["metadata"]["ownerReferences"][0]["kind"] == "Job"
    };
    all.into_iter().filter(|(_, object)| scene.has_created(object) && !is_leaving(object)).collect()
}

async fn remove(stage: &Stage, id: &ObjectId, object: &Value) -> fencepost_cluster::Result<()> {
    let Some(resolved) = stage.resolved(&id.resource).await else { return Ok(()) };
    let api = inputs::api(&stage.cluster, &resolved, &id.namespace);
    let metadata = &object["metadata"];
    // Kubernetes' own finalizers go by themselves, and some of them free a real volume.
    let finalizers = json::items(&metadata["finalizers"]);
    let kept: Vec<_> = finalizers.iter().filter(|it| json::text(it).contains("kubernetes.io/")).collect();
    if kept.len() < finalizers.len() {
        let patch = json!({"metadata": {"uid": metadata["uid"], "finalizers": kept}});
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() };
        api.patch(&id.name, &params, &Patch::Merge(patch))
            .await
            .doing(format_args!("remove the finalizers of {id}"))?;
    }
    if metadata["deletionGracePeriodSeconds"] == 0 {
        return Ok(());
    }
    let same = Preconditions { uid: metadata["uid"].as_str().map(str::to_owned), resource_version: None };
    api.delete(&id.name, &DeleteParams::background().grace_period(0).preconditions(same))
        .await
        .map(drop)
        .doing(format_args!("delete {id}"))
}

/// Undoes what the operator has done to objects that were there before the play.
async fn restore(stage: &Stage) -> Result<()> {
    let originals = {
        let scene = stage.scene();
        let mut originals = BTreeMap::new();
        for version in scene.play.writes.iter().filter_map(|write| scene.play.version_of(write)) {
            originals
                .entry(version.id.clone())
                .or_insert(version.before.clone().filter(|object| !scene.has_created(object)));
        }
        originals
    };
    for (id, original) in originals {
        let Some((original, resolved)) = original.zip(stage.resolved(&id.resource).await) else { continue };
        let api = inputs::api(&stage.cluster, &resolved, &id.namespace);
        let params = PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), dry_run: false };
        let mut object: kube::api::DynamicObject = serde_json::from_value(Value::clone(&original))?;
        let now = api.get_opt(&id.name).await.doing(format_args!("read {id}"))?;
        object.metadata.uid = None;
        object.metadata.resource_version = now.as_ref().and_then(|now| now.metadata.resource_version.clone());
        let put_back = if now.is_some() {
            api.replace(&id.name, &params, &object).await
        } else {
            api.create(&params, &object).await
        };
        object.metadata.resource_version = put_back.doing(format_args!("put back {id}"))?.metadata.resource_version;
        if resolved.status_subresource {
            api.replace_status(&id.name, &params, &object).await.doing(format_args!("put back the status of {id}"))?;
        }
    }
    Ok(())
}
