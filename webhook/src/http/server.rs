//! TLS, HTTP/1.1 and HTTP/2, the limits on connections, and the drain.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use axum::{
    BoxError, Router,
    http::{HeaderValue, Method, Request, Version, header::CONNECTION},
};
use fencepost_certs::Serving;
use futures::{Stream, StreamExt};
use hyper::{body::Incoming, service::Service};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
    service::TowerToHyperService,
};
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use tokio::{
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_util::{either::Either, sync::CancellationToken, task::TaskTracker};

const MAX_IDLE_CONNECTIONS: usize = 512;
/// By default an API server has at most 600 requests in flight, each on a connection of its own.
const MAX_CONNECTIONS: usize = 2048;
const MAX_STREAMS: u32 = 16;
/// How much a connection buffers of a request that is not being read yet.
const HTTP1_BUFFER: usize = 64 << 10;
const HTTP2_WINDOW: u32 = 256 << 10;
/// The API server gives up on a call after this long, so a slower handshake is not its own.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long requests in flight get at shutdown. The API server waits no longer for their answers.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
/// This is longer than the API server's 90 s, so that the API server closes an idle connection first. It does not retry
/// a request that meets a reset.
const IDLE_TIMEOUT: Duration = Duration::from_mins(2);

/// Builds the TLS configuration that serves the certificate of `serving`.
///
/// With `client_ca`, in PEM, only clients with a certificate from that CA may connect. The error says why that CA is
/// unusable.
pub fn tls_config(serving: Arc<Serving>, client_ca: Option<&[u8]>) -> Result<ServerConfig, String> {
    let provider = fencepost_certs::provider();
    let builder = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?;
    let builder = match client_ca {
        None => builder.with_no_client_auth(),
        Some(pem) => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).map_while(Result::ok));
            let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider).build();
            builder.with_client_cert_verifier(verifier.map_err(|_| "it holds no CA certificate in PEM")?)
        }
    };
    let mut config = builder.with_cert_resolver(serving);
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

/// An HTTP server that limits its connections, and drains them at shutdown.
pub struct Server {
    /// The socket to accept connections on.
    pub listener: TcpListener,
    /// The TLS configuration, or `None` for plain HTTP.
    pub tls: Option<ServerConfig>,
    /// The routes to serve.
    pub router: Router,
    /// How long to go on serving after the signal to stop, while the Service stops sending requests here.
    pub shutdown_delay: Duration,
}

impl Server {
    /// Serves until `stop` is cancelled and the shutdown delay has passed. Returns once the last request has its
    /// answer. Each of `updates` replaces the TLS configuration for the connections that follow.
    ///
    /// The cache of TLS sessions is part of a configuration. So a client that a new one would refuse cannot get in by
    /// resuming a session.
    pub async fn serve(self, stop: CancellationToken, updates: impl Stream<Item = ServerConfig>) {
        let mut updates = std::pin::pin!(updates);
        let shared = Arc::new(Shared {
            tls: Mutex::new(self.tls.map(Arc::new)),
            service: TowerToHyperService::new(self.router),
            stop,
            close: CancellationToken::new(),
            connections: Mutex::default(),
            clock: AtomicU64::new(0),
        });
        let tasks = TaskTracker::new();
        let accept = async {
            loop {
                match self.listener.accept().await {
                    Ok((socket, _)) => {
                        tasks.spawn(shared.clone().serve_connection(socket));
                    }
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a connection");
                        // The usual cause is that no file descriptor is left, so free one.
                        shared.evict_one_if_above(0);
                        sleep(Duration::from_millis(10)).await;
                    }
                }
            }
        };
        let update_tls = async {
            while let Some(tls) = updates.next().await {
                *shared.tls.lock().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(tls));
            }
        };
        tokio::select! {
            _ = futures::future::join(accept, update_tls) => {}
            () = async { shared.stop.cancelled().await; sleep(self.shutdown_delay).await } => {}
        }
        drop(self.listener);
        shared.close.cancel();
        tasks.close();
        timeout(DRAIN_TIMEOUT, tasks.wait()).await.ok();
    }
}

struct Shared {
    tls: Mutex<Option<Arc<ServerConfig>>>,
    service: TowerToHyperService<Router>,
    /// Is cancelled when the shutdown delay begins.
    stop: CancellationToken,
    /// Is cancelled when the shutdown delay ends, and connections must close.
    close: CancellationToken,
    connections: Mutex<HashMap<u64, Arc<Connection>>>,
    /// A logical clock, which gives each connection its ID and orders the answers.
    clock: AtomicU64,
}

