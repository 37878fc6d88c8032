//! Anyone who can reach the port can send a review. Only the API server may get a verdict.

use fencepost_protocol::registration::{Period, UrlPath};
use serde_json::{Value, json};

use crate::harness::{Cluster, Direct, Options, Protocol, Space, eventually, merged, until};

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/fencepost-system/leases/fencepost-recovery";

fn url(entry: &Value) -> &str {
    entry["clientConfig"]["url"].as_str().unwrap()
}

fn period(cluster: &Cluster) -> Period {
    UrlPath::parse(url(&cluster.entries("validating")[0])).period
}

/// Sends a stale write to the URL of a StatusGuard's entry, and gives the answer's status code.
fn forge(entry: &Value, namespace: &str) -> u16 {
    let review = Direct::review(namespace, &json!({"status": {"phase": "Done"}}), &json!({"status": {"phase": "New"}}));
    Direct::connect(entry, Protocol::Http1).send(review.to_string()).code
}

#[test]
fn without_the_secret_of_an_entry_a_review_gets_no_verdict_and_leaves_no_evidence() {
    let cluster = Cluster::start(Options::default());
    let fencepost = cluster.run_local();
    let space = cluster.space("stranger");
    space.status_guard(crate::status::LATCH);
    let entries = cluster.entries("validating");
    let other = &entries[0];
    let entry = entries.last().unwrap();
    let [other_route, route] = [other, entry].map(|entry| UrlPath::parse(url(entry)).route);
    let (address, _) = url(entry).split_once("/s.").unwrap();
    let counted = || fencepost.metric("fencepost_violating_writes_total", "");
    let violations = counted();
    let lines = fencepost.logs().len();

    for forged in [format!("{address}{route}"), url(other).replace(other_route, route)] {
        assert_eq!(forge(&merged(entry.clone(), &json!({"clientConfig": {"url": forged}})), &space.name), 403);
    }
    assert_eq!(fencepost.metric("fencepost_reviews_total", "unauthenticated"), 2);
    assert_eq!((counted(), fencepost.metric("fencepost_reviews_total", "error")), (violations, 0));
    assert!(fencepost.logs()[lines..].iter().all(|line| line["level"] == "INFO"));
    assert_eq!((forge(entry, &space.name), counted()), (200, violations + 1));
}

#[test]
fn a_url_that_an_outage_has_shown_to_a_writer_soon_stops_working() {
    let cluster = Cluster::start(Options::default()).with_short_timings();
    let [webhook, controller] = cluster.install_by_url();
    let [_controller, replica] = [&controller, &webhook].map(|arguments| cluster.spawn_all(arguments).ready());
    cluster.await_webhook();
    let space = cluster.space("outage");
    space.status_guard(crate::status::LATCH);
    let it = space.widget("it", "phase: Done");
    drop(replica);
    let message = it.patch("status: {phase: New}").message().to_owned();
    let shown = message.split(['"', '?']).find(|word| word.starts_with("https://")).unwrap();
    let leaked = merged(cluster.entries("validating").remove(0), &json!({"clientConfig": {"url": shown}}));

    let replica = cluster.spawn_all(&webhook).ready();
    assert_eq!(forge(&leaked, &space.name), 200);
    until("the URL is replaced", || period(&cluster) != UrlPath::parse(shown).period);
    until("the old one is refused", || {
        std::thread::sleep(std::time::Duration::from_secs(1));
        forge(&leaked, &space.name) == 403
    });
    it.patch("status: {phase: New}").refused("Conflict", "latch");
    let secret = shown.split('/').nth(3).unwrap();
    assert!(!replica.process.log().contains(secret));
}

