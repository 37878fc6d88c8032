//! Keeps a Job's stamp and its hold through an update, and judges its success.
//!
//! No update is ever answered 409 or 422, which Flux takes for an immutable field and cures by re-creating the Job.

use k8s_openapi::jiff::SignedDuration;
use serde_json::Value;

use super::{
    answer::{Admitted, Stop, message, refuse},
    attempts, hold, status, unreadable,
};
use crate::{
    guard::Mode,
    job::{Facts, Job, Need, Outcome, Presence, Stamp, Suspender, Wait, kueue, stamp},
    json,
};

/// An update of a Job.
#[derive(Clone, Copy)]
pub struct Update<'a> {
    /// The Job as it is stored.
    pub stored: &'a Value,
    /// The Job as the writer wants it.
    pub sent: &'a Value,
    /// Whether the write came through `jobs/status`.
    pub on_status: bool,
    /// Whether the writer is Fencepost's controller.
    pub by_controller: bool,
}

/// Gives the sent Job the stored stamp. Only the controller edits a stamp, and nobody adds one.
pub fn restored(update: Update<'_>) -> Value {
    let mut job = update.sent.clone();
    if !update.by_controller || !Stamp::is_on(&update.stored["metadata"]) {
        stamp::copy(update.stored, &mut job);
    }
    job
}

/// Decides what is stored for an update of a Job, or refuses it.
pub fn update(update: Update<'_>, facts: &Facts) -> Result<Admitted, Stop> {
    let Update { stored, sent, on_status, by_controller } = update;
    let mut object = restored(update);
    if !Stamp::is_on(&stored["metadata"]) {
        return Ok(Admitted { object, warnings: Vec::new(), mode: None });
    }
    let (spec, sent_status) =
        if on_status { (&stored["spec"], &sent["status"]) } else { (&sent["spec"], &stored["status"]) };
    let Some((old, mut new)) = Job::read(stored).zip(Job::from_parts(&object["metadata"], spec, sent_status)) else {
        return unreadable::update(stored, sent, on_status);
    };
    // The client may have left these out.
    new.uid.clone_from(&old.uid);
    new.presence = old.presence;
    new.excludes_pods_from_backup |= old.excludes_pods_from_backup && old.stamp.policy.runs.single_attempt();
    new.is_gated = old.is_gated;
    // A writer who leaves the extended deadline as it is has not chosen it.
    new.active_deadline = match &spec["activeDeadlineSeconds"] {
        same if *same == stored["spec"]["activeDeadlineSeconds"] => old.active_deadline,
        changed => changed.as_i64().map(SignedDuration::from_secs),
    };
    attempts::check_edit(&old, &new, &stored["spec"], spec).map_err(|why| refuse(&old.stamp.guard, why))?;

    let sent_stamp = new.stamp.clone();
    let mut job = new;
    let warning = if on_status {
        decide_status(&old, &mut job, facts)?
    } else {
        check_resize(&old, &job, facts)?;
        decide_spec(&old, &mut job, by_controller, facts)?
    };
    let enters_queue = old.queue_label.is_none() && job.queue_label.is_some() && old.never_started();
    if enters_queue && !job.stamp.plan.is_v1() {
        job.stamp.node_selector_keys = Some(kueue::node_selector_keys(spec));
    }
    if job.stamp == sent_stamp {
        // Writing it again would drop what a later release has added to its JSON.
        hold::set_finalizer(&mut object, job.finalizer);
    } else {
        hold::write_metadata(&job, &mut object);
    }
    if on_status {
        status::amend(&old, &job, &stored["status"], &mut object);
    } else {
        hold::write_spec(&job, &mut object);
    }
    let warnings = warning.iter().map(|text| message(&old.stamp.guard, text)).collect();
    Ok(Admitted { object, warnings, mode: Some(old.stamp.mode) })
}

