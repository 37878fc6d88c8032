//! Receives a review's bytes, within a fixed amount of memory that a slow sender cannot keep from a fast one.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use futures::StreamExt;
use tokio::{
    sync::SemaphorePermit,
    time::{Instant, sleep, sleep_until},
};

use super::{deadline, limits::Limits};
use crate::error::ReviewError;

/// This fits two objects of 3 MiB in which the API server has escaped every byte as `\u003c`.
const MAX_REVIEW_BYTES: usize = 40 << 20;
/// This much of each review is always read, so a small one never waits. The rest is charged to the receive budget.
const UNCHARGED_BYTES: usize = 64 << 10;
/// How often a review that waits for the budget says so. A sender may turn slow at any time during the wait.
const NOTIFY_INTERVAL: Duration = Duration::from_millis(100);

/// How long a body is read that is not wanted.
const DISCARD_TIME: Duration = Duration::from_secs(1);

/// A request's body. It holds its share of the receive budget until it is dropped.
pub(crate) struct Received<'a> {
    pub(crate) bytes: Vec<u8>,
    share: Option<SemaphorePermit<'a>>,
    over_budget: Option<SemaphorePermit<'a>>,
}

/// Reads the whole body, and waits for the receive budget if the body is large.
pub(crate) async fn receive(limits: &Limits, body: Body) -> Result<Received<'_>, ReviewError> {
    let late = || format!("the review did not arrive, or found no room, within {} s", deadline::SECONDS);
    deadline::limit(read(limits, body)).await.unwrap_or_else(|_| Err(ReviewError::Unavailable(late())))
}

/// Reads a body and keeps none of it. A client that is cut off while it sends never reads the answer.
pub(crate) async fn discard(body: Body) {
    let mut chunks = body.into_data_stream();
    tokio::time::timeout(DISCARD_TIME, async { while let Some(Ok(_)) = chunks.next().await {} }).await.ok();
}

async fn read(limits: &Limits, body: Body) -> Result<Received<'_>, ReviewError> {
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let mut received =
        Received { bytes: Vec::with_capacity(announced.min(UNCHARGED_BYTES)), share: None, over_budget: None };
    let mut chunks = body.into_data_stream();
    let mut slow_at = Instant::now() + limits.sizes.slow_sender_after;
    loop {
        let must_give_way = async {
            sleep_until(slow_at).await;
            limits.budget_wanted.notified().await;
        };
        let chunk = tokio::select! {
            biased;
            () = must_give_way, if received.bytes.len() > UNCHARGED_BYTES => {
                return Err(ReviewError::Unavailable("the review arrived too slowly, while others waited".to_owned()));
            }
            chunk = chunks.next() => chunk,
        };
        let Some(chunk) = chunk else { return Ok(received) };
        let chunk = chunk.map_err(|_| ReviewError::Malformed("the review was cut short".to_owned()))?;
        let size = received.bytes.len() + chunk.len();
        if size.max(announced) > MAX_REVIEW_BYTES {
            // A client that is cut off while it sends never reads the answer, so the rest is read and discarded.
            drop(received);
            while let Some(Ok(_)) = chunks.next().await {}
            return Err(ReviewError::TooLarge(format!("the review is larger than {} MiB", MAX_REVIEW_BYTES >> 20)));
        }
        if size > UNCHARGED_BYTES && received.over_budget.is_none() {
            let queued = Instant::now();
            received.charge(limits, chunk.len().try_into().unwrap_or(u32::MAX)).await;
            // The wait for the budget is not the sender's fault.
            slow_at += queued.elapsed();
        }
        received.bytes.extend_from_slice(&chunk);
    }
}

impl<'a> Received<'a> {
    /// Waits until `bytes` more fit in the receive budget, or the one slot over the budget is free.
    async fn charge(&mut self, limits: &'a Limits, bytes: u32) {
        let ask_for_budget = async {
            loop {
                sleep(NOTIFY_INTERVAL).await;
                limits.budget_wanted.notify_waiters();
            }
        };
        tokio::select! {
            biased;
            Ok(mut share) = limits.receive_budget.acquire_many(bytes) => {
                if let Some(earlier) = self.share.take() {
                    share.merge(earlier);
                }
                self.share = Some(share);
            }
            Ok(over_budget) = limits.over_budget_slot.acquire() => self.over_budget = Some(over_budget),
            () = ask_for_budget => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{convert::Infallible, pin::pin};

    use futures::{poll, stream};

    use super::*;
    use crate::http::limits::Sizes;

    const LARGE: usize = UNCHARGED_BYTES + 1;

    fn body(size: usize) -> Body {
        Body::from(vec![b' '; size])
    }

    #[tokio::test]
    async fn past_the_budget_one_large_review_is_received_and_the_next_waits() {
        let limits = Limits::new(Sizes { receive_bytes: LARGE, ..Sizes::default() });
        let within = receive(&limits, body(LARGE)).await.unwrap();
        let over = receive(&limits, body(LARGE)).await.unwrap();
        assert!(within.over_budget.is_none() && over.over_budget.is_some());

        let mut waiting = pin!(receive(&limits, body(LARGE)));
        assert!(poll!(&mut waiting).is_pending());
        assert_eq!(receive(&limits, body(UNCHARGED_BYTES)).await.unwrap().bytes.len(), UNCHARGED_BYTES);
        drop(within);
        assert_eq!(waiting.await.unwrap().bytes.len(), LARGE);
        assert_eq!(limits.receive_budget.available_permits(), LARGE);
    }

    #[tokio::test]
    async fn a_stalled_sender_gives_way_to_a_review_that_waits() {
        let limits = Limits::new(Sizes { receive_bytes: 0, slow_sender_after: Duration::ZERO, ..Sizes::default() });
        let chunks = stream::iter([Ok::<_, Infallible>(vec![b' '; LARGE])]).chain(stream::pending());
        let mut stalled = pin!(receive(&limits, Body::from_stream(chunks)));
        assert!(poll!(&mut stalled).is_pending());

        let (stalled, waiting) = tokio::join!(stalled, receive(&limits, body(LARGE)));
        assert_eq!(stalled.err().unwrap().to_string(), "the review arrived too slowly, while others waited");
        assert_eq!(waiting.unwrap().bytes.len(), LARGE);
    }
}
