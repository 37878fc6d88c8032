//! The live reads that the webhook, the controller and the commands share.

pub mod access;
pub mod changes;
mod children;
mod client;
mod decide;
mod discovery;
mod error;
pub mod events;
mod evidence;
mod facts;
mod guards;
mod items;
pub mod list;
mod newest_job;
mod pods;
mod read_from;
mod resolve;
mod sources;
mod watch;

pub use children::ChildWrite;
pub use client::client;
pub use decide::decide;
pub use discovery::Discovery;
pub use error::{Doing, Error, Result};
pub use evidence::Ledger;
pub use guards::configurations;
use kube::api::{ApiResource, DynamicObject};
pub use resolve::Resolved;
use serde::de::DeserializeOwned;
pub use watch::{named, watch};

/// A connection to the API server, and where Fencepost lives in that cluster.
#[derive(Clone)]
pub struct Cluster {
    /// The client, as [`client()`] builds it.
    pub client: kube::Client,
    /// Fencepost's own namespace.
    pub namespace: String,
}

impl Cluster {
    /// Returns the API of a namespaced kind in one namespace.
    pub fn api<K>(&self, namespace: &str) -> kube::Api<K>
    where
        K: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>,
    {
        kube::Api::namespaced(self.client.clone(), namespace)
    }

    /// Returns the API of a cluster-scoped kind, or of a namespaced one across all namespaces.
    pub fn all<K: kube::Resource<DynamicType = ()>>(&self) -> kube::Api<K> {
        kube::Api::all(self.client.clone())
    }

    /// Returns the API of any resource, in one namespace or else across the cluster.
    pub fn dynamic(&self, resource: &ApiResource, namespace: Option<&str>) -> kube::Api<DynamicObject> {
        match namespace {
            Some(namespace) => kube::Api::namespaced_with(self.client.clone(), namespace, resource),
            None => kube::Api::all_with(self.client.clone(), resource),
        }
    }

    /// Sends a request that was built by hand, to decode only part of its answer.
    pub async fn send<T: DeserializeOwned>(
        &self,
        request: std::result::Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> kube::Result<T> {
        self.client.request(request.map_err(kube::Error::BuildRequest)?).await
    }

    /// True unless `namespace` is one of those that no guard ever matches, such as Fencepost's own.
    pub fn may_guard(&self, namespace: &str) -> bool {
        !fencepost_protocol::names::unguarded_namespaces(&self.namespace).contains(&namespace)
    }
}
