//! The pre-filter changes no answer, and never errors.
//!
//! Each guard is registered twice: as the controller does it, and in a second configuration without its pre-filter. The
//! override takes a write past the first entry and into the second. Both writes are dry runs on one stored object, so
//! their answers show what each would have stored.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::random::{mutate, pick, rule, scramble, store};
use crate::harness::{Cluster, Object, Options, Reply, documents, items, merged, race, scale};

const GUARDS: usize = 50;
const STATES: usize = 5;
const WRITES: usize = 4;

/// Paths that end at a value, and then those that end at a list's item.
const QUIET_PATHS: [&str; 16] = [
    "/v",
    "/spec/v",
    "/status/v",
    "/status/v",
    "/status/o/v",
    "/status/o",
    "/status/m/*/v",
    "/status/m/a*/v",
    "/status/l/(k)/v",
    "/status/l/(k)/v",
    "/status/l/(k=a)/v",
    "/status/l/0/v",
    "/status/s/@json/v",
    "/metadata/annotations/*",
    "/status/l/(k)",
    "/status/l/(k+v)",
];

/// Mostly `quiet` rules, with many paths, so that a write often changes nothing else.
fn quiet_rule(random: &mut Rng, name: usize, enforces: bool) -> Value {
    let other = rule(random, name, enforces);
    if name > 0 && random.bool() {
        return other;
    }
    let options =
        json!([{}, {}, {"every": "1s"}, {"every": "1m"}, {"onlyIds": true}, {"every": "1m", "onlyIds": true}]);
    let mut quiet = pick(random, items(&options));
    let paths = if quiet == json!({}) { &QUIET_PATHS[..] } else { &QUIET_PATHS[..14] };
    quiet["paths"] = (0..random.usize(3..10)).map(|_| pick(random, paths)).collect();
    let action = pick(random, &["Repair", "Repair", "Repair", "Warn"]);
    json!({"name": other["name"], "quiet": quiet, "action": action, "unless": other["unless"]})
}

/// Edits what `quiet` rules name, and sometimes something else.
fn stir(random: &mut Rng, sent: &mut Value) {
    let values = json!([
        ["2026-03-01T10:00:00Z", "2026-03-01T10:00:59.5Z", "2026-03-01T10:01:00Z", "2026-03-01T12:01:00+02:00"],
        ["2026-02-30T10:00:00Z", "2028-02-29T10:00:00Z", "2026-03-01T10:00:60Z", "9999-01-01T00:00:00Z"],
        ["no 1", "no 22", "no 6f1c2a90-77d1-4e0b-beef-0c1d2e3f4a5b", "no deadbeefcafe", "yes 1", "no_1"],
        [1, 2.5, true, "1 ".repeat(600), "2 ".repeat(600)],
    ]);
    let places = ["/status/v", "/status/o/v", "/status/m/a/v", "/status/l/0/v", "/status/l/1/v", "/spec/v"];
    for _ in 0..random.u8(1..3) {
        let Some(value) = sent.pointer_mut(pick(random, &places)) else { continue };
        let family = items(&values).iter().find(|family| items(family).contains(value));
        let family = family.filter(|_| random.u8(..5) > 0).unwrap_or(&values[pick(random, &[0, 0, 1, 2, 2, 3])]);
        *value = pick(random, items(family));
    }
    match (random.u8(..6), sent.pointer_mut("/status/l")) {
        (0 | 1, Some(Value::Array(list))) => random.shuffle(list),
        (2, _) => mutate(random, &mut sent["status"]),
        _ => {}
    }
}

/// What one run draws its guards and its writes from.
struct Draw {
    batches: usize,
    /// How many guards a batch has. The API server must compile all their pre-filters within one request.
    guards: usize,
    rule: fn(&mut Rng, usize, bool) -> Value,
    /// Edits the stored object before the writes.
    prepare: fn(&mut Rng, &mut Value),
    edit: fn(&mut Rng, &mut Value),
}

/// Whether `text` names an entry that judges writes by a StatusGuard.
fn names_an_entry(text: &str) -> bool {
    text.contains(".status.fencepost.dev") || text.contains(".quiet.fencepost.dev")
}

/// What the client sees, apart from its own field manager's name and time, and which of the entries answered.
fn answer(mut reply: Reply) -> (u16, Value, Vec<String>) {
    if !reply.is_ok() {
        reply.body["message"] =
            reply.message().replacen("webhook \"twin.", "webhook \"", 1).replacen(".quiet.", ".status.", 1).into();
    }
    let has_receipt = reply.has_receipt("a");
    reply.body["metadata"]["managedFields"] = has_receipt.into();
    (reply.code, reply.body, reply.warnings)
}

