//! The key of an installation, as it signs webhook URLs and marks text.

use hmac::{Hmac, KeyInit, Mac};
use k8s_openapi::api::core::v1::Secret;
use sha2::Sha256;

use crate::names;

/// How many bytes of an HMAC a signature keeps.
pub(crate) const SIGNATURE_BYTES: usize = 16;

/// It has the bytes of the hash key, even if they are too few for that: no write may fail for want of a signature.
#[derive(Clone)]
pub struct SigningKey(Hmac<Sha256>);

impl SigningKey {
    /// Makes a key of these bytes.
    pub fn new(bytes: &[u8]) -> Option<Self> {
        Hmac::new_from_slice(bytes).ok().filter(|_| !bytes.is_empty()).map(Self)
    }

    /// `None` if the Secret holds no key.
    pub fn from_secret(secret: &Secret) -> Option<Self> {
        Self::new(&secret.data.as_ref()?.get(names::KEY_FIELD)?.0)
    }

    /// Signs `text` for one purpose, in hexadecimal digits.
    pub(crate) fn sign(&self, purpose: &str, text: &str) -> String {
        data_encoding::HEXLOWER.encode(&self.mac(purpose, text).finalize().into_bytes()[..SIGNATURE_BYTES])
    }

    /// Takes the same time wherever the signature is wrong.
    pub(crate) fn has_signed(&self, purpose: &str, text: &str, signature: &str) -> bool {
        let Ok(bytes) = data_encoding::HEXLOWER.decode(signature.as_bytes()) else { return false };
        bytes.len() == SIGNATURE_BYTES && self.mac(purpose, text).verify_truncated_left(&bytes).is_ok()
    }

    /// What the hash key hashes starts with a zero byte, so no hash is ever a signature.
    fn mac(&self, purpose: &str, text: &str) -> Hmac<Sha256> {
        self.0.clone().chain_update(purpose).chain_update("\n").chain_update(text)
    }
}

impl PartialEq for SigningKey {
    fn eq(&self, other: &Self) -> bool {
        self.sign("id", "") == other.sign("id", "")
    }
}

impl std::fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("SigningKey")
    }
}
