//! Why Fencepost cannot tell whether a Job repeats finished work.

use std::fmt;

use crate::{guard::SourceId, json};

/// Something that the hashes do not show.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Doubt {
    // The plan has run, but something outside it may have changed since.
    UnhashedSecret(SourceId),
    MovableImage(String),
    /// The Job is one tick of a CronJob, whose ticks all have the same plan.
    CronJobTick,
    UnknownHelmAction,
    HelmInstall,
    /// Helm is upgrading, but the release has no revision from before the last run.
    HelmReinstall,
    /// This source has a new UID.
    RecreatedSource(String),

    // The hashes differ, but nothing shows that the Job does.
    /// All that can be compared is the same.
    HashedDifferently,
    /// Too little is known of the last run to compare its workload.
    Incomparable,

    // The plan is not the last one.
    EarlierPlan,
    /// The Job has run before its backup, on another config.
    RestoredOnOtherConfig,
    /// The Job had not started when its backup was taken.
    RestoredBeforeItsRun,
    /// A record whose owner is gone, as after a restore, knows the plan.
    RanForFormerOwner,
}

impl Doubt {
    /// Whether what the last run worked on may have been deleted since.
    pub(crate) fn is_about_reinstall(&self) -> bool {
        matches!(self, Self::UnknownHelmAction | Self::HelmInstall | Self::HelmReinstall | Self::RecreatedSource(_))
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self {
            Self::UnhashedSecret(id) => return write!(f, "{id} is not hashed"),
            Self::MovableImage(image) => {
                return write!(f, "the tag of image {} may have moved", json::one_line(image, 200));
            }
            Self::RecreatedSource(id) => return write!(f, "{id} was deleted and created again"),
            Self::CronJobTick => "it is a new tick of a CronJob",
            Self::UnknownHelmAction => "Fencepost cannot tell whether Helm is installing afresh",
            Self::HelmInstall => "Helm is installing afresh",
            Self::HelmReinstall => "its Helm release may have been installed afresh since the last run",
            Self::HashedDifferently => "the guard, the hash key or Kubernetes has changed how it is hashed",
            Self::Incomparable => "its plan cannot be compared with the one that ran last",
            Self::EarlierPlan => "its plan has run, and another has run since",
            Self::RestoredOnOtherConfig => "it comes from a backup, and has run on other config",
            Self::RestoredBeforeItsRun => "it comes from a backup, and may have run after that was taken",
            Self::RanForFormerOwner => "its plan may have run for an owner with another UID, as before a restore",
        };
        f.write_str(text)
    }
}

/// Joins doubts into a text that can follow "because". `None` if there are none.
pub(crate) fn join(doubts: &[Doubt]) -> Option<String> {
    let texts: Vec<_> = doubts.iter().take(5).map(Doubt::to_string).collect();
    (!texts.is_empty()).then(|| texts.join(", and "))
}
