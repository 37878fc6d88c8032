//! A reconcile reads a Secret from a cache that lacks its own last write, and then writes from that.

use serde_json::json;

use super::{both_ways, say, tell};
use crate::harness::yaml;

#[test]
fn nothing_is_written_from_a_cache_that_lacks_the_operators_own_write() {
    let endings = both_ways(
        "stale-read",
        "Stale read: the operator's cache lacks the password that it has just made",
        |space| {
            let secret = space.create(
                "secrets",
                "db",
                &yaml("{metadata: {labels: {example.com/generated: 'true'}}, stringData: {user: app}}"),
            );
            let (database, cached) = (space.widget("db", "{}"), secret.get());
            let handed_out = secret.patch("stringData: {password: first}").ok()["data"]["password"].take();
            database.patch("status: {passwordSet: true}").ok();

            // The next reconcile still sees the Secret without a password.
            let read_from = format!("secrets/db@{}", cached["metadata"]["resourceVersion"].as_str().unwrap());
            tell("it makes a second password", &secret.patch("stringData: {password: second}"));
            let report = json!({"metadata": {"annotations": {"fencepost.dev/read-from": read_from}}, "status": {"passwordSet": false}});
            tell("it reports that there was none", &database.write(&report));

            let kept = secret.get()["data"]["password"] == handed_out;
            say(format!(
                "the Secret holds {} password that the database has; stored {}",
                if kept { "the" } else { "NOT the" },
                database.status()
            ));
            (kept, database.status()["passwordSet"] == true)
        },
    );
    assert_eq!(endings, [(false, false), (true, true)]);
}
