//! Turns changes to ConfigMaps and Secrets into work. Only their metadata is watched, and none of it is kept.

use std::fmt::Debug;

use fencepost_cluster::watch;
use fencepost_protocol::{
    guard::{SourceId, SourceKind},
    names,
};
use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{
    Resource, ResourceExt,
    core::PartialObjectMeta,
    runtime::watcher::{Config, Event},
};

use crate::{Context, index::Dependency};

/// Watches ConfigMaps and Secrets for ever, and reports each change to the index.
pub(crate) async fn follow(context: &Context) {
    // Access to Secrets is opt-in, so the watch starts only once something depends on a Secret.
    let secrets = async {
        context.index.secrets_used.notified().await;
        watch_kind::<Secret>(context, SourceKind::Secret).await;
    };
    futures::join!(watch_kind::<ConfigMap>(context, SourceKind::ConfigMap), secrets);
}

async fn watch_kind<K>(context: &Context, kind: SourceKind)
where
    K: Resource<DynamicType = ()> + Clone + Debug + Send + 'static,
{
    let mut events = std::pin::pin!(watch(context.cluster.all::<PartialObjectMeta<K>>(), Config::default()));
    while let Some(event) = events.next().await {
        match event {
            Event::Init | Event::InitApply(_) => {}
            Event::InitDone => context.index.notify_all_changed(kind),
            Event::Apply(source) | Event::Delete(source) => {
                let namespace = source.namespace().unwrap_or_default();
                let name = source.name_any();
                // The digest of every Secret depends on the hash key.
                if kind == SourceKind::Secret && namespace == context.cluster.namespace && name == names::KEY_SECRET {
                    context.index.notify_all_changed(kind);
                }
                context.index.notify_changed(&Dependency::Source(namespace, SourceId { kind, name }));
            }
        }
    }
}
