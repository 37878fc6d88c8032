//! Kubernetes' own controllers finish their work under a guard that names every user as a writer.

use serde_json::json;

use super::{KEEP, stored_child};
use crate::harness::{Object, Space, until, yaml};

const EVERYONE: &str = "writers: {groups: ['system:authenticated']}";

#[test]
fn a_cascading_delete_finishes_in_each_propagation_policy() {
    let space = Space::new("cascade");
    // The garbage collector learns of a new CRD only after a while, so the owner is of a built-in kind.
    space.child_guard(&format!("{KEEP}\n{EVERYONE}\nowner: {{group: '', resource: secrets}}"));
    for policy in ["Background", "Foreground", "Orphan"] {
        let name = policy.to_lowercase();
        let owner = space.create("secrets", &name, &json!({}));
        let child = stored_child(&space, &owner, &name);
        child.refuses("Conflict", "in-use", Object::delete);
        space.api.delete_with(&owner.url, policy).ok();
        owner.gone();
        if policy == "Orphan" {
            child.when("is an orphan", |it| it["metadata"]["ownerReferences"].is_null());
            child.delete().ok();
        }
        child.gone();
    }
}

#[test]
fn a_namespace_is_deleted_although_the_owner_of_its_children_stays() {
    let space = Space::new("doomed");
    space.child_guard(&format!("{KEEP}\n{EVERYONE}\nowner: {{group: '', resource: namespaces, label: owner}}"));
    let child = space.create("configmaps", "data", &json!({"metadata": {"labels": {"owner": "default"}}}));
    child.refuses("Conflict", "in-use", Object::delete);
    let url = format!("/api/v1/namespaces/{}", space.name);
    space.api.delete(&url).ok();
    until("the namespace is gone", || space.api.find(&url).is_none());
}

#[test]
fn a_stateful_set_scales_down_and_its_remaining_pods_are_kept() {
    let space = Space::new("scale-down");
    space.child_guard(&format!(
        "{EVERYONE}
target: {{resource: pods}}
owner: {{group: apps, resource: statefulsets}}
rules:
- {{name: owned, needsOwner: {{}}}}
- name: in-use
  keep: {{}}
  when: [{{path: /metadata/name/@ordinal, operator: LessThan, valueFrom: {{path: /spec/replicas, of: Owner}}}}]"
    ));
    // No node has the label, so the pods stay pending, and a delete removes them at once.
    let spec = "{replicas: 3, podManagementPolicy: Parallel, serviceName: db, selector: {matchLabels: {app: db}}, \
        template: {metadata: {labels: {app: db}}, spec: {nodeSelector: {absent: 'true'}, containers: [{name: a, image: a}]}}}";
    let set = space.create("statefulsets", "db", &json!({"spec": yaml(spec)}));
    let pods = [0, 1, 2].map(|ordinal| space.object("pods", &format!("db-{ordinal}")));
    for pod in &pods {
        pod.when("exists", |_| true);
        pod.delete().refused("Conflict", "in-use");
    }
    set.patch("spec: {replicas: 1}").ok();
    pods[1..].iter().for_each(Object::gone);
    pods[0].delete().refused("Conflict", "in-use");
}
