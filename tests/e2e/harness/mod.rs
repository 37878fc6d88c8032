//! A real control plane, Fencepost on it, and short ways to say what a test does.

mod api;
mod cluster;
mod direct;
mod job;
mod load;
mod plane;
mod policies;
mod process;
pub mod programs;
mod provoke;
mod proxy;
mod ready_guards;
mod sandbox;
mod shell;
mod space;

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

pub use api::{Api, History, Reply, WRITERS, block_on};
pub use cluster::{Cluster, Fencepost};
pub use direct::{Direct, Protocol};
pub use fencepost_sandbox::with_progress;
pub use job::JobHandle;
pub use plane::Options;
pub use policies::once_kind_is_loaded;
pub use process::Process;
pub use provoke::Provoked;
pub use proxy::{Mishap, Proxy};
pub use ready_guards::{ReadyGuard, ready_guards};
pub use sandbox::Sandbox;
use serde_json::Value;
pub use shell::{Shell, blocks};
pub use space::{Object, Space};

/// How long a wait may take. The default is generous, because a loaded machine is slow. A test that passes never waits so long.
static PATIENCE: LazyLock<Duration> = LazyLock::new(|| {
    Duration::from_secs(std::env::var("FENCEPOST_TEST_TIMEOUT").map_or(240, |seconds| seconds.parse().unwrap()))
});

/// How many times its usual size a seeded random test is. `make test-random` raises it.
pub fn scale() -> usize {
    std::env::var("FENCEPOST_TEST_SCALE").map_or(1, |scale| scale.parse().unwrap())
}

/// Waits until `check` gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    let mut pause = Duration::from_millis(10);
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(started.elapsed() < *PATIENCE, "timed out waiting until {what}");
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(200));
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

#[track_caller]
pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str_with_options(text, serde_saphyr::options! { strict_booleans: true }).unwrap()
}

/// `base` after a merge patch.
pub fn merged(mut base: Value, patch: &Value) -> Value {
    json_patch::merge(&mut base, patch);
    base
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// One of an object's conditions, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    items(&object["status"]["conditions"]).iter().find(|found| found["type"] == kind).unwrap_or(&Value::Null)
}

/// A file of the repository.
pub fn repository(path: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The documents in a YAML file of the repository.
pub fn documents(path: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(repository(path)).unwrap_or_else(|error| panic!("{path}: {error}"));
    serde_saphyr::from_multiple_with_options(&text, serde_saphyr::options! { strict_booleans: true }).unwrap()
}

/// Runs `work` on `count` threads that start together.
pub fn race<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let start = std::sync::Barrier::new(count);
    std::thread::scope(|scope| {
        let start = &start;
        let work = &work;
        let threads: Vec<_> = (0..count)
            .map(|index| {
                scope.spawn(move || {
                    start.wait();
                    work(index)
                })
            })
            .collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
