//! A stateright model around the real state machines: [`super::settle`], [`super::repeat`] and [`super::admit`].
//!
//! The model supplies only their surroundings: [`kubernetes`], [`users`] and each [`controller`]. One controller is
//! prompt, and takes each step on what is stored. The others are slow. They read the Job and the record at different
//! times, decide later, write later still, and may crash anywhere between. The [`observer`] finds broken promises.

mod checker;
mod controller;
mod events;
mod intern;
mod kubernetes;
mod observer;
mod scenario;
mod users;
mod world;

use checker::{
    COUNTED_ONCE, IN_ORDER, NO_OVERLAP, NO_REPEAT, NO_WRONG_SKIP, NOT_CONSUMED, NOTHING_HANGS, PERMITTED, REPLACES,
    UP_TO_DATE, WITHHELD,
};
use scenario::{
    Safeguard, Scenario,
    Variant::{
        self, Adoption, BreakGlass, FirstPinFails, FirstSuspended, FirstV1, GuardEdit, GuardEditAndImages,
        HelmReinstall, KeyLoss, Plain, Reinstall, Restore, RestoreWithoutStatus, Warn,
    },
};
use stateright::{Checker, HasDiscoveries, Model};
use world::World;

use super::{Failure, Outcome, Wait};

const ONCE: &str = "{runs: {repeat: UntilSuccess}, superseded: {action: Fail}}";
const NEVER: &str = "{runs: {repeat: Never}}";
const NEVER_LAST: &str = "{runs: {repeat: Never, remember: Last}, superseded: {action: Report}}";
const NEVER_ALL: &str = "{runs: {repeat: Never, remember: All}}";
const APPROVED: &str = "{runs: {approval: Manual}}";
const MANUAL: &str = "{runs: {repeat: Never, approval: Manual}, superseded: {action: Fail}}";
const DELETE: &str = "{superseded: {action: Delete}}";
const STOP: &str = "{superseded: {action: Delete, alsoWhen: [Running, Finished]}}";
const TIMEOUT: &str = "{runs: {repeat: Never, approval: Manual}, hold: {timeout: 30m}}";
const REPLACE: &str = "{runs: {whenBusy: Replace}}";
const REPLACE_ONCE: &str = "{runs: {repeat: Never, whenBusy: Replace}}";
const PINNED: &str = "{runs: {repeat: Never}, config: {delivery: Pinned}}";
const SECRET: &str = "{runs: {repeat: Never}, config: {kinds: [ConfigMap, Secret]}}";

/// The most Jobs, config edits, other acts of users, and reconciles of slow controllers.
type Limits = [u8; 4];

/// Explores a scenario, in which some world must be as `reaches` says.
fn check(guard: &str, variant: Variant, limits: Limits, reaches: fn(&World) -> bool) {
    let checker = Scenario::new(guard, variant, limits, None, reaches).checker().spawn_dfs().join();
    println!("{:>9} states for {limits:?} of {guard}, {variant:?}", checker.unique_state_count());
    checker.assert_properties();
}

fn a_job_completes(world: &World) -> bool {
    world.record.is_some_and(|record| record.status.completed.is_some())
}

fn a_job_is_skipped(world: &World) -> bool {
    world.jobs().any(|job| job.stamp.outcome == Some(Outcome::Skipped))
}

fn a_job_is_replaced(world: &World) -> bool {
    world.jobs().any(|job| job.failed_for(Failure::Replaced))
}

fn a_job_times_out(world: &World) -> bool {
    world.jobs().any(|job| job.failed_for(Failure::HeldTooLong))
}

fn a_job_waits_for_a_rerun(world: &World) -> bool {
    world.jobs().any(|job| job.stamp.waiting_for == Some(Wait::Rerun))
}

fn a_job_waits_for_its_record(world: &World) -> bool {
    world.jobs().any(|job| job.stamp.waiting_for == Some(Wait::Record))
}

fn the_third_job_is_skipped(world: &World) -> bool {
    world.job(2).is_some_and(|job| job.stamp.outcome == Some(Outcome::Skipped))
}

fn both_jobs_succeed(world: &World) -> bool {
    world.jobs().filter(|job| job.stamp.outcome == Some(Outcome::Succeeded)).count() == 2
}

fn a_job_succeeds_without_a_claim(world: &World) -> bool {
    world
        .slots
        .iter()
        .any(|it| it.seen.unclaimed && it.job.is_some_and(|job| job.stamp.outcome == Some(Outcome::Succeeded)))
}

fn the_second_job_passes_the_first(world: &World) -> bool {
    world.slots[1].seen.started && world.job(0).is_some_and(|first| first.never_started())
}

fn a_v2_job_starts_on_a_v1_approval(world: &World) -> bool {
    world.slots[1].seen.started && world.seen.approval.is_some_and(|(_, by_v1)| by_v1)
}

