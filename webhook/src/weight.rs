//! Bounds the memory and the threads that judging takes. Parsed JSON can be a hundred times as large as its text.
//!
//! A review's weight is an upper estimate of its size in bytes once parsed.

use tokio::{runtime::Handle, task::block_in_place};

use crate::{deadline, error::ReviewError, limits::Limits};

/// A review up to this weight is judged at once. Nearly all are.
const UNCHARGED_WEIGHT: usize = 1 << 20;
/// No two objects that can be stored weigh this much, because the API server sends etcd at most 2 MiB.
const MAX_WEIGHT: usize = 640 << 20;

/// Runs `judge` once the parse budget has room for `review` in its parsed form.
pub(crate) async fn within_parse_budget<T>(
    limits: &Limits,
    review: &[u8],
    judge: impl Future<Output = Result<T, ReviewError>>,
) -> Result<T, ReviewError> {
    let weight = weigh(review);
    if weight <= UNCHARGED_WEIGHT {
        return judge.await;
    }
    if weight > MAX_WEIGHT {
        return Err(ReviewError::TooLarge("the review has more values than the API server can store".to_owned()));
    }
    let busy = |_| ReviewError::Unavailable(format!("other large reviews left no room within {} s", deadline::SECONDS));
    let share = limits.parse_budget.acquire_many(weight.min(limits.sizes.parse_bytes).try_into().unwrap_or(u32::MAX));
    let _share = deadline::limit(share).await.map_err(busy)?;
    // Judging a heavy review can take seconds, which would stall the other reviews on this worker thread.
    block_in_place(|| Handle::current().block_on(judge))
}

/// Returns an upper bound on the bytes that `text` takes once parsed. It counts inside strings too, since `@json` may
/// parse those.
fn weigh(text: &[u8]) -> usize {
    let count = |wanted| memchr::memchr_iter(wanted, text).count();
    // Only a map with a member allocates, and such a map has two braces, a colon and two quotes.
    let maps = count(b'{').min(count(b'}')).min(count(b':')).min(count(b'"') / 2);
    let lists = count(b'[').min(count(b']'));
    text.len() + maps * 640 + lists * 144 + count(b',') * 64
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use futures::poll;

    use super::*;
    use crate::limits::Sizes;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_heavy_review_waits_for_the_whole_budget_and_a_light_one_does_not() {
        let limits = Limits::new(Sizes { parse_bytes: 2, ..Sizes::default() });
        let taken = limits.parse_budget.acquire().await.unwrap();
        let text = vec![b' '; UNCHARGED_WEIGHT + 1];
        let judge = async { Ok(limits.parse_budget.available_permits()) };
        let mut heavy = std::pin::pin!(within_parse_budget(&limits, &text, judge));
        assert!(poll!(&mut heavy).is_pending());

        assert_eq!(within_parse_budget(&limits, &text[1..], ready(Ok("light"))).await.unwrap(), "light");
        drop(taken);
        assert_eq!(heavy.await.unwrap(), 0);
        assert_eq!(limits.parse_budget.available_permits(), 2);
    }

    #[test]
    fn two_of_the_densest_objects_that_can_be_stored_are_not_too_heavy() {
        let nested = format!("{}0{},", r#"{"":"#.repeat(1000), "}".repeat(1000));
        for unit in [&nested, "[[[[[[[[0]]]]]]]],", "{},", "0,", r#"{"":[]},"#] {
            let weight = weigh(unit.repeat((4 << 20) / unit.len()).as_bytes());
            assert!((Sizes::default().parse_bytes..MAX_WEIGHT).contains(&weight), "{unit:.20}: {weight}");
        }
    }
}
