//! Finds broken promises. It goes by what happens to Jobs and pods, not by what the record says has happened.

use super::{
    scenario::{Scenario, Variant, index_of},
    world::{Config, Key, Pod, Slot, Sources, Start, World},
};
use crate::{
    guard::Truth,
    job::{
        Job, Outcome, Presence, Progress, Wait,
        plan::Version,
        spec::{Approval, Remember, Repeat, WhenBusy},
    },
};

/// Whether the Job controller would give the Job a pod, if it has none.
pub(super) fn may_run(job: &Job) -> bool {
    job.parallelism > 0 && !job.suspended && job.progress == Progress::Idle && job.presence == Presence::Live
}

/// Whether a Job has yet to start, and nothing has ended it.
fn is_waiting(slot: &Slot) -> bool {
    let is_open = slot.job.is_some_and(|job| job.presence == Presence::Live && job.progress == Progress::Idle);
    is_open && !slot.seen.started && slot.seen.times_recorded == 0
}

impl World {
    /// Looks at the version of a Job that is about to be stored.
    pub(super) fn observe(&mut self, scenario: &Scenario, index: usize, job: &Job) {
        if may_run(job) && !self.slots[index].seen.started {
            self.observe_start(scenario, index, job);
        }
        if job.progress.shows_success() {
            self.observe_success(scenario, index, job);
        }
        if job.progress != Progress::Idle && job.presence == Presence::Live {
            self.slots[index].seen.must_be_recorded = true;
        }
    }

    /// Notes which Jobs may start before the first. Only the first can be kept waiting by something of its own.
    pub(super) fn observe_queue(&mut self, scenario: &Scenario) {
        // An admin who approves the newest Job's v2 hash has not approved a v1 plan.
        let needs_own_approval = scenario.variant == Variant::FirstV1
            && scenario.policy().runs.approval == Approval::Manual
            && self.seen.approval.is_some_and(|(_, by_v1)| !by_v1);
        let lacks_pin = scenario.variant == Variant::FirstPinFails
            && self.job(0).is_some_and(|job| job.stamp.waiting_for == Some(Wait::Pin));
        if self.slots[0].seen.paused || lacks_pin || needs_own_approval {
            for slot in self.slots[1..].iter_mut().filter(|slot| slot.job.is_some()) {
                slot.seen.may_pass_the_first = true;
            }
        }
    }

    fn observe_start(&mut self, scenario: &Scenario, index: usize, job: &Job) {
        let runs = job.stamp.policy.runs;
        let seen = self.slots[index].seen;
        let (config, _) = scenario.origin(&job.stamp.plan);
        self.slots[index].seen.started = true;
        self.broken.unpermitted_start |= seen.paused || (self.pin_fails && index == 0);
        if runs.needs_claim() && !seen.unclaimed {
            self.observe_claimed_start(scenario, index, job);
        } else {
            self.slots[index].seen.unclaimed = true;
        }
        if scenario.policy().runs.needs_claim() {
            self.seen.has_run[config as usize] = true;
            self.seen.last_start = Some(Start { index: Some(index), config, succeeded: false });
        }
    }

    fn observe_claimed_start(&mut self, scenario: &Scenario, index: usize, job: &Job) {
        let runs = job.stamp.policy.runs;
        let (config, _) = scenario.origin(&job.stamp.plan);
        let is_claimed = self.record.is_some_and(|record| {
            record.status.claim.as_ref().is_some_and(|claim| claim.job.job_uid == job.uid)
                && record.status.consumed_plan_hash.as_ref() == Some(&job.stamp.plan.plan_hash)
        });
        let is_manual = runs.approval == Approval::Manual;
        let is_freshly_approved = std::mem::take(&mut self.seen.freshly_approved[config as usize]);
        let is_renewed = self.seen.ever_approved[config as usize] && self.seen.unused_reruns > 0;
        self.broken.unpermitted_start |= !is_claimed || (is_manual && !is_freshly_approved && !is_renewed);

        // A held Job is stamped again when the config changes, so what permits this Job permits the older ones too.
        let oldest = usize::from(self.slots[index].seen.may_pass_the_first);
        let could_start = |slot: &Slot| is_waiting(slot) && slot.job.is_some_and(|it| it.workload == job.workload);
        let is_alike = |slot: &Slot| scenario.variant == Variant::FirstV1 && is_waiting(slot);
        self.broken.order |= self.slots[oldest..index].iter().any(|slot| could_start(slot) || is_alike(slot));

        let Some(last) = self.seen.last_start else { return };
        if let Some(last) = last.index {
            self.slots[last].seen.must_be_recorded = true;
        }
        // Nothing keeps a newer Job from starting under `Warn` after this one has got its claim.
        let has_overtaken = self.slots[index + 1..].iter().any(|slot| slot.seen.unclaimed);
        let is_spent = runs.repeat == Repeat::Never || (runs.repeat == Repeat::UntilSuccess && last.succeeded);
        let needs_an_admin =
            runs.repeat == Repeat::Never && runs.remember != Some(Remember::Last) && !is_freshly_approved;
        let repeats = (last.config == config && is_spent) || (self.seen.has_run[config as usize] && needs_an_admin);
        if repeats && !has_overtaken && scenario.variant != Variant::GuardEditAndImages {
            self.broken.repeat |= self.seen.unused_reruns == 0;
            self.seen.unused_reruns = self.seen.unused_reruns.saturating_sub(1);
        }
    }

