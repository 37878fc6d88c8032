//! `unique`: one child for each owner and key.

use serde_json::{Value, json};

use super::{child_of, create, operator};
use crate::harness::{Reply, Space, merged, race, yaml};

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
    let (owner, other) = (space.widget("run", "{}"), space.widget("other", "{}"));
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
fn a_key_in_the_spec_is_found_beyond_the_first_page_of_children() {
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
