//! Reads and writes one webhook configuration.

use fencepost_cluster::{Cluster, Doing, Error, Result, configurations};
use fencepost_protocol::{
    names,
    registration::{Credentials, Entry, Period, Phase, UrlPath},
};
use k8s_openapi::ByteString;
use kube::api::Patch;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::Settings;
use crate::{FIELD_MANAGER, patch_params};

/// A webhook configuration as it was read. Its entries stay JSON, so that they compare exactly with rendered ones.
pub(super) struct Configuration {
    pub(super) phase: Phase,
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
    #[serde(default)]
    managed_fields: Vec<Value>,
}

/// A failed write of a configuration.
pub(super) struct Rejection {
    /// The entry that the API server found invalid, if that was the cause.
    pub(super) entry: Option<Box<Entry>>,
    pub(super) error: Error,
}

impl Configuration {
    pub(super) async fn read(cluster: &Cluster, phase: Phase) -> Result<Self> {
        Ok(Self { phase, stored: cluster.configuration(phase).await? })
    }

    pub(super) fn entries(&self) -> &[Value] {
        &self.stored.webhooks
    }

    /// Returns the stored entries that Fencepost can have written.
    pub(super) fn parsed(&self) -> impl Iterator<Item = Entry> {
        self.stored.webhooks.iter().filter_map(|entry| Entry::parse(self.phase, entry))
    }

    /// Returns `managedFields` in which the controller owns the entries, if the stored ones are not so.
    ///
    /// The API server tracks no update of an object that has lost its `managedFields`, and at the next server-side apply
    /// gives all of its fields to `before-first-apply`. kubectl takes those fields over, and then removes the entries,
    /// because the manifests have none.
    fn reclaimed_fields(&self) -> Option<Vec<Value>> {
        const WEBHOOKS: &str = "f:webhooks";
        let mut managers = self.stored.metadata.managed_fields.clone();
        for manager in managers.iter_mut().filter(|manager| manager["manager"] == "before-first-apply") {
            if let Some(fields) = manager["fieldsV1"].as_object_mut() {
                fields.remove(WEBHOOKS);
            }
        }
        if managers.iter().all(|manager| manager["manager"] != FIELD_MANAGER) {
            managers.push(json!({
                "manager": FIELD_MANAGER,
                "operation": "Update",
                "apiVersion": "admissionregistration.k8s.io/v1",
                "fieldsType": "FieldsV1",
                "fieldsV1": {WEBHOOKS: {}},
            }));
        }
        (managers != self.stored.metadata.managed_fields).then_some(managers)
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

    /// Returns the period of the published URLs. Every entry is of the same one.
    pub(super) fn period(&self) -> Option<Period> {
        Some(UrlPath::of_client(&self.stored.webhooks.first()?["clientConfig"])?.period)
    }

    /// Replaces the stored entries with those of `entries` that are of this phase, unless the configuration has changed
    /// since it was read.
    pub(super) async fn write(
        &self,
        cluster: &Cluster,
        settings: &Settings,
        credentials: &Credentials,
        entries: &[&Entry],
    ) -> std::result::Result<(), Rejection> {
        let entries = Entry::of_phase(entries, self.phase);
        let webhooks: Vec<_> = entries
            .iter()
            .map(|entry| entry.render(&settings.install, &settings.endpoint, Some(credentials)))
            .collect();
        let managed_fields = self.reclaimed_fields();
        if webhooks == self.stored.webhooks && managed_fields.is_none() {
            return Ok(());
        }
        let mut patch =
            json!({"metadata": {"resourceVersion": self.stored.metadata.resource_version}, "webhooks": webhooks});
        if let Some(managed_fields) = managed_fields {
            patch["metadata"]["managedFields"] = managed_fields.into();
        }
        let patch = Patch::Merge(patch);
        let written = cluster
            .send::<IgnoredAny>(configurations(self.phase).patch(names::CONFIGURATION, &patch_params(), &patch))
            .await;
        written.doing(format_args!("update {}/{}", self.phase.resource(), names::CONFIGURATION)).map_err(|error| {
            let cause = error.status().and_then(|status| status.details.as_ref()?.causes.first());
            let index =
                cause.and_then(|cause| cause.field.strip_prefix("webhooks[")?.split_once(']')?.0.parse::<usize>().ok());
            Rejection {
                entry: index.and_then(|index| entries.get(index)).map(|entry| Entry::clone(entry).into()),
                error,
            }
        })?;
        tracing::info!(configuration = self.phase.resource(), entries = entries.len(), "registered");
        Ok(())
    }
}
