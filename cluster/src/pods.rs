//! Reads a Job's pods live. A Job can have thousands, so none is decoded whole and only one page is held at a time.

use fencepost_protocol::job::Pods;
use futures::{StreamExt, TryStreamExt, future::ready, stream::BoxStream};
use k8s_openapi::api::core::v1::Pod;
use kube::{Resource, api::ListParams, core::Request};
use serde::Deserialize;

use crate::{Cluster, Doing, Result, list};

const PAGE_SIZE: u32 = 250;
const NOT_ENDED: &str = "status.phase!=Succeeded,status.phase!=Failed";

#[derive(Clone, Deserialize)]
struct ListedPod {
    metadata: ListedMetadata,
    status: Option<ListedStatus>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListedMetadata {
    deletion_timestamp: Option<String>,
}

#[derive(Clone, Deserialize)]
struct ListedStatus {
    phase: Option<String>,
}

impl Cluster {
    /// Counts the pods by their phases. All pages come from the snapshot that the first one took.
    pub(crate) async fn count_pods(&self, namespace: &str, selector: &str) -> Result<Pods> {
        let add = |mut pods: Pods, pod: ListedPod| {
            pods.add(pod.status.and_then(|status| status.phase).as_deref(), pod.metadata.deletion_timestamp.is_some());
            ready(Ok(pods))
        };
        let listed = self.pods(namespace, ListParams::default().labels(selector).limit(PAGE_SIZE));
        listed.try_fold(Pods::default(), add).await.doing(format_args!("list pods in namespace {namespace}"))
    }

    /// Whether any of the pods has not ended. The API server does the search, and sends one pod at most.
    pub async fn has_running_pod(&self, namespace: &str, selector: &str) -> Result<bool> {
        let mut listed = self.pods(namespace, ListParams::default().labels(selector).fields(NOT_ENDED).limit(1));
        Ok(listed.try_next().await.doing(format_args!("list pods in namespace {namespace}"))?.is_some())
    }

    fn pods(&self, namespace: &str, params: ListParams) -> BoxStream<'_, kube::Result<ListedPod>> {
        let request = Request::new(Pod::url_path(&(), Some(namespace)));
        list::paged(params, move |params| self.send(request.list(&params))).boxed()
    }
}
