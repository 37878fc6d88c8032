//! Issues certificates, and decides when to renew them. The time is an argument, so tests need no clock.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PublicKeyData,
};

use crate::x509::{chain, trusts, validity};

/// A certificate is valid from this long before it is issued, so that a node whose clock is behind accepts it.
const CLOCK_SKEW: Duration = Duration::from_mins(5);

/// How long certificates last. Each is replaced after two thirds of that.
#[derive(Clone, Copy, Debug)]
pub struct Lifetimes {
    /// The lifetime of the CA.
    pub ca: Duration,
    /// The lifetime of the serving certificate.
    pub leaf: Duration,
}

/// Makes a key on P-256. With rcgen's default, P-384, each handshake takes many times as long at both ends.
pub fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

/// A certificate and its key, in PEM. It has no `Debug`, so that the key cannot reach a log.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct CertAndKey {
    pub(crate) cert: String,
    pub(crate) key: String,
}

/// What the TLS Secret holds: the CA, and the serving certificate that it signed.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Certificates {
    pub(crate) ca: CertAndKey,
    pub(crate) leaf: CertAndKey,
}

impl Certificates {
    /// Replaces each certificate that is missing, broken, due for renewal or for another `host`. Also returns when the
    /// next renewal is due.
    pub(crate) fn renewed(
        mut self,
        host: &str,
        lifetimes: Lifetimes,
        now: SystemTime,
    ) -> Result<(Self, SystemTime), rcgen::Error> {
        if self.ca.renew_at().is_none_or(|due| due <= now) {
            let key = new_key()?;
            let mut params = params(Vec::new(), lifetimes.ca, now)?;
            // Each CA needs a name of its own: verifiers choose by name, and during a rotation the bundle holds two.
            params.distinguished_name.push(
                DnType::CommonName,
                format!("Fencepost CA {}", now.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis()),
            );
            params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
            params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
            self.ca = CertAndKey { cert: params.self_signed(&key)?.pem(), key: key.serialize_pem() };
        }
        let trusted = trusts(self.ca.cert.as_bytes(), &chain(self.leaf.cert.as_bytes()), host, now);
        if !trusted || self.leaf.renew_at().is_none_or(|due| due <= now) {
            let issuer = Issuer::from_ca_cert_pem(&self.ca.cert, KeyPair::from_pem(&self.ca.key)?)?;
            let key = new_key()?;
            let mut params = params(vec![host.to_owned()], lifetimes.leaf, now)?;
            params.distinguished_name.push(DnType::CommonName, "Fencepost webhook");
            params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
            params.use_authority_key_identifier_extension = true;
            self.leaf = CertAndKey { cert: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() };
        }
        let next = self.ca.renew_at().min(self.leaf.renew_at()).unwrap_or(now);
        Ok((self, next))
    }
}

impl CertAndKey {
    /// Returns when to replace the certificate, or `None` if it does not parse or the key is not its own.
    fn renew_at(&self) -> Option<SystemTime> {
        let cert = chain(self.cert.as_bytes()).into_iter().next()?;
        let key = KeyPair::from_pem(&self.key).ok()?;
        let (_, parsed) = x509_parser::parse_x509_certificate(&cert).ok()?;
        if parsed.public_key().raw != key.subject_public_key_info() {
            return None;
        }
        let (start, end) = validity(&cert)?;
        Some(end - end.duration_since(start + CLOCK_SKEW).ok()? / 3)
    }
}

fn params(hosts: Vec<String>, lifetime: Duration, now: SystemTime) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(hosts)?;
    params.not_before = (now - CLOCK_SKEW).into();
    params.not_after = (now + lifetime).into();
    Ok(params)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bundle;

    const DAY: Duration = Duration::from_hours(24);
    const LIFETIMES: Lifetimes = Lifetimes { ca: Duration::from_hours(24 * 30), leaf: Duration::from_hours(24 * 3) };

    fn day(count: u32) -> SystemTime {
        UNIX_EPOCH + DAY * (20_000 + count)
    }

    fn on(count: u32, certificates: &Certificates) -> Certificates {
        certificates.clone().renewed("host", LIFETIMES, day(count)).unwrap().0
    }

    #[test]
    fn each_certificate_is_replaced_after_two_thirds_of_its_life() {
        let (first, next) = Certificates::default().renewed("host", LIFETIMES, day(0)).unwrap();
        assert_eq!(next, day(2));
        assert!(on(1, &first) == first);
        assert!(on(2, &first).ca == first.ca && on(2, &first).leaf != first.leaf);
        assert!(on(20, &first).ca != first.ca);
    }

    #[test]
    fn a_broken_or_misnamed_certificate_is_replaced() {
        let good = on(0, &Certificates::default());
        let wrong_key =
            Certificates { leaf: CertAndKey { key: good.ca.key.clone(), ..good.leaf.clone() }, ..good.clone() };
        assert!(on(0, &wrong_key).leaf.cert != good.leaf.cert);
        let renamed = good.clone().renewed("other", LIFETIMES, day(0)).unwrap().0;
        assert!(trusts(good.ca.cert.as_bytes(), &chain(renamed.leaf.cert.as_bytes()), "other", day(0)));
    }

    #[test]
    fn a_certificate_that_is_its_own_bundle_is_still_checked_for_name_and_age() {
        let own = on(0, &Certificates::default()).leaf.cert.into_bytes();
        let trusted = |(host, now)| trusts(&own, &chain(&own), host, day(now));
        assert_eq!([("host", 0), ("other", 0), ("host", 4)].map(trusted), [true, false, false]);
    }

    #[test]
    fn a_bundle_trusts_both_sides_of_a_rotation_and_holds_no_key() {
        let old = on(0, &Certificates::default());
        let new = on(1, &Certificates::default());
        let both = bundle((new.ca.cert.clone() + &new.ca.key).as_bytes(), old.ca.cert.as_bytes(), day(1));
        assert!([&old, &new].iter().all(|side| trusts(&both, &chain(side.leaf.cert.as_bytes()), "host", day(1))));
        assert!(!String::from_utf8_lossy(&both).contains("KEY"));
        assert_eq!(bundle(new.ca.cert.as_bytes(), &both, day(1)), both);
        assert_eq!(bundle(new.ca.cert.as_bytes(), &both, day(30)), new.ca.cert.as_bytes());
    }
}
