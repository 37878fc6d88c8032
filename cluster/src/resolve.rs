//! Finds a resource by any name that kubectl knows it by.

use fencepost_protocol::{
    api::Target,
    registration::{Served, ServedVersion},
};
use kube::{
    api::ApiResource,
    core::{
        GroupVersionKind,
        discovery::v2::{APIGroupDiscovery, APIVersionDiscovery},
    },
};

use crate::{Cluster, Discovery, Doing, Result};

/// A resource, in its preferred version.
pub struct Resolved {
    /// The resource's group, version, kind and plural.
    pub resource: ApiResource,
    /// False if the resource is cluster-scoped.
    pub namespaced: bool,
}

impl Resolved {
    /// Returns the guard target that covers every version of the resource.
    pub fn target(&self) -> Target {
        Target { group: self.resource.group.clone(), resource: self.resource.plural.clone(), versions: Vec::new() }
    }
}

impl Cluster {
    /// Returns the resources that `name` may mean, best match first.
    ///
    /// `name` is a plural, a singular, a kind or a short name, with or without `.group` or `.version.group`.
    pub async fn resolve(&self, name: &str) -> Result<Vec<Resolved>> {
        let name = name.to_lowercase();
        let (name, wanted_group) =
            name.split_once('.').map_or((name.as_str(), None), |(name, group)| (name, Some(group)));
        let lists = futures::try_join!(
            self.client.list_core_api_versions_aggregated(),
            self.client.list_api_groups_aggregated()
        );
        let (core, others) = lists.doing("discover the cluster's resources")?;
        let in_group = |group: APIGroupDiscovery| {
            let group_name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
            group.versions.into_iter().find_map(|APIVersionDiscovery { version, resources, .. }| {
                let version = version?;
                if wanted_group
                    .is_some_and(|wanted| wanted != group_name && wanted != format!("{version}.{group_name}"))
                {
                    return None;
                }
                resources.into_iter().find_map(|it| {
                    let (kind, plural) = (it.response_kind?.kind?, it.resource?);
                    let mut names = [&kind, &plural].into_iter().chain(&it.singular_resource).chain(&it.short_names);
                    names.any(|known| known.eq_ignore_ascii_case(name)).then(|| Resolved {
                        resource: ApiResource::from_gvk_with_plural(
                            &GroupVersionKind::gvk(&group_name, &version, &kind),
                            &plural,
                        ),
                        namespaced: it.scope.as_deref() == Some("Namespaced"),
                    })
                })
            })
        };
        Ok(core.items.into_iter().chain(others.items).filter_map(in_group).collect())
    }

    /// Returns the schema of a resolved resource. A user who may not read CRDs gets it from OpenAPI.
    pub async fn describe(&self, resolved: &Resolved) -> Result<Option<ServedVersion>> {
        let mut discovery = Discovery::new(self.clone());
        let Served { versions, .. } = match discovery.served(&resolved.target()).await {
            Err(error) if error.has_code(403) => discovery.discover(&resolved.target()).await?,
            served => served?,
        };
        Ok(versions.into_iter().find(|version| version.name == resolved.resource.version))
    }
}
