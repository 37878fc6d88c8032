//! Reads certificates, and says who would trust them.

use std::time::{SystemTime, UNIX_EPOCH};

use rustls::{
    RootCertStore,
    client::{WebPkiServerVerifier, danger::ServerCertVerifier, verify_server_name},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use x509_parser::pem::Pem;

use crate::provider;

pub(crate) fn pems(text: &[u8]) -> impl Iterator<Item = Pem> {
    Pem::iter_from_buffer(text).map_while(Result::ok).filter(|pem| pem.label == "CERTIFICATE")
}

pub(crate) fn validity(pem: &Pem) -> Option<(SystemTime, SystemTime)> {
    let validity = pem.parse_x509().ok()?.validity().clone();
    Some((validity.not_before.to_datetime().into(), validity.not_after.to_datetime().into()))
}

/// When the first certificate in some PEM text expires. `None` if there is none.
pub fn expiry(pem: &[u8]) -> Option<SystemTime> {
    validity(&pems(pem).next()?).map(|(_, end)| end)
}

/// The CA bundle to publish: `current`, then those of `earlier` that have not expired. Replicas may still be serving
/// certificates of those. Only certificates are copied, so a key in the same file is never published.
pub fn bundle(current: &[u8], earlier: &[u8], now: SystemTime) -> Vec<u8> {
    let live = pems(earlier).filter(|pem| validity(pem).is_some_and(|(_, end)| end > now));
    let mut seen = Vec::new();
    for pem in pems(current).chain(live) {
        if !seen.contains(&pem.contents) {
            seen.push(pem.contents);
        }
    }
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    seen.into_iter()
        .flat_map(|der| pem::encode_config(&pem::Pem::new("CERTIFICATE", der), config).into_bytes())
        .collect()
}

pub(crate) fn chain(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).map_while(Result::ok).collect()
}

/// Whether a client with `bundle` would accept `served` for `host`.
pub(crate) fn trusts(bundle: &[u8], served: &[CertificateDer<'_>], host: &str, now: SystemTime) -> bool {
    let verify = || {
        let (leaf, intermediates) = served.split_first()?;
        let name = ServerName::try_from(host).ok()?;
        let anchors = chain(bundle);
        // Go, and so the API server, accepts a self-signed certificate that is itself in the bundle.
        if anchors.contains(leaf) {
            verify_server_name(&ParsedCertificate::try_from(leaf).ok()?, &name).ok()?;
            let (_, parsed) = x509_parser::parse_x509_certificate(leaf).ok()?;
            return (SystemTime::from(parsed.validity().not_after.to_datetime()) > now).then_some(());
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(anchors);
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build().ok()?;
        let now = UnixTime::since_unix_epoch(now.duration_since(UNIX_EPOCH).ok()?);
        verifier.verify_server_cert(leaf, intermediates, &name, &[], now).ok().map(drop)
    };
    verify().is_some()
}
