//! What all the reviews in one replica share, so that no load can exhaust its memory or flood the API server.

use std::time::Duration;

use tokio::sync::{Notify, Semaphore};

use super::deadline;
use crate::error::ReviewError;

/// How large each limit is.
#[derive(Clone, Copy)]
pub(crate) struct Sizes {
    /// The bytes that large reviews may hold together while they are received.
    pub(crate) receive_bytes: usize,
    /// How long a large review may take to arrive before it must give way to one that waits.
    pub(crate) slow_sender_after: Duration,
    /// The bytes that heavy reviews may take together once parsed. A heavier one takes them all, and is judged alone.
    pub(crate) parse_bytes: usize,
    /// How many reviews may wait for live reads at once.
    pub(crate) live_reads: usize,
}

impl Default for Sizes {
    fn default() -> Self {
        Self {
            receive_bytes: 64 << 20,
            // The API server sends a review at once.
            slow_sender_after: Duration::from_secs(2),
            parse_bytes: 64 << 20,
            // By default an API server has at most 600 requests in flight.
            live_reads: 600,
        }
    }
}

pub(crate) struct Limits {
    pub(crate) sizes: Sizes,
    /// Has one permit for each of [`Sizes::receive_bytes`].
    pub(crate) receive_budget: Semaphore,
    /// Lets one review exceed `receive_budget`. Without it, half-received reviews could all wait for each other.
    pub(crate) over_budget_slot: Semaphore,
    /// Is notified while a review waits for `receive_budget`, which makes slow senders give theirs up.
    pub(crate) budget_wanted: Notify,
    /// Has one permit for each of [`Sizes::parse_bytes`].
    pub(crate) parse_budget: Semaphore,
    live_read_slots: Semaphore,
}

impl Limits {
    pub(crate) fn new(sizes: Sizes) -> Self {
        Self {
            sizes,
            receive_budget: Semaphore::new(sizes.receive_bytes),
            over_budget_slot: Semaphore::new(1),
            budget_wanted: Notify::new(),
            parse_budget: Semaphore::new(sizes.parse_bytes),
            live_read_slots: Semaphore::new(sizes.live_reads),
        }
    }

    /// Runs a review's live reads, until its deadline. It fails at once if too many reviews are already reading.
    pub(crate) async fn read_live<T>(
        &self,
        reads: impl Future<Output = Result<T, ReviewError>>,
    ) -> Result<T, ReviewError> {
        let Ok(_slot) = self.live_read_slots.try_acquire() else {
            let others = self.sizes.live_reads;
            return Err(ReviewError::Unavailable(format!("{others} other reviews are waiting for the API server")));
        };
        let late = || {
            ReviewError::Unavailable(format!(
                "the API server did not answer a read within {} s of the review's start",
                deadline::SECONDS
            ))
        };
        deadline::limit(Box::pin(reads)).await.unwrap_or_else(|_| Err(late()))
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use futures::poll;

    use super::*;

    #[tokio::test]
    async fn a_read_over_the_limit_is_refused_until_another_ends() {
        let limits = Limits::new(Sizes { live_reads: 1, ..Sizes::default() });
        let mut hanging = Box::pin(limits.read_live::<()>(pending()));
        assert!(poll!(&mut hanging).is_pending());

        let refused = limits.read_live(ready(Ok(()))).await.unwrap_err();
        assert_eq!((refused.code(), &*refused.to_string()), (503, "1 other reviews are waiting for the API server"));
        drop(hanging);
        assert_eq!(limits.read_live(ready(Ok(7))).await.unwrap(), 7);
    }
}
