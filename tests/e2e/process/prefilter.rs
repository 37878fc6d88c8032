//! The pre-filter changes no answer, and never errors.
//!
//! Each guard is registered twice: as the controller does it, and in a second configuration without its pre-filter. The
//! override takes a write past the first entry and into the second. Both writes are dry runs on one stored object, so
//! their answers show what each would have stored.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::harness::{Cluster, Object, Options, Reply, items, merged, race};

const BATCHES: u64 = 5;
const GUARDS: usize = 50;
const STATES: usize = 5;
const WRITES: usize = 4;
const ODD: &str = "a\"b\\c'\n";

const PATHS: [&str; 20] = [
    "/v",
    "/spec",
    "/status",
    "/status/v",
    "/status/v",
    "/status/o/v",
    "/status/o",
    "/status/m/*/v",
    "/status/m/a*",
    "/status/l/(k)/v",
    "/status/l/(k)",
    "/status/l/(k+v)",
    "/status/l/(k=a)/v",
    "/status/l/(k=1)",
    "/status/l/0/v",
    "/status/m/*/l/(k)/v",
    "/status/s/@json/v",
    "/spec/v",
    "/spec/l/(k)/v",
    "/metadata/annotations/*",
];

const COMPARING: [&str; 4] = ["Equals", "NotEquals", "LessThan", "GreaterThan"];

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

fn leaf(random: &mut Rng) -> Value {
    let usual = json!([0, 1, 2, 3, 4, "a", "b", "2026-03-01T10:00:00Z", "2026-03-01T10:00:01Z", null]);
    let unusual = json!([-1, 2.5, "3", "10", "", true, ODD, "2026-03-01T11:00:00+02:00", [], {}, ["a"], {"v": 1}, 9_007_199_254_740_993_i64]);
    let choices = if random.u8(..4) > 0 { usual } else { unusual };
    pick(random, items(&choices))
}

fn item(random: &mut Rng) -> Value {
    let key = if random.u8(..12) > 0 { pick(random, &["a", "b", "c", ODD]).into() } else { leaf(random) };
    json!({"k": key, "v": leaf(random)})
}

fn document(random: &mut Rng) -> Value {
    let mut list: Vec<_> = (0..random.usize(..4)).map(|_| item(random)).collect();
    let padding = pick(random, &[0, 0, 0, 0, 0, 0, 0, 0, 17, 400]);
    list.extend((0..padding).map(|index| json!({"k": index.to_string(), "v": 1})));
    let mut map = json!({"a": item(random), "ab": item(random), ODD: {"v": leaf(random), "l": [item(random)]}});
    (0..padding / 6).for_each(|index| map[index.to_string()] = json!({"v": 1}));
    json!({"v": leaf(random), "o": item(random), "m": map, "l": list, "s": item(random).to_string()})
}

/// One small edit somewhere inside, often to a wrong type.
fn mutate(random: &mut Rng, value: &mut Value) {
    match (random.u8(..12), value) {
        (0, Value::Array(list)) => list.reverse(),
        (1, Value::Array(list)) => list.push(item(random)),
        (2, Value::Array(list)) if !list.is_empty() => drop(list.remove(0)),
        (0, Value::Object(map)) => drop(map.remove(pick(random, &["v", "a", "k", "l"]))),
        (1, Value::Object(map)) => drop(map.insert(pick(random, &["v", "ac"]).into(), leaf(random))),
        (4.., Value::Array(list)) if !list.is_empty() => {
            let index = random.usize(..list.len().min(3));
            mutate(random, &mut list[index]);
        }
        (3.., Value::Object(map)) if !map.is_empty() => {
            let index = random.usize(..map.len().min(5));
            mutate(random, map.values_mut().rev().nth(index).unwrap());
        }
        (_, Value::String(text)) if text.starts_with('{') => *text = item(random).to_string(),
        (_, other) => *other = leaf(random),
    }
}

