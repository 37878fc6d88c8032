//! Stamps a new Job, and holds it if it may not start yet.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    answer::{Admitted, Stop, refuse},
    attempts,
};
use crate::{
    Reason, Refusal,
    guard::{Mode, SourceKind},
    job::{
        Facts, Guard, Reading, Stamp, Suspender, Wanted,
        plan::{Plan, sources, v1},
        record::{
            runs::{self, Permit},
            task,
        },
        spec::{OnRepeat, SupersededAction},
        stamp::{self, PIN_LABEL},
        state::{self, NAME_LABELS, QUEUE_LABEL},
    },
    json, names,
};

const JOB_CONTROLLER: &str = "kubernetes.io/job-controller";

/// A new Job without whatever stamp its client sent.
pub fn unstamped(job: &Value) -> Value {
    let mut job = job.clone();
    stamp::copy(&Value::Null, &mut job);
    json::put(&mut job, &PIN_LABEL, None);
    if let Some(finalizers) = job.pointer_mut("/metadata/finalizers").and_then(Value::as_array_mut) {
        finalizers.retain(|finalizer| finalizer != names::FINALIZER);
    }
    job
}

/// Stamps a new Job. Stamping its own result again changes only the time, so the API server may call this repeatedly.
pub fn create(guard: &Guard, sent: &Value, facts: &Facts, now: Timestamp) -> Result<Admitted, Stop> {
    let (metadata, spec, mode, policy) = (&sent["metadata"], &sent["spec"], guard.spec.mode, guard.policy());
    let mut admitted = Admitted { object: unstamped(sent), warnings: Vec::new() };
    let mut warn = |text: String| admitted.warnings.push(format!("JobGuard {:?}: {text}.", guard.name));
    let unfit = |why: String| refuse(&guard.name, &format!("this Job cannot be guarded, because {why}"));

    let all = match sources::of_job(metadata, &spec["template"]["spec"]) {
        Ok(all) => all,
        Err(why) if mode == Mode::Enforce => return Err(unfit(why)),
        Err(why) => {
            warn(format!("this Job is not stamped, because {why}"));
            return Ok(admitted);
        }
    };
    let (wanted, unhashed): (Vec<Wanted>, Vec<Wanted>) =
        all.into_iter().partition(|wanted| policy.config.kinds.contains(&wanted.id.kind));
    if let Some(secret) = unhashed.iter().find(|wanted| wanted.id.kind == SourceKind::Secret) {
        warn(format!(
            "{} is not hashed, so a change to it goes unnoticed: add Secret to config.kinds, or list it in {}",
            secret.id,
            names::IGNORE
        ));
    }
    if policy.runs.single_attempt() {
        attempts::check_single(spec).map_err(|why| unfit(why.to_owned()))?;
    }
    if policy.superseded.action != SupersededAction::Report
        && spec["managedBy"].as_str().is_some_and(|manager| manager != JOB_CONTROLLER)
    {
        warn(
            "another controller manages this Job, so if it is superseded it may stay open until it is deleted"
                .to_owned(),
        );
    }
    let record = task::record_name(metadata, guard.spec.task.as_ref(), policy.runs.needs_claim()).map_err(unfit)?;
    let reading = facts.config(&wanted)?;
    let stamp = first_stamp(guard, record, sent, reading, now);
    if policy.runs.on_repeat == OnRepeat::Deny
        && let Some(record) = facts.record(&stamp.record)?
        && let Permit::Repeat(_) = runs::permit(policy.runs, &stamp.plan, record)
    {
        let message = format!(
            "JobGuard {:?}: plan {} has already run. To run it once more, raise spec.rerun of JobRecord {}.",
            guard.name, stamp.plan.plan_hash, stamp.record
        );
        return Err(Stop::Refuse(Refusal { reason: Reason::AlreadyExists, message }));
    }
    apply_first_stamp(&stamp, &mut admitted.object);
    Ok(admitted)
}

fn first_stamp(guard: &Guard, record: String, sent: &Value, reading: &Reading, now: Timestamp) -> Stamp {
    let mut stamp = Stamp {
        guard: guard.name.clone(),
        record,
        mode: guard.spec.mode,
        failure_policy: guard.failure_policy(),
        policy: guard.policy(),
        stamped_at: now,
        plan: Plan::new(&v1::hash(&sent["spec"]), &reading.sources),
        revision: 1,
        suspended_by: None,
        waiting_for: None,
        released: false,
        superseded: None,
        verdict: None,
        outcome: None,
    };
    stamp.waiting_for = stamp.first_wait(reading);
    // On a second call the Job is suspended by the first. Kueue, if it comes later, finds nothing left to suspend.
    let ours = sent["metadata"]["annotations"][names::stamp::SUSPENDED_BY] == json!(Suspender::Fencepost);
    let queued = sent["metadata"]["labels"][QUEUE_LABEL].is_string();
    stamp.suspended_by = match (sent["spec"]["suspend"] == true, stamp.waiting_for.is_some()) {
        (false, false) => None,
        (suspended, _) if queued || (suspended && !ours) || stamp.mode != Mode::Enforce => Some(Suspender::Creator),
        _ => Some(Suspender::Fencepost),
    };
    stamp
}

fn apply_first_stamp(stamp: &Stamp, job: &mut Value) {
    // The labels that name the UID follow once there is one.
    if let Some(name) =
        job["metadata"].get("name").filter(|_| state::inherits_labels(&job["metadata"], &job["spec"])).cloned()
    {
        for label in NAME_LABELS {
            json::put(job, &["metadata", "labels", label], Some(name.clone()));
        }
    }
    json_patch::merge(job, &stamp.patch());
    if stamp.suspended_by.is_some() {
        json::put(job, &["spec", "suspend"], Some(true.into()));
    }
    json::put(job, &PIN_LABEL, stamp.is_pinned().then(|| "true".into()));
    if stamp.mode == Mode::Enforce {
        let finalizers =
            json::items(&job["metadata"]["finalizers"]).iter().cloned().chain([names::FINALIZER.into()]).collect();
        json::put(job, &["metadata", "finalizers"], Some(finalizers));
    }
}

/// The refusal of a held Job that a later mutating webhook has resumed. The pre-filter finds these.
pub fn check_hold(job: &Value) -> Result<(), Refusal> {
    if job["metadata"]["annotations"][names::stamp::WAITING_FOR].is_null() || job["spec"]["suspend"] == true {
        return Ok(());
    }
    Err(Refusal::forbidden(
        "this Job must be held, but another mutating webhook sets spec.suspend to false: exempt it from that webhook.",
    ))
}
