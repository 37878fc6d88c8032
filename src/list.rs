//! Lists objects page by page, so that neither the API server nor the command holds a large cluster's objects at once.

use std::fmt::Debug;

use futures::{Stream, StreamExt, TryStreamExt, future::ready, stream};
use kube::{
    Api,
    api::{ListParams, ObjectList},
};
use serde::de::DeserializeOwned;

const PAGE_SIZE: u32 = 500;

/// The items of every page. `list` fetches one page, and is called again only when the items before it are used up.
pub(crate) fn paged<T: Clone>(
    params: ListParams,
    list: impl AsyncFn(&ListParams) -> kube::Result<ObjectList<T>>,
) -> impl Stream<Item = kube::Result<T>> {
    let pages = stream::try_unfold((list, Some(params.limit(PAGE_SIZE))), |(list, params)| async move {
        let Some(params) = params else { return Ok::<_, kube::Error>(None) };
        let page = list(&params).await?;
        let next = page.metadata.continue_.filter(|token| !token.is_empty()).map(|token| params.continue_token(&token));
        Ok(Some((page.items, (list, next))))
    });
    pages.map_ok(|items| stream::iter(items).map(Ok::<_, kube::Error>)).try_flatten()
}

/// Lists all objects that `params` selects, and keeps only what `keep` makes of them.
pub(crate) async fn filter_map<K: Clone + Debug + DeserializeOwned, T>(
    api: &Api<K>,
    params: ListParams,
    keep: impl Fn(K) -> Option<T>,
) -> kube::Result<Vec<T>> {
    let objects = paged(params, async |params| api.list(params).await);
    objects.try_filter_map(|object| ready(Ok(keep(object)))).try_collect().await
}
