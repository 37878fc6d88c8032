//! One row for each kind of step. The model in `model/` checks how they combine.

use std::{sync::Arc, time::Duration};

use super::{Edit, Setback, Step, next};
use crate::job::{
    Facts, Job,
    Outcome::{self, Failed, Skipped, Succeeded, Superseded},
    Pods, Presence, Progress, Standing, Wait,
    record::Record,
    testing::{day, facts, job, reading, record_after, runs},
};

/// Gives the facts for a Job whose sources have the value `config`, while every Job that is looked at is open.
fn world(job: &Job, record: &Record, config: Option<&str>) -> Facts {
    let standings = ["a", "b", "c"].map(|uid| (uid.to_owned(), Standing::Open)).into();
    Facts { config: Some(reading(&job.wanted, config)), standings, ..facts(record) }
}

/// Names the first step on `day(today)` that does more than make the Job its record's newest.
fn step_on(today: i64, job: &Job, mut facts: Facts) -> String {
    let record = facts.record.clone().flatten().unwrap_or_default();
    match next(job, &facts, day(today)).unwrap() {
        Step::WriteRecord(status) if status.history != record.status.history => {
            let run = status.history.last().unwrap();
            format!("record {} as {}", run.job.job_name, run.outcome)
        }
        Step::WriteRecord(status) if status.claim != record.status.claim => match status.claim {
            Some(claim) if claim.replaced_by.is_some() => format!("replace {}", claim.job.job_name),
            Some(claim) => format!("claim for {}", claim.job.job_name),
            None => "give the claim back".to_owned(),
        },
        Step::WriteRecord(status) => {
            facts.record = Some(Some(Record { status: *status, ..record }));
            step_on(today, job, facts)
        }
        Step::Edit(Edit::Wait(stamp, _)) => format!("wait for {}", stamp.waiting_for.unwrap()),
        Step::Edit(Edit::Stamp(stamp)) if stamp.revision > job.stamp.revision => "stamp again".to_owned(),
        Step::Edit(Edit::Stamp(stamp)) if stamp.superseded.is_some() => "mark".to_owned(),
        Step::Edit(Edit::Stamp(stamp)) => if stamp.released { "release" } else { "pause" }.to_owned(),
        Step::Edit(Edit::Fail(crate::job::Failure::ConfigSuperseded, _)) => "Fail".to_owned(),
        Step::Edit(Edit::Fail(reason, _)) => format!("fail as {reason}"),
        Step::Edit(edit) => format!("{edit:?}"),
        step => format!("{step:?}"),
    }
}

fn step(job: &Job, facts: Facts) -> String {
    step_on(0, job, facts)
}

fn started(guard: &str, patch: &str) -> Job {
    let mut job = job(guard, "a", patch);
    job.stamp.waiting_for = None;
    job.stamp.parallelism = None;
    job.parallelism = 1;
    job.progress = Progress::Underway;
    job.finalizer = false;
    job
}

#[test]
fn a_held_job_is_stamped_afresh_then_claims_and_only_then_starts() {
    let never = runs("repeat: Never");
    let [earlier, it] = ["a", "b"].map(|name| job(&never, name, "{}"));
    let manual = job(&runs("approval: Manual"), "b", "{}");
    let paused = job(&never, "b", "spec: {suspend: true}");
    let mut restamped = it.clone();
    restamped.stamp.revision += 1;
    for (job, before, config, expected) in [
        (&it, vec![], "a", "claim for b"),
        (&it, vec![(&it, None)], "a", "release"),
        (&it, vec![(&it, None)], "b", "stamp again"),
        (&restamped, vec![(&it, None)], "a", "give the claim back"),
        (&it, vec![(&restamped, None)], "a", "Rest"),
        (&it, vec![(&earlier, None)], "a", "wait for jobs/a"),
        (&it, vec![(&earlier, Some(Failed))], "a", "record b as Skipped"),
        (&manual, vec![], "a", "wait for approval"),
        (&paused, vec![], "a", "pause"),
    ] {
        assert_eq!(step(job, world(job, &record_after(&before), Some(config))), expected);
    }
    assert_eq!(step(&it, Facts { record: Some(None), ..Facts::default() }), "CreateRecord");
}

