//! Parses certificates, builds the CA bundle, and checks a certificate against a bundle.

use std::time::{SystemTime, UNIX_EPOCH};

use rustls::{
    RootCertStore,
    client::{WebPkiServerVerifier, danger::ServerCertVerifier, verify_server_name},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use x509_parser::parse_x509_certificate;

use crate::provider;

/// Returns the certificates in some PEM text, and skips keys. It stops at a damaged block.
pub(crate) fn chain(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).map_while(Result::ok).collect()
}

/// Returns a certificate's `notBefore` and `notAfter`, or `None` if it does not parse.
pub(crate) fn validity(cert: &CertificateDer<'_>) -> Option<(SystemTime, SystemTime)> {
    let (_, parsed) = parse_x509_certificate(cert).ok()?;
    let validity = parsed.validity();
    Some((validity.not_before.to_datetime().into(), validity.not_after.to_datetime().into()))
}

fn is_unexpired(cert: &CertificateDer<'_>, now: SystemTime) -> bool {
    validity(cert).is_some_and(|(_, end)| end > now)
}

/// Returns when the first certificate in some PEM text expires, or `None` if there is none.
pub fn expiry(pem: &[u8]) -> Option<SystemTime> {
    validity(chain(pem).first()?).map(|(_, end)| end)
}

/// Builds the CA bundle to publish: `current`, then the CAs of `earlier` that have not expired, because replicas may
/// still serve certificates from those. Only certificates are copied, so a key in the same file is never published.
pub fn bundle(current: &[u8], earlier: &[u8], now: SystemTime) -> Vec<u8> {
    let unexpired = chain(earlier).into_iter().filter(|cert| is_unexpired(cert, now));
    let mut distinct = Vec::new();
    for cert in chain(current).into_iter().chain(unexpired) {
        if !distinct.contains(&cert) {
            distinct.push(cert);
        }
    }
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    distinct
        .iter()
        .flat_map(|cert| pem::encode_config(&pem::Pem::new("CERTIFICATE", cert.to_vec()), config).into_bytes())
        .collect()
}

/// True if a client that trusts `bundle` would accept the chain `served` for `host`.
pub(crate) fn trusts(bundle: &[u8], served: &[CertificateDer<'_>], host: &str, now: SystemTime) -> bool {
    let verify = || {
        let (leaf, intermediates) = served.split_first()?;
        let name = ServerName::try_from(host).ok()?;
        let anchors = chain(bundle);
        // Go, and so the API server, accepts a self-signed certificate that is itself in the bundle.
        if anchors.contains(leaf) {
            verify_server_name(&ParsedCertificate::try_from(leaf).ok()?, &name).ok()?;
            return is_unexpired(leaf, now).then_some(());
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(anchors);
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build().ok()?;
        let now = UnixTime::since_unix_epoch(now.duration_since(UNIX_EPOCH).ok()?);
        verifier.verify_server_cert(leaf, intermediates, &name, &[], now).ok().map(drop)
    };
    verify().is_some()
}
