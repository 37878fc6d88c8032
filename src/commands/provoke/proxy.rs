//! The loopback TLS server that stands in for the API server. It passes each request on with the user's credentials.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context, Result};
use axum::{
    body::{Body, Bytes},
    http::{Request, Response, StatusCode, header, request::Parts},
};
use fencepost_analysis::provoke::{Call, Verb};
use hyper::{body::Incoming, server::conn::http1, service::service_fn, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use serde_json::json;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use super::{
    lag,
    run::Run,
    staged::{self, Broken},
    writes,
};

/// The API server itself takes no more than 3 MiB, apart from what it proxies.
const MAX_BODY: usize = 64 << 20;

pub(super) struct Proxy {
    pub(super) address: SocketAddr,
    /// The namespace that its kubeconfig names.
    pub(super) namespace: String,
    kubeconfig: NamedTempFile,
    _server: AbortOnDropHandle<()>,
}

impl Proxy {
    /// Starts to serve. The certificate and the token are new, and good for nothing once the run is over.
    pub(super) async fn start(run: Arc<Run>, namespace: &str) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot listen on 127.0.0.1")?;
        let (ca, tls) = fencepost_certs::temporary("127.0.0.1")?;
        let token = fencepost_sandbox::token()?;
        let address = listener.local_addr()?;
        let config = fencepost_sandbox::kubeconfig(&format!("https://{address}"), &ca, &token, namespace);
        let kubeconfig = NamedTempFile::with_prefix("fencepost-kubeconfig-").context("cannot make a temporary file")?;
        serde_json::to_writer_pretty(&kubeconfig, &config).context("cannot write a temporary file")?;

        // Comparing digests takes no longer for a better guess.
        let acceptor = TlsAcceptor::from(Arc::new(tls));
        let credentials = Sha256::digest(format!("Bearer {token}"));
        let server = tokio::spawn(async move {
            loop {
                let Ok((socket, _)) = listener.accept().await else {
                    tokio::time::sleep(std::time::Duration::from_millis(100)).await;
                    continue;
                };
                socket.set_nodelay(true).ok();
                let handshake = acceptor.accept(socket);
                let run = run.clone();
                let service = service_fn(move |request: Request<Incoming>| {
                    let is_known =
                        request.headers().get(header::AUTHORIZATION).map(Sha256::digest) == Some(credentials);
                    answer(run.clone(), request, is_known)
                });
                tokio::spawn(async move {
                    let stream = TokioIo::new(handshake.await.ok()?);
                    http1::Builder::new().serve_connection(stream, service).with_upgrades().await.ok()
                });
            }
        });
        Ok(Self { address, namespace: namespace.to_owned(), kubeconfig, _server: AbortOnDropHandle::new(server) })
    }

    pub(super) fn kubeconfig(&self) -> PathBuf {
        self.kubeconfig.path().to_owned()
    }
}

async fn answer(run: Arc<Run>, request: Request<Incoming>, is_known: bool) -> Result<Response<Body>, Broken> {
    if !is_known {
        return Ok(failure(StatusCode::UNAUTHORIZED, "this proxy takes only the token in the kubeconfig of its run"));
    }
    run.state().report.requests += 1;
    relay(run, request).await.or_else(|error| match error.downcast() {
        Ok(Broken) => Err(Broken),
        Err(error) => Ok(failure(StatusCode::BAD_GATEWAY, &format!("fencepost provoke: {error:#}"))),
    })
}

async fn relay(run: Arc<Run>, mut request: Request<Incoming>) -> Result<Response<Body>> {
    let upgrade = hyper::upgrade::on(&mut request);
    let (mut head, body) = request.into_parts();
    for name in
        [header::AUTHORIZATION, header::HOST, header::TRANSFER_ENCODING, header::EXPECT, header::ACCEPT_ENCODING]
    {
        head.headers.remove(name);
    }
    let body = axum::body::to_bytes(Body::new(body), MAX_BODY).await?;
    let call = Call::parse(head.method.as_str(), head.uri.path(), head.uri.query().unwrap_or_default());
    // By the clock, no Lease is delayed or judged.
    let call = call.filter(|call| run.stage.is_some() || !call.is_for_leases());
    if let Some(call) = call.clone().filter(|call| !matches!(call.verb, Verb::List | Verb::Watch)) {
        if let Some(stage) = run.stage.as_ref().filter(|_| staged::is_election(&call, &body)) {
            return staged::elect(&run, stage, &head, body).await;
        }
        // A task of its own lets a held write land after its sender has been stopped, as a real one can.
        let write = async move {
            match &run.stage {
                Some(stage) => staged::write(&run, stage, &call, &head, body).await,
                None => writes::relay(&run, &call, &head, body).await,
            }
        };
        return tokio::spawn(write).await?;
    }
    // A leader polls its lock, and is at rest all the same.
    let is_work = !head.uri.path().starts_with("/apis/coordination.k8s.io/");
    let _calling = run.stage.as_deref().filter(|_| is_work).map(staged::Calling::begin);
    if let Some(older) = older_list(&run, call.as_ref(), &head).await {
        return Ok(older.map(Body::new));
    }
    let mut response = run.forward(&head, body).await?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        tokio::spawn(splice(upgrade, hyper::upgrade::on(&mut response)));
    }
    let Some(call) = call.filter(|call| call.verb == Verb::Watch && response.status().is_success()) else {
        return Ok(response.map(Body::new));
    };
    if let Some(stage) = &run.stage {
        return Ok(response.map(|events| staged::watch(stage, &call, events)));
    }
    let follower = run.clone();
    let watched = call.clone();
    tokio::spawn(async move { follower.follow(&watched).await.ok() });
    Ok(response.map(|events| lag::delay(run.clone(), &call, events)))
}

/// There is none if the list must be current, or if etcd no longer has the older one.
async fn older_list(run: &Run, call: Option<&Call>, head: &Parts) -> Option<Response<kube::client::Body>> {
    let moment = match &run.stage {
        Some(stage) => staged::list(stage, call?)?,
        None => run.state().rewind?.resource_version,
    };
    let query = call?.older_list(head.uri.query()?, moment)?;
    let mut head = head.clone();
    head.uri = format!("{}?{query}", head.uri.path()).parse().ok()?;
    let older = run.forward(&head, Bytes::new()).await.ok().filter(|response| response.status().is_success())?;
    run.stage.iter().for_each(|stage| stage.scene().strike());
    Some(older)
}

/// Joins the two sides of an upgraded connection, such as that of `kubectl exec`.
async fn splice(client: OnUpgrade, server: OnUpgrade) -> Result<()> {
    let (client, server) = futures::try_join!(client, server)?;
    tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(server)).await?;
    Ok(())
}

fn failure(code: StatusCode, message: &str) -> Response<Body> {
    let status =
        json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code.as_u16(), "message": message});
    let mut response = Response::new(status.to_string().into());
    *response.status_mut() = code;
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"));
    response
}
