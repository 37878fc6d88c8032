//! The webhook's decisions about Jobs: stamp a new one, keep its stamp, keep its hold, and judge its success.
//!
//! No update is ever answered 409 or 422, which Flux takes for an immutable field and cures by re-creating the Job.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Facts, Guard, Job, Need, Presence, Reading, Stamp, Suspender, Wanted, attempts,
    runs::{self, Permit},
    sources, stamp,
    state::{self, NAME_LABELS, QUEUE_LABEL},
    task, workload,
};
use crate::{
    Reason, Refusal,
    api::{Mode, OnRepeat, Outcome, Plan, Repeat, SourceKind, SupersededAction},
    json, names,
};

const JOB_CONTROLLER: &str = "kubernetes.io/job-controller";
const PIN_LABEL: [&str; 5] = ["spec", "template", "metadata", "labels", names::PINNED];

/// The object to store in place of the one that was sent.
#[derive(Debug)]
pub struct Admitted {
    pub object: Value,
    pub warnings: Vec<String>,
}

/// Why there is no object to store, or none yet.
#[derive(Debug, PartialEq, Eq)]
pub enum Stop {
    Need(Need),
    Refuse(Refusal),
}

impl From<Need> for Stop {
    fn from(need: Need) -> Self {
        Self::Need(need)
    }
}

fn refuse(guard: &str, why: &str) -> Stop {
    Stop::Refuse(Refusal::forbidden(format!("JobGuard {:?}: {why}.", json::one_line(guard, 253))))
}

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
    let mut warn = |text: String| {
        admitted.warnings.extend((mode != Mode::Audit).then(|| format!("JobGuard {:?}: {text}.", guard.name)));
    };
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
        plan: Plan::new(&workload::hash(&sent["spec"]), &reading.sources),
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

/// An update of a Job.
#[derive(Clone, Copy)]
pub struct Update<'a> {
    pub stored: &'a Value,
    pub sent: &'a Value,
    /// Whether it came through `jobs/status`.
    pub on_status: bool,
    pub by_controller: bool,
}

/// The sent Job with the stored stamp. Only the controller edits a stamp, and nobody adds one.
pub fn restored(update: Update<'_>) -> Value {
    let mut job = update.sent.clone();
    if !update.by_controller || update.stored["metadata"]["labels"][names::CONFIG_HASH].is_null() {
        stamp::copy(update.stored, &mut job);
    }
    job
}

pub fn update(update: Update<'_>, facts: &Facts) -> Result<Admitted, Stop> {
    let Update { stored, sent, on_status, by_controller } = update;
    let mut admitted = Admitted { object: restored(update), warnings: Vec::new() };
    let object = &mut admitted.object;
    let Some(old) = Job::read(stored) else { return Ok(admitted) };
    let (spec, status) =
        if on_status { (&stored["spec"], &sent["status"]) } else { (&sent["spec"], &stored["status"]) };
    let Some(mut new) = Job::from_parts(&object["metadata"], spec, status) else { return Ok(admitted) };
    new.uid.clone_from(&old.uid); // The client may have left it out.
    attempts::check_edit(&old, &stored["spec"], spec).map_err(|why| refuse(&old.stamp.guard, why))?;

    let decision = decide(&old, &new, by_controller, facts)?;
    if decision.stamp != new.stamp {
        json_patch::merge(object, &decision.stamp.patch());
    }
    if !on_status {
        json::put(object, &["spec", "suspend"], Some(decision.suspended.into()));
        json::put(object, &PIN_LABEL, old.stamp.is_pinned().then(|| "true".into()));
    } else if old.stamp.released {
        hide_resumption(&stored["status"], object);
    }
    let warning = decision.warning.filter(|_| old.stamp.mode != Mode::Audit);
    admitted
        .warnings
        .extend(warning.map(|text| format!("JobGuard {:?}: {text}.", json::one_line(&old.stamp.guard, 253))));
    Ok(admitted)
}

