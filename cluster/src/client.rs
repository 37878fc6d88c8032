//! Builds a client that accepts the API servers that kubectl accepts.
//!
//! Go trusts a server whose own certificate is in the kubeconfig, even if that certificate is marked as a CA, which is
//! what `openssl req -x509` makes. rustls does not, and kube offers no way to change just the verifier. So if the
//! kubeconfig's certificates name the server, and only then, the client is assembled here.

use std::{sync::Arc, time::Duration};

use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{client::legacy, rt::TokioExecutor};
use kube::{
    Client, Config,
    client::{ClientBuilder, ConfigExt, retry::RetryPolicy},
};
use rustls::{
    DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use tower::{BoxError, ServiceBuilder, retry::RetryLayer, timeout::TimeoutLayer};

/// A connection that is silent for this long has died. The limit is just above the length of a watch.
const READ_TIMEOUT: Duration = Duration::from_secs(310);
/// How long a response may take to begin. It is just above the 34 s after which the API server gives up on a write.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(35);

/// Builds a client for `config`, with timeouts so that no call hangs for ever. It does not connect yet.
pub fn client(mut config: Config) -> kube::Result<Client> {
    config.read_timeout = Some(READ_TIMEOUT);
    let deadline = TimeoutLayer::new(RESPONSE_TIMEOUT);
    let standard_client = |config| Ok(ClientBuilder::try_from(config)?.with_layer(&deadline).build());
    let host = config.tls_server_name.as_deref().or(config.cluster_url.host()).unwrap_or_default();
    let Ok(name) = ServerName::try_from(host.trim_matches(['[', ']']).to_owned()) else {
        return standard_client(config);
    };
    let names_the_server = |cert: &CertificateDer<'_>| {
        ParsedCertificate::try_from(cert).is_ok_and(|cert| verify_server_name(&cert, &name).is_ok())
    };
    let roots: Vec<_> = config.root_cert.iter().flatten().cloned().map(CertificateDer::from).collect();
    if config.proxy_url.is_some()
        || config.accept_invalid_certs
        || roots.is_empty()
        || !roots.iter().all(names_the_server)
    {
        return standard_client(config);
    }

    let mut tls = config.rustls_client_config()?;
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(roots.iter().cloned());
    let standard = WebPkiServerVerifier::builder_with_provider(store.into(), tls.crypto_provider().clone())
        .build()
        .map_err(|error| kube::Error::Service(error.into()))?;
    tls.dangerous().set_certificate_verifier(Arc::new(PinnedCertificates { certs: roots, standard }));
    let mut tcp = legacy::connect::HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    tcp.set_keepalive(Some(READ_TIMEOUT / 10));
    let https = HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_or_http()
        .with_server_name_resolver(FixedServerNameResolver::new(name));
    let service = ServiceBuilder::new()
        .layer(&deadline)
        .layer(config.base_uri_layer())
        .option_layer(config.default_retry.then(|| RetryLayer::new(RetryPolicy::server_retry())))
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(legacy::Client::builder(TokioExecutor::new()).build(https.enable_http1().wrap_connector(tcp)));
    Ok(Client::new(service, config.default_namespace))
}

/// Accepts a server that has one of these very certificates, or one that they have signed.
///
/// A certificate that names the server may still be its CA: kubeadm's has the name `kubernetes`.
#[derive(Debug)]
struct PinnedCertificates {
    certs: Vec<CertificateDer<'static>>,
    standard: Arc<WebPkiServerVerifier>,
}

impl ServerCertVerifier for PinnedCertificates {
    fn verify_server_cert(
        &self,
        cert: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.certs.contains(cert) {
            Ok(ServerCertVerified::assertion())
        } else {
            self.standard.verify_server_cert(cert, intermediates, name, ocsp_response, now)
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.standard.verify_tls12_signature(message, cert, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.standard.verify_tls13_signature(message, cert, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.standard.supported_verify_schemes()
    }
}