/// Decides on a write to the Job itself, and gives a warning for its writer. `new` has the stored stamp, unless the
/// controller sent it.
pub(crate) fn decide_spec(
    old: &Job,
    new: &mut Job,
    by_controller: bool,
    facts: &Facts,
) -> Result<Option<String>, Need> {
    if old.progress.finished_at().is_some() {
        keep_ended(old, new);
        Ok(None)
    } else if old.never_started() {
        hold_or_release(old, new, by_controller, facts)
    } else {
        judge_resume(old, new, facts)
    }
}

fn is_claimed(job: &Job, facts: &Facts) -> Result<bool, Need> {
    Ok(!job.stamp.policy.runs.needs_claim() || facts.record(&job.stamp.record)?.is_some_and(|record| record.names(job)))
}

/// Decides whether a Job that has never started may do so after this write.
fn hold_or_release(old: &Job, new: &mut Job, by_controller: bool, facts: &Facts) -> Result<Option<String>, Need> {
    let resumes = old.suspended && !new.suspended;
    let releases = by_controller
        && old.stamp.is_held()
        && new.stamp.released
        && new.stamp.waiting_for.is_none()
        && old.presence == Presence::Live;
    let mut is_held = old.stamp.is_held() || new.stamp.waiting_for.is_some();
    if releases {
        // The controller has just read the config, but its record may have been stale.
        let same_plan = !new.stamp.policy.runs.needs_claim() || new.workload.hash == new.stamp.plan.workload_hash;
        is_held = !(same_plan && is_claimed(new, facts)?);
        if is_held {
            new.stamp = old.stamp.clone();
            new.suspended = old.suspended;
        } else {
            hold::lift(new);
        }
    } else if resumes && !is_held {
        // Whoever suspended the Job is about to start it, perhaps on a stale stamp.
        let live = facts.config(&new.wanted)?;
        if let Some(renewed) = new.stamp.renewed(&new.workload, live) {
            new.stamp = renewed;
        } else if repeats_a_v1_run_in_this_flavor(new, facts)? {
            new.stamp = new.stamp.revised(new.workload.on(&live.sources), live);
        }
        is_held = new.stamp.waiting_for.is_some() || !is_claimed(new, facts)?;
        if !is_held {
            new.stamp.suspended_by = None;
        }
    }

    if !is_held {
        // From here on the claim is used, so nothing needs the Job's name until it ends.
        new.finalizer &= new.never_started() || new.presence != Presence::Live;
        return Ok(None);
    }
    let was_paused = old.is_paused();
    hold::apply(new, old.queue_label.is_some());
    if was_paused && !new.is_paused() {
        // Its wait begins now, and it has taken no claim while it could not use one.
        new.stamp.reported_wait = None;
        new.stamp.waiting_for.get_or_insert(Wait::Claim);
    }
    let tries_to_start = !by_controller && (resumes || new.stamp.parallelism != old.stamp.parallelism);
    let state = if new.suspended && resumes { "suspended" } else { "held" };
    Ok(tries_to_start.then(|| match &new.stamp.waiting_for {
        Some(what) => format!("the Job stays {state}, waiting for {}", json::one_line(&what.to_string(), 300)),
        None => format!("the Job stays {state} until JobRecord {} names it and its plan", new.stamp.record),
    }))
}

/// Hash `v1` counts the node labels of a Kueue flavor, so a Job is seen to repeat a `v1` run only once Kueue admits it.
fn repeats_a_v1_run_in_this_flavor(job: &Job, facts: &Facts) -> Result<bool, Need> {
    if !job.stamp.policy.runs.needs_claim() || job.workload.hash_v1 == job.stamp.plan.workload_hash_v1 {
        return Ok(false);
    }
    let Some(status) = facts.record(&job.stamp.record)?.map(|record| &record.status) else { return Ok(false) };
    let mut earlier =
        status.previous_claim.iter().map(|claim| &claim.plan).chain(status.completed.iter().map(|it| &it.plan));
    Ok(earlier.any(|plan| plan.workload_hash == job.workload.hash_v1))
}

