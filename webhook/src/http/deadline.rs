//! The one deadline that all the waits of a review share: for its bytes, for memory, and for live reads.
//!
//! The deadline is a task-local value, so a handler cannot forget to pass it on.

use std::time::Duration;

use tokio::time::{Instant, Timeout, timeout_at};

/// The API server waits ten seconds for an answer. Giving up sooner lets the answer say why.
pub(crate) const SECONDS: u64 = 8;

tokio::task_local! {
    static DEADLINE: Instant;
}

/// Runs `review` with a deadline that counts from now.
pub(crate) fn start<F: Future>(review: F) -> impl Future<Output = F::Output> {
    DEADLINE.scope(from_now(), review)
}

/// Ends `wait` at the deadline of the current review. Outside a review, `wait` gets as long as a whole review.
pub(crate) fn limit<F: Future>(wait: F) -> Timeout<F> {
    timeout_at(DEADLINE.try_with(|deadline| *deadline).unwrap_or_else(|_| from_now()), wait)
}

fn from_now() -> Instant {
    Instant::now() + Duration::from_secs(SECONDS)
}
