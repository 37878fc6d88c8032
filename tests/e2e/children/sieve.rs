//! The four shapes of the stale-state bugs that Sieve (github.com/sieve-project/sieve) found, with the rules that
//! docs/child-guards.md gives. A Widget stands for each operator's own resource, and no operator runs.

use serde_json::json;

use super::{child_of, operator};
use crate::harness::{Object, Space, merged, yaml};

const CLAIMS: &str = "target: {resource: persistentvolumeclaims}";
const STATEFUL_SETS: &str = "target: {group: apps, resource: statefulsets}";
const BELOW_REPLICAS: &str =
    "[{path: /metadata/name/@ordinal, operator: LessThan, valueFrom: {path: /spec/replicas, of: Owner}}]";

/// Plays one bug without a guard, and then with a `keep` rule that has the predicates `when`.
///
/// The owner starts with `spec`, under which it needs the child. `release` makes the child needless, so the operator
/// rightly deletes it. The owner then returns to `spec` and gets a new child, which the operator deletes from its old view.
fn play(guard: &str, when: &str, spec: &str, release: fn(&Object), child: impl Fn(&Space<'_>, &Object) -> Object) {
    for guarded in [false, true] {
        let space = Space::new("sieve");
        if guarded {
            space.child_guard(&format!("{guard}\nrules: [{{name: needed, keep: {{}}, when: {when}}}]"));
        }
        let manifest = json!({"metadata": {"finalizers": ["example.com/cleanup"]}, "spec": yaml(spec)});
        let owner = space.create("widgets", "db", &manifest);
        let first = child(&space, &owner).by(&operator(&space));
        release(&owner);
        first.delete().ok();
        first.gone();

        if owner.is_live() {
            owner.write(&manifest).ok();
        } else {
            owner.patch("metadata: {finalizers: null}").ok();
            owner.gone();
            space.create("widgets", "db", &manifest);
        }
        let second = child(&space, &owner).by(&operator(&space));
        if guarded {
            second.delete().refused("Conflict", r#"rule "needed""#);
            assert!(second.is_live());
            // The operator is not stuck with the child: it can go as soon as it is needless again.
            release(&owner);
        }
        second.delete().ok();
        second.gone();
        owner.patch("metadata: {finalizers: null}").ok();
    }
}

fn delete(owner: &Object) {
    owner.delete().ok();
}

fn scale_down(owner: &Object) {
    owner.patch("spec: {replicas: 1}").ok();
}

/// A StatefulSet without pods, whose volumes would have 15Gi.
fn stateful_set(space: &Space<'_>, owner: &Object, labels: &str) -> Object {
    let spec = yaml(
        "spec:
  replicas: 0
  serviceName: db
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: a, image: a}]}}
  volumeClaimTemplates:
  - {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 15Gi}}}}",
    );
    space.create("statefulsets", "db", &merged(child_of(owner, &format!("labels: {labels}")), &spec))
}

#[test]
fn the_volume_of_an_owner_that_was_created_again_is_kept() {
    let guard = format!("{CLAIMS}\nowner: {{label: app.kubernetes.io/instance}}");
    play(&guard, "[]", "{}", delete, |space, _| space.volume_claim("data-db-0", "app.kubernetes.io/instance: db"));
}

#[test]
fn the_stateful_set_of_a_feature_that_is_on_again_is_kept() {
    let when = "[
  {path: /spec/replsets/(name)/name, of: Owner, operator: Equals, valueFrom: {path: /metadata/labels/replset}},
  {path: /spec/replsets/(name)/arbiter/enabled, of: Owner, operator: In, values: ['true']}]";
    // The other replica set keeps its arbiter throughout, which must not keep this one.
    let spec = "replsets: [{name: rs0, arbiter: {enabled: true}}, {name: rs1, arbiter: {enabled: true}}]";
    let turn_off = |owner: &Object| {
        let replsets = "[{name: rs0, arbiter: {enabled: false}}, {name: rs1, arbiter: {enabled: true}}]";
        owner.patch(&format!("spec: {{replsets: {replsets}}}")).ok();
    };
    play(STATEFUL_SETS, when, spec, turn_off, |space, owner| stateful_set(space, owner, "{replset: rs0}"));
}

#[test]
fn the_volume_of_a_replica_that_is_back_is_kept() {
    let guard = format!("{CLAIMS}\nowner: {{label: app}}");
    play(&guard, BELOW_REPLICAS, "replicas: 2", scale_down, |space, _| space.volume_claim("data-db-1", "app: db"));
}

#[test]
fn a_volume_that_does_not_name_its_owner_is_kept_by_a_guard_that_does() {
    let guard = format!("{CLAIMS}\nowner: {{name: db}}\nobjectSelector: {{matchLabels: {{datacenter: dc1}}}}");
    for release in [delete, scale_down] {
        play(&guard, BELOW_REPLICAS, "replicas: 2", release, |space, _| {
            let unselected = space.volume_claim("data-dc2-0", "datacenter: dc2").by(&operator(space));
            unselected.delete().ok();
            unselected.gone();
            space.volume_claim("data-dc1-1", "datacenter: dc1")
        });
    }
}

#[test]
fn a_disruption_budget_that_has_the_present_setting_is_kept() {
    let guard = "target: {group: policy, resource: poddisruptionbudgets}";
    let when =
        "[{path: /spec/maxUnavailable, operator: Equals, valueFrom: {path: /spec/maxPodUnavailable, of: Owner}}]";
    let change = |owner: &Object| {
        owner.patch("spec: {maxPodUnavailable: 4}").ok();
    };
    play(guard, when, "maxPodUnavailable: 1", change, |space, owner| {
        let budget = yaml("spec: {maxUnavailable: 1, selector: {matchLabels: {app: db}}}");
        space.create("poddisruptionbudgets", "db", &merged(child_of(owner, "{}"), &budget))
    });
}

#[test]
fn a_stateful_set_that_has_the_present_volume_size_is_kept() {
    let when = "[{path: /spec/volumeClaimTemplates/0/spec/resources/requests/storage, operator: Equals, \
        valueFrom: {path: /spec/persistence/storage, of: Owner}}]";
    let resize = |owner: &Object| {
        owner.patch("spec: {persistence: {storage: 20Gi}}").ok();
    };
    play(STATEFUL_SETS, when, "persistence: {storage: 15Gi}", resize, |space, owner| stateful_set(space, owner, "{}"));
}
