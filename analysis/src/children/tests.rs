use fencepost_protocol::{
    child::spec::ChildGuard,
    guard::decode,
    recording::EventType::{self, Added, Deleted, Error, Modified},
    status::testing::over,
};
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::*;

const KEEP: &str = "keep: {}";
const NEEDS_OWNER: &str = "needsOwner: {}";
const OWNED: &str = "metadata: {ownerReferences: [{apiVersion: example.com/v1, kind: Database, name: db, uid: db}]}";
const DELETING: &str = "metadata: {deletionTimestamp: now}";
const NOTHING: [&str; 0] = [];

/// An event that arrives as many seconds after the start as its revision says. Its object was created just then.
fn event(kind: EventType, revision: i64, defaults: Value, yaml: &str) -> Event {
    let time = Timestamp::from_second(revision).ok();
    let mut object = over(defaults, yaml);
    object["metadata"]["resourceVersion"] = json!(revision.to_string());
    if kind == Added && object["metadata"]["creationTimestamp"].is_null() {
        object["metadata"]["creationTimestamp"] = json!(time);
    }
    Event { kind, time, resource: None, object }
}

fn owner(kind: EventType, revision: i64, yaml: &str) -> Event {
    let metadata = json!({"namespace": "ns", "name": "db", "uid": "db"});
    event(kind, revision, json!({"apiVersion": "example.com/v1", "kind": "Database", "metadata": metadata}), yaml)
}

fn child(kind: EventType, revision: i64, name: &str, yaml: &str) -> Event {
    let metadata = json!({"namespace": "ns", "name": name, "uid": name, "labels": {"db": "db"}});
    event(kind, revision, json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}), yaml)
}

fn replay(rule: &str, files: &[&[Event]]) -> Judged {
    let spec = json!({
        "target": {"resource": "pods"},
        "owner": {"group": "example.com", "resource": "databases", "label": "db"},
        "writers": {"users": ["operator"]},
        "mode": "Warn",
        "rules": [over(json!({"name": "rule"}), &format!("{{{rule}}}"))],
    });
    let guard =
        json!({"apiVersion": "fencepost.dev/v1alpha1", "kind": "ChildGuard", "metadata": {"name": "it"}, "spec": spec});
    let mut replay = ChildReplay::new(vec![Guard::compile(&decode::<ChildGuard>(&guard).unwrap()).unwrap()]);
    for (file, events) in files.iter().enumerate() {
        for event in *events {
            replay.see(event, &file.to_string(), 1);
        }
    }
    replay.judge(true)
}

fn refused(rule: &str, files: &[&[Event]]) -> Vec<String> {
    replay(rule, files).writes.into_iter().flat_map(|write| write.violations).map(|it| it.path).collect()
}

#[track_caller]
fn assert_unjudged(rule: &str, files: &[&[Event]], doubt: Doubt) {
    let judged = replay(rule, files);
    assert_eq!(judged.writes.len(), 0);
    assert_eq!(judged.not_judged, [format!("ChildGuard \"it\": 1 write {}", doubt.words())]);
}

#[test]
fn a_delete_under_a_live_owner_is_refused_once_however_often_it_shows() {
    let events = [
        owner(Added, 1, "{}"),
        child(Added, 2, "a", OWNED),
        child(Modified, 3, "a", DELETING),
        child(Deleted, 4, "a", DELETING),
    ];
    assert_eq!(refused(KEEP, &[&events, &events]), ["delete pods/a"]);
}

#[test]
fn a_write_is_judged_by_the_owner_of_its_revision_whatever_the_order_of_the_lines() {
    let rule = "keep: {}, when: [{path: /spec/size, of: Owner, operator: GreaterThan, valueFrom: {path: /metadata/name/@ordinal}}]";
    let owners = [
        owner(Added, 1, "spec: {size: 2}"),
        owner(Modified, 4, "spec: {size: 1}"),
        owner(Modified, 6, "spec: {size: 2}"),
    ];
    let children = [child(Deleted, 3, "a-1", "{}"), child(Deleted, 5, "b-1", "{}")];
    for files in [&[&owners[..], &children][..], &[&children, &owners], &[&[&children[..], &owners].concat()]] {
        assert_eq!(refused(rule, files), ["delete pods/a-1"]);
    }
}

