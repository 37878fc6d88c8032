//! A reconcile reads a Secret from a cache that lacks its own last write, and then writes from that. This is a pattern,
//! not the race of any particular operator.

use serde_json::{Value, json};

use super::{both_ways, say, tell};
use crate::harness::{Object, Space, yaml};

/// The Secret `db`, which has no password yet.
pub fn secret(space: &Space<'_>) -> Object {
    space.create("secrets", "db", &yaml("metadata: {labels: {example.com/generated: 'true'}}"))
}

/// The patch of the modified operator, for a second spec and the copy `cached` of the Secret.
pub fn stale_report(cached: &Value) -> Value {
    let read_from = format!("secrets/db@{}", cached["metadata"]["resourceVersion"].as_str().unwrap());
    json!({
        "metadata": {"annotations": {"fencepost.dev/read-from": read_from}},
        "status": {"observedGeneration": 2, "passwordSet": false},
    })
}

#[test]
fn a_password_is_not_made_twice_from_a_cache_that_lacks_the_first() {
    let title = "Stale read: the operator's cache lacks the password that it has just made";
    let endings = both_ways("stale-read", title, |space| {
        let secret = secret(space);
        let first = secret.patch("data: {password: Zmlyc3Q=}").ok()["data"].take();
        tell("it makes a second password", &secret.patch("data: {password: c2Vjb25k}"));
        let kept = secret.get()["data"] == first;
        say(if kept { "the Secret keeps the first password" } else { "the first password is lost" });
        kept
    });
    assert_eq!(endings, [false, true]);
}

#[test]
fn a_status_from_that_cache_is_refused_once_the_operator_names_what_it_read() {
    let title = "Stale read: it reports from that cache (the operator needs one more line)";
    let endings = both_ways("stale-read", title, |space| {
        let secret = secret(space);
        let cached = secret.get();
        secret.patch("data: {password: Zmlyc3Q=}").ok();
        let database = space.widget("db", "{observedGeneration: 1, passwordSet: true}");
        database.patch("spec: {size: 2}").ok();
        tell(
            "it reports that there is no password, and names the Secret that it read",
            &database.write(&stale_report(&cached)),
        );
        say(format!("stored {}", database.status()));
        database.status()["passwordSet"].take()
    });
    assert_eq!(endings, [false, true]);
}
