//! Stamps a new Job, and holds it if it may not start yet.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    answer::{Admitted, Stop, message, refuse},
    attempts, hold, restored, size,
};
use crate::{
    Reason, Refusal,
    guard::{Mode, SourceKind},
    job::{
        Facts, Guard, Job, Stamp, Suspender, Wanted, doubt, helm, kueue,
        labels::{self, NAME_LABELS},
        plan::{Version, Workload, sources},
        record::task,
        repeat::{self, IsRepeat, Permit},
        spec::{OnRepeat, Repeat, SupersededAction, TaskBy},
        stamp::{self, PIN_LABEL},
        state::{has_finalizer, own_deadline},
        velero,
    },
    json,
    names::{self, stamp as key},
};

/// Removes whatever stamp the client sent with a new Job, and undoes the hold that it describes.
///
/// The Job may be a copy of a held one. The API server may also call the webhook again for one create, and then the hold
/// is our own edit.
pub fn unstamped(sent: &Value) -> Value {
    let mut job = sent.clone();
    let annotations = &sent["metadata"]["annotations"];
    let parallelism = annotations[key::PARALLELISM].as_str().and_then(|text| text.parse::<u32>().ok());
    if let Some(parallelism) = parallelism.filter(|_| sent["spec"]["parallelism"] == 0) {
        json::put(&mut job, &["spec", "parallelism"], Some(parallelism.into()));
    }
    if annotations[key::SUSPENDED_BY] == json!(Suspender::Fencepost) {
        json::put(&mut job, &["spec", "suspend"], Some(false.into()));
    }
    // Kueue's webhook may have run since ours took the label, and put the Job into the default queue.
    let queue = sent["metadata"]["labels"][kueue::QUEUE_LABEL].as_str();
    if let Some(name) = annotations.get(key::QUEUE_NAME).filter(|_| queue.is_none_or(|it| it == kueue::DEFAULT_QUEUE)) {
        json::put(&mut job, &["metadata", "labels", kueue::QUEUE_LABEL], Some(name.clone()));
    }
    let extension = annotations[key::DEADLINE_EXTENSION].as_str().and_then(|text| text.parse().ok());
    json::put(&mut job, &["spec", "activeDeadlineSeconds"], own_deadline(&sent["spec"], extension).map(Value::from));
    kueue::set_gate(&mut job, false);
    stamp::copy(&Value::Null, &mut job);
    json::put(&mut job, &PIN_LABEL, None);
    hold::set_finalizer(&mut job, false);
    job
}

/// Stamps a new Job. Stamping its own result again changes only the time, so the API server may call this repeatedly.
pub fn create(guard: &Guard, sent: &Value, facts: &Facts, now: Timestamp) -> Result<Admitted, Stop> {
    let mut object = unstamped(sent);
    let mode = guard.spec.mode;
    let policy = guard.policy();
    let metadata = &object["metadata"];
    let spec = &object["spec"];

    let all = match sources::of_job(metadata, &spec["template"]["spec"], &policy) {
        Ok(all) => all,
        Err(why) => return cannot_stamp(guard, sent, &why),
    };
    let (wanted, unhashed): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|wanted| policy.config.kinds.contains(&wanted.id.kind));
    if policy.runs.single_attempt() {
        attempts::check_single(spec).map_err(|why| cannot_guard(guard, why))?;
    }
    if mode == Mode::Enforce && spec["parallelism"] == 0 && (policy.runs.single_attempt() || has_part_of_a_hold(sent)) {
        return Err(refuse(
            &guard.common.name,
            "this Job could never start: set spec.parallelism, which is 0 as in a held Job",
        ));
    }
    let record = task::record_name(sent, guard.spec.task.as_ref(), policy.runs.needs_claim());
    let record = record.map_err(|why| cannot_guard(guard, &why))?;
    let mut job = stamped(guard, &object, record, &wanted, facts, now)?;
    if policy.runs.repeat == Repeat::Never {
        job.stamp.restored_run = restored::earlier_run(sent, &job.stamp.record, now);
    }
    let mut warnings = warnings(&job, &unhashed);
    warnings.extend(check_record(&job, facts)?);

    // Only a hold proves later that a Job has had no pod, so that a new config need not supersede it.
    let is_parked = mode == Mode::Enforce && job.is_parked() && !job.holds_by_suspend;
    if job.stamp.waiting_for.is_some() || is_parked {
        hold::apply(&mut job, false);
        job.is_gated = job.queue_label.is_some();
    } else {
        job.stamp.suspended_by = job.suspended.then_some(Suspender::Creator);
    }
    if job.queue_label.is_some() {
        job.stamp.node_selector_keys = Some(kueue::node_selector_keys(spec));
    }
    let has_own_backup_label = spec["template"]["metadata"]["labels"][velero::EXCLUDE_LABEL].is_string();
    job.excludes_pods_from_backup |= policy.runs.single_attempt() && !has_own_backup_label;
    // A claim that is never used must be given back, so the controller must get to see a Job that is deleted meanwhile.
    job.finalizer = policy.runs.needs_claim();
    // The labels that name the UID follow once there is one.
    if let Some(name) = metadata.get("name").filter(|_| labels::are_inherited(metadata, spec)).cloned() {
        for label in NAME_LABELS {
            json::put(&mut object, &["metadata", "labels", label], Some(name.clone()));
        }
    }
    hold::write_metadata(&job, &mut object);
    hold::write_spec(&job, &mut object);
    if let Err(why) = size::check(&job.stamp, &object["metadata"]) {
        return cannot_stamp(guard, sent, &why);
    }
    Ok(Admitted {
        object,
        warnings: warnings.iter().map(|text| message(&guard.common.name, text)).collect(),
        mode: Some(mode),
    })
}

