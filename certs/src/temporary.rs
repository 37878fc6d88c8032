//! A CA and a serving certificate that are stored nowhere, and last as long as one process.

use std::time::{Duration, SystemTime};

use rustls::{
    ServerConfig,
    pki_types::{PrivateKeyDer, pem::PemObject},
};

use crate::{Error, Lifetimes, issue::Certificates, provider, x509::chain};

const LIFETIME: Duration = Duration::from_hours(24 * 30);

/// Returns a new CA's certificate in PEM, and the TLS configuration of a server that it vouches for as `host`.
pub fn temporary(host: &str) -> Result<(String, ServerConfig), Error> {
    let lifetimes = Lifetimes { ca: LIFETIME, leaf: LIFETIME };
    let (Certificates { ca, leaf }, _) = Certificates::default().renewed(host, lifetimes, SystemTime::now())?;
    let key = PrivateKeyDer::from_pem_slice(leaf.key.as_bytes()).map_err(|error| Error::Serve(error.to_string()))?;
    let config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain(leaf.cert.as_bytes()), key));
    Ok((ca.cert, config.map_err(|error| Error::Serve(error.to_string()))?))
}