#[test]
fn a_delete_that_may_be_the_garbage_collectors_is_never_blamed() {
    let of_another = "metadata: {ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: set, uid: set}]}";
    for (owners, references) in [
        (vec![owner(Deleted, 3, "{}")], OWNED),
        (vec![owner(Modified, 3, DELETING)], OWNED),
        (vec![owner(Deleted, 3, "{}"), owner(Added, 4, "metadata: {uid: new}")], OWNED),
        (vec![], of_another),
    ] {
        // The child's watch is ahead of the owner's.
        let start = vec![owner(Added, 1, "{}"), child(Added, 2, "a", references), child(Deleted, 5, "a", references)];
        assert_unjudged(KEEP, &[&[start, owners].concat()], Doubt::GarbageCollector);
    }
}

#[test]
fn a_delete_that_may_be_part_of_a_namespaces_deletion_is_never_blamed() {
    let then = |more: &[Event]| [&[owner(Added, 1, "{}"), child(Deleted, 5, "a", OWNED)], more].concat();
    let namespace =
        |yaml| event(Modified, 2, json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "ns"}}), yaml);
    assert_unjudged(KEEP, &[&then(&[owner(Deleted, 7, "{}")])], Doubt::NamespaceDeletion);
    assert_unjudged(KEEP, &[&then(&[namespace(DELETING)])], Doubt::NamespaceDeletion);
    for more in [
        &[owner(Deleted, 500, "{}")][..],
        &[child(Added, 6, "b", "{}"), owner(Deleted, 7, "{}")],
        &[namespace("{}"), owner(Deleted, 7, "{}")],
    ] {
        assert_eq!(refused(KEEP, &[&then(more)]), ["delete pods/a"]);
    }
}

#[test]
fn nothing_is_judged_by_an_owner_that_the_recording_does_not_show_at_that_moment() {
    let delete = || child(Deleted, 5, "a", "{}");
    let gap = Event { kind: Error, time: None, resource: None, object: json!({}) };
    let bare = |revision| owner(Modified, revision, "{}");
    for files in [
        &[&[owner(Added, 1, "{}"), gap, delete()][..]][..],
        &[&[owner(Added, 1, "{}")], &[delete()]],
        &[&[owner(Added, 1, "metadata: {name: other}"), delete()]],
        &[&[delete(), owner(Added, 9, "{}")]],
        &[&[bare(1), bare(2), delete()]],
    ] {
        assert_unjudged(KEEP, files, Doubt::OwnerUnknown);
    }
    let without_owners = replay(KEEP, &[&[delete()]]);
    assert_eq!(
        without_owners.not_judged,
        ["ChildGuard \"it\" is not judged: the recording holds no databases.example.com"]
    );
}

#[test]
fn a_create_needs_its_owner_and_a_listed_child_is_no_create() {
    let [added, deleted] = [owner(Added, 1, "{}"), owner(Deleted, 3, "{}")];
    let events = [added.clone(), deleted.clone(), child(Added, 2, "early", "{}"), child(Added, 4, "late", "{}")];
    assert_eq!(refused(NEEDS_OWNER, &[&events]), ["create pods/late"]);

    let old = child(Added, 99, "a", "metadata: {creationTimestamp: '1970-01-01T00:00:02Z'}");
    assert_unjudged(NEEDS_OWNER, &[&[old, added.clone(), deleted.clone()]], Doubt::Listed);
    for written_again in ["metadata: {generation: 2}", "metadata: {managedFields: [{subresource: status}]}"] {
        let events = [added.clone(), deleted.clone(), child(Added, 4, "a", written_again)];
        assert_unjudged(NEEDS_OWNER, &[&events], Doubt::Listed);
    }
}

#[test]
fn a_twin_is_one_that_is_stored_in_the_same_namespace_at_that_moment() {
    let second_after = |events: &[Event]| {
        let events = [&[owner(Added, 1, "{}")], events, &[child(Added, 9, "second", "{}")]].concat();
        refused("unique: {}", &[&events])
    };
    let first = || child(Added, 2, "first", "{}");
    assert_eq!(second_after(&[first()]), ["create pods/second"]);
    assert_eq!(second_after(&[first(), child(Deleted, 3, "first", "{}")]), NOTHING);
    assert_eq!(second_after(&[first(), child(Modified, 3, "first", DELETING)]), NOTHING);
    assert_eq!(second_after(&[child(Added, 2, "first", "metadata: {namespace: other}")]), NOTHING);
}
