//! `unique`: one child for each owner and key.

use serde_json::{Value, json};

use super::{child_of, create, operator};
use crate::harness::{Cluster, Options, Reply, Space, documents, items, merged, race, until, yaml};

const ONCE: &str = "rules: [{name: once, unique: {by: [/metadata/labels/step]}}]";

fn name(reply: Reply) -> String {
    reply.ok()["metadata"]["name"].as_str().unwrap().to_owned()
}

#[test]
fn of_eight_racing_creators_exactly_one_succeeds_in_each_of_twenty_rounds() {
    let space = Space::new("racing");
    space.child_guard(ONCE);
    let owner = space.widget("run", "{}");
    for round in 0..20 {
        let child = child_of(&owner, &format!("{{generateName: run-, labels: {{step: s{round}}}}}"));
        let (won, lost): (Vec<_>, Vec<_>) = race(8, |_| create(&space, &child)).into_iter().partition(Reply::is_ok);
        assert_eq!(won.len(), 1, "{lost:?}");
        for reply in lost {
            reply.refused("AlreadyExists", "already");
        }
    }
    assert_eq!(space.api.list(&format!("{}?labelSelector=step", space.url("configmaps"))).len(), 20);
}

#[test]
fn a_child_that_has_a_name_or_was_there_before_the_guard_is_found_by_a_live_list() {
    let space = Space::new("listed");
    let owner = space.widget("run", "{}");
    let other = space.widget("other", "{}");
    let early = name(create(&space, &child_of(&owner, "{generateName: early-, labels: {step: a}}")));
    space.child_guard(ONCE);
    for metadata in ["generateName: late-", "name: late"] {
        let child = child_of(&owner, &format!("{{{metadata}, labels: {{step: a}}}}"));
        create(&space, &child).refused("AlreadyExists", &format!("already has such a child, {early:?}"));
    }
    assert_eq!(name(create(&space, &child_of(&other, "{name: late, labels: {step: a}}"))), "late");
    // Operators create a child on every pass, and expect the API server's own answer.
    let again = create(&space, &child_of(&other, "{name: late, labels: {step: a}}"));
    again.refused("AlreadyExists", r#"configmaps "late" already exists"#);
    for _ in 0..2 {
        create(&space, &child_of(&owner, "generateName: keyless-")).ok();
    }
}

#[test]
fn a_key_in_the_spec_is_found_among_many_children() {
    let space = Space::new("pages");
    let owner = space.widget("run", "{}");
    let child = child_of(&owner, "{}");
    let child = |name: &str, step: usize| {
        merged(child.clone(), &json!({"metadata": {"name": name}, "data": {"step": step.to_string()}}))
    };
    for step in 0..260 {
        create(&space, &child(&format!("c-{step:03}"), step)).ok();
    }
    space.child_guard("rules: [{name: once, unique: {by: [/data/step]}}]");
    create(&space, &child("again", 259)).refused("AlreadyExists", "c-259");
    create(&space, &child("next", 260)).ok();
}

#[test]
fn warn_leaves_the_name_alone_and_reports_the_second_child() {
    let space = Space::new("warned");
    space.child_guard(&format!("{ONCE}\nmode: Warn"));
    let child = child_of(&space.widget("run", "{}"), "{generateName: run-, labels: {step: a}}");
    assert_eq!(name(create(&space, &child)).len(), "run-".len() + 5);
    create(&space, &child).warned("would be refused");
}

#[test]
fn a_fixed_name_is_valid_for_the_kinds_with_the_shortest_names() {
    let space = Space::new("names");
    let owner = space.widget("run", "{}");
    let pod = "{spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}";
    for (group, resource, spec) in [
        ("", "services", "{clusterIP: None}".to_owned()),
        ("batch", "jobs", format!("{{completionMode: Indexed, completions: 1000, template: {pod}}}")),
        ("batch", "cronjobs", format!("{{schedule: '0 0 1 1 *', jobTemplate: {{spec: {{template: {pod}}}}}}}")),
    ] {
        space.child_guard(&format!("{ONCE}\ntarget: {{group: '{group}', resource: {resource}}}"));
        let dry_run = |step: &str| {
            let metadata = format!("{{generateName: {}-, labels: {{step: {step}}}}}", "a".repeat(46));
            let child: Value = merged(child_of(&owner, &metadata), &json!({"spec": yaml(&spec)}));
            name(operator(&space).post(&format!("{}?dryRun=All", space.url(resource)), &child))
        };
        assert_eq!(dry_run("a"), dry_run("a"));
        assert_ne!(dry_run("a"), dry_run("A"));
    }
}

#[test]
fn the_job_controller_replaces_a_failed_pod_under_a_rule_of_one_live_pod() {
    let space = Space::new("one-live-pod");
    space.child_guard(
        "target: {resource: pods}
owner: {group: batch, resource: jobs}
writers: {users: ['system:serviceaccount:kube-system:job-controller']}
rules: [{name: one, unique: {}, unless: [{path: /status/phase, operator: In, values: [Failed, Succeeded]}]}]",
    );
    let job = space.job("work", "spec: {backoffLimit: 1}");
    let first = job.running(1).remove(0);
    assert_eq!(first["metadata"]["name"].as_str().unwrap().len(), "work-".len() + 16);
    job.end_pod(&first, "Failed");
    until("the retry is created", || job.pods().len() == 2);
}

#[test]
fn exactly_one_racing_create_replaces_a_child_that_no_longer_counts_but_still_has_its_name() {
    let space = Space::new("replaced");
    space.child_guard(
        "objectSelector: {matchLabels: {role: primary}}
rules: [{name: once, unique: {by: [/metadata/labels/step]}, unless: [{path: /data/done, operator: Exists}]}]",
    );
    let metadata = "{generateName: run-, labels: {step: a, role: primary}, finalizers: [example.com/wait]}";
    let child = child_of(&space.widget("run", "{}"), metadata);
    let create_one = || {
        let (mut won, lost): (Vec<_>, Vec<_>) = race(4, |_| create(&space, &child)).into_iter().partition(Reply::is_ok);
        assert_eq!(won.len(), 1, "{lost:?}");
        for reply in lost {
            reply.refused("AlreadyExists", "already");
        }
        space.object("configmaps", &name(won.remove(0)))
    };
    for patch in [
        "data: {done: a}",
        "metadata: {labels: {role: replica}}",
        "metadata: {labels: {step: b}}",
        "metadata: {ownerReferences: null}",
    ] {
        create_one().patch(patch).ok();
    }
    create_one().delete().ok();
    let last = create_one();
    create(&space, &child).refused("AlreadyExists", &format!("already has such a child, {:?}", last.name()));
}

#[test]
fn a_child_that_the_guard_does_not_select_is_no_twin() {
    let space = Space::new("primary");
    space.child_guard(
        "objectSelector: {matchLabels: {role: primary}, matchExpressions: [{key: a, operator: NotIn, values: [b, '']}]}
rules: [{name: one, unique: {}}]",
    );
    let owner = space.widget("db", "{}");
    let create = |name, role| create(&space, &child_of(&owner, &format!("{{name: {name}, labels: {{role: {role}}}}}")));
    create("a", "replica").ok();
    create("b", "primary").ok();
    create("c", "primary").refused("AlreadyExists", r#"already has such a child, "b""#);
}

#[test]
fn two_rules_with_one_key_give_two_names_although_the_prefix_is_cut() {
    let space = Space::new("two-rules");
    let rule = |role| {
        format!(
            "{{name: {role}, unique: {{}}, when: [{{path: /metadata/labels/role, operator: In, values: [{role}]}}]}}"
        )
    };
    space.child_guard(&format!("rules: [{}, {}]", rule("head"), rule("worker")));
    let owner = space.widget(&"a".repeat(38), "{}");
    let children = ["head", "worker"]
        .map(|role| child_of(&owner, &format!("{{generateName: {}-{role}-, labels: {{role: {role}}}}}", owner.name())));
    // Dry runs do not see each other, as two creates that race do not.
    let dry_run = |child| name(operator(&space).post(&format!("{}?dryRun=All", space.url("configmaps")), child));
    assert_ne!(dry_run(&children[0]), dry_run(&children[1]));
    for child in &children {
        create(&space, child).ok();
        create(&space, child).refused("AlreadyExists", "already has such a child");
    }
}

#[test]
fn a_child_that_an_earlier_release_has_named_is_still_that_child() {
    let stored = documents("protocol/fixtures/v0.1-hash-v2/cluster.json").remove(0);
    let find = |test: fn(&Value) -> bool| items(&stored).iter().find(|object| test(object)).unwrap();
    let guard = find(|object| object["kind"] == "ChildGuard");
    let old = &find(|object| object["metadata"]["generateName"] == "child-")["metadata"];
    // No garbage collector runs here, which would delete the child of an owner that is only in the fixture.
    let cluster = Cluster::start(Options::default());
    let _fencepost = cluster.run_local();
    let space = cluster.space("named-before");
    let child = json!({"metadata": {"generateName": "child-", "labels": old["labels"], "ownerReferences": old["ownerReferences"]}});
    let named = space.create("configmaps", old["name"].as_str().unwrap(), &child);
    space.guard("ChildGuard", &json!({"rules": guard["spec"]["rules"]}));
    create(&space, &child).refused("AlreadyExists", &format!("already has such a child, {}", old["name"]));
    named.delete().ok();
    assert_eq!(name(create(&space, &child)), old["name"]);
}

#[test]
fn a_namespace_is_a_child_like_any_other() {
    let space = Space::new("tenants");
    space.child_guard(&format!(
        "target: {{resource: namespaces}}
owner: {{group: '', resource: namespaces, label: parent}}
namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: null, parent: {}}}}}
rules: [{{name: one, unique: {{}}}}, {{name: owned, needsOwner: {{}}}}]",
        space.name
    ));
    let create = |suffix| {
        let metadata = json!({"name": format!("{}-{suffix}", space.name), "labels": {"parent": space.name}});
        operator(&space).post("/api/v1/namespaces", &json!({"metadata": metadata}))
    };
    let first = name(create("a"));
    create("b").refused("AlreadyExists", &format!("already has such a child, {first:?}"));
    space.api.delete(&format!("/api/v1/namespaces/{first}")).ok();
}
