//! The largest, deepest and slowest that can reach the webhook. Each answer must come within the harness's patience.
//!
//! A review has a deadline of eight seconds. The tests that must fit much work into it are run one at a time, because
//! several control planes that start beside them can take up all of it.

use std::{io::Read, net::TcpStream};

use futures::{StreamExt, stream::FuturesUnordered};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::harness::{Cluster, Direct, Mishap, Options, Protocol, Proxy, Reply, block_on, documents, race, until};

fn parse<T: for<'de> Deserialize<'de>>(json: &[u8]) -> T {
    let mut reader = serde_json::Deserializer::from_slice(json);
    reader.disable_recursion_limit();
    T::deserialize(&mut reader).unwrap()
}

/// Whether the patch in `reply` turns the object `sent` into one with the status of `expected`.
fn repairs(reply: Reply, sent: &str, expected: &str) -> bool {
    let response = reply.ok()["response"].take();
    assert_eq!((&response["allowed"], &response["patchType"]), (&json!(true), &json!("JSONPatch")));
    let patch = data_encoding::BASE64.decode(response["patch"].as_str().unwrap().as_bytes()).unwrap();
    let apply = || {
        let mut object: Value = parse(sent.as_bytes());
        json_patch::patch(&mut object, &parse::<json_patch::Patch>(&patch)).unwrap();
        object["status"] == parse::<Value>(expected.as_bytes())["status"]
    };
    // The deepest objects need more stack than a test has.
    let thread = std::thread::Builder::new().stack_size(256 << 20);
    std::thread::scope(|scope| thread.spawn_scoped(scope, apply).unwrap().join().unwrap())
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

    let shallower = object(3, 9_989);
    assert!(repairs(direct[0].send(review(&shallower)), &shallower, &object(3, 9_990)));
    assert_eq!(direct[1].send(review(&object(3, 9_990))).ok()["response"]["allowed"], true);
    assert_eq!(direct[1].send(review(&object(1, 9_990))).ok()["response"]["status"]["code"], 409);
    let reply = direct[0].send(review(&object(2, 100_000)));
    assert!(reply.code == 400 && reply.message().contains("nested more than"), "{reply:?}");
    let reply = direct[0].send(review(&format!(r#"{{"status": [{}0]}}"#, "0,".repeat(4 << 20))));
    assert!(reply.code == 400 && reply.message().contains("more values than"), "{reply:?}");
    let reply = direct[0].send(review(&format!(r#"{{"status": {{"deep": [{}0]}}}}"#, r#"{"":0},"#.repeat(150_000))));
    assert!(reply.code == 413 && reply.message().contains("the limit is 96 MiB"), "{reply:?}");
    fencepost.process.assert_running();
}

#[test]
fn idle_connections_cannot_keep_the_api_server_out() {
    let cluster = Cluster::start(Options::default());
    let fencepost = cluster.run_local();
    let space = cluster.space("idle");
    space.status_guard(crate::status::LATCH);
    let mut useful = Direct::connect(&cluster.entries("validating").pop().unwrap(), Protocol::Http1);
    let review = Direct::review(&space.name, &json!({}), &json!({})).to_string();
    useful.send(review.clone()).ok();
    for address in [useful.url.authority().unwrap().as_str(), &fencepost.health.to_string()] {
        let idle: Vec<_> = (0..600).map(|_| TcpStream::connect(address).unwrap()).collect();
        // Which ones go depends on the order in which the server's threads take them up.
        let is_closed = |mut socket: &TcpStream| {
            socket.set_nonblocking(true).and_then(|()| socket.read(&mut [0])).is_ok_and(|length| length == 0)
        };
        until("those past the limit are closed", || idle.iter().filter(|socket| is_closed(socket)).count() >= 80);
        space.widget(&format!("it-{}", idle[0].peer_addr().unwrap().port()), "phase: Done").refuses(
            "Conflict",
            "latch",
            |it| it.patch("status: {phase: New}"),
        );
        assert!(fencepost.probe("/readyz").is_some());
    }
    // Had the others merely timed out, so would this one.
    useful.send(review).ok();
}

#[test]
#[ignore = "needs a core to itself: run `make test-limits`"]
fn senders_that_stall_give_way_to_a_large_review() {
    let cluster = Cluster::start(Options::default());
    let fencepost = cluster.run_local();
    let space = cluster.space("stall");
    space.status_guard(crate::status::LATCH);
    let entry = cluster.entries("validating").pop().unwrap();
    // Together they take all the room, and the overdraft.
    let _stalled = [32, 32, 2].map(|mebibytes| Direct::stall(&entry, mebibytes << 20));
    let large = space.create("widgets", "large", &json!({"spec": "x".repeat(1_000_000)}));
    large.patch("status: {phase: Done}").ok();
    large.patch("status: {phase: New}").refused("Conflict", "latch");
    until("a sender has been cut off", || fencepost.process.log().contains("arrived too slowly"));
}

#[test]
#[ignore = "needs a core to itself: run `make test-limits`"]
fn the_heaviest_objects_are_repaired_within_the_memory_of_the_chart() {
    let cluster = Cluster::start(Options::default());
    let fencepost = cluster.run_local();
    let space = cluster.space("heavy");
    space.status_guard("rules: [{name: kept, freeze: {path: /status/*/(k)}, action: Repair}]");
    let entry = cluster.entries("mutating").pop().unwrap();

    // Each pair weighs nearly as much as a review may.
    let nested = format!("{}0{}", r#"{"":"#.repeat(50), "}".repeat(50));
    let dense = |k: u8| {
        format!(r#"{{"status": {{"l": [{{"k": 1, "v": {k}, "w": [{}0]}}]}}}}"#, format!("{nested},").repeat(1500))
    };
    let items = |count| -> Value { (0..count).map(|k| json!({"k": k})).collect() };
    let long_key = |count| json!({"status": {"x".repeat(1 << 20): items(count)}}).to_string();
    let owned = |count, n: u8| {
        let fields: Value = (0..count).map(|k| (format!(r#"k:{{"k":{k}}}"#), json!({}))).collect();
        let owner = json!({"manager": "m", "fieldsV1": {"f:status": {"f:l": fields}}});
        json!({"metadata": {"managedFields": [owner]}, "status": {"l": items(count), "n": n}}).to_string()
    };
    // What is stored, what is sent, and what the repair must give.
    let writes = [
        [dense(1), dense(2), dense(1)],
        [long_key(80_000), long_key(1), long_key(80_000)],
        [owned(28_000, 1), owned(14_000, 2), owned(28_000, 2)],
    ];
    let send = |index: usize| {
        let [old, new, _] = &writes[index];
        let review = Direct::review(&space.name, &json!("OLD"), &json!("NEW")).to_string();
        Direct::connect(&entry, Protocol::Http1).send(review.replace("\"OLD\"", old).replace("\"NEW\"", new))
    };
    // The second repair of the dense object runs on another thread, and must reuse the memory of the first.
    for index in [0, 0, 1, 2] {
        let [_, new, repaired] = &writes[index];
        assert!(repairs(send(index), new, repaired), "write {index}");
    }

    // Sent together, they take turns. A real writer gets one answer: the repair, or a refusal that says why.
    let mut refused = 0;
    for (reply, [_, new, repaired]) in race(writes.len(), send).into_iter().zip(&writes) {
        if reply.code == 503 {
            assert!(reply.message().contains("left no room"), "{reply:?}");
            refused += 1;
        } else {
            assert!(repairs(reply, new, repaired));
        }
    }
    assert!(refused < writes.len());

    let limit = documents("manifests/chart/values.yaml")[0]["webhook"]["resources"]["limits"]["memory"].take();
    let limit = limit.as_str().unwrap().strip_suffix("Mi").unwrap().parse::<u32>().unwrap() << 10;
    let peak = fencepost.process.memory("VmHWM");
    println!("The webhook's peak: {} MiB", peak >> 10);
    assert!(peak < limit * 3 / 4, "{peak} KiB");
}

#[test]
#[ignore = "needs a core to itself: run `make test-limits`"]
fn what_no_rule_reads_costs_a_repair_little_memory() {
    let cluster = Cluster::start(Options::default());
    let fencepost = cluster.run_local();
    let space = cluster.space("unread");
    space.status_guard("rules: [{name: kept, freeze: {path: /status/phase, allow: [Add]}, action: Repair}]");
    let unread = vec![json!({"": {"": 0}}); 100_000];
    let it = space.create("widgets", "it", &json!({}));
    it.write(&json!({"status": {"phase": "Done", "unread": unread}})).ok();
    for count in 0..4 {
        let stored = it.write(&json!({"status": {"phase": "New", "count": count}})).ok();
        assert_eq!(stored["status"], json!({"phase": "Done", "count": count, "unread": unread}));
    }
    let peak = fencepost.process.memory("VmHWM");
    println!("The peak: {} MiB", peak >> 10);
    assert!(peak < 128_000_000 >> 10, "{peak} KiB");
}

#[test]
#[ignore = "needs a core to itself: run `make test-limits`"]
fn past_the_limit_of_live_reads_a_review_is_answered_at_once() {
    // A shell often allows only 1,024 open files. The webhook inherits this limit.
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: Some(4096), ..limit }).unwrap();
    let cluster = Cluster::start(Options::default());
    let proxy = Proxy::start(&cluster);
    let _processes = super::network::start(&cluster, &proxy, 0);
    let space = cluster.space("crowd");
    space.status_guard(crate::status::LATCH);
    proxy.spoil(|_, target| target.contains("/statusguards/").then_some(Mishap::Unanswered));
    // No replica has seen generation 99, so each review reads the guard.
    let entry = cluster.entries("validating").pop().unwrap();
    let entry = cluster.rerouted(entry, |route| route.replace("/1/custom", "/99/custom"));
    let review = Direct::review(&space.name, &json!({}), &json!({})).to_string();
    // As the API server does for a Service, each has its own connection. None may be cut to make room for a later one.
    let mut answers = FuturesUnordered::new();
    let (code, first) = block_on(async {
        for _ in 0..640 {
            let mut direct = Direct::open(&entry, Protocol::Http1).await.unwrap();
            let review = review.clone().into();
            answers.push(tokio::spawn(async move { direct.exchange(review).await }));
        }
        answers.next().await.unwrap().unwrap().unwrap()
    });
    assert!(code == 503 && String::from_utf8_lossy(&first).contains("600 other reviews"), "{first:?}");
}
