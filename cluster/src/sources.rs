//! Reads ConfigMaps and Secrets live.

use fencepost_protocol::{
    api::{SourceId, SourceKind},
    job::{Content, HashKey, Reading, Wanted},
    names,
};
use futures::{StreamExt, TryStreamExt, future::BoxFuture, stream};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};

use crate::{Cluster, Doing, Result};

const CONCURRENT_READS: usize = 16;

impl Cluster {
    /// Reads the wanted sources concurrently, and digests them. It reads the hash key only if one is a Secret.
    pub async fn read_config(&self, namespace: &str, wanted: &[Wanted]) -> Result<Reading> {
        let key = async {
            if wanted.iter().any(|wanted| wanted.id.kind == SourceKind::Secret) {
                self.hash_key().await
            } else {
                Ok(None)
            }
        };
        let reads: Vec<BoxFuture<'_, _>> =
            wanted.iter().map(|wanted| Box::pin(self.content(namespace, &wanted.id)) as _).collect();
        let (key, contents) =
            futures::try_join!(key, stream::iter(reads).buffered(CONCURRENT_READS).try_collect::<Vec<_>>())?;
        Ok(Reading::new(namespace, key.as_ref(), wanted.iter().zip(contents)))
    }

    /// Reads the data of a ConfigMap or a Secret. Returns `None` if it does not exist.
    pub async fn content(&self, namespace: &str, id: &SourceId) -> Result<Option<Content>> {
        let content = match id.kind {
            SourceKind::ConfigMap => {
                self.api::<ConfigMap>(namespace).get_opt(&id.name).await.map(|found| found.map(Content::from))
            }
            SourceKind::Secret => {
                self.api::<Secret>(namespace).get_opt(&id.name).await.map(|found| found.map(Content::from))
            }
        };
        content.doing(format_args!("read {id} in namespace {namespace}"))
    }

    async fn hash_key(&self) -> Result<Option<HashKey>> {
        let secret = self.api::<Secret>(&self.namespace).get_opt(names::KEY_SECRET).await.doing("read the hash key")?;
        Ok(secret.as_ref().and_then(HashKey::from_secret))
    }
}