#[test]
fn a_claim_moves_only_once_its_job_is_gone_and_its_pods_have_ended() {
    let [earlier, it] = ["a", "b"].map(|name| job(&runs("repeat: UntilSuccess"), name, "{}"));
    for (outcome, standing, running, expected) in [
        (None, Standing::Closed, 0, "record a as Abandoned"),
        (Some(Failed), Standing::Closed, 1, "wait for jobs/a"),
        (Some(Superseded), Standing::Stopping, 0, "wait for jobs/a"),
        (Some(Superseded), Standing::Closed, 0, "claim for b"),
    ] {
        let mut facts = world(&it, &record_after(&[(&earlier, outcome)]), Some("a"));
        facts.standings.insert("a".to_owned(), standing);
        facts.pods = Some(Pods { running, succeeded: 0, ..Pods::default() });
        assert_eq!(step(&it, facts), expected);
    }
}

#[test]
fn the_oldest_job_that_can_start_goes_first_unless_a_newer_one_replaces_it() {
    let waits = runs("repeat: UntilSuccess");
    let replaces = runs("repeat: UntilSuccess, whenBusy: Replace");
    let it = job(&waits, "b", "{}");
    let mut lacks_a_source = job(&waits, "a", "{}");
    lacks_a_source.stamp.waiting_for = Some(Wait::from("configmaps/other"));
    for (other, expected) in [
        (job(&waits, "a", "{}"), "wait for jobs/a"),
        (job(&waits, "c", "{}"), "claim for b"),
        (job(&waits, "a", "spec: {suspend: true}"), "claim for b"),
        (job(&runs("approval: Manual"), "a", "{}"), "claim for b"),
        (lacks_a_source, "claim for b"),
        (job(&replaces, "c", "{}"), "fail as Replaced"),
    ] {
        let facts = Facts { open_jobs: Some(vec![Arc::new(other)]), ..world(&it, &Record::default(), Some("a")) };
        assert_eq!(step(&it, facts), expected);
    }

    let running = started(&replaces, "{}");
    let mut newer = job(&replaces, "b", "{}");
    newer.stamp.stamped_at = day(1);
    let mut record = record_after(&[(&running, None)]);
    assert_eq!(step(&newer, world(&newer, &record, Some("a"))), "replace a");
    record.status.claim.as_mut().unwrap().replaced_by = Some("b".to_owned());
    for (succeeded, expected) in [(0, "fail as Replaced"), (1, "Rest")] {
        let pods = Some(Pods { running: 0, succeeded, ..Pods::default() });
        assert_eq!(step(&running, Facts { pods, ..world(&running, &record, Some("a")) }), expected);
    }
}

#[test]
fn a_job_is_pinned_before_it_claims() {
    let it = job("{config: {delivery: Pinned}, runs: {repeat: Never}, task: {by: Name}}", "a", "{}");
    let facts = world(&it, &Record::default(), Some("a"));
    assert_eq!(step(&it, facts.clone()), "Pin");
    assert_eq!(step(&it, Facts { pin_error: Some("quota".to_owned()), ..facts.clone() }), "wait for pin");
    assert_eq!(step(&it, Facts { pinned: true, ..facts }), "claim for a");
}

#[test]
fn a_jobs_own_deadline_ends_only_a_wait_for_a_source() {
    let manual = runs("approval: Manual");
    let timeout = "{runs: {approval: Manual}, task: {by: Name}, hold: {timeout: 48h}}";
    let deadline = "spec: {activeDeadlineSeconds: 60}";
    for (guard, patch, config, today, expected) in [
        (timeout, "{}", Some("a"), 1, "Rest"),
        (timeout, "{}", Some("a"), 2, "fail as HeldTooLong"),
        (&manual, deadline, Some("a"), 9, "Rest"),
        (&manual, deadline, None, 1, "fail as HeldTooLong"),
        (&manual, "{}", None, 9, "Rest"),
    ] {
        let mut it = job(guard, "a", patch);
        let live = reading(&it.wanted, config);
        it.stamp = it.stamp.revised(it.stamp.plan.on(&live.sources), &live);
        it.stamp.reported_wait = it.stamp.waiting_for.clone().map(|wait| (wait, day(0)));
        assert_eq!(step_on(today, &it, world(&it, &Record::default(), config)), expected, "{guard} {patch}");
    }
}

