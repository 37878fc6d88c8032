//! The three kinds. Their doc comments become the CRDs' descriptions, which `kubectl explain` prints.

mod common;
mod decode;
mod job_guard;
mod job_record;
mod status_guard;

pub use common::{Condition, FailurePolicy, GuardStatus, Mode, Problem, Truth};
pub use decode::decode;
pub use job_guard::{
    AlsoWhen, Approval, Config, Delivery, JobGuard, JobGuardSpec, OnRepeat, OwnerKind, Policy, Repeat, Runs,
    Superseded, SupersededAction, Task, TaskBy,
};
pub use job_record::{
    Claim, Completion, JobRecord, JobRecordSpec, JobRecordStatus, JobRef, Outcome, Plan, Run, Source, SourceId,
    SourceKind,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
pub use status_guard::{
    Action, DenyAs, Exempt, Operator, PredicateSpec, RuleSpec, Side, StatusGuard, StatusGuardSpec, Target,
};

/// The CRDs of the three kinds.
pub fn crds() -> [CustomResourceDefinition; 3] {
    [JobGuard::crd(), JobRecord::crd(), StatusGuard::crd()]
}
