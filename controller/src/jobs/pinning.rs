//! Makes the immutable copies of a Job's ConfigMaps.

use fencepost_cluster::{Cluster, Doing};
use fencepost_protocol::job::{Job, pin};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;

use crate::post_params;

/// Returns false if a source has changed, in which case the Job must be stamped again. An error completes "Fencepost …".
pub(super) async fn ensure_copies(cluster: &Cluster, namespace: &str, job: &Job) -> Result<bool, String> {
    let api = cluster.api::<ConfigMap>(namespace);
    for source in pin::sources(job) {
        let live = cluster.content(namespace, &source.id).await.map_err(|error| error.to_string())?;
        let Some(copy) = live.and_then(|live| pin::copy(job, source, live)) else { return Ok(false) };
        let name = copy.name_any();
        let stored = match api.create(&post_params(), &copy).await.doing(format!("pin {}", source.id)) {
            // An earlier attempt has made it.
            Err(error) if error.has_code(409) => api.get(&name).await.doing("read a pinned ConfigMap"),
            created => created,
        };
        if !pin::verify(source, stored.map_err(|error| error.to_string())?) {
            return Err(format!("finds that ConfigMap {name} is not the immutable copy that it should be: delete it."));
        }
    }
    Ok(true)
}
