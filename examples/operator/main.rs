//! A small operator with a common bug, for `make demo` and the how-to for CI. It gives a Database one volume for each replica.
//!
//! It takes the number of replicas from its cache, so an old cache makes it delete a volume that is in use. With
//! `--read-live` it asks the API server, and has no such bug.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::{
    Api, Client, CustomResource, Resource, ResourceExt,
    api::{DeleteParams, ListParams, PostParams},
    runtime::{Controller, controller::Action, watcher},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

const LABEL: &str = "example.com/database";

#[derive(Clone, Debug, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Database", namespaced)]
struct DatabaseSpec {
    replicas: u32,
}

struct Operator {
    databases: Api<Database>,
    volumes: Api<PersistentVolumeClaim>,
    reads_live: bool,
}

async fn reconcile(mut database: Arc<Database>, operator: Arc<Operator>) -> kube::Result<Action> {
    let name = database.name_any();
    if operator.reads_live {
        let Some(live) = operator.databases.get_opt(&name).await? else { return Ok(Action::await_change()) };
        database = live.into();
    }
    let wanted: Vec<_> = (0..database.spec.replicas).map(|ordinal| format!("data-{name}-{ordinal}")).collect();
    let listed = operator.volumes.list(&ListParams::default().labels(&format!("{LABEL}={name}"))).await?;
    let present: Vec<_> = listed.iter().map(ResourceExt::name_any).collect();

    for volume in present.iter().filter(|volume| !wanted.contains(volume)) {
        operator.volumes.delete(volume, &DeleteParams::default()).await?;
    }
    for volume in wanted.iter().filter(|volume| !present.contains(volume)) {
        let claim = json!({
            "metadata": {"name": volume, "labels": {LABEL: name}, "ownerReferences": [database.controller_owner_ref(&())]},
            "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
        });
        let claim = serde_json::from_value(claim).map_err(kube::Error::SerdeError)?;
        operator.volumes.create(&PostParams::default(), &claim).await?;
    }
    Ok(Action::await_change())
}

#[tokio::main]
async fn main() -> kube::Result<()> {
    let client = Client::try_default().await?;
    let operator = Operator {
        databases: Api::default_namespaced(client.clone()),
        volumes: Api::default_namespaced(client),
        reads_live: std::env::args().any(|argument| argument == "--read-live"),
    };
    // Any API server may answer the first list from its own cache, as with client-go's informers.
    let watches = watcher::Config { page_size: None, ..watcher::Config::default().any_semantic() };
    Controller::new(operator.databases.clone(), watches.clone())
        .owns(operator.volumes.clone(), watches)
        .run(reconcile, |_, _, _| Action::requeue(Duration::from_secs(1)), Arc::new(operator))
        .for_each(async |result| eprintln!("{result:?}"))
        .await;
    Ok(())
}
