//! What Fencepost can see of the Helm release that creates a Job.
//!
//! Helm keeps each revision of a release in a Secret, which it writes before it creates the first hook. `helm uninstall`
//! deletes them all. So a release that still has a Secret from before a run has not been installed afresh since.

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::ObjectMeta, jiff::Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Finds the revisions that are being deployed.
pub(super) const PENDING: &str = "owner=helm,status in (pending-install,pending-upgrade,pending-rollback)";
/// Helm puts this on all that it creates, except hooks.
const RELEASE_NAME: &str = "meta.helm.sh/release-name";
/// Helm keeps this many revisions by default.
const MAX_REVISIONS: usize = 10;

/// What Helm was doing when it created a Job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum HelmAction {
    Install,
    /// This stands for a rollback too.
    Upgrade,
    /// No release was seen at work. Fencepost may not list Secrets, or another tool has rendered the chart.
    Unknown,
}

/// The revisions that a release had when it created a Job, back to its last install.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct HelmHistory {
    /// The UIDs of their Secrets, newest first.
    pub(crate) uids: Vec<String>,
    /// When the oldest was created.
    since: Timestamp,
}

impl HelmHistory {
    /// Whether the release is the installation that had the revision `uid`. Where that is not known, it must be older
    /// than `time`.
    pub(crate) fn reaches_back_to(&self, uid: Option<&String>, time: Option<Timestamp>) -> bool {
        match uid {
            Some(uid) => self.uids.contains(uid),
            None => time.is_some_and(|time| self.since <= time),
        }
    }
}

/// Which of Helm's Secrets to list. Only their metadata is needed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HelmQuery {
    /// The namespace, or `None` for all of them.
    pub namespace: Option<String>,
    /// The label selector.
    pub selector: String,
}

/// One revision of a release.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HelmRevision {
    namespace: String,
    release: String,
    status: String,
    version: u64,
    uid: String,
    created: Timestamp,
}

impl From<&ObjectMeta> for HelmRevision {
    fn from(secret: &ObjectMeta) -> Self {
        let label = |key| secret.labels.as_ref().and_then(|labels| labels.get(key)).cloned().unwrap_or_default();
        Self {
            namespace: secret.namespace.clone().unwrap_or_default(),
            release: label("name"),
            status: label("status"),
            version: label("version").parse().unwrap_or_default(),
            uid: secret.uid.clone().unwrap_or_default(),
            created: secret.creation_timestamp.as_ref().map_or(Timestamp::MAX, |time| time.0),
        }
    }
}

/// Whether Helm creates the Job at an event such as `pre-install`. Argo CD runs such a Job too.
pub(crate) fn is_hook(metadata: &Value) -> bool {
    metadata["annotations"]["helm.sh/hook"].is_string()
}

/// Finds what Helm is doing as it creates a Job. `None` if the Job is of no release.
pub(crate) fn observe<'a, E>(
    metadata: &Value,
    list: impl Fn(HelmQuery) -> Result<&'a [HelmRevision], E>,
) -> Result<Option<(HelmAction, Option<HelmHistory>)>, E> {
    if !is_hook(metadata) && !metadata["annotations"][RELEASE_NAME].is_string() {
        return Ok(None);
    }
    let pending = pending_revisions(metadata, &list)?;
    Ok(Some(match pending[..] {
        [_, ..] if pending.iter().all(|it| it.status == "pending-install") => {
            let own = if let [only] = pending[..] {
                Some(HelmHistory { uids: vec![only.uid.clone()], since: only.created })
            } else {
                None
            };
            (HelmAction::Install, own)
        }
        [only] => {
            let selector = format!("owner=helm,name={}", only.release);
            let revisions = list(HelmQuery { namespace: Some(only.namespace.clone()), selector })?;
            history(revisions).map_or((HelmAction::Unknown, None), |history| (HelmAction::Upgrade, Some(history)))
        }
        _ => (HelmAction::Unknown, None),
    }))
}

