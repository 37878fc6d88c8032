//! A steady stream of writes that reach the webhook, for tests that disturb it meanwhile.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::{Cluster, Space, until};

impl Space<'_> {
    /// Runs `disturb`, and asserts that meanwhile each healthy write landed and each stale one was refused.
    pub fn under_load(&self, disturb: impl FnOnce() + Send) {
        // No pre-filter can see into `@json`.
        self.status_guard("rules: [{name: rises, monotonic: {path: /status/state/@json/count}}]");
        let it = self.widget("load", "{}");
        let rounds = AtomicUsize::new(0);
        let write = |count: usize| it.write(&json!({"status": {"state": json!({"count": count}).to_string()}}));
        let some_rounds = || {
            let from = rounds.load(Ordering::Relaxed);
            until("writes flow", || rounds.load(Ordering::Relaxed) > from + 10);
        };
        std::thread::scope(|scope| {
            let disturbance = scope.spawn(|| {
                some_rounds();
                disturb();
                some_rounds();
            });
            while !disturbance.is_finished() {
                let round = rounds.fetch_add(1, Ordering::Relaxed);
                write(round + 1).ok();
                write(round).refused("Conflict", r#"rule "rises""#);
            }
        });
        println!("{} healthy and as many stale writes, each answered rightly", rounds.into_inner());
    }
}

impl Cluster {
    /// Runs `replace`, and waits until both configurations trust nothing but a new CA.
    pub fn replace_ca(&self, replace: impl FnOnce()) {
        let bundle = |phase| {
            let encoded = self.entries(phase)[0]["clientConfig"]["caBundle"].as_str().unwrap().to_owned();
            String::from_utf8(data_encoding::BASE64.decode(encoded.as_bytes()).unwrap()).unwrap()
        };
        let old = bundle("mutating");
        replace();
        until("only a new CA is trusted", || {
            ["mutating", "validating"]
                .map(bundle)
                .iter()
                .all(|new| new.matches("BEGIN").count() == 1 && !old.contains(new))
        });
        self.await_configurations();
    }
}
