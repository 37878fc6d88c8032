//! An exported policy gives the same answer as the webhook, and stores the same object.
//!
//! Each guard is in force twice: in the webhook, and as policies. Each of the two exempts the user who tests the other.
//! Both writes are dry runs on one stored object, so their answers show what each would have stored.

use std::{collections::BTreeSet, fs};

use fastrand::Rng;
use serde_json::{Value, json};

use super::random::{pick, rewrite_values, rule, scramble, store};
use crate::harness::{
    Cluster, Object, Options, Reply, Space, items, merged, once_kind_is_loaded, race, scale, until, yaml,
};

const GUARDS: usize = 20;
const STATES: usize = 5;
const WRITES: usize = 4;

struct Trial {
    guard: Object,
    it: Object,
    spec: Value,
    /// The schema that the policies were exported for. Without one, an object may hold anything.
    schema: Option<Value>,
    random: Rng,
}

/// Draws guards until one can be exported.
fn trial(space: &Space, random: &mut Rng, name: &str) -> Trial {
    let schema = (random.u8(..3) > 0).then(bounded_schema);
    loop {
        let resource = pick(random, &["widgets", "gadgets"]);
        let mode = pick(random, &["Enforce", "Enforce", "Warn"]);
        let rules: Vec<_> = (0..pick(random, &[1, 1, 2, 3])).map(|name| rule(random, name, false)).collect();
        let spec = json!({
            "target": {"group": "example.com", "resource": resource}, "objectSelector": {"matchLabels": {"it": name}},
            "mode": mode, "denyAs": pick(random, &[None, None, None, Some("Conflict")]), "rules": rules,
        });
        let exempting = |user| merged(spec.clone(), &json!({"exempt": {"users": ["setup", user]}}));
        let exported = match &schema {
            Some(schema) => space.export_for(&exempting("webhook"), schema),
            None => space.export(&exempting("webhook")),
        };
        if exported.is_err() {
            continue;
        }
        let it = space.create(resource, name, &json!({"metadata": {"labels": {"it": name}}})).by(&space.cluster.admin);
        let guard = space.submit("StatusGuard", &exempting("policy"));
        return Trial { guard, it, spec, schema, random: random.fork() };
    }
}

fn object_of(properties: &Value) -> Value {
    json!({"type": "object", "properties": properties})
}

/// A schema for the random objects, under which the rules on lists and maps export too.
fn bounded_schema() -> Value {
    let scalar = json!({"x-kubernetes-int-or-string": true});
    let list = |most, item: &Value| json!({"type": "array", "maxItems": most, "items": item});
    let inner = object_of(&json!({"k": scalar, "v": scalar}));
    let item = object_of(&json!({"k": scalar, "v": scalar, "l": list(2, &inner)}));
    let map = json!({"type": "object", "maxProperties": 40, "additionalProperties": item});
    let document = object_of(&json!({"v": scalar, "o": item, "m": map, "l": list(40, &item), "s": {"type": "string"}}));
    object_of(&json!({"v": scalar, "spec": document, "status": document}))
}

/// The part of `value` that `schema` allows.
fn allowed(schema: &Value, value: &Value) -> Option<Value> {
    let most = |keyword| schema[keyword].as_u64().map_or(usize::MAX, |most| most.try_into().unwrap());
    match (schema["type"].as_str(), value) {
        (Some("object"), Value::Object(map)) => {
            let of_member = |key: &str| schema["properties"].get(key).or(schema.get("additionalProperties"));
            let members =
                map.iter().rev().filter_map(|(key, value)| Some((key.clone(), allowed(of_member(key)?, value)?)));
            Some(members.take(most("maxProperties")).collect())
        }
        (Some("array"), Value::Array(list)) => {
            Some(list.iter().filter_map(|item| allowed(&schema["items"], item)).take(most("maxItems")).collect())
        }
        (Some("string") | None, Value::String(_)) => Some(value.clone()),
        (None, _) => value.is_i64().then(|| value.clone()),
        _ => None,
    }
}

