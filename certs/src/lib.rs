//! Issues, rotates, stores and reloads the CA and the serving certificate.
//!
//! A change of CA needs no coordination between the controller and the replicas, because each side follows one rule.
//! The controller keeps a replaced CA in the published bundle for a while ([`bundle`]). A replica switches to a new
//! certificate only once the published bundle has trusted it for a moment ([`Serving`]).

mod issue;
mod published;
mod serving;
mod store;
mod x509;

pub use issue::Lifetimes;
pub use serving::{Origin, Serving};
pub use store::{CA_FIELD, CERT_FIELD, ensure, ensure_hash_key};
pub use x509::{bundle, expiry};

/// The one crypto provider.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds quickly and is what kube's client uses")]
pub fn provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] fencepost_cluster::Error),
    #[error("cannot issue a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    #[error("cannot make a hash key: the system gives no random numbers")]
    Random,
}
