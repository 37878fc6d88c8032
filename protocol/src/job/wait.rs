//! Why a Job is held, and how its stamp says so.

use std::fmt;

/// What a held Job waits for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Wait {
    /// A ConfigMap or Secret that the pod requires, such as `configmaps/app`. A later version's reason reads as one too.
    Source(String),
    /// The controller has yet to create the key with which Secrets are hashed.
    HashKey,
    /// An admin has yet to approve the plan.
    Approval,
    /// The plan cannot be compared with the one that ran last, so an admin must say that it may run.
    Rerun,
    /// The controller has yet to write the Job into its record.
    Claim,
    /// The controller has yet to copy the ConfigMaps.
    Pin,
    /// The Job of this name has the claim, or is next in line before this one.
    Job(String),
    /// The Job comes from a backup and has run before, and its record has yet to be restored.
    Record,
}

impl Wait {
    /// Gives the reason without the name of any object, as a metric may show it.
    pub fn kind(&self) -> &str {
        match self {
            Self::Source(id) => id.split_once('/').map_or(id, |(resource, _)| resource),
            Self::HashKey => "hash-key",
            Self::Approval => "approval",
            Self::Rerun => "rerun",
            Self::Claim => "claim",
            Self::Pin => "pin",
            Self::Job(_) => "jobs",
            Self::Record => "record",
        }
    }

    /// Whether the controller ends it by itself, within moments.
    pub fn is_brief(&self) -> bool {
        matches!(self, Self::HashKey | Self::Claim | Self::Pin)
    }

    /// Tells the Job's owner what ends the wait. `command` spells out a `fencepost` command for the Job's record.
    pub(crate) fn advice(&self, command: impl Fn(&str) -> String) -> String {
        match self {
            Self::Approval => format!(
                "Review and approve its plan with {}. If that plan has run before, use {}.",
                command("approve"),
                command("rerun")
            ),
            Self::Rerun => format!(
                "Its plan cannot be compared with the one that ran last, so it may be a repeat. If it should run, use {}. \
                 If it should not, use {}.",
                command("rerun"),
                command("adopt")
            ),
            Self::Claim | Self::Pin | Self::HashKey => {
                "The controller ends this wait. If it takes more than a moment, run `fencepost doctor`.".to_owned()
            }
            Self::Job(_) => {
                format!(
                    "A task runs one Job at a time, oldest first. Wait for {self} and its pods to end, or delete them."
                )
            }
            Self::Record => "It came with the stamp of a Job that has run, as from a backup. Restore its JobRecord with the \
                status. If there is none to restore, use `fencepost adopt` on the Job. To run it again, create it without \
                its fencepost.dev annotations."
                .to_owned(),
            Self::Source(source) => format!("Create {source}, with the keys that the Job names."),
        }
    }
}

impl From<&str> for Wait {
    fn from(text: &str) -> Self {
        let words = [Self::HashKey, Self::Approval, Self::Rerun, Self::Claim, Self::Pin, Self::Record];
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
