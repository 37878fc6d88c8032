//! Reads and writes one webhook configuration.

use fencepost_cluster::{Cluster, Doing, Error, Result};
use fencepost_protocol::{names, registration::Entry, status::Phase};
use k8s_openapi::ByteString;
use kube::{
    api::{GetParams, Patch},
    core::Request,
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::Settings;
use crate::patch_params;

/// The resource of each phase's webhook configuration.
pub(crate) const CONFIGURATIONS: [(Phase, &str); 2] =
    [(Phase::Mutating, "mutatingwebhookconfigurations"), (Phase::Validating, "validatingwebhookconfigurations")];

/// A webhook configuration as it was read. Its entries stay JSON, so that they compare exactly with rendered ones.
pub(super) struct Configuration {
    phase: Phase,
    resource: &'static str,
    stored: Stored,
}

#[derive(Deserialize)]
struct Stored {
    metadata: Metadata,
    #[serde(default)]
    webhooks: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    resource_version: String,
}

/// A failed write of a configuration.
pub(super) struct Rejection {
    /// The name of the entry that the API server found invalid, if that was the cause.
    pub(super) entry: Option<String>,
    pub(super) error: Error,
}

fn requests(resource: &str) -> Request {
    Request::new(format!("/apis/admissionregistration.k8s.io/v1/{resource}"))
}

impl Configuration {
    pub(super) async fn read(cluster: &Cluster, phase: Phase, resource: &'static str) -> Result<Self> {
        let stored = cluster.send(requests(resource).get(names::CONFIGURATION, &GetParams::default())).await;
        Ok(Self { phase, resource, stored: stored.doing(format_args!("read {resource}/{}", names::CONFIGURATION))? })
    }

    pub(super) fn entries(&self) -> &[Value] {
        &self.stored.webhooks
    }

    /// Returns the published CA bundle. Every entry carries the same one.
    pub(super) fn bundle(&self) -> Vec<u8> {
        let first = self
            .stored
            .webhooks
            .first()
            .and_then(|entry| ByteString::deserialize(&entry["clientConfig"]["caBundle"]).ok());
        first.unwrap_or_default().0
    }

    /// Replaces the stored entries with those of `entries` that are of this phase, unless the configuration has changed
    /// since it was read.
    pub(super) async fn write(
        &self,
        cluster: &Cluster,
        settings: &Settings,
        bundle: &[u8],
        entries: &[&Entry],
    ) -> std::result::Result<(), Rejection> {
        let entries = Entry::of_phase(entries, self.phase);
        let webhooks: Vec<_> =
            entries.iter().map(|entry| entry.render(&settings.install, &settings.endpoint, bundle)).collect();
        if webhooks == self.stored.webhooks {
            return Ok(());
        }
        let patch = Patch::Merge(
            json!({"metadata": {"resourceVersion": self.stored.metadata.resource_version}, "webhooks": webhooks}),
        );
        let written = cluster
            .send::<IgnoredAny>(requests(self.resource).patch(names::CONFIGURATION, &patch_params(), &patch))
            .await;
        written.doing(format_args!("update {}/{}", self.resource, names::CONFIGURATION)).map_err(|error| {
            let cause = error.status().and_then(|status| status.details.as_ref()?.causes.first());
            let index =
                cause.and_then(|cause| cause.field.strip_prefix("webhooks[")?.split_once(']')?.0.parse::<usize>().ok());
            Rejection { entry: index.and_then(|index| entries.get(index)).map(|entry| entry.name.clone()), error }
        })?;
        tracing::info!(configuration = self.resource, entries = entries.len(), "registered");
        Ok(())
    }
}
