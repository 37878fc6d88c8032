//! The rules rely on metadata as the API server stores it, and a file can hold any.

use kube::api::ObjectMeta;
use serde_json::Value;

/// Refuses metadata that the API server would not decode, such as a label whose value is a number.
pub(super) fn validate(object: &Value) -> Result<(), String> {
    if let Some(metadata) = object.get("metadata") {
        serde_path_to_error::deserialize::<_, ObjectMeta>(metadata).map_err(|error| format!("metadata: {error}"))?;
    }
    Ok(())
}