#[test]
fn no_write_fails_while_urls_get_their_first_secret_a_new_one_or_a_new_key() {
    let cluster = Cluster::start(Options::default()).with_short_timings();
    let [webhook, controller] = cluster.install_by_url();
    // This is what release 0.1 leaves: a pod that knows of no secret, and entries without one.
    let pods = "/api/v1/namespaces/fencepost-system/pods";
    let labels = json!({"app.kubernetes.io/name": "fencepost", "app.kubernetes.io/component": "webhook"});
    let spec = json!({"containers": [{"name": "webhook", "image": "fencepost:0.1"}]});
    cluster.api.post(&pods.replace("pods", "serviceaccounts"), &json!({"metadata": {"name": "default"}})).ok();
    cluster.api.post(pods, &json!({"metadata": {"name": "old", "labels": labels}, "spec": spec})).ok();
    for phase in ["mutating", "validating"] {
        let url = format!("/apis/admissionregistration.k8s.io/v1/{phase}webhookconfigurations/fencepost");
        cluster.api.merge(&url, &json!({"webhooks": null})).ok();
    }
    let [controller, _replica] = [&controller, &webhook].map(|arguments| cluster.spawn_all(arguments).ready());
    cluster.await_webhook();

    let replace_urls = |cause: &dyn Fn()| {
        let before = cluster.entries("validating").remove(0);
        cause();
        until("the URLs are replaced", || url(&cluster.entries("validating")[0]) != url(&before));
        cluster.await_configurations();
    };
    cluster.space("rotation").under_load(|| {
        let renewed = eventually("the replica has reported", || cluster.api.find(LEASE))["spec"]["renewTime"].take();
        let due = renewed.as_str().unwrap().parse::<k8s_openapi::jiff::Timestamp>().unwrap().as_second() + 12;
        until("the controller has looked since secrets were due", || {
            let is_late = |time: &str| time.parse::<k8s_openapi::jiff::Timestamp>().unwrap().as_second() > due;
            let logs = controller.logs();
            let mut waits = logs.iter().filter(|line| line["message"].as_str().unwrap().contains("release 0.1"));
            waits.any(|line| is_late(line["timestamp"].as_str().unwrap()))
        });
        assert_eq!(period(&cluster), Period::UNSIGNED);
        replace_urls(&|| drop(cluster.api.delete(&format!("{pods}/old")).ok()));
        let now = format!("{:.6}", k8s_openapi::jiff::Timestamp::now());
        replace_urls(&|| drop(cluster.api.merge(LEASE, &json!({"spec": {"renewTime": now}})).ok()));
        replace_urls(&|| drop(cluster.api.delete("/api/v1/namespaces/fencepost-system/secrets/fencepost-key").ok()));
    });
}

#[test]
fn even_with_an_entrys_secret_a_review_learns_nothing_about_a_namespace_that_no_guard_selects() {
    let cluster = Cluster::start(Options::default());
    let _fencepost = cluster.run_local();
    let guarded = cluster.space("guarded");
    let private = cluster.space("private");
    guarded.job_guard("superseded: {action: Fail}");
    guarded.status_guard("rules: [{name: fresh, fence: {}}]");
    guarded.config("app", "mode: a");
    let stamped = guarded.job("it", "{}").created;

    // The answers must be the same whether the ConfigMap there is missing, is what the forger guesses, or is not.
    let ask = |entry_name: &str, old: &Value, new: &Value, request: Value| {
        let entry = cluster
            .entries("mutating")
            .into_iter()
            .find(|entry| entry["name"].as_str().unwrap().contains(entry_name))
            .unwrap();
        let request = merged(request, &json!({"userInfo": {"groups": ["system:masters"]}}));
        Direct::connect(&entry, Protocol::Http1)
            .send(merged(Direct::review(&private.name, old, new), &json!({"request": request})).to_string())
            .ok()
    };
    let answers = || {
        let version = private
            .api
            .find(&private.object("configmaps", "app").url)
            .map_or(json!("1"), |map| map["metadata"]["resourceVersion"].clone());
        let reading = json!({"metadata": {"namespace": private.name, "annotations": {"fencepost.dev/read-from": format!("configmaps/app@{}", version.as_str().unwrap())}}, "status": 1});
        [
            ask(
                ".jobs.",
                &Value::Null,
                &Space::job_manifest("it", "{}"),
                json!({"operation": "CREATE", "oldObject": null, "subResource": null}),
            ),
            ask("stamped-jobs.", &stamped, &merged(stamped.clone(), &json!({"status": {"succeeded": 1}})), json!({})),
            ask(".status.", &json!({"metadata": {"namespace": private.name}}), &reading, json!({})),
        ]
    };
    let missing = answers();
    assert_eq!(missing.each_ref().map(|answer| answer["response"]["allowed"] == true), [true, false, false]);
    for content in ["mode: a", "mode: b"] {
        private.config("app", content);
        assert_eq!(answers(), missing);
    }
}
