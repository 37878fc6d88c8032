//! A trial whose differences a rerun has shown again.

use super::{Difference, Fault, Harm, Play, Trial};

/// A confirmed difference from the clean runs.
#[derive(Clone, Debug)]
pub struct Finding {
    /// The trial that shows it.
    pub trial: Trial,
    /// What both plays showed, the worst first. There is at least one.
    pub differences: Vec<Difference>,
    /// The rerun.
    pub play: Play,
    /// How many other trials have had the same cause.
    pub repeats: usize,
}

impl Finding {
    /// The worst of its differences.
    pub fn worst(&self) -> &Difference {
        &self.differences[0]
    }

    /// What it has in common with the other trials that show the same bug.
    pub fn cause(&self) -> Cause {
        Cause::of(&self.trial, self.worst(), &self.play)
    }
}

/// Findings with the same cause are taken for one bug.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Cause {
    /// The resource whose cache was stale, or the kind of any other fault.
    fault: String,
    harm: Harm,
    resource: String,
    /// An operator deletes for a reason of its own in each workload, and each such reason needs a fix of its own.
    workload: Option<String>,
}

impl Cause {
    /// The cause of a trial whose worst difference is `worst`.
    pub fn of(trial: &Trial, worst: &Difference, play: &Play) -> Self {
        let fault = match &trial.fault {
            Fault::OldList { resource, .. } | Fault::HeldWatch { resource, .. } => resource,
            Fault::Crash { .. } => "crash",
            Fault::QuickEdit { .. } | Fault::PausedLeader { .. } => "late write",
        };
        let is_stale_owner = play.samples.iter().any(|sample| sample.resource == fault);
        Self {
            fault: fault.to_owned(),
            harm: worst.harm,
            // An operator that writes its children from an old owner does so to all of them.
            resource: if is_stale_owner && worst.harm == Harm::ValueReturns { "" } else { worst.resource() }.to_owned(),
            workload: (is_stale_owner && worst.harm == Harm::ExtraDelete).then(|| trial.workload.clone()),
        }
    }
}