#[test]
fn a_started_job_whose_config_changes_is_marked_and_then_treated_as_its_guard_says() {
    for (superseded, is_marked, running, expected) in [
        ("action: Report", false, 1, "mark"),
        ("action: Report", true, 0, "Rest"),
        ("action: Fail", true, 1, "Poll"),
        ("action: Fail", true, 0, "Fail"),
        ("action: Fail, alsoWhen: [Running]", true, 1, "Fail"),
        ("action: Delete", true, 0, "record a as Superseded"),
    ] {
        let mut it = started(&format!("superseded: {{{superseded}}}"), "{}");
        it.stamp.superseded = is_marked.then(|| "configmaps/app".to_owned());
        let pods = Some(Pods { running, succeeded: 0, ..Pods::default() });
        assert_eq!(step(&it, Facts { pods, ..world(&it, &Record::default(), Some("b")) }), expected, "{superseded}");
    }
}

#[test]
fn a_preempted_job_that_may_not_start_again_is_failed() {
    let queued = "metadata: {labels: {kueue.x-k8s.io/queue-name: batch}}";
    for (policy, patch, expected) in [
        ("repeat: Never", queued, "fail as NotResumable"),
        ("repeat: UntilSuccess", queued, "Rest"),
        ("repeat: Never", "{}", "Rest"),
    ] {
        let it = Job { suspended: true, ..started(&runs(policy), patch) };
        assert_eq!(step(&it, world(&it, &record_after(&[(&it, None)]), Some("a"))), expected);
    }
}

#[test]
fn an_outcome_goes_to_the_record_then_to_the_job_and_only_then_is_the_finalizer_dropped() {
    let ended = |progress, presence| Job { progress, presence, finalizer: true, ..started("{}", "{}") };
    for (mut it, outcome) in [
        (ended(Progress::Complete(day(0)), Presence::Live), Succeeded),
        (ended(Progress::Failed(day(0)), Presence::Live), Failed),
        (ended(Progress::SuccessCriteriaMet, Presence::Deleting), Succeeded),
        (ended(Progress::Underway, Presence::Deleting), Outcome::Abandoned),
    ] {
        assert_eq!(step(&it, world(&it, &Record::default(), Some("a"))), format!("record a as {outcome}"));
        let facts = world(&it, &record_after(&[(&it, Some(outcome))]), Some("a"));
        assert_eq!(step(&it, facts.clone()), format!("Acknowledge({outcome})"));
        it.stamp.outcome = Some(outcome);
        assert_eq!(step(&it, facts), "DropFinalizer");
    }
}

fn setback(refused_for: Option<u64>) -> Setback {
    let refused_for = refused_for.map(Duration::from_secs);
    Setback { cause: "cannot write".to_owned(), failing_for: Duration::from_hours(99), refused_for }
}

#[test]
fn a_deleted_job_goes_unrecorded_only_after_a_lasting_refusal_and_if_no_promise_needs_it() {
    let never = runs("repeat: Never");
    let deleted = |job| Job { presence: Presence::Deleting, finalizer: true, ..job };
    let ran = |guard| deleted(Job { progress: Progress::Complete(day(0)), ..started(guard, "{}") });
    let plain = ran("{}");
    let one_shot = ran(&never);
    let held = deleted(job(&never, "a", "{}"));
    let live = Job { presence: Presence::Live, ..plain.clone() };
    let unreadable = None;
    let absent = Some(None);
    let empty = Some(Some(Record::default()));
    let with = |job, outcome| Some(Some(record_after(&[(job, outcome)])));
    for (job, record, refused_for, goes, reason) in [
        (&plain, &absent, Some(10), true, None),
        (&plain, &unreadable, Some(10), true, None),
        (&plain, &absent, Some(9), false, None),
        (&plain, &absent, None, false, None),
        (&live, &absent, Some(10), false, None),
        (&one_shot, &absent, Some(10), false, Some("has run")),
        (&one_shot, &with(&one_shot, None), Some(10), false, Some("has run")),
        (&one_shot, &with(&one_shot, Some(Succeeded)), Some(10), true, None),
        (&held, &absent, Some(10), true, None),
        (&held, &empty, Some(10), true, None),
        (&held, &with(&held, None), Some(10), false, Some("give back")),
        (&held, &unreadable, Some(10), false, Some("give back")),
    ] {
        let setback = setback(refused_for);
        let facts = Facts { record: record.clone(), ..Facts::default() };
        let expected = if goes { Step::Edit(Edit::DropFinalizer) } else { Step::Rest };
        assert_eq!(setback.next(job, &facts, day(0)), Ok(expected), "{setback:?} {facts:?}");
        let message = setback.event_about(job, &facts).unwrap().message;
        assert!(reason.map_or(message == "Fencepost cannot write.", |it| message.contains(it)), "{message}");
    }
}

