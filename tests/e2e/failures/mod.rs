//! The six failures that Fencepost exists for. Each is played without a guard, to show the damage, and then with the
//! guard from manifests/examples. One test of each tells its story, and `make demo` shows those.
//!
//! No operator runs here, so that the demo needs only Rust. The tests send the patches of the operators in
//! tests/clients, and `clients::examples` checks that those send each patch that is `pub` here.

mod database_volumes;
pub mod early_hash;
pub mod long_reconcile;
pub mod owed_reboot;
mod replay;
pub mod stale_read;
pub mod story;
pub mod superseded_job;

use crate::harness::Space;

/// The tests that tell a story, in the order of the demo.
pub const STORIES: [fn(); 6] = [
    database_volumes::a_volume_in_use_is_kept_and_one_that_is_scaled_away_is_not,
    stale_read::a_password_is_not_made_twice_from_a_cache_that_lacks_the_first,
    long_reconcile::a_failure_from_a_stale_cache_is_not_stored_as_a_success,
    early_hash::the_hash_waits_for_the_rollout_so_that_it_is_planned,
    superseded_job::a_job_that_ran_on_the_old_config_is_not_taken_for_the_new_run,
    replay::an_action_that_is_claimed_first_is_not_repeated_after_a_crash,
];

/// A fresh namespace, with the guards of `example` or without any.
fn space(example: &str, guarded: bool) -> Space<'static> {
    let space = Space::new(example);
    if guarded {
        space.example(example);
    }
    space
}

/// Plays a failure without guards, and then with those of `example`. Returns both endings.
fn both_ways<T>(example: &str, play: impl Fn(&Space<'_>) -> T) -> [T; 2] {
    [false, true].map(|guarded| play(&space(example, guarded)))
}
