//! The webhook over HTTP/1.1 and HTTP/2, with reviews that no API server would send.

use serde_json::{Value, json};

use crate::harness::{Cluster, Direct, Options, Protocol, merged};

#[test]
fn no_malformed_or_oversized_review_is_allowed_and_the_largest_real_one_is_judged() {
    let cluster = Cluster::start(Options::default());
    let mut fencepost = cluster.run_local();
    let space = cluster.space("transport");
    space.status_guard(crate::status::LATCH);
    let entry = cluster.entries("validating").pop().unwrap();
    let object = |phase: &str, padding: usize| json!({"metadata": {"name": "it"}, "spec": "x".repeat(padding), "status": {"phase": phase}});
    let review = |old: &str, padding| Direct::review(&space.name, &object(old, padding), &object("New", padding));
    let broken = |patch: Value| merged(review("New", 0), &json!({"request": patch})).to_string();

    for protocol in [Protocol::Http1, Protocol::Http2] {
        let mut direct = Direct::connect(&entry, protocol);
        for padding in [0, 3 << 20] {
            assert_eq!(direct.send(review("Run", padding).to_string()).ok()["response"]["allowed"], true);
            assert_eq!(direct.send(review("Done", padding).to_string()).ok()["response"]["status"]["code"], 409);
        }
        let without_scopes = broken(json!({})).replace(r#""groups""#, r#""extra":{"scopes":null},"groups""#);
        assert_eq!(direct.send(without_scopes).ok()["response"]["allowed"], true);
        for (body, why) in [
            (String::new(), "EOF"),
            ("{{".to_owned(), "key must be a string"),
            ("{".repeat(100_000), "nested more than"),
            ("{}".to_owned(), "missing field `request`"),
            (broken(json!({"uid": ""})), "needs a uid"),
            (broken(json!({"oldObject": null})), "oldObject"),
            (broken(json!({"object": null})), "an object unless it is a DELETE"),
            (broken(json!({"object": "hunter2"})), "wrong type"),
            (broken(json!({"object": {"metadata": [1]}})), "wrong type"),
            (broken(json!({"operation": "CONNECT"})), "wrong type"),
            (broken(json!({"operation": "DELETE", "object": null})), "this route judges no DELETE"),
            (broken(json!({"namespace": "../secrets"})), "namespace"),
        ] {
            let reply = direct.send(body);
            assert!(
                reply.code == 400 && reply.message().contains(why) && !reply.message().contains("hunter2"),
                "{why}: {reply:?}"
            );
        }
        let reply = direct.send(vec![b' '; 41 << 20]);
        assert_eq!((reply.code, reply.message()), (413, "the review is larger than 40 MiB"));
    }

    // Through the API server too, with an object near the most that its etcd client will send.
    let large = space.create("widgets", "large", &json!({"spec": "x".repeat(1_900_000)}));
    large.patch("status: {phase: Done}").ok();
    large.patch("status: {phase: New}").refused("Conflict", "latch");
    fencepost.process.assert_running();
    assert!(!fencepost.process.log().contains("hunter2"));
}

#[test]
fn a_replica_that_is_asked_about_a_guard_that_it_has_not_loaded_reads_it() {
    let cluster = Cluster::start(Options::default());
    let _fencepost = cluster.run_local();
    let space = cluster.space("unloaded");
    space.status_guard(crate::status::LATCH);
    // No replica has seen generation 99, so this is how the entry of a guard looks that the watch has yet to deliver.
    let entry = cluster.entries("validating").pop().unwrap();
    let entry = cluster.rerouted(entry, |route| route.replace("/1/custom", "/99/custom"));
    let mut direct = Direct::connect(&entry, Protocol::Http1);
    assert!(direct.url.path().contains("/99/"));
    let review =
        Direct::review(&space.name, &json!({"status": {"phase": "Done"}}), &json!({"status": {"phase": "New"}}));
    assert_eq!(direct.send(review.to_string()).ok()["response"]["status"]["code"], 409);
}