#[test]
fn a_hold_times_out_during_a_lasting_refusal() {
    let unreported = job("{runs: {approval: Manual}, task: {by: Name}, hold: {timeout: 1h}}", "a", "{}");
    let mut reported = unreported.clone();
    reported.stamp.reported_wait = Some((Wait::Approval, day(0)));
    for (job, refused_for, today, fails) in [
        (&unreported, Some(3599), 1, false),
        (&unreported, Some(3600), 1, true),
        (&reported, Some(10), 0, false),
        (&reported, Some(10), 1, true),
        (&reported, None, 1, false),
    ] {
        let step = setback(refused_for).next(job, &Facts::default(), day(today)).unwrap();
        assert_eq!(matches!(step, Step::Edit(Edit::Fail(..))), fails, "{refused_for:?} on day {today}");
    }
}

#[test]
fn a_skip_shows_success_only_for_a_run_that_counted_and_ends_the_job_in_one_write() {
    let it = job(&runs("repeat: Never"), "a", "spec: {completions: 3, completionMode: Indexed}");
    for (repeated, condition, reason, indexes) in [
        (Some(Succeeded), "Complete", "RepeatSkipped", Some("0-2")),
        (Some(Failed), "Failed", "RepeatSkipped", None),
        (None, "Failed", "ConfigSuperseded", None),
    ] {
        let status = Edit::Skip { repeated, doubt: None }.patch(&it, day(0))["status"].take();
        let last = &status["conditions"][2];
        assert_eq!((last["type"].as_str(), last["reason"].as_str()), (Some(condition), Some(reason)));
        assert_eq!((status["completedIndexes"].as_str(), status["startTime"].is_string()), (indexes, true));
    }
}

#[test]
fn an_event_is_a_warning_if_someone_may_have_to_act() {
    let plain = job(&runs("repeat: Never"), "a", "{}");
    let cron = "metadata: {ownerReferences: [{apiVersion: batch/v1, kind: CronJob, name: tick, uid: u}]}";
    let tick = job(&runs("repeat: Never"), "a", cron);
    let wait = |wait: &str, error: Option<&str>| {
        let mut stamp = plain.stamp.clone();
        stamp.waiting_for = Some(wait.into());
        Edit::Wait(stamp.into(), error.map(str::to_owned))
    };
    for (job, edit, warnings, text) in [
        (&plain, wait("claim", None), &[][..], ""),
        (&plain, wait("approval", None), &[false], "`fencepost approve it -n shop`"),
        (&plain, wait("configmaps/app", None), &[true], "Create configmaps/app"),
        (&plain, wait("pin", Some("exceeded quota")), &[true], "exceeded quota"),
        (&plain, Edit::Acknowledge(Skipped), &[false], "has no logs"),
        (&tick, Edit::Acknowledge(Skipped), &[true, true], "a new tick of a CronJob"),
    ] {
        let events = edit.events(job, "shop");
        assert_eq!(events.iter().map(|event| event.warning).collect::<Vec<_>>(), warnings, "{text}");
        assert!(events.iter().all(|event| event.message.contains(text)), "{events:?}");
    }
}

#[test]
fn a_job_that_ends_while_it_waits_for_a_restore_leaves_the_record_alone() {
    let record = Record { lacks_restored_status: true, ..Record::default() };
    for (presence, progress, expected) in [
        (Presence::Live, Progress::Idle, "wait for Record"),
        (Presence::Live, Progress::Failed(day(0)), "Acknowledge(Failed)"),
        (Presence::Gone, Progress::Idle, "Rest"),
    ] {
        let job = Job { presence, progress, ..job(&runs("repeat: Never"), "a", "{}") };
        assert_eq!(step(&job, world(&job, &record, Some("a"))).to_lowercase(), expected.to_lowercase());
    }
}

#[test]
fn a_job_that_its_author_has_parked_blocks_no_other() {
    let parked = Job { parallelism: 0, ..job("{}", "a", "{}") };
    let next = job(&runs("repeat: Never"), "b", "{}");
    let facts = Facts { open_jobs: Some(vec![Arc::new(parked)]), ..world(&next, &Record::default(), Some("a")) };
    assert_eq!(step(&next, facts), "claim for b");
}