/// Only `Enforce` may refuse a Job. Under the other modes it runs unstamped.
fn cannot_stamp(guard: &Guard, sent: &Value, why: &str) -> Result<Admitted, Stop> {
    if guard.spec.mode == Mode::Enforce {
        return Err(cannot_guard(guard, why));
    }
    let warnings = vec![message(&guard.common.name, &format!("this Job is not stamped, because {why}"))];
    Ok(Admitted { object: unstamped(sent), warnings, mode: Some(guard.spec.mode) })
}

fn cannot_guard(guard: &Guard, why: &str) -> Stop {
    refuse(&guard.common.name, &format!("this Job cannot be guarded, because {why}"))
}

/// Whether the Job looks like a copy of a held one that has lost the annotation with its parallelism.
fn has_part_of_a_hold(sent: &Value) -> bool {
    let has = |key| sent["metadata"]["annotations"][key].is_string();
    let metadata = &sent["metadata"];
    let is_whole =
        has(key::GUARD) && (has(key::PARALLELISM) || !has(key::WAITING_FOR) || sent["spec"]["suspend"] == true);
    (Stamp::is_on(metadata) || has_finalizer(metadata) || has(key::WAITING_FOR)) && !is_whole
}

/// Gives an unstamped Job its first stamp. The Job is not held yet.
fn stamped(
    guard: &Guard,
    object: &Value,
    record: String,
    wanted: &[Wanted],
    facts: &Facts,
    now: Timestamp,
) -> Result<Job, Stop> {
    let metadata = &object["metadata"];
    let spec = &object["spec"];
    let policy = guard.policy();
    let task = guard.spec.task.as_ref();
    let workload = Workload::of(Version::V2, metadata, spec, &policy.plan, None);
    if workload.is_empty && policy.runs.needs_claim() {
        let paths = json::one_line(&policy.plan.only.join(", "), 300);
        return Err(cannot_guard(guard, &format!("it has no value at {paths}, which names its plan")));
    }
    let release = match policy.runs.repeat {
        Repeat::Always => None,
        Repeat::UntilSuccess | Repeat::Never => helm::observe(metadata, |query| facts.helm_revisions(query))?,
    };
    let (helm_action, helm_history) = release.unzip();
    let reading = facts.config(wanted)?;
    let mut stamp = Stamp {
        guard: guard.common.name.clone(),
        record,
        mode: guard.spec.mode,
        failure_policy: guard.common.failure_policy,
        policy,
        stamped_at: now,
        plan: workload.on(&reading.sources),
        revision: 1,
        suspended_by: None,
        waiting_for: None,
        released: false,
        superseded: None,
        verdict: None,
        outcome: None,
        parallelism: None,
        queue_name: None,
        node_selector_keys: None,
        task: task::ambiguous_labels(metadata, task),
        task_by_owner: task.is_some_and(|task| task.by == TaskBy::Owner),
        helm_action,
        helm_history: helm_history.flatten(),
        source_uids: reading.uids.clone(),
        doubt: None,
        deadline_extension: None,
        restored_run: None,
        reported_wait: None,
    };
    stamp.waiting_for = stamp.first_wait(reading);
    Ok(Job::with_stamp(stamp, metadata, spec, &Value::Null))
}

