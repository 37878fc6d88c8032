//! What users and admins do.

use super::{
    scenario::{Safeguard, Scenario, Variant, Writer, second},
    world::{Act, Backup, Config, JOBS, Key, Slot, World},
};
use crate::job::{
    Job,
    record::{Record, spec::Adoption},
    settle::Propagation,
    spec::Approval,
};

impl World {
    /// Lists the acts that the scenario has, and that the budget still allows.
    pub(super) fn possible_acts(&self, scenario: &Scenario) -> Vec<Act> {
        let policy = scenario.policy();
        let mut acts = Vec::new();
        // A backup knows nothing of the Jobs that come after it.
        let awaits_restore = scenario.variant == Variant::Restore && self.job(0).is_some();
        // Of two runs that overlap neither is the last, so a Job under `Warn` starts alone.
        let open = self.jobs().filter(|job| job.stamp.outcome.is_none()).count();
        let would_overlap = scenario.variant == Variant::Warn && open > usize::from(!self.guard_is_edited);
        if self.budget.jobs > 0 && !awaits_restore && !would_overlap {
            acts.push(Act::Create);
        }
        if self.budget.config_edits > 0 {
            acts.push(Act::EditConfig);
        }
        if self.budget.other_acts == 0 {
            return acts;
        }
        let others = [
            (Act::Approve, policy.runs.approval == Approval::Manual),
            (Act::Rerun, policy.runs.needs_claim() && scenario.variant != Variant::Warn),
            (Act::DeleteKey, scenario.variant == Variant::KeyLoss && self.sources.key == Key::Original),
            (Act::RepairPinning, self.pin_fails),
            (Act::PassTimeout, policy.hold.duration().is_some() && !self.late),
        ];
        acts.extend(others.into_iter().filter(|(_, possible)| *possible).map(|(act, _)| act));
        if let Some(own) = self.acts_of_variant(scenario.variant) {
            return [acts, own].concat();
        }
        for index in (0..JOBS).filter(|index| self.job(*index).is_some()) {
            acts.extend([Act::Resume(index), Act::Reapply(index)]);
            acts.extend([Propagation::Background, Propagation::Foreground].map(|how| Act::Delete(index, how)));
        }
        acts
    }

    /// Lists the acts of a variant that has its own. They take the place of the acts on single Jobs.
    fn acts_of_variant(&self, variant: Variant) -> Option<Vec<Act>> {
        Some(match variant {
            Variant::Adoption => vec![Act::Adopt],
            Variant::Warn | Variant::GuardEdit | Variant::GuardEditAndImages => vec![Act::EditGuard],
            Variant::Reinstall | Variant::HelmReinstall => vec![Act::Reinstall],
            Variant::Restore | Variant::RestoreWithoutStatus if self.backup.is_none() => vec![Act::BackUp],
            Variant::Restore | Variant::RestoreWithoutStatus => vec![Act::Restore],
            Variant::BreakGlass => (0..JOBS).map(Act::StartByHand).collect(),
            _ => return None,
        })
    }

    fn next_index(&self, scenario: &Scenario) -> usize {
        usize::from(scenario.budget.jobs - self.budget.jobs)
    }

    /// Loses the cluster, and makes a new one. The first Job comes back as the second.
    fn restore(&mut self, scenario: &Scenario) -> Option<()> {
        let backup = self.backup.filter(|_| !self.is_restored && self.next_index(scenario) == 1)?;
        self.is_restored = true;
        self.record = None;
        self.slots[0] = Slot::default();
        self.seen.approval = None;
        self.seen.last_start.iter_mut().for_each(|start| start.index = None);
        if scenario.variant == Variant::RestoreWithoutStatus {
            return self.restore_record(scenario);
        }
        self.budget.jobs -= 1;
        self.store(scenario, 1, scenario.restore(1, &backup.first_job, self.sources));
        Some(())
    }

    pub(super) fn restore_record(&mut self, scenario: &Scenario) -> Option<()> {
        let status = self.backup?.record.filter(|_| self.record.is_none())?.status.clone();
        let has_label = scenario.has(Safeguard::RestoreLabel);
        let record = match scenario.variant {
            Variant::RestoreWithoutStatus => Record { lacks_restored_status: has_label, ..Record::default() },
            _ => Record { lacks_restored_status: has_label && status.latest.is_none(), status, ..Record::default() },
        };
        self.record = Some(scenario.caches.records.intern(record));
        Some(())
    }

