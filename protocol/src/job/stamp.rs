//! The stamp: all that Fencepost keeps on a Job, and how it is written in labels and annotations.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    Outcome, Reading, Wait,
    helm::{HelmAction, HelmHistory},
    kueue::{self, QUEUE_LABEL},
    plan::{Plan, Workload},
    restore::RestoredRun,
    spec::{AlsoWhen, Approval, Delivery, Policy, SupersededAction},
};
use crate::{
    guard::{FailurePolicy, Mode},
    json,
    names::{self, stamp as key},
};

/// Where a Job says that its pods must read pinned ConfigMaps.
pub(crate) const PIN_LABEL: [&str; 5] = ["spec", "template", "metadata", "labels", names::PINNED];

/// Once a Job has a stamp, that alone governs the Job, whatever happens to the guard.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stamp {
    /// The name of the JobGuard that made the stamp.
    pub guard: String,
    /// The name of the JobRecord of the Job's task.
    pub record: String,
    /// The guard's mode.
    pub mode: Mode,
    /// The guard's failure policy, as it was in force.
    pub failure_policy: FailurePolicy,
    /// The policy that was in force. Outside `Enforce` it has nothing that holds, refuses or deletes.
    pub policy: Policy,
    /// When the Job was created. It orders Jobs more finely than `creationTimestamp` does.
    pub stamped_at: Timestamp,
    /// What the Job runs, on which config.
    pub plan: Plan,
    /// This rises each time the plan is replaced. A claim is for one revision, so a claim for an older one is void.
    pub revision: i64,
    /// Who wants the Job suspended. The first resume removes this, so it also proves that there has been none.
    pub suspended_by: Option<Suspender>,
    /// Why the Job is held.
    pub waiting_for: Option<Wait>,
    /// Whether the controller has ended the Job's hold.
    pub released: bool,
    /// The sources that the controller saw change after the Job had started.
    pub superseded: Option<String>,
    /// How the webhook judged the Job's success. It is stored by the same write as that success, and is final.
    pub verdict: Option<Outcome>,
    /// How the Job ended. It is set once the record has it.
    pub outcome: Option<Outcome>,
    /// The parallelism that the author last sent, while the webhook keeps `spec.parallelism` at 0.
    pub parallelism: Option<u32>,
    /// The value of Kueue's queue label, while the webhook keeps that label off the Job.
    pub(crate) queue_name: Option<String>,
    /// The keys that `nodeSelector` had when the Job entered its queue.
    pub(crate) node_selector_keys: Option<BTreeSet<String>>,
    /// The values of the labels that name the task, if other values could give the same name.
    pub(crate) task: Option<String>,
    /// Whether the guard says `task: {by: Owner}`, and so asks for a CronJob's ticks to be compared.
    pub(crate) task_by_owner: bool,
    pub(crate) helm_action: Option<HelmAction>,
    pub(crate) helm_history: Option<HelmHistory>,
    /// The UID of each source that is no hook.
    pub(crate) source_uids: BTreeMap<String, String>,
    /// Why the Job was skipped, or must wait for an admin, although it may not be a repeat. It can follow "because".
    pub(crate) doubt: Option<String>,
    /// The seconds that the webhook adds to `activeDeadlineSeconds`, because the Job got its `startTime` while it was held.
    pub(crate) deadline_extension: Option<i64>,
    /// Under `Never`, the run that the Job's stamp told of when the Job was created, as from a backup.
    pub(crate) restored_run: Option<RestoredRun>,
    /// The last wait that the controller has published an Event about, and the time from which a timeout counts.
    pub(crate) reported_wait: Option<(Wait, Timestamp)>,
}

/// Who keeps a Job suspended that has never started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Suspender {
    /// The hold does, so releasing the Job resumes it.
    Fencepost,
    /// The Job's creator or its queue does, and Fencepost never resumes it.
    Creator,
}