fn has_large_integer(value: &Value) -> bool {
    match value {
        Value::Object(map) => map.values().any(has_large_integer),
        Value::Array(list) => list.iter().any(has_large_integer),
        _ => value.as_i64().is_some_and(|integer| integer > 1 << 53),
    }
}

fn brief(object: &Value) -> Value {
    merged(object.clone(), &json!({"metadata": {"managedFields": null}}))
}

fn describe(reply: &Reply) -> String {
    format!("{} {:?} {}", reply.code, reply.warnings, brief(&reply.body))
}

impl Trial {
    /// What would be stored, and which of the rules that only warn have warned. A refused write gives `None`.
    fn outcome(&self, reply: &Reply) -> Option<(Value, BTreeSet<String>)> {
        assert!([200, 403, 409].contains(&reply.code), "{reply:?}\nguard: {}", self.spec);
        let mut stored = reply.is_ok().then(|| reply.body.clone())?;
        for entry in stored["metadata"]["managedFields"].as_array_mut().into_iter().flatten() {
            entry["time"].take();
        }
        stored["metadata"]["managedFields"].as_array_mut().into_iter().for_each(|it| it.sort_by_key(Value::to_string));
        let warns = |rule: &&Value| self.spec["mode"] == "Warn" || rule["action"] == "Warn";
        let names = items(&self.spec["rules"]).iter().filter(warns).map(|rule| format!("rule {}", rule["name"]));
        Some((stored, names.filter(|name| reply.warnings.iter().any(|warning| warning.contains(name))).collect()))
    }

    /// Returns how many of the writes violated a rule.
    fn compare(&self) -> usize {
        let random = &mut self.random.clone();
        let it = &self.it;
        let mut violations = 0;
        let tidy = |object: &mut Value| {
            let Some(schema) = &self.schema else { return };
            for (field, schema) in schema["properties"].as_object().unwrap() {
                match allowed(schema, &object[field]) {
                    Some(value) => object[field] = value,
                    None => drop(object.as_object_mut().unwrap().remove(field)),
                }
            }
        };
        for _ in 0..STATES {
            let mut stored = store(random, it, |_, stored| tidy(stored));
            tidy(&mut stored);
            stored = it.api.as_user("setup").put(&it.url, &stored).ok();
            for _ in 0..WRITES {
                let mut sent = stored.clone();
                scramble(random, &mut sent);
                rewrite_values(random, &mut sent);
                tidy(&mut sent);
                let edits = json!([{"generation": 1}, {"annotations": {"a": "3"}}, {"annotations": null}, {}, {}]);
                sent["metadata"] = merged(sent["metadata"].take(), &pick(random, items(&edits)));
                let url = pick(random, &[&it.status_url, &it.status_url, &it.status_url, &it.url]);
                let [webhook, policy] = ["webhook", "policy"].map(|user| {
                    once_kind_is_loaded(|| it.api.as_user(user).put(&format!("{url}?dryRun=All&fieldManager=a"), &sent))
                });
                violations += usize::from(!webhook.is_ok() || !webhook.warnings.is_empty());
                let is_dropped = webhook.warnings.iter().any(|warning| warning.contains("dropped"));
                if is_dropped && self.spec["mode"] == "Enforce" && has_large_integer(&stored["status"]) {
                    // A JSON patch in a policy cannot carry that integer, so the write is stopped by a conflict.
                    assert_eq!(policy.code, 409, "\nguard: {}\npolicy: {}", self.spec, describe(&policy));
                    continue;
                }
                assert!(
                    self.outcome(&webhook) == self.outcome(&policy),
                    "\nguard: {}\nstored: {}\nsent to {url}: {}\nwebhook: {}\npolicy: {}",
                    self.spec,
                    brief(&stored),
                    brief(&sent),
                    describe(&webhook),
                    describe(&policy),
                );
            }
        }
        violations
    }
}

