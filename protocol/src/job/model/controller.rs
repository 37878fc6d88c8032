//! A controller: it answers what the real state machines ask, and makes the writes that they name.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::{
    intern::Interned,
    scenario::{Safeguard, Scenario, View, Writer, index_of, second},
    world::{Pod, World, Write},
};
use crate::job::{
    Failure, Job, Need, Outcome, Pods, Presence, Progress, Standing, Wait,
    record::{Record, spec::JobRecordStatus},
    settle::{self, Edit, Step, Upkeep},
};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;
/// How many outcomes the record keeps. Three Jobs overflow it.
const HISTORY: usize = 2;

impl World {
    /// Decides on a write from these copies of a Job and the record. All else is read live.
    pub(super) fn decide(
        &self,
        scenario: &Scenario,
        index: usize,
        job: Interned<Job>,
        record: Option<Interned<Record>>,
    ) -> Option<Write> {
        let is_seen = |other: &Interned<Job>| {
            let safeguard = if other.was_never_let_start() { Safeguard::Queue } else { Safeguard::WaitForUnclaimed };
            job.never_started() && other.uid != job.uid && other.stamp.outcome.is_none() && scenario.has(safeguard)
        };
        let view = View {
            job,
            record,
            sources: self.sources,
            late: self.late && scenario.has(Safeguard::Timer),
            pin_fails: self.pin_fails && index == 0,
            pods: self.slots.map(|slot| if scenario.has(Safeguard::PodCheck) { slot.pod } else { Pod::None }),
            standings: self.slots.map(|slot| Standing::of(slot.job.as_deref())),
            others: self.slots.map(|slot| slot.job.filter(is_seen)),
        };
        Some((index, scenario.caches.decisions.get(view, |view| next_write(scenario, view))?))
    }

    /// Decides on the write that the record needs apart from its Jobs.
    pub(super) fn decide_upkeep(&self, scenario: &Scenario, record: Interned<Record>) -> Option<Write> {
        let step = scenario.caches.upkeeps.get((record, self.sources), |_| {
            match settle::upkeep(&record, None, &scenario.facts(self.sources), NOW).unwrap() {
                Upkeep::Write(status) if scenario.has(Safeguard::Upkeep) => {
                    Some(scenario.caches.steps.intern(Step::WriteRecord(status)))
                }
                _ => None,
            }
        });
        Some((0, step?))
    }

    /// Sends a write. The API server takes it only if the copy of what it writes is fresh.
    pub(super) fn commit(
        mut self,
        scenario: &Scenario,
        (index, step): Write,
        job_is_fresh: bool,
        record_is_fresh: bool,
    ) -> Option<Self> {
        let job = self.job(index).filter(|_| job_is_fresh || !scenario.has(Safeguard::JobPrecondition));
        let record = self.record.filter(|_| record_is_fresh || !scenario.has(Safeguard::RecordPrecondition));
        match &*step {
            Step::CreateRecord => self.record = self.record.or(Some(scenario.caches.records.intern(Record::default()))),
            Step::WriteRecord(status) => self.write_record(scenario, &*record?, status),
            Step::Delete(propagation) => job.and_then(|_| self.delete(scenario, index, *propagation))?,
            Step::Edit(edit) => {
                let writer = if edit.is_status() { Writer::Status } else { Writer::Controller };
                self.update(scenario, index, edited(scenario, (*job?).clone(), edit), writer)?;
            }
            Step::Rest | Step::Poll | Step::Pin => unreachable!("`next_write` gives only writes"),
        }
        Some(self)
    }

    fn write_record(&mut self, scenario: &Scenario, stored: &Record, status: &JobRecordStatus) {
        if let Some(run) = status.history.last().filter(|run| !stored.status.history.contains(run)) {
            self.slots[index_of(&run.job.job_uid).unwrap()].seen.times_recorded += 1;
        }
        if status.adopted_at != stored.status.adopted_at {
            self.observe_adoption(scenario.origin(&status.completed.as_ref().unwrap().plan));
        }
        let mut status = status.clone();
        if !scenario.has(Safeguard::EarlierPlans) {
            status.earlier_plans.clear();
        }
        if !scenario.has(Safeguard::UnclaimedRun) {
            status.last_run = None;
        }
        if !scenario.has(Safeguard::SpentApproval) {
            status.spent_approval = None;
        }
        if !scenario.has(Safeguard::GiveBack) {
            status.previous_claim = None;
        }
        if let Some(claim) = status.claim.as_mut().filter(|_| !scenario.has(Safeguard::ReplacedBy)) {
            claim.replaced_by = None;
        }
        self.record =
            Some(scenario.caches.records.intern(Record { spec: stored.spec.clone(), status, ..Record::default() }));
    }
}

