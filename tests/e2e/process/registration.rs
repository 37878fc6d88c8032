//! Each guard is registered or fails alone, and is Ready only while its entries are stored.

use serde_json::{Value, json};

use crate::{
    harness::{Cluster, Fencepost, Mishap, Object, Options, Proxy, condition, merged, until, yaml},
    status::LATCH,
};

const VALIDATING: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/fencepost";
const MUTATING: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/fencepost";

/// Waits until the guard's Ready condition has this reason at its current generation, and returns the message.
#[track_caller]
fn becomes(guard: &Object, reason: &str) -> String {
    let guard = guard.when(reason, |guard| {
        let ready = condition(guard, "Ready");
        ready["reason"] == reason && ready["observedGeneration"] == guard["metadata"]["generation"]
    });
    let ready = condition(&guard, "Ready");
    assert_eq!(ready["status"] == "True", reason == "Registered");
    ready["message"].as_str().unwrap().to_owned()
}

fn entries_of(cluster: &Cluster, guard: &Object) -> Vec<Value> {
    let all = ["mutating", "validating"].into_iter().flat_map(|phase| cluster.entries(phase));
    all.filter(|entry| entry["name"].as_str().unwrap().starts_with(&format!("{}.", guard.name()))).collect()
}

/// Starts a webhook, and a controller that reaches the API server through `proxy`.
fn start(cluster: &Cluster, proxy: &Proxy) -> (Fencepost, Fencepost, Vec<String>) {
    let [webhook, mut arguments] = cluster.install_by_url();
    arguments.push(format!("--kubeconfig={}", proxy.kubeconfig.display()));
    let controller = cluster.spawn_all(&arguments).ready();
    let webhook = cluster.spawn_all(&webhook).ready();
    cluster.await_webhook();
    (controller, webhook, arguments)
}

fn on(group: &str, resource: &str) -> Value {
    json!({"target": {"group": group, "resource": resource}, "rules": yaml("[{name: a, fence: {}}]")})
}

#[test]
fn a_failed_look_up_is_the_fault_of_one_guard_which_keeps_its_entries() {
    let cluster = Cluster::start(Options::default()).with_short_timings();
    let proxy = Proxy::start(&cluster);
    let (controller, _webhook, arguments) = start(&cluster, &proxy);
    let space = cluster.space("look-up");
    let deployments = space.guard("StatusGuard", &on("apps", "deployments"));
    let before = entries_of(&cluster, &deployments);
    assert!(before.len() > 1, "{before:?}");

    // An aggregated API whose Service does not exist, one OpenAPI route that fails, and one that hangs.
    let service = yaml(
        "{metadata: {name: v1.down.example.com}, spec: {group: down.example.com, version: v1, \
         groupPriorityMinimum: 100, versionPriority: 1, service: {namespace: default, name: none}}}",
    );
    space.create_global("/apis/apiregistration.k8s.io/v1/apiservices", &service);
    drop(controller);
    proxy.spoil(|_, target| match target.split('?').next() {
        Some("/openapi/v3/apis/apps/v1") => Some(Mishap::Refused(500)),
        Some("/openapi/v3/apis/batch/v1") => Some(Mishap::Unanswered),
        _ => None,
    });
    let _controller = cluster.spawn_all(&arguments).ready();
    let down = space.submit("StatusGuard", &on("down.example.com", "things"));
    let hanging = space.submit("StatusGuard", &on("batch", "cronjobs"));

    let deep =
        (0..70).fold(json!({"type": "string"}), |inner, _| json!({"type": "object", "properties": {"a": inner}}));
    let crd = json!({
        "metadata": {"name": "deeps.example.com"},
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"kind": "Deep", "plural": "deeps"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": deep}}],
        },
    });
    assert!(space.api.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &crd).is_ok());
    becomes(&space.submit("StatusGuard", &on("example.com", "deeps")), "Registered");
    space.status_guard(LATCH);
    space.widget("it", "phase: Done").refuses("Conflict", "latch", |it| it.patch("status: {phase: New}"));

    let message = becomes(&down, "LookupFailed");
    assert!(message.contains("the APIService v1.down.example.com is not available"), "{message}");
    let message = becomes(&deployments, "LookupFailed");
    assert!(message.contains("injected 500") && message.contains("earlier entries stay"), "{message}");
    assert_eq!(entries_of(&cluster, &deployments), before);
    assert!(becomes(&hanging, "LookupFailed").contains("unavailable for 6 s"));

    proxy.heal();
    becomes(&deployments, "Registered");
}

