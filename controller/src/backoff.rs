//! Says when an object whose reconcile has failed is tried again.
//!
//! kube reconciles on every watch event, whatever delay was asked for. So each loop asks here first, and makes no call
//! for an object that is not due.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use backon::{BackoffBuilder, ExponentialBuilder};
use fencepost_protocol::job::settle::Setback;

const MINUTE: Duration = Duration::from_mins(1);
/// Jitter can double a pause, so an object is tried again at most 90 s after its cause has gone.
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(500))
    .with_max_delay(Duration::from_secs(45))
    .without_max_times()
    .with_jitter();
/// An object that has failed for this long gets [`CALLS_A_MINUTE`].
const RATIONED_AFTER: Duration = Duration::from_secs(20);
const CALLS_A_MINUTE: u32 = 12;
/// Not even a Job with hundreds of sources waits longer.
const LONGEST_PAUSE: Duration = Duration::from_mins(5);

/// The objects of one kind that are failing, by UID. A change in `S` makes an object due at once.
pub(crate) struct Backoffs<S>(Mutex<HashMap<String, Failures<S>>>);

/// An unbroken series of failures on one object.
#[derive(Clone)]
pub(crate) struct Failures<S> {
    count: usize,
    since: Instant,
    refused_since: Option<Instant>,
    due: Instant,
    /// The object's state at the last attempt. Without one, the next watch event makes it due.
    pub(crate) state: Option<S>,
    /// The message of the last Event.
    pub(crate) reported: Option<String>,
}

impl<S> Default for Backoffs<S> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<S: Clone + PartialEq> Backoffs<S> {
    fn all(&self) -> MutexGuard<'_, HashMap<String, Failures<S>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Says how long the object must still wait, or `None` if it is due.
    pub(crate) fn pause_left(&self, uid: &str, state: &S, now: Instant) -> Option<Duration> {
        let due = self.all().get(uid).filter(|failures| failures.state.as_ref() == Some(state))?.due;
        (due > now).then(|| due - now)
    }

    /// Adds a failure to the object's series. The caller must then pass the series to [`Self::postpone`].
    pub(crate) fn add(&self, uid: &str, cause: String, is_refusal: bool, now: Instant) -> (Failures<S>, Setback) {
        let first = Failures { count: 0, since: now, refused_since: None, due: now, state: None, reported: None };
        let mut failures = self.all().get(uid).cloned().unwrap_or(first);
        failures.count += 1;
        failures.refused_since = is_refusal.then(|| failures.refused_since.unwrap_or(now));
        let refused_for = failures.refused_since.map(|since| now - since);
        let setback = Setback { cause, failing_for: now - failures.since, refused_for };
        (failures, setback)
    }

    pub(crate) fn postpone(&self, uid: String, failures: Failures<S>, pause: Duration, now: Instant) {
        let mut all = self.all();
        // An object that is long overdue has been deleted.
        all.retain(|_, other| now < other.due + LONGEST_PAUSE);
        all.insert(uid, Failures { due: now + pause, ..failures });
    }

    pub(crate) fn reset(&self, uid: &str) {
        self.all().remove(uid);
    }
}

impl<S> Failures<S> {
    /// Gives the pause after an attempt that has made this many calls to the API server.
    pub(crate) fn pause(&self, calls: usize, now: Instant) -> Duration {
        // The pauses have stopped growing long before the sixteenth.
        let pause = PAUSES.build().take(self.count.min(16)).last().unwrap_or(MINUTE);
        if now - self.since < RATIONED_AFTER {
            return pause;
        }
        let calls = u32::try_from(calls).unwrap_or(u32::MAX).max(1);
        let rationed = match CALLS_A_MINUTE / calls {
            0 => MINUTE / CALLS_A_MINUTE * calls,
            attempts_a_minute => MINUTE / attempts_a_minute,
        };
        pause.max(rationed).min(LONGEST_PAUSE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives the times of the attempts in an hour, if each fails after `calls` calls and a watch event comes every second.
    fn attempts(calls: usize) -> Vec<u64> {
        let (backoffs, start) = (Backoffs::default(), Instant::now());
        let mut times = Vec::new();
        for second in 0..3600 {
            let now = start + Duration::from_secs(second);
            if backoffs.pause_left("a", &(), now).is_none() {
                let (mut failures, _) = backoffs.add("a", String::new(), true, now);
                failures.state = Some(());
                let pause = failures.pause(calls, now);
                backoffs.postpone("a".to_owned(), failures, pause, now);
                times.push(second);
            }
        }
        times
    }

    #[test]
    fn a_failing_object_costs_twelve_calls_a_minute_at_most_and_is_still_tried_every_ninety_seconds() {
        for calls in 1..=12 {
            let times = attempts(calls);
            let in_minute = |from: u64| times.iter().filter(|time| (from..from + 60).contains(time)).count();
            assert!((20..3600).all(|from| in_minute(from) * calls <= 12), "{calls} calls at {times:?}");
            assert!((300..3600).all(|from| in_minute(from) <= 2), "{times:?}");
            assert!(times[1] == 1 && times.windows(2).all(|pair| pair[1] - pair[0] <= 90), "{times:?}");
        }
    }

    #[test]
    fn an_attempt_of_many_calls_waits_longer_up_to_five_minutes() {
        for (calls, pause) in [(24, 120), (60, 300), (1000, 300)] {
            let times: Vec<_> = attempts(calls).into_iter().filter(|time| *time >= 20).collect();
            assert!(times.len() > 10 && times.windows(2).all(|pair| pair[1] - pair[0] == pause), "{times:?}");
        }
    }

    #[test]
    fn a_new_state_or_a_success_ends_the_pause_and_any_other_failure_ends_a_refusal() {
        let (backoffs, start) = (Backoffs::default(), Instant::now());
        let fail = |second, is_refusal| {
            let now = start + Duration::from_secs(second);
            let (failures, setback) = backoffs.add("a", String::new(), is_refusal, now);
            backoffs.postpone("a".to_owned(), Failures { state: Some("live"), ..failures }, MINUTE, now);
            (setback.failing_for.as_secs(), setback.refused_for.map(|time| time.as_secs()))
        };
        assert_eq!(
            [fail(0, true), fail(5, true), fail(6, false), fail(9, true)],
            [(0, Some(0)), (5, Some(5)), (6, None), (9, Some(0))]
        );
        let waits = |uid, state| backoffs.pause_left(uid, &state, start).is_some();
        assert_eq!([waits("a", "live"), waits("a", "deleting"), waits("b", "live")], [true, false, false]);
        backoffs.reset("a");
        assert_eq!(fail(10, false), (0, None));
    }
}