/// Removes `Suspended: False`, which Argo CD takes for the end of the Job.
fn hide_resumption(stored: &Value, job: &mut Value) {
    // The API server lets startTime move only in a write that shows that condition. The next write loses it.
    let restarts = !stored["startTime"].is_null() && stored["startTime"] != job["status"]["startTime"];
    if let Some(conditions) = job.pointer_mut("/status/conditions").and_then(Value::as_array_mut) {
        conditions.retain(|condition| restarts || condition["type"] != "Suspended" || condition["status"] != "False");
    }
}

pub(super) struct Decision {
    pub(super) stamp: Stamp,
    pub(super) suspended: bool,
    warning: Option<String>,
}

/// `new` has the stored stamp, unless the controller sent it.
pub(super) fn decide(old: &Job, new: &Job, by_controller: bool, facts: &Facts) -> Result<Decision, Stop> {
    let mut decision = Decision { stamp: new.stamp.clone(), suspended: new.suspended, warning: None };
    let claimed = |job: &Job| -> Result<bool, Need> {
        Ok(!job.stamp.policy.runs.needs_claim()
            || facts.record(&job.stamp.record)?.is_some_and(|record| record.names(job)))
    };

    if old.suspended && !new.suspended && old.progress.finished_at().is_none() {
        // The controller has just read the config. Anyone else may be about to start the Job on a stale stamp.
        let releases = by_controller && new.stamp.suspended_by.is_none();
        if old.never_started()
            && !releases
            && let Some(renewed) = new.stamp.renewed(&new.workload_hash, facts.config(&new.wanted)?)
        {
            decision.stamp = renewed;
        }
        let job = Job { stamp: decision.stamp.clone(), ..new.clone() };
        let same_plan = !job.stamp.policy.runs.needs_claim() || job.workload_hash == job.stamp.plan.workload_hash;
        // Suspending a Job stops its pods, and resuming it would start them again.
        let second_start = job.stamp.policy.runs.repeat == Repeat::Never && old.stamp.suspended_by.is_none();
        if job.stamp.waiting_for.is_none() && same_plan && !second_start && claimed(&job)? {
            decision.stamp.suspended_by = None;
            decision.stamp.released |=
                old.stamp.waiting_for.is_some() || old.stamp.suspended_by == Some(Suspender::Fencepost);
        } else {
            if releases {
                decision.stamp = old.stamp.clone();
            } else if old.never_started() && !new.queued {
                decision.stamp.suspended_by = Some(Suspender::Fencepost);
            }
            decision.suspended = true;
            decision.warning = Some(match &decision.stamp.waiting_for {
                Some(what) => {
                    format!("the Job stays suspended, waiting for {}", json::one_line(&what.to_string(), 300))
                }
                None if second_start => {
                    "the Job stays suspended, because it has run: delete it, and raise spec.rerun of its record"
                        .to_owned()
                }
                None if !same_plan => {
                    "the Job stays suspended, because it is no longer the plan that it started with: undo the edit, or create a new Job".to_owned()
                }
                None => format!("the Job stays suspended until JobRecord {} names it and its plan", job.stamp.record),
            });
        }
    }

    if new.progress.shows_success()
        && !old.progress.shows_success()
        && new.stamp.verdict.is_none()
        && !old.progress.shows_failure()
    {
        if old.stamp.waiting_for.is_some() || (old.never_started() && !claimed(old)?) {
            return Err(refuse(&old.stamp.guard, "this Job is held, so it cannot have succeeded"));
        }
        let (verdict, why) = match old.judge(facts)? {
            // The controller may have recorded it as that already, and the two must agree.
            (verdict, _) if verdict.counts() && old.presence != Presence::Live => {
                (Outcome::Abandoned, "the Job was deleted before it finished".to_owned())
            }
            judged => judged,
        };
        if verdict == Outcome::Superseded && old.stamp.withholds() {
            return Err(refuse(
                &old.stamp.guard,
                &format!("the success of this Job is withheld, because {why}. Run a new Job"),
            ));
        }
        decision.stamp.verdict = Some(verdict);
        decision.warning =
            (verdict != Outcome::Succeeded).then(|| format!("this success counts as {verdict}, because {why}"));
    }
    Ok(decision)
}
