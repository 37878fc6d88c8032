//! Who sent a request, and how one is refused.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};

/// The `userInfo` of an admission request.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct User {
    /// The name that the API server authenticated.
    pub username: String,
    /// The user's unique ID, if the authenticator gives one.
    pub uid: String,
    /// The groups that the user is in.
    pub groups: Vec<String>,
    /// Further facts from the authenticator, such as the name of the pod that a token belongs to.
    #[serde(deserialize_with = "lists_or_nulls")]
    pub extra: BTreeMap<String, Vec<String>>,
}

/// Go writes an empty list as `null`.
fn lists_or_nulls<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, Vec<String>>, D::Error> {
    let extra = BTreeMap::<String, Option<_>>::deserialize(deserializer)?;
    Ok(extra.into_iter().map(|(key, values)| (key, values.unwrap_or_default())).collect())
}

impl User {
    /// The identity that the API server gives to a ServiceAccount.
    pub fn service_account(namespace: &str, name: &str) -> Self {
        let groups = ["system:authenticated", "system:serviceaccounts", &format!("system:serviceaccounts:{namespace}")];
        let username = format!("system:serviceaccount:{namespace}:{name}");
        Self { username, groups: groups.map(str::to_owned).into(), ..Self::default() }
    }

    pub(crate) fn is_among(&self, users: &[String], groups: &[String]) -> bool {
        users.contains(&self.username) || self.groups.iter().any(|group| groups.contains(group))
    }
}

/// A refusal, as the client will see it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    /// The reason, which also decides the HTTP status code.
    pub reason: Reason,
    /// What was refused and what to do about it, for people.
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
    /// The write was stale. The client should read again and retry.
    Conflict,
    /// What the client wants to create exists already.
    AlreadyExists,
    /// The write is not allowed, and a retry will not help.
    Forbidden,
    /// The object has an invalid field.
    Invalid,
    /// The request is malformed.
    BadRequest,
    /// Fencepost could not judge the write.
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
