//! Why a Job whose plan has already run may not really be a repeat.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{guard::SourceId, json};

/// Something that the plan does not show, and that may have changed since the plan ran.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Doubt {
    UnhashedSecret(SourceId),
    MovableImage(String),
    /// The Job is one tick of a CronJob, whose ticks all have the same plan.
    CronJobTick,
    /// The Job is a hook that Helm runs both on an install and on an upgrade.
    UnknownHelmAction,
    HelmInstall,
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnhashedSecret(id) => write!(f, "{id} is not hashed"),
            Self::MovableImage(image) => write!(f, "the tag of image {} may have moved", json::one_line(image, 200)),
            Self::CronJobTick => f.write_str("it is a new tick of a CronJob"),
            Self::UnknownHelmAction => f.write_str("Fencepost cannot tell whether Helm is installing afresh"),
            Self::HelmInstall => f.write_str("Helm is installing afresh"),
        }
    }
}

/// What Helm was doing when it created an install hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum HelmAction {
    Install,
    /// This stands for a rollback too.
    Upgrade,
    Unknown,
}

/// A Helm release that is being installed, upgraded or rolled back.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PendingRelease {
    name: String,
    action: HelmAction,
}

impl PendingRelease {
    /// Finds the Secrets in which Helm keeps such releases. It writes one before it creates the first hook.
    pub const SELECTOR: &str = "owner=helm,status in (pending-install,pending-upgrade,pending-rollback)";

    /// Reads the labels of one of those Secrets.
    pub fn of(labels: &std::collections::BTreeMap<String, String>) -> Self {
        let installs = labels.get("status").is_some_and(|status| status == "pending-install");
        let action = if installs { HelmAction::Install } else { HelmAction::Upgrade };
        Self { name: labels.get("name").cloned().unwrap_or_default(), action }
    }
}

/// Lists the events at which Helm creates the Job, such as `pre-install`. There are none unless it is a hook.
pub(crate) fn helm_events(metadata: &Value) -> impl Iterator<Item = String> {
    let events = metadata["annotations"]["helm.sh/hook"].as_str().unwrap_or_default().split(',');
    events.map(|event| event.trim().to_ascii_lowercase()).filter(|event| !event.is_empty())
}

impl HelmAction {
    /// `None` unless the Job is an install hook. It calls `pending` only if the Job alone does not tell.
    pub(crate) fn of<'a, E>(
        metadata: &Value,
        pending: impl FnOnce() -> Result<&'a [PendingRelease], E>,
    ) -> Result<Option<Self>, E> {
        let (installs, others): (Vec<_>, Vec<_>) = helm_events(metadata).partition(|event| event.ends_with("-install"));
        if installs.is_empty() {
            return Ok(None);
        }
        if others.is_empty() {
            return Ok(Some(Self::Install));
        }
        // Helm does not say which release a hook belongs to, but most charts do.
        let release = ["app.kubernetes.io/instance", "release"].iter().find_map(|key| metadata["labels"][key].as_str());
        let mut actions = pending()?.iter().filter(|it| release.is_none_or(|name| name == it.name)).map(|it| it.action);
        let first = actions.next();
        Ok(Some(first.filter(|first| actions.all(|other| other == *first)).unwrap_or(Self::Unknown)))
    }
}

#[cfg(test)]
mod tests {
    use super::{
        HelmAction::{Install, Unknown, Upgrade},
        *,
    };
    use crate::job::testing::yaml;

    #[test]
    fn an_install_is_told_from_an_upgrade_only_on_evidence() {
        let both = "'pre-install, Pre-Upgrade'";
        for (hook, labels, pending, expected) in [
            ("pre-upgrade", "{}", &[("a", Install)][..], None),
            ("post-install", "{}", &[], Some(Install)),
            (both, "{}", &[], Some(Unknown)),
            (both, "{}", &[("a", Install)], Some(Install)),
            (both, "{}", &[("a", Upgrade), ("b", Upgrade)], Some(Upgrade)),
            (both, "{}", &[("a", Upgrade), ("b", Install)], Some(Unknown)),
            (both, "{app.kubernetes.io/instance: b}", &[("a", Upgrade), ("b", Install)], Some(Install)),
            (both, "{release: b}", &[("a", Upgrade)], Some(Unknown)),
        ] {
            let metadata = yaml(&format!("{{annotations: {{helm.sh/hook: {hook}}}, labels: {labels}}}"));
            let pending: Vec<_> =
                pending.iter().map(|&(name, action)| PendingRelease { name: name.into(), action }).collect();
            assert_eq!(
                HelmAction::of(&metadata, || Ok::<_, ()>(&pending)),
                Ok(expected),
                "{hook} {labels} {pending:?}"
            );
        }
    }
}
