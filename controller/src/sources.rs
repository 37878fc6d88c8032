//! Turns changes to ConfigMaps and Secrets into work. Only their metadata is watched, and none of it is kept.

use std::fmt::Debug;

use fencepost_cluster::{Result, watch};
use fencepost_protocol::{
    api::{SourceId, SourceKind},
    job::{Facts, Need},
    names,
};
use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{
    Resource, ResourceExt,
    core::PartialObjectMeta,
    runtime::watcher::{Config, Event},
};

use crate::{Context, index::Topic};

pub(crate) async fn follow(context: &Context) {
    // Access to Secrets is opt-in, so it is not tried until something needs it.
    let secrets = async {
        context.index.secrets_used.notified().await;
        follow_kind::<Secret>(context, SourceKind::Secret).await;
    };
    futures::join!(follow_kind::<ConfigMap>(context, SourceKind::ConfigMap), secrets);
}

async fn follow_kind<K>(context: &Context, kind: SourceKind)
where
    K: Resource<DynamicType = ()> + Clone + Debug + Send + 'static,
{
    let mut events = std::pin::pin!(watch(context.cluster.all::<PartialObjectMeta<K>>(), Config::default()));
    while let Some(event) = events.next().await {
        match event {
            Event::Init | Event::InitApply(_) => {}
            Event::InitDone => context.index.announce_all(kind),
            Event::Apply(source) | Event::Delete(source) => {
                let (namespace, name) = (source.namespace().unwrap_or_default(), source.name_any());
                if kind == SourceKind::Secret && namespace == context.cluster.namespace && name == names::KEY_SECRET {
                    context.index.announce_all(kind);
                }
                context.index.announce(&Topic::Source(namespace, SourceId { kind, name }));
            }
        }
    }
}

impl Context {
    /// Answers a need live, or from a sighting where the need allows that.
    pub(crate) async fn learn(&self, namespace: &str, need: Need, facts: &mut Facts) -> Result<()> {
        let reads_config = match &need {
            Need::ConfigUnlessStill(sources) if self.index.still(namespace, sources) => {
                facts.config = Some(sources.clone().into());
                return Ok(());
            }
            other => matches!(other, Need::Config(_) | Need::ConfigUnlessStill(_)),
        };
        let began = self.index.now();
        self.cluster.learn(namespace, need, facts).await?;
        if let Some(reading) = facts.config.as_ref().filter(|_| reads_config) {
            self.index.sighted(namespace, &reading.sources, began);
        }
        Ok(())
    }
}