fn warnings(job: &Job, unhashed: &[Wanted]) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Some(secret) = unhashed.iter().find(|wanted| wanted.id.kind == SourceKind::Secret) {
        warnings.push(format!(
            "{} is not hashed, so a change to it goes unnoticed: add Secret to config.kinds, or list it in {}",
            secret.id,
            names::IGNORE
        ));
    }
    if job.is_managed_elsewhere && job.stamp.policy.superseded.action() != SupersededAction::Report {
        warnings.push(
            "another controller manages this Job, so if it is superseded it may stay open until it is deleted"
                .to_owned(),
        );
    }
    if job.parallelism == 0 {
        warnings.push("spec.parallelism is 0, so this Job starts no pod until you raise that".to_owned());
    }
    warnings
}

/// Refuses the Job if its record says that it must be, or gives the warning that its record calls for.
fn check_record(job: &Job, facts: &Facts) -> Result<Option<String>, Stop> {
    let Stamp { guard, record: name, policy, plan, task, .. } = &job.stamp;
    if policy.runs.repeat == Repeat::Always && task.is_none() {
        return Ok(None);
    }
    let Some(record) = facts.record(name)? else { return Ok(None) };
    if let Some(clash) = record.status.clash_with(job) {
        return if policy.runs.needs_claim() { Err(refuse(guard, &clash)) } else { Ok(Some(clash)) };
    }
    if record.status.last_run().is_none() {
        return Ok(None);
    }
    let repetition = repeat::repetition(job, record, facts)?;
    let reason = doubt::join(&repetition.doubts);
    let permit = repeat::permit(job, record, facts)?;
    if !matches!(permit, Permit::Repeat(_)) {
        let consequence = if permit == Permit::Run { "it will run" } else { "it will wait for an admin" };
        let unknown = reason.filter(|_| repetition.answer == IsRepeat::Unknown);
        return Ok(
            unknown.map(|reason| format!("this Job may or may not be a repeat, because {reason}. So {consequence}"))
        );
    }
    let doubt = reason.map(|reason| format!(". {}", job.explain_doubt(&reason))).unwrap_or_default();
    if policy.runs.on_repeat == OnRepeat::Skip {
        return Ok(Some(format!(
            "this plan has already run, so the Job will be skipped, and have no pods or logs{doubt}"
        )));
    }
    let why = format!(
        "plan {} has already run{doubt}. To run it once more, raise spec.rerun of JobRecord {name}",
        plan.plan_hash
    );
    Err(Stop::Refuse(Refusal { reason: Reason::AlreadyExists, message: message(guard, &why) }))
}

