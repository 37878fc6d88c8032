//! Reads ConfigMaps and Secrets live.

use std::collections::{BTreeMap, BTreeSet};

use fencepost_protocol::{
    guard::{SourceId, SourceKind},
    job::{Content, HashKey, Reading, Wanted},
    key::SigningKey,
    names,
};
use futures::{StreamExt, TryStreamExt, future::BoxFuture, stream};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};

use crate::{Cluster, Doing, Result};

/// A source holds up to 1 MiB, and the controller works on 16 Jobs at once.
const CONCURRENT_READS: usize = 8;

impl Cluster {
    /// Reads the wanted sources concurrently, and digests them. It reads the hash key only if one is a Secret.
    pub async fn read_config(&self, namespace: &str, wanted: &[Wanted]) -> Result<Reading> {
        Ok(self.read_each(namespace, wanted).await?.into_iter().collect())
    }

    /// Does the same, but gives a reading for each of `wanted`. A source that is wanted in several ways is read once.
    ///
    /// Each source is digested as it arrives, and then dropped, so the memory does not grow with their number.
    pub async fn read_each(&self, namespace: &str, wanted: &[Wanted]) -> Result<Vec<Reading>> {
        let ids: BTreeSet<_> = wanted.iter().map(|wanted| &wanted.id).collect();
        let key = if ids.iter().any(|id| id.kind == SourceKind::Secret) { self.hash_key().await? } else { None };
        let digest = async |id: &SourceId| {
            let content = self.content(namespace, id).await?;
            let ways = wanted.iter().enumerate().filter(|(_, wanted)| wanted.id == *id);
            let reading = |wanted| Reading::new(namespace, key.as_ref(), wanted, content.as_ref());
            Ok(ways.map(|(index, wanted)| (index, reading(wanted))).collect::<Vec<_>>())
        };
        let reads: Vec<BoxFuture<'_, Result<Vec<_>>>> = ids.into_iter().map(|id| Box::pin(digest(id)) as _).collect();
        let readings = stream::iter(reads).buffer_unordered(CONCURRENT_READS).try_concat().await?;
        Ok(BTreeMap::from_iter(readings).into_values().collect())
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

    /// Reads the hash key. Returns `None` if there is none yet.
    pub async fn hash_key(&self) -> Result<Option<HashKey>> {
        Ok(self.key_secret().await?.as_ref().and_then(HashKey::from_secret))
    }

    /// Reads the same key, for URLs and marks.
    pub async fn signing_key(&self) -> Result<Option<SigningKey>> {
        Ok(self.key_secret().await?.as_ref().and_then(SigningKey::from_secret))
    }

    async fn key_secret(&self) -> Result<Option<Secret>> {
        self.api(&self.namespace).get_opt(names::KEY_SECRET).await.doing("read the hash key")
    }
}