fn test(random: &mut Rng, operators: &[&str]) -> Value {
    let operator = pick(random, operators);
    let values = operator
        .ends_with("In")
        .then(|| json!([pick(random, &["a", "1", "true", "2.5"]), pick(random, &["b", "", ODD])]));
    let other =
        pick(random, &["/status/v", "/status/o/v", "/status/l/(k=a)/v", "/spec/v", "/v", "/metadata/generation"]);
    let from =
        COMPARING.contains(&operator).then(|| json!({"path": other, "of": pick(random, &["New", "New", "Old"])}));
    let path = if from.is_some() && random.bool() { "/status/v" } else { pick(random, &PATHS) };
    json!({"path": path, "operator": operator, "values": values, "valueFrom": from})
}

fn claim(random: &mut Rng, path: &str) -> Value {
    let counted = |path, counter| json!({"path": path, "approved": "/spec/v", "attempt": {"path": counter, "approved": "/spec/o/v"}});
    let claims = [
        json!({"path": path, "approved": "/spec/v"}),
        json!({"path": "/status/v", "approved": "/spec/v"}),
        counted("/status/v", "/status/o/v"),
        counted("/status/l/(k)/k", "/status/l/(k)/v"),
    ];
    json!({"claim": pick(random, &claims), "action": pick(random, &["Deny", "Repair"])})
}

fn rule(random: &mut Rng, name: usize, enforces: bool) -> Value {
    const ONE_SIDED: [&str; 4] = ["In", "NotIn", "Exists", "DoesNotExist"];
    let (path, usual) = (pick(random, &PATHS), pick(random, &["Deny", "Deny", "Drop", "Warn"]));
    let mut rule = match random.u8(..14) {
        0 => json!({"fence": {}, "action": usual}),
        1 | 2 => {
            json!({"generation": {"path": path, "level": pick(random, &["NotOlder", "Current"]), "allowMissing": random.bool()}, "action": usual})
        }
        3 => json!({"monotonic": {"path": path}, "action": usual}),
        4 | 5 => {
            json!({"transitions": {"path": path, "terminal": ["a", "3", ODD], "exits": [{"from": "", "to": ["b", "1"]}, {"from": "b", "to": ["", "a"]}], "allowMissing": random.bool()}, "action": usual})
        }
        6 => json!({"require": test(random, &[&ONE_SIDED[..], &["Changed", "Increased"]].concat()), "action": usual}),
        12 => json!({"require": test(random, &COMPARING), "action": usual}),
        13 => {
            let path = pick(random, &["/status/v", "/status/o/v", "/status/m/*/v", "/status/l/(k=a)/v", "/spec/v"]);
            json!({"require": {"path": path, "operator": "In", "values": [pick(random, &["a", "1", "true"])]}, "action": "Repair"})
        }
        7 => json!({"require": test(random, &["DoesNotExist"]), "action": "Repair"}),
        8 => json!({"quiet": {"paths": [path, pick(random, &PATHS)]}}),
        9 if enforces => claim(random, path),
        _ => {
            json!({"freeze": {"path": path, "allow": pick(random, &[&[][..], &["Add"], &["Change"], &["Add", "Remove"]])}, "action": pick(random, &[usual, "Repair"])})
        }
    };
    rule["name"] = format!("r{name}").into();
    if random.bool() {
        rule[pick(random, &["when", "unless"])] = json!([match random.u8(..8) {
            0 => json!({"users": [pick(random, &["admin", ODD])]}),
            1 => test(random, &["Changed", "Unchanged", "Increased", "Behind"]),
            2 | 3 => merged(test(random, &COMPARING), &json!({"of": pick(random, &["New", "Old"])})),
            _ => merged(test(random, &ONE_SIDED), &json!({"of": pick(random, &["New", "Old"])})),
        }]);
    }
    rule
}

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

/// Makes a few edits anywhere in the status and the spec.
fn scramble(random: &mut Rng, sent: &mut Value) {
    for part in ["status", "status", "status", "spec"] {
        (0..random.u8(..3)).for_each(|_| mutate(random, &mut sent[part]));
    }
    if random.u8(..4) == 0 {
        sent["v"] = leaf(random);
    }
}