    pub(super) fn observe_adoption(&mut self, (config, key): (Config, Key)) {
        self.seen.has_run[config as usize] = true;
        self.seen.is_done[config as usize] = true;
        self.seen.last_success = Some((config, key));
        self.seen.last_start = Some(Start { index: None, config, succeeded: true });
    }

    fn observe_success(&mut self, scenario: &Scenario, index: usize, job: &Job) {
        if let Some(run) = self.record.as_ref().and_then(|record| record.status.run_of(&job.uid)) {
            self.broken.superseded_success |= run.plan_hash != job.stamp.plan.plan_hash;
        }
        let (config, key) = scenario.origin(&job.stamp.plan);
        let is_new = self.job(index).is_some_and(|old| !old.progress.shows_success());
        if job.stamp.verdict == Some(Outcome::Skipped) {
            let is_owed = !self.seen.is_done[config as usize] || scenario.variant == Variant::GuardEditAndImages;
            self.broken.wrong_skip |= is_new && is_owed;
            return;
        }
        let is_superseded = job.stamp.superseded.is_some()
            || (is_new && (config != self.sources.config || self.slots[index].seen.found_superseded));
        self.broken.superseded_success |= is_superseded && job.stamp.withholds();
        if is_new && !is_superseded && job.presence == Presence::Live {
            self.seen.last_success = Some((config, key));
            self.seen.is_done[config as usize] = true;
            if let Some(last) = self.seen.last_start.as_mut().filter(|last| last.index == Some(index)) {
                last.succeeded = true;
            }
        }
    }

    /// Whether a Job runs undisturbed although a newer one should replace it.
    pub(super) fn awaits_replacement(&self, scenario: &Scenario) -> bool {
        let runs = scenario.policy().runs;
        // A Job that would only be skipped replaces nothing.
        let is_replaceable =
            |job: &Job| runs.repeat == Repeat::Always || scenario.origin(&job.stamp.plan).0 != self.sources.config;
        let must_stop =
            |slot: &Slot| slot.pod == Pod::Running && slot.job.is_some_and(|job| may_run(&job) && is_replaceable(&job));
        runs.when_busy == WhenBusy::Replace && self.slots.iter().skip_while(|slot| !must_stop(slot)).any(is_waiting)
    }

    /// A running Job has no finalizer, so one that is deleted may go unrecorded.
    pub(super) fn counts_each_outcome_once(&self) -> bool {
        let counts_once = |slot: &Slot| (u8::from(slot.seen.must_be_recorded)..=1).contains(&slot.seen.times_recorded);
        self.slots.iter().all(counts_once)
    }

    /// A restored record cannot tell whether its last claim was used.
    pub(super) fn consumes_only_started_plans(&self) -> bool {
        let claim = self.record.as_ref().and_then(|record| record.status.claim.as_ref());
        let claimant = claim.and_then(|claim| index_of(&claim.job.job_uid));
        claimant.is_none_or(|index| self.slots[index].seen.started || (self.is_restored && index == 0))
    }

    pub(super) fn up_to_date_is_right(&self, scenario: &Scenario) -> bool {
        let says = self
            .record
            .is_some_and(|record| record.status.conditions.iter().any(|condition| condition.status == Truth::True));
        let Sources { config, key, .. } = self.sources;
        // There a record may have lost a completion, or may have one with another hash than the newest Job's.
        if self.is_restored || matches!(scenario.variant, Variant::GuardEdit | Variant::GuardEditAndImages) {
            return !says || self.seen.is_done[config as usize];
        }
        if scenario.policy().runs.remember == Some(Remember::All) {
            return says == self.seen.is_done[config as usize];
        }
        says == (self.seen.last_success == Some((config, key)))
    }

    /// Whether each Job has finished and lost its finalizer, or else waits for something that only a user can do.
    pub(super) fn nothing_hangs(&self, scenario: &Scenario) -> bool {
        self.slots.iter().enumerate().all(|(index, slot)| {
            let Some(job) = slot.job else { return true };
            let needs_a_user = match job.stamp.waiting_for {
                Some(Wait::Approval) => !self.has_approved(scenario, &job),
                Some(Wait::Rerun) => {
                    let has_run = self.seen.has_run[scenario.origin(&job.stamp.plan).0 as usize];
                    let is_other_job = scenario.variant == Variant::GuardEditAndImages;
                    self.sources.key != Key::Original || self.is_restored || (has_run && !is_other_job)
                }
                Some(Wait::Record) => self.is_restored,
                Some(Wait::Job(_)) | None => false,
                Some(_) => self.pin_fails && index == 0,
            };
            let may_wait = slot.seen.paused || (needs_a_user && !slot.seen.overdue && !slot.seen.started);
            job.presence == Presence::Live && (may_wait || (job.progress.finished_at().is_some() && !job.finalizer))
        })
    }

    /// An approval by `v1` holds for a plan of either version.
    fn has_approved(&self, scenario: &Scenario, job: &Job) -> bool {
        self.seen.approval.is_some_and(|(config, by_v1)| {
            let is_unused = self.seen.freshly_approved[config as usize] && !self.seen.has_run[config as usize];
            is_unused
                && config == scenario.origin(&job.stamp.plan).0
                && (by_v1 || job.stamp.plan.version() == Some(Version::V2))
        })
    }
}
