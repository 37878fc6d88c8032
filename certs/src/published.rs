//! Follows the CA bundles and the periods of the URLs in the two webhook configurations, and keeps no entry.

use fencepost_cluster::{Cluster, named, watch};
use fencepost_protocol::{
    names,
    registration::{Period, UrlPath},
};
use futures::{Stream, StreamExt, future::ready, stream};
use k8s_openapi::{
    ByteString,
    api::admissionregistration::v1::{MutatingWebhookConfiguration, ServiceReference, ValidatingWebhookConfiguration},
};
use kube::{Resource, api::ObjectMeta, runtime::watcher::Event};
use serde::{Deserialize, Deserializer};

#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = MutatingWebhookConfiguration)]
struct Mutating {
    #[serde(deserialize_with = "name_and_version")]
    metadata: ObjectMeta,
    webhooks: Option<Vec<Webhook>>,
}

#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = ValidatingWebhookConfiguration)]
struct Validating {
    #[serde(deserialize_with = "name_and_version")]
    metadata: ObjectMeta,
    webhooks: Option<Vec<Webhook>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Webhook {
    client_config: ClientConfig,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClientConfig {
    ca_bundle: Option<ByteString>,
    url: Option<String>,
    service: Option<ServiceReference>,
}

/// What all entries of a configuration share. It is empty if there is no entry.
#[derive(Default)]
pub(crate) struct Published {
    pub(crate) bundle: Vec<u8>,
    pub(crate) period: Option<Period>,
}

impl From<ClientConfig> for Published {
    fn from(ClientConfig { ca_bundle, url, service }: ClientConfig) -> Self {
        let path = url.or(service.and_then(|service| service.path));
        Self { bundle: ca_bundle.unwrap_or_default().0, period: path.map(|path| UrlPath::parse(&path).period) }
    }
}

/// Reads what a watch needs of the metadata. The `managedFields` name every field of every entry, and would take
/// megabytes once parsed.
fn name_and_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Metadata {
        name: Option<String>,
        resource_version: Option<String>,
    }
    let Metadata { name, resource_version } = Metadata::deserialize(deserializer)?;
    Ok(ObjectMeta { name, resource_version, ..ObjectMeta::default() })
}

/// Yields each time a configuration changes, with the index 0 for the mutating and 1 for the validating one.
pub(crate) fn changes(cluster: &Cluster) -> impl Stream<Item = (usize, Published)> + use<> {
    let mutating = watch(cluster.all(), named(names::CONFIGURATION))
        .map(|event| (0, applied(event).map(|it: Mutating| it.webhooks)));
    let validating = watch(cluster.all(), named(names::CONFIGURATION))
        .map(|event| (1, applied(event).map(|it: Validating| it.webhooks)));
    stream::select(mutating, validating).filter_map(|(index, webhooks)| {
        let first = |webhooks: Option<Vec<Webhook>>| Some(webhooks?.into_iter().next()?.client_config.into());
        ready(webhooks.map(|webhooks| (index, first(webhooks).unwrap_or_default())))
    })
}

fn applied<K>(event: Event<K>) -> Option<K> {
    match event {
        Event::Apply(object) | Event::InitApply(object) => Some(object),
        _ => None,
    }
}
