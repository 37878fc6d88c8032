//! Fencepost's manifests, embedded.
