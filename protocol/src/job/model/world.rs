//! One task's surroundings: a ConfigMap, Jobs with one pod each, their record, and what an observer has seen happen.

use k8s_openapi::{api::core::v1::ConfigMap, jiff::Timestamp};

use super::intern::{Interned, Memo};
use crate::{
    guard::Truth,
    job::{
        Edit, Facts, Guard, Job, Need, Pods, Presence, Progress, Reading, Record, Standing, admit,
        outcome::Outcome,
        record::{self, Upkeep},
        settle::{self, Propagation, Step},
        spec::{Approval, Repeat},
        testing::{compile, yaml},
    },
};

pub(super) const JOBS: usize = 3;
const NOW: Timestamp = Timestamp::UNIX_EPOCH;

/// Something that the design relies on. Each is taken out in the surroundings, never in the code under test.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Safeguard {
    RecordPrecondition,
    JobPrecondition,
    /// The webhook keeps a Job suspended until the record names it.
    Hold,
    /// The webhook judges a success.
    Verdict,
    Mark,
    Finalizer,
    /// A claim waits for the pods of the one before.
    PodCheck,
    /// A full history is checked against the Jobs.
    HistoryCheck,
    /// The claim before an unused one is kept.
    GiveBack,
    /// A superseded Job that is being deleted is failed.
    FreePods,
    Upkeep,
}

pub(super) struct Scenario {
    guard: Guard,
    budget: [u8; 3],
    pub(super) delays: u8,
    without: Option<Safeguard>,
    /// The ConfigMap's two contents, as read, and the Job that each slot gets on each.
    readings: [Reading; 2],
    jobs: Memo<Job, Interned<Job>>,
    records: Memo<Record, Interned<Record>>,
    steps: Memo<Step, Interned<Step>>,
    events: Memo<(World, Event), Option<World>>,
    decisions: Memo<Question, Option<Interned<Step>>>,
    endings: Memo<World, Option<World>>,
}

/// All that a decision can depend on: the two copies, the config, and each slot's pod and standing.
type Question = (Interned<Job>, Option<Interned<Record>>, bool, [(Pod, Standing); JOBS]);

impl Scenario {
    pub(super) fn new(guard: &str, [jobs, edits, acts, delays]: [u8; 4], without: Option<Safeguard>) -> Self {
        let guard = compile("model", guard).unwrap();
        let Err(admit::Stop::Need(Need::Config(wanted))) = admit::create(&guard, &manifest(0), &Facts::default(), NOW)
        else {
            panic!()
        };
        let read = |value: &str| {
            let map = ConfigMap { data: Some([("key".to_owned(), value.to_owned())].into()), ..ConfigMap::default() };
            Reading::new("ns", None, [(&wanted[0], Some(map.into()))])
        };
        let (readings, budget) = (["a", "b"].map(read), [jobs, edits, acts]);
        let (jobs, records, steps, events, decisions, endings) = Default::default();
        Self { guard, budget, delays, without, readings, jobs, records, steps, events, decisions, endings }
    }

    fn has(&self, safeguard: Safeguard) -> bool {
        self.without != Some(safeguard)
    }

    fn create(&self, slot: usize, config: bool) -> Job {
        let config = Some(self.readings[usize::from(config)].clone());
        let facts = Facts { config, record: Some(None), ..Facts::default() };
        let admitted = admit::create(&self.guard, &manifest(slot), &facts, second(slot)).unwrap();
        Job { finalizer: self.has(Safeguard::Finalizer), ..Job::read(&admitted.object).unwrap() }
    }
}

fn manifest(slot: usize) -> serde_json::Value {
    let pod = "{restartPolicy: Never, containers: [{envFrom: [{configMapRef: {name: app}}]}]}";
    let spec = format!("{{backoffLimit: 0, selector: {{matchLabels: {{slot: '{slot}'}}}}, template: {{spec: {pod}}}}}");
    yaml(&format!("{{metadata: {{name: job-{slot}, uid: '{slot}', labels: {{task: it}}}}, spec: {spec}}}"))
}

fn second(count: usize) -> Timestamp {
    Timestamp::from_second(count.try_into().unwrap()).unwrap()
}