/// Decides whether a Job that has started, and was then suspended, may go on.
fn judge_resume(old: &Job, new: &mut Job, facts: &Facts) -> Result<Option<String>, Need> {
    new.is_gated &= new.stamp.is_held();
    if !old.suspended || new.suspended {
        return Ok(None);
    }
    let objection = match new.resume_objection() {
        Some(objection) => objection.to_owned(),
        None if is_claimed(new, facts)? => {
            new.stamp.suspended_by = None;
            return Ok(None);
        }
        None => format!("JobRecord {} does not name it and its plan", new.stamp.record),
    };
    new.suspended = true;
    Ok(Some(format!("the Job stays suspended, because {objection}")))
}

/// A Job that ended while it was held gets its parallelism back once it is recorded. Until then the hold proves that it never ran.
fn keep_ended(old: &Job, new: &mut Job) {
    if new.stamp.queue_name.is_some() && old.queue_label.is_none() {
        new.queue_label = None;
    }
    if new.stamp.outcome.is_some() {
        hold::lift_after_end(new);
    } else if old.is_held_at_zero() {
        hold::take_parallelism(new);
    } else if old.stamp.suspended_by == Some(Suspender::Fencepost) {
        new.suspended = true;
    }
}

/// Judges the first status write that shows a success. From then on, or from the first that shows a failure, the
/// finalizer keeps the Job until it is recorded.
pub(crate) fn decide_status(old: &Job, new: &mut Job, facts: &Facts) -> Result<Option<String>, Stop> {
    let has_ended = |job: &Job| job.progress.shows_success() || job.progress.shows_failure();
    if has_ended(old) || !has_ended(new) {
        return Ok(None);
    }
    // No finalizer can be added to a Job that is being deleted.
    new.finalizer |= old.stamp.mode == Mode::Enforce && old.presence == Presence::Live && old.stamp.outcome.is_none();
    if new.progress.shows_failure() || new.stamp.verdict.is_some() {
        return Ok(None);
    }
    if (old.stamp.is_held() && !old.is_started_by_hand()) || (old.never_started() && !is_claimed(old, facts)?) {
        return Err(refuse(&old.stamp.guard, "this Job is held, so it cannot have succeeded"));
    }
    let (verdict, why) = match old.judge(facts)? {
        // The controller may have recorded it as Abandoned already, and the two must agree.
        (verdict, _) if verdict.counts() && old.presence != Presence::Live => {
            (Outcome::Abandoned, "the Job was deleted before it finished".to_owned())
        }
        judged => judged,
    };
    check_success(old, verdict, &why)?;
    new.stamp.verdict = Some(verdict);
    Ok((verdict != Outcome::Succeeded).then(|| format!("this success counts as {verdict}, because {why}")))
}

/// With fewer `completions`, an Indexed Job can show a success without a status write. It gets no verdict yet, because the
/// Job controller may still find that the wrong indexes have succeeded.
fn check_resize(old: &Job, new: &Job, facts: &Facts) -> Result<(), Stop> {
    if old.progress.shows_success() || !new.progress.shows_success() || old.stamp.verdict.is_some() {
        return Ok(());
    }
    let (verdict, why) = old.judge(facts)?;
    check_success(old, verdict, &why)
}

