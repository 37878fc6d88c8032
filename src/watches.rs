//! Watches a resource of any kind, and gives the events that a recording holds.

use std::collections::HashSet;

use fencepost_cluster::{Cluster, Resolved};
use fencepost_protocol::recording::{Event, EventType};
use futures::{Stream, StreamExt, future::ready};
use k8s_openapi::jiff::Timestamp;
use kube::{
    Api,
    api::{ApiResource, DynamicObject, TypeMeta},
    runtime::{
        WatchStreamExt,
        watcher::{self, watcher},
    },
};

pub(crate) enum Watched {
    /// `is_listed` is true if the object comes from a list, and not from a change.
    Event { event: Event, is_listed: bool },
    /// A list is complete, and had this many objects.
    Listed(usize),
    /// The watch has failed for this reason, and will be tried again.
    Interrupted(String),
    /// The API server refuses the watch for this reason. Nothing follows.
    Refused(String),
}

pub(crate) fn watch(api: Api<DynamicObject>, resource: ApiResource) -> impl Stream<Item = Watched> + Send {
    let (mut known, mut has_listed) = (HashSet::new(), false);
    let convert = move |seen| {
        let (kind, is_listed, mut object): (_, _, DynamicObject) = match seen {
            Ok(watcher::Event::Init) => {
                known.clear();
                let event = Event::gap(&resource, Timestamp::now());
                return std::mem::take(&mut has_listed).then_some(Watched::Event { event, is_listed: true });
            }
            Ok(watcher::Event::InitDone) => {
                has_listed = true;
                return Some(Watched::Listed(known.len()));
            }
            Ok(watcher::Event::InitApply(object)) => (EventType::Added, true, object),
            Ok(watcher::Event::Apply(object)) => (EventType::Modified, false, object),
            Ok(watcher::Event::Delete(object)) => (EventType::Deleted, false, object),
            Err(error) => return Some(failure(&error)),
        };
        let uid = object.metadata.uid.clone();
        let kind = match kind {
            EventType::Deleted => known.take(&uid).map_or(kind, |_| kind),
            _ if known.insert(uid) => EventType::Added,
            _ => kind,
        };
        // The items of a built-in kind's list do not say what they are.
        object.types = Some(TypeMeta { api_version: resource.api_version.clone(), kind: resource.kind.clone() });
        let (time, plural) = (Some(Timestamp::now()), Some(resource.plural.clone()));
        Some(Watched::Event {
            event: Event { kind, time, resource: plural, object: serde_json::json!(object) },
            is_listed,
        })
    };
    let events = watcher(api, watcher::Config::default()).default_backoff().map(convert).filter_map(ready).boxed();
    futures::stream::unfold(Some(events), async |events| {
        let mut events = events?;
        let next = events.next().await?;
        let rest = (!matches!(next, Watched::Refused(_))).then_some(events);
        Some((next, rest))
    })
}

fn failure(error: &watcher::Error) -> Watched {
    match error {
        watcher::Error::InitialListFailed(kube::Error::Api(status))
        | watcher::Error::WatchStartFailed(kube::Error::Api(status))
        | watcher::Error::WatchFailed(kube::Error::Api(status))
        | watcher::Error::WatchError(status) => match status.code {
            403..=405 => Watched::Refused(status.message.clone()),
            _ => Watched::Interrupted(status.message.clone()),
        },
        // The error of a parser may quote a Secret.
        _ => Watched::Interrupted("the connection broke, or the answer was not of the expected form".to_owned()),
    }
}

/// Whether the resource's objects can have a status. A custom resource may have one without the subresource.
pub(crate) async fn has_status(cluster: &Cluster, resolved: &Resolved) -> bool {
    let group = &resolved.resource.group;
    if resolved.status_subresource || !group.contains('.') || group.ends_with(".k8s.io") {
        return resolved.status_subresource;
    }
    // A kind whose schema cannot be read is watched, so that nothing is missed.
    cluster.describe(resolved).await.ok().flatten().is_none_or(|version| version.may_have_status())
}
