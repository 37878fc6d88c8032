//! An exported policy gives the same answer as the webhook, and stores the same object.
//!
//! Each guard is in force twice: in the webhook, and as policies. Each of the two exempts the user who tests the other.
//! Both writes are dry runs on one stored object, so their answers show what each would have stored.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use super::random::{pick, rule, scramble, store};
use crate::harness::{Cluster, Object, Options, Reply, Space, items, merged, once_kind_is_loaded, race, scale, yaml};

const GUARDS: usize = 20;
const STATES: usize = 5;
const WRITES: usize = 4;
/// The export has a note that a longer list may be allowed unjudged.
const LONGEST_LIST: usize = 50;

fn cluster() -> Cluster {
    Cluster::start(Options { mutating_policies: true, ..Options::default() })
}

struct Trial {
    guard: Object,
    it: Object,
    spec: Value,
    /// Whether the export has warned that a `null` differs from absent.
    minds_nulls: bool,
    random: Rng,
}

/// Draws guards until one can be exported.
fn trial(space: &Space, random: &mut Rng, name: &str) -> Trial {
    loop {
        let (resource, mode) = (pick(random, &["widgets", "gadgets"]), pick(random, &["Enforce", "Enforce", "Warn"]));
        let rules: Vec<_> = (0..pick(random, &[1, 1, 2, 3])).map(|name| rule(random, name, false)).collect();
        let spec = json!({
            "target": {"group": "example.com", "resource": resource}, "objectSelector": {"matchLabels": {"it": name}},
            "mode": mode, "denyAs": pick(random, &[None, None, None, Some("Conflict")]), "rules": rules,
        });
        let exempting = |user| merged(spec.clone(), &json!({"exempt": {"users": ["setup", user]}}));
        let Ok(notes) = space.export(&exempting("webhook")) else { continue };
        let it = space.create(resource, name, &json!({"metadata": {"labels": {"it": name}}})).by(&space.cluster.admin);
        let guard = space.submit("StatusGuard", &exempting("policy"));
        return Trial { guard, it, spec, minds_nulls: notes.contains("null"), random: random.fork() };
    }
}

fn remove_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, member| !member.is_null());
            map.values_mut().for_each(remove_nulls);
        }
        Value::Array(list) => list.iter_mut().for_each(remove_nulls),
        _ => {}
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
        let (random, it, mut violations) = (&mut self.random.clone(), &self.it, 0);
        let tidy = |object: &mut Value| {
            for part in ["/spec/l", "/status/l"] {
                object
                    .pointer_mut(part)
                    .and_then(Value::as_array_mut)
                    .into_iter()
                    .for_each(|it| it.truncate(LONGEST_LIST));
            }
            if self.minds_nulls {
                remove_nulls(object);
            }
        };
        for _ in 0..STATES {
            let mut stored = store(random, it, |_, stored| tidy(stored));
            tidy(&mut stored);
            stored = it.api.as_user("setup").put(&it.url, &stored).ok();
            for _ in 0..WRITES {
                let mut sent = stored.clone();
                scramble(random, &mut sent);
                tidy(&mut sent);
                let edits = json!([{"generation": 1}, {"annotations": {"a": "3"}}, {"annotations": null}, {}, {}]);
                sent["metadata"] = merged(sent["metadata"].take(), &pick(random, items(&edits)));
                let url = pick(random, &[&it.status_url, &it.status_url, &it.status_url, &it.url]);
                let [webhook, policy] = ["webhook", "policy"].map(|user| {
                    once_kind_is_loaded(|| it.api.as_user(user).put(&format!("{url}?dryRun=All&fieldManager=a"), &sent))
                });
                violations += usize::from(!webhook.is_ok() || !webhook.warnings.is_empty());
                let is_dropped = webhook.warnings.iter().any(|warning| warning.contains("dropped"));
                if is_dropped && policy.code == 409 && stored["status"].to_string().contains("9007199254740993") {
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
    let cluster = cluster();
    let _fencepost = cluster.run_local();
    let (mut writes, mut violations) = (0, 0);
    for batch in 0..scale() {
        let (space, mut random) = (cluster.space("exported"), Rng::with_seed(batch as u64));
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
fn an_exported_guard_keeps_its_namespaces_its_modes_and_its_override() {
    let cluster = cluster();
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
