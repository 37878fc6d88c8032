//! The types of Fencepost's kinds. Their doc comments become the CRDs' descriptions, which `kubectl explain` prints.

pub use crate::{
    child::spec::{ChildGuard, ChildGuardSpec},
    guard::{
        Action, Condition, DayCount, FailurePolicy, GuardStatus, Mode, Problem, RuleId, RuleStatus, Sample, SourceId,
        SourceKind, Target, Truth, WriterCount, decode,
    },
    job::{
        outcome::Outcome,
        plan::{Fingerprint, Plan, Source},
        record::spec::{Adoption, Claim, Completion, JobRecord, JobRecordSpec, JobRecordStatus, JobRef, PastRun, Run},
        spec::{
            AlsoWhen, Approval, Config, Delivery, Hold, JobGuard, JobGuardSpec, OnRepeat, OwnerKind, PlanPaths, Policy,
            Remember, Repeat, Runs, Superseded, SupersededAction, Task, TaskBy, WhenBusy, WhenUnsure,
        },
    },
    status::{
        operator::{Operator, Side},
        predicate::PredicateSpec,
        rules::RuleSpec,
        spec::{DenyAs, Exempt, StatusGuard, StatusGuardSpec},
    },
};
