//! The value of a flag that takes a duration.

use std::time::Duration;

use k8s_openapi::jiff::SignedDuration;

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    text.parse::<SignedDuration>()
        .ok()
        .and_then(|duration| duration.try_into().ok())
        .ok_or("write a duration such as 30s, 5m or 12h")
}
