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
const PAUSES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).without_max_times().with_jitter();
/// An object that is overdue by this much has been deleted.
const FORGOTTEN_AFTER: Duration = Duration::from_mins(5);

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
        all.retain(|_, other| now < other.due + FORGOTTEN_AFTER);
        all.insert(uid, Failures { due: now + pause, ..failures });
    }

    pub(crate) fn reset(&self, uid: &str) {
        self.all().remove(uid);
    }
}

impl<S> Failures<S> {
    pub(crate) fn pause(&self) -> Duration {
        // The pauses have stopped growing long before the sixteenth.
        PAUSES
            .with_max_delay(fencepost_protocol::Timings::get().longest_backoff)
            .build()
            .take(self.count.min(16))
            .last()
            .unwrap_or(MINUTE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives the times of the attempts in an hour, if each fails and a watch event comes every second.
    fn attempts() -> Vec<u64> {
        let backoffs = Backoffs::default();
        let start = Instant::now();
        let mut times = Vec::new();
        for second in 0..3600 {
            let now = start + Duration::from_secs(second);
            if backoffs.pause_left("a", &(), now).is_none() {
                let (mut failures, _) = backoffs.add("a", String::new(), true, now);
                failures.state = Some(());
                let pause = failures.pause();
                backoffs.postpone("a".to_owned(), failures, pause, now);
                times.push(second);
            }
        }
        times
    }

    #[test]
    fn a_failing_object_is_tried_twice_a_minute_at_most_and_every_ninety_seconds_at_least() {
        let times = attempts();
        let in_minute = |from: u64| times.iter().filter(|time| (from..from + 60).contains(time)).count();
        assert!((300..3600).all(|from| in_minute(from) <= 2), "{times:?}");
        assert!(times[1] == 1 && times.windows(2).all(|pair| pair[1] - pair[0] <= 90), "{times:?}");
    }

    #[test]
    fn a_new_state_or_a_success_ends_the_pause_and_any_other_failure_ends_a_refusal() {
        let backoffs = Backoffs::default();
        let start = Instant::now();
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
