//! Checks whether an object that `read-from` names is still as its writer read it.

use fencepost_protocol::{
    User,
    status::{Read, ReadKind, Seen},
};
use kube::{
    ResourceExt,
    api::ApiResource,
    core::GroupVersionKind,
    discovery::{self, Scope},
    error::DiscoveryError,
};

use crate::{Cluster, Doing, Result, access::Permission};

impl Cluster {
    /// The writer must be allowed to get the object, or the verdict would leak its version.
    pub(crate) async fn check_read(&self, writer: &User, read: &Read) -> Result<Seen> {
        let Some((resource, namespace)) = self.locate(read).await? else { return Ok(Seen::Unresolved) };
        let permission = Permission::new("get", &resource.group, &resource.plural).within(namespace).named(&read.name);
        if !self.allows(writer, &permission).await? {
            return Ok(Seen::Forbidden);
        }
        if read.kind == ReadKind::Job && !read.is_absent() {
            let Some(job) = self.job(namespace, &read.name, &read.at).await? else { return Ok(Seen::OutOfDate) };
            let live = self.read_config(namespace, &job.stamped_sources()).await?;
            return Ok(if job.is_current(&live) { Seen::Current } else { Seen::OutOfDate });
        }
        let api = self.dynamic(&resource, Some(namespace).filter(|name| !name.is_empty()));
        let live = api.get_metadata_opt(&read.name).await.doing(format_args!("read {read}"))?;
        Ok(read.compare(live.and_then(|live| live.resource_version()).as_deref()))
    }

    /// Finds the resource that `read` names, and its namespace, which is empty for a cluster-scoped kind.
    async fn locate<'a>(&self, read: &'a Read) -> Result<Option<(ApiResource, &'a str)>> {
        let (group, plural) = read.group_resource();
        if read.kind != ReadKind::Other {
            let resource = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, "v1", ""), plural);
            return Ok(Some((resource, &read.namespace)));
        }
        let served = match discovery::group(&self.client, group).await {
            Err(kube::Error::Discovery(DiscoveryError::MissingApiGroup(_))) => return Ok(None),
            served => served.doing(format_args!("discover the group {group:?}"))?.resources_by_stability(),
        };
        Ok(served.into_iter().find(|(resource, _)| resource.plural == plural).and_then(|(resource, abilities)| {
            match abilities.scope {
                Scope::Cluster => Some((resource, "")),
                Scope::Namespaced => (!read.namespace.is_empty()).then_some((resource, read.namespace.as_str())),
            }
        }))
    }
}
