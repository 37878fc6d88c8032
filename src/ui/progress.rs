//! Tells standard error that a long run is still going.

use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);

/// Prints a line now and then: soon at first, and then once a minute.
pub(crate) struct Progress {
    started: Instant,
    /// How far into the run the next line is due.
    due: Duration,
}

impl Progress {
    pub(crate) fn start() -> Self {
        Self { started: Instant::now(), due: FIRST_PAUSE }
    }

    /// Waits until a line is due.
    pub(crate) async fn due(&self) {
        tokio::time::sleep_until((self.started + self.due).into()).await;
    }

    /// Prints `state` if a line is due.
    pub(crate) fn report(&mut self, state: impl FnOnce() -> String) {
        let elapsed = self.started.elapsed();
        if elapsed >= self.due {
            eprintln!("After {} s: {}.", elapsed.as_secs(), state());
            self.due = elapsed + elapsed.min(LONGEST_PAUSE);
        }
    }
}
