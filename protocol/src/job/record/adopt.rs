//! Records a plan as completed without running it, for work that was done before Fencepost came.
//!
//! Only the controller writes a record's status, so an admin asks through `spec.adopt`.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Record,
    spec::{Adoption, Claim, Completion, JobRecordStatus, JobRef},
    task,
};
use crate::{
    job::{FieldKey, Job, Outcome, labels},
    json,
};

/// An adoption has no Job, so its UID is made up, and starts with this.
const ADOPTED: &str = "adopted-";

impl Adoption {
    /// Asks for the plan that a Job is stamped with.
    pub fn of_job(job: &Job, key: Option<&FieldKey>, now: Timestamp) -> Self {
        Self { plan: job.stamp.plan.clone(), fingerprint: job.fingerprint(key), job_name: job.name.clone(), time: now }
    }

    /// Asks for the plan that would run now. `None` if the task has had no Job.
    pub fn of_record(record: &Record, now: Timestamp) -> Option<Self> {
        let JobRecordStatus { plan, fingerprint, latest, .. } = record.status.clone();
        Some(Self { plan, fingerprint, job_name: latest?.job_name, time: now })
    }

    /// Turns a Job, stored or not, into one whose dry run gets the stamp that the Job itself would get.
    ///
    /// If `name_is_taken`, the copy has only a `generateName`, which gives the same task.
    pub fn dry_run_of(job: &Value, name_is_taken: bool) -> Value {
        let kept = ["annotations", "generateName", "labels", "name", "ownerReferences"];
        let metadata: Value = kept.into_iter().map(|field| (field, job["metadata"][field].clone())).collect();
        let mut copy = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": job["spec"]});
        if name_is_taken {
            let name = task::own_name(job);
            json_patch::merge(&mut copy, &json!({"metadata": {"name": null, "generateName": format!("{name}-")}}));
        }
        if job["spec"]["manualSelector"] != true {
            json::put(&mut copy, &["spec", "selector"], None);
            for key in labels::NAME_LABELS.into_iter().chain(labels::UID_LABELS) {
                json::put(&mut copy, &["metadata", "labels", key], None);
                json::put(&mut copy, &["spec", "template", "metadata", "labels", key], None);
            }
        }
        copy
    }
}

impl Record {
    /// Gives the request in `spec.adopt`, unless the controller has carried it out.
    pub fn pending_adoption(&self) -> Option<&Adoption> {
        self.spec.adopt.as_ref().filter(|adoption| Some(adoption.time) != self.status.adopted_at)
    }

    /// Carries out `spec.adopt`. `None` if there is nothing to do, or not before the Job with the claim has ended.
    pub fn adopted(&self, now: Timestamp) -> Option<JobRecordStatus> {
        let Adoption { plan, fingerprint, job_name, time } = self.pending_adoption()?.clone();
        let mut status = self.next_status();
        if status.open_claim().is_some() {
            return None;
        }
        let job = JobRef { job_name, job_uid: format!("{ADOPTED}{}", time.as_nanosecond()), stamped_at: now };
        let has_ended = |job: &JobRef| job.job_uid.starts_with(ADOPTED) || status.run_of(&job.job_uid).is_some();
        if status.latest.as_ref().is_none_or(has_ended) {
            status.latest = Some(job.clone());
            status.plan = plan.clone();
            status.fingerprint.clone_from(&fingerprint);
        }
        status.remember_last_run();
        status.last_run = None;
        self.spend_approval(&plan, &mut status);
        // A claim keeps the record from expiring. The next Job must still wait for the pods of the last real one.
        let no_pods = || format!("batch.kubernetes.io/controller-uid={}", job.job_uid);
        let pod_selector = status.claim.take().map_or_else(no_pods, |claim| claim.pod_selector);
        let outcome = Outcome::Adopted;
        status.claim = Some(Claim {
            job: job.clone(),
            plan: plan.clone(),
            fingerprint: fingerprint.clone(),
            revision: 0,
            rerun: self.spec.rerun,
            pod_selector,
            replaced_by: None,
            outcome: Some(outcome),
        });
        status.completed = Some(Completion { job, plan, fingerprint, helm_hook: false, outcome, time: now });
        status.adopted_at = Some(time);
        status.derive(now);
        Some(status)
    }
}
