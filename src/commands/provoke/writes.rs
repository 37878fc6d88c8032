//! Passes a write of the operator on, and reads enough around it to judge it. No failure here changes its answer.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    marker::PhantomData,
    sync::Arc,
};

use anyhow::{Context, Result};
use axum::{
    body::{Body, Bytes},
    http::{Request, Response, StatusCode, header, request::Parts},
};
use fencepost_analysis::provoke::{Arrival, Call, Finding, Update, Verb};
use fencepost_cluster::Doing;
use fencepost_protocol::{child, depth, json};
use serde_json::Value;
use tokio::sync::Mutex;

use super::{
    answer,
    run::{Kind, Run},
};
use crate::connection::object_name;

/// The updates of one object take turns, so that what is read before one of them is what it replaces.
static TURNS: [Mutex<()>; 1024] = [const { Mutex::const_new(()) }; 1024];

/// What was read before the write.
enum Before {
    Nothing,
    /// The object that an update replaces. It is `null` if the update creates it.
    Stored(Arc<Kind>, Value),
    /// The findings that a delete makes if it succeeds.
    Doomed(Vec<Finding>),
}

pub(super) async fn relay(run: &Arc<Run>, call: &Call, head: &Parts, body: Bytes) -> Result<Response<Body>> {
    // A search has its clean runs to judge by, and needs no default rules.
    if run.stage.is_some() && !run.rulebook.is_given {
        return Ok(run.forward(head, body).await?.map(Body::new));
    }
    let kind = run.follow(call).await;
    let mut arrival = arrive(run, call, kind.as_ref().ok().and_then(Option::as_deref));
    tokio::time::sleep(arrival.held).await;
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((&call.target, &call.namespace, &call.name));
    let turn = &TURNS[usize::try_from(hash % TURNS.len() as u64)?];
    let _turn = if call.verb == Verb::Update { Some(turn.lock().await) } else { None };

    arrival.held = run.now().saturating_sub(arrival.at);
    let write = Write { run, call, head, body: &body, arrival };
    let before = async { write.read_before(kind?).await }.await;
    let (reply, answer) = run.forward(head, body.clone()).await?.into_parts();
    let answer = answer.collect_bytes().await?;
    if reply.status.is_success() {
        let findings = async { write.judge(before?, reply.status, &answer).await }.await;
        match &run.stage {
            Some(stage) => stage.scene().note_findings(findings),
            None => run.state().report.count(&call.target.to_string(), findings),
        }
    }
    Ok(Response::from_parts(reply, answer.into()))
}

/// Only an update that can change a status is held, so that the operator's own edits overtake it too. A create or a
/// delete is not, because an operator can do no better than to read the live owner just before.
fn arrive(run: &Run, call: &Call, kind: Option<&Kind>) -> Arrival {
    run.wrote.notify_waiters();
    let mut state = run.state();
    let mut arrival = Arrival { at: run.now(), ..Arrival::default() };
    let has_no_subresource = kind.is_some_and(|kind| kind.is_of_interest && !kind.resolved.status_subresource);
    if run.stage.is_none() && call.verb == Verb::Update && (call.subresource == "status" || has_no_subresource) {
        arrival.held = run.schedule.write_delay(state.updates);
        state.updates += 1;
    }
    arrival.lags = state.behind.iter().map(|((resource, _), since)| (resource.clone(), *since)).collect();
    arrival
}

struct Write<'a> {
    run: &'a Arc<Run>,
    call: &'a Call,
    head: &'a Parts,
    body: &'a [u8],
    arrival: Arrival,
}

