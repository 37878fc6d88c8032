//! The six failures that Fencepost exists for. Each is played without a guard, to show the damage, and then with the
//! guard from manifests/examples. `make demo` runs these and shows what they print.
//!
//! No operator runs here, so that the demo needs only Rust. The tests send the patches of the operators in
//! tests/clients, and `clients::examples` checks that those send each patch that is `pub` here.

mod database_volumes;
pub mod early_hash;
pub mod long_reconcile;
pub mod owed_reboot;
mod replay;
pub mod stale_read;
pub mod superseded_job;

use std::fmt::Display;

use crate::harness::{Reply, Space};

/// Plays a story in a fresh namespace without guards, then in another with those of `example`. Returns both endings.
fn both_ways<T>(example: &str, title: &str, story: impl Fn(&Space<'_>) -> T) -> [T; 2] {
    println!("\n\n== {title}");
    [false, true].map(|guarded| {
        let space = Space::new(example);
        if guarded {
            println!("   With manifests/examples/{example}.yaml:");
            space.example(example);
        } else {
            println!("   Without a guard:");
        }
        story(&space)
    })
}

fn say(line: impl Display) {
    println!("     {line}");
}

/// Says what a write was answered, and returns whether it succeeded.
fn tell(what: &str, reply: &Reply) -> bool {
    let note = reply.warnings.first().map_or(reply.message(), String::as_str);
    let note = note
        .split_once(", rule ")
        .map(|(_, rest)| format!("\n         rule {}", rest.trim_end_matches('"')))
        .unwrap_or_default();
    say(format!("{what}: {}{note}", reply.code));
    reply.is_ok()
}
