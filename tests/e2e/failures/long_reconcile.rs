//! After a long check, an operator patches its status with the difference from the copy that it read. If that copy
//! lacked its last verdict, half of the new one is stored. If the spec has changed, the verdict is on an old one.

use serde_json::{Value, json};

use super::{
    both_ways,
    story::{Story, fields, sends},
};
use crate::harness::{Space, merged, yaml};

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
    cached: "{configCheckResult: true}",
    first: "status: {configCheckResult: false, reason: bad sink}",
    stale: "status: {reason: null}",
    retry: "status: {configCheckResult: true, reason: null}",
    rule: "failure-has-reason",
};

pub const LOST_FAILURE: Race = Race {
    cached: "{configCheckResult: false, reason: bad sink}",
    first: "status: {configCheckResult: true, reason: null}",
    stale: "status: {reason: bad source}",
    retry: "status: {configCheckResult: false, reason: bad source}",
    rule: "no-reason-on-success",
};

/// The patch of the modified operator, whose check of the copy `read` has failed.
fn fenced_failure(read: &Value) -> Value {
    let metadata = json!({"generation": read["metadata"]["generation"], "uid": read["metadata"]["uid"]});
    merged(yaml(LOST_SUCCESS.first), &json!({"metadata": metadata}))
}

/// Plays a race whose second check has this `verdict`, and returns the stored status.
fn play(space: &Space<'_>, race: &Race, verdict: &str) -> Value {
    let sink = space.widget("sink", race.cached);
    sink.patch(race.first).ok();
    let stale = sink.patch(race.stale);
    if !sends(&format!("sees {verdict}, and sends only what differs from its cache"), &stale) {
        stale.refused("Conflict", race.rule);
        assert!(sends("reads the object again, and sends the whole result", &sink.patch(race.retry)));
    }
    sink.status()
}

#[test]
fn a_success_from_a_stale_cache_is_not_stored_as_a_failure() {
    let endings = both_ways("long-reconcile", |space| play(space, &LOST_SUCCESS, "a success"));
    assert_eq!(endings, [json!({"configCheckResult": false}), json!({"configCheckResult": true})]);
}

#[test]
pub(super) fn a_failure_from_a_stale_cache_is_not_stored_as_a_success() {
    let story = Story {
        title: "Long reconcile: a failed check is stored as a success",
        setting: "The last check has passed. The operator's cache still says that it failed.",
        example: "long-reconcile",
        change: None,
    };
    let endings = [
        json!({"configCheckResult": true, "reason": "bad source"}),
        json!({"configCheckResult": false, "reason": "bad source"}),
    ];
    story.play(endings, |space, _| {
        let status = play(space, &LOST_FAILURE, "a failure");
        let stored = fields(&status, &["configCheckResult", "reason"]);
        (status, stored)
    });
}

#[test]
fn a_verdict_on_an_old_spec_is_refused_once_the_operator_sends_what_it_read() {
    let endings = both_ways("long-reconcile", |space| {
        let sink = space.widget("sink", "{configCheckResult: true}");
        let read = sink.get();
        sink.patch("spec: {url: https://other.example}").ok();
        (sink.write(&fenced_failure(&read)).code, sink.status()["configCheckResult"].take())
    });
    assert_eq!(endings, [(200, json!(false)), (409, json!(true))]);
}
