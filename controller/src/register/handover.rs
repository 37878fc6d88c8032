//! Keeps the old entries of an edited guard for a moment beside the new ones. [`Registration::outgoing`] says why.
//!
//! [`Registration::outgoing`]: fencepost_protocol::registration::Registration::outgoing

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use super::{Configuration, guards::Candidate};

/// Time for every API server to load both configurations, and for the writes that are between the two phases.
const OVERLAP: Duration = Duration::from_secs(2);

/// When each outgoing entry may go, by its name. A controller that has just started knows of none, and waits anew.
#[derive(Default)]
pub(super) struct Handover(HashMap<String, Instant>);

impl Handover {
    /// Gives each guard the outgoing entries that it must still have.
    pub(super) fn extend(&self, guards: &mut [Candidate], configurations: &[Configuration]) {
        for guard in guards {
            let Ok(registration) = &guard.registration else { continue };
            guard.outgoing = registration.outgoing(configurations.iter().flat_map(Configuration::entries));
            guard.outgoing.retain(|entry| self.0.get(&entry.name).is_none_or(|end| *end > Instant::now()));
        }
    }

    /// Both configurations now hold the new entries. Returns how long it is until the first outgoing one may go.
    pub(super) fn written(&mut self, guards: &[Candidate]) -> Option<Duration> {
        let now = Instant::now();
        let names = guards.iter().flat_map(|guard| &guard.outgoing).map(|entry| &entry.name);
        self.0 = names.map(|name| (name.clone(), self.0.get(name).copied().unwrap_or(now + OVERLAP))).collect();
        self.0.values().min().map(|end| end.saturating_duration_since(now))
    }
}
