//! What users and admins do.

use super::{
    scenario::{Scenario, Variant, Writer},
    world::{Act, Config, JOBS, Key, World},
};
use crate::job::{Job, plan::Version, settle::Propagation, spec::Approval};

impl World {
    /// Lists the acts that the scenario has, and that the budget still allows.
    pub(super) fn possible_acts(&self, scenario: &Scenario) -> Vec<Act> {
        let (policy, mut acts) = (scenario.policy(), Vec::new());
        if self.budget.jobs > 0 {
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
            (Act::Rerun, policy.runs.needs_claim()),
            (Act::DeleteKey, scenario.variant == Variant::KeyLoss && self.key == Key::Original),
            (Act::RepairPinning, self.pin_fails),
            (Act::PassTimeout, policy.hold.duration().is_some() && !self.late),
        ];
        acts.extend(others.into_iter().filter(|(_, possible)| *possible).map(|(act, _)| act));
        for index in (0..JOBS).filter(|index| self.job(*index).is_some()) {
            acts.extend([Act::Resume(index), Act::Reapply(index)]);
            acts.extend([Propagation::Background, Propagation::Foreground].map(|how| Act::Delete(index, how)));
        }
        acts
    }

    /// `None` if the act cannot be done, or changes nothing.
    pub(super) fn act(&mut self, scenario: &Scenario, act: Act) -> Option<()> {
        let before = *self;
        match act {
            Act::Create => {
                let index = usize::from(scenario.budget.jobs - self.budget.jobs);
                self.slots[index].seen.paused = scenario.variant == Variant::FirstSuspended && index == 0;
                self.store(scenario, index, scenario.create(index, self.config, self.key));
            }
            Act::EditConfig => self.config = if self.config == Config::A { Config::B } else { Config::A },
            Act::Approve => {
                let mut record = (*self.record.filter(|record| record.status.latest.is_some())?).clone();
                let (plan, (config, _)) = (&record.status.plan, scenario.origin(&record.status.plan));
                self.seen.ever_approved[config as usize] = true;
                self.seen.approval = Some((config, plan.version() == Some(Version::V1)));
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
            Act::DeleteKey => self.key = Key::Lost,
            Act::RepairPinning => self.pin_fails = false,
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
