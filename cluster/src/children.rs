//! Reads the owner and the children that a ChildGuard's verdict needs.

use std::pin::pin;

use fencepost_protocol::{
    child::{Facts, Fields, Fit, Guard, Need, Write},
    guard::Target,
};
use kube::{
    api::{GetParams, ListParams},
    core::Request,
};
use serde_json::Value;

use crate::{Cluster, Doing, Result, items::ListReader};

/// A write of a child, and the guard that judges it.
pub struct ChildWrite<'a> {
    /// The guard.
    pub guard: &'a Guard,
    /// How it fits the cluster.
    pub fit: &'a Fit,
    /// The write.
    pub write: &'a Write,
    /// The version that the child is judged in.
    pub version: &'a str,
    /// The child's namespace. It is empty for a cluster-scoped kind.
    pub namespace: &'a str,
}

impl Cluster {
    /// Makes one live read for the verdict on a write, and adds it to `facts`.
    pub async fn read_for_child(&self, judged: &ChildWrite<'_>, need: &Need, facts: &mut Facts) -> Result<()> {
        match need {
            Need::Owner(name) => {
                facts.owner = Some(self.owner(judged.guard, judged.fit, judged.namespace, name).await?);
            }
            Need::NameHolder(name) => {
                // This is a list, so that `unique` needs no other right. The API server reads only that one object.
                let escaped = name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
                let params = ListParams::default().fields(&format!("metadata.name={escaped}"));
                facts.name_holder = Some(self.siblings(judged, &params).await?.pop().unwrap_or_default());
            }
            Need::Children(selector) => {
                facts.children = Some(self.siblings(judged, &ListParams::default().labels(selector)).await?);
            }
        }
        Ok(())
    }

    /// Reads what `guard` needs of the owner of a child in `namespace`. It gives `null` if there is no such object.
    pub async fn owner(&self, guard: &Guard, fit: &Fit, namespace: &str, name: &str) -> Result<Value> {
        let target = &guard.owner;
        let owners = collection(target, &fit.owner.version, if fit.owner.namespaced { namespace } else { "" });
        let read = async {
            let request = owners.get(name, &GetParams::default()).map_err(kube::Error::BuildRequest)?;
            let text = self.client.request_text(request).await?;
            guard.owner_fields(fit).parse(&text).map_err(kube::Error::SerdeError)
        };
        match read.await.doing(format_args!("read {target} {name}")) {
            // A version that is no longer served is a 404 too, but one that names no object.
            Err(error)
                if error.has_code(404)
                    && error.status().and_then(|status| status.details.as_ref()).is_some_and(|it| it.name == name) =>
            {
                Ok(Value::Null)
            }
            read => read,
        }
    }

    /// Lists children live, and keeps those that can matter to the write.
    async fn siblings(&self, judged: &ChildWrite<'_>, params: &ListParams) -> Result<Vec<Value>> {
        let ChildWrite { guard, fit, write, version, namespace } = judged;
        let target = &guard.spec.target;
        let children = collection(target, version, namespace);
        let fields = guard.sibling_fields(fit);
        let listed = self.list_in_one_call(&children, params, &fields, guard.siblings(fit, write)).await;
        listed.doing(format_args!("list {target}"))
    }

    /// No selector finds an ownerReference, so the list may be long. It has no pages, because each would cost a call and
    /// all but the first may cost a read of etcd. Only one item is in memory at a time, beside those that are `wanted`.
    async fn list_in_one_call(
        &self,
        collection: &Request,
        params: &ListParams,
        fields: &Fields,
        wanted: impl Fn(&Value) -> bool,
    ) -> kube::Result<Vec<Value>> {
        let request = if fields.are_metadata() { collection.list_metadata(params) } else { collection.list(params) };
        let body = pin!(self.client.request_stream(request.map_err(kube::Error::BuildRequest)?).await?);
        let mut list = ListReader::new(body);
        let mut found = Vec::new();
        while let Some(item) = list.next().await? {
            found.extend(Some(fields.parse(&item).map_err(kube::Error::SerdeError)?).filter(&wanted));
        }
        Ok(found)
    }
}

fn collection(target: &Target, version: &str, namespace: &str) -> Request {
    let api = if target.group.is_empty() { "api".to_owned() } else { format!("apis/{}", target.group) };
    let scope = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
    Request::new(format!("/{api}/{version}{scope}/{}", target.resource))
}
