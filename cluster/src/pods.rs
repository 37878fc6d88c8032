//! Reads a Job's pods live. A Job can have thousands, so none is decoded whole and only one page is held at a time.

use fencepost_protocol::job::Pods;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Resource,
    api::{ListParams, ObjectList},
    core::Request,
};
use serde::Deserialize;

use crate::{Cluster, Doing, Result};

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
        let (mut params, mut pods) = (ListParams::default().labels(selector).limit(PAGE_SIZE), Pods::default());
        loop {
            for pod in self.next_pods(namespace, &mut params).await? {
                pods.add(
                    pod.status.and_then(|status| status.phase).as_deref(),
                    pod.metadata.deletion_timestamp.is_some(),
                );
            }
            if params.continue_token.is_none() {
                return Ok(pods);
            }
        }
    }

    /// Whether any of the pods has not ended. The API server does the search, and sends one pod at most.
    pub async fn has_running_pod(&self, namespace: &str, selector: &str) -> Result<bool> {
        let mut params = ListParams::default().labels(selector).fields(NOT_ENDED).limit(1);
        loop {
            let is_found = !self.next_pods(namespace, &mut params).await?.is_empty();
            // A filtered list may have an empty page before its last.
            if is_found || params.continue_token.is_none() {
                return Ok(is_found);
            }
        }
    }

    /// Reads one page, and leaves the token for the next in `params`. After the last page there is none.
    async fn next_pods(&self, namespace: &str, params: &mut ListParams) -> Result<Vec<ListedPod>> {
        let page = self.send(Request::new(Pod::url_path(&(), Some(namespace))).list(params)).await;
        let page: ObjectList<ListedPod> = page.doing(format_args!("list pods in namespace {namespace}"))?;
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        Ok(page.items)
    }
}
