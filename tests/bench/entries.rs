//! What the webhook configurations cost the API server. It compiles all of one again whenever it changes.

use serde_json::{Value, json};

use super::{
    measure::{heading, processor_time},
    subjects::Subject,
};
use crate::harness::{Cluster, Options, items, ready_guards};

const GUARDS: usize = 300;
const MORE: u32 = 3;
/// These rules take one entry, as those of most ready guards do. With `fence` too, so many guards would not fit.
const RULES: &str = "
- {name: not-older, generation: {}}
- {name: latch, transitions: {path: /status/phase, terminal: [Done]}}
";

#[test]
#[ignore = "a benchmark: run `make bench`"]
fn of_the_ready_guards() {
    heading("The ready guards' entries");
    let cluster = Cluster::start(Options::default());
    let _fencepost = cluster.run_local();
    let space = cluster.space("bench");
    let all_entries = || ["mutating", "validating"].map(|phase| cluster.entries(phase)).concat();
    let fixed = all_entries();
    let guards: Vec<_> = ready_guards(&cluster)
        .into_iter()
        .map(|ready| space.create_global("/apis/fencepost.dev/v1alpha1/statusguards", &ready.guard))
        .collect();
    space.in_force(&guards);
    let mut entries = all_entries();
    entries.retain(|entry| fixed.iter().all(|other| other["name"] != entry["name"]));

    let total = |bytes: fn(&Value) -> usize| entries.iter().map(bytes).sum::<usize>();
    let whole = total(|entry| entry.to_string().len());
    let expressions = total(|entry| {
        items(&entry["matchConditions"]).iter().map(|condition| json!(condition["expression"]).to_string().len()).sum()
    });
    let bundles = total(|entry| entry["clientConfig"]["caBundle"].as_str().unwrap().len());
    println!("{} guards have {} entries, as JSON", guards.len(), entries.len());
    for (part, bytes) in [
        ("in all", whole),
        ("expressions", expressions),
        ("CA bundles", bundles),
        ("the rest", whole - expressions - bundles),
    ] {
        println!("{part:12} {bytes:6} bytes, {:5} for each guard", bytes / guards.len());
    }
}

#[test]
#[ignore = "a benchmark: run `make bench`"]
fn one_more_guard() {
    heading("One more guard");
    let cluster = Cluster::start(Options::default());
    let [webhook, controller] = cluster.install_by_url();
    let _webhook = cluster.spawn_all(&webhook);
    let space = cluster.space("bench");
    let subject = Subject::new(&space, "Guarded");
    let first = cluster.spawn_all(&controller).ready();
    cluster.await_webhook();
    let _controller = subject.many_guards(&space, RULES, GUARDS, first, &controller);

    let used = || processor_time(cluster.plane().process_id("kube-apiserver"));
    let before = used();
    for _ in 0..MORE {
        space.in_force([&subject.guard(&space, RULES)]);
    }
    let each = used().saturating_sub(before) / MORE;
    assert_eq!(subject.entries(&cluster, "validating").len(), GUARDS + MORE as usize);
    println!("with {GUARDS} guards, one more takes {each:.2?} of the API server's processor time");
}
