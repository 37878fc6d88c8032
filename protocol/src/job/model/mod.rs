//! A stateright model around the real state machines: [`settle::next`], [`record::upkeep`] and [`admit`].
//!
//! The model supplies only their surroundings: the API server, the Job controller, pods and users ([`world`]), and
//! controllers. One controller is prompt, and takes each step on what is stored. The others are slow. They read the Job
//! and the record at different times, decide later, write later still, and may crash anywhere between.

mod intern;
mod world;

use intern::Interned;
use stateright::{Checker, HasDiscoveries, Model, Property};
use world::{Event, JOBS, Safeguard, Scenario, World, Write};

use super::{Job, Record};

/// Something that a slow controller read, and whether it is still what is stored.
type Read<T> = Option<(T, bool)>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Slow {
    job: Read<(usize, Interned<Job>)>,
    record: Read<Option<Interned<Record>>>,
    decided: Option<Write>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct State {
    world: World,
    slow: [Slow; 2],
    /// How many more pieces of slow work may begin.
    delays: u8,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    World(Event),
    ReadJob(usize, usize),
    ReadRecord(usize),
    Decide(usize),
    /// What the record loop would write.
    DecideUpkeep(usize),
    Commit(usize),
    Crash(usize),
}

impl Model for Scenario {
    type Action = Action;
    type State = State;

    fn init_states(&self) -> Vec<State> {
        vec![State { world: World::new(self), slow: Default::default(), delays: self.delays }]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        actions.extend(state.world.users_may(self).chain(World::system_may()).map(Action::World));
        // Idle controllers are alike, so only the first of them begins anything.
        let first_idle = state.slow.iter().position(|slow| *slow == Slow::default()).filter(|_| state.delays > 0);
        for (who, slow) in
            state.slow.iter().enumerate().filter(|(who, slow)| **slow != Slow::default() || first_idle == Some(*who))
        {
            actions.extend((*slow != Slow::default()).then_some(Action::Crash(who)));
            match (slow.decided, slow.job, slow.record) {
                (Some(_), ..) => actions.push(Action::Commit(who)),
                (None, Some(_), Some(_)) => actions.push(Action::Decide(who)),
                (None, Some(_), None) => actions.push(Action::ReadRecord(who)),
                (None, None, record) => {
                    actions.extend((0..JOBS).map(|slot| Action::ReadJob(who, slot)));
                    actions.push(if record.is_some() { Action::DecideUpkeep(who) } else { Action::ReadRecord(who) });
                }
            }
        }
    }

    fn next_state(&self, before: &State, action: Action) -> Option<State> {
        let mut state = *before;
        if let Action::ReadJob(who, _) | Action::ReadRecord(who) = action {
            state.delays -= u8::from(state.slow[who] == Slow::default());
        }
        match action {
            Action::World(event) => state.world = state.world.after(self, event)?,
            Action::ReadJob(who, slot) => state.slow[who].job = Some(((slot, state.world.job(slot)?), true)),
            Action::ReadRecord(who) => state.slow[who].record = Some((state.world.record, true)),
            Action::Decide(who) => {
                let ((slot, job), _) = state.slow[who].job?;
                state.slow[who].decided = Some(state.world.decide(self, slot, job, state.slow[who].record?.0)?);
            }
            Action::DecideUpkeep(who) => {
                state.slow[who].decided = Some(state.world.upkeep(self, state.slow[who].record?.0?)?);
            }
            Action::Commit(who) => {
                let Slow { job, record, decided } = std::mem::take(&mut state.slow[who]);
                state.world = state.world.commit(self, decided?, job.is_some_and(|(_, fresh)| fresh), record?.1)?;
            }
            Action::Crash(who) => state.slow[who] = Slow::default(),
        }
        // Each write raises a resourceVersion.
        for slow in &mut state.slow {
            slow.job.iter_mut().for_each(|((slot, job), fresh)| *fresh &= state.world.job(*slot) == Some(*job));
            slow.record.iter_mut().for_each(|(record, fresh)| *fresh &= state.world.record == *record);
        }
        Some(state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(CLAIMED, |_, state: &State| !state.world.broken.unclaimed_start),
            Property::always(NO_REPEAT, |_, state: &State| !state.world.broken.repeat),
            Property::always(NO_OVERLAP, |_, state: &State| !state.world.broken.overlap),
            Property::always(WITHHELD, |_, state: &State| !state.world.broken.superseded_success),
            // These are about where the system ends up from each state, if users leave it alone.
            Property::always(COUNTED_ONCE, |model, state: &State| {
                state.world.quiet(model).is_some_and(World::counted_each_once)
            }),
            Property::always(UP_TO_DATE, |model, state: &State| {
                state.world.quiet(model).is_some_and(World::up_to_date_is_right)
            }),
            Property::always(FINALIZED, |model, state: &State| {
                state.world.quiet(model).is_some_and(World::nothing_hangs)
            }),
            Property::sometimes("a Job completes and counts", |_, state: &State| {
                state.world.record.is_some_and(|it| it.status.completed.is_some())
            }),
        ]
    }
}

const CLAIMED: &str = "no start without a matching claim and approval";
const NO_REPEAT: &str = "no plan twice in a row unless permitted";
const NO_OVERLAP: &str = "a task runs one Job at a time";
const WITHHELD: &str = "no success for a superseded Job";
const COUNTED_ONCE: &str = "every outcome is counted once";
const UP_TO_DATE: &str = "UpToDate is right once things are quiet";
const FINALIZED: &str = "every finalizer is dropped in the end";

const ONCE: &str = "{runs: {repeat: UntilSuccess}, task: {by: Labels, labels: [task]}, superseded: {action: Fail}}";
const NEVER: &str = "{runs: {repeat: Never}, task: {by: Labels, labels: [task]}}";
const MANUAL: &str =
    "{runs: {repeat: Never, approval: Manual}, task: {by: Labels, labels: [task]}, superseded: {action: Fail}}";
const DELETE: &str = "{task: {by: Labels, labels: [task]}, superseded: {action: Delete}}";
const STOP: &str = "{task: {by: Labels, labels: [task]}, superseded: {action: Delete, alsoWhen: [Running, Finished]}}";

/// `budget` is the most Jobs, config edits, other acts of users, and pieces of slow work.
fn check(guard: &'static str, budget: [u8; 4]) -> usize {
    let checker = Scenario::new(guard, budget, None).checker().spawn_dfs().join();
    checker.assert_properties();
    println!("{:>9} states for {budget:?} of {guard}", checker.unique_state_count());
    checker.unique_state_count()
}

#[test]
fn no_promise_is_broken_in_small_worlds() {
    for (guard, budget) in [
        (ONCE, [2, 2, 0, 0]),
        (ONCE, [2, 1, 0, 1]),
        (MANUAL, [2, 1, 2, 0]),
        (NEVER, [2, 0, 0, 1]),
        (DELETE, [1, 2, 1, 1]),
        (STOP, [1, 2, 1, 1]),
    ] {
        check(guard, budget);
    }
}

#[test]
#[ignore = "takes minutes unless optimized: run `make test-model`"]
fn no_promise_is_broken_in_large_worlds() {
    let worlds = [
        (ONCE, [1, 2, 1, 1]),
        (NEVER, [3, 1, 0, 0]),
        (NEVER, [3, 0, 0, 1]),
        (NEVER, [2, 0, 0, 2]),
        (MANUAL, [2, 0, 2, 1]),
        (DELETE, [1, 2, 0, 2]),
        (ONCE, [2, 2, 1, 0]),
        (ONCE, [2, 2, 0, 1]),
    ];
    println!("{:>9} states in all", worlds.into_iter().map(|(guard, budget)| check(guard, budget)).sum::<usize>());
}

#[test]
fn without_any_one_safeguard_a_promise_is_broken() {
    for (safeguard, guard, budget, promise) in [
        (Safeguard::RecordPrecondition, NEVER, [2, 0, 0, 1], NO_REPEAT),
        (Safeguard::JobPrecondition, DELETE, [1, 2, 0, 1], WITHHELD),
        (Safeguard::Hold, MANUAL, [1, 0, 1, 0], CLAIMED),
        (Safeguard::Verdict, DELETE, [1, 1, 0, 0], WITHHELD),
        (Safeguard::Mark, DELETE, [1, 2, 0, 0], WITHHELD),
        (Safeguard::Finalizer, DELETE, [1, 0, 1, 0], COUNTED_ONCE),
        (Safeguard::PodCheck, ONCE, [2, 0, 1, 0], NO_OVERLAP),
        (Safeguard::HistoryCheck, DELETE, [3, 0, 0, 0], COUNTED_ONCE),
        (Safeguard::GiveBack, NEVER, [2, 2, 0, 0], NO_REPEAT),
        (Safeguard::FreePods, STOP, [1, 1, 0, 0], FINALIZED),
        (Safeguard::Upkeep, DELETE, [1, 1, 0, 0], UP_TO_DATE),
    ] {
        let checker = Scenario::new(guard, budget, Some(safeguard))
            .checker()
            .finish_when(HasDiscoveries::AnyOf([promise].into()))
            .spawn_bfs()
            .join();
        let path = checker.discovery(promise).unwrap_or_else(|| panic!("{safeguard:?} is not needed for: {promise}"));
        println!("without {safeguard:?}, {promise:?} fails after {:?}", path.into_actions());
    }
}
