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
}

impl From<fencepost_cluster::Error> for ReviewError {
    fn from(error: fencepost_cluster::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl ReviewError {
    pub(crate) fn code(&self) -> u16 {
        match self {
            Self::Malformed(_) => 400,
            Self::UnknownRoute => 404,
            Self::TooLarge(_) => 413,
            Self::Unavailable(_) => 503,
        }
    }
}