#[test]
fn random_writes_end_the_same_under_the_webhook_and_under_exported_policies() {
    let Some(cluster) = Cluster::with_policies() else { return };
    let _fencepost = cluster.run_local();
    let mut writes = 0;
    let mut violations = 0;
    for batch in 0..scale() {
        let space = cluster.space("exported");
        let mut random = Rng::with_seed(batch as u64);
        let trials: Vec<_> = (0..GUARDS).map(|index| trial(&space, &mut random, &format!("it-{index}"))).collect();
        space.in_force(trials.iter().map(|trial| &trial.guard));
        space.await_policies();
        let share = |thread| trials.iter().skip(thread).step_by(3).map(Trial::compare).sum::<usize>();
        violations += race(3, share).into_iter().sum::<usize>();
        writes += GUARDS * STATES * WRITES;
    }
    println!("{writes} writes, {violations} with violations");
    assert!((writes / 20..writes / 2).contains(&violations), "both kinds of write must be common");
}

#[test]
fn any_two_values_compare_the_same_in_the_webhook_and_in_a_policy() {
    let Some(cluster) = Cluster::with_policies() else { return };
    let _fencepost = cluster.run_local();
    let space = cluster.space("compared");
    let schema = object_of(
        &json!({"status": object_of(&json!({"v": {"x-kubernetes-int-or-string": true}, "tick": {"type": "integer"}}))}),
    );
    let when = |test: &str| format!("freeze: {{path: /status/tick}}, when: [{{path: /status/v, operator: {test}}}]");
    let stored = "valueFrom: {path: /status/v, of: Old}";
    let rules = [
        ("rises", "monotonic: {path: /status/v}".to_owned()),
        ("stays", "freeze: {path: /status/v}".to_owned()),
        ("observed", "generation: {path: /status/v}".to_owned()),
        ("equal", when(&format!("Equals, {stored}"))),
        ("greater", when(&format!("GreaterThan, {stored}"))),
        ("listed", when("In, values: [1Gi, '1']")),
    ];
    // Each rule has its own guard, so that no pre-filter can rely on another's.
    let guards = rules.each_ref().map(|(name, rule)| {
        let spec =
            |exempt| yaml(&format!("{{mode: Warn, exempt: {{users: [{exempt}]}}, rules: [{{name: {name}, {rule}}}]}}"));
        space.export_for(&spec("webhook"), &schema).unwrap();
        space.submit("StatusGuard", &spec("policy"))
    });
    space.in_force(&guards);
    space.await_policies();
    let values = json!([
        null,
        1,
        1_073_741_824,
        "1Gi",
        "1024Mi",
        "1000m",
        "-1.1k",
        "0.1",
        "100m",
        "1.1",
        "1.9",
        "1.10",
        "01",
        "1e3",
        "1E",
        "18446744073709551614",
        "18446744073709551615",
        "2024-02-29T10:00:00Z",
        "2024-02-29 12:00:01.5+02:00",
        "2100-02-29T10:00:00Z",
        "2026-03-01T10:00:60Z",
        "0001-01-01T00:00:00Z",
        "0001-01-01T00:00:00+01:00",
    ]);
    let writers = ["webhook", "policy"].map(|user| space.api.as_user(user));
    let mut fired = BTreeSet::new();
    for (index, old) in items(&values).iter().enumerate() {
        let it = space.widget(&format!("it-{index}"), &json!({"v": old}).to_string());
        for new in items(&values) {
            let [webhook, policy] = writers.each_ref().map(|writer| {
                let url = format!("{}?dryRun=All", it.status_url);
                let warnings = writer.merge(&url, &json!({"status": {"v": new, "tick": 1}})).warnings;
                let names = rules.iter().map(|(name, _)| *name);
                names
                    .filter(|name| warnings.iter().any(|it| it.contains(&format!("rule {name:?}"))))
                    .collect::<Vec<_>>()
            });
            assert_eq!(webhook, policy, "{old} to {new}");
            fired.extend(webhook);
        }
    }
    assert_eq!(fired.len(), rules.len());
}

