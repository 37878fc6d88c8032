//! Whether a Job repeats finished work, and so whether it runs, is skipped, or asks.
//!
//! [`repetition`] answers yes, no or unknown. [`permit`] applies the guard's policy to that answer:
//!
//! | | Yes | No | Unknown |
//! |---|---|---|---|
//! | `UntilSuccess` | skipped | runs | runs, unless the guard says `whenUnsure: Skip` |
//! | `Never` | skipped | runs | waits for `rerun` or `adopt`, or under `Manual` for a fresh approval |

mod likeness;
#[cfg(test)]
mod tests;

use likeness::Likeness;

use super::{
    Facts, Job, Need, Outcome, Wait,
    doubt::Doubt,
    record::{Record, RunView},
    spec::{Approval, Remember, Repeat, WhenUnsure},
};

/// Whether a Job repeats work that its guard takes for finished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum IsRepeat {
    Yes,
    #[default]
    No,
    Unknown,
}

/// That answer, and what it rests on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Repetition {
    pub(crate) answer: IsRepeat,
    /// How the run that the Job may repeat has ended. `None` if it still runs, or if that is unknown.
    pub(crate) outcome: Option<Outcome>,
    /// Whether that is the task's last run.
    pub(crate) is_of_last_run: bool,
    /// Why the answer is unknown. Under `Never`, a plan that has run is a repeat in spite of these.
    pub(crate) doubts: Vec<Doubt>,
}

impl Repetition {
    fn unknown(doubt: Doubt) -> Self {
        Self { answer: IsRepeat::Unknown, doubts: vec![doubt], ..Self::default() }
    }
}

/// What a Job may do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Permit {
    Run,
    /// The plan has run, with this outcome unless it still runs, and may not run again.
    Repeat(Option<Outcome>),
    /// Only the admin can permit it, in this way.
    Await(Wait),
}

/// Says what a Job may do, given its task's record.
pub(crate) fn permit(job: &Job, record: &Record, facts: &Facts) -> Result<Permit, Need> {
    if awaits_restore(job, record) {
        return Ok(Permit::Await(Wait::Record));
    }
    let runs = job.stamp.policy.runs;
    let is_manual = runs.approval == Approval::Manual;
    let Repetition { answer, outcome, doubts, .. } = repetition(job, record, facts)?;
    // Whoever asks for a skip when unsure still expects a new image to run.
    let skips = runs.repeat == Repeat::UntilSuccess && !doubts.contains(&Doubt::Incomparable);
    Ok(match answer {
        IsRepeat::Yes => Permit::Repeat(outcome),
        IsRepeat::Unknown if runs.when_unsure != Some(WhenUnsure::Run) && skips => Permit::Repeat(outcome),
        IsRepeat::Unknown if runs.when_unsure != Some(WhenUnsure::Run) && !is_manual => Permit::Await(Wait::Rerun),
        _ if is_manual && !record.approves(&job.stamp.plan) => Permit::Await(Wait::Approval),
        IsRepeat::No | IsRepeat::Unknown => Permit::Run,
    })
}

/// Whether a restore is under way, and has yet to bring back what the Job's task has run.
pub(crate) fn awaits_restore(job: &Job, record: &Record) -> bool {
    let lacks_status = match &job.stamp.restored_run {
        _ if record.lacks_restored_status => true,
        Some(run) if run.was_held => record.status.latest.is_none(),
        Some(_) => record.status.last_run().is_none(),
        None => false,
    };
    job.stamp.policy.runs.repeat == Repeat::Never && lacks_status && !record.permits_rerun()
}

