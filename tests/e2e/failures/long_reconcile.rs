//! After a long check, an operator patches its status with the difference from the copy that it read. If that copy
//! lacked its last verdict, half of the new one is stored. If the spec has changed, the verdict is on an old one.

use serde_json::{Value, json};

use super::{both_ways, say, tell};
use crate::harness::{merged, yaml};

/// Two checks in a row, of which the second starts from a cache that lacks the verdict of the first.
pub struct Race {
    pub cached: &'static str,
    /// The patch after the first check.
    pub first: &'static str,
    /// The patch after the second check.
    pub stale: &'static str,
    /// The patch after the second check, once the cache has caught up.
    pub retry: &'static str,
    pub rule: &'static str,
}

pub const LOST_SUCCESS: Race = Race {
    cached: "{ok: true}",
    first: "status: {ok: false, reason: bad sink}",
    stale: "status: {reason: null}",
    retry: "status: {ok: true, reason: null}",
    rule: "failure-has-reason",
};

pub const LOST_FAILURE: Race = Race {
    cached: "{ok: false, reason: bad sink}",
    first: "status: {ok: true, reason: null}",
    stale: "status: {reason: bad source}",
    retry: "status: {ok: false, reason: bad source}",
    rule: "no-reason-on-success",
};

/// The patch of the modified operator, whose check of the copy `read` has failed.
pub fn fenced_failure(read: &Value) -> Value {
    let metadata = json!({"generation": read["metadata"]["generation"], "uid": read["metadata"]["uid"]});
    merged(yaml(LOST_SUCCESS.first), &json!({"metadata": metadata}))
}

fn play(title: &str, race: &Race) -> [Value; 2] {
    both_ways("long-reconcile", title, |space| {
        let sink = space.widget("sink", race.cached);
        tell(&format!("the first check sends `{}`", race.first), &sink.patch(race.first));
        let stale = sink.patch(race.stale);
        if !tell(&format!("the second, from a cache that lacks that, sends `{}`", race.stale), &stale) {
            stale.refused("Conflict", race.rule);
            tell(&format!("the operator reads and checks again, and sends `{}`", race.retry), &sink.patch(race.retry));
        }
        say(format!("stored {}", sink.status()));
        sink.status()
    })
}

#[test]
fn a_success_from_a_stale_cache_is_not_stored_as_a_failure() {
    let endings = play("Long reconcile: a check fails, and the next one passes", &LOST_SUCCESS);
    assert_eq!(endings, [json!({"ok": false}), json!({"ok": true})]);
}

#[test]
fn a_failure_from_a_stale_cache_is_not_stored_as_a_success() {
    let endings = play("Long reconcile: a check passes, and the next one fails", &LOST_FAILURE);
    assert_eq!(endings, [json!({"ok": true, "reason": "bad source"}), json!({"ok": false, "reason": "bad source"})]);
}

#[test]
fn a_verdict_on_an_old_spec_is_refused_once_the_operator_sends_what_it_read() {
    let title = "Long reconcile: the spec changes during a check (the operator needs two more lines)";
    let endings = both_ways("long-reconcile", title, |space| {
        let sink = space.widget("sink", "{ok: true}");
        let read = sink.get();
        sink.patch("spec: {url: https://other.example}").ok();
        tell(
            "it sends a failure of the old spec, with the generation that it read",
            &sink.write(&fenced_failure(&read)),
        );
        say(format!("stored {}", sink.status()));
        sink.status()["ok"].take()
    });
    assert_eq!(endings, [false, true]);
}