#[test]
fn no_promise_is_broken_by_config_edits_and_slow_controllers() {
    check(ONCE, Plain, [2, 2, 0, 0], a_job_is_skipped);
    check(ONCE, Plain, [2, 1, 0, 1], a_job_is_skipped);
    check(MANUAL, Plain, [2, 1, 2, 0], a_job_completes);
    check(NEVER, Plain, [2, 0, 0, 1], a_job_is_skipped);
    check(DELETE, Plain, [1, 2, 1, 1], a_job_completes);
    check(STOP, Plain, [1, 2, 1, 1], a_job_completes);
}

#[test]
fn jobs_start_in_order_and_one_that_cannot_start_blocks_no_other() {
    check(NEVER, Plain, [3, 0, 0, 0], a_job_is_skipped);
    check(NEVER, FirstSuspended, [2, 0, 1, 0], the_second_job_passes_the_first);
    check(DELETE, FirstSuspended, [1, 2, 1, 0], a_job_completes);
    check(PINNED, FirstPinFails, [2, 0, 1, 0], the_second_job_passes_the_first);
    check(PINNED, FirstPinFails, [2, 0, 0, 1], the_second_job_passes_the_first);
}

#[test]
fn no_promise_is_broken_by_a_timeout_or_a_replacement() {
    check(TIMEOUT, Plain, [2, 0, 2, 0], a_job_times_out);
    check(TIMEOUT, Plain, [1, 0, 2, 1], a_job_times_out);
    check(REPLACE, Plain, [2, 0, 1, 0], a_job_is_replaced);
    check(REPLACE_ONCE, Plain, [2, 1, 0, 0], a_job_is_replaced);
}

#[test]
fn a_new_hash_version_or_key_runs_nothing_again() {
    check(NEVER, FirstV1, [2, 1, 0, 0], a_job_is_skipped);
    check(NEVER, FirstV1, [2, 0, 0, 1], a_job_is_skipped);
    check(MANUAL, FirstV1, [2, 0, 2, 0], a_v2_job_starts_on_a_v1_approval);
    check(SECRET, KeyLoss, [2, 0, 1, 0], a_job_waits_for_a_rerun);
}

#[test]
fn no_promise_is_broken_by_a_rollback_an_adoption_or_a_run_under_warn() {
    check(NEVER, Adoption, [1, 2, 2, 0], a_job_is_skipped);
    check(NEVER_ALL, Adoption, [2, 1, 1, 0], a_job_is_skipped);
    check(MANUAL, Adoption, [2, 0, 2, 0], a_job_is_skipped);
    check(NEVER_LAST, Warn, [2, 1, 2, 0], a_job_is_skipped);
}

#[test]
fn no_promise_is_broken_by_a_guard_edit_or_a_reinstall() {
    check(NEVER, GuardEdit, [2, 1, 2, 0], a_job_waits_for_a_rerun);
    check(NEVER, GuardEditAndImages, [2, 0, 1, 0], both_jobs_succeed);
    check(ONCE, Reinstall, [2, 0, 1, 0], both_jobs_succeed);
    check(ONCE, HelmReinstall, [3, 0, 1, 0], the_third_job_is_skipped);
}

#[test]
fn no_promise_is_broken_by_a_restore_or_by_break_glass() {
    check(NEVER, Restore, [2, 1, 2, 0], a_job_is_skipped);
    check(NEVER, RestoreWithoutStatus, [2, 0, 2, 0], a_job_waits_for_its_record);
    check(MANUAL, BreakGlass, [2, 1, 2, 0], a_job_succeeds_without_a_claim);
    check(NEVER, BreakGlass, [2, 0, 1, 0], a_job_succeeds_without_a_claim);
}

#[test]
#[ignore = "takes minutes unless optimized: run `make test-model`"]
fn no_promise_is_broken_in_large_worlds() {
    check(ONCE, Plain, [1, 2, 1, 1], a_job_completes);
    check(NEVER, Plain, [3, 1, 0, 0], a_job_is_skipped);
    check(NEVER, Plain, [3, 0, 0, 1], a_job_is_skipped);
    check(NEVER, Plain, [2, 0, 0, 2], a_job_is_skipped);
    check(MANUAL, Plain, [2, 0, 2, 1], a_job_completes);
    check(DELETE, Plain, [1, 2, 0, 2], a_job_completes);
    check(ONCE, Plain, [2, 2, 1, 0], a_job_is_skipped);
    check(ONCE, Plain, [2, 2, 0, 1], a_job_is_skipped);
    check(NEVER, FirstSuspended, [2, 1, 1, 0], the_second_job_passes_the_first);
    check(PINNED, FirstPinFails, [2, 1, 1, 0], the_second_job_passes_the_first);
    check(REPLACE, Plain, [2, 0, 0, 1], a_job_is_replaced);
    check(REPLACE_ONCE, Plain, [2, 2, 0, 0], a_job_is_replaced);
    check(NEVER, FirstV1, [2, 1, 1, 0], a_job_is_skipped);
    check(SECRET, KeyLoss, [2, 1, 1, 0], a_job_waits_for_a_rerun);
    check(NEVER, Plain, [3, 2, 0, 0], a_job_waits_for_a_rerun);
    check(NEVER_ALL, Adoption, [2, 2, 1, 0], a_job_is_skipped);
    check(MANUAL, Adoption, [2, 2, 2, 0], a_job_is_skipped);
    check(NEVER, Adoption, [2, 1, 1, 1], a_job_is_skipped);
    check(NEVER_LAST, Warn, [3, 1, 2, 0], the_third_job_is_skipped);
    check(NEVER, GuardEdit, [2, 0, 1, 1], a_job_waits_for_a_rerun);
}