#[test]
fn a_guard_that_does_not_fit_says_so_and_the_rest_and_the_ca_go_on() {
    let cluster = Cluster::start(Options::default());
    let _fencepost = cluster.run_local();
    let space = cluster.space("full");
    let small: Vec<_> = (0..4).map(|_| space.submit("StatusGuard", &yaml(LATCH))).collect();
    space.in_force(&small);

    // Each of these takes 64 KiB, so together they are more than etcd stores.
    let names: Vec<_> = (0..64).map(|index| format!("{index}{}", "a".repeat(500))).collect();
    let exempt = json!({"exempt": {"users": names, "groups": names}});
    let large: Vec<_> = (0..25).map(|_| space.submit("StatusGuard", &merged(yaml(LATCH), &exempt))).collect();
    let is_ready = |guard: &&Object| cluster.readiness(&guard.url)["status"] == "True";
    let (fitting, left_out): (Vec<_>, Vec<_>) = large.iter().partition(is_ready);
    assert!((15..24).contains(&fitting.len()), "{}", fitting.len());
    assert!(becomes(left_out[0], "ConfigurationFull").contains("Delete guards"));
    assert!(entries_of(&cluster, left_out[0]).is_empty());

    // There is room for some edits, and the one that does not fit leaves its guard in force.
    let outgrown = small.iter().find(|guard| {
        guard.write(&json!({"spec": exempt})).ok();
        !is_ready(guard)
    });
    let outgrown = outgrown.expect("four such edits do not fit");
    assert_ne!(outgrown.name(), small[0].name());
    assert!(becomes(outgrown, "ConfigurationFull").contains("earlier entries stay"));
    assert_eq!(entries_of(&cluster, outgrown).len(), 1);

    let bundle = || entries_of(&cluster, outgrown)[0]["clientConfig"]["caBundle"].clone();
    let old = bundle();
    cluster.api.delete("/api/v1/namespaces/fencepost-system/secrets/fencepost-tls").ok();
    until("the new CA is published", || bundle() != old);
    assert!(fitting.iter().all(is_ready));

    for guard in &fitting[..2] {
        cluster.api.delete(&guard.url).ok();
    }
    becomes(outgrown, "Registered");
}

#[test]
fn a_guard_is_ready_only_while_its_entries_are_stored() {
    let cluster = Cluster::start(Options::default());
    let proxy = Proxy::start(&cluster);
    let (_controller, _webhook, _) = start(&cluster, &proxy);
    let space = cluster.space("replaced");
    let validating = space.status_guard(LATCH);
    let mutating = space.job_guard("{}");

    proxy.spoil(|method, target| {
        (method == "PATCH" && target.contains("webhookconfigurations")).then_some(Mishap::Refused(403))
    });
    cluster.api.put(VALIDATING, &merged(cluster.api.get(VALIDATING), &json!({"webhooks": null}))).ok();
    assert!(becomes(&validating, "WriteFailed").contains("injected 403"));
    // One pass reports on both guards, and a later one shows that it has ended.
    becomes(&space.submit("StatusGuard", &yaml(LATCH)), "WriteFailed");
    assert_eq!(cluster.readiness(&mutating.url)["status"], "True");

    proxy.heal();
    becomes(&validating, "Registered");
    assert_eq!(entries_of(&cluster, &validating).len(), 1);
}

#[test]
fn a_guard_of_a_later_release_harms_no_other() {
    let cluster = Cluster::start(Options::default());
    drop(cluster.run_local());
    for url in [MUTATING, VALIDATING] {
        cluster.api.merge(url, &json!({"webhooks": null})).ok();
    }
    let url = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/statusguards.fencepost.dev";
    let mut crd = cluster.api.get(url);
    let mode = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/mode/enum";
    crd.pointer_mut(mode).unwrap().as_array_mut().unwrap().push("Later".into());
    cluster.api.put(url, &crd).ok();
    let space = cluster.space("later");
    let later = space.draft("StatusGuard", "later", &merged(yaml(LATCH), &json!({"mode": "Later"})));
    let guards = "/apis/fencepost.dev/v1alpha1/statusguards";
    until("the guard is stored", || cluster.api.post(guards, &later).is_ok());

    let _fencepost = cluster.run_local();
    let ready = cluster.readiness(&format!("{guards}/later"));
    assert_eq!(ready["reason"], "Invalid");
    assert!(ready["message"].as_str().unwrap().contains("Later"), "{ready}");
    space.status_guard(LATCH);
    space.widget("it", "phase: Done").refuses("Conflict", "latch", |it| it.patch("status: {phase: New}"));
}
