//! The error of a call to the API server, as one line that says what failed and why.

use std::{error::Error as _, fmt};

/// The result of a call to the API server.
pub type Result<T> = std::result::Result<T, Error>;

/// A failed call to the API server. Its text is complete, so it has no `source`.
#[derive(Debug)]
pub struct Error {
    action: String,
    cause: Box<kube::Error>,
}

impl Error {
    /// Returns the API server's Status, or `None` if the call failed without one.
    pub fn status(&self) -> Option<&kube::core::Status> {
        match &*self.cause {
            kube::Error::Api(status) => Some(status),
            _ => None,
        }
    }

    /// True if the API server answered with this HTTP status code.
    pub fn has_code(&self, code: u16) -> bool {
        self.status().is_some_and(|status| status.code == code)
    }

    /// True if the same call would fail again until someone acts: it was refused, or its answer does not decode.
    pub fn is_refusal(&self) -> bool {
        matches!(*self.cause, kube::Error::SerdeError(_))
            || self.status().is_some_and(|status| matches!(status.code, 400 | 403 | 404 | 405 | 413 | 422))
    }
}

impl std::error::Error for Error {}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot {}: ", self.action)?;
        match &*self.cause {
            kube::Error::Api(status) => f.write_str(status.message.trim()),
            // serde quotes the value that it could not decode, which may be a Secret's.
            kube::Error::SerdeError(_) => f.write_str("the API server's answer is not of the expected form"),
            other => match std::iter::successors(other.source(), |error| (*error).source()).last() {
                // Go accepts such a server, so kubectl works with it.
                Some(root) if root.to_string().contains("CaUsedAsEndEntity") => f.write_str(
                    "the API server's certificate is marked as a CA, as `openssl req -x509` marks one: sign it with a separate CA",
                ),
                Some(root) => write!(f, "{root}"),
                None => write!(f, "{other}"),
            },
        }
    }
}

/// Adds the purpose of a call to its error, as `anyhow::Context` does.
pub trait Doing<T> {
    /// Wraps the error. `action` completes "cannot …", as in "read the hash key".
    fn doing(self, action: impl fmt::Display) -> Result<T>;
}

impl<T> Doing<T> for kube::Result<T> {
    fn doing(self, action: impl fmt::Display) -> Result<T> {
        self.map_err(|cause| Error { action: action.to_string(), cause: Box::new(cause) })
    }
}
