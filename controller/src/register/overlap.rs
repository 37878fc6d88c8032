//! Keeps the old entries of an edited guard for a moment beside the new ones. [`Registration::outgoing`] says why.
//!
//! [`Registration::outgoing`]: fencepost_protocol::registration::Registration::outgoing

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use super::{Configuration, guards::Candidate};

/// How long old entries stay. Every API server must load both configurations in that time, and the writes that are
/// between the two phases must finish.
const OVERLAP: Duration = Duration::from_secs(2);

/// When each outgoing entry may be removed, by its name. A controller that restarts waits the whole overlap again.
#[derive(Default)]
pub(super) struct EntryOverlap {
    remove_at: HashMap<String, Instant>,
}

impl EntryOverlap {
    /// Gives each guard those of its old entries whose overlap has not ended.
    pub(super) fn keep_outgoing(&self, guards: &mut [Candidate], configurations: &[Configuration]) {
        for guard in guards {
            let Ok(registration) = &guard.registration else { continue };
            guard.outgoing = registration.outgoing(configurations.iter().flat_map(Configuration::entries));
            guard.outgoing.retain(|entry| self.remove_at.get(&entry.name).is_none_or(|end| *end > Instant::now()));
        }
    }

    /// Starts the overlap of each new outgoing entry, and returns the time until the first overlap ends.
    ///
    /// Call it only once both configurations hold the new entries, or a write could pass between the old and the new.
    pub(super) fn start_timers(&mut self, guards: &[Candidate]) -> Option<Duration> {
        let now = Instant::now();
        let names = guards.iter().flat_map(|guard| &guard.outgoing).map(|entry| &entry.name);
        self.remove_at =
            names.map(|name| (name.clone(), self.remove_at.get(name).copied().unwrap_or(now + OVERLAP))).collect();
        self.remove_at.values().min().map(|end| end.saturating_duration_since(now))
    }
}