/// The objects are as large as the refusal allows, every value in them changes, and only the last one may be stale.
#[test]
fn a_rule_is_refused_until_the_schema_has_a_bound_and_then_judges_the_costliest_object() {
    let Some(cluster) = Cluster::with_policies() else { return };
    let space = cluster.space("longest");
    let schema = |most: Option<usize>| {
        let item = object_of(&json!({"k": {"type": "string"}, "v": {"type": "string"}}));
        let list = json!({"type": "array", "maxItems": most, "items": item});
        let map = json!({"type": "object", "maxProperties": most, "additionalProperties": item});
        object_of(&json!({"status": object_of(&json!({"l": list, "m": map}))}))
    };
    let mut trials = Vec::new();
    for (name, rule, code) in [
        ("keyed", "monotonic: {path: /status/l/(k)/v}", 403),
        ("dropped", "monotonic: {path: /status/l/(k)/v}, action: Drop", 200),
        ("map", "monotonic: {path: '/status/m/k*/v'}", 403),
        (
            "whole",
            "freeze: {path: /status/l/(k)}, when: [{path: /status/l/(k)/v, operator: In, values: ['2026-03-01T10:00:01.123456789+02:00']}]",
            403,
        ),
    ] {
        let spec = yaml(&format!("{{objectSelector: {{matchLabels: {{it: {name}}}}}, rules: [{{name: a, {rule}}}]}}"));
        let refusal = space.export_for(&spec, &schema(None)).unwrap_err();
        let most: usize = refusal.split("of at most ").nth(1).unwrap().split('.').next().unwrap().parse().unwrap();
        println!("{name}: {most} entries");
        assert!(most >= 64, "{refusal}");
        assert_eq!(space.export_for(&spec, &schema(Some(most + 1))).unwrap_err().split("at most").count(), 2);
        space.export_for(&spec, &schema(Some(most))).unwrap();
        let status = move |all: u8, last: u8| {
            let item = |index| {
                let second = if index + 1 == most { last } else { all };
                json!({"k": "k".repeat(500), "v": format!("2026-03-01T10:00:0{second}.123456789+02:00")})
            };
            let map: Value = (0..most).map(|index| (format!("k{index:0500}"), item(index))).collect();
            json!({"status": {"l": (0..most).map(item).collect::<Value>(), "m": map}})
        };
        let it = space.create("widgets", name, &json!({"metadata": {"labels": {"it": name}}}));
        it.write(&status(2, 2)).ok();
        trials.push((it, status, code));
    }
    space.await_policies();
    for (it, status, code) in trials {
        let stored = it.get();
        let reply = once_kind_is_loaded(|| it.write(&status(3, 1)));
        assert_eq!(reply.code, code, "{}", it.name());
        assert!(it.get() == stored, "{}: the stale write was stored", it.name());
        assert!(it.write(&status(3, 3)).ok()["status"] == status(3, 3)["status"], "{}", it.name());
    }
}

