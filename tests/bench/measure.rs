//! Clocks, percentiles, load, and what Linux says of a process.

use std::{
    fmt, fs,
    time::{Duration, Instant},
};

use hyper::body::Bytes;
use serde_json::Value;

use crate::harness::{Direct, Process, Protocol, block_on, race};

/// Prints a benchmark's title, and how busy the machine was before it.
pub fn heading(title: &str) {
    let load = fs::read_to_string("/proc/loadavg").unwrap();
    println!("\n## {title} (load average {})", load.split(' ').next().unwrap());
}

pub fn timed<T>(work: impl FnOnce() -> T) -> (Duration, T) {
    let started = Instant::now();
    let result = work();
    (started.elapsed(), result)
}

#[derive(Clone, Default)]
pub struct Samples(pub Vec<Duration>);

impl Samples {
    /// By nearest rank, in milliseconds.
    pub fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_unstable();
        sorted[(sorted.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1e3
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "p50 {:7.3} ms  p99 {:7.3} ms", self.median(), self.percentile(99))
    }
}

/// Runs each arm once a round, in a new order each time, so that noise falls on all alike. A tenth as many rounds
/// come first, and do not count.
pub fn interleave<const ARMS: usize>(rounds: usize, mut run: impl FnMut(usize) -> Duration) -> [Samples; ARMS] {
    let mut samples: [_; ARMS] = std::array::from_fn(|_| Samples::default());
    let mut order = (0..ARMS).collect::<Vec<_>>();
    let mut random = fastrand::Rng::with_seed(0);
    let warm_up = rounds.div_ceil(10);
    for round in 0..warm_up + rounds {
        random.shuffle(&mut order);
        for &arm in &order {
            samples[arm].0.extend(Some(run(arm)).filter(|_| round >= warm_up));
        }
    }
    samples
}

/// Runs `work` for each number below `count`, on a few threads.
pub fn in_parallel(count: usize, work: impl Fn(usize) + Sync) {
    const THREADS: usize = 8;
    race(THREADS, |thread| (thread..count).step_by(THREADS).for_each(&work));
}

/// Sends a review `times` times to each of `entries`, all at once and each on a connection of its own. Every answer
/// must allow it.
pub fn flood(entries: &[&Value], review: &Bytes, times: u32) -> Duration {
    flood_expecting(entries, review, times, r#""allowed":true"#)
}

/// The same, where every answer must hold `expected`.
pub fn flood_expecting(entries: &[&Value], review: &Bytes, times: u32, expected: &'static str) -> Duration {
    let connections: Vec<_> = entries.iter().map(|entry| Direct::connect(entry, Protocol::Http1)).collect();
    let clients = connections.into_iter().map(|mut connection| {
        let review = review.clone();
        async move {
            for _ in 0..times {
                let (_, answer) = connection.exchange(review.clone()).await.unwrap();
                assert!(memchr::memmem::find(&answer, expected.as_bytes()).is_some(), "{answer:?}");
            }
        }
    });
    timed(|| block_on(async { clients.collect::<tokio::task::JoinSet<()>>().join_all().await })).0
}

/// The most resident memory that a process has had, and how much it now has of its own program and libraries.
pub fn peak_memory(process: &Process) -> String {
    let [peak, files] = ["VmHWM", "RssFile"].map(|field| f64::from(process.memory(field)) * 1024.0 / 1e6);
    format!("peak {peak:.1} MB ({files:.1} MB mapped from files)")
}

/// The processor time that a process has used, in user and in kernel mode.
pub fn processor_time(process_id: u32) -> Duration {
    const TICK: Duration = Duration::from_millis(10);
    let stat = fs::read_to_string(format!("/proc/{process_id}/stat")).unwrap();
    let after_name = stat.rsplit(')').next().unwrap().split_whitespace();
    after_name.skip(11).take(2).map(|ticks| TICK * ticks.parse::<u32>().unwrap()).sum()
}
