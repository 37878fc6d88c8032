//! Who sent a request, and how one is refused.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};

/// The `userInfo` of an admission request.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct User {
    pub username: String,
    pub uid: String,
    pub groups: Vec<String>,
    #[serde(deserialize_with = "lists_or_nulls")]
    pub extra: BTreeMap<String, Vec<String>>,
}

/// Go writes an empty list as `null`.
fn lists_or_nulls<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, Vec<String>>, D::Error> {
    let extra = BTreeMap::<String, Option<_>>::deserialize(deserializer)?;
    Ok(extra.into_iter().map(|(key, values)| (key, values.unwrap_or_default())).collect())
}

impl User {
    pub(crate) fn is_among(&self, users: &[String], groups: &[String]) -> bool {
        users.contains(&self.username) || self.groups.iter().any(|group| groups.contains(group))
    }
}

/// A refusal, as the client will see it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub reason: Reason,
    pub message: String,
}

impl Refusal {
    pub(crate) fn forbidden(message: impl Into<String>) -> Self {
        Self { reason: Reason::Forbidden, message: message.into() }
    }
}

/// The `reason` of a Kubernetes `Status`. Clients choose whether to retry by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Reason {
    Conflict,
    AlreadyExists,
    Forbidden,
    Invalid,
    BadRequest,
    InternalError,
}

impl Reason {
    /// The HTTP status code that goes with this reason.
    pub fn code(self) -> u16 {
        match self {
            Self::Conflict | Self::AlreadyExists => 409,
            Self::Forbidden => 403,
            Self::Invalid => 422,
            Self::BadRequest => 400,
            Self::InternalError => 500,
        }
    }
}
