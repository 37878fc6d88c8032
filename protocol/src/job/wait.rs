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
    /// The Job may or may not be a repeat, so an admin must say whether it runs.
    Rerun,
    /// The controller has yet to write the Job into its record.
    Claim,
    /// The controller has yet to copy the ConfigMaps.
    Pin,
    /// The Job of this name has the claim, or is next in line before this one.
    Job(String),
    /// The Job or its record comes from a backup, and the record's status has yet to be restored.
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
            Self::Rerun => {
                format!("If it should run, use {}. If its work is done, use {}.", command("rerun"), command("adopt"))
            }
            Self::Claim | Self::Pin | Self::HashKey => {
                "The controller ends this wait. If it takes more than a moment, run `fencepost doctor`.".to_owned()
            }
            Self::Job(_) => {
                format!(
                    "A task runs one Job at a time, oldest first. Wait for {self} and its pods to end, or delete them."
                )
            }
            Self::Record => format!(
                "It or its record comes from a backup, so it may have run. Restore its JobRecord with the status. If there \
                 is none to restore and its work is done, use `fencepost adopt` on the Job. To run it, use {} if the record \
                 exists, and otherwise create the Job without its fencepost.dev annotations.",
                command("rerun")
            ),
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