/// Returns how many of the writes violated a rule.
fn compare(random: &mut Rng, it: &Object, spec: &Value, draw: &Draw) -> usize {
    let mut violations = 0;
    for _ in 0..STATES {
        let stored = store(random, it, draw.prepare);
        for _ in 0..WRITES {
            let mut sent = stored.clone();
            let on_status = random.u8(..4) > 0;
            (draw.edit)(random, &mut sent);
            if random.u8(..6) == 0 && sent["status"].is_object() {
                // Chance alone seldom writes the approved value.
                sent["status"]["v"] = pick(random, &[&stored, &sent])["spec"]["v"].clone();
            }
            let edits = json!([{"generation": 1}, {"annotations": {"a": "3"}}, {"annotations": null}, {"annotations": {"fencepost.dev/claim": "a"}}, {"annotations": {"fencepost.dev/read-from": "configmaps/a@1"}}, {}, {}, {}]);
            sent["metadata"] = merged(sent["metadata"].take(), &pick(random, items(&edits)));
            let url = if on_status { &it.status_url } else { &it.url };
            let [filtered, unfiltered] = ["operator", "fencepost-override"]
                .map(|manager| it.api.put(&format!("{url}?dryRun=All&fieldManager={manager}"), &sent));
            let violated = filtered.is_denied_with("StatusGuard")
                || filtered.warnings.iter().any(|warning| warning.contains("StatusGuard"));
            assert!(filtered.is_ok() || violated, "{filtered:?}\nguard: {spec}");
            assert_eq!(
                answer(filtered),
                answer(unfiltered),
                "\nguard: {spec}\nstored: {stored}\nsent to {url}: {sent}"
            );
            violations += usize::from(violated);
        }
    }
    violations
}