/// What one run draws its guards and its writes from.
struct Draw {
    batches: u64,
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
    let setup = it.api.as_user("setup");
    let mut violations = 0;
    for _ in 0..STATES {
        let mut stored = it.get();
        stored["spec"] = document(random);
        stored["v"] = leaf(random);
        stored["metadata"]["annotations"] = json!({"a": pick(random, &["a", "b", "2"])});
        stored = setup.put(&it.url, &stored).ok();
        stored["status"] = document(random);
        (0..random.u8(..2)).for_each(|_| mutate(random, &mut stored["status"]));
        (draw.prepare)(random, &mut stored);
        stored = setup.put(&it.status_url, &stored).ok();
        for _ in 0..WRITES {
            let (mut sent, on_status) = (stored.clone(), random.u8(..4) > 0);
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
            let violated = filtered.message().contains("StatusGuard")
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
    let (metrics, mut calls) = (cluster.api.get("/metrics"), [0, 0]);
    for line in metrics.as_str().unwrap().lines() {
        if line.starts_with("apiserver_admission_webhook_admission_duration_seconds_count") && names_an_entry(line) {
            let count: usize = line.rsplit(' ').next().unwrap().parse().unwrap();
            calls[usize::from(line.contains(r#"name="twin."#))] += count;
        }
    }
    calls
}

#[test]
fn five_thousand_random_writes_are_answered_the_same_with_and_without_the_prefilter() {
    assert!(differential(&Draw { batches: BATCHES, guards: GUARDS, rule, prepare: |_, _| {}, edit: scramble }) >= 5000);
}

#[test]
fn writes_that_change_little_are_answered_the_same_under_quiet_with_and_without_the_prefilter() {
    let prepare = |random: &mut Rng, stored: &mut Value| (0..6).for_each(|_| stir(random, stored));
    differential(&Draw { batches: 10, guards: 4, rule: quiet_rule, prepare, edit: stir });
}

/// Compares the answers, and returns the number of writes.
fn differential(draw: &Draw) -> usize {
    let cluster = Cluster::start(Options::default());
    let _fencepost = cluster.run_local();
    let mut violations = 0;
    for batch in 0..draw.batches {
        let (space, mut random) = (cluster.space("differential"), Rng::with_seed(batch));
        let trial = |index| {
            let (name, resource, mode) = (
                format!("it-{index}"),
                pick(&mut random, &["widgets", "gadgets"]),
                pick(&mut random, &["Enforce", "Enforce", "Warn"]),
            );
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
    let writes = usize::try_from(draw.batches).unwrap() * draw.guards * STATES * WRITES;
    let [filtered, unfiltered] = calls(&cluster);
    println!("{writes} writes, {violations} with violations, {filtered} calls, {unfiltered} without the pre-filter");
    // A pre-filter that is always true makes as many calls as none. Each violation needs one.
    assert!((violations..unfiltered * 2 / 3).contains(&filtered), "the pre-filter must save a third of the calls");
    assert!((writes / 10..writes / 2).contains(&violations), "both kinds of write must be common");
    writes
}

#[test]
fn of_a_stamped_jobs_writes_only_its_success_reaches_the_webhook() {
    let cluster = Cluster::start(Options { controllers: true, ..Options::default() });
    let fencepost = cluster.run_local();
    let space = cluster.space("job-writes");
    space.job_guard("superseded: {action: Fail}");
    space.config("app", "mode: a");
    let history = space.api.record(&space.url("jobs"));
    let job = space.job("it", "{metadata: {labels: {a: b}}, spec: {completions: 2}}");
    job.patch("metadata: {annotations: {a: b}}").ok();
    let versions = history.up_to_version_of(&job.succeed().succeed().settles_as("Succeeded")).len();
    assert!(versions >= 8, "{versions}");
    assert_eq!(fencepost.metric("fencepost_reviews_total", r#"route="job_update""#), 1);
}
