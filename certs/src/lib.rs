//! Issues, rotates, stores and reloads the CA and the serving certificate.
//!
//! A change of CA needs no coordination between the controller and the replicas, because each side follows one rule.
//! The controller keeps a replaced CA in the published bundle for a while ([`bundle`]). A replica switches to a new
//! certificate only once the published bundle has trusted it for a moment ([`Serving`]).

mod issue;
mod published;
mod serving;
mod store;
mod temporary;
mod x509;

pub use issue::{Lifetimes, new_key};
pub use serving::{Origin, Serving};
pub use store::{CA_FIELD, CERT_FIELD, ensure, ensure_hash_key, temporary_key};
pub use temporary::temporary;
pub use x509::{bundle, expiry};

/// Returns the crypto provider that every TLS configuration in Fencepost uses.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds quickly and is what kube's client uses")]
pub fn provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// Why the certificates or the hash key could not be made or stored.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A Secret could not be read or written.
    #[error(transparent)]
    Cluster(#[from] fencepost_cluster::Error),
    /// A key could not be generated, or a certificate could not be signed.
    #[error("cannot issue a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    /// TLS cannot use a certificate that was just issued.
    #[error("cannot serve a certificate: {0}")]
    Serve(String),
    /// The operating system gave no random bytes for the hash key.
    #[error("cannot make a hash key: the system gives no random numbers")]
    Random,
}
