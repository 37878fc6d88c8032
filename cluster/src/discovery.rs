//! What the API server serves of a resource: its versions, their subresources and their schemas.

use std::collections::HashMap;

use fencepost_protocol::{
    api::Target,
    path::Schema,
    registration::{Served, ServedVersion},
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GetParams},
    core::Request,
    error::DiscoveryError,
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
    pub async fn served(&mut self, target: &Target) -> Result<Served> {
        let name = target.to_string();
        let crds = Api::<DynamicObject>::all_with(
            self.cluster.client.clone(),
            &ApiResource::erase::<CustomResourceDefinition>(&()),
        );
        if target.group.contains('.') {
            match crds.get(&name).await.doing(format_args!("read the CRD {name}")) {
                Ok(crd) => return Ok(Served::of_crd(&crd.data)),
                Err(error) if error.has_code(404) => {}
                Err(error) => return Err(error),
            }
        }
        if let Some(served) = self.built_in.get(&name) {
            return Ok(served.clone());
        }
        let served = match self.discover(target).await {
            // An aggregated API that is down takes no writes, and must not hold up the guards of other resources.
            Err(error)
                if [401, 403, 502, 503].into_iter().any(|code| error.has_code(code)) && target.group.contains('.') =>
            {
                Served::default()
            }
            found => found?,
        };
        if served.versions.iter().any(|version| !version.schema.root.is_null()) {
            self.built_in.insert(name, served.clone());
        }
        Ok(served)
    }

    /// Looks a resource up by discovery and OpenAPI, which every user may read.
    pub(crate) async fn discover(&self, target: &Target) -> Result<Served> {
        let group = match kube::discovery::group(&self.cluster.client, &target.group).await {
            Err(kube::Error::Discovery(DiscoveryError::MissingApiGroup(_) | DiscoveryError::EmptyApiGroup(_))) => {
                return Ok(Served::default());
            }
            // The group was removed between the list of groups and the read of its versions.
            Err(kube::Error::Api(status)) if status.code == 404 => return Ok(Served::default()),
            group => group.doing(format_args!("discover {target}"))?,
        };
        let mut served = Served::default();
        for version in group.versions() {
            let mut resources = group.versioned_resources(version).into_iter();
            let Some((resource, capabilities)) = resources.find(|(it, _)| it.plural == target.resource) else {
                continue;
            };
            let status_subresource = capabilities.subresources.iter().any(|(it, _)| it.plural == "status");
            let document = self.open_api(&target.group, version).await?;
            let schema = document.map(|document| document.schema_of(&resource.kind, version)).unwrap_or_default();
            served.versions.push(ServedVersion { name: version.to_owned(), status_subresource, schema });
        }
        Ok(served)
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
