//! How fields are hashed. Hashes are stored, so this may not change: docs/hashes.md gives the format and its vectors.

use std::fmt;

use hmac::{Hmac, KeyInit};
use k8s_openapi::api::core::v1::Secret;
use sha2::{
    Sha256,
    digest::{FixedOutput, Update},
};

/// The version of a hash, which is also how its text starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Version {
    V1,
    V2,
}

impl Version {
    /// `None` if the hash is of a later release.
    pub(crate) fn of(hash: &str) -> Option<Self> {
        let (name, _) = hash.split_once('-')?;
        [Self::V1, Self::V2].into_iter().find(|version| version.name() == name)
    }

    fn name(self) -> &'static str {
        match self {
            Self::V1 => "v1",
            Self::V2 => "v2",
        }
    }

    /// Hashes some fields, and puts the version in front.
    pub(crate) fn hash<T: AsRef<[u8]>>(self, domain: &str, fields: impl IntoIterator<Item = T>) -> String {
        let start = Fields(Sha256::default()).field(format!("fencepost/{}/{domain}", self.name()));
        format!("{}-{}", self.name(), fields.into_iter().fold(start, Fields::field).finish())
    }
}

/// Feeds length-prefixed fields to a hash, so that no two sequences of fields look alike.
pub(super) struct Fields<H>(H);

impl<H: Update + FixedOutput> Fields<H> {
    pub(super) fn new(hash: H, domain: &str) -> Self {
        Self(hash).field(format!("fencepost/v1/{domain}"))
    }

    pub(super) fn field(mut self, bytes: impl AsRef<[u8]>) -> Self {
        let bytes = bytes.as_ref();
        self.0.update(&(bytes.len() as u64).to_be_bytes());
        self.0.update(bytes);
        self
    }

    pub(super) fn finish(self) -> String {
        data_encoding::BASE32_NOPAD.encode(&self.0.finalize_fixed()).to_ascii_lowercase()
    }
}

/// The SHA-256 of some fields, as 52 base32 characters.
pub(crate) fn digest<T: AsRef<[u8]>>(domain: &str, fields: impl IntoIterator<Item = T>) -> String {
    fields.into_iter().fold(Fields::new(Sha256::default(), domain), Fields::field).finish()
}

/// The install's HMAC key. Without it, a hash of a Secret could be checked against guesses. It has no `Debug`.
pub struct HashKey(pub(super) Hmac<Sha256>);

impl HashKey {
    /// The field of the key's Secret that holds it.
    pub const FIELD: &str = crate::names::KEY_FIELD;
    /// The least number of bytes in a key.
    pub const LENGTH: usize = 32;

    /// `None` if the Secret holds no key of at least [`Self::LENGTH`] bytes.
    pub fn from_secret(secret: &Secret) -> Option<Self> {
        let key = secret.data.as_ref()?.get(Self::FIELD).filter(|key| key.0.len() >= Self::LENGTH)?;
        Hmac::new_from_slice(&key.0).ok().map(Self)
    }

    pub(super) fn id(&self) -> String {
        format!("{:.10}", Fields::new(self.0.clone(), "key-id").finish())
    }

    /// Derives the key for the digests of fields in one namespace.
    pub fn for_fields(&self, namespace: &str) -> FieldKey {
        FieldKey(Fields::new(self.0.clone(), "fields").field(namespace).finish())
    }
}

/// The key for the digests of fields that records keep. Each namespace has its own, so that nobody can confirm a guess by
/// creating a Job elsewhere.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct FieldKey(String);

impl FieldKey {
    pub(crate) fn id(&self) -> String {
        format!("{:.10}", digest("field-key-id", [&self.0]))
    }

    pub(super) fn digest(&self, path: &str, unkeyed: &str) -> String {
        format!("{:.10}", digest("keyed-field", [&self.0, path, unkeyed]))
    }
}

impl fmt::Debug for FieldKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FieldKey({})", self.id())
    }
}
