//! Why a Job is held, and how its stamp says so.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Wait {
    /// A ConfigMap or Secret that the pod requires, such as `configmaps/app`. A later version's reason reads as one too.
    Source(String),
    HashKey,
    Approval,
    Rerun,
    Claim,
    Pin,
    /// The Job of this name, which has the claim.
    Job(String),
}

impl Wait {
    /// The reason without the name of any object.
    pub fn kind(&self) -> &str {
        match self {
            Self::Source(id) => id.split_once('/').map_or(id, |(resource, _)| resource),
            Self::HashKey => "hash-key",
            Self::Approval => "approval",
            Self::Rerun => "rerun",
            Self::Claim => "claim",
            Self::Pin => "pin",
            Self::Job(_) => "jobs",
        }
    }

    /// Whether the controller ends it by itself, within moments.
    pub fn is_brief(&self) -> bool {
        matches!(self, Self::HashKey | Self::Claim | Self::Pin)
    }
}

impl From<&str> for Wait {
    fn from(text: &str) -> Self {
        let words = [Self::HashKey, Self::Approval, Self::Rerun, Self::Claim, Self::Pin];
        let job = text.strip_prefix("jobs/").map(|name| Self::Job(name.to_owned()));
        job.or(words.into_iter().find(|word| word.kind() == text)).unwrap_or_else(|| Self::Source(text.to_owned()))
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Source(id) => f.write_str(id),
            Self::Job(name) => write!(f, "jobs/{name}"),
            word => f.write_str(word.kind()),
        }
    }
}
