//! The JobRecord kind.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    guard::{Condition, SourceId},
    job::{
        Outcome,
        plan::{Fingerprint, Plan},
        spec::Remember,
    },
};

/// What the admin permits. It is cleared when a record is created, so a restored record approves nothing.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "fencepost.dev",
    version = "v1alpha1",
    kind = "JobRecord",
    namespaced,
    status = "JobRecordStatus",
    shortname = "jrec",
    category = "fencepost",
    doc = "A JobRecord says which plan of a task last completed, and which one would run now.",
    printcolumn(
        name = "Up-To-Date",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"UpToDate\")].status"
    ),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"UpToDate\")].reason"),
    printcolumn(name = "Last-Outcome", type_ = "string", json_path = ".status.lastOutcome"),
    printcolumn(name = "Job", type_ = "string", json_path = ".status.latest.jobName"),
    printcolumn(name = "Completed", type_ = "date", json_path = ".status.completed.time"),
    printcolumn(name = "Plan", type_ = "string", json_path = ".status.planHash", priority = "1"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs, reason = "a field without a comment has that of its type in the CRD")]
pub struct JobRecordSpec {
    /// Under manual approval, the plan that may run. Copy it from status.planHash, or use `fencepost approve`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub approved_plan_hash: Option<String>,
    /// Raise this to permit one more run of a plan that has already run.
    #[serde(default)]
    #[schemars(range(min = 0))]
    pub rerun: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adopt: Option<Adoption>,
}

/// A plan to record as completed without running it. `fencepost adopt` writes this.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Adoption {
    /// The plan.
    #[serde(flatten)]
    pub plan: Plan,
    /// What else is known of the Job.
    #[serde(flatten)]
    pub fingerprint: Fingerprint,
    /// The name of the Job that the plan was taken from.
    #[schemars(length(max = 253))]
    pub job_name: String,
    /// When it was asked for. The controller carries out each request once, and copies this to status.adoptedAt.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub time: Timestamp,
}

/// What has run and what would run now. Only the controller can write it, or whoever has the verb restore on jobrecords.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobRecordStatus {
    /// The plan.
    #[serde(flatten)]
    pub plan: Plan,
    /// What else is known of the Job.
    #[serde(flatten)]
    pub fingerprint: Fingerprint,
    /// The values of the labels that name the task, if other values could give the record the same name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512))]
    pub task: Option<String>,
    /// The task's newest Job. The plan that would run now is that Job on the live config.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latest: Option<JobRef>,
    /// That Job's own labels. An afterJob rule finds the record by them once the Job is gone.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub latest_labels: BTreeMap<String, String>,
    /// The JobGuard that stamped that Job.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub guard: Option<String>,
    /// What that guard's runs.remember says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remember: Option<Remember>,
    /// For each pattern in that guard's config.ignore: whether it has named a source of any Job of the task.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub ignore_matches: BTreeMap<String, bool>,
    /// The plan of the claim. It is written before the Job may start.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub consumed_plan_hash: Option<String>,
    /// The one Job that may run, or the last one that could.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<Claim>,
    /// The claim before it, which is put back if that Job turns out never to have started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_claim: Option<Claim>,
    /// The last completion that counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completed: Option<Completion>,
    /// The last run, where that is neither the claim's nor the last completion as they are stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_run: Option<PastRun>,
    /// The value of spec.approvedPlanHash, once that plan has run. Such an approval starts no further Job.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub spent_approval: Option<String>,
    /// The plans that ran before the last one, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub earlier_plans: Vec<PastRun>,
    /// The time of the last spec.adopt that the controller has carried out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub adopted_at: Option<Timestamp>,
    /// The outcome of the Job that ended last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_outcome: Option<Outcome>,
    /// The last ten outcomes, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10))]
    pub history: Vec<Run>,
    /// UpToDate is True while the plan that would run now has completed, and Unknown while the two cannot be compared.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// One Job, which may no longer exist.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobRef {
    /// The Job's name.
    #[schemars(length(max = 253))]
    pub job_name: String,
    /// The Job's UID.
    #[serde(rename = "jobUID")]
    #[schemars(length(max = 63))]
    pub job_uid: String,
    /// When the Job was created, more finely than its creationTimestamp.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub stamped_at: Timestamp,
}

/// A Job's right to run. A task has at most one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    /// The Job.
    #[serde(flatten)]
    pub job: JobRef,
    /// The plan.
    #[serde(flatten)]
    pub plan: Plan,
    /// What else is known of the Job.
    #[serde(flatten)]
    pub fingerprint: Fingerprint,
    /// The revision of the Job's stamp. A claim is void once the Job is stamped again.
    pub revision: i64,
    /// The value of spec.rerun that this claim used up.
    pub rerun: i64,
    /// Finds the Job's pods, even after the Job is gone.
    #[schemars(length(max = 4096))]
    pub pod_selector: String,
    /// The name of a newer Job that wants this one failed, under whenBusy: Replace.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub replaced_by: Option<String>,
    /// How the Job ended. Absent until it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
}

/// A run that counts.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Completion {
    /// The Job.
    #[serde(flatten)]
    pub job: JobRef,
    /// The plan.
    #[serde(flatten)]
    pub plan: Plan,
    /// What else is known of the Job.
    #[serde(flatten)]
    pub fingerprint: Fingerprint,
    /// True if the Job was a Helm hook. Helm deletes a hook's config once it has succeeded, which changes nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub helm_hook: bool,
    /// Succeeded, Unverified or Adopted.
    pub outcome: Outcome,
    /// When the Job completed.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub time: Timestamp,
}

/// A plan that has run, and how its last run ended.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PastRun {
    /// The plan.
    #[serde(flatten)]
    pub plan: Plan,
    /// What else is known of the Job.
    #[serde(flatten)]
    pub fingerprint: Fingerprint,
    /// When the Job was created.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub stamped_at: Option<Timestamp>,
    /// How its last run ended.
    pub outcome: Outcome,
}

/// How one Job ended.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    /// The Job.
    #[serde(flatten)]
    pub job: JobRef,
    /// The plan that the Job was stamped with.
    #[schemars(length(max = 63))]
    pub plan_hash: String,
    /// How it ended.
    pub outcome: Outcome,
    /// For Skipped: the outcome of the run that this Job would have repeated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeats: Option<Outcome>,
    /// For Skipped: why the Job may not really have been a repeat.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048))]
    pub doubt: Option<String>,
    /// For Superseded: some of the sources that changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 5))]
    pub changed: Vec<SourceId>,
    /// When it ended.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub time: Timestamp,
}

impl Run {
    pub(crate) fn new(job: JobRef, plan: &Plan, outcome: Outcome, time: Timestamp) -> Self {
        Self { job, plan_hash: plan.plan_hash.clone(), outcome, repeats: None, doubt: None, changed: Vec::new(), time }
    }
}
