//! How long to wait for the operator. It is learned from the clean runs, since most of a trial's time is waiting.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Nothing is known of the operator in its first run, so that waits this long.
pub(super) const FIRST_WINDOW: Duration = Duration::from_millis(2500);
/// An operator may sleep between a delete and what follows, so a step that is new waits this long after one.
pub(super) const DELETE_WINDOW: Duration = Duration::from_secs(6);
/// Objects that stand as they did in a clean run need only be quiet for this long, if the fault is still to come.
pub(super) const GLANCE: Duration = Duration::from_millis(80);
/// How long a difference must stay to be confirmed, and how long if the operator may be backing off after an error.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
pub(super) const RETRY_PATIENCE: Duration = Duration::from_secs(65);

/// Each workload has its own, since an operator may sleep in one alone.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Pace {
    /// The longest that the operator has paused in the middle of its work.
    pause_millis: u32,
    /// The longest that it has taken from its first watch to its first write.
    start_millis: u32,
}

impl Pace {
    pub(super) fn learn(&mut self, pause: Duration, start: Duration) {
        let millis = |time: Duration| u32::try_from(time.as_millis()).unwrap_or(u32::MAX);
        self.pause_millis = self.pause_millis.max(millis(pause));
        self.start_millis = self.start_millis.max(millis(start));
    }

    /// Once nothing has changed for this long, the operator has settled.
    pub(super) fn window(self) -> Duration {
        let pause = Duration::from_millis(self.pause_millis.into());
        (pause * 5 / 4 + Duration::from_millis(250)).min(Duration::from_secs(8))
    }

    /// The same where nothing says how a step should end, or where it has not ended so.
    pub(super) fn long_window(self) -> Duration {
        self.window() + Duration::from_millis(800)
    }

    /// How long after its first watch the operator is sure to be at work.
    pub(super) fn start(self) -> Duration {
        Duration::from_millis(self.start_millis.into()).min(Duration::from_secs(30))
    }
}
