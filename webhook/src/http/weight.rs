//! Bounds the memory and the threads that judging takes. Parsed JSON can be a hundred times as large as its text.
//!
//! A review's weight is an upper estimate of the bytes that its objects take once parsed.

use tokio::{runtime::Handle, task::block_in_place};

use super::{deadline, limits::Limits};
use crate::error::ReviewError;

/// A review up to this weight is judged at once. Nearly all are.
const UNCHARGED_WEIGHT: usize = 1 << 20;
/// A repair takes about three times the weight, and this keeps it within the chart's memory limit. It is that of about
/// 70,000 JSON objects in each version.
const MAX_WEIGHT: usize = 96 << 20;

/// Runs `judge` once the parse budget has room for `weight`.
pub(crate) async fn within_parse_budget<T>(
    limits: &Limits,
    weight: usize,
    judge: impl Future<Output = Result<T, ReviewError>>,
) -> Result<T, ReviewError> {
    if weight <= UNCHARGED_WEIGHT {
        return judge.await;
    }
    if weight > MAX_WEIGHT {
        let [weight, most] = [weight, MAX_WEIGHT].map(|bytes| bytes >> 20);
        let why = format!(
            "what the guard reads of this object would take {weight} MiB once parsed, and the limit is {most} MiB"
        );
        return Err(ReviewError::TooLarge(why));
    }
    let busy = |_| ReviewError::Unavailable(format!("other large reviews left no room within {} s", deadline::SECONDS));
    let share = limits.parse_budget.acquire_many(weight.min(limits.sizes.parse_bytes).try_into().unwrap_or(u32::MAX));
    let _share = deadline::limit(share).await.map_err(busy)?;
    // Judging a heavy review can take seconds, which would stall the other reviews on this worker thread.
    block_in_place(|| Handle::current().block_on(judge))
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use futures::poll;

    use super::*;
    use crate::http::limits::Sizes;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_heavy_review_waits_for_the_whole_budget_and_a_light_one_does_not() {
        let limits = Limits::new(Sizes { parse_bytes: 2, ..Sizes::default() });
        let taken = limits.parse_budget.acquire().await.unwrap();
        let judge = async { Ok(limits.parse_budget.available_permits()) };
        let mut heavy = std::pin::pin!(within_parse_budget(&limits, UNCHARGED_WEIGHT + 1, judge));
        assert!(poll!(&mut heavy).is_pending());

        assert_eq!(within_parse_budget(&limits, UNCHARGED_WEIGHT, ready(Ok("light"))).await.unwrap(), "light");
        drop(taken);
        assert_eq!(heavy.await.unwrap(), 0);
        assert_eq!(limits.parse_budget.available_permits(), 2);
    }
}