#[derive(Default)]
struct Connection {
    /// When a review was last answered on this connection, or zero if none was.
    last_answered: AtomicU64,
    /// How many of its requests are being answered.
    in_flight: AtomicU64,
    evicted: CancellationToken,
}

/// Counts a request as in flight, until it is dropped.
struct InFlight(Arc<Connection>);

impl InFlight {
    fn on(connection: Arc<Connection>) -> Self {
        connection.in_flight.fetch_add(1, Ordering::Relaxed);
        Self(connection)
    }

    fn answered_at(&self, tick: u64) {
        self.0.last_answered.store(tick, Ordering::Relaxed);
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.in_flight.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Shared {
    fn tick(&self) -> u64 {
        self.clock.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// If more than `limit` connections are idle, closes the one that has gone longest without an answered review.
    ///
    /// Refusing the new connection instead would let idle clients lock the API server out. A busy one goes only in a flood.
    fn evict_one_if_above(&self, limit: usize) {
        let mut connections = self.connections.lock().unwrap_or_else(PoisonError::into_inner);
        let is_busy = |it: &Connection| it.in_flight.load(Ordering::Relaxed) > 0;
        if connections.values().filter(|it| !is_busy(it)).count() <= limit && connections.len() < MAX_CONNECTIONS {
            return;
        }
        let ranks = connections.iter().map(|(id, it)| (is_busy(it), it.last_answered.load(Ordering::Relaxed), *id));
        if let Some(connection) = ranks.min().and_then(|(.., id)| connections.remove(&id)) {
            connection.evicted.cancel();
        }
    }

    async fn serve_connection(self: Arc<Self>, socket: TcpStream) {
        let id = self.tick();
        let connection = Arc::new(Connection::default());
        self.evict_one_if_above(MAX_IDLE_CONNECTIONS - 1);
        self.connections.lock().unwrap_or_else(PoisonError::into_inner).insert(id, connection.clone());
        if let Some(Err(error)) = connection.evicted.run_until_cancelled(self.handshake(socket, &connection)).await {
            tracing::debug!(%error, "a connection failed");
        }
        self.connections.lock().unwrap_or_else(PoisonError::into_inner).remove(&id);
    }

    async fn handshake(self: &Arc<Self>, socket: TcpStream, connection: &Arc<Connection>) -> Result<(), BoxError> {
        socket.set_nodelay(true)?;
        let acceptor = self.tls.lock().unwrap_or_else(PoisonError::into_inner).clone().map(TlsAcceptor::from);
        let Some(acceptor) = acceptor else { return self.serve_http(Either::Left(socket), connection).await };
        match self.close.run_until_cancelled(timeout(HANDSHAKE_TIMEOUT, acceptor.accept(socket))).await {
            Some(tls) => self.serve_http(Either::Right(tls??), connection).await,
            None => Ok(()),
        }
    }

    async fn serve_http(
        self: &Arc<Self>,
        stream: Either<TcpStream, TlsStream<TcpStream>>,
        connection: &Arc<Connection>,
    ) -> Result<(), BoxError> {
        let service = hyper::service::service_fn(|request: Request<Incoming>| {
            let shared = self.clone();
            let version = request.version();
            let in_flight = InFlight::on(connection.clone());
            async move {
                let is_review = request.method() == Method::POST;
                let Ok(mut response) = shared.service.call(request).await;
                if is_review && response.status().is_success() {
                    in_flight.answered_at(shared.tick());
                }
                // The client then closes a busy connection between two requests, so that no request is lost.
                if shared.stop.is_cancelled() && version == Version::HTTP_11 {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, std::convert::Infallible>(response)
            }
        });
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder.http1().timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(HTTP1_BUFFER);
        builder.http2().timer(TokioTimer::new()).keep_alive_interval(IDLE_TIMEOUT).max_concurrent_streams(MAX_STREAMS);
        builder.http2().initial_connection_window_size(HTTP2_WINDOW);
        let mut serving = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
        if let Some(ended) = self.close.run_until_cancelled(serving.as_mut()).await {
            return ended;
        }
        serving.as_mut().graceful_shutdown();
        serving.await
    }
}
