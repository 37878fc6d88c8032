//! Reads an object's metadata from a body in JSON, or in the protobuf in which Go clients exchange the built-in kinds.

use prost::Message;
use serde::Deserialize;

const MAGIC: &[u8] = b"k8s\0";

#[derive(Message)]
struct Envelope {
    #[prost(message, tag = "2")]
    object: Option<Object>,
}

#[derive(Message, Deserialize)]
struct Object {
    #[prost(message, tag = "1")]
    metadata: Option<Metadata>,
}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    #[prost(string, tag = "1")]
    pub(super) name: String,
    #[prost(string, tag = "5")]
    pub(super) uid: String,
    #[prost(string, tag = "6")]
    pub(super) resource_version: String,
    #[prost(message, repeated, tag = "13")]
    pub(super) owner_references: Vec<OwnerReference>,
}

#[derive(Message, Deserialize)]
pub(super) struct OwnerReference {}

pub(super) fn metadata(body: &[u8]) -> Option<Metadata> {
    match body.strip_prefix(MAGIC) {
        Some(encoded) => Envelope::decode(encoded).ok()?.object?.metadata,
        None => serde_json::from_slice::<Object>(body).ok()?.metadata,
    }
}

pub(super) fn has_an_owner(body: &[u8]) -> bool {
    metadata(body).is_some_and(|it| !it.owner_references.is_empty())
}

/// Whether a request says which resourceVersion it replaces, in an object or in a JSON Patch.
pub(super) fn names_its_version(body: &[u8]) -> bool {
    metadata(body).is_some_and(|it| !it.resource_version.is_empty())
        || memchr::memmem::find(body, b"/metadata/resourceVersion").is_some()
}
