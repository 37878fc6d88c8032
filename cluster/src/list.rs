//! Lists objects page by page, so that neither the API server nor Fencepost holds a large cluster's objects at once.

use std::fmt::Debug;

use futures::{Stream, StreamExt, TryStreamExt, future::ready, stream};
use kube::{
    Api,
    api::{ListParams, ObjectList},
};
use serde::de::DeserializeOwned;

pub(crate) const PAGE_SIZE: u32 = 500;

/// The items of every page. `list` fetches one page, and is called again only when the items before it are used up.
pub fn paged<T: Clone, Page: Future<Output = kube::Result<ObjectList<T>>>>(
    mut params: ListParams,
    list: impl Fn(ListParams) -> Page,
) -> impl Stream<Item = kube::Result<T>> {
    params.limit.get_or_insert(PAGE_SIZE);
    let pages = stream::try_unfold(Some(params), move |params| {
        let page = params.clone().map(&list);
        async move {
            let Some((params, page)) = params.zip(page) else { return Ok::<_, kube::Error>(None) };
            let page = page.await?;
            let token = page.metadata.continue_.filter(|token| !token.is_empty());
            Ok(Some((page.items, token.map(|token| params.continue_token(&token)))))
        }
    });
    pages.map_ok(|items| stream::iter(items).map(Ok::<_, kube::Error>)).try_flatten()
}

/// Lists all objects that `params` selects, and keeps only what `keep` makes of them.
pub async fn filter_map<K: Clone + Debug + DeserializeOwned, T>(
    api: &Api<K>,
    params: ListParams,
    keep: impl Fn(K) -> Option<T>,
) -> kube::Result<Vec<T>> {
    let objects = paged(params, |params| async move { api.list(&params).await });
    objects.try_filter_map(|object| ready(Ok(keep(object)))).try_collect().await
}
