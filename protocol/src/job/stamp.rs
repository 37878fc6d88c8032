//! The stamp: all that Fencepost keeps on a Job, and how it is written in labels and annotations.

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    Reading, Wait,
    outcome::Outcome,
    plan::Plan,
    spec::{AlsoWhen, Approval, Delivery, Policy, SupersededAction},
};
use crate::{
    guard::{FailurePolicy, Mode},
    json, names,
    names::stamp as key,
};

/// Once a Job has one, it alone governs the Job, whatever happens to the guard.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub guard: String,
    pub record: String,
    pub mode: Mode,
    pub failure_policy: FailurePolicy,
    /// What is in force, so outside Enforce never anything that holds, refuses or deletes.
    pub policy: Policy,
    pub stamped_at: Timestamp,
    pub plan: Plan,
    /// Rises each time the plan is replaced. A claim is for one revision, which is what lets a void one be given back.
    pub revision: i64,
    /// Who wants the Job suspended. It is removed with the first resume, so it also proves that there has been none.
    pub suspended_by: Option<Suspender>,
    /// Why the Job is held.
    pub waiting_for: Option<Wait>,
    /// Whether the Job was held, and no longer is.
    pub released: bool,
    /// The mark: what the controller saw change under the started Job.
    pub superseded: Option<String>,
    /// The judgement of the Job's success. It is stored by the same write as that success, and is final.
    pub verdict: Option<Outcome>,
    /// Set once the outcome is in the record.
    pub outcome: Option<Outcome>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Suspender {
    /// Only the hold keeps the Job from running, so releasing it resumes it.
    Fencepost,
    /// The Job's creator or its queue. Such a Job is permitted, never resumed.
    Creator,
}

impl Stamp {
    /// `None` if the Job has no stamp, or one that this version cannot read.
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
                sources: serde_json::from_str(text(key::SOURCES)?).ok()?,
            },
            revision: text(key::REVISION)?.parse().ok()?,
            suspended_by: text(key::SUSPENDED_BY).and_then(word),
            waiting_for: text(key::WAITING_FOR).map(Wait::from),
            released: text(key::RELEASED).is_some(),
            superseded: owned(key::SUPERSEDED),
            verdict: text(key::VERDICT).and_then(word),
            outcome: text(key::OUTCOME).and_then(word),
        })
        .filter(|stamp| stamp.plan.sources.iter().all(|source| names::is_subdomain(&source.id.name)))
    }

    /// A merge patch that gives a Job this stamp.
    pub fn patch(&self) -> Value {
        json!({"metadata": {
            "labels": {names::CONFIG_HASH: self.plan.config_hash},
            "annotations": {
                key::GUARD: self.guard,
                key::RECORD: self.record,
                key::MODE: self.mode,
                key::FAILURE_POLICY: self.failure_policy,
                key::POLICY: json!(self.policy).to_string(),
                key::STAMPED_AT: self.stamped_at,
                key::PLAN_HASH: self.plan.plan_hash,
                key::WORKLOAD_HASH: self.plan.workload_hash,
                key::SOURCES: json!(self.plan.sources).to_string(),
                key::REVISION: self.revision.to_string(),
                key::SUSPENDED_BY: self.suspended_by,
                key::WAITING_FOR: self.waiting_for.as_ref().map(Wait::to_string),
                key::RELEASED: self.released.then_some("true"),
                key::SUPERSEDED: self.superseded,
                key::VERDICT: self.verdict,
                key::OUTCOME: self.outcome,
            },
        }})
    }

    /// What to do with an update that cannot be judged. A hold is lifted only by a read that succeeds.
    pub fn outage_policy(&self) -> FailurePolicy {
        if self.waiting_for.is_some() { FailurePolicy::Fail } else { self.failure_policy }
    }

    /// Whether the success of a superseded Job is refused.
    pub(crate) fn withholds(&self) -> bool {
        self.policy.superseded.action != SupersededAction::Report
    }

    pub(crate) fn acts_when(&self, when: AlsoWhen) -> bool {
        self.policy.superseded.also_when.contains(&when)
    }

    pub(crate) fn is_pinned(&self) -> bool {
        self.policy.config.delivery == Delivery::Pinned
    }

    /// What a Job with a fresh plan waits for first, if anything.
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

    /// The next revision, if the plan of a Job that has never started is no longer the stamped one.
    pub(crate) fn renewed(&self, workload_hash: &str, reading: &Reading) -> Option<Self> {
        let plan = Plan::new(workload_hash, &reading.sources);
        (plan != self.plan).then(|| Self {
            plan,
            revision: self.revision + 1,
            waiting_for: self.first_wait(reading),
            ..self.clone()
        })
    }
}

/// Gives `job` the stamp of `from`, unread, so that this works for any version's. From an unstamped Job it gets none.
pub(crate) fn copy(from: &Value, job: &mut Value) {
    let hash = from["metadata"]["labels"].get(names::CONFIG_HASH);
    json::put(job, &["metadata", "labels", names::CONFIG_HASH], hash.cloned());
    for key in key::ALL {
        let value = hash.and(from["metadata"]["annotations"].get(key));
        json::put(job, &["metadata", "annotations", key], value.cloned());
    }
}

fn word<T: DeserializeOwned>(text: &str) -> Option<T> {
    serde_json::from_value(text.into()).ok()
}

pub(crate) const PIN_LABEL: [&str; 5] = ["spec", "template", "metadata", "labels", names::PINNED];