impl Write<'_> {
    async fn read_before(&self, kind: Option<Arc<Kind>>) -> Result<Before> {
        let Self { run, call, head, .. } = self;
        match (call.verb, kind) {
            (Verb::Update, Some(kind)) if kind.is_of_interest => {
                Ok(Before::Stored(kind, read(run, call, head.uri.path()).await?))
            }
            (Verb::Delete, _) if self.is_of_a_guarded_child() => {
                let mut findings = Vec::new();
                for child in read_doomed(run, call, head).await? {
                    findings.extend(self.judge_child(Some(child), None).await?);
                }
                Ok(Before::Doomed(findings))
            }
            _ => Ok(Before::Nothing),
        }
    }

    /// Gives `None` for a write that no guard is for.
    async fn judge(&self, before: Before, status: StatusCode, answer: &[u8]) -> Result<Option<Vec<Finding>>> {
        let Self { run, call, arrival, .. } = self;
        match before {
            // A server-side apply creates too.
            _ if status == StatusCode::CREATED && self.is_of_a_guarded_child() => {
                self.judge_child(None, Some(self.result(answer).await?)).await.map(Some)
            }
            Before::Stored(kind, stored) if !stored.is_null() => {
                let user = run.user.clone();
                let has_status_subresource = kind.resolved.status_subresource;
                let sent_metadata = self.sent_metadata()?;
                let result = self.result(answer).await?;
                let is_child_update = call.subresource.is_empty() && self.is_of_a_guarded_child();
                let mut findings = Vec::new();
                if is_child_update {
                    findings = self.judge_child(Some(stored.clone()), Some(result.clone())).await?;
                }
                let update = Update { user, has_status_subresource, stored, sent_metadata, result };
                findings.extend(run.state().witness.judge_update(call, arrival, &kind.guards, update));
                Ok((!findings.is_empty() || is_child_update || !kind.guards.is_empty()).then_some(findings))
            }
            Before::Doomed(findings) => Ok(Some(findings)),
            Before::Stored(..) | Before::Nothing => Ok(None),
        }
    }

    fn is_of_a_guarded_child(&self) -> bool {
        self.run.child_guards.iter().any(|guard| guard.targets(self.call))
    }

    /// Judges the write that turns the child `old` into `new`.
    async fn judge_child(&self, old: Option<Value>, new: Option<Value>) -> Result<Vec<Finding>> {
        let Self { run, call, arrival, .. } = self;
        let mut findings = Vec::new();
        for fitted in run.child_guards.iter().filter(|guard| guard.targets(call)) {
            let write = child::Write::between(fitted.guard.operator(), old.clone(), new.clone());
            let Some(write) = write.filter(|write| fitted.guard.common.selects(&write.child, None)) else { continue };
            let violations = fitted.violations(&run.cluster, call, &write).await?;
            findings.extend(run.state().witness.child_finding(
                (&fitted.guard, &fitted.fit),
                &write,
                arrival,
                violations,
            ));
        }
        Ok(findings)
    }

    /// A body in protobuf is a whole object with its resourceVersion, so the API server has checked what it had read.
    fn sent_metadata(&self) -> Result<Value> {
        let content_type = self.head.headers.get(header::CONTENT_TYPE).and_then(|it| it.to_str().ok());
        let content_type = content_type.unwrap_or_default();
        if content_type.contains("protobuf") {
            return Ok(Value::Null);
        }
        let from_yaml = || serde_saphyr::from_slice(self.body).ok().filter(|_| content_type.contains("yaml"));
        let sent = parse(self.body).or_else(from_yaml);
        let mut sent = sent.with_context(|| format!("a body in {content_type:?} cannot be read: send JSON"))?;
        Ok(sent.get_mut("metadata").map(Value::take).unwrap_or_default())
    }

    /// The object that the write has left. It is read again unless the answer holds all of it in JSON.
    async fn result(&self, answer: &[u8]) -> Result<Value> {
        let path = self.head.uri.path();
        let name = match parse(answer) {
            Some(object) if object["apiVersion"] != "meta.k8s.io/v1" => return Ok(object),
            _ if !self.call.name.is_empty() => return read(self.run, self.call, path).await,
            _ => answer::metadata(answer).map(|metadata| metadata.name),
        };
        let name = name.and_then(|name| object_name(&name).ok()).context("the answer to a create names no object")?;
        read(self.run, self.call, &format!("{path}/{name}")).await
    }
}

/// Reads what a delete is for. The query of a `deletecollection` holds its selectors.
pub(super) async fn read_doomed(run: &Run, call: &Call, head: &Parts) -> Result<Vec<Value>> {
    let found = read(run, call, head.uri.path_and_query().map_or("", |it| it.as_str())).await?;
    let doomed = if call.name.is_empty() { json::items(&found["items"]) } else { std::slice::from_ref(&found) };
    Ok(doomed.iter().filter(|object| !object.is_null()).cloned().collect())
}

/// Reads live, in JSON. It gives `null` for what does not exist.
async fn read(run: &Run, call: &Call, url: &str) -> Result<Value> {
    let request = Request::get(url.strip_suffix("/status").filter(|_| !call.subresource.is_empty()).unwrap_or(url));
    let text = run.cluster.client.request_text(request.body(Vec::new())?).await;
    match text.doing(format_args!("read {}", call.target)) {
        Err(error) if error.has_code(404) => Ok(Value::Null),
        text => parse(text?.as_bytes()).context("the API server's answer is not JSON"),
    }
}

fn parse(bytes: &[u8]) -> Option<Value> {
    depth::parse(std::str::from_utf8(bytes).ok()?, PhantomData).ok()
}
