//! The three kinds of guard, for code that handles them all.

use std::{collections::HashMap, sync::Arc};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResourceExt, core::ApiResource};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    cel,
    child::{self, spec::ChildGuard},
    guard::{Common, FailurePolicy, Problem, Target, decode},
    job::{self, record::spec::JobRecord, spec::JobGuard},
    names,
    registration::{Admission, Entry, GuardRef, Install, NotReady, OptIn, Phase, Registration, Route, Served},
    status::{self, spec::StatusGuard},
};

/// A kind of guard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum GuardKind {
    /// StatusGuard.
    Status,
    /// ChildGuard.
    Child,
    /// JobGuard.
    Job,
}

impl GuardKind {
    /// The API server calls their entries in this order.
    pub const ALL: [Self; 3] = [Self::Status, Self::Child, Self::Job];

    /// Finds a kind by the name that URLs and RBAC rules give it, such as `jobguards`.
    pub fn by_resource(plural: &str) -> Option<Self> {
        let plurals = ["statusguards", "childguards", "jobguards"];
        plurals.iter().position(|it| *it == plural).map(|index| Self::ALL[index])
    }

    /// Finds a kind by the `kind` of its objects.
    pub fn by_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.resource().kind == name)
    }

    /// The kind's names.
    pub fn resource(self) -> ApiResource {
        match self {
            Self::Status => StatusGuard::api_resource(),
            Self::Child => ChildGuard::api_resource(),
            Self::Job => JobGuard::api_resource(),
        }
    }

    /// Compiles a guard that the API server has already checked against its CRD.
    pub fn compile_stored(self, object: &Value) -> Result<AnyGuard, Vec<Problem>> {
        fn read<K: DeserializeOwned>(object: &Value) -> Result<K, Vec<Problem>> {
            serde_path_to_error::deserialize(object).map_err(|error| vec![error.into()])
        }
        Ok(match self {
            Self::Status => AnyGuard::Status(status::Guard::compile(&read(object)?)?.into()),
            Self::Child => AnyGuard::Child(child::Guard::compile(&read(object)?)?.into()),
            Self::Job => AnyGuard::Job(job::Guard::compile(&read(object)?)?.into()),
        })
    }

    /// Compiles a guard from a user's file, and first checks it as the API server would.
    pub fn compile_file(self, object: &Value) -> Result<AnyGuard, Vec<Problem>> {
        Ok(match self {
            Self::Status => AnyGuard::Status(status::Guard::compile(&decode(object)?)?.into()),
            Self::Child => AnyGuard::Child(child::Guard::compile(&decode(object)?)?.into()),
            Self::Job => AnyGuard::Job(job::Guard::compile(&decode(object)?)?.into()),
        })
    }
}

/// A guard that is known to be valid.
#[derive(Clone, Debug)]
pub enum AnyGuard {
    /// A StatusGuard.
    Status(Arc<status::Guard>),
    /// A ChildGuard.
    Child(Arc<child::Guard>),
    /// A JobGuard.
    Job(Arc<job::Guard>),
}

/// Each of [`AnyGuard::targets`] as the API server serves it, under its display name.
type ServedTargets = HashMap<String, Served>;

impl AnyGuard {
    /// What every kind has.
    pub fn common(&self) -> &Arc<Common> {
        match self {
            Self::Status(guard) => &guard.common,
            Self::Child(guard) => &guard.common,
            Self::Job(guard) => &guard.common,
        }
    }

    /// The part of it that enforces, if it has `enforceIn`.
    pub fn enforcing_part(&self) -> Option<Self> {
        match self {
            Self::Status(guard) => guard.enforcing_part.clone().map(Self::Status),
            Self::Child(guard) => guard.enforcing_part.clone().map(Self::Child),
            Self::Job(guard) => guard.enforcing_part.clone().map(Self::Job),
        }
    }

    /// The resources that the controller must look up before it calls [`Self::entries`]. The guarded one is first.
    pub fn targets(&self) -> Vec<&Target> {
        match self {
            Self::Status(guard) => vec![&guard.spec.target],
            Self::Child(guard) => guard.targets(),
            Self::Job(_) => Vec::new(),
        }
    }

    /// The rights that it needs beyond those that every install has.
    pub fn permissions(&self) -> Vec<OptIn> {
        match self {
            Self::Status(_) => Vec::new(),
            Self::Child(guard) => guard.permissions(),
            Self::Job(guard) => guard.permissions(),
        }
    }

    /// What its author should know, although it is valid.
    pub fn warnings(&self) -> Vec<String> {
        if let Self::Child(guard) = self { guard.warnings() } else { Vec::new() }
    }

    /// Answers its create, or an edit from `stored`. `served` is there once it has been asked for.
    pub fn admit(&self, stored: Option<&Self>, served: Option<&ServedTargets>) -> Admission {
        match (self, stored) {
            (Self::Status(guard), Some(Self::Status(stored))) => guard.admit(Some(stored), served),
            (Self::Status(guard), _) => guard.admit(None, served),
            (Self::Child(guard), Some(Self::Child(stored))) => guard.admit(Some(stored), served),
            (Self::Child(guard), _) => guard.admit(None, served),
            (Self::Job(_), _) => Admission::Allow(Vec::new()),
        }
    }

    /// Warns of each rule that a change to the CRD `name` turns off. A new CRD has no `before`.
    pub fn warnings_for_crd(&self, name: &str, before: Option<&Served>, after: &Served) -> Vec<String> {
        match self {
            Self::Status(guard) => guard.warnings_for_crd(name, before, after),
            Self::Child(guard) => guard.warnings_for_crd(name, before, after),
            Self::Job(_) => Vec::new(),
        }
    }

    /// Says why some of it is not in force, although it may have entries.
    pub fn partial_fault(&self, served: &ServedTargets) -> Option<NotReady> {
        match self {
            Self::Status(guard) => guard.partial_fault(served),
            Self::Child(guard) => guard.partial_fault(served),
            Self::Job(_) => None,
        }
    }

    /// Its share of the webhook configurations.
    pub fn entries(
        &self,
        reference: &GuardRef,
        served: &ServedTargets,
        install: &Install,
    ) -> Result<Registration, NotReady> {
        match self {
            Self::Status(guard) => guard.entries(reference, served, install),
            Self::Child(guard) => guard.entries(reference, served, install),
            Self::Job(guard) => Ok(guard.entries(reference, install)),
        }
    }
}

/// All of Fencepost's CRDs, sorted by name.
pub fn crds() -> [CustomResourceDefinition; 4] {
    [ChildGuard::crd(), JobGuard::crd(), JobRecord::crd(), StatusGuard::crd()]
}

impl Entry {
    /// The entries that exist whatever the guards are: those for Jobs, and the one that refuses an invalid guard.
    pub fn fixed(install: &Install) -> Vec<Self> {
        let mut resources: Vec<_> = GuardKind::ALL.map(|kind| kind.resource().plural).into();
        resources.sort();
        let resources: Vec<_> = resources.iter().map(String::as_str).collect();
        let check = Self::new(Phase::Validating, "guards", Route::CheckGuard, FailurePolicy::Fail)
            .on(names::GROUP, &[names::VERSION], &resources, &["CREATE", "UPDATE"])
            .only_if("prefilter", cel::changed(&["spec"]));
        job::fixed_entries(install).into_iter().chain([check]).collect()
    }
}
