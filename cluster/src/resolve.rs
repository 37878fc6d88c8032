//! Finds a resource by any name that kubectl knows it by.

use std::collections::HashSet;

use fencepost_protocol::{guard::Target, registration::ServedVersion};
use kube::{
    api::ApiResource,
    core::{
        GroupVersionKind,
        discovery::v2::{APIGroupDiscovery, APIResourceDiscovery},
    },
};

use crate::{Cluster, Discovery, Doing, Result};

/// A resource, in its preferred version.
#[derive(Clone, Debug)]
pub struct Resolved {
    /// The resource's group, version, kind and plural.
    pub resource: ApiResource,
    /// False if the resource is cluster-scoped.
    pub namespaced: bool,
    /// Whether it has a `/status` subresource.
    pub status_subresource: bool,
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
        let in_group = |group: &APIGroupDiscovery| {
            let is_wanted = |(resolved, it): &(Resolved, &APIResourceDiscovery)| {
                let ApiResource { group, version, kind, plural, .. } = &resolved.resource;
                let mut names = [kind, plural].into_iter().chain(&it.singular_resource).chain(&it.short_names);
                wanted_group.is_none_or(|wanted| wanted == group || wanted == format!("{version}.{group}"))
                    && names.any(|known| known.eq_ignore_ascii_case(name))
            };
            resources(group).find(is_wanted).map(|(resolved, _)| resolved)
        };
        Ok(self.groups().await?.iter().filter_map(in_group).collect())
    }

    /// Returns every resource that can be listed and watched, and the names of the API groups that are down.
    pub async fn watchable(&self) -> Result<(Vec<Resolved>, Vec<String>)> {
        let mut groups = self.groups().await?;
        let mut seen = HashSet::new();
        let is_down =
            |group: &mut APIGroupDiscovery| group.versions.iter().all(|it| it.freshness.as_deref() == Some("Stale"));
        let down = groups.extract_if(.., is_down).filter_map(|group| group.metadata?.name).collect();
        let watchable = groups.iter().flat_map(resources).filter(|(resolved, it)| {
            ["list", "watch"].iter().all(|verb| it.verbs.iter().any(|known| known == verb))
                && seen.insert(resolved.target())
        });
        Ok((watchable.map(|(resolved, _)| resolved).collect(), down))
    }

    async fn groups(&self) -> Result<Vec<APIGroupDiscovery>> {
        let lists = futures::try_join!(
            self.client.list_core_api_versions_aggregated(),
            self.client.list_api_groups_aggregated()
        );
        let (core, others) = lists.doing("discover the cluster's resources")?;
        Ok(core.items.into_iter().chain(others.items).collect())
    }

    /// Returns the schema of a resolved resource. A user who may not read CRDs gets it from OpenAPI.
    pub async fn describe(&self, resolved: &Resolved) -> Result<Option<ServedVersion>> {
        let served = Discovery::new(self.clone()).served_to_anyone(&resolved.target()).await?;
        Ok(served.versions.into_iter().find(|version| version.name == resolved.resource.version))
    }
}

/// The resources of a group in each of its versions, the preferred version first.
fn resources(group: &APIGroupDiscovery) -> impl Iterator<Item = (Resolved, &APIResourceDiscovery)> {
    let name = group.metadata.as_ref().and_then(|metadata| metadata.name.as_deref()).unwrap_or_default();
    let all = group.versions.iter().flat_map(|version| version.resources.iter().map(move |it| (version, it)));
    all.filter_map(move |(version, it)| {
        let kind = GroupVersionKind::gvk(name, version.version.as_ref()?, it.response_kind.as_ref()?.kind.as_ref()?);
        let resolved = Resolved {
            resource: ApiResource::from_gvk_with_plural(&kind, it.resource.as_ref()?),
            namespaced: it.scope.as_deref() == Some("Namespaced"),
            status_subresource: it.subresources.iter().any(|it| it.subresource.as_deref() == Some("status")),
        };
        Some((resolved, it))
    })
}
