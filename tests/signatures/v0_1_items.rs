//! The first release's public paths, enum variants and trait implementations. Never edit this file.

use std::{
    error::Error,
    fmt::{Debug, Display},
    hash::Hash,
    panic::{RefUnwindSafe, UnwindSafe},
    str::FromStr,
};

use kube::{CustomResourceExt, Resource, core::object::{HasSpec, HasStatus}};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

// fencepost-certs
exists!(fencepost_certs: CA_FIELD, CERT_FIELD, Error, Lifetimes, Origin, Serving, bundle, ensure, ensure_hash_key, expiry, provider);
exists!(fencepost_certs::Error: Cluster, Issue, Random);
implements!(fencepost_certs::Error: Debug + Display + Error + From<fencepost_cluster::Error> + From<rcgen::Error> + Send + Sync + Unpin);
implements!(fencepost_certs::Lifetimes: Clone + Copy + Debug + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
exists!(fencepost_certs::Origin: Secret, Files);
implements!(fencepost_certs::Origin: Clone + Debug + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_certs::Serving: Debug + Default + Send + Sync + Unpin);

// fencepost-cluster
exists!(fencepost_cluster: Cluster, Discovery, Doing, Error, Resolved, Result, client, named, watch);
exists!(fencepost_cluster::access: Permission);
exists!(fencepost_cluster::events: COMPONENT, Notice);
implements!(fencepost_cluster::Cluster: Clone + Send + Sync + Unpin);
implements!(fencepost_cluster::Discovery: Send + Sync + Unpin);
implements!(fencepost_cluster::Error: Debug + Display + Error + Send + Sync + Unpin);
implements!(fencepost_cluster::Resolved: RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_cluster::access::Permission: Clone + Debug + Display + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_cluster::events::Notice: Debug + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);

// fencepost-controller
exists!(fencepost_controller: Authority, Registrar, Settings, permissions, start);
exists!(fencepost_controller::Authority: Own, Secret, File);
implements!(fencepost_controller::Authority: Clone + Debug + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_controller::Registrar: Send + Sync + Unpin);
implements!(fencepost_controller::Settings: Clone + Debug + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);

// fencepost-manifests
exists!(fencepost_manifests: IMAGE, NAMESPACE, render);

// fencepost-protocol
exists!(fencepost_protocol: Namespaces, Reason, Refusal, User);
exists!(fencepost_protocol::api: Action, AlsoWhen, Approval, Claim, Completion, Condition, Config, Delivery, DenyAs, Exempt, FailurePolicy, GuardStatus, JobGuard, JobGuardSpec, JobRecord, JobRecordSpec, JobRecordStatus, JobRef, Mode, OnRepeat, Operator, Outcome, OwnerKind, Plan, Policy, PredicateSpec, Problem, Repeat, RuleSpec, Run, Runs, Side, Source, SourceId, SourceKind, StatusGuard, StatusGuardSpec, Superseded, SupersededAction, Target, Task, TaskBy, Truth, crds, decode);
exists!(fencepost_protocol::depth: STACK_SIZE, parse);
exists!(fencepost_protocol::job: Content, Drift, Edit, Explanation, Facts, Guard, HashKey, Job, Need, Owner, Pods, Presence, Progress, Reading, Record, Stamp, Standing, Suspender, Wait, Wanted, has_finalizer, summary);
exists!(fencepost_protocol::job::admit: Admitted, Stop, Update, check_hold, create, restored, unstamped, update);
exists!(fencepost_protocol::job::pin: copy, redirect, sources, verify);
exists!(fencepost_protocol::job::record: Record, Upkeep, check_status_writer, unapproved, upkeep);
exists!(fencepost_protocol::job::settle: Propagation, Step, next);
exists!(fencepost_protocol::names: CLAIM, CONFIGURATION, CONFIG_HASH, EXTRA_SOURCES, FINALIZER, GROUP, IGNORE, KEY_SECRET, OVERRIDE_MANAGER, PINNED, READ_FROM, TLS_SECRET, is_label, is_subdomain, unguarded_namespaces);
exists!(fencepost_protocol::path: Path, Schema);
exists!(fencepost_protocol::registration: Cause, Endpoint, Entry, GuardRef, Install, NotReady, Registration, Route, Served, ServedVersion, Shape);
exists!(fencepost_protocol::status: Answer, Auditor, Case, CaseResult, Door, Facts, Guard, LeaseRef, Need, Phase, Read, ReadKind, Seen, Sighting, Symptom, Unjudged, Verdict, Violation, Write, strip, suggest);
implements!(fencepost_protocol::Namespaces: Debug + Default + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::Reason: Conflict, AlreadyExists, Forbidden, Invalid, BadRequest, InternalError);
implements!(fencepost_protocol::Reason: Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::Refusal: Clone + Debug + Display + Eq + Error + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::User: Clone + Debug + Default + DeserializeOwned + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::api::Action: Deny, Drop, Repair, Warn);
implements!(fencepost_protocol::api::Action: Clone + Copy + Debug + DeserializeOwned + Eq + Hash + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::api::AlsoWhen: Running, Finished);
implements!(fencepost_protocol::api::AlsoWhen: Clone + Copy + Debug + DeserializeOwned + Eq + Hash + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::api::Approval: Automatic, Manual);
implements!(fencepost_protocol::api::Approval: Clone + Copy + Debug + Default + DeserializeOwned + Eq + Hash + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::api::Claim: Clone + Debug + DeserializeOwned + Eq + Hash + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::api::Completion: Clone + Debug + DeserializeOwned + Eq + Hash + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::api::Condition: Clone + Debug + DeserializeOwned + Eq + Hash + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::api::Config: Clone + Debug + Default + DeserializeOwned + Eq + Hash + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::api::Delivery: Live, Pinned);
implements!(fencepost_protocol::api::Delivery: Clone + Copy + Debug + Default + DeserializeOwned + Eq + Hash + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::api::DenyAs: Conflict, Forbidden);
implements!(fencepost_protocol::api::DenyAs: Clone + Copy + Debug + DeserializeOwned + Eq + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::api::Exempt: Clone + Debug + Default + DeserializeOwned + JsonSchema + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::api::FailurePolicy: Fail, Ignore);
implements!(fencepost_protocol::api::FailurePolicy: Clone + Copy + Debug + Default + DeserializeOwned + Eq + Hash + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::api::GuardStatus: Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::api::JobGuard: Clone + CustomResourceExt + Debug + DeserializeOwned + HasSpec + HasStatus + JsonSchema + RefUnwindSafe + Resource + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::api::JobGuardSpec: Clone + Debug + DeserializeOwned + JsonSchema + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::api::JobRecord: Clone + CustomResourceExt + Debug + DeserializeOwned + HasSpec + HasStatus + JsonSchema + RefUnwindSafe + Resource + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::api::JobRecordSpec: Clone + Debug + Default + DeserializeOwned + Eq + Hash + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::api::JobRecordStatus: Clone + Debug + Default + DeserializeOwned + Eq + Hash + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::api::JobRef: Clone + Debug + DeserializeOwned + Eq + Hash + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::api::Mode: Enforce, Warn, Audit);
implements!(fencepost_protocol::api::Mode: Clone + Copy + Debug + DeserializeOwned + Eq + Hash + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::api::OnRepeat: Skip, Deny);
implements!(fencepost_protocol::api::OnRepeat: Clone + Copy + Debug + Default + DeserializeOwned + Eq + Hash + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::api::Operator: In, NotIn, Exists, DoesNotExist, Changed, Unchanged, Increased, Behind);
implements!(fencepost_protocol::api::Operator: Clone + Copy + Debug + DeserializeOwned + Eq + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::api::Outcome: Succeeded, Superseded, Failed, Skipped, Unverified, Abandoned);
implements!(fencepost_protocol::api::Outcome: Clone + Copy + Debug + DeserializeOwned + Display + Eq + Hash + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::api::OwnerKind: Clone + Debug + DeserializeOwned + JsonSchema + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::api::Plan: Clone + Debug + Default + DeserializeOwned + Eq + Hash + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::api::Policy: Clone + Debug + Default + DeserializeOwned + Eq + Hash + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::api::PredicateSpec: Clone + Debug + Default + DeserializeOwned + JsonSchema + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::api::Problem: Clone + Debug + Display + Eq + Error + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::api::Repeat: Always, UntilSuccess, Never);
implements!(fencepost_protocol::api::Repeat: Clone + Copy + Debug + Default + DeserializeOwned + Eq + Hash + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::api::RuleSpec: Clone + Debug + DeserializeOwned + JsonSchema + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::api::Run: Clone + Debug + DeserializeOwned + Eq + Hash + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::api::Runs: Clone + Copy + Debug + Default + DeserializeOwned + Eq + Hash + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::api::Side: New, Old);
implements!(fencepost_protocol::api::Side: Clone + Copy + Debug + DeserializeOwned + Eq + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::api::Source: Clone + Debug + DeserializeOwned + Eq + Hash + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::api::SourceId: Clone + Debug + DeserializeOwned + Display + Eq + Hash + JsonSchema + Ord + PartialEq + PartialOrd + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::api::SourceKind: ConfigMap, Secret);
implements!(fencepost_protocol::api::SourceKind: Clone + Copy + Debug + DeserializeOwned + Eq + Hash + JsonSchema + Ord + PartialEq + PartialOrd + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::api::StatusGuard: Clone + CustomResourceExt + Debug + DeserializeOwned + HasSpec + HasStatus + JsonSchema + RefUnwindSafe + Resource + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::api::StatusGuardSpec: Clone + Debug + DeserializeOwned + JsonSchema + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::api::Superseded: Clone + Debug + Default + DeserializeOwned + Eq + Hash + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::api::SupersededAction: Report, Fail, Delete);
implements!(fencepost_protocol::api::SupersededAction: Clone + Copy + Debug + Default + DeserializeOwned + Eq + Hash + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::api::Target: Clone + Debug + DeserializeOwned + Display + Eq + Hash + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::api::Task: Clone + Debug + DeserializeOwned + JsonSchema + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::api::TaskBy: Name, Owner, Labels);
implements!(fencepost_protocol::api::TaskBy: Clone + Copy + Debug + DeserializeOwned + Eq + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::api::Truth: True, False, Unknown);
implements!(fencepost_protocol::api::Truth: Clone + Copy + Debug + DeserializeOwned + Eq + Hash + JsonSchema + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::job::Content: Clone + Default + From<k8s_openapi::api::core::v1::ConfigMap> + From<k8s_openapi::api::core::v1::Secret> + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::job::Drift: None, Changed, Deleted, Incomparable);
implements!(fencepost_protocol::job::Drift: Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::job::Edit: Stamp, Resume, Acknowledge, Label, Skip, Fail, DropFinalizer);
implements!(fencepost_protocol::job::Edit: Clone + Debug + Eq + Hash + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::job::Explanation: Debug + Default + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::job::Facts: Clone + Debug + Default + Eq + Hash + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::job::Guard: Debug + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::job::HashKey: RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::job::Job: Clone + Debug + Eq + Hash + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::job::Need: Record, Config, ConfigUnlessStill, Pods, Standing);
implements!(fencepost_protocol::job::Need: Clone + Debug + Eq + Hash + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::job::Owner: Clone + Debug + DeserializeOwned + Eq + Hash + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::job::Pods: Clone + Copy + Debug + Default + Eq + Hash + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::job::Presence: Live, Deleting, Gone);
implements!(fencepost_protocol::job::Presence: Clone + Copy + Debug + Eq + Hash + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::job::Progress: Idle, Started, Underway, Counted, SuccessCriteriaMet, Complete, FailureTarget, Failed);
implements!(fencepost_protocol::job::Progress: Clone + Copy + Debug + Eq + Hash + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::job::Reading: Clone + Debug + Default + Eq + From<Vec<fencepost_protocol::api::Source>> + Hash + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::job::Stamp: Clone + Debug + Eq + Hash + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::job::Standing: Open, Stopping, Closed);
implements!(fencepost_protocol::job::Standing: Clone + Copy + Debug + Eq + Hash + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::job::Suspender: Fencepost, Creator);
implements!(fencepost_protocol::job::Suspender: Clone + Copy + Debug + DeserializeOwned + Eq + Hash + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::job::Wait: Source, HashKey, Approval, Rerun, Claim, Pin, Job);
implements!(fencepost_protocol::job::Wait: Clone + Debug + Display + Eq + From<&'static str> + Hash + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::job::Wanted: Clone + Debug + Eq + From<&'static fencepost_protocol::api::Source> + Hash + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::job::admit::Admitted: Debug + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::job::admit::Stop: Need, Refuse);
implements!(fencepost_protocol::job::admit::Stop: Debug + Eq + From<fencepost_protocol::job::Need> + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::job::admit::Update<'static>: Clone + Copy + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::job::record::Record: Clone + Debug + Default + Eq + From<&'static fencepost_protocol::api::JobRecord> + Hash + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::job::record::Upkeep: Write, Expire, Rest);
implements!(fencepost_protocol::job::record::Upkeep: Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::job::settle::Propagation: Background, Foreground);
implements!(fencepost_protocol::job::settle::Propagation: Clone + Copy + Debug + Eq + Hash + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::job::settle::Step: Rest, Poll, CreateRecord, WriteRecord, Pin, Edit, Delete);
implements!(fencepost_protocol::job::settle::Step: Clone + Debug + Eq + Hash + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::path::Path: Clone + Debug + Display + Eq + FromStr + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::path::Schema: Clone + Debug + Default + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::registration::Cause: Invalid, TargetNotServed, PathNotInSchema, MissingPermission, ConfigurationMissing, Rejected);
implements!(fencepost_protocol::registration::Cause: Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::registration::Endpoint: Service, Url);
implements!(fencepost_protocol::registration::Endpoint: Clone + Debug + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::registration::Entry: Clone + Debug + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::registration::GuardRef: Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::registration::Install: Clone + Debug + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::registration::NotReady: Clone + Debug + Eq + From<Vec<fencepost_protocol::api::Problem>> + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::registration::Registration: Debug + Default + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::registration::Route: Status, Strip, StampJob, CheckHold, UpdateJob, PinPod, CheckGuard, CreateRecord, RecordStatus);
implements!(fencepost_protocol::registration::Route: Clone + Debug + Display + Eq + FromStr + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::registration::Served: Clone + Debug + Default + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::registration::ServedVersion: Clone + Debug + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::registration::Shape: Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::status::Answer: Allow, Amend, Deny);
implements!(fencepost_protocol::status::Answer: Debug + Default + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::status::Auditor: Send + Sync + Unpin);
implements!(fencepost_protocol::status::Case: Debug + DeserializeOwned + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::status::CaseResult: Passed, Failed, NotJudged);
implements!(fencepost_protocol::status::CaseResult: Debug + Eq + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::status::Door: Whole, Main, CustomStatus, BuiltInStatus);
implements!(fencepost_protocol::status::Door: Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::status::Facts: Debug + Default + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::status::Guard: Debug + Send + Sync + Unpin);
implements!(fencepost_protocol::status::LeaseRef: Clone + Debug + DeserializeOwned + Eq + JsonSchema + Ord + PartialEq + PartialOrd + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::status::Need: Read, Lease);
implements!(fencepost_protocol::status::Need: Clone + Debug + Eq + Ord + PartialEq + PartialOrd + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::status::Phase: Mutating, Validating);
implements!(fencepost_protocol::status::Phase: Clone + Copy + Debug + Eq + Ord + PartialEq + PartialOrd + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::status::Read: Clone + Debug + Display + Eq + Ord + PartialEq + PartialOrd + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::status::ReadKind: Source, Job);
implements!(fencepost_protocol::status::ReadKind: Clone + Copy + Debug + Eq + Ord + PartialEq + PartialOrd + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::status::Seen: Current, OutOfDate, Forbidden);
implements!(fencepost_protocol::status::Seen: Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::status::Sighting: Debug + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
exists!(fencepost_protocol::status::Symptom: StaleWrite, HotLoop);
implements!(fencepost_protocol::status::Symptom: Clone + Copy + Debug + Eq + Ord + PartialEq + PartialOrd + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::status::Unjudged: Debug + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::status::Verdict: Debug + Default + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::status::Violation: Clone + Debug + Display + Eq + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe);
implements!(fencepost_protocol::status::Write: Debug + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe);

// fencepost-webhook
exists!(fencepost_webhook: Server, Webhook, tls_config);
implements!(fencepost_webhook::Server: Send + Sync + Unpin);
implements!(fencepost_webhook::Webhook: Send + Sync + Unpin);