/// Refuses a held Job whose hold a later mutating webhook has undone. The pre-filter finds these.
pub fn check_hold(job: &Value) -> Result<(), Refusal> {
    let annotations = &job["metadata"]["annotations"];
    let spec = &job["spec"];
    let undone = match annotations[key::PARALLELISM] {
        _ if annotations[key::WAITING_FOR].is_null() => return Ok(()),
        Value::Null if spec["suspend"] != true => "sets spec.suspend to false",
        Value::String(_) if spec["parallelism"] != 0 => "raises spec.parallelism",
        _ => return Ok(()),
    };
    Err(Refusal::forbidden(format!(
        "this Job must be held, but another mutating webhook {undone}: exempt it from that webhook."
    )))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::{
        Outcome, Wait,
        record::Record,
        testing::{create, job, patched, record_after, runs, sent, stored},
    };

    #[test]
    fn a_job_is_held_only_under_enforce_and_for_its_first_reason() {
        let manual = runs("approval: Manual");
        let never = runs("repeat: Never");
        for (guard, config, wait) in [
            ("{}", Some("a"), None),
            ("{}", None, Some(Wait::from("configmaps/app"))),
            ("mode: Warn", None, None),
            (&manual, None, Some(Wait::from("configmaps/app"))),
            (&manual, Some("a"), Some(Wait::Approval)),
            (&never, Some("a"), Some(Wait::Claim)),
            ("config: {delivery: Pinned}", Some("a"), Some(Wait::Pin)),
        ] {
            let object =
                create(guard, &sent("a", "spec: {parallelism: 3}"), &Record::default(), config).unwrap().object;
            let job = Job::read(&object).unwrap();
            let expected = if wait.is_some() { (0, Some(3)) } else { (3, None) };
            assert_eq!((job.parallelism, job.stamp.parallelism), expected, "{guard}");
            assert_eq!((job.stamp.waiting_for, job.suspended), (wait, false), "{guard}");
        }
    }

    #[test]
    fn a_held_job_keeps_its_queue_label_behind_a_gate_unless_it_needs_its_parallelism() {
        let label = "labels: {kueue.x-k8s.io/queue-name: batch}";
        let in_part = "annotations: {kueue.x-k8s.io/job-min-parallelism: '1'}";
        let in_slices = "template: {metadata: {annotations: {kueue.x-k8s.io/podset-slice-size: '1'}}}";
        let as_gang = "scheduling: {schedulingPolicy: {gang: {minCount: 1}}}";
        for (metadata, spec, is_at_zero) in
            [("", "", true), (in_part, "", false), ("", in_slices, false), ("", as_gang, false)]
        {
            let job =
                job(&runs("repeat: Never"), "a", &format!("{{metadata: {{{label}, {metadata}}}, spec: {{{spec}}}}}"));
            assert_eq!(
                (job.queue_label.is_some(), job.is_gated, job.is_held_at_zero()),
                (is_at_zero, is_at_zero, is_at_zero)
            );
            assert_eq!((job.stamp.queue_name.is_some(), job.suspended), (!is_at_zero, !is_at_zero), "{metadata}{spec}");
        }
    }

    #[test]
    fn stamping_a_held_job_again_changes_nothing() {
        let guard = runs("approval: Manual");
        let once = stored(&guard, "a", "{metadata: {labels: {kueue.x-k8s.io/queue-name: q}}, spec: {parallelism: 2}}");
        assert_eq!(create(&guard, &once, &Record::default(), Some("a")).unwrap().object, once);
    }

    #[test]
    fn a_job_that_cannot_keep_its_guards_promise_is_refused_with_the_cause() {
        let never = runs("repeat: Never");
        let deny = runs("repeat: Never, onRepeat: Deny");
        let schema = "{runs: {repeat: Never}, task: {by: Name}, plan: {only: [/metadata/labels/schema]}}";
        let stripped = patched(&stored(&never, "a", "{}"), "metadata: {annotations: null}");
        let record = record_after(&[(&job(&never, "a", "{}"), Some(Outcome::Succeeded))]);
        for (guard, object, cause) in [
            (never.as_str(), sent("b", "spec: {backoffLimit: 6}"), "set backoffLimit: 0"),
            (&never, sent("b", "spec: {parallelism: 0}"), "could never start"),
            ("{}", stripped, "could never start"),
            (&never, sent("b", "metadata: {labels: null}"), "lacks the label task"),
            (schema, sent("b", "{}"), "no value at /metadata/labels/schema"),
            (&deny, sent("b", "{}"), "has already run"),
        ] {
            let Err(Stop::Refuse(refusal)) = create(guard, &object, &record, Some("a")) else { panic!("{cause}") };
            assert!(refusal.message.contains(cause), "{}", refusal.message);
        }
    }

    #[test]
    fn a_hold_that_another_webhook_undoes_is_noticed() {
        let at_zero = stored(&runs("repeat: Never"), "a", "{}");
        let suspended =
            stored(&runs("repeat: Never"), "a", "metadata: {annotations: {kueue.x-k8s.io/job-min-parallelism: '1'}}");
        for (object, patch, holds) in [
            (&at_zero, "spec: {suspend: true}", true),
            (&at_zero, "spec: {parallelism: 1}", false),
            (&suspended, "spec: {parallelism: 2}", true),
            (&suspended, "spec: {suspend: false}", false),
        ] {
            assert_eq!(check_hold(&patched(object, patch)).is_ok(), holds, "{patch}");
        }
    }
}
