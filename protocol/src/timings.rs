//! The intervals that a test would otherwise have to sit out. They are fixed before anything is decided.

use std::{sync::OnceLock, time::Duration};

static TIMINGS: OnceLock<Timings> = OnceLock::new();

/// The intervals of this process.
#[derive(Clone, Copy, Debug)]
pub struct Timings {
    /// The least time between two writes of evidence to one guard.
    pub evidence_interval: Duration,
    /// How long API servers get to load new URLs.
    pub url_grace: Duration,
    /// A failure that lasts this long is no blip.
    pub lasting_failure: Duration,
    /// How long a response may take to begin. It is just above the 34 s after which the API server gives up on a write.
    pub response_timeout: Duration,
    /// How long the look-up of a guard's target may take.
    pub lookup_timeout: Duration,
    /// The longest pause after a failure, before jitter. That can double it.
    pub longest_backoff: Duration,
}

impl Timings {
    const REAL: Self = Self {
        evidence_interval: Duration::from_secs(30),
        url_grace: Duration::from_mins(1),
        lasting_failure: Duration::from_secs(10),
        response_timeout: Duration::from_secs(35),
        lookup_timeout: Duration::from_secs(20),
        longest_backoff: Duration::from_secs(45),
    };

    const SHORT: Self = Self {
        evidence_interval: Duration::from_secs(5),
        url_grace: Duration::from_secs(10),
        lasting_failure: Duration::from_secs(3),
        response_timeout: Duration::from_secs(10),
        lookup_timeout: Duration::from_secs(6),
        longest_backoff: Duration::from_secs(4),
    };

    /// The real ones, unless [`Self::shorten`] came first.
    pub fn get() -> &'static Self {
        TIMINGS.get_or_init(|| Self::REAL)
    }

    /// Chooses the short ones, which are for tests alone.
    pub fn shorten() {
        TIMINGS.get_or_init(|| Self::SHORT);
    }
}
