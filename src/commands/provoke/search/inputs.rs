//! Reads the samples, and finds the resource of each object that the user has given.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use fencepost_analysis::search::{ObjectId, Sample};
use fencepost_cluster::{Cluster, Resolved};
use fencepost_protocol::{json, names, path::Schema};
use kube::{
    Api,
    api::{DynamicObject, GroupVersionKind, TypeMeta},
    discovery::{Scope, pinned_kind},
};
use serde_json::Value;

use crate::{commands::provoke::stage::Stage, connection::object_name, files::Document};

/// An object from a user's file, and where it stands there.
#[derive(Clone)]
pub(crate) struct Given {
    pub(crate) object: Value,
    pub(crate) place: String,
}

impl Given {
    /// Leaves out what the API server sets, which `kubectl get -o yaml` prints.
    pub(crate) fn of(document: &Document) -> Result<Self> {
        let place = document.place("kind");
        let mut object = document.value.clone();
        let name =
            object["metadata"]["name"].as_str().with_context(|| format!("{place}: the object has no metadata.name"))?;
        object_name(name).map_err(|why| anyhow!("{place}: {why}"))?;
        ensure!(
            object["metadata"]["namespace"].as_str().is_none_or(|it| it.is_empty() || names::is_label(it)),
            "{place}: this is no valid namespace"
        );
        for field in ["creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"] {
            json::put(&mut object, &["metadata", field], None);
        }
        json::put(&mut object, &["status"], None);
        Ok(Self { object, place })
    }

    /// Finds its resource, and gives it `namespace` if it needs one and has none.
    pub(crate) async fn resolve(&mut self, cluster: &Cluster, namespace: &str) -> Result<Resolved> {
        let place = &self.place;
        let types: TypeMeta = serde_json::from_value(self.object.clone())
            .map_err(|_| anyhow!("{place}: the object needs an apiVersion and a kind"))?;
        let kind = GroupVersionKind::try_from(&types).map_err(|error| anyhow!("{place}: {error}"))?;
        let missing = || {
            anyhow!(
                "{place}: the cluster has no kind {} in {}: give its CRD with --apply",
                types.kind,
                types.api_version
            )
        };
        let (resource, capabilities) = pinned_kind(&cluster.client, &kind).await.map_err(|_| missing())?;
        let namespaced = capabilities.scope == Scope::Namespaced;
        let own = self.object["metadata"]["namespace"].as_str().filter(|own| !own.is_empty());
        let namespace = namespaced.then(|| own.unwrap_or(namespace).into());
        json::put(&mut self.object, &["metadata", "namespace"], namespace);
        let status_subresource = capabilities.subresources.iter().any(|(it, _)| it.plural == "status");
        Ok(Resolved { resource, namespaced, status_subresource })
    }
}

pub(crate) fn api(cluster: &Cluster, resolved: &Resolved, namespace: &str) -> Api<DynamicObject> {
    cluster.dynamic(&resolved.resource, Some(namespace).filter(|it| !it.is_empty()))
}

/// Creates a sample. A misspelt field is refused: the API server would drop it, and the search would test something else.
pub(crate) async fn create(api: &Api<DynamicObject>, sample: &Value) -> kube::Result<DynamicObject> {
    let request = axum::http::Request::post(format!("{}?fieldValidation=Strict", api.resource_url()))
        .header("Content-Type", "application/json")
        .body(sample.to_string().into_bytes());
    api.clone().into_client().request(request.map_err(kube::Error::HttpError)?).await
}

/// The samples. Each list has an item for each object, however many versions of it were given.
#[derive(Default)]
pub(crate) struct Samples {
    /// The first versions.
    pub(crate) first: Vec<Sample>,
    pub(crate) details: Vec<Details>,
}

pub(crate) struct Details {
    pub(crate) versions: Vec<Value>,
    pub(crate) resolved: Resolved,
    pub(crate) place: String,
    /// That of its CRD. A built-in kind has none.
    pub(crate) schema: Option<Schema>,
}

impl Samples {
    /// Mirrors their resources from now on.
    pub(crate) async fn resolve(given: Vec<Given>, stage: &Arc<Stage>, namespace: &str) -> Result<Self> {
        let mut samples = Self::default();
        for mut given in given {
            let resolved = given.resolve(&stage.cluster, namespace).await?;
            let Given { object, place } = given;
            let id = ObjectId::of(&resolved.target().to_string(), &object);
            if let Some(index) = samples.first.iter().position(|sample| sample.id == id) {
                samples.details[index].versions.push(object);
                continue;
            }
            stage.mirror(&id.resource, &resolved.resource.version).await?;
            ensure!(
                !stage.scene().objects.contains_key(&id),
                "{place}: {id} exists already, and provoke deletes only what it has created"
            );
            let served = fencepost_cluster::Discovery::new(stage.cluster.clone()).served(&resolved.target()).await?;
            let version = served.versions.into_iter().find(|it| served.custom && it.name == resolved.resource.version);
            samples.details.push(Details {
                versions: vec![object.clone()],
                resolved,
                place,
                schema: version.map(|it| it.schema),
            });
            samples.first.push(Sample { id, object });
        }
        Ok(samples)
    }

    /// The resources of which the operator must watch one: the custom ones, if there are any.
    pub(crate) fn owners(&self) -> Vec<&str> {
        let has_custom = self.details.iter().any(|details| details.schema.is_some());
        let owners =
            self.first.iter().zip(&self.details).filter(|(_, details)| details.schema.is_some() || !has_custom);
        owners.map(|(sample, _)| sample.id.resource.as_str()).collect()
    }
}
