//! Reads the owner and the children that a ChildGuard's verdict needs.

use std::marker::PhantomData;

use fencepost_protocol::{
    api::Target,
    child::{ChildQuery, OwnerResource},
    depth,
};
use kube::{
    api::{GetParams, ListParams},
    core::Request,
};
use serde_json::Value;

use crate::{Cluster, Doing, Result};

/// One page of children is in memory at a time.
const PAGE: u32 = 250;

impl Cluster {
    /// Reads the owner of a child in `namespace`. It gives `null` if there is no such object.
    pub async fn owner(&self, target: &Target, resource: &OwnerResource, namespace: &str, name: &str) -> Result<Value> {
        let owners = collection(target, &resource.version, if resource.namespaced { namespace } else { "" });
        match self.read_json(owners.get(name, &GetParams::default())).await.doing(format_args!("read {target} {name}"))
        {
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

    /// Lists children live, and returns those that are `wanted`. `namespace` is empty for a cluster-scoped kind.
    pub async fn children(
        &self,
        (target, version): (&Target, &str),
        namespace: &str,
        query: &ChildQuery,
        wanted: impl Fn(&Value) -> bool,
    ) -> Result<Vec<Value>> {
        let children = collection(target, version, namespace);
        let (mut params, mut found) = (ListParams::default().labels(&query.selector).limit(PAGE), Vec::new());
        loop {
            let request = if query.metadata_only { children.list_metadata(&params) } else { children.list(&params) };
            let page = self.read_json(request).await.doing(format_args!("list {target}"))?;
            found.extend(page["items"].as_array().into_iter().flatten().filter(|child| wanted(child)).cloned());
            match page["metadata"]["continue"].as_str().filter(|token| !token.is_empty()) {
                Some(token) => params = params.continue_token(token),
                None => return Ok(found),
            }
        }
    }

    /// Sends a request whose answer may be nested more deeply than kube parses.
    pub(crate) async fn read_json(
        &self,
        request: std::result::Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> kube::Result<Value> {
        let text = self.client.request_text(request.map_err(kube::Error::BuildRequest)?).await?;
        depth::parse(&text, PhantomData).map_err(kube::Error::SerdeError)
    }
}

fn collection(target: &Target, version: &str, namespace: &str) -> Request {
    let api = if target.group.is_empty() { "api".to_owned() } else { format!("apis/{}", target.group) };
    let scope = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
    Request::new(format!("/{api}/{version}{scope}/{}", target.resource))
}