fn next_write(scenario: &Scenario, view: &View) -> Option<Interned<Step>> {
    let job = view.job;
    let mut facts = scenario.facts(view.sources);
    let pod = |selector: &str| index_of(selector).map_or(Pod::None, |index| view.pods[index]);
    let now = if view.late { second(3600) } else { NOW };
    let has_claim = view.record.is_some_and(|record| record.status.claim_of(&job).is_some());
    facts.pinned = !scenario.has(Safeguard::PinFirst) && !has_claim;
    loop {
        match settle::next_with_history(&job, &facts, now, HISTORY) {
            Ok(Step::Rest | Step::Poll) => return None,
            Ok(Step::Pin) if view.pin_fails => facts.pin_error = Some("exceeded quota".to_owned()),
            Ok(Step::Pin) => facts.pinned = true,
            Ok(step) => return Some(scenario.caches.steps.intern(step)),
            Err(Need::Record(_)) => facts.record = Some(view.record.as_deref().cloned()),
            Err(Need::Pods(selector)) => {
                let [running, succeeded, failed] =
                    [Pod::Running, Pod::Succeeded, Pod::Failed].map(|phase| usize::from(pod(&selector) == phase));
                facts.pods = Some(Pods { running, succeeded, succeeded_undisturbed: succeeded, failed });
            }
            Err(Need::RunningPod(selector)) => facts.has_running_pod = Some(pod(&selector) == Pod::Running),
            Err(Need::OpenJobs(_)) => {
                facts.open_jobs = Some(view.others.iter().flatten().map(|job| Arc::new((**job).clone())).collect());
            }
            Err(Need::Standing(asked)) => {
                let standing = if scenario.has(Safeguard::HistoryCheck) {
                    view.standings[index_of(&asked.job_uid).unwrap()]
                } else if asked.job_uid == job.uid {
                    Standing::Open
                } else {
                    Standing::Closed
                };
                facts.standings.insert(asked.job_uid, standing);
            }
            Err(need) => unreachable!("the controller has no need for {need:?}"),
        }
    }
}

/// Does to a Job what [`Edit::patch`] does to its JSON.
fn edited(scenario: &Scenario, mut job: Job, edit: &Edit) -> Job {
    match edit {
        Edit::Stamp(stamp) if stamp.superseded.is_some() && !scenario.has(Safeguard::Mark) => {}
        Edit::Stamp(_) if job.is_started_by_hand() && !scenario.has(Safeguard::AcceptStart) => {}
        Edit::Wait(stamp, _) if stamp.waiting_for == Some(Wait::Pin) && !scenario.has(Safeguard::ReportPinFailure) => {}
        Edit::Fail(Failure::ConfigSuperseded, _)
            if job.presence == Presence::Deleting && !scenario.has(Safeguard::FreePods) => {}
        Edit::Stamp(stamp) | Edit::Wait(stamp, _) => job.stamp = (**stamp).clone(),
        Edit::Resume(stamp) => (job.stamp, job.suspended) = ((**stamp).clone(), false),
        Edit::Acknowledge(outcome) => {
            job.finalizer &= !job.is_settled_by(*outcome);
            job.stamp.outcome = Some(*outcome);
        }
        Edit::Skip { repeated, .. } => {
            let counts = repeated.is_some_and(Outcome::counts);
            end_without_pods(&mut job, if counts { Progress::Complete(NOW) } else { Progress::Failed(NOW) });
            job.stamp.verdict = Some(Outcome::Skipped);
        }
        Edit::Fail(reason, _) => fail(&mut job, *reason),
        Edit::DropFinalizer => job.finalizer = false,
        Edit::Label(_) | Edit::Start => unreachable!("the Jobs have labels of their own, and no deadline"),
    }
    job
}

fn fail(job: &mut Job, reason: Failure) {
    job.failure = Some((reason, String::new()));
    if job.never_started() {
        end_without_pods(job, Progress::Failed(NOW));
    } else {
        job.progress = Progress::FailureTarget;
    }
}

fn end_without_pods(job: &mut Job, progress: Progress) {
    job.progress = progress;
    job.stamp.waiting_for = None;
    job.stamp.reported_wait = None;
}
