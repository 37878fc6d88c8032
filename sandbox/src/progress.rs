//! Shows that a slow step is still going on, in the same form as scripts/demo does.

use std::{
    io::{IsTerminal, stderr},
    sync::mpsc::{RecvTimeoutError, channel},
    time::{Duration, Instant},
};

/// Runs `work`, and shows `step` with the time so far. A terminal gets one line that changes, and a log gets a new line
/// every 15 seconds.
pub fn with_progress<T>(step: &str, work: impl FnOnce() -> T) -> T {
    let started = Instant::now();
    let (interval, end) = if stderr().is_terminal() { (1, '\r') } else { (15, '\n') };
    let show = |end| eprint!("{step:<66} {:>4} s{end}", started.elapsed().as_secs());
    show(end);
    let result = std::thread::scope(|scope| {
        // Dropping the sender ends the thread, also if `work` panics.
        let (_working, ended) = channel::<()>();
        scope.spawn(move || {
            while ended.recv_timeout(Duration::from_secs(interval)) == Err(RecvTimeoutError::Timeout) {
                show(end);
            }
        });
        work()
    });
    show('\n');
    result
}