/// Lists the revisions that are being deployed, and that the Job may belong to.
fn pending_revisions<'a, E>(
    metadata: &Value,
    list: impl Fn(HelmQuery) -> Result<&'a [HelmRevision], E>,
) -> Result<Vec<&'a HelmRevision>, E> {
    let namespace = metadata["namespace"].as_str().unwrap_or_default();
    // Helm does not say which release a hook belongs to, but most charts do.
    let by_label = || ["app.kubernetes.io/instance", "release"].iter().find_map(|key| metadata["labels"][key].as_str());
    let release = metadata["annotations"][RELEASE_NAME].as_str().or_else(by_label);

    let beside = list(HelmQuery { namespace: Some(namespace.to_owned()), selector: PENDING.to_owned() })?;
    let beside: Vec<_> = beside.iter().filter(|it| release.is_none_or(|name| name == it.release)).collect();
    if !beside.is_empty() {
        return Ok(beside);
    }
    // With `targetNamespace`, Flux keeps a release in another namespace, and by default names it after this one.
    let is_ours = |it: &&HelmRevision| match release {
        Some(name) => name == it.release,
        None => it.release.starts_with(&format!("{namespace}-")),
    };
    Ok(list(HelmQuery { namespace: None, selector: PENDING.to_owned() })?.iter().filter(is_ours).collect())
}

fn history(revisions: &[HelmRevision]) -> Option<HelmHistory> {
    let mut newest_first: Vec<_> = revisions.iter().collect();
    newest_first.sort_by_key(|it| std::cmp::Reverse((it.version, it.created)));
    // `helm uninstall --keep-history` leaves the Secrets.
    let installed: Vec<_> = newest_first.into_iter().take_while(|it| !it.status.starts_with("uninstall")).collect();
    let uids = installed.iter().take(MAX_REVISIONS).map(|it| it.uid.clone()).collect();
    Some(HelmHistory { uids, since: installed.last()?.created })
}

#[cfg(test)]
mod tests {
    use super::{
        HelmAction::{Install, Unknown, Upgrade},
        *,
    };
    use crate::job::testing::yaml;

    /// Each revision is `NAMESPACE/RELEASE/STATUS`, oldest first. Its UID is its index.
    fn observed(metadata: &str, revisions: &[&str]) -> Option<(HelmAction, String)> {
        let revision = |(index, text): (u64, &&str)| {
            let [namespace, release, status] =
                text.split('/').map(str::to_owned).collect::<Vec<_>>().try_into().unwrap();
            HelmRevision { namespace, release, status, version: index, uid: index.to_string(), created: Timestamp::MIN }
        };
        let revisions: Vec<_> = (0..).zip(revisions).map(revision).collect();
        let list = |query: HelmQuery| {
            let is_selected = |it: &&HelmRevision| {
                query.namespace.as_ref().is_none_or(|namespace| *namespace == it.namespace)
                    && (query.selector.ends_with(&format!("={}", it.release)) || query.selector.contains(&it.status))
            };
            Ok::<_, ()>(&*Vec::leak(revisions.iter().filter(is_selected).cloned().collect()))
        };
        let found = observe(&yaml(&format!("{{namespace: shop, {metadata}}}")), list).unwrap();
        found.map(|(action, history)| (action, history.map(|it| it.uids.concat()).unwrap_or_default()))
    }

    #[test]
    fn an_install_is_told_from_an_upgrade_only_on_evidence() {
        let hook = "annotations: {helm.sh/hook: pre-install}";
        let of_b = &format!("{hook}, labels: {{app.kubernetes.io/instance: b}}");
        let plain = "annotations: {meta.helm.sh/release-name: b}";
        assert_eq!(observed("labels: {release: a}", &["shop/a/pending-install"]), None);
        for (metadata, revisions, action, uids) in [
            (hook, &[][..], Unknown, ""),
            (hook, &["shop/a/pending-install"], Install, "0"),
            (hook, &["shop/a/deployed", "shop/a/pending-upgrade"], Upgrade, "10"),
            (hook, &["shop/a/superseded", "shop/a/uninstalled", "shop/a/pending-rollback"], Upgrade, "2"),
            (hook, &["shop/a/pending-upgrade", "shop/b/pending-upgrade"], Unknown, ""),
            (hook, &["flux/a/pending-install"], Unknown, ""),
            (hook, &["flux/shop-a/pending-install"], Install, "0"),
            (of_b, &["shop/a/pending-upgrade"], Unknown, ""),
            (of_b, &["shop/a/pending-upgrade", "flux/b/pending-install"], Install, "1"),
            (of_b, &["shop/b/pending-upgrade", "other/b/pending-install"], Upgrade, "0"),
            (plain, &["shop/a/pending-upgrade", "shop/b/pending-install"], Install, "1"),
        ] {
            assert_eq!(observed(metadata, revisions), Some((action, uids.to_owned())), "{metadata} {revisions:?}");
        }
    }
}
