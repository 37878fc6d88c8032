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

const MAX_CONNECTIONS: usize = 512;
const MAX_STREAMS: u32 = 16;
/// How much a connection buffers of a request that is not being read yet.
const HTTP1_BUFFER: usize = 64 << 10;
const HTTP2_WINDOW: u32 = 256 << 10;
/// For a handshake, and for the requests in flight at shutdown. The API server waits no longer either.
const PATIENCE: Duration = Duration::from_secs(10);
/// Longer than the API server's 90 s, so that it is the one to close an idle connection: it does not retry a reset.
const IDLE: Duration = Duration::from_mins(2);

/// With `client_ca`, only clients with a certificate from that CA get in.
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

pub struct Server {
    pub listener: TcpListener,
    /// `None` for plain HTTP.
    pub tls: Option<ServerConfig>,
    pub router: Router,
    /// How long to go on serving after the signal to stop, while the Service stops sending requests here.
    pub linger: Duration,
}

impl Server {
    /// Serves until `stop`, lingers, and returns when the last request has its answer.
    pub async fn serve(self, stop: CancellationToken) {
        let shared = Arc::new(Shared {
            acceptor: self.tls.map(|tls| Arc::new(tls).into()),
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
                    Ok((socket, _)) => drop(tasks.spawn(shared.clone().connection(socket))),
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a connection");
                        shared.evict_above(0);
                        sleep(Duration::from_millis(10)).await;
                    }
                }
            }
        };
        tokio::select! {
            () = accept => {}
            () = async { shared.stop.cancelled().await; sleep(self.linger).await } => {}
        }
        drop(self.listener);
        shared.close.cancel();
        tasks.close();
        timeout(PATIENCE, tasks.wait()).await.ok();
    }
}

struct Shared {
    acceptor: Option<TlsAcceptor>,
    service: TowerToHyperService<Router>,
    stop: CancellationToken,
    close: CancellationToken,
    connections: Mutex<HashMap<u64, Arc<Connection>>>,
    /// Orders connections and answers.
    clock: AtomicU64,
}

#[derive(Default)]
struct Connection {
    /// When it last had a review answered. Zero if never.
    last_useful: AtomicU64,
    evicted: CancellationToken,
}

impl Shared {
    fn tick(&self) -> u64 {
        self.clock.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// A new connection is never turned away, since it may be the API server's. The least useful one makes room.
    fn evict_above(&self, most: usize) {
        let mut connections = self.connections.lock().unwrap_or_else(PoisonError::into_inner);
        if connections.len() > most {
            let victim = connections
                .iter()
                .min_by_key(|(id, it)| (it.last_useful.load(Ordering::Relaxed), **id))
                .map(|(id, _)| *id);
            victim.and_then(|id| connections.remove(&id)).inspect(|victim| victim.evicted.cancel());
        }
    }

    async fn connection(self: Arc<Self>, socket: TcpStream) {
        let (id, connection) = (self.tick(), Arc::new(Connection::default()));
        self.evict_above(MAX_CONNECTIONS - 1);
        self.connections.lock().unwrap_or_else(PoisonError::into_inner).insert(id, connection.clone());
        if let Some(Err(error)) = connection.evicted.run_until_cancelled(self.greet(socket, &connection)).await {
            tracing::debug!(%error, "a connection failed");
        }
        self.connections.lock().unwrap_or_else(PoisonError::into_inner).remove(&id);
    }

    async fn greet(self: &Arc<Self>, socket: TcpStream, connection: &Arc<Connection>) -> Result<(), BoxError> {
        socket.set_nodelay(true)?;
        let Some(acceptor) = &self.acceptor else { return self.converse(Either::Left(socket), connection).await };
        match self.close.run_until_cancelled(timeout(PATIENCE, acceptor.accept(socket))).await {
            Some(handshake) => self.converse(Either::Right(handshake??), connection).await,
            None => Ok(()),
        }
    }

    async fn converse(
        self: &Arc<Self>,
        stream: Either<TcpStream, TlsStream<TcpStream>>,
        connection: &Arc<Connection>,
    ) -> Result<(), BoxError> {
        let service = hyper::service::service_fn(|request: Request<Incoming>| {
            let (shared, connection, version) = (self.clone(), connection.clone(), request.version());
            async move {
                let is_review = request.method() == Method::POST;
                let Ok(mut response) = shared.service.call(request).await;
                if is_review && response.status().is_success() {
                    connection.last_useful.store(shared.tick(), Ordering::Relaxed);
                }
                // A busy connection is thus closed between two requests, where no request can be lost.
                if shared.stop.is_cancelled() && version == Version::HTTP_11 {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, std::convert::Infallible>(response)
            }
        });
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder.http1().timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(HTTP1_BUFFER);
        builder.http2().timer(TokioTimer::new()).keep_alive_interval(IDLE).max_concurrent_streams(MAX_STREAMS);
        builder.http2().initial_connection_window_size(HTTP2_WINDOW);
        let mut conversation = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
        if let Some(ended) = self.close.run_until_cancelled(conversation.as_mut()).await {
            return ended;
        }
        conversation.as_mut().graceful_shutdown();
        conversation.await
    }
}
