//! The keys, tokens and kubeconfigs of one run. They are new each time, and good for nothing afterwards.

use anyhow::{Result, anyhow};
use data_encoding::{BASE64, HEXLOWER};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa};
use serde_json::{Value, json};

/// A certificate for loopback, its key and its CA, in PEM.
pub struct Identity {
    /// The CA's certificate. Its key is not kept.
    pub ca: String,
    /// The certificate.
    pub cert: String,
    /// The certificate's private key.
    pub key: String,
    /// Its public key.
    pub public_key: String,
}

impl Identity {
    /// Makes one.
    pub fn new() -> Result<Self> {
        let mut ca = CertificateParams::default();
        ca.distinguished_name.push(DnType::CommonName, "fencepost-sandbox-ca");
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca.key_usages = vec![rcgen::KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(ca, fencepost_certs::new_key()?)?;
        let mut leaf = CertificateParams::new(["127.0.0.1", "localhost", "kubernetes"].map(String::from))?;
        leaf.distinguished_name.push(DnType::CommonName, "fencepost-sandbox");
        // Python checks certificates strictly, and wants this and the CA's key usage.
        leaf.use_authority_key_identifier_extension = true;
        let key = fencepost_certs::new_key()?;
        let cert = leaf.signed_by(&key, &ca)?.pem();
        Ok(Self { ca: ca.pem(), cert, key: key.serialize_pem(), public_key: key.public_key_pem() })
    }
}

/// Makes a bearer token.
pub fn token() -> Result<String> {
    let mut bytes = [0; 32];
    fencepost_certs::provider()
        .secure_random
        .fill(&mut bytes)
        .map_err(|_| anyhow!("the system gives no random numbers"))?;
    Ok(HEXLOWER.encode(&bytes))
}

/// A kubeconfig with one cluster and one user.
pub fn kubeconfig(server: &str, ca: &str, token: &str, namespace: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "sandbox",
        "clusters": [{"name": "sandbox", "cluster": {"server": server, "certificate-authority-data": BASE64.encode(ca.as_bytes())}}],
        "users": [{"name": "sandbox", "user": {"token": token}}],
        "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox", "namespace": namespace}}],
    })
}