impl Stamp {
    /// `None` if the Job has no stamp, or one that this version cannot read. [`Self::is_on`] tells the two apart.
    pub fn read(metadata: &Value) -> Option<Self> {
        let text = |key| metadata["annotations"][key].as_str();
        let owned = |key| text(key).map(str::to_owned);
        Some(Self {
            guard: owned(key::GUARD)?,
            record: owned(key::RECORD).filter(|name| names::is_subdomain(name))?,
            mode: word(text(key::MODE)?)?,
            failure_policy: word(text(key::FAILURE_POLICY)?)?,
            policy: serde_json::from_str(text(key::POLICY)?).ok()?,
            stamped_at: text(key::STAMPED_AT)?.parse().ok()?,
            plan: Plan {
                plan_hash: owned(key::PLAN_HASH)?,
                config_hash: metadata["labels"][names::CONFIG_HASH].as_str()?.to_owned(),
                workload_hash: owned(key::WORKLOAD_HASH)?,
                workload_hash_v1: owned(key::WORKLOAD_HASH_V1).unwrap_or_default(),
                sources: serde_json::from_str(text(key::SOURCES)?).ok()?,
            },
            revision: text(key::REVISION)?.parse().ok()?,
            suspended_by: optional(text(key::SUSPENDED_BY), word).ok()?,
            waiting_for: text(key::WAITING_FOR).map(Wait::from),
            released: text(key::RELEASED).is_some(),
            superseded: owned(key::SUPERSEDED),
            verdict: optional(text(key::VERDICT), word).ok()?,
            outcome: optional(text(key::OUTCOME), word).ok()?,
            parallelism: optional(text(key::PARALLELISM), |text| text.parse().ok()).ok()?,
            queue_name: owned(key::QUEUE_NAME),
            node_selector_keys: optional(text(key::NODE_SELECTOR_KEYS), |text| serde_json::from_str(text).ok()).ok()?,
            restored_run: optional(text(key::RESTORED_RUN), |text| serde_json::from_str(text).ok()).ok()?,
            task: owned(key::TASK),
            task_by_owner: text(key::TASK_BY) == Some("Owner"),
            helm_action: optional(text(key::HELM_ACTION), word).ok()?,
            helm_history: optional(text(key::HELM_HISTORY), |text| serde_json::from_str(text).ok()).ok()?,
            source_uids: serde_json::from_str(text(key::SOURCE_UIDS).unwrap_or("{}")).ok()?,
            doubt: owned(key::DOUBT),
            deadline_extension: optional(text(key::DEADLINE_EXTENSION), |text| text.parse().ok()).ok()?,
            reported_wait: text(key::REPORTED_WAIT)
                .map(Wait::from)
                .zip(json::time(&metadata["annotations"][key::WAITING_SINCE])),
        })
        .filter(|stamp| stamp.plan.sources.iter().all(|source| names::is_subdomain(&source.id.name)))
    }

    /// Whether a Job has a stamp, readable or not.
    pub fn is_on(metadata: &Value) -> bool {
        metadata["labels"][names::CONFIG_HASH].is_string()
    }

    /// Makes a merge patch that gives a Job this stamp.
    pub fn patch(&self) -> Value {
        let (reported_wait, waiting_since) =
            self.reported_wait.as_ref().map(|(wait, since)| (wait.to_string(), since)).unzip();
        let annotations = Value::from_iter([
            (key::GUARD, json!(self.guard)),
            (key::RECORD, json!(self.record)),
            (key::MODE, json!(self.mode)),
            (key::FAILURE_POLICY, json!(self.failure_policy)),
            (key::POLICY, json!(json!(self.policy).to_string())),
            (key::STAMPED_AT, json!(self.stamped_at)),
            (key::PLAN_HASH, json!(self.plan.plan_hash)),
            (key::WORKLOAD_HASH, json!(self.plan.workload_hash)),
            (key::WORKLOAD_HASH_V1, json!(Some(&self.plan.workload_hash_v1).filter(|hash| !hash.is_empty()))),
            (key::SOURCES, json!(json!(self.plan.sources).to_string())),
            (key::REVISION, json!(self.revision.to_string())),
            (key::SUSPENDED_BY, json!(self.suspended_by)),
            (key::WAITING_FOR, json!(self.waiting_for.as_ref().map(Wait::to_string))),
            (key::RELEASED, json!(self.released.then_some("true"))),
            (key::SUPERSEDED, json!(self.superseded)),
            (key::VERDICT, json!(self.verdict)),
            (key::OUTCOME, json!(self.outcome)),
            (key::PARALLELISM, json!(self.parallelism.map(|count| count.to_string()))),
            (key::QUEUE_NAME, json!(self.queue_name)),
            (key::NODE_SELECTOR_KEYS, json!(self.node_selector_keys.as_ref().map(|keys| json!(keys).to_string()))),
            (key::RESTORED_RUN, json!(self.restored_run.as_ref().map(|run| json!(run).to_string()))),
            (key::TASK, json!(self.task)),
            (key::TASK_BY, json!(self.task_by_owner.then_some("Owner"))),
            (key::HELM_ACTION, json!(self.helm_action)),
            (key::HELM_HISTORY, json!(self.helm_history.as_ref().map(|history| json!(history).to_string()))),
            (key::SOURCE_UIDS, json!((!self.source_uids.is_empty()).then(|| json!(self.source_uids).to_string()))),
            (key::DOUBT, json!(self.doubt)),
            (key::DEADLINE_EXTENSION, json!(self.deadline_extension.map(|seconds| seconds.to_string()))),
            (key::REPORTED_WAIT, json!(reported_wait)),
            (key::WAITING_SINCE, json!(waiting_since)),
        ]);
        json!({"metadata": {"labels": {names::CONFIG_HASH: self.plan.config_hash}, "annotations": annotations}})
    }