#[test]
fn without_any_one_safeguard_a_promise_is_broken() {
    for (safeguard, guard, variant, limits, promise) in [
        (Safeguard::RecordPrecondition, NEVER, Plain, [2, 0, 0, 1], NO_REPEAT),
        (Safeguard::JobPrecondition, DELETE, Plain, [1, 2, 0, 1], WITHHELD),
        (Safeguard::Hold, MANUAL, Plain, [1, 0, 1, 0], PERMITTED),
        (Safeguard::Hold, MANUAL, FirstV1, [1, 0, 1, 0], PERMITTED),
        (Safeguard::Verdict, DELETE, Plain, [1, 1, 0, 0], WITHHELD),
        (Safeguard::Mark, DELETE, Plain, [1, 2, 0, 0], WITHHELD),
        (Safeguard::FinalizerWhileHeld, NEVER, Plain, [1, 0, 1, 0], NOT_CONSUMED),
        (Safeguard::FinalizerAtEnd, DELETE, Plain, [1, 0, 1, 0], COUNTED_ONCE),
        (Safeguard::PodCheck, ONCE, Plain, [2, 0, 1, 0], NO_OVERLAP),
        (Safeguard::HistoryCheck, DELETE, Plain, [3, 0, 0, 0], COUNTED_ONCE),
        (Safeguard::GiveBack, NEVER, Plain, [2, 2, 0, 0], NO_REPEAT),
        (Safeguard::FreePods, STOP, Plain, [1, 1, 0, 0], NOTHING_HANGS),
        (Safeguard::Upkeep, DELETE, Plain, [1, 1, 0, 0], UP_TO_DATE),
        (Safeguard::Queue, NEVER, Plain, [2, 0, 0, 0], IN_ORDER),
        (Safeguard::Timer, TIMEOUT, Plain, [1, 0, 1, 0], NOTHING_HANGS),
        (Safeguard::ReplacedBy, REPLACE, Plain, [2, 0, 0, 0], REPLACES),
        (Safeguard::V1Hash, MANUAL, FirstV1, [2, 0, 2, 0], NOTHING_HANGS),
        (Safeguard::PinFirst, PINNED, FirstPinFails, [1, 0, 0, 0], NOT_CONSUMED),
        (Safeguard::ReportPinFailure, PINNED, FirstPinFails, [2, 0, 0, 0], NOTHING_HANGS),
        (Safeguard::KeyId, SECRET, KeyLoss, [2, 0, 1, 0], NO_REPEAT),
        (Safeguard::EarlierPlans, NEVER_ALL, Adoption, [1, 2, 2, 0], NO_REPEAT),
        (Safeguard::UnclaimedRun, NEVER_LAST, Warn, [2, 0, 2, 0], NO_REPEAT),
        (Safeguard::WaitForUnclaimed, NEVER_LAST, Warn, [2, 0, 2, 0], NO_OVERLAP),
        (Safeguard::SpentApproval, APPROVED, Plain, [2, 0, 1, 0], PERMITTED),
        (Safeguard::Selection, NEVER, GuardEdit, [2, 0, 1, 0], NO_REPEAT),
        (Safeguard::FieldDigests, NEVER, GuardEditAndImages, [2, 0, 1, 0], NOTHING_HANGS),
        (Safeguard::SourceUids, ONCE, Reinstall, [2, 0, 1, 0], NO_WRONG_SKIP),
        (Safeguard::HelmHistory, ONCE, HelmReinstall, [2, 0, 1, 0], NO_WRONG_SKIP),
        (Safeguard::RestoredStamp, NEVER, Restore, [2, 0, 2, 0], NO_REPEAT),
        (Safeguard::RestoreLabel, NEVER, Restore, [2, 0, 2, 0], NO_REPEAT),
        (Safeguard::RestoreLabel, NEVER, RestoreWithoutStatus, [2, 0, 2, 0], NO_REPEAT),
        (Safeguard::AcceptStart, MANUAL, BreakGlass, [1, 0, 1, 0], NOTHING_HANGS),
    ] {
        let checker = Scenario::new(guard, variant, limits, Some(safeguard), a_job_completes)
            .checker()
            .finish_when(HasDiscoveries::AnyOf([promise].into()))
            .spawn_bfs()
            .join();
        let path = checker.discovery(promise).unwrap_or_else(|| panic!("{safeguard:?} is not needed for: {promise}"));
        println!("without {safeguard:?}, {promise:?} fails after {:?}", path.into_actions());
    }
}
