//! Stands between Fencepost and the real API server, and spoils their calls on request.

use std::{
    future::pending,
    io,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::StreamExt;
use http::{Request, Response};
use http_body_util::{BodyExt, BodyStream, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    body::{Bytes, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch, time::sleep};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{Cluster, block_on};

/// What happens to one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// It is answered with this code, and never reaches the API server.
    Refused(u16),
    /// It waits this long on its way there, and again on its way back.
    Delayed(Duration),
    /// It never reaches the API server, and its connection stays open.
    Unanswered,
    /// The API server carries it out, and then its connection breaks.
    ReplyLost,
    /// A watch is told that its version is too old.
    Expired,
}

/// Chooses the mishap of a call, if it has one, by its method and its path with the query.
type Chooser = Box<dyn FnMut(&str, &str) -> Option<Mishap> + Send>;
type Body = UnsyncBoxBody<Bytes, kube::Error>;

pub struct Proxy {
    /// Reaches the cluster through the proxy, as its admin.
    pub kubeconfig: PathBuf,
    shared: Arc<Shared>,
    _server: AbortOnDropHandle<()>,
}

struct Shared {
    upstream: kube::Client,
    chooser: Mutex<Option<Chooser>>,
    /// Whether watches deliver their events.
    flowing: watch::Sender<bool>,
    /// Ends the watches that are open.
    cut: Mutex<CancellationToken>,
}

impl Proxy {
    pub fn start(cluster: &Cluster) -> Self {
        let shared = Arc::new(Shared {
            upstream: cluster.admin.client.clone(),
            chooser: Mutex::default(),
            flowing: watch::Sender::new(true),
            cut: Mutex::default(),
        });
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let path = cluster.scratch("kubeconfig");
        let server = format!("http://{}", listener.local_addr().unwrap());
        let mut config = fencepost_sandbox::kubeconfig(&server, "", "", "default");
        config["clusters"][0]["cluster"] = json!({"server": server});
        config["users"][0]["user"] = json!({});
        std::fs::write(&path, config.to_string()).unwrap();
        let serving = shared.clone();
        let server = super::api::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).ok();
                let shared = serving.clone();
                let service = service_fn(move |request| shared.clone().relay(request));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
            }
        });
        Self { kubeconfig: path, shared, _server: server }
    }

    pub fn spoil(&self, chooser: impl FnMut(&str, &str) -> Option<Mishap> + Send + 'static) {
        *self.shared.chooser.lock().unwrap() = Some(Box::new(chooser));
    }

    /// Keeps back the events of all watches, so that every cache goes stale.
    pub fn stall_watches(&self) {
        self.shared.flowing.send_replace(false);
    }

    /// Ends all watches, with whatever events they have kept back.
    pub fn cut_watches(&self) {
        std::mem::take(&mut *self.shared.cut.lock().unwrap()).cancel();
        self.shared.flowing.send_replace(true);
    }

    pub fn heal(&self) {
        *self.shared.chooser.lock().unwrap() = None;
        self.shared.flowing.send_replace(true);
    }
}

impl Shared {
    async fn relay(self: Arc<Self>, request: Request<Incoming>) -> io::Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        let target = head.uri.to_string();
        // This comes first, so that a watch which is on its way cannot escape both a new mishap and the cut after it.
        let cut = self.cut.lock().unwrap().clone();
        let mishap = self.chooser.lock().unwrap().as_mut().and_then(|choose| choose(head.method.as_str(), &target));
        let delay = if let Some(Mishap::Delayed(delay)) = mishap { delay } else { Duration::ZERO };
        match mishap {
            Some(Mishap::Refused(code)) => return Ok(answer(code, &status(code))),
            Some(Mishap::Unanswered) => return pending().await,
            Some(Mishap::Expired) => return Ok(answer(200, &json!({"type": "ERROR", "object": status(410)}))),
            _ => {}
        }
        let mut forward = Request::builder().method(head.method).uri(&target);
        for (name, value) in head.headers.iter().filter(|(name, _)| ["accept", "content-type"].contains(&name.as_str()))
        {
            forward = forward.header(name, value);
        }
        // A task of its own, so that a late write still lands after its sender has died.
        let upstream = self.upstream.clone();
        let call = tokio::spawn(async move {
            pause(delay).await;
            upstream.send(forward.body(body.into()).unwrap()).await
        });
        let response = call.await?.map_err(io::Error::other)?;
        pause(delay).await;
        if mishap == Some(Mishap::ReplyLost) {
            return Err(io::Error::other("the reply is lost"));
        }
        let is_watch = target.contains("watch=true");
        Ok(response.map(|body| if is_watch { self.events(body, cut) } else { body.boxed_unsync() }))
    }

    fn events(&self, body: kube::client::Body, cut: CancellationToken) -> Body {
        let flowing = self.flowing.subscribe();
        let frames = BodyStream::new(body).then(move |frame| {
            let mut flowing = flowing.clone();
            async move {
                flowing.wait_for(|flowing| *flowing).await.ok();
                frame
            }
        });
        StreamBody::new(frames.take_until(cut.cancelled_owned())).boxed_unsync()
    }
}

/// Unlike a sleep, this takes no timer tick if there is nothing to wait for.
async fn pause(delay: Duration) {
    if !delay.is_zero() {
        sleep(delay).await;
    }
}

fn status(code: u16) -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": format!("injected {code}")})
}

fn answer(code: u16, body: &Value) -> Response<Body> {
    let body = Full::from(format!("{body}\n")).map_err(|never| match never {}).boxed_unsync();
    Response::builder().status(code).header("Content-Type", "application/json").body(body).unwrap()
}
