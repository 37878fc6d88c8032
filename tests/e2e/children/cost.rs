//! What a judged write costs beside many other children, and under a large owner.

use serde_json::{Value, json};

use super::{child_of, create};
use crate::harness::{Cluster, Options, items, merged, race, scale, until};

#[test]
fn a_create_costs_the_same_calls_beside_500_and_5000_children_of_other_owners() {
    let cluster = Cluster::start(Options { audit: true, ..Options::default() });
    let _fencepost = cluster.run_local();
    let space = cluster.space("crowded");
    space.child_guard("rules: [{name: one, unique: {}}]");
    let foreign = child_of(&space.widget("other", "{}"), "name: other");
    let count = |is_counted: &dyn Fn(&Value) -> bool| {
        let in_space = |event: &&Value| event["objectRef"]["namespace"] == *space.name;
        cluster.plane().audit().iter().filter(in_space).filter(|event| is_counted(event)).count()
    };
    // Kubernetes 1.30 makes a list of its own in a new namespace.
    let by_fencepost =
        |event: &Value| event["impersonatedUser"].is_null() && event["user"]["username"] != "system:apiserver";
    let reads = || count(&|event| event["verb"] == "list" && by_fencepost(event));
    let mut creates = 0;
    for (owner, more) in [("few", 500), ("many", 4500)] {
        // So many generated names are likely to collide, and Kubernetes 1.30 then tries no other.
        race(4, |thread| {
            for index in (thread..more).step_by(4) {
                let named = json!({"metadata": {"name": format!("other-{more}-{index}")}});
                space.api.post(&space.url("configmaps"), &merged(foreign.clone(), &named)).ok();
            }
        });
        let child = child_of(&space.widget(owner, "{}"), &format!("generateName: {owner}-"));
        create(&space, &child).ok();
        creates += 1;
        until("the create is audited", || {
            count(&|event| event["impersonatedUser"]["username"] == "operator") == creates
        });
        assert_eq!(reads(), 2 * creates, "one for the name, and one for the twins");
    }
    let last = child_of(&space.widget("last", "{}"), "name: z");
    create(&space, &last).ok();
    let twin = merged(last, &json!({"metadata": {"name": "again"}}));
    create(&space, &twin).refused("AlreadyExists", r#"already has such a child, "z""#);
}

#[test]
fn the_webhook_holds_no_more_of_an_owner_than_its_rules_read() {
    let cluster = Cluster::start(Options::default());
    let fencepost = cluster.run_local();
    let space = cluster.space("large-owner");
    space.child_guard(
        "rules:
- {name: owned, needsOwner: {}}
- {name: full, forbid: {}, when: [{path: /spec/racks/(name)/isFull, of: Owner, operator: Exists}]}",
    );
    // They are 400 kB of text, and over 30 MB once parsed.
    let disks = 50_000 * scale().min(3);
    let rack = json!({"name": "a", "disks": vec![json!({"a": 0}); disks]});
    let owner = space.create("widgets", "db", &json!({"spec": {"racks": [rack]}}));
    let child = child_of(&owner, "generateName: data-");
    let before = fencepost.process.memory("VmHWM");
    race(10, |_| create(&space, &child).ok());
    let peak = fencepost.process.memory("VmHWM");
    eprintln!("the peak rose from {before} to {peak} KiB");
    assert!(peak < 125_000 && peak.saturating_sub(before) < 30_000);

    let mut racks = owner.get()["spec"]["racks"].take();
    assert_eq!(items(&racks[0]["disks"]).len(), disks);
    racks[0]["isFull"] = json!(true);
    owner.write(&json!({"spec": {"racks": racks}})).ok();
    create(&space, &child).refused("Conflict", "full");
}
