//! Why a review has no verdict.

/// Why a review has no verdict. It is answered with an HTTP error, to which the API server applies the entry's
/// failure policy.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ReviewError {
    #[error("{0}")]
    Malformed(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    Unavailable(String),
    #[error("no webhook is registered at this path")]
    UnknownRoute,
    #[error("the secret in this URL is missing, wrong or out of date")]
    Unauthenticated,
}

impl From<fencepost_cluster::Error> for ReviewError {
    fn from(error: fencepost_cluster::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl ReviewError {
    /// Writes a Status, whose message the API server passes on to its client.
    pub(crate) fn encode(&self) -> Vec<u8> {
        let status = serde_json::json!({
            "apiVersion": "v1",
            "kind": "Status",
            "status": "Failure",
            "code": self.code(),
            "message": self.to_string(),
        });
        status.to_string().into_bytes()
    }

    pub(crate) fn code(&self) -> u16 {
        match self {
            Self::Malformed(_) => 400,
            Self::Unauthenticated => 403,
            Self::UnknownRoute => 404,
            Self::TooLarge(_) => 413,
            Self::Unavailable(_) => 503,
        }
    }
}
