//! Watches a resource of any kind, and gives the events that a recording holds.
//!
//! kube's watcher cannot parse an object that is nested more than 128 deep, and cannot tell whether it has caught up.

use std::{
    collections::HashMap,
    marker::PhantomData,
    pin::pin,
    time::{Duration, Instant},
};

use fencepost_protocol::{
    depth,
    recording::{Event, EventType},
};
use futures::{AsyncBufReadExt, Stream, TryStreamExt};
use k8s_openapi::jiff::Timestamp;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, ListParams, WatchParams},
    core::Request,
};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{Cluster, Doing, Resolved, items::ListReader, list::PAGE_SIZE};

const WATCH_SECONDS: u32 = 290;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// The first list may fail for this long unreported, as it does while a new kind's storage starts.
const GRACE: Duration = Duration::from_secs(3);
/// A watch that is opened again starts with the events that it has missed. Those in this time may be old.
const BACKLOG: Duration = Duration::from_secs(2);
/// The last watch is open for a second. With its retries and a list, it may take this long.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(15);
const CATCH_UP_RETRIES: usize = 2;

/// What a watch reports.
pub enum Watched {
    /// A version of an object.
    Event {
        /// The version.
        event: Event,
        /// Whether it comes from a list, and not from a change.
        is_listed: bool,
    },
    /// A list is complete, and had this many objects.
    Listed(usize),
    /// The watch has failed for this reason, and will be tried again.
    Interrupted(String),
    /// Some writes may never be shown, for this reason.
    Missed(String),
    /// The resource cannot be watched, for this reason. Nothing follows.
    Refused(String),
}

/// Watches for ever.
pub fn watch(api: Api<DynamicObject>, resource: ApiResource) -> impl Stream<Item = Watched> + Send {
    watch_until(api, resource, CancellationToken::new())
}

/// Once `stop` is cancelled, this gives every write up to that moment, or says why it cannot, and then ends.
pub fn watch_until(
    api: Api<DynamicObject>,
    resource: ApiResource,
    stop: CancellationToken,
) -> impl Stream<Item = Watched> + Send {
    let (sender, receiver) = mpsc::channel(16);
    let request = Request::new(api.resource_url());
    let watcher =
        Watcher { client: api.into_client(), request, resource, sender, known: None, version: None, failure: None };
    let task = AbortOnDropHandle::new(tokio::spawn(watcher.run(stop)));
    futures::stream::unfold((receiver, task), async |(mut receiver, task)| {
        let next = receiver.recv().await?;
        Some((next, (receiver, task)))
    })
}

struct Watcher {
    client: Client,
    request: Request,
    resource: ApiResource,
    sender: mpsc::Sender<Watched>,
    /// The resourceVersion of each object, by UID. It is `None` until the first list is complete.
    known: Option<HashMap<String, String>>,
    /// Where the next watch starts. Without it, a list comes first.
    version: Option<String>,
    /// The last failure that was reported.
    failure: Option<String>,
}