/// The slot that a UID or a pod selector ends with.
fn slot_of(text: &str) -> usize {
    text[text.len() - 1..].parse().unwrap()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Pod {
    #[default]
    None,
    Running,
    Succeeded,
    Failed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Slot {
    job: Option<Interned<Job>>,
    pod: Pod,
    /// Whether its deletion waits for its pod.
    foreground: bool,
    /// Whether a controller has looked at it while it ran on another config than the live one.
    caught: bool,
    recorded: u8,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[expect(clippy::struct_excessive_bools, reason = "one for each promise")]
pub(super) struct Broken {
    pub(super) unclaimed_start: bool,
    pub(super) repeat: bool,
    pub(super) overlap: bool,
    pub(super) superseded_success: bool,
}

/// A plan is told by its config, since all Jobs have one workload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct World {
    config: bool,
    slots: [Slot; JOBS],
    pub(super) record: Option<Interned<Record>>,
    /// How many more Jobs, config edits and other acts of users there may be.
    budget: [u8; 3],
    /// The plan that started last, its slot, and whether it has succeeded and counted.
    last_start: Option<(bool, usize, bool)>,
    last_success: Option<bool>,
    approved: [bool; 2],
    reruns: u8,
    pub(super) broken: Broken,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Event {
    Create,
    EditConfig,
    Approve,
    Rerun,
    Resume(usize),
    Delete(usize, Propagation),
    FailPod(usize),
    /// The Job controller, the kubelet or the garbage collector takes its next step.
    Kubernetes(usize),
    /// The prompt controller takes one.
    Settle(usize),
    Upkeep,
}

/// A write that a controller has decided on, and the slot of the Job that it is for.
pub(super) type Write = (usize, Interned<Step>);

impl World {
    pub(super) fn new(scenario: &Scenario) -> Self {
        Self { budget: scenario.budget, ..Self::default() }
    }

    pub(super) fn job(&self, slot: usize) -> Option<Interned<Job>> {
        self.slots[slot].job
    }

    pub(super) fn users_may(&self, scenario: &Scenario) -> impl Iterator<Item = Event> + use<> {
        let [jobs, edits, acts] = self.budget.map(|left| left > 0);
        let runs = scenario.guard.spec.policy.runs;
        let whole = [
            (jobs, Event::Create),
            (edits, Event::EditConfig),
            (acts && runs.approval == Approval::Manual, Event::Approve),
            (acts && runs.needs_claim(), Event::Rerun),
        ];
        let each = (0..JOBS).flat_map(move |slot| {
            let deletes = [Propagation::Background, Propagation::Foreground]
                .map(|propagation| (acts, Event::Delete(slot, propagation)));
            deletes.into_iter().chain([(acts, Event::Resume(slot)), (true, Event::FailPod(slot))])
        });
        whole.into_iter().chain(each).filter_map(|(possible, event)| possible.then_some(event))
    }

    pub(super) fn system_may() -> impl Iterator<Item = Event> {
        (0..JOBS).flat_map(|slot| [Event::Settle(slot), Event::Kubernetes(slot)]).chain([Event::Upkeep])
    }

    /// `None` if the event cannot happen, or changes nothing.
    pub(super) fn after(self, scenario: &Scenario, event: Event) -> Option<Self> {
        scenario.events.get((self, event), |_| self.happen(scenario, event).filter(|next| *next != self))
    }

    fn happen(mut self, scenario: &Scenario, event: Event) -> Option<Self> {
        if let Event::Approve | Event::Rerun | Event::Resume(_) | Event::Delete(..) = event {
            self.budget[2] -= 1;
        }
        match event {
            Event::Create => {
                let slot = usize::from(scenario.budget[0] - self.budget[0]);
                self.budget[0] -= 1;
                self.store(scenario, slot, scenario.create(slot, self.config));
            }
            Event::EditConfig => (self.config, self.budget[1]) = (!self.config, self.budget[1] - 1),
            Event::Approve | Event::Rerun => {
                let mut record = (*self.record?).clone();
                if event == Event::Rerun {
                    (record.spec.rerun, self.reruns) = (record.spec.rerun + 1, self.reruns + 1);
                } else {
                    self.approved[usize::from(record.status.plan.sources == scenario.readings[1].sources)] = true;
                    record.spec.approved_plan_hash = Some(record.status.plan.plan_hash.clone());
                }
                self.record = Some(scenario.records.intern(record));
            }
            Event::Resume(slot) => self.admit(
                scenario,
                slot,
                Job { suspended: false, ..(*self.job(slot).filter(|job| job.suspended)?).clone() },
                false,
            )?,
            Event::Delete(slot, propagation) => self.delete(scenario, slot, propagation)?,
            Event::FailPod(slot) => {
                self.slots[slot].pod = (self.slots[slot].pod == Pod::Running).then_some(Pod::Failed)?;
            }
            Event::Kubernetes(slot) => self.kubernetes(scenario, slot)?,
            Event::Settle(slot) => {
                let job = self.job(slot)?;
                let write = self.decide(scenario, slot, job, self.record)?;
                self.slots[slot].caught |=
                    matches!(&*write.1, Step::Edit(Edit::Stamp(stamp)) if stamp.superseded.is_some());
                return self.commit(scenario, write, true, true);
            }
            Event::Upkeep => return self.commit(scenario, self.upkeep(scenario, self.record?)?, true, true),
        }
        Some(self)
    }

    fn kubernetes(&mut self, scenario: &Scenario, slot: usize) -> Option<()> {
        let Slot { job, pod, foreground, .. } = self.slots[slot];
        let ended = second(
            self.slots
                .iter()
                .filter(|slot| slot.recorded > 0 || slot.job.is_some_and(|job| job.progress.finished_at().is_some()))
                .count(),
        );
        let ended = self
            .record
            .iter()
            .flat_map(|record| &record.status.history)
            .map(|run| run.time)
            .fold(ended, Timestamp::max);
        match (job, pod) {
            (Some(job), _)
                if job.presence == Presence::Deleting
                    && !job.finalizer
                    && (!foreground || pod == Pod::None || job.progress.finished_at().is_some()) =>
            {
                self.slots[slot].job = None;
            }
            (_, Pod::Running) => self.slots[slot].pod = Pod::Succeeded,
            (Some(job), _)
                if job.progress == Progress::FailureTarget
                    || (pod == Pod::Failed && job.progress == Progress::Idle) =>
            {
                self.store(scenario, slot, Job { progress: Progress::Failed(ended), ..(*job).clone() });
            }
            (Some(job), Pod::Succeeded) if job.progress == Progress::Idle => {
                self.admit(scenario, slot, Job { progress: Progress::Complete(ended), ..(*job).clone() }, false)?;
            }
            (Some(job), Pod::None)
                if job.presence == Presence::Live && !job.suspended && job.progress == Progress::Idle =>
            {
                self.broken.overlap |=
                    job.stamp.policy.runs.needs_claim() && self.slots.iter().any(|other| other.pod == Pod::Running);
                self.slots[slot].pod = Pod::Running;
            }
            _ => return None,
        }
        Some(())
    }

    fn delete(&mut self, scenario: &Scenario, slot: usize, propagation: Propagation) -> Option<()> {
        let job = self.job(slot).filter(|job| job.presence == Presence::Live)?;
        self.slots[slot].foreground = propagation == Propagation::Foreground;
        self.store(scenario, slot, Job { presence: Presence::Deleting, ..(*job).clone() });
        Some(())
    }

    /// Sends an update through the webhook. `None` if that refuses it.
    fn admit(&mut self, scenario: &Scenario, slot: usize, mut new: Job, by_controller: bool) -> Option<()> {
        let old = self.job(slot)?;
        let facts = Facts {
            record: Some(self.record.map(|record| (*record).clone())),
            config: Some(self.reading(scenario)),
            ..Facts::default()
        };
        if scenario.has(if new.progress == old.progress { Safeguard::Hold } else { Safeguard::Verdict }) {
            new = if new.progress == old.progress {
                admit::decide_spec(&old, new, by_controller, &facts).ok()?.job
            } else {
                admit::decide_status(&old, new, &facts).ok()?.job
            };
        }
        self.store(scenario, slot, new);
        Some(())
    }

    /// Stores a Job, and watches for broken promises. It goes by what happens, not by what the record says happened.
    fn store(&mut self, scenario: &Scenario, slot: usize, job: Job) {
        let (old, runs) = (self.job(slot), job.stamp.policy.runs);
        let plan = job.stamp.plan.sources == scenario.readings[1].sources;
        if !job.suspended
            && job.progress == Progress::Idle
            && job.presence == Presence::Live
            && old.is_none_or(|old| old.suspended)
        {
            let status = self.record.map(|record| record.status.clone()).unwrap_or_default();
            let claimed = status.claim.is_some_and(|claim| claim.job.job_uid == job.uid)
                && status.consumed_plan_hash.as_ref() == Some(&job.stamp.plan.plan_hash);
            let approved = runs.approval == Approval::Automatic || self.approved[usize::from(plan)];
            self.broken.unclaimed_start |= runs.needs_claim() && !(claimed && approved);
            if self.last_start.is_some_and(|(last, _, succeeded)| {
                last == plan && (runs.repeat == Repeat::Never || (runs.repeat == Repeat::UntilSuccess && succeeded))
            }) {
                self.broken.repeat |= self.reruns == 0;
                self.reruns = self.reruns.saturating_sub(1);
            }
            self.last_start = Some((plan, slot, false));
        }
        if job.progress.shows_success() && job.stamp.verdict != Some(Outcome::Skipped) {
            let succeeds_now = old.is_some_and(|old| !old.progress.shows_success());
            let superseded =
                job.stamp.superseded.is_some() || (succeeds_now && (plan != self.config || self.slots[slot].caught));
            self.broken.superseded_success |= superseded && job.stamp.withholds();
            if succeeds_now && !superseded && job.presence == Presence::Live {
                self.last_success = Some(plan);
                self.last_start.iter_mut().for_each(|(_, started, succeeded)| *succeeded |= *started == slot);
            }
        }
        if job.progress.shows_success()
            && let Some(run) = self.record.as_ref().and_then(|record| record.status.run_of(&job.uid))
        {
            self.broken.superseded_success |= run.plan_hash != job.stamp.plan.plan_hash;
        }
        self.slots[slot].job = Some(scenario.jobs.intern(job));
    }

    fn reading(&self, scenario: &Scenario) -> Reading {
        scenario.readings[usize::from(self.config)].clone()
    }

    /// The write that a controller with these copies decides on, with all else read live.
    pub(super) fn decide(
        &self,
        scenario: &Scenario,
        slot: usize,
        job: Interned<Job>,
        record: Option<Interned<Record>>,
    ) -> Option<Write> {
        let live = self.slots.map(|slot| (slot.pod, Standing::of(slot.job.as_deref())));
        let step = scenario.decisions.get((job, record, self.config, live), |_| {
            let mut facts = Facts::default();
            loop {
                match settle::next_with_history(&job, &facts, NOW, 2) {
                    Ok(Step::Rest | Step::Poll) => return None,
                    Ok(step) => return Some(scenario.steps.intern(step)),
                    Err(Need::Record(_)) => facts.record = Some(record.map(|record| (*record).clone())),
                    Err(Need::Config(_) | Need::ConfigUnlessStill(_)) => facts.config = Some(self.reading(scenario)),
                    Err(Need::Pods(selector)) => {
                        let is =
                            |pod| usize::from(live[slot_of(&selector)].0 == pod && scenario.has(Safeguard::PodCheck));
                        facts.pods = Some(Pods {
                            running: is(Pod::Running),
                            succeeded: is(Pod::Succeeded),
                            failed: is(Pod::Failed),
                        });
                    }
                    Err(Need::PendingReleases | Need::UnstartedJobs(_)) => facts.unstarted_jobs = Some(Vec::new()),
                    Err(Need::Standing(asked)) => {
                        let assumed = if asked.job_uid == job.uid { Standing::Open } else { Standing::Closed };
                        let standing = if scenario.has(Safeguard::HistoryCheck) {
                            live[slot_of(&asked.job_uid)].1
                        } else {
                            assumed
                        };
                        facts.standings.insert(asked.job_uid, standing);
                    }
                }
            }
        });
        Some((slot, step?))
    }

    pub(super) fn upkeep(&self, scenario: &Scenario, record: Interned<Record>) -> Option<Write> {
        let facts = Facts { config: Some(self.reading(scenario)), ..Facts::default() };
        let Ok(Upkeep::Write(status)) = record::upkeep(&record.status, None, &facts, NOW) else { return None };
        scenario.has(Safeguard::Upkeep).then(|| (0, scenario.steps.intern(Step::WriteRecord(status))))
    }

    /// The API server takes a controller's write, if what it was made from is still what is stored.
    pub(super) fn commit(
        mut self,
        scenario: &Scenario,
        (slot, step): Write,
        job_is_fresh: bool,
        record_is_fresh: bool,
    ) -> Option<Self> {
        let current = self.job(slot).filter(|_| job_is_fresh || !scenario.has(Safeguard::JobPrecondition));
        match &*step {
            Step::CreateRecord => self.record = self.record.or(Some(scenario.records.intern(Record::default()))),
            Step::WriteRecord(status) => {
                let mut record =
                    (*self.record.filter(|_| record_is_fresh || !scenario.has(Safeguard::RecordPrecondition))?).clone();
                if let Some(run) = status.history.last().filter(|run| !record.status.history.contains(run)) {
                    self.slots[slot_of(&run.job.job_uid)].recorded += 1;
                }
                record.status = (**status).clone();
                record.status.previous_claim.take_if(|_| !scenario.has(Safeguard::GiveBack));
                self.record = Some(scenario.records.intern(record));
            }
            Step::Delete(propagation) => current.and_then(|_| self.delete(scenario, slot, *propagation))?,
            Step::Edit(edit) => {
                let mut job = (*current?).clone();
                match edit {
                    Edit::Stamp(stamp) if stamp.superseded.is_some() && !scenario.has(Safeguard::Mark) => {}
                    Edit::FailAs(..) => job.progress = Progress::Failed(NOW),
                    Edit::Stamp(stamp) | Edit::Wait(stamp, _) => job.stamp = (**stamp).clone(),
                    Edit::Resume(stamp) => (job.stamp, job.suspended) = ((**stamp).clone(), false),
                    Edit::Acknowledge(outcome) => job.stamp.outcome = Some(*outcome),
                    Edit::Skip(repeated) => {
                        job.progress = if repeated.is_some_and(Outcome::counts) {
                            Progress::Complete(NOW)
                        } else {
                            Progress::Failed(NOW)
                        };
                        (job.stamp.verdict, job.stamp.waiting_for) = (Some(Outcome::Skipped), None);
                    }
                    Edit::Fail if job.presence == Presence::Deleting && !scenario.has(Safeguard::FreePods) => {
                        job.finalizer = false;
                    }
                    Edit::Fail => job.progress = Progress::FailureTarget,
                    Edit::DropFinalizer => job.finalizer = false,
                    Edit::Label(_) => unreachable!("the Jobs have labels of their own"),
                }
                self.admit(scenario, slot, job, true)?;
            }
            Step::Rest | Step::Poll | Step::Pin => unreachable!("not a write, or not pinned"),
        }
        Some(self)
    }

    /// Where the system comes to rest if users do nothing more. `None` if it never does.
    pub(super) fn quiet(self, scenario: &Scenario) -> Option<Self> {
        scenario.endings.get(self, |_| {
            let steps = std::iter::successors(Some(self), |world| {
                Self::system_may().find_map(|event| world.after(scenario, event))
            });
            steps.take(200).enumerate().last().filter(|(count, _)| *count < 199).map(|(_, world)| world)
        })
    }

    pub(super) fn counted_each_once(self) -> bool {
        self.slots.iter().all(|slot| {
            let ended = slot.job.map_or(slot.pod != Pod::None, |job| job.progress.finished_at().is_some());
            slot.recorded <= 1 && (!ended || slot.recorded == 1)
        })
    }

    pub(super) fn up_to_date_is_right(self) -> bool {
        let says = self
            .record
            .is_some_and(|record| record.status.conditions.iter().any(|condition| condition.status == Truth::True));
        says == (self.last_success == Some(self.config))
    }

    /// Only a Job that waits for an admin may be left unfinished.
    pub(super) fn nothing_hangs(self) -> bool {
        self.slots.iter().filter_map(|slot| slot.job).all(|job| {
            let waits = job.stamp.waiting_for == Some(crate::job::Wait::Approval);
            job.presence == Presence::Live && (waits || (job.progress.finished_at().is_some() && !job.finalizer))
        })
    }
}