fn check_success(job: &Job, verdict: Outcome, why: &str) -> Result<(), Stop> {
    if verdict == Outcome::Superseded && job.stamp.withholds() {
        let why = format!("the success of this Job is withheld, because {why}. Run a new Job");
        return Err(refuse(&job.stamp.guard, &why));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::job::{
        plan::Plan,
        record::Record,
        testing::{facts, patched, reading, record_after, runs, stored},
    };

    const RELEASE: &str = "metadata: {annotations: {fencepost.dev/waiting-for: null, fencepost.dev/released: 'true'}}";
    const SUCCESS: &str = "status: {succeeded: 1, conditions: [{type: SuccessCriteriaMet, status: 'True'}]}";
    const QUEUED: &str = "metadata: {labels: {kueue.x-k8s.io/queue-name: batch}}";
    const ADMISSION: &str = "spec: {suspend: false, template: {spec: {nodeSelector: {flavor: spot}}}}";

    /// Sends a patch while the Job's sources have the value `config`. Only a release comes from the controller.
    fn write(stored: &Value, patch: &str, record: &Record, config: &str) -> Result<Value, Stop> {
        let config = Job::read(stored).map(|job| reading(&job.wanted, Some(config)));
        let sent = &patched(stored, patch);
        let on_status = patch.starts_with("status");
        let write = Update { stored, sent, on_status, by_controller: patch == RELEASE };
        update(write, &Facts { config, ..facts(record) }).map(|admitted| admitted.object)
    }

    fn claimed(stored: &Value) -> Record {
        record_after(&[(&Job::read(stored).unwrap(), None)])
    }

    fn can_start(object: &Value) -> bool {
        object["spec"]["parallelism"] != 0 && object["spec"]["suspend"] != true
    }

    #[test]
    fn only_the_controller_releases_a_job_and_only_on_its_claim() {
        let held = stored(&runs("repeat: UntilSuccess"), "a", "spec: {parallelism: 2}");
        let other = stored(&runs("repeat: UntilSuccess"), "b", "{}");
        let forged = format!("{{{RELEASE}, spec: {{parallelism: 2}}}}");
        for (patch, record, parallelism) in [
            (RELEASE, claimed(&held), 2),
            (RELEASE, claimed(&other), 0),
            (RELEASE, Record::default(), 0),
            (&forged, claimed(&held), 0),
            ("spec: {parallelism: 5}", claimed(&held), 0),
        ] {
            let job = Job::read(&write(&held, patch, &record, "a").unwrap()).unwrap();
            assert_eq!((job.parallelism, job.finalizer), (parallelism, parallelism == 0), "{patch}");
        }
        let raised = write(&held, "spec: {parallelism: 5}", &claimed(&held), "a").unwrap();
        assert_eq!(write(&raised, RELEASE, &claimed(&held), "a").unwrap()["spec"]["parallelism"], 5);
    }

    #[test]
    fn kueue_starts_a_released_job_in_any_flavor_unless_its_config_has_changed() {
        let held = stored(&runs("repeat: Never"), "a", QUEUED);
        let record = claimed(&held);
        let queued = write(&held, RELEASE, &record, "a").unwrap();
        assert_eq!((&queued["metadata"]["labels"][kueue::QUEUE_LABEL], can_start(&queued)), (&json!("batch"), false));
        assert!(can_start(&write(&queued, ADMISSION, &record, "a").unwrap()));
        let again = Job::read(&write(&queued, ADMISSION, &record, "b").unwrap()).unwrap();
        assert_eq!((again.parallelism, again.stamp.revision, again.stamp.waiting_for), (0, 2, Some(Wait::Claim)));
    }

    #[test]
    fn a_v1_run_is_not_repeated_in_its_flavor() {
        let held = stored(&runs("repeat: Never"), "b", QUEUED);
        let job = Job::read(&held).unwrap();
        let mut earlier = Job::read(&patched(&stored(&runs("repeat: Never"), "a", "{}"), ADMISSION)).unwrap();
        earlier.stamp.plan = Plan::new(&earlier.workload.hash_v1, "", &job.stamp.plan.sources);
        let record = record_after(&[(&earlier, Some(Outcome::Succeeded)), (&job, None)]);
        let queued = write(&held, RELEASE, &record, "a").unwrap();
        assert!(!can_start(&write(&queued, ADMISSION, &record, "a").unwrap()));
        assert!(can_start(&write(&queued, &ADMISSION.replace("spot", "other"), &record, "a").unwrap()));
    }

    #[test]
    fn a_started_job_is_resumed_only_as_the_plan_that_it_claimed_and_never_under_never() {
        let moved = "spec: {suspend: false, template: {spec: {nodeSelector: {zone: b}}}}";
        for (policy, patch, resumes) in [
            ("repeat: UntilSuccess", "spec: {suspend: false}", true),
            ("repeat: UntilSuccess", moved, false),
            ("repeat: Never", "spec: {suspend: false}", false),
        ] {
            let held = stored(&runs(policy), "a", "{}");
            let started = write(&held, RELEASE, &claimed(&held), "a").unwrap();
            let suspended = write(&started, "spec: {suspend: true}", &claimed(&held), "a").unwrap();
            assert_eq!(
                can_start(&write(&suspended, patch, &claimed(&held), "a").unwrap()),
                resumes,
                "{policy} {patch}"
            );
        }
    }

    #[test]
    fn a_success_is_judged_on_the_live_config() {
        let deleted = "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}";
        let never = runs("repeat: Never");
        for (guard, state, config, verdict) in [
            ("{}", "{}", "a", Ok(Outcome::Succeeded)),
            ("superseded: {action: Report}", "{}", "b", Ok(Outcome::Superseded)),
            ("{}", deleted, "a", Ok(Outcome::Abandoned)),
            ("{}", "{}", "b", Err("withheld")),
            (&never, "{}", "a", Err("is held")),
        ] {
            match (write(&patched(&stored(guard, "a", "{}"), state), SUCCESS, &Record::default(), config), verdict) {
                (Ok(object), Ok(verdict)) => {
                    let job = Job::read(&object).unwrap();
                    assert_eq!((job.stamp.verdict, job.finalizer), (Some(verdict), state != deleted));
                }
                (Err(Stop::Refuse(refusal)), Err(cause)) => assert!(refusal.message.contains(cause)),
                (answer, _) => panic!("{guard} on {config}: {answer:?}"),
            }
        }
    }

    #[test]
    fn a_status_shows_no_progress_that_a_deploy_tool_would_misread() {
        let held = stored(&runs("repeat: Never"), "a", "{}");
        let released = write(&held, RELEASE, &claimed(&held), "a").unwrap();
        let start = "status: {startTime: '2026-01-01T00:00:00Z'}";
        let resumed = "status: {conditions: [{type: Suspended, status: 'False'}]}";
        let failing = |reason: &str| {
            format!("status: {{succeeded: 1, conditions: [{{type: FailureTarget, status: 'True', reason: {reason}}}]}}")
        };
        for (object, patch, pointer, is_shown) in [
            (&held, start, "/status/startTime", false),
            (&released, start, "/status/startTime", true),
            (&released, resumed, "/status/conditions/0", false),
            (&released, &failing("Replaced"), "/status/succeeded", false),
            (&released, &failing("DeadlineExceeded"), "/status/succeeded", true),
        ] {
            let object = write(object, patch, &claimed(&held), "a").unwrap();
            assert_eq!(object.pointer(pointer).is_some(), is_shown, "{patch}");
        }
    }

    #[test]
    fn an_unreadable_stamp_keeps_its_hold_and_otherwise_follows_its_failure_policy() {
        let unreadable =
            |guard: &str| patched(&stored(guard, "a", "{}"), "metadata: {annotations: {fencepost.dev/policy: '?'}}");
        let held = unreadable(&runs("repeat: Never"));
        for patch in [RELEASE, "spec: {parallelism: 1}"] {
            assert!(!can_start(&write(&held, patch, &Record::default(), "a").unwrap()), "{patch}");
        }
        for (guard, is_admitted) in [("failurePolicy: Fail", false), ("failurePolicy: Ignore", true)] {
            assert_eq!(write(&unreadable(guard), SUCCESS, &Record::default(), "a").is_ok(), is_admitted, "{guard}");
        }
    }
}
