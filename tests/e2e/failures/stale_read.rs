//! A reconcile reads a Secret from a cache that lacks its own last write, and then writes from that. This is a pattern,
//! not the race of any particular operator.

use serde_json::{Value, json};

use super::{
    both_ways,
    story::{Story, plain, sends},
};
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
pub(super) fn a_password_is_not_made_twice_from_a_cache_that_lacks_the_first() {
    let story = Story {
        title: "Stale read: a password that is in use is replaced",
        setting: "The operator has put the password \"first\" in a Secret. Its cache lacks that.",
        example: "stale-read",
        change: None,
    };
    story.play(["second", "first"].map(String::from), |space, _| {
        let secret = secret(space);
        secret.patch("data: {password: Zmlyc3Q=}").ok();
        sends("finds no password, and writes a second one", &secret.patch("data: {password: c2Vjb25k}"));
        let password = data_encoding::BASE64.decode(plain(&secret.get()["data"]["password"]).as_bytes()).unwrap();
        let password = String::from_utf8(password).unwrap();
        let stored = format!("password: {password}");
        (password, stored)
    });
}

#[test]
fn a_status_from_that_cache_is_refused_once_the_operator_names_what_it_read() {
    let endings = both_ways("stale-read", |space| {
        let secret = secret(space);
        let cached = secret.get();
        secret.patch("data: {password: Zmlyc3Q=}").ok();
        let database = space.widget("db", "{observedGeneration: 1, passwordSet: true}");
        database.patch("spec: {size: 2}").ok();
        (database.write(&stale_report(&cached)).code, database.status()["passwordSet"].take())
    });
    assert_eq!(endings, [(200, json!(false)), (409, json!(true))]);
}
