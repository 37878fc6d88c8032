//! Reads an object's name from Kubernetes' protobuf encoding, in which Go clients exchange the built-in kinds.

use prost::Message;

const MAGIC: &[u8] = b"k8s\0";

#[derive(Message)]
struct Envelope {
    #[prost(message, tag = "2")]
    object: Option<Object>,
}

#[derive(Message)]
struct Object {
    #[prost(message, tag = "1")]
    metadata: Option<Metadata>,
}

#[derive(Message)]
struct Metadata {
    #[prost(string, tag = "1")]
    name: String,
}

pub(super) fn name(encoded: &[u8]) -> Option<String> {
    Some(Envelope::decode(encoded.strip_prefix(MAGIC)?).ok()?.object?.metadata?.name)
}
