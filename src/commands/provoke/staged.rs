//! The proxy's part in a trial. It notes what the operator does, holds a watch, and stops a write at its fault.

use std::{sync::Arc, time::Instant};

use anyhow::Result;
use axum::{
    body::{Body, Bytes},
    http::{Method, Response, StatusCode, request::Parts},
};
use fencepost_analysis::{
    provoke::{Call, Verb},
    search::{ObjectId, OperatorWrite, WriteKind},
};
use futures::StreamExt;
use http_body_util::BodyExt;
use memchr::memmem;

use super::{
    answer::{self, Metadata},
    run::Run,
    stage::{Point, Stage},
    writes,
};

/// Before Leases, the leader's lock was a ConfigMap or an Endpoints object with this annotation.
const LEADER_ANNOTATION: &[u8] = b"control-plane.alpha.kubernetes.io/leader";

/// The error that makes the proxy close a connection without an answer.
#[derive(Debug, thiserror::Error)]
#[error("the connection is broken on purpose")]
pub(super) struct Broken;

/// Whether a write is to a leader's lock. An operator may also have Leases as children.
pub(super) fn is_election(call: &Call, body: &[u8]) -> bool {
    (call.is_for_leases() && !answer::has_an_owner(body)) || memmem::find(body, LEADER_ANNOTATION).is_some()
}

/// Passes on a call of leader election. A lock that it creates is noted, so that a successor need not wait for it.
pub(super) async fn elect(run: &Run, stage: &Stage, head: &Parts, body: Bytes) -> Result<Response<Body>> {
    let (reply, answer) = run.forward(head, body).await?.into_parts();
    let answer = answer.collect_bytes().await?;
    if let Some(lock) =
        answer::metadata(&answer).filter(|_| head.method == Method::POST && reply.status == StatusCode::CREATED)
    {
        stage.scene().locks.push(format!("{}/{}", head.uri.path(), lock.name));
    }
    Ok(Response::from_parts(reply, answer.into()))
}

/// Counts a call as under way, until it is dropped.
pub(super) struct Calling<'a>(&'a Stage);

impl<'a> Calling<'a> {
    pub(super) fn begin(stage: &'a Stage) -> Self {
        let mut scene = stage.scene();
        scene.calls += 1;
        scene.owes_retry = false;
        Self(stage)
    }
}

impl Drop for Calling<'_> {
    fn drop(&mut self) {
        let mut scene = self.0.scene();
        scene.calls -= 1;
        scene.called_at = Instant::now();
    }
}

/// Gives the resourceVersion of the moment that a list must show, if it must be old.
pub(super) fn list(stage: &Stage, call: &Call) -> Option<u64> {
    let resource = call.target.to_string();
    let mut scene = stage.scene();
    if call.verb != Verb::List || call.resource_version != "0" {
        return None;
    }
    let moment = scene.old_list.as_ref().filter(|(old, _)| *old == resource).map(|(_, moment)| *moment);
    scene.play.listed.insert(resource);
    moment
}

/// Delivers the events of a watch, except while its resource is held.
pub(super) fn watch(stage: &Stage, call: &Call, events: kube::client::Body) -> Body {
    let resource = call.target.to_string();
    stage.scene().play.watched.insert(resource.clone());
    let held = stage.held.subscribe();
    Body::from_stream(events.into_data_stream().then(move |bytes| {
        let mut held = held.clone();
        let resource = Some(resource.clone());
        async move {
            held.wait_for(|held| *held != resource).await.ok();
            bytes
        }
    }))
}

pub(super) async fn write(
    run: &Arc<Run>,
    stage: &Arc<Stage>,
    call: &Call,
    head: &Parts,
    body: Bytes,
) -> Result<Response<Body>> {
    let kind = WriteKind { verb: call.verb, resource: call.target.to_string(), subresource: call.subresource.clone() };
    stage.scene().acted_at = Instant::now();
    let calling = Calling::begin(stage);
    if let Err(error) = stage.mirror(&kind.resource, &call.version).await {
        stage.scene().gap = Some(format!("{error:#}"));
    }
    drop(calling);
    let effects = stage.read_effects();
    stage.hold_from_first_write();
    wait_for_player(stage, &kind, Point::Before).await?;

    let calling = Calling::begin(stage);
    let is_locked = answer::names_its_version(&body);
    let before = stage.scene().resource_version;
    let doomed = if call.verb == Verb::Delete { doomed(run, call, head).await } else { Ok(Vec::new()) };
    let (reply, answer) = writes::relay(run, call, head, body).await?.into_parts();
    let answer = answer.collect().await?.to_bytes();
    let write = |id, resource_version| {
        let scene = stage.scene();
        OperatorWrite {
            at: scene.began.elapsed(),
            step: scene.step(),
            kind: kind.clone(),
            id,
            resource_version,
            is_locked,
            effects,
        }
    };
    let made: Vec<_> = match answer::metadata(&answer) {
        _ if !reply.status.is_success() => Vec::new(),
        _ if call.verb == Verb::Delete => {
            let doomed = doomed.inspect_err(|error| stage.scene().gap = Some(format!("{error:#}")));
            doomed.into_iter().flatten().map(|id| write(id, before)).collect()
        }
        Some(Metadata { name, uid, resource_version, .. }) => {
            stage.scene().created.extend((reply.status == StatusCode::CREATED).then_some(uid));
            let id = ObjectId { resource: kind.resource.clone(), namespace: call.namespace.clone(), name };
            Vec::from_iter(
                resource_version.parse().ok().filter(|version| *version > before).map(|version| write(id, version)),
            )
        }
        None => Vec::new(),
    };
    let is_effective = stage.note(made);
    drop(calling);
    {
        let mut scene = stage.scene();
        scene.owes_retry =
            reply.status.is_server_error() || (reply.status == StatusCode::CONFLICT && call.verb == Verb::Update);
        scene.play.refused +=
            usize::from(!reply.status.is_success() && memmem::find(&answer, b"fencepost.dev").is_some());
    }
    if is_effective {
        wait_for_player(stage, &kind, Point::After).await?;
    }
    Ok(Response::from_parts(reply, answer.into()))
}

/// The objects that a delete removes, and whose deletion has not begun.
async fn doomed(run: &Run, call: &Call, head: &Parts) -> Result<Vec<ObjectId>> {
    let objects = writes::read_doomed(run, call, head).await?;
    let live = objects.iter().filter(|object| object["metadata"]["deletionTimestamp"].is_null());
    Ok(live.map(|object| ObjectId::of(&call.target.to_string(), object)).collect())
}

async fn wait_for_player(stage: &Stage, kind: &WriteKind, point: Point) -> Result<()> {
    let decision = stage.scene().cue(kind, point);
    let Some(decision) = decision else { return Ok(()) };
    if decision.await == Ok(true) { Ok(()) } else { Err(Broken.into()) }
}
