//! What the controller, the webhook and the commands need to know of any kind of guard.

use std::{any::Any, collections::HashMap, fmt::Debug, sync::Arc};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResourceExt, Resource, core::ApiResource};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Admission, Entry, GuardRef, Install, NotReady, Registration, Served};
use crate::{
    guard::{Namespaces, Problem, RuleId, Target, decode},
    mark::Words,
};

/// A guard's custom resource. Its status must be a [`GuardStatus`](crate::api::GuardStatus).
pub trait GuardKind: Resource<DynamicType = ()> + CustomResourceExt + DeserializeOwned {
    /// The form that a valid guard has.
    type Compiled: CompiledGuard;

    /// The `route` label in the metrics of its reviews.
    const METRICS_LABEL: &'static str;

    /// Finds every problem that shows without a cluster.
    fn compile(&self) -> Result<Self::Compiled, Vec<Problem>>;

    /// The entries that the kind needs even while it has no guard.
    fn fixed_entries(_: &Install) -> Vec<Entry> {
        Vec::new()
    }
}

/// A guard that is known to be valid.
pub trait CompiledGuard: Any + Debug + Send + Sync {
    /// The namespaces that it selects.
    fn namespaces(&self) -> &Namespaces;

    /// The part of it that enforces, if it has `enforceIn`.
    fn enforcing_part(&self) -> Option<Arc<dyn CompiledGuard>> {
        None
    }

    /// The rules that its status keeps evidence for.
    fn rule_ids(&self) -> &[RuleId] {
        &[]
    }

    /// The texts that its evidence may show as they are. `None` if its evidence has no values.
    fn words(&self, _served: &HashMap<String, Served>) -> Option<Words> {
        None
    }

    /// The resources that the controller must look up before it calls [`Self::entries`].
    fn targets(&self) -> Vec<&Target> {
        Vec::new()
    }

    /// The rights that it needs beyond those that every install has.
    fn permissions(&self) -> Vec<OptIn> {
        Vec::new()
    }

    /// What its author should know, although it is valid.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// Answers its create, or an edit from `stored`. `served` is as for [`Self::entries`], once it has been asked for.
    fn admit(&self, _stored: Option<&dyn CompiledGuard>, _served: Option<&HashMap<String, Served>>) -> Admission {
        Admission::Allow(Vec::new())
    }

    /// Warns of each rule that a change to the CRD `name` turns off. A new CRD has no `before`.
    fn warnings_for_crd(&self, _name: &str, _before: Option<&Served>, _after: &Served) -> Vec<String> {
        Vec::new()
    }

    /// Says why some of it is not in force, although it may have entries. `served` is as for [`Self::entries`].
    fn partial_fault(&self, _served: &HashMap<String, Served>) -> Option<NotReady> {
        None
    }

    /// Its share of the webhook configurations. `served` has each of [`Self::targets`], under its display name.
    fn entries(
        &self,
        reference: &GuardRef,
        served: &HashMap<String, Served>,
        install: &Install,
    ) -> Result<Registration, NotReady>;
}

pub(crate) fn downcast<G: CompiledGuard>(guard: &dyn CompiledGuard) -> Option<&G> {
    (guard as &dyn Any).downcast_ref()
}

/// A cluster-wide right that the admin must choose to give to Fencepost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OptIn {
    /// The RBAC verb.
    pub verb: &'static str,
    /// The resource that the verb is for.
    pub target: Target,
    /// A sentence that tells the admin how to give the right.
    pub fix: String,
    /// Whether only the webhook uses the right. The controller needs any other too.
    pub is_for_webhook: bool,
    /// Whether a guard gets no first entries without the right, because they could only fail writes.
    pub before_registration: bool,
}

type Compiled = Result<Arc<dyn CompiledGuard>, Vec<Problem>>;

/// A [`GuardKind`] as a value, so that code can loop over all of them.
#[derive(Clone, Copy, Debug)]
pub struct Kind {
    /// See [`GuardKind::METRICS_LABEL`].
    pub metrics_label: &'static str,
    resource: fn() -> ApiResource,
    compile_stored: fn(&Value) -> Compiled,
    compile_file: fn(&Value) -> Compiled,
    pub(crate) crd: fn() -> CustomResourceDefinition,
    pub(crate) fixed_entries: fn(&Install) -> Vec<Entry>,
}

impl Kind {
    pub(crate) const fn of<K: GuardKind>() -> Self {
        Self {
            metrics_label: K::METRICS_LABEL,
            resource: K::api_resource,
            compile_stored: |object| {
                let guard: K = serde_path_to_error::deserialize(object).map_err(|error| vec![error.into()])?;
                Ok(Arc::new(guard.compile()?))
            },
            compile_file: |object| Ok(Arc::new(decode::<K>(object)?.compile()?)),
            crd: K::crd,
            fixed_entries: K::fixed_entries,
        }
    }

    /// The kind's names.
    pub fn resource(&self) -> ApiResource {
        (self.resource)()
    }

    /// Compiles a guard that the API server has already checked against its CRD.
    pub fn compile_stored(&self, object: &Value) -> Compiled {
        (self.compile_stored)(object)
    }

    /// Compiles a guard from a user's file, and first checks it as the API server would.
    pub fn compile_file(&self, object: &Value) -> Compiled {
        (self.compile_file)(object)
    }
}
