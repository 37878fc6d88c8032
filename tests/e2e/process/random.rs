//! Seeded rules, objects and edits for the differential tests. Many of the values have a type that no rule expects.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::harness::{Object, items, merged};

const ODD: &str = "a\"b\\c'\n";

const PATHS: [&str; 21] = [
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
    "/status/l/(k)/l/(k)/v",
    "/status/s/@json/v",
    "/spec/v",
    "/spec/l/(k)/v",
    "/metadata/annotations/*",
];

const COMPARING: [&str; 4] = ["Equals", "NotEquals", "LessThan", "GreaterThan"];

pub fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

fn leaf(random: &mut Rng) -> Value {
    let usual = json!([0, 1, 2, 3, 4, "a", "b", "2026-03-01T10:00:00Z", "2026-03-01T10:00:01Z", null]);
    let unusual = json!([-1, 2.5, "3", "10", "", true, ODD, "2026-03-01T11:00:00+02:00", [], {}, ["a"], {"v": 1}, 9_007_199_254_740_993_i64]);
    let spellings = json!(["1Gi", "1024Mi", "1000m", "2500m", "1.9", "1.10", "2026-02-30T10:00:00Z"]);
    let choices = pick(random, &[&usual, &usual, &usual, &usual, &usual, &unusual, &unusual, &spellings]);
    pick(random, items(choices))
}

fn item(random: &mut Rng) -> Value {
    let key = if random.u8(..12) > 0 { pick(random, &["a", "b", "c", ODD]).into() } else { leaf(random) };
    let mut made = json!({"k": key, "v": leaf(random)});
    if random.u8(..4) == 0 {
        made["l"] = json!([item(random), item(random)]);
    }
    made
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
pub fn mutate(random: &mut Rng, value: &mut Value) {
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

pub fn rule(random: &mut Rng, name: usize, enforces: bool) -> Value {
    const ONE_SIDED: [&str; 4] = ["In", "NotIn", "Exists", "DoesNotExist"];
    let path = pick(random, &PATHS);
    let usual = pick(random, &["Deny", "Deny", "Drop", "Warn"]);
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

/// Makes a few edits anywhere in the status and the spec.
pub fn scramble(random: &mut Rng, sent: &mut Value) {
    for part in ["status", "status", "status", "spec"] {
        (0..random.u8(..3)).for_each(|_| mutate(random, &mut sent[part]));
    }
    if random.u8(..4) == 0 {
        sent["v"] = leaf(random);
    }
}

/// Replaces half of the values that the rules' paths end at, however far down a list or a map they lie.
pub fn rewrite_values(random: &mut Rng, value: &mut Value) {
    match value {
        Value::Array(list) => list.iter_mut().for_each(|item| rewrite_values(random, item)),
        Value::Object(map) => {
            for (key, member) in map {
                if key == "v" && random.bool() {
                    *member = leaf(random);
                } else {
                    rewrite_values(random, member);
                }
            }
        }
        _ => {}
    }
}

/// Gives the object a random spec and status. `prepare` may edit it before the status is stored.
pub fn store(random: &mut Rng, it: &Object, prepare: impl Fn(&mut Rng, &mut Value)) -> Value {
    let setup = it.api.as_user("setup");
    let mut stored = it.get();
    stored["spec"] = document(random);
    stored["v"] = leaf(random);
    stored["metadata"]["annotations"] = json!({"a": pick(random, &["a", "b", "2"])});
    stored = setup.put(&it.url, &stored).ok();
    // To `quiet`, a write in the second of an edit is news. Mostly, the edit is therefore made to look old.
    if random.u8(..8) > 0 {
        for entry in stored["metadata"]["managedFields"].as_array_mut().into_iter().flatten() {
            entry["time"] = "2020-01-01T00:00:00Z".into();
        }
        stored = setup.put(&it.url, &stored).ok();
    }
    stored["status"] = document(random);
    (0..random.u8(..2)).for_each(|_| mutate(random, &mut stored["status"]));
    prepare(random, &mut stored);
    setup.put(&it.status_url, &stored).ok()
}
