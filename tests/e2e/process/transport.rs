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
        for (body, why) in [
            (String::new(), "EOF"),
            ("{".repeat(100_000), "key must be a string"),
            ("{}".to_owned(), "missing field `request`"),
            (broken(json!({"uid": ""})), "needs a uid"),
            (broken(json!({"oldObject": null})), "oldObject"),
            (broken(json!({"object": null})), "missing field `object`"),
            (broken(json!({"object": "hunter2"})), "wrong type"),
            (broken(json!({"object": {"metadata": [1]}})), "wrong type"),
            (broken(json!({"operation": "DELETE"})), "wrong type"),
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
fn the_deepest_object_that_can_be_stored_is_judged_and_a_deeper_review_is_refused() {
    let cluster = Cluster::start(Options::default());
    let mut fencepost = cluster.run_local();
    let space = cluster.space("depth");
    space.status_guard("rules: [{name: kept, freeze: {path: /status/deep}, action: Repair}, {name: rises, monotonic: {path: /status/text/@json/count}}]");
    let nested = |depth: usize| format!("{}1{}", "[".repeat(depth), "]".repeat(depth));
    let object = |count: u8, depth| {
        format!(
            r#"{{"status": {{"deep": {}, "text": "{{\"count\": {count}, \"deep\": {}}}"}}}}"#,
            nested(depth),
            nested(9_990)
        )
    };
    let review = |new: &str| {
        Direct::review(&space.name, &json!("OLD"), &json!("NEW"))
            .to_string()
            .replace("\"OLD\"", &object(2, 9_990))
            .replace("\"NEW\"", new)
    };
    let mut direct = ["mutating", "validating"]
        .map(|phase| Direct::connect(&cluster.entries(phase).pop().unwrap(), Protocol::Http1));

    assert_eq!(direct[0].send(review(&object(2, 9_989))).ok()["response"]["patchType"], "JSONPatch");
    assert_eq!(direct[1].send(review(&object(3, 9_990))).ok()["response"]["allowed"], true);
    assert_eq!(direct[1].send(review(&object(1, 9_990))).ok()["response"]["status"]["code"], 409);
    let reply = direct[0].send(review(&object(2, 1_000_000)));
    assert!(reply.code == 400 && reply.message().contains("nested more than"), "{reply:?}");
    let reply = direct[0].send(review(&format!(r#"{{"status": [{}0]}}"#, "0,".repeat(2 << 20))));
    assert!(reply.code == 400 && reply.message().contains("more values than"), "{reply:?}");
    fencepost.process.assert_running();
}

#[test]
fn idle_connections_cannot_keep_the_api_server_out() {
    let cluster = Cluster::start(Options::default());
    let _fencepost = cluster.run_local();
    let space = cluster.space("idle");
    space.status_guard(crate::status::LATCH);
    let mut useful = Direct::connect(&cluster.entries("validating").pop().unwrap(), Protocol::Http1);
    let review = Direct::review(&space.name, &json!({}), &json!({})).to_string();
    useful.send(review.clone()).ok();
    let _idle: Vec<_> =
        (0..600).map(|_| std::net::TcpStream::connect(useful.url.authority().unwrap().as_str()).unwrap()).collect();
    space.widget("it", "phase: Done").refuses("Conflict", "latch", |it| it.patch("status: {phase: New}"));
    useful.send(review).ok();
}

#[test]
fn a_replica_that_is_asked_about_a_guard_that_it_has_not_loaded_reads_it() {
    let cluster = Cluster::start(Options::default());
    let _fencepost = cluster.run_local();
    let space = cluster.space("unloaded");
    space.status_guard(crate::status::LATCH);
    // No replica has seen generation 99, so this is how the entry of a guard looks that the watch has yet to deliver.
    let mut entry = cluster.entries("validating").pop().unwrap();
    entry["clientConfig"]["url"] =
        entry["clientConfig"]["url"].as_str().unwrap().replace("/1/custom", "/99/custom").into();
    let mut direct = Direct::connect(&entry, Protocol::Http1);
    assert!(direct.url.path().contains("/99/"));
    let review =
        Direct::review(&space.name, &json!({"status": {"phase": "Done"}}), &json!({"status": {"phase": "New"}}));
    assert_eq!(direct.send(review.to_string()).ok()["response"]["status"]["code"], 409);
}
