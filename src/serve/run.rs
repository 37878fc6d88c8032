//! `fencepost run --local`

use std::{
    collections::BTreeSet,
    fmt::Debug,
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use anyhow::{Context, Result};
use clap::Args;
use fencepost_certs::Origin;
use fencepost_cluster::{Cluster, Doing};
use fencepost_controller::{Registrar, Settings};
use fencepost_protocol::{
    kinds, names,
    registration::{Endpoint, Install},
};
use fencepost_webhook::Webhook;
use k8s_openapi::{
    api::{
        admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
        core::v1::Namespace,
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::{
        CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrArray,
    },
};
use kube::{
    Resource, ResourceExt,
    api::PostParams,
    runtime::wait::{await_condition, conditions::is_crd_established},
};
use serde::{Serialize, de::DeserializeOwned};

use super::{advertise::Host, flags::Rotation, health, listen::Listen, replica::Replica, telemetry::Logging};
use crate::{
    connection::{self, Connection},
    shutdown,
};

/// Run the webhook and the controller in this process, for an API server on this machine
///
/// Creates Fencepost's namespace, CRDs and webhook configurations if they are missing, and registers by URL. The
/// kubeconfig's user counts as the controller. The registration outlives the process: `fencepost cleanup` removes it.
#[derive(Args)]
pub(crate) struct Run {
    /// Required: says that the API server can reach this machine, at its loopback address or at --advertise
    #[arg(long, required = true)]
    local: bool,
    /// The DNS name or IP address at which the API server reaches this machine, as in host.docker.internal
    #[arg(long, value_name = "HOST")]
    advertise: Option<Host>,
    /// Where to serve reviews, over TLS. Port 0 takes a free one [default: 127.0.0.1:0, or the address in --advertise,
    /// or 0.0.0.0:0 if that is a name other than localhost]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    /// Where to serve /healthz, /readyz and /metrics, in plain HTTP
    #[arg(long, default_value = "127.0.0.1:0", value_name = "ADDRESS")]
    health_listen: Listen,
    #[command(flatten)]
    rotation: Rotation,
    #[command(flatten)]
    logging: Logging,
}

impl Run {
    pub(crate) async fn run(self, connection: &Connection) -> Result<()> {
        let (address, flag) = match (self.listen, &self.advertise) {
            (Some(address), _) => (address, "--listen"),
            (None, Some(host)) => (host.default_listen(), "--advertise; if that is forwarded here, give --listen too"),
            (None, None) => ((Ipv4Addr::LOCALHOST, 0).into(), "--listen"),
        };
        let listener = Listen::Address(address).bind(flag).await?;
        let health_listener = self.health_listen.bind("--health-listen").await?;
        let (cluster, user) = connection.open().await?;
        let address = listener.local_addr()?;
        let namespace = &cluster.namespace;
        let advertised = self.advertise.unwrap_or(Host::Address(address.ip()));
        let host = advertised.to_string();
        let authority = self.rotation.authority(host.clone());
        let permissions =
            [fencepost_controller::permissions(namespace, &authority), Webhook::permissions(namespace, None)];
        connection::require(&cluster, &user, permissions.concat()).await?;

        create_missing(&cluster, &named::<Namespace>(namespace)).await?;
        create_missing(&cluster, &named::<MutatingWebhookConfiguration>(names::CONFIGURATION)).await?;
        create_missing(&cluster, &named::<ValidatingWebhookConfiguration>(names::CONFIGURATION)).await?;
        self.logging.start()?;
        if !address.ip().is_loopback() {
            tracing::warn!(%address, "whoever can reach this address can read the metrics");
        }
        let stop = shutdown::on_signal()?;
        let install = Install { namespace: namespace.clone(), controller: user.clone() };
        let endpoint = Endpoint::Url(advertised.url(address.port()));
        let mut registrar = Registrar::new(
            cluster.clone(),
            Settings { install, endpoint, authority, ca_overlap: self.rotation.ca_overlap },
        );
        // Before the CRDs, so that even the first guard is checked on admission.
        registrar.pass().await?;
        install_crds(&cluster).await?;

        let mut registry = health::registry();
        let (work, _) =
            fencepost_controller::start(cluster.clone(), registrar, &mut registry, stop.clone().cancelled_owned());
        let origin = Origin::Secret(names::TLS_SECRET.to_owned());
        let replica = Replica {
            cluster,
            controller: user,
            origin,
            host,
            client_ca: None,
            listener,
            shutdown_delay: Duration::ZERO,
        };
        let ((), served) = tokio::join!(work, async {
            let served = replica.serve(registry, health_listener, stop.clone()).await;
            stop.cancel();
            served
        });
        served
    }
}

fn named<K: Resource + Default>(name: &str) -> K {
    let mut object = K::default();
    object.meta_mut().name = Some(name.to_owned());
    object
}

async fn create_missing<K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned>(
    cluster: &Cluster,
    object: &K,
) -> Result<()> {
    let api = cluster.all::<K>();
    let what = format!("{} {}", K::kind(&()), object.name_any());
    if api.get_metadata_opt(&object.name_any()).await.doing(format_args!("read {what}"))?.is_none() {
        api.create(&PostParams::default(), object).await.doing(format_args!("create {what}"))?;
    }
    Ok(())
}

async fn install_crds(cluster: &Cluster) -> Result<()> {
    let crds = kinds::crds();
    for crd in &crds {
        create_missing(cluster, crd).await?;
        update_older(cluster, crd).await?;
    }
    for name in crds.iter().map(ResourceExt::name_any) {
        let established =
            tokio::time::timeout(Duration::from_secs(30), await_condition(cluster.all(), &name, is_crd_established()));
        established.await.with_context(|| format!("the CRD {name} was not established"))??;
    }
    Ok(())
}

/// Replaces the CRD of an earlier release, under which the API server would silently drop newer fields. The CRD of a
/// later release stays, because replacing it would drop stored fields in the same way.
async fn update_older(cluster: &Cluster, crd: &CustomResourceDefinition) -> Result<()> {
    let api = cluster.all::<CustomResourceDefinition>();
    let name = crd.name_any();
    let mut stored = api.get(&name).await.doing(format_args!("read the CRD {name}"))?;
    let theirs = accepted(&stored);
    let ours = accepted(crd);
    if let Some(unknown) = theirs.difference(&ours).next() {
        tracing::warn!(crd = name, unknown, "the CRD is not updated, because it has what this version does not know");
    } else if theirs != ours {
        // `stored` keeps its resourceVersion, so this write fails if someone has changed the CRD since the read.
        stored.spec = crd.spec.clone();
        api.replace(&name, &PostParams::default(), &stored).await.doing(format_args!("update the CRD {name}"))?;
        tracing::info!(crd = name, "updated the CRD");
    }
    Ok(())
}

/// The versions, fields and enum values that a CRD accepts, as in `v1alpha1.spec.mode="Warn"`.
fn accepted(crd: &CustomResourceDefinition) -> BTreeSet<String> {
    fn walk(path: String, schema: &JSONSchemaProps, found: &mut BTreeSet<String>) {
        found.extend(schema.enum_.iter().flatten().map(|value| format!("{path}={}", value.0)));
        for (name, field) in schema.properties.iter().flatten() {
            walk(format!("{path}.{name}"), field, found);
        }
        if let Some(JSONSchemaPropsOrArray::Schema(item)) = &schema.items {
            walk(format!("{path}[]"), item, found);
        }
        found.insert(path);
    }
    let mut found = BTreeSet::new();
    for version in &crd.spec.versions {
        if let Some(schema) = version.schema.as_ref().and_then(|schema| schema.open_api_v3_schema.as_ref()) {
            walk(version.name.clone(), schema, &mut found);
        }
    }
    found
}
