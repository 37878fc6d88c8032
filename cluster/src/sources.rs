//! Reads ConfigMaps and Secrets live.

use std::collections::{BTreeMap, BTreeSet};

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
        let ids: Vec<_> = wanted.iter().map(|wanted| &wanted.id).collect();
        let (key, contents) = self.key_and_contents(namespace, &ids).await?;
        Ok(Reading::new(namespace, key.as_ref(), wanted.iter().zip(contents)))
    }

    /// Does the same, but gives a reading for each of `wanted`. A source that is wanted in several ways is read once.
    pub async fn read_each(&self, namespace: &str, wanted: &[Wanted]) -> Result<Vec<Reading>> {
        let ids = Vec::from_iter(wanted.iter().map(|wanted| &wanted.id).collect::<BTreeSet<_>>());
        let (key, contents) = self.key_and_contents(namespace, &ids).await?;
        let contents: BTreeMap<_, _> = ids.into_iter().zip(contents).collect();
        let digest = |wanted: &Wanted| Reading::new(namespace, key.as_ref(), [(wanted, contents[&wanted.id].clone())]);
        Ok(wanted.iter().map(digest).collect())
    }

    async fn key_and_contents(
        &self,
        namespace: &str,
        ids: &[&SourceId],
    ) -> Result<(Option<HashKey>, Vec<Option<Content>>)> {
        let key =
            async { if ids.iter().any(|id| id.kind == SourceKind::Secret) { self.hash_key().await } else { Ok(None) } };
        let reads: Vec<BoxFuture<'_, _>> = ids.iter().map(|id| Box::pin(self.content(namespace, id)) as _).collect();
        futures::try_join!(key, stream::iter(reads).buffered(CONCURRENT_READS).try_collect::<Vec<_>>())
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
