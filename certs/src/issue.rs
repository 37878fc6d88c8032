//! Makes certificates, and decides when. The time is an argument.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PublicKeyData,
};

use crate::x509::{chain, pems, trusts, validity};

/// Certificates start this early, for clocks that are behind.
const SKEW: Duration = Duration::from_mins(5);

/// How long certificates last. Each is replaced after two thirds of that.
#[derive(Clone, Copy, Debug)]
pub struct Lifetimes {
    pub ca: Duration,
    pub leaf: Duration,
}

/// A certificate and its key, in PEM. It has no `Debug`.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Pair {
    pub(crate) cert: String,
    pub(crate) key: String,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Material {
    pub(crate) ca: Pair,
    pub(crate) leaf: Pair,
}

impl Material {
    /// Replaces whatever is missing, broken, old or for another `host`. Also says when to look again.
    pub(crate) fn renewed(
        mut self,
        host: &str,
        lifetimes: Lifetimes,
        now: SystemTime,
    ) -> Result<(Self, SystemTime), rcgen::Error> {
        if self.ca.due().is_none_or(|due| due <= now) {
            let (key, mut params) = (KeyPair::generate()?, params(Vec::new(), lifetimes.ca, now)?);
            // Verifiers choose among CAs by name, and a bundle holds two for a while.
            params.distinguished_name.push(
                DnType::CommonName,
                format!("Fencepost CA {}", now.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis()),
            );
            params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
            params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
            self.ca = Pair { cert: params.self_signed(&key)?.pem(), key: key.serialize_pem() };
        }
        let trusted = trusts(self.ca.cert.as_bytes(), &chain(self.leaf.cert.as_bytes()), host, now);
        if !trusted || self.leaf.due().is_none_or(|due| due <= now) {
            let issuer = Issuer::from_ca_cert_pem(&self.ca.cert, KeyPair::from_pem(&self.ca.key)?)?;
            let (key, mut params) = (KeyPair::generate()?, params(vec![host.to_owned()], lifetimes.leaf, now)?);
            params.distinguished_name.push(DnType::CommonName, "Fencepost webhook");
            params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
            params.use_authority_key_identifier_extension = true;
            self.leaf = Pair { cert: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() };
        }
        let next = self.ca.due().min(self.leaf.due()).unwrap_or(now);
        Ok((self, next))
    }
}

impl Pair {
    /// When to replace it. `None` if it does not parse, or the key is not the certificate's.
    fn due(&self) -> Option<SystemTime> {
        let (pem, key) = (pems(self.cert.as_bytes()).next()?, KeyPair::from_pem(&self.key).ok()?);
        pem.parse_x509().ok().filter(|cert| cert.public_key().raw == key.subject_public_key_info())?;
        let (start, end) = validity(&pem)?;
        Some(end - end.duration_since(start + SKEW).ok()? / 3)
    }
}

fn params(hosts: Vec<String>, lifetime: Duration, now: SystemTime) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(hosts)?;
    params.not_before = (now - SKEW).into();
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

    fn on(count: u32, material: &Material) -> Material {
        material.clone().renewed("host", LIFETIMES, day(count)).unwrap().0
    }

    #[test]
    fn each_certificate_is_replaced_after_two_thirds_of_its_life() {
        let (first, next) = Material::default().renewed("host", LIFETIMES, day(0)).unwrap();
        assert_eq!(next, day(2));
        assert!(on(1, &first) == first);
        assert!(on(2, &first).ca == first.ca && on(2, &first).leaf != first.leaf);
        assert!(on(20, &first).ca != first.ca);
    }

    #[test]
    fn a_broken_or_misnamed_certificate_is_replaced() {
        let good = on(0, &Material::default());
        let wrong_key = Material { leaf: Pair { key: good.ca.key.clone(), ..good.leaf.clone() }, ..good.clone() };
        assert!(on(0, &wrong_key).leaf.cert != good.leaf.cert);
        let renamed = good.clone().renewed("other", LIFETIMES, day(0)).unwrap().0;
        assert!(trusts(good.ca.cert.as_bytes(), &chain(renamed.leaf.cert.as_bytes()), "other", day(0)));
    }

    #[test]
    fn a_certificate_that_is_its_own_bundle_is_still_checked_for_name_and_age() {
        let own = on(0, &Material::default()).leaf.cert.into_bytes();
        let trusted = |(host, now)| trusts(&own, &chain(&own), host, day(now));
        assert_eq!([("host", 0), ("other", 0), ("host", 4)].map(trusted), [true, false, false]);
    }

    #[test]
    fn a_bundle_trusts_both_sides_of_a_rotation_and_holds_no_key() {
        let (old, new) = (on(0, &Material::default()), on(1, &Material::default()));
        let both = bundle((new.ca.cert.clone() + &new.ca.key).as_bytes(), old.ca.cert.as_bytes(), day(1));
        assert!([&old, &new].iter().all(|side| trusts(&both, &chain(side.leaf.cert.as_bytes()), "host", day(1))));
        assert!(!String::from_utf8_lossy(&both).contains("KEY"));
        assert_eq!(bundle(new.ca.cert.as_bytes(), &both, day(1)), both);
        assert_eq!(bundle(new.ca.cert.as_bytes(), &both, day(30)), new.ca.cert.as_bytes());
    }
}
