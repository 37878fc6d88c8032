//! Calls a local webhook directly, as an API server would.

use std::sync::Arc;

use http_body_util::{BodyExt, Full};
use hyper::{
    body::Bytes,
    client::conn::{http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject};
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, net::TcpStream, time::timeout};
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::{PATIENCE, Reply, block_on};

#[derive(Clone, Copy, Debug)]
pub enum Protocol {
    Http1,
    Http2,
}

enum Sender {
    Http1(http1::SendRequest<Full<Bytes>>),
    Http2(http2::SendRequest<Full<Bytes>>),
}

/// One connection.
pub struct Direct {
    sender: Sender,
    pub url: http::Uri,
}

impl Direct {
    /// Connects to where an entry of a webhook configuration points, trusting only its bundle.
    pub async fn open(entry: &Value, protocol: Protocol) -> std::io::Result<Self> {
        Self::open_as(entry, protocol, None).await
    }

    /// `identity` is a client certificate and its key, in PEM.
    pub async fn open_as(entry: &Value, protocol: Protocol, identity: Option<[String; 2]>) -> std::io::Result<Self> {
        let (stream, url) = Self::secure(entry, protocol, identity).await?;
        let stream = TokioIo::new(stream);
        let sender = if let Protocol::Http1 = protocol {
            let (sender, work) = http1::handshake(stream).await.map_err(std::io::Error::other)?;
            tokio::spawn(work);
            Sender::Http1(sender)
        } else {
            let (sender, work) = http2::handshake(TokioExecutor::new(), stream).await.map_err(std::io::Error::other)?;
            tokio::spawn(work);
            Sender::Http2(sender)
        };
        Ok(Self { sender, url })
    }

    async fn secure(
        entry: &Value,
        protocol: Protocol,
        identity: Option<[String; 2]>,
    ) -> std::io::Result<(TlsStream<TcpStream>, http::Uri)> {
        let url: http::Uri = entry["clientConfig"]["url"].as_str().unwrap().parse().unwrap();
        let bundle =
            data_encoding::BASE64.decode(entry["clientConfig"]["caBundle"].as_str().unwrap().as_bytes()).unwrap();
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&bundle).flatten());
        let builder = rustls::ClientConfig::builder_with_provider(fencepost_certs::provider())
            .with_safe_default_protocol_versions();
        let builder = builder.unwrap().with_root_certificates(roots);
        let mut config = match identity {
            Some([cert, key]) => builder
                .with_client_auth_cert(
                    vec![CertificateDer::from_pem_slice(cert.as_bytes()).unwrap()],
                    PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap(),
                )
                .unwrap(),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![if let Protocol::Http1 = protocol { b"http/1.1".into() } else { b"h2".into() }];
        let socket = TcpStream::connect(url.authority().unwrap().as_str()).await?;
        socket.set_nodelay(true)?;
        let name = ServerName::try_from(url.host().unwrap().to_owned()).unwrap();
        Ok((TlsConnector::from(Arc::new(config)).connect(name, socket).await?, url))
    }

    pub fn connect(entry: &Value, protocol: Protocol) -> Self {
        block_on(Self::open(entry, protocol)).unwrap()
    }

    /// Sends all but the last byte of a review, and keeps the connection open.
    pub fn stall(entry: &Value, size: usize) -> TlsStream<TcpStream> {
        block_on(async {
            let (mut stream, url) = Self::secure(entry, Protocol::Http1, None).await.unwrap();
            let head = format!("POST {} HTTP/1.1\r\nHost: fencepost\r\nContent-Length: {size}\r\n\r\n", url.path());
            stream.write_all(&[head.into_bytes(), vec![b' '; size - 1]].concat()).await.unwrap();
            stream.flush().await.unwrap();
            stream
        })
    }

    /// The status code and the body of the answer.
    pub async fn exchange(&mut self, body: Bytes) -> hyper::Result<(u16, Bytes)> {
        let request =
            http::Request::post(&self.url).header("Content-Type", "application/json").header("Host", "fencepost");
        let response = match &mut self.sender {
            Sender::Http1(sender) => {
                sender.ready().await?;
                sender.send_request(request.uri(self.url.path()).body(Full::new(body)).unwrap()).await?
            }
            Sender::Http2(sender) => sender.send_request(request.body(Full::new(body)).unwrap()).await?,
        };
        Ok((response.status().as_u16(), response.into_body().collect().await?.to_bytes()))
    }

    pub fn send(&mut self, body: impl Into<Bytes>) -> Reply {
        let (code, body) = block_on(async { timeout(*PATIENCE, self.exchange(body.into())).await }).unwrap().unwrap();
        Reply { code, body: serde_json::from_slice(&body).unwrap(), warnings: Vec::new() }
    }

    /// The review of a write to a Widget's status.
    pub fn review(namespace: &str, old: &Value, new: &Value) -> Value {
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
            "uid": "705ab4f5-6393-11e8-b7cc-42010a800002", "operation": "UPDATE", "namespace": namespace, "name": "it",
            "kind": {"group": "example.com", "version": "v1", "kind": "Widget"},
            "resource": {"group": "example.com", "version": "v1", "resource": "widgets"}, "subResource": "status",
            "userInfo": {"username": "operator", "groups": ["system:authenticated"]}, "oldObject": old, "object": new,
        }})
    }
}
