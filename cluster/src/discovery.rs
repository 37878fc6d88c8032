//! What the API server serves of a resource: its versions, their subresources and their schemas.

use std::collections::HashMap;

use fencepost_protocol::{
    api::Target,
    path::Schema,
    registration::{Served, ServedVersion},
};
use k8s_openapi::{
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
    apimachinery::pkg::apis::meta::v1::APIResourceList,
};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GetParams},
    core::Request,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use crate::{Cluster, Doing, Result};

/// Looks resources up. Those of the API server itself are remembered, since their schemas come in megabytes.
pub struct Discovery {
    cluster: Cluster,
    built_in: HashMap<String, Served>,
}

impl Discovery {
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, built_in: HashMap::new() }
    }

    pub fn forget(&mut self) {
        self.built_in.clear();
    }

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
        let (prefix, versions) = if target.group.is_empty() {
            ("api".to_owned(), vec!["v1".to_owned()])
        } else {
            let group: Value = self.get("/apis", &target.group).await?.unwrap_or_default();
            let versions =
                group["versions"].as_array().into_iter().flatten().filter_map(|version| version["version"].as_str());
            (format!("apis/{}", target.group), versions.map(str::to_owned).collect())
        };
        let mut served = Served::default();
        for name in versions {
            let resources =
                self.get::<APIResourceList>(&format!("/{prefix}"), &name).await?.unwrap_or_default().resources;
            let Some(resource) = resources.iter().find(|resource| resource.name == target.resource) else { continue };
            let status_subresource =
                resources.iter().any(|resource| resource.name == format!("{}/status", target.resource));
            let document = self.get::<OpenApi>(&format!("/openapi/v3/{prefix}"), &name).await?;
            let schema = document.map(|document| document.schema_of(&resource.kind, &name)).unwrap_or_default();
            served.versions.push(ServedVersion { name, status_subresource, schema });
        }
        Ok(served)
    }

    async fn get<T: DeserializeOwned>(&self, parent: &str, name: &str) -> Result<Option<T>> {
        let answer = self.cluster.send(Request::new(parent).get(name, &GetParams::default())).await;
        match answer.doing(format_args!("read {parent}/{name}")) {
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
            references.extend(
                map.get("$ref").and_then(Value::as_str).and_then(|to| to.rsplit('/').next()).map(str::to_owned),
            );
            map.values_mut().for_each(|value| trim(value, references));
        }
        _ => {}
    }
}
