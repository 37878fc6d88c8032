//! Bounds the memory and the threads that judging takes. Parsed JSON can be a hundred times as large as its text.

use std::time::Duration;

use tokio::{runtime::Handle, sync::Semaphore, task::block_in_place, time::timeout};

use crate::error::ReviewError;

/// A review up to this weight is judged at once. Nearly all are.
const LIGHT: usize = 1 << 20;
/// What heavier ones share. One that is heavier than this takes it all, and so is judged alone.
const SHARED: usize = 64 << 20;
static SCALES: Semaphore = Semaphore::const_new(SHARED);
/// More than two objects can weigh that the API server is able to send to etcd, which takes at most 2 MiB from it.
const MAX_WEIGHT: usize = 640 << 20;
/// The API server waits ten seconds. Giving up sooner lets the answer say why.
const MAX_WAIT: Duration = Duration::from_secs(8);

/// Runs `judge` once there is room for `review` in its parsed form.
pub(crate) async fn admit<T>(
    review: &[u8],
    judge: impl Future<Output = Result<T, ReviewError>>,
) -> Result<T, ReviewError> {
    let weight = weigh(review);
    if weight <= LIGHT {
        return judge.await;
    }
    if weight > MAX_WEIGHT {
        return Err(ReviewError::TooLarge("the review has more values than the API server can store".to_owned()));
    }
    let busy = |_| ReviewError::Unavailable(format!("other large reviews left no room for {} s", MAX_WAIT.as_secs()));
    let share = SCALES.acquire_many(weight.min(SHARED).try_into().unwrap_or(u32::MAX));
    let _share = timeout(MAX_WAIT, share).await.map_err(busy)?;
    // Off the threads that serve the others.
    block_in_place(|| Handle::current().block_on(judge))
}

/// At least the bytes that `text` takes once parsed. It counts inside strings too, since `@json` may parse those.
fn weigh(text: &[u8]) -> usize {
    // In runs short enough to be counted in a byte, which the compiler turns into vector instructions.
    let count = |wanted: u8| -> usize {
        text.chunks(128)
            .map(|run| usize::from(run.iter().fold(0_u8, |sum, byte| sum + u8::from(*byte == wanted))))
            .sum()
    };
    // Only a map with a member allocates, and each of those has all of these.
    let maps = count(b'{').min(count(b'}')).min(count(b':')).min(count(b'"') / 2);
    let lists = count(b'[').min(count(b']'));
    text.len() + maps * 640 + lists * 144 + count(b',') * 64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_of_the_densest_objects_that_can_be_stored_are_not_too_heavy() {
        let nested = format!("{}0{},", r#"{"":"#.repeat(1000), "}".repeat(1000));
        for unit in [&nested, "[[[[[[[[0]]]]]]]],", "{},", "0,", r#"{"":[]},"#] {
            let weight = weigh(unit.repeat((4 << 20) / unit.len()).as_bytes());
            assert!((SHARED..MAX_WEIGHT).contains(&weight), "{unit:.20}: {weight}");
        }
    }
}
