//! The webhook's URL paths. A Service path may hold only DNS names, and no query.

use std::{fmt, str::FromStr};

use super::Shape;
use crate::names;

/// What an entry asks the webhook to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Route {
    Status {
        guard: GuardRef,
        shape: Shape,
        phase: Phase,
    },
    /// Remove the `claim` and `read-from` annotations.
    Strip,
    /// Without a guard, the Job came with a stamp.
    StampJob(Option<GuardRef>),
    CheckHold,
    UpdateJob,
    PinPod,
    CheckGuard,
    CreateRecord,
    RecordStatus,
}

/// The guard that an entry was made from. A replica that has only an older one must read it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GuardRef {
    pub name: String,
    pub uid: String,
    pub generation: i64,
}

impl GuardRef {
    pub fn of(guard: &impl kube::Resource) -> Self {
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

const FIXED: [(Route, &str); 8] = [
    (Route::Strip, "/annotations/strip"),
    (Route::StampJob(None), "/jobs/create"),
    (Route::CheckHold, "/jobs/hold"),
    (Route::UpdateJob, "/jobs/update"),
    (Route::PinPod, "/pods/pin"),
    (Route::CheckGuard, "/guards/check"),
    (Route::CreateRecord, "/records/create"),
    (Route::RecordStatus, "/records/status"),
];

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status { guard: GuardRef { name, uid, generation }, shape, phase } => {
                let origin = if shape.custom { "custom" } else { "built-in" };
                let shape = shape.split.iter().fold(origin.to_owned(), |text, version| text + "." + version);
                let phase = if *phase == Phase::Mutating { "mutate" } else { "validate" };
                write!(f, "/statusguards/{name}/{uid}/{generation}/{shape}/{phase}")
            }
            Self::StampJob(Some(GuardRef { name, uid, generation })) => {
                write!(f, "/jobguards/{name}/{uid}/{generation}")
            }
            fixed => FIXED.iter().filter(|(route, _)| route == fixed).try_for_each(|(_, path)| f.write_str(path)),
        }
    }
}

impl FromStr for Route {
    type Err = ();

    fn from_str(path: &str) -> Result<Self, ()> {
        let guard = |name: &str, uid: &str, generation: &str| {
            let generation = generation.parse().ok().filter(|_| names::is_subdomain(name)).ok_or(())?;
            Ok::<_, ()>(GuardRef { name: name.to_owned(), uid: uid.to_owned(), generation })
        };
        match path.split('/').collect::<Vec<_>>()[..] {
            ["", "statusguards", name, uid, generation, shape, phase @ ("mutate" | "validate")] => {
                let mut parts = shape.split('.');
                let shape = Shape { custom: parts.next() == Some("custom"), split: parts.map(str::to_owned).collect() };
                let phase = if phase == "mutate" { Phase::Mutating } else { Phase::Validating };
                Ok(Self::Status { guard: guard(name, uid, generation)?, shape, phase })
            }
            ["", "jobguards", name, uid, generation] => Ok(Self::StampJob(Some(guard(name, uid, generation)?))),
            _ => FIXED.into_iter().find(|(_, fixed)| *fixed == path).map(|(route, _)| route).ok_or(()),
        }
    }
}

/// The two rounds in which the API server calls webhooks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// Can edit the object, and sees the client's own metadata.
    Mutating,
    /// Sees the object after every mutating webhook has had its turn.
    Validating,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_route_survives_its_url() {
        let guard = GuardRef { name: "a.b".into(), uid: "1-2".into(), generation: 3 };
        let shape = Shape { custom: true, split: vec!["v1".into(), "v2".into()] };
        let status = Route::Status { guard: guard.clone(), shape, phase: Phase::Validating };
        for route in FIXED.map(|(route, _)| route).into_iter().chain([status, Route::StampJob(Some(guard))]) {
            assert_eq!(route.to_string().parse(), Ok(route));
        }
    }
}