    /// Starts a held Job while no other Job of the task may run. An admin who starts two at once has chosen that.
    fn start_by_hand(&mut self, scenario: &Scenario, index: usize) -> Option<()> {
        let job = self.job(index).filter(|job| job.never_started())?;
        let has_claim =
            self.record.is_some_and(|it| it.status.open_claim().is_some_and(|claim| claim.job.job_uid != job.uid));
        if has_claim || self.slots.iter().any(|slot| slot.seen.started && slot.seen.times_recorded == 0) {
            return None;
        }
        self.slots[index].seen.unclaimed = true;
        self.slots[index].seen.times_recorded = 0;
        self.store(scenario, index, scenario.caches.jobs.intern(Job { parallelism: 1, ..(*job).clone() }));
        Some(())
    }

    /// `None` if the act cannot be done, or changes nothing.
    pub(super) fn act(&mut self, scenario: &Scenario, act: Act) -> Option<()> {
        let before = *self;
        match act {
            Act::Create => {
                let index = self.next_index(scenario);
                self.slots[index].seen.paused = scenario.variant == Variant::FirstSuspended && index == 0;
                self.store(scenario, index, scenario.create(index, self.sources, self.guard_is_edited));
            }
            Act::EditConfig => {
                self.sources.config = if self.sources.config == Config::A { Config::B } else { Config::A }
            }
            Act::Approve => {
                let mut record = (*self.record.filter(|record| record.status.latest.is_some())?).clone();
                let plan = &record.status.plan;
                let (config, _) = scenario.origin(&record.status.plan);
                if record.spec.approved_plan_hash.as_ref() == Some(&plan.plan_hash) {
                    return None;
                }
                self.seen.ever_approved[config as usize] = true;
                self.seen.freshly_approved[config as usize] = true;
                self.seen.approval = Some((config, plan.is_v1()));
                record.spec.approved_plan_hash = Some(plan.plan_hash.clone());
                self.record = Some(scenario.caches.records.intern(record));
                self.observe_queue(scenario);
            }
            Act::Rerun => {
                let mut record = (*self.record?).clone();
                record.spec.rerun += 1;
                self.seen.unused_reruns += 1;
                self.record = Some(scenario.caches.records.intern(record));
            }
            Act::Resume(index) => {
                let job = self.job(index).filter(|job| job.suspended)?;
                self.slots[index].seen.paused = false;
                self.update(scenario, index, Job { suspended: false, ..(*job).clone() }, Writer::User)?;
            }
            Act::Reapply(index) => {
                let job = self.job(index).filter(|job| job.parallelism == 0)?;
                self.update(scenario, index, Job { parallelism: 1, ..(*job).clone() }, Writer::User)?;
            }
            Act::Delete(index, propagation) => self.delete(scenario, index, propagation)?,
            Act::DeleteKey => self.sources.key = Key::Lost,
            Act::RepairPinning => self.pin_fails = false,
            Act::Adopt => {
                let mut record = (*self.record.filter(|record| record.pending_adoption().is_none())?).clone();
                record.spec.adopt = Some(Adoption::of_record(&record, second(self.budget.other_acts.into()))?);
                self.record = Some(scenario.caches.records.intern(record));
            }
            Act::EditGuard => self.guard_is_edited = !self.guard_is_edited,
            Act::Reinstall if self.sources.reinstalled || self.jobs().any(|job| job.stamp.outcome.is_none()) => {
                return None;
            }
            Act::Reinstall => {
                self.sources.reinstalled = true;
                self.seen.is_done = [false; 2];
                self.seen.last_start = None;
            }
            Act::BackUp => self.backup = Some(Backup { first_job: self.job(0)?, record: self.record }),
            Act::Restore => self.restore(scenario)?,
            Act::StartByHand(index) => self.start_by_hand(scenario, index)?,
            Act::PassTimeout => {
                self.late = true;
                for slot in &mut self.slots {
                    slot.seen.overdue = slot.job.is_some_and(|job| job.stamp.reported_wait.is_some());
                }
            }
        }
        if *self == before {
            return None;
        }
        match act {
            Act::Create => self.budget.jobs -= 1,
            Act::EditConfig => self.budget.config_edits -= 1,
            _ => self.budget.other_acts -= 1,
        }
        Some(())
    }
}
