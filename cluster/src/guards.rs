//! Reads the stored guards, and the webhook configurations that hold their entries.

use fencepost_protocol::{kinds::GuardKind, names, registration::Phase};
use kube::{
    Api,
    api::{DynamicObject, GetParams, ListParams},
    core::Request,
};
use serde::de::DeserializeOwned;

use crate::{Cluster, Doing, Result, list};

/// Builds the requests for the webhook configurations of one phase.
pub fn configurations(phase: Phase) -> Request {
    Request::new(format!("/apis/admissionregistration.k8s.io/v1/{}", phase.resource()))
}

impl Cluster {
    /// Returns the API of one kind of guard. It decodes none, so that one which cannot be read hides no other.
    pub fn guards(&self, kind: GuardKind) -> Api<DynamicObject> {
        self.dynamic(&kind.resource(), None)
    }

    /// Lists the guards of one kind. There are none while its CRD is not installed, as halfway through an upgrade.
    pub async fn list_guards(&self, kind: GuardKind) -> Result<Vec<DynamicObject>> {
        let listed = list::filter_map(&self.guards(kind), ListParams::default(), Some).await;
        match listed.doing(format_args!("list {}", kind.resource().plural)) {
            Err(error) if error.has_code(404) => Ok(Vec::new()),
            listed => listed,
        }
    }

    /// Reads as much of Fencepost's webhook configuration for one phase as `T` holds.
    pub async fn configuration<T: DeserializeOwned>(&self, phase: Phase) -> Result<T> {
        let stored = self.send(configurations(phase).get(names::CONFIGURATION, &GetParams::default())).await;
        stored.doing(format_args!("read {}/{}", phase.resource(), names::CONFIGURATION))
    }
}
