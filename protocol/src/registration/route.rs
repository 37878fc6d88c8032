//! The webhook's URL paths, as they follow the secret. They are stored in the webhook configurations, so none may change.
//!
//! A Service path may hold only DNS names, and no query.

use std::fmt;

use kube::Resource;

use crate::names;

/// The two rounds in which the API server calls webhooks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// A webhook can edit the object, and sees the client's own metadata.
    Mutating,
    /// A webhook sees the object after every mutating webhook has had its turn.
    Validating,
}

impl Phase {
    /// Both, in the order in which they run.
    pub const ALL: [Self; 2] = [Self::Mutating, Self::Validating];

    /// The resource of its webhook configuration.
    pub fn resource(self) -> &'static str {
        match self {
            Self::Mutating => "mutatingwebhookconfigurations",
            Self::Validating => "validatingwebhookconfigurations",
        }
    }
}

/// What an entry asks the webhook to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Route {
    /// Remove the `claim` and `read-from` annotations.
    Strip,
    /// Stamp afresh a new Job that came with a stamp.
    StampJob,
    /// Refuse a new Job whose hold a later webhook has undone.
    CheckHold,
    /// Keep a Job's stamp and hold, and judge its success.
    UpdateJob,
    /// Point a new pod at its Job's pinned ConfigMaps.
    PinPod,
    /// Refuse an invalid guard.
    CheckGuard,
    /// Clear the spec of a new JobRecord.
    CreateRecord,
    /// Refuse a write to a JobRecord's status that is not the controller's.
    RecordStatus,
    /// Judge a write by one guard, of any kind.
    Guard(GuardRoute),
    /// Warn of the rules that a CRD turns off.
    CheckCrd,
}

/// The path of a guard's own entry: `/RESOURCE/NAME/UID/GENERATION`, and then `/DETAIL/PHASE` if it has a detail.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GuardRoute {
    /// The guard's kind, as URLs name it, such as `statusguards`.
    pub resource: String,
    /// The guard that the entry was made from.
    pub guard: GuardRef,
    /// The phase that the entry is in. Without a detail it is always the mutating one.
    pub phase: Phase,
    /// What the controller has looked up and a review does not say, as a DNS name. Each kind has its own format.
    pub detail: Option<String>,
    /// Whether the entry is for the namespaces of `enforceIn`. Its path then starts with `/enforced`.
    pub is_enforced: bool,
}

impl GuardRoute {
    pub(crate) fn new<K: Resource<DynamicType = ()>>(guard: GuardRef, phase: Phase, detail: Option<String>) -> Self {
        Self { resource: K::plural(&()).into_owned(), guard, phase, detail, is_enforced: false }
    }

    fn parse(path: &str) -> Option<Self> {
        let (path, is_enforced) = path.strip_prefix(ENFORCED).map_or((path, false), |rest| (rest, true));
        let segments: Vec<_> = path.split('/').collect();
        let ["", resource, name, uid, generation, rest @ ..] = segments.as_slice() else { return None };
        let (detail, phase) = match rest {
            [] => (None, Phase::Mutating),
            [detail, "mutate"] => (Some((*detail).to_owned()), Phase::Mutating),
            [detail, "validate"] => (Some((*detail).to_owned()), Phase::Validating),
            _ => return None,
        };
        let guard = GuardRef { name: (*name).to_owned(), uid: (*uid).to_owned(), generation: generation.parse().ok()? };
        names::is_subdomain(name).then(|| Self { resource: (*resource).to_owned(), guard, phase, detail, is_enforced })
    }
}

/// The guard that an entry was made from. A replica that has only an older generation must read it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GuardRef {
    /// The guard's name.
    pub name: String,
    /// Its UID, which tells it from a deleted guard of the same name.
    pub uid: String,
    /// Its `metadata.generation`.
    pub generation: i64,
}

impl GuardRef {
    /// Refers to `guard` as it is now.
    pub fn of(guard: &impl Resource) -> Self {
        let meta = guard.meta().clone();
        Self {
            name: meta.name.unwrap_or_default(),
            uid: meta.uid.unwrap_or_default(),
            generation: meta.generation.unwrap_or_default(),
        }
    }

    /// Whether this is the guard `other`, at that generation or a later one.
    pub fn covers(&self, other: &Self) -> bool {
        self.uid == other.uid && self.generation >= other.generation
    }
}

const ENFORCED: &str = "/enforced";

const FIXED: [(Route, &str); 9] = [
    (Route::Strip, "/annotations/strip"),
    (Route::StampJob, "/jobs/create"),
    (Route::CheckHold, "/jobs/hold"),
    (Route::UpdateJob, "/jobs/update"),
    (Route::PinPod, "/pods/pin"),
    (Route::CheckGuard, "/guards/check"),
    (Route::CheckCrd, "/crds/check"),
    (Route::CreateRecord, "/records/create"),
    (Route::RecordStatus, "/records/status"),
];

impl Route {
    /// Reads a URL's path. The entry of any guard is a [`Self::Guard`].
    pub fn parse(path: &str) -> Option<Self> {
        let fixed = FIXED.into_iter().find(|(_, fixed)| *fixed == path);
        fixed.map(|(route, _)| route).or_else(|| GuardRoute::parse(path).map(Self::Guard))
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Guard(GuardRoute { resource, guard, phase, detail, is_enforced }) = self else {
            return FIXED.iter().filter(|(route, _)| route == self).try_for_each(|(_, path)| f.write_str(path));
        };
        let prefix = if *is_enforced { ENFORCED } else { "" };
        write!(f, "{prefix}/{resource}/{}/{}/{}", guard.name, guard.uid, guard.generation)?;
        let phase = if *phase == Phase::Mutating { "mutate" } else { "validate" };
        detail.as_ref().map_or(Ok(()), |detail| write!(f, "/{detail}/{phase}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_route_survives_its_url() {
        for (route, _) in FIXED {
            assert_eq!(Route::parse(&route.to_string()), Some(route));
        }
    }

    #[test]
    fn the_path_of_any_kind_of_guard_is_read_and_written_alike() {
        for path in
            ["/statusguards/a.b/1-2/3/custom.v1/validate", "/enforced/jobguards/a/1/1", "/otherguards/a/1/1/x/mutate"]
        {
            let route = Route::parse(path).unwrap();
            assert!(matches!(route, Route::Guard(_)) && route.to_string() == path, "{route:?}");
        }
        for path in ["/jobguards/a/1", "/jobguards/A?/1/1", "/jobguards/a/1/x", "/statusguards/a/1/1/custom/other"] {
            assert_eq!(Route::parse(path), None, "{path}");
        }
    }
}