/// How often the API server has called the entries of StatusGuards: Fencepost's own, and their unfiltered twins.
fn calls(cluster: &Cluster) -> [usize; 2] {
    let metrics = cluster.api.get("/metrics");
    let mut calls = [0, 0];
    for line in metrics.as_str().unwrap().lines() {
        if line.starts_with("apiserver_admission_webhook_admission_duration_seconds_count") && names_an_entry(line) {
            let count: usize = line.rsplit(' ').next().unwrap().parse().unwrap();
            calls[usize::from(line.contains(r#"name="twin."#))] += count;
        }
    }
    calls
}

#[test]
fn random_writes_are_answered_the_same_with_and_without_the_prefilter() {
    differential(&Draw { batches: scale(), guards: GUARDS, rule, prepare: |_, _| {}, edit: scramble });
}

#[test]
fn random_writes_that_change_little_are_answered_the_same_under_quiet_with_and_without_the_prefilter() {
    let prepare = |random: &mut Rng, stored: &mut Value| (0..6).for_each(|_| stir(random, stored));
    differential(&Draw { batches: 3 * scale(), guards: 4, rule: quiet_rule, prepare, edit: stir });
}

/// Compares the answers, and the numbers of calls.
fn differential(draw: &Draw) {
    let cluster = Cluster::start(Options::default());
    let _fencepost = cluster.run_local();
    // The twins keep the URLs that they are made with, and a replica's start has those replaced once.
    cluster.await_new_urls(k8s_openapi::jiff::Timestamp::UNIX_EPOCH);
    // The API server may have counted calls for an earlier test.
    let earlier = calls(&cluster);
    let mut violations = 0;
    for batch in 0..draw.batches {
        let space = cluster.space("differential");
        let mut random = Rng::with_seed(batch as u64);
        let trial = |index| {
            let name = format!("it-{index}");
            let resource = pick(&mut random, &["widgets", "gadgets"]);
            let mode = pick(&mut random, &["Enforce", "Enforce", "Warn"]);
            let rules: Vec<_> = (0..pick(&mut random, &[1, 1, 2, 6]))
                .map(|name| (draw.rule)(&mut random, name, mode == "Enforce"))
                .collect();
            let target = json!({"group": "example.com", "resource": resource});
            let spec = json!({"target": target, "mode": mode, "objectSelector": {"matchLabels": {"it": name}}, "exempt": {"users": ["setup"]}, "rules": rules});
            let it = space.create(resource, &name, &json!({"metadata": {"labels": {"it": name}}})).by(&cluster.admin);
            (space.submit("StatusGuard", &spec), it, spec, random.fork())
        };
        let trials: Vec<_> = (0..draw.guards).map(trial).collect();
        space.in_force(trials.iter().map(|(guard, ..)| guard));
        for phase in ["Mutating", "Validating"] {
            let entries = cluster
                .entries(&phase.to_lowercase())
                .into_iter()
                .filter(|entry| names_an_entry(entry["name"].as_str().unwrap()));
            let only = json!({"matchConditions": [{"name": "overridden", "expression": "has(request.options.fieldManager) && request.options.fieldManager == 'fencepost-override'"}]});
            let entries = entries.map(|mut entry| {
                entry["name"] = format!("twin.{}", entry["name"].as_str().unwrap()).into();
                merged(entry, &only)
            });
            // Its name sorts first, so that it is called before the annotations are stripped.
            let twin = json!({"metadata": {"name": format!("a-{batch}")}, "webhooks": entries.collect::<Vec<_>>()});
            space.create_global(
                &format!("/apis/admissionregistration.k8s.io/v1/{}webhookconfigurations", phase.to_lowercase()),
                &twin,
            );
        }
        cluster.await_configurations();
        let share = |thread| {
            trials
                .iter()
                .skip(thread)
                .step_by(3)
                .map(|(_, it, spec, random)| compare(&mut random.clone(), it, spec, draw))
                .sum::<usize>()
        };
        violations += race(3, share).into_iter().sum::<usize>();
    }
    let writes = draw.batches * draw.guards * STATES * WRITES;
    let now = calls(&cluster);
    let [filtered, unfiltered] = [now[0] - earlier[0], now[1] - earlier[1]];
    println!("{writes} writes, {violations} with violations, {filtered} calls, {unfiltered} without the pre-filter");
    // A pre-filter that is always true makes as many calls as none. Each violation needs one.
    assert!((violations..unfiltered * 2 / 3).contains(&filtered), "the pre-filter must save a third of the calls");
    assert!((writes / 10..writes / 2).contains(&violations), "both kinds of write must be common");
}

#[test]
fn a_healthy_write_to_the_largest_route_lands_while_the_webhook_is_down() {
    let cluster = Cluster::start(Options::default());
    let fencepost = cluster.run_local();
    let space = cluster.space("routes");
    let rules = &documents("manifests/guards/gateway-api-httproutes.yaml")[0]["spec"]["rules"];
    let guard = space.guard("StatusGuard", &json!({"rules": rules}));
    assert_eq!(guard.status()["unfilteredRules"], json!(null));
    let status = |all: i64, last: Option<i64>| {
        let condition = |index| json!({"type": format!("{index:0253}"), "observedGeneration": all});
        let parent = |index| {
            let reference =
                json!({"group": "g", "kind": "k", "namespace": "n", "name": format!("{index:0253}"), "port": 80});
            json!({"parentRef": reference, "controllerName": "c".repeat(253), "conditions": (0..8).map(condition).collect::<Value>()})
        };
        let mut parents: Value = (0..32).map(parent).collect();
        parents[31]["conditions"][7]["observedGeneration"] = json!(last);
        json!({"status": {"parents": parents}})
    };
    let it = space.widget("it", "{}");
    it.write(&status(1, Some(1))).ok();
    for edit in 2..=3 {
        it.write(&json!({"spec": {"edit": edit}})).ok();
    }
    it.write(&status(2, Some(2))).ok();
    it.refuses("Conflict", "conditions-not-older", |it| it.write(&status(3, Some(1))));

    drop(fencepost);
    it.write(&status(3, Some(3))).ok();
    it.write(&status(3, None)).ok();
}

#[test]
fn of_a_stamped_jobs_writes_only_its_success_reaches_the_webhook() {
    let cluster = Cluster::start(Options { controllers: true, audit: true, ..Options::default() });
    let _fencepost = cluster.run_local();
    let space = cluster.space("job-writes");
    space.job_guard("superseded: {action: Fail}");
    space.config("app", "mode: a");
    let history = space.api.record(&space.url("jobs"));
    let job = space.job("it", "{metadata: {labels: {a: b}}, spec: {completions: 2}}");
    job.patch("metadata: {annotations: {a: b}}").ok();
    job.patch("metadata: {labels: {c: d}}").ok();
    let versions = history.up_to_version_of(&job.succeed().succeed().settles_as("Succeeded")).len();
    assert!(versions >= 8, "{versions}");

    // The API server may review one write twice, and also reviews a write that it then finds stale.
    let is_reviewed = |event: &Value| {
        let mut annotations = event["annotations"].as_object().into_iter().flat_map(Map::keys);
        annotations.any(|key| key.starts_with("mutation.webhook.admission.k8s.io/"))
    };
    let mut reviewed = cluster.plane().audit();
    reviewed
        .retain(|event| event["objectRef"]["resource"] == "jobs" && event["verb"] != "create" && is_reviewed(event));
    for event in &reviewed {
        assert_eq!(event["user"]["username"], "system:serviceaccount:kube-system:job-controller", "{event}");
    }
    reviewed.retain(|event| event["responseStatus"]["code"] != 409);
    assert_eq!(reviewed.len(), 1, "{reviewed:#?}");
}
