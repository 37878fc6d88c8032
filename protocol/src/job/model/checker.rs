//! What stateright explores: a world, and slow controllers beside the prompt one.

use stateright::{Model, Property};

use super::{
    intern::Interned,
    scenario::Scenario,
    world::{Event, JOBS, World, Write},
};
use crate::job::{Job, record::Record};

pub(super) const PERMITTED: &str = "no Job starts without its claim, its approval, its pins and its creator's consent";
pub(super) const NO_REPEAT: &str = "no plan starts again unless permitted";
pub(super) const NO_WRONG_SKIP: &str = "a skipped Job shows success only if its work is done";
pub(super) const NO_OVERLAP: &str = "a task runs one Job at a time";
pub(super) const IN_ORDER: &str = "no Job starts while an older one that could start still waits";
pub(super) const WITHHELD: &str = "a superseded Job shows no success";
pub(super) const REPLACES: &str = "under Replace, no Job waits for an older one to end by itself";
pub(super) const COUNTED_ONCE: &str = "every outcome is counted once";
pub(super) const NOT_CONSUMED: &str = "a Job that never starts consumes no plan";
pub(super) const UP_TO_DATE: &str = "UpToDate is right once things are quiet";
pub(super) const NOTHING_HANGS: &str = "every Job ends and loses its finalizer, unless it needs a user";

/// Holds something that a slow controller has read, and whether it is still what is stored.
type Read<T> = Option<(T, bool)>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct SlowController {
    job: Read<(usize, Interned<Job>)>,
    record: Read<Option<Interned<Record>>>,
    decided: Option<Write>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct State {
    world: World,
    slow: [SlowController; 2],
    /// How many more times a slow controller may begin to work.
    slow_reconciles: u8,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    World(Event),
    ReadJob(usize, usize),
    ReadRecord(usize),
    Decide(usize),
    DecideUpkeep(usize),
    Commit(usize),
    Crash(usize),
}

impl Model for Scenario {
    type Action = Action;
    type State = State;

    fn init_states(&self) -> Vec<State> {
        vec![State { world: self.first_world(), slow: Default::default(), slow_reconciles: self.slow_reconciles }]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        actions.extend(state.world.possible_events(self).map(Action::World));
        // Idle controllers are alike, so only the first of them begins anything.
        let first_idle =
            state.slow.iter().position(|slow| *slow == SlowController::default()).filter(|_| state.slow_reconciles > 0);
        for (who, slow) in state
            .slow
            .iter()
            .enumerate()
            .filter(|(who, slow)| **slow != SlowController::default() || first_idle == Some(*who))
        {
            if *slow != SlowController::default() {
                actions.push(Action::Crash(who));
            }
            match (slow.decided, slow.job, slow.record) {
                (Some(_), ..) => actions.push(Action::Commit(who)),
                (None, Some(_), Some(_)) => actions.push(Action::Decide(who)),
                (None, Some(_), None) => actions.push(Action::ReadRecord(who)),
                (None, None, record) => {
                    actions.extend((0..JOBS).map(|index| Action::ReadJob(who, index)));
                    actions.push(if record.is_some() { Action::DecideUpkeep(who) } else { Action::ReadRecord(who) });
                }
            }
        }
    }

    fn next_state(&self, before: &State, action: Action) -> Option<State> {
        let mut state = *before;
        if let Action::ReadJob(who, _) | Action::ReadRecord(who) = action {
            state.slow_reconciles -= u8::from(state.slow[who] == SlowController::default());
        }
        match action {
            Action::World(event) => state.world = state.world.after(self, event)?,
            Action::ReadJob(who, index) => state.slow[who].job = Some(((index, state.world.job(index)?), true)),
            Action::ReadRecord(who) => state.slow[who].record = Some((state.world.record, true)),
            Action::Decide(who) => {
                let ((index, job), _) = state.slow[who].job?;
                state.slow[who].decided = Some(state.world.decide(self, index, job, state.slow[who].record?.0)?);
            }
            Action::DecideUpkeep(who) => {
                state.slow[who].decided = Some(state.world.decide_upkeep(self, state.slow[who].record?.0?)?);
            }
            Action::Commit(who) => {
                let SlowController { job, record, decided } = std::mem::take(&mut state.slow[who]);
                state.world = state.world.commit(self, decided?, job.is_some_and(|(_, fresh)| fresh), record?.1)?;
            }
            Action::Crash(who) => state.slow[who] = SlowController::default(),
        }
        // Each write raises a resourceVersion.
        for slow in &mut state.slow {
            slow.job.iter_mut().for_each(|((index, job), fresh)| *fresh &= state.world.job(*index) == Some(*job));
            slow.record.iter_mut().for_each(|(record, fresh)| *fresh &= state.world.record == *record);
        }
        Some(state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(PERMITTED, |_, state: &State| !state.world.broken.unpermitted_start),
            Property::always(NO_REPEAT, |_, state: &State| !state.world.broken.repeat),
            Property::always(NO_WRONG_SKIP, |_, state: &State| !state.world.broken.wrong_skip),
            Property::always(NO_OVERLAP, |_, state: &State| !state.world.broken.overlap),
            Property::always(IN_ORDER, |_, state: &State| !state.world.broken.order),
            Property::always(WITHHELD, |_, state: &State| !state.world.broken.superseded_success),
            Property::always(REPLACES, |scenario, state: &State| {
                !(state.world.awaits_replacement(scenario) && state.world.controller_rests(scenario))
            }),
            // These are about where the system ends up from each state, if users leave it alone.
            Property::always(COUNTED_ONCE, |scenario, state: &State| {
                state.world.at_rest(scenario).is_some_and(|world| world.counts_each_outcome_once())
            }),
            Property::always(NOT_CONSUMED, |scenario, state: &State| {
                state.world.at_rest(scenario).is_some_and(|world| world.consumes_only_started_plans())
            }),
            Property::always(UP_TO_DATE, |scenario, state: &State| {
                state.world.at_rest(scenario).is_some_and(|world| world.up_to_date_is_right(scenario))
            }),
            Property::always(NOTHING_HANGS, |scenario, state: &State| {
                state.world.at_rest(scenario).is_some_and(|world| world.nothing_hangs(scenario))
            }),
            Property::sometimes("the scenario reaches what it is meant to test", |scenario: &Self, state: &State| {
                (scenario.reaches)(&state.world)
            }),
        ]
    }
}
