//! Receives a review's bytes, within a fixed amount of memory that a slow sender cannot keep from a fast one.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use futures::StreamExt;
use tokio::{
    sync::{Notify, Semaphore, SemaphorePermit},
    time::{Instant, sleep, sleep_until, timeout},
};

use crate::error::ReviewError;

/// Two objects of 3 MiB, in which the API server has escaped every byte as `\u003c`.
const MAX_REVIEW: usize = 40 << 20;
/// This much of each review is always read. The rest is charged to [`ROOM`] as it arrives.
const FREE: usize = 64 << 10;
static ROOM: Semaphore = Semaphore::const_new(64 << 20);
/// Lets one review go past [`ROOM`], so that half-read ones never all wait for each other.
static OVERDRAFT: Semaphore = Semaphore::const_new(1);
/// Rung while a review waits for room.
static CROWDED: Notify = Notify::const_new();
/// The API server sends a review at once. A sender that takes longer than this gives way when others wait.
const PROMPT: Duration = Duration::from_secs(2);
/// The API server waits no longer for the answer.
const PATIENCE: Duration = Duration::from_secs(10);

/// A request's body, and its share of the memory.
pub(crate) struct Received {
    pub(crate) bytes: Vec<u8>,
    share: Option<SemaphorePermit<'static>>,
    overdraft: Option<SemaphorePermit<'static>>,
}

pub(crate) async fn receive(body: Body) -> Result<Received, ReviewError> {
    let late = || format!("the review did not arrive, or found no room, within {} s", PATIENCE.as_secs());
    timeout(PATIENCE, read(body)).await.unwrap_or_else(|_| Err(ReviewError::Unavailable(late())))
}

async fn read(body: Body) -> Result<Received, ReviewError> {
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let mut received = Received { bytes: Vec::with_capacity(announced.min(FREE)), share: None, overdraft: None };
    let (mut chunks, mut due) = (body.into_data_stream(), Instant::now() + PROMPT);
    loop {
        let in_the_way = async {
            sleep_until(due).await;
            CROWDED.notified().await;
        };
        let chunk = tokio::select! {
            biased;
            () = in_the_way, if received.bytes.len() > FREE => {
                return Err(ReviewError::Unavailable("the review arrived too slowly, while others waited".to_owned()));
            }
            chunk = chunks.next() => chunk,
        };
        let Some(chunk) = chunk else { return Ok(received) };
        let chunk = chunk.map_err(|_| ReviewError::Malformed("the review was cut short".to_owned()))?;
        let size = received.bytes.len() + chunk.len();
        if size.max(announced) > MAX_REVIEW {
            // A client that is cut off while it sends never reads the answer.
            drop(received);
            while let Some(Ok(_)) = chunks.next().await {}
            return Err(ReviewError::TooLarge(format!("the review is larger than {} MiB", MAX_REVIEW >> 20)));
        }
        if size > FREE && received.overdraft.is_none() {
            let queued = Instant::now();
            received.make_room(chunk.len().try_into().unwrap_or(u32::MAX)).await;
            due += queued.elapsed();
        }
        received.bytes.extend_from_slice(&chunk);
    }
}

impl Received {
    async fn make_room(&mut self, bytes: u32) {
        let complain = async {
            loop {
                sleep(PROMPT / 20).await;
                CROWDED.notify_waiters();
            }
        };
        tokio::select! {
            biased;
            Ok(mut share) = ROOM.acquire_many(bytes) => {
                self.share.take().into_iter().for_each(|earlier| share.merge(earlier));
                self.share = Some(share);
            }
            Ok(overdraft) = OVERDRAFT.acquire() => self.overdraft = Some(overdraft),
            () = complain => {}
        }
    }
}