#[test]
fn the_api_server_takes_the_policies_of_the_most_rules_and_of_the_deepest_path() {
    let Some(cluster) = Cluster::with_policies() else { return };
    let space = cluster.space("largest");
    let item = object_of(&json!({"k": {"type": "string"}, "n": {"type": "integer"}}));
    let list = json!({"type": "array", "maxItems": 16, "items": item});
    let status = json!({"type": "object", "additionalProperties": list});
    let rule = |index| json!({"name": format!("r{index}"), "monotonic": {"path": format!("/status/l{index}/(k)/n")}});
    let spec = json!({"rules": (0..64).map(rule).collect::<Value>()});
    space.export_for(&spec, &object_of(&json!({"status": status}))).unwrap();
    let deep =
        |depth| json!({"rules": [{"name": "deep", "monotonic": {"path": format!("/status/d{}", "/0".repeat(depth))}}]});
    let depth = (0..=30).rev().find(|depth| space.export(&deep(*depth)).is_ok()).unwrap();
    space.await_policies();

    let nested = |n: u8| format!("d: {}{n}{}", "[".repeat(depth), "]".repeat(depth));
    let it = space.widget("it", &format!("{{l63: [{{k: a, n: 2}}], {}}}", nested(2)));
    it.refuses("Forbidden", r#"rule "r63""#, |it| it.patch("status: {l63: [{k: a, n: 1}]}"));
    it.refuses("Forbidden", r#"rule "deep""#, |it| it.patch(&format!("status: {{{}}}", nested(1))));
}

#[test]
fn a_target_that_is_misspelt_or_cannot_be_looked_up_is_an_error_with_its_own_cause() {
    let cluster = Cluster::start(Options::default());
    let _fencepost = cluster.run_local();
    let space = cluster.space("unknown");
    let service = yaml(
        "{metadata: {name: v1.down.example.com}, spec: {group: down.example.com, version: v1, \
         groupPriorityMinimum: 100, versionPriority: 1, service: {namespace: default, name: none}}}",
    );
    space.create_global("/apis/apiregistration.k8s.io/v1/apiservices", &service);
    let fails_with = |group: &str, cause: &str| {
        let spec =
            json!({"target": {"group": group, "resource": "widgest"}, "rules": [{"name": "a", "generation": {}}]});
        let file = cluster.scratch("guard");
        fs::write(&file, space.draft("StatusGuard", "a", &spec).to_string()).unwrap();
        let output = cluster.command(&["export", "-f"]).arg(&file).output().unwrap();
        assert!(!output.status.success() && output.stdout.is_empty());
        String::from_utf8_lossy(&output.stderr).contains(cause)
    };
    assert!(fails_with("example.com", "does not serve widgest.example.com"));
    until("the API is known to be down", || fails_with("down.example.com", "v1.down.example.com is not available"));

    let spec = yaml(
        "{owner: {group: down.example.com, resource: things}, rules: [{name: a, forbid: {}, when: [{path: /spec/a, of: Owner, operator: Exists}]}]}",
    );
    let reply = space.api.post("/apis/fencepost.dev/v1alpha1/childguards", &space.draft("ChildGuard", "a", &spec));
    reply.warned("v1.down.example.com is not available");
}

#[test]
fn an_exported_guard_keeps_its_namespaces_its_modes_and_its_override() {
    let Some(cluster) = Cluster::with_policies() else { return };
    let [enforced, warned, other] = ["enforced", "warned", "other"].map(|name| cluster.space(name));
    let among = |spaces: &[&Space]| {
        let names: Vec<_> = spaces.iter().map(|space| &space.name).collect();
        json!({"matchLabels": null, "matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": names}]})
    };
    let rules = yaml("[{name: rises, monotonic: {path: /status/n}}]");
    let spec = json!({"mode": "Warn", "namespaceSelector": among(&[&enforced, &warned]), "enforceIn": among(&[&enforced]), "rules": rules});
    enforced.export(&spec).unwrap();
    enforced.await_policies();

    let [enforced, warned, other] = [&enforced, &warned, &other].map(|space| space.widget("it", "n: 2"));
    enforced.refuses("Forbidden", r#"rule "rises": /status/n: this value may not go back"#, |it| {
        it.patch("status: {n: 1}")
    });
    for (it, warnings) in [(warned, 1), (other, 0)] {
        let reply = it.patch("status: {n: 1}");
        assert_eq!((reply.code, reply.warnings.len()), (200, warnings), "{reply:?}");
    }
    let url = format!("{}?fieldManager=fencepost-override", enforced.status_url);
    assert_eq!(cluster.admin.merge(&url, &json!({"status": {"n": 1}})).ok()["status"]["n"], 1);
}