/// Says whether a Job repeats finished work.
pub(crate) fn repetition(job: &Job, record: &Record, facts: &Facts) -> Result<Repetition, Need> {
    let runs = job.stamp.policy.runs;
    if runs.repeat == Repeat::Always || record.permits_rerun() || job.starts_afresh() {
        return Ok(Repetition::default());
    }
    let plan = &job.stamp.plan;
    let status = &record.status;
    let last = status.last_run();
    if let Some(last) = last.filter(|last| last.plan.is_same(plan)) {
        return Ok(Repetition { is_of_last_run: true, ..of_run(job, last, None) });
    }
    let earlier_runs = || status.earlier_plans.iter().rev().map(RunView::from);
    let earlier = earlier_runs().find(|run| plan.has_hash(&run.plan.plan_hash));
    let remembers_all = runs.remember == Some(Remember::All);
    if let Some(earlier) = earlier.filter(|_| remembers_all) {
        return Ok(of_run(job, earlier, None));
    }
    if let Some(restored) = of_restored_job(job) {
        return Ok(restored);
    }
    let Some(last) = last else { return of_former_owner(job, true, facts) };
    if let Likeness::Unknown(doubt) = likeness::of_last_run(job, last, facts)? {
        return Ok(Repetition { is_of_last_run: true, ..of_run(job, last, Some(doubt)) });
    }

    let asks = runs.repeat == Repeat::Never && runs.remember.is_none();
    if runs.repeat == Repeat::Never && (asks || remembers_all) && (earlier.is_some() || status.mentions_run_of(plan)) {
        return Ok(Repetition::unknown(Doubt::EarlierPlan));
    }
    for run in earlier_runs().filter(|_| asks || remembers_all) {
        if let Likeness::Unknown(doubt) = likeness::of_earlier_run(job, run, facts)? {
            return Ok(of_run(job, run, Some(doubt)));
        }
    }
    if asks || remembers_all { of_former_owner(job, false, facts) } else { Ok(Repetition::default()) }
}

/// Judges a Job that has the plan of `run`, or may have it in spite of `hashing`.
fn of_run(job: &Job, run: RunView<'_>, hashing: Option<Doubt>) -> Repetition {
    let is_once_only = job.stamp.policy.runs.repeat == Repeat::Never;
    if !is_once_only && !run.outcome.is_some_and(Outcome::counts) {
        return Repetition::default();
    }
    let is_same_plan = hashing.is_none();
    let doubts: Vec<_> = hashing.into_iter().chain(job.doubts.clone()).chain(signs_of_reinstall(job, run)).collect();
    let answer = if doubts.is_empty() || (is_once_only && is_same_plan) { IsRepeat::Yes } else { IsRepeat::Unknown };
    Repetition { answer, outcome: run.outcome, is_of_last_run: false, doubts }
}

/// Finds what says that the application may have been deleted and installed again since `run`.
fn signs_of_reinstall(job: &Job, run: RunView<'_>) -> Vec<Doubt> {
    let before = run.fingerprint;
    let has_new_uid = |(id, uid): &(&String, &String)| before.source_uids.get(*id).is_some_and(|was| was != *uid);
    let recreated = job.stamp.source_uids.iter().filter(has_new_uid).map(|(id, _)| Doubt::RecreatedSource(id.clone()));
    let history = job.stamp.helm_history.as_ref().filter(|_| !job.doubts.contains(&Doubt::HelmInstall));
    let is_other_release =
        history.is_some_and(|it| !it.reaches_back_to(before.helm_revision_uid.as_ref(), run.stamped_at));
    recreated.chain(is_other_release.then_some(Doubt::HelmReinstall)).collect()
}

/// Goes by the stamp that a Job brought from its backup. The task, or its config, may have moved on since.
fn of_restored_job(job: &Job) -> Option<Repetition> {
    let run = job.stamp.restored_run.as_ref()?;
    Some(if run.was_held {
        Repetition::unknown(Doubt::RestoredBeforeItsRun)
    } else if job.stamp.plan.has_hash(&run.plan_hash) {
        Repetition { answer: IsRepeat::Yes, outcome: run.outcome, ..Repetition::default() }
    } else {
        Repetition::unknown(Doubt::RestoredOnOtherConfig)
    })
}

/// Judges a Job that its own record does not know. A restore gives its owner a new UID, and so its task a new record.
fn of_former_owner(job: &Job, is_first: bool, facts: &Facts) -> Result<Repetition, Need> {
    if job.owner.is_none() || job.stamp.policy.runs.repeat != Repeat::Never {
        return Ok(Repetition::default());
    }
    let plan = &job.stamp.plan;
    let mut may_have_run = false;
    for Record { status, lacks_restored_status, .. } in facts.orphaned_records(&job.stamp.record)? {
        may_have_run |= (is_first && *lacks_restored_status)
            || status.mentions_run_of(plan)
            || status.earlier_plans.iter().any(|run| plan.has_hash(&run.plan.plan_hash));
        if let Some(last) = status.last_run() {
            may_have_run |= matches!(likeness::of_last_run(job, last, facts)?, Likeness::Unknown(_));
        }
    }
    Ok(if may_have_run { Repetition::unknown(Doubt::RanForFormerOwner) } else { Repetition::default() })
}
