//! When to delay, and for how long. A seed fixes every choice.

use std::{ops::Range, time::Duration};

use sha2::{Digest, Sha256};

/// Time is cut into slots of this many milliseconds. In half of them a watch starts by delivering nothing.
const SLOT: u64 = 4_000;
const STALL: Range<u64> = 500..3_500;
/// Half of all status writes are held for this long.
const WRITE_DELAY: Range<u64> = 100..2_000;
/// A watch that follows an older list delivers nothing for this long, so that the operator acts on that list.
const FIRST_STALL: Range<u64> = 3_000..6_000;
/// The operator is restarted this long after its first write.
const LIFE: Range<u64> = 10_000..25_000;

/// The delays and restarts of one run.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// The seed.
    pub seed: u64,
    /// How long the run lasts, if that is known. A short run gets its restarts sooner.
    pub duration: Option<Duration>,
}

impl Schedule {
    /// How long to hold the `nth` status write.
    pub fn write_delay(self, nth: u64) -> Duration {
        Duration::from_millis(self.draw("hold", nth, 0..2) * self.draw("write", nth, WRITE_DELAY))
    }

    /// How much longer the watch called `watch` delivers nothing, at `now` into the run.
    pub fn stall(self, watch: &str, now: Duration) -> Duration {
        let now = u64::try_from(now.as_millis()).unwrap_or_default() + self.draw(watch, u64::MAX, 0..SLOT);
        let stall = self.draw(watch, now / SLOT * 2, 0..2) * self.draw(watch, now / SLOT * 2 + 1, STALL);
        Duration::from_millis(stall.saturating_sub(now % SLOT))
    }

    /// How long the watch called `watch` delivers nothing after an older list.
    pub fn first_stall(self, watch: &str) -> Duration {
        Duration::from_millis(self.draw(watch, u64::MAX - 1, FIRST_STALL))
    }

    /// How long after its first write the operator gets its `nth` restart.
    pub fn life(self, nth: u64) -> Duration {
        Duration::from_millis(self.draw("life", nth, LIFE)).min(self.duration.map_or(Duration::MAX, |whole| whole / 3))
    }

    /// Picks one of `choices` for the `nth` restart.
    pub(super) fn pick<T>(self, nth: u64, choices: &[T]) -> Option<&T> {
        choices.get(usize::try_from(self.draw("rewind", nth, 0..choices.len().max(1) as u64)).ok()?)
    }

    fn draw(self, purpose: &str, nth: u64, range: Range<u64>) -> u64 {
        let digest = Sha256::digest(format!("{} {purpose} {nth}", self.seed));
        let number = digest.iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte));
        range.start + number % (range.end - range.start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seeded(seed: u64) -> Schedule {
        Schedule { seed, duration: None }
    }

    #[test]
    fn another_seed_holds_other_writes() {
        let held = |seed| (0..100).filter(|nth| !seeded(seed).write_delay(*nth).is_zero()).collect::<Vec<_>>();
        assert!((35..65).contains(&held(1).len()));
        assert_ne!(held(1), held(2));
    }

    #[test]
    fn a_watch_flows_when_its_stall_is_over_and_stalls_apart_from_others() {
        let times = || (0..600).map(|tenth| Duration::from_millis(tenth * 100));
        let stall = |watch, now| seeded(1).stall(watch, now);
        assert!(times().all(|now| stall("pods", now + stall("pods", now)).is_zero()));
        assert!(times().any(|now| stall("pods", now).is_zero() && !stall("jobs", now).is_zero()));
    }
}