    /// Says what to do with an update that cannot be judged. A hold is lifted only by a read that succeeds.
    pub fn outage_policy(&self) -> FailurePolicy {
        if self.is_held() { FailurePolicy::Fail } else { self.failure_policy }
    }

    /// Whether the Job waits for something, or the webhook has yet to undo what it did to keep the Job from starting.
    pub fn is_held(&self) -> bool {
        self.waiting_for.is_some()
            || self.parallelism.is_some()
            || self.queue_name.is_some()
            || self.suspended_by == Some(Suspender::Fencepost)
    }

    /// Says how an admin starts a held Job, which has this `metadata`, once Fencepost is gone.
    pub fn how_to_release(&self, metadata: &Value) -> String {
        if let Some(queue) = &self.queue_name {
            return format!("create it again with the label {QUEUE_LABEL}={}", json::one_line(queue, 63));
        }
        let start = self
            .parallelism
            .map_or("set spec.suspend to false".to_owned(), |count| format!("set spec.parallelism to {count}"));
        let gate = kueue::has_gate(metadata).then(kueue::how_to_remove_gate);
        let deadline =
            self.deadline_extension.map(|_| "choose a spec.activeDeadlineSeconds, which was raised".to_owned());
        [start].into_iter().chain(gate).chain(deadline).collect::<Vec<_>>().join(" and ")
    }

    /// Tells the Job's owner why it waits and what ends that. `command` spells out a `fencepost` command for its record.
    pub fn advice(&self, command: impl Fn(&str) -> String) -> Option<String> {
        let advice = self.waiting_for.as_ref()?.advice(command);
        Some(match &self.doubt {
            Some(doubt) => format!("It may or may not be a repeat, because {}. {advice}", json::one_line(doubt, 1500)),
            None => advice,
        })
    }

    /// Whether the success of a superseded Job is refused.
    pub(crate) fn withholds(&self) -> bool {
        self.policy.superseded.action() != SupersededAction::Report
    }

    pub(crate) fn acts_when(&self, when: AlsoWhen) -> bool {
        self.policy.superseded.also_when.contains(&when)
    }

    pub(crate) fn is_pinned(&self) -> bool {
        self.policy.config.delivery == Delivery::Pinned
    }

    /// Says what a Job with a fresh plan waits for first, if anything.
    pub(crate) fn first_wait(&self, reading: &Reading) -> Option<Wait> {
        let runs = self.policy.runs;
        let reasons = [
            reading.lacking.clone(),
            (runs.approval == Approval::Manual).then_some(Wait::Approval),
            runs.needs_claim().then_some(Wait::Claim),
            self.is_pinned().then_some(Wait::Pin),
        ];
        reasons.into_iter().flatten().next().filter(|_| self.mode == Mode::Enforce)
    }

    /// Makes the next revision, if the plan of a Job that has never started is no longer the stamped one.
    pub(crate) fn renewed(&self, workload: &Workload, reading: &Reading) -> Option<Self> {
        // The stamped v1 hash stays while the v2 hash does, so that a flavor's node labels make no new revision.
        let plan = if workload.hash == self.plan.workload_hash {
            self.plan.on(&reading.sources)
        } else {
            workload.on(&reading.sources)
        };
        let is_recreated = self.source_uids.iter().any(|(id, uid)| reading.uids.get(id) != Some(uid));
        // This version cannot work out the plan of a later one.
        ((plan != self.plan || is_recreated) && self.plan.version().is_some()).then(|| self.revised(plan, reading))
    }

    /// Makes the next revision, which voids any claim that the Job has.
    pub(crate) fn revised(&self, plan: Plan, reading: &Reading) -> Self {
        Self {
            plan,
            revision: self.revision + 1,
            waiting_for: self.first_wait(reading),
            source_uids: reading.uids.clone(),
            doubt: None,
            ..self.clone()
        }
    }
}

/// Gives `job` the stamp of `from`, unread, so that this works for any version's. From an unstamped Job it gets none.
pub(crate) fn copy(from: &Value, job: &mut Value) {
    let stamp = Stamp::is_on(&from["metadata"]).then(|| &from["metadata"]);
    let labels = [names::CONFIG_HASH, names::SKIPPED].map(|key| ("labels", key));
    for (map, key) in labels.into_iter().chain(key::ALL.map(|key| ("annotations", key))) {
        json::put(job, &["metadata", map, key], stamp.and_then(|metadata| metadata[map].get(key)).cloned());
    }
}

/// Reads an annotation that holds the name of an enum's variant.
pub(crate) fn word<T: DeserializeOwned>(text: &str) -> Option<T> {
    serde_json::from_value(text.into()).ok()
}

/// An annotation that is there and does not parse is an error. Taking it for absent could end a hold or a verdict.
fn optional<T>(text: Option<&str>, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>, ()> {
    text.map(|text| parse(text).ok_or(())).transpose()
}