#[derive(Deserialize)]
struct Change<'a> {
    #[serde(rename = "type")]
    kind: EventType,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Watcher {
    async fn run(mut self, stop: CancellationToken) {
        if let Some(why) = stop.run_until_cancelled(self.follow()).await {
            return self.send(Watched::Refused(why)).await;
        }
        if self.known.is_none() {
            let why = self.failure.take().unwrap_or_else(|| "the audit ended before the first list did".to_owned());
            return self.send(Watched::Refused(why)).await;
        }
        let why = match timeout(CATCH_UP_TIMEOUT, self.catch_up()).await {
            Ok(Ok(())) => return,
            Ok(Err(error)) if is_final(&error) => return self.send(Watched::Refused(error.to_string())).await,
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("the API server gave no answer within {} s", CATCH_UP_TIMEOUT.as_secs()),
        };
        self.send(Watched::Missed(format!("the watch did not work at the end: {why}"))).await;
    }

    /// Watches until the API server refuses, and returns its reason.
    async fn follow(&mut self) -> String {
        let started = Instant::now();
        let mut pause = FIRST_PAUSE;
        loop {
            let attempted = Instant::now();
            match self.attempt(WATCH_SECONDS).await {
                Err(error) if is_final(&error) => return error.to_string(),
                Err(error) if self.known.is_some() || started.elapsed() > GRACE => {
                    self.failure = Some(error.to_string());
                    self.send(Watched::Interrupted(error.to_string())).await;
                }
                _ => {}
            }
            pause = if attempted.elapsed() > LONGEST_PAUSE { FIRST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
            sleep(pause).await;
        }
    }

    /// A silent connection looks like a quiet cluster. Only a new watch shows that nothing is still to come.
    async fn catch_up(&mut self) -> crate::Result<()> {
        for _ in 0..CATCH_UP_RETRIES {
            if self.attempt(1).await.is_ok() {
                return Ok(());
            }
            sleep(FIRST_PAUSE).await;
        }
        self.attempt(1).await
    }

    /// Lists if it must, and then watches once.
    async fn attempt(&mut self, seconds: u32) -> crate::Result<()> {
        let backlog = if self.version.is_some() { BACKLOG } else { Duration::ZERO };
        if self.version.is_none() {
            self.list().await.doing(format!("list {}", self.resource.plural))?;
        }
        let watched = self.watch(seconds, backlog).await.doing(format!("watch {}", self.resource.plural));
        if watched.as_ref().is_err_and(|error| error.has_code(410)) {
            self.version = None;
        }
        watched
    }

    async fn list(&mut self) -> kube::Result<()> {
        let mut listed = HashMap::new();
        let mut params = ListParams::default().limit(PAGE_SIZE);
        let version = loop {
            let request = self.request.list(&params).map_err(kube::Error::BuildRequest)?;
            let body = pin!(self.client.request_stream(request).await?);
            let mut page = ListReader::new(body);
            if self.known.is_some() && params.continue_token.is_none() {
                let event = Event::gap(&self.resource, Timestamp::now());
                self.send(Watched::Event { event, is_listed: true }).await;
            }
            while let Some(item) = page.next().await? {
                let event = self.event(EventType::Added, &item, Some(Timestamp::now()))?;
                listed.insert(metadata(&event, "uid"), metadata(&event, "resourceVersion"));
                self.send(Watched::Event { event, is_listed: true }).await;
            }
            let metadata = page.metadata()?;
            params.continue_token = metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                break metadata.resource_version.unwrap_or_default();
            }
        };
        let missed = match &self.known {
            Some(known) => (*known != listed).then(|| "objects changed during a gap in the watch".to_owned()),
            None => self.failure.as_ref().map(|why| format!("the watch began late: {why}")),
        };
        if let Some(why) = missed {
            self.send(Watched::Missed(why)).await;
        }
        let count = listed.len();
        self.known = Some(listed);
        self.version = Some(version);
        self.send(Watched::Listed(count)).await;
        Ok(())
    }

    async fn watch(&mut self, seconds: u32, backlog: Duration) -> kube::Result<()> {
        let params = WatchParams::default().timeout(seconds);
        let request = self.request.watch(&params, self.version.as_deref().unwrap_or_default());
        let mut request = request.map_err(kube::Error::BuildRequest)?;
        // The client would decode only the first event of a compressed watch.
        request.headers_mut().insert(http::header::ACCEPT_ENCODING, http::header::HeaderValue::from_static("identity"));
        let client = self.client.clone();
        let mut lines = pin!(client.request_stream(request).await?.lines());
        let opened = Instant::now();
        while let Some(line) = lines.try_next().await.map_err(kube::Error::ReadEvents)? {
            let change: Change<'_> = serde_json::from_str(&line).map_err(kube::Error::SerdeError)?;
            if change.kind == EventType::Error {
                return Err(
                    serde_json::from_str(change.object.get()).map_or_else(kube::Error::SerdeError, kube::Error::Api)
                );
            }
            // Old heartbeats that arrive together would look like a hot loop. `managedFields` have their real time.
            let time = (opened.elapsed() >= backlog).then(Timestamp::now);
            let event = self.event(change.kind, change.object.get(), time)?;
            let uid = metadata(&event, "uid");
            let version = metadata(&event, "resourceVersion");
            // The event is sent first, so that it is asked for again if the watch is stopped meanwhile.
            if change.kind != EventType::Bookmark {
                self.send(Watched::Event { event, is_listed: false }).await;
            }
            let known = self.known.get_or_insert_default();
            match change.kind {
                EventType::Added | EventType::Modified => drop(known.insert(uid, version.clone())),
                EventType::Deleted => drop(known.remove(&uid)),
                EventType::Bookmark | EventType::Error => {}
            }
            self.version = Some(version);
        }
        Ok(())
    }

    fn event(&self, kind: EventType, text: &str, time: Option<Timestamp>) -> kube::Result<Event> {
        let mut object: serde_json::Map<String, Value> =
            depth::parse(text, PhantomData).map_err(|error| kube::Error::SerdeError(error.into()))?;
        // The items of a built-in kind's list do not say what they are.
        object.insert("apiVersion".to_owned(), self.resource.api_version.as_str().into());
        object.insert("kind".to_owned(), self.resource.kind.as_str().into());
        Ok(Event { kind, time, resource: Some(self.resource.plural.clone()), object: object.into() })
    }

    /// The task ends with the receiver, so a failure needs no handling.
    async fn send(&self, watched: Watched) {
        self.sender.send(watched).await.ok();
    }
}

fn metadata(event: &Event, field: &str) -> String {
    event.object["metadata"][field].as_str().unwrap_or_default().to_owned()
}

/// Whether the user may not watch the resource, or it is gone, or it cannot be watched at all.
fn is_final(error: &crate::Error) -> bool {
    (403..=405).any(|code| error.has_code(code))
}

/// Whether the resource's objects can have a status. A custom resource may have one without the subresource.
pub async fn has_status(cluster: &Cluster, resolved: &Resolved) -> bool {
    let group = &resolved.resource.group;
    if resolved.status_subresource || !group.contains('.') || group.ends_with(".k8s.io") {
        return resolved.status_subresource;
    }
    // A kind whose schema cannot be read is watched, so that nothing is missed.
    cluster.describe(resolved).await.ok().flatten().is_none_or(|version| version.may_have_status())
}
