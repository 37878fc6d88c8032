//! Counts Fencepost's calls to the API server, from the audit log.

use std::{collections::BTreeMap, thread::sleep, time::Duration};

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use crate::harness::{Cluster, eventually};

/// A poll of a new Job comes sooner than this.
const QUIET: Duration = Duration::from_millis(1500);

/// Lists Fencepost's calls, but for its watches. A benchmark's own are impersonated, or else in a namespace in `ignored`.
pub fn so_far(cluster: &Cluster, ignored: &[&str]) -> Vec<String> {
    let is_fenceposts = |event: &Value| {
        event["user"]["username"] == "admin"
            && event["impersonatedUser"].is_null()
            && !ignored.iter().any(|namespace| event["objectRef"]["namespace"] == *namespace)
            && event["verb"] != "watch"
    };
    let describe = |event: Value| {
        let words = [&event["verb"], &event["objectRef"]["resource"], &event["objectRef"]["subresource"]];
        let words: Vec<_> = words.into_iter().filter_map(Value::as_str).collect();
        format!("{}: {}", words.join(" "), event["responseStatus"]["code"])
    };
    cluster.plane().audit().into_iter().filter(is_fenceposts).map(describe).collect()
}

/// Lists the calls that `work` causes. It waits until Fencepost is quiet, both before and after.
pub fn caused_by(cluster: &Cluster, work: impl FnOnce()) -> Vec<String> {
    // The start of a replica has the secrets in the URLs replaced once, some seconds later.
    cluster.await_new_urls(Timestamp::UNIX_EPOCH);
    let before = once_quiet(cluster).len();
    work();
    once_quiet(cluster).split_off(before)
}

fn once_quiet(cluster: &Cluster) -> Vec<String> {
    let mut count = so_far(cluster, &[]).len();
    eventually("Fencepost makes no more calls", || {
        sleep(QUIET);
        let calls = so_far(cluster, &[]);
        (std::mem::replace(&mut count, calls.len()) == calls.len()).then_some(calls)
    })
}

/// Prints how many calls there were, in all and of each kind, divided by `times`.
pub fn print(title: &str, calls: &[String], times: u16) {
    let mut counts = BTreeMap::new();
    for call in calls {
        *counts.entry(call).or_insert(0.0) += 1.0 / f64::from(times);
    }
    println!("{title}: {:.2}", counts.values().sum::<f64>());
    for (call, count) in counts {
        println!("  {count:7.2} {call}");
    }
}
