//! Leads from one world to the next.

use super::{
    scenario::Scenario,
    world::{Event, JOBS, Key, Pod, World},
};
use crate::job::settle::{Edit, Step};

/// A system that is still at work after this many steps will never rest.
const MAX_STEPS: usize = 100;

impl World {
    pub(super) fn possible_events(&self, scenario: &Scenario) -> impl Iterator<Item = Event> {
        let acts = self.possible_acts(scenario).into_iter().map(Event::User);
        let failures = (0..JOBS).filter(|index| self.slots[*index].pod == Pod::Running).map(Event::FailPod);
        acts.chain(failures).chain(self.system_events())
    }

    /// Lists what Fencepost and Kubernetes may do by themselves.
    fn system_events(&self) -> impl Iterator<Item = Event> {
        let used = (0..JOBS).filter(|index| self.job(*index).is_some() || self.slots[*index].pod == Pod::Running);
        let for_jobs = used.flat_map(|index| [Event::Settle(index), Event::Kubernetes(index)]);
        let create_key = (self.sources.key == Key::Lost).then_some(Event::CreateKey);
        for_jobs.chain([Event::Upkeep]).chain(create_key).chain(self.is_restored.then_some(Event::RestoreRecord))
    }

    /// `None` if the event cannot happen, or changes nothing.
    pub(super) fn after(self, scenario: &Scenario, event: Event) -> Option<Self> {
        self.apply(scenario, event).filter(|next| *next != self)
    }

    fn apply(mut self, scenario: &Scenario, event: Event) -> Option<Self> {
        match event {
            Event::User(act) => self.act(scenario, act)?,
            Event::FailPod(index) => self.slots[index].pod = Pod::Failed,
            Event::Kubernetes(index) => self.kubernetes_step(scenario, index)?,
            Event::Settle(index) => {
                let write = self.decide(scenario, index, self.job(index)?, self.record)?;
                self.slots[index].seen.found_superseded |=
                    matches!(&*write.1, Step::Edit(Edit::Stamp(stamp)) if stamp.superseded.is_some());
                self = self.commit(scenario, write, true, true)?;
            }
            Event::Upkeep => self = self.commit(scenario, self.decide_upkeep(scenario, self.record?)?, true, true)?,
            Event::CreateKey => self.sources.key = Key::New,
            Event::RestoreRecord => self.restore_record(scenario)?,
        }
        Some(self)
    }

    pub(super) fn controller_rests(self, scenario: &Scenario) -> bool {
        (0..JOBS).all(|index| self.after(scenario, Event::Settle(index)).is_none())
    }

    /// Finds where the system comes to rest if users do nothing more. `None` if it never does.
    pub(super) fn at_rest(self, scenario: &Scenario) -> Option<Self> {
        self.at_rest_within(scenario, MAX_STEPS)
    }

    fn at_rest_within(self, scenario: &Scenario, steps: usize) -> Option<Self> {
        scenario.caches.endings.get(self, |_| {
            match self.system_events().find_map(|event| self.after(scenario, event)) {
                Some(next) => next.at_rest_within(scenario, steps.checked_sub(1)?),
                None => Some(self),
            }
        })
    }
}
