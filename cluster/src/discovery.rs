//! What the API server serves of a resource: its versions, their subresources and their schemas.

use std::{collections::HashMap, marker::PhantomData};

use fencepost_protocol::{
    depth,
    guard::Target,
    path::Schema,
    registration::{Served, ServedVersion},
};
use kube::{
    api::GetParams,
    core::{Request, Status},
};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::{Cluster, Doing, Result};

/// Looks resources up. A resource without a CRD is cached, because its OpenAPI document takes megabytes.
pub struct Discovery {
    cluster: Cluster,
    built_in: HashMap<String, Served>,
}

impl Discovery {
    /// Starts with an empty cache.
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, built_in: HashMap::new() }
    }

    /// Empties the cache, so that the next look-up asks the API server again.
    pub fn forget(&mut self) {
        self.built_in.clear();
    }

    /// Returns the versions of `target` that the API server serves. There are none if the resource does not exist.
    /// An aggregated API that is down is an error, since its resources may well exist.
    pub async fn served(&mut self, target: &Target) -> Result<Served> {
        if let Some(served) = self.by_crd(target).await? {
            return Ok(served);
        }
        let name = target.to_string();
        if let Some(served) = self.built_in.get(&name) {
            return Ok(served.clone());
        }
        let served = self.discover(target).await?;
        if served.versions.iter().any(|version| !version.schema.root.is_null()) {
            self.built_in.insert(name, served.clone());
        }
        Ok(served)
    }

    /// Does the same for any user. Not everyone may read CRDs, but everyone may use discovery.
    pub async fn served_to_anyone(&mut self, target: &Target) -> Result<Served> {
        match self.served(target).await {
            Err(error) if error.has_code(403) => self.discover(target).await,
            served => served,
        }
    }

    /// Reads the CRD of `target`, if it has one.
    pub async fn by_crd(&self, target: &Target) -> Result<Option<Served>> {
        if !target.group.contains('.') {
            return Ok(None);
        }
        let name = target.to_string();
        let crds = Request::new("/apis/apiextensions.k8s.io/v1/customresourcedefinitions");
        // Each level of a schema is two levels of JSON, so a CRD can be very deep.
        let read = async {
            let request = crds.get(&name, &GetParams::default()).map_err(kube::Error::BuildRequest)?;
            let text = self.cluster.client.request_text(request).await?;
            depth::parse(&text, PhantomData).map_err(|error| kube::Error::SerdeError(error.into()))
        };
        match read.await.doing(format_args!("read the CRD {name}")) {
            Err(error) if error.has_code(404) => Ok(None),
            crd => Ok(Some(Served::of_crd(&crd?))),
        }
    }

    /// Looks a resource up by discovery and OpenAPI, which every user may read. Nothing is cached.
    ///
    /// It fails with 503 if the resource may be in a version of an aggregated API that is down.
    pub async fn discover(&self, target: &Target) -> Result<Served> {
        // The API server answers aggregated discovery from memory, and marks each version that it cannot reach.
        let client = &self.cluster.client;
        let groups = if target.group.is_empty() {
            client.list_core_api_versions_aggregated().await
        } else {
            client.list_api_groups_aggregated().await
        };
        let group = groups.doing(format_args!("discover {target}"))?.items.into_iter().find(|group| {
            group.metadata.as_ref().and_then(|metadata| metadata.name.as_deref()).unwrap_or_default() == target.group
        });
        let unavailable = |version: &str| {
            let message = format!("the APIService {version}.{} is not available", target.group);
            let status = Status::failure(&message, "ServiceUnavailable").with_code(503);
            Err(kube::Error::Api(status.boxed())).doing(format_args!("discover {target}"))
        };
        let mut served = Served::default();
        let mut stale = None;
        for version in group.into_iter().flat_map(|group| group.versions) {
            let name = version.version.unwrap_or_default();
            let resource = version.resources.into_iter().find(|it| it.resource.as_ref() == Some(&target.resource));
            if version.freshness.as_deref() == Some("Stale") {
                if resource.is_some() || target.versions.contains(&name) {
                    return unavailable(&name);
                }
                stale = Some(name);
            } else if let Some(resource) = resource {
                let status_subresource =
                    resource.subresources.iter().any(|it| it.subresource.as_deref() == Some("status"));
                let kind = resource.response_kind.and_then(|kind| kind.kind).unwrap_or_default();
                served.kind.clone_from(&kind);
                served.namespaced = resource.scope.as_deref() == Some("Namespaced");
                let document = self.open_api(&target.group, &name).await?;
                let schema = document.map(|document| document.schema_of(&kind, &name)).unwrap_or_default();
                served.versions.push(ServedVersion { name, status_subresource, schema });
            }
        }
        match stale {
            Some(version) if served.versions.is_empty() => unavailable(&version),
            _ => Ok(served),
        }
    }

    /// Reads the OpenAPI document of one group version. An aggregated API may publish none.
    async fn open_api(&self, group: &str, version: &str) -> Result<Option<OpenApi>> {
        let parent = if group.is_empty() { "/openapi/v3/api".to_owned() } else { format!("/openapi/v3/apis/{group}") };
        let response = self.cluster.send(Request::new(&parent).get(version, &GetParams::default())).await;
        match response.doing(format_args!("read {parent}/{version}")) {
            Err(error) if error.has_code(404) => Ok(None),
            other => other.map(Some),
        }
    }
}

#[derive(Deserialize)]
struct OpenApi {
    components: Components,
}

#[derive(Deserialize)]
struct Components {
    schemas: HashMap<String, Box<RawValue>>,
}

impl OpenApi {
    /// Parses only the definitions that the kind refers to.
    fn schema_of(mut self, kind: &str, version: &str) -> Schema {
        let schemas = &mut self.components.schemas;
        let mut schema = Schema::default();
        let suffix = format!(".{version}.{kind}");
        let Some(root) = schemas.keys().filter(|name| name.ends_with(&suffix)).min().cloned() else { return schema };
        schema.root = serde_json::json!({"$ref": root});
        let mut pending = vec![root];
        while let Some(name) = pending.pop() {
            if let Some(mut definition) = schemas.remove(&name).and_then(|raw| serde_json::from_str(raw.get()).ok()) {
                trim(&mut definition, &mut pending);
                schema.definitions.insert(name, definition);
            }
        }
        schema
    }
}

/// Drops the descriptions of a definition, and notes what it refers to.
fn trim(node: &mut Value, references: &mut Vec<String>) {
    match node {
        Value::Array(items) => items.iter_mut().for_each(|item| trim(item, references)),
        Value::Object(map) => {
            map.retain(|key, value| key != "description" || !value.is_string());
            if let Some(name) = map.get("$ref").and_then(Value::as_str).and_then(|to| to.rsplit('/').next()) {
                references.push(name.to_owned());
            }
            map.values_mut().for_each(|value| trim(value, references));
        }
        _ => {}
    }
}
