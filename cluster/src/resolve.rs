//! Finds a resource by any name that kubectl knows it by.

use fencepost_protocol::{
    api::Target,
    registration::{Served, ServedVersion},
};
use kube::api::ApiResource;
use serde_json::Value;

use crate::{Cluster, Discovery, Doing, Result};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// A resource, in its preferred version.
pub struct Resolved {
    pub resource: ApiResource,
    pub namespaced: bool,
}

impl Resolved {
    pub fn target(&self) -> Target {
        Target { group: self.resource.group.clone(), resource: self.resource.plural.clone(), versions: Vec::new() }
    }
}

impl Cluster {
    /// `name` is a plural, a singular, a kind or a short name, with or without `.group` or `.version.group`. Best match first.
    pub async fn resolve(&self, name: &str) -> Result<Vec<Resolved>> {
        let name = name.to_lowercase();
        let (name, wanted_group) =
            name.split_once('.').map_or((name.as_str(), None), |(name, group)| (name, Some(group)));
        let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let mut found = Vec::<Resolved>::new();
        for root in ["/api", "/apis"] {
            let request = http::Request::get(root).header(http::header::ACCEPT, AGGREGATED).body(Vec::new());
            let groups: Value = self
                .send(request.map_err(kube::core::request::Error::BuildRequest))
                .await
                .doing("discover the cluster's resources")?;
            for group in items(&groups["items"]) {
                let group_name = group["metadata"]["name"].as_str().unwrap_or_default();
                let resources = items(&group["versions"]).into_iter().flat_map(|version| {
                    items(&version["resources"]).into_iter().map(move |resource| (version["version"].clone(), resource))
                });
                let mut matches = resources.filter(|(version, it)| {
                    let versioned = format!("{}.{group_name}", version.as_str().unwrap_or_default());
                    let names = [&it["resource"], &it["singularResource"], &it["responseKind"]["kind"]]
                        .into_iter()
                        .cloned()
                        .chain(items(&it["shortNames"]));
                    wanted_group.is_none_or(|wanted| wanted == group_name || wanted == versioned)
                        && names
                            .into_iter()
                            .any(|known| known.as_str().is_some_and(|known| known.eq_ignore_ascii_case(name)))
                });
                found.extend(matches.next().map(|(version, it)| {
                    let [version, kind, plural] = [&version, &it["responseKind"]["kind"], &it["resource"]]
                        .map(|text| text.as_str().unwrap_or_default());
                    let resource = ApiResource::from_gvk_with_plural(
                        &kube::core::GroupVersionKind::gvk(group_name, version, kind),
                        plural,
                    );
                    Resolved { resource, namespaced: it["scope"] == "Namespaced" }
                }));
            }
        }
        Ok(found)
    }

    /// The schema of a resolved resource. It needs no right to read CRDs.
    pub async fn describe(&self, resolved: &Resolved) -> Result<Option<ServedVersion>> {
        let mut discovery = Discovery::new(self.clone());
        let Served { versions, .. } = match discovery.served(&resolved.target()).await {
            Err(error) if error.has_code(403) => discovery.discover(&resolved.target()).await?,
            served => served?,
        };
        Ok(versions.into_iter().find(|version| version.name == resolved.resource.version))
    }
}
