//! The table-driven cases in tests/cases. status.yaml describes their format.

use serde_json::{Value, json};

use crate::harness::{
    Cluster, Object, Options, ReadyGuard, Space, documents, items, merged, once_kind_is_loaded, ready_guards,
};

#[derive(Clone, Copy, PartialEq)]
enum Judge {
    Webhook,
    /// What `fencepost export` prints. A policy answers 403 with a message, or 409 without one.
    Policies,
}

/// Makes the object that a case starts from.
fn store(object: &Object, head: &Value, case: &Value) {
    let stored = &case["stored"];
    let body = merged(
        json!({"metadata": stored["metadata"], "spec": merged(json!({}), &json!(stored["spec"].as_object().cloned().unwrap_or_default()))}),
        head,
    );
    let (collection, name) = object.url.rsplit_once('/').unwrap();
    object.api.post(collection, &merged(body, &json!({"metadata": {"name": name}}))).ok();
    for edit in 1..case["generation"].as_u64().unwrap_or(1) {
        object.write(&json!({"spec": {"edit": edit}})).ok();
    }
    object.write(&json!({"status": stored["status"].as_object().cloned().unwrap_or_default()})).ok();
}

/// Sends a case's write, and says how the result differs from the expected one.
fn fault(object: &Object, case: &Value, rules: &Value, judge: Judge) -> Option<String> {
    let writer = case["user"].as_str().map_or_else(|| object.clone(), |user| object.by(&object.api.as_user(user)));
    let before = object.get();
    let reply = once_kind_is_loaded(|| writer.write(&case["write"]));
    let after = object.get();
    let content = |object: &Value| {
        merged(json!({}), &json!({"status": object["status"], "annotations": object["metadata"]["annotations"]}))
    };
    let names_a_rule = items(rules).iter().any(|rule| reply.message().contains(&format!("rule {}", rule["name"])));
    let lands = |change: &Value| reply.code == 200 && content(&after) == content(&merged(before.clone(), change));
    let as_expected = match case["expect"].as_str() {
        Some("conflict" | "forbidden") if judge == Judge::Policies => {
            (reply.code == 409 || (reply.code == 403 && names_a_rule)) && after == before
        }
        Some("conflict") => reply.code == 409 && reply.body["reason"] == "Conflict" && names_a_rule && after == before,
        Some("forbidden") => {
            reply.code == 403 && reply.body["reason"] == "Forbidden" && names_a_rule && after == before
        }
        Some("unchanged") => reply.code == 200 && after == before,
        Some("lands") => lands(
            &case["write"].get("status").map_or_else(|| case["write"].clone(), |status| json!({"status": status})),
        ),
        _ => lands(&case["expect"]),
    };
    (!as_expected).then(|| {
        format!("{}: answered {} {:?}, and stored {}", case["name"], reply.code, reply.message(), content(&after))
    })
}

/// A case, with one object that its guard selects and one that none does.
struct Trial {
    case: Value,
    rules: Value,
    guarded: Object,
    unguarded: Object,
}

impl Trial {
    /// `at` gives the object of each name, and `head` its `apiVersion` and `kind`.
    fn new(case: &Value, rules: &Value, label: &str, head: &Value, at: impl Fn(&str) -> Object) -> Self {
        let name = case["name"].as_str().unwrap();
        let [guarded, unguarded] =
            [(name.to_owned(), label), (format!("{name}-unguarded"), "none")].map(|(name, label)| {
                let object = at(&name);
                store(&object, &merged(head.clone(), &json!({"metadata": {"labels": {"guard": label}}})), case);
                object
            });
        Self { case: case.clone(), rules: rules.clone(), guarded, unguarded }
    }

    fn fault(&self, judge: Judge) -> Option<String> {
        let fault = |object| fault(object, &self.case, &self.rules, judge);
        let vacuous = || self.case["expect"] != "lands" && fault(&self.unguarded).is_none();
        fault(&self.guarded).or_else(|| vacuous().then(|| format!("{}: passes without its guard", self.case["name"])))
    }
}

/// The spec of a guard, and its trials.
type Suite = (Value, Vec<Trial>);

fn assert_webhook_passes(space: &Space, suites: &[Suite]) {
    space.in_force(&suites.iter().map(|(spec, _)| space.submit("StatusGuard", spec)).collect::<Vec<_>>());
    let trials = suites.iter().flat_map(|(_, trials)| trials);
    assert_eq!(trials.filter_map(|trial| trial.fault(Judge::Webhook)).collect::<Vec<_>>(), [""; 0]);
}

/// Widens `schema` to allow `value`. Lists get the bounds that the Gateway API gives its own.
fn widen(schema: &mut Value, name: &str, value: &Value) {
    match value {
        Value::Null => {}
        Value::Object(map) => {
            schema["type"] = "object".into();
            for (key, member) in map.iter().filter(|(_, member)| !member.is_null()) {
                widen(&mut schema["properties"][key], key, member);
            }
        }
        Value::Array(list) => {
            schema["type"] = "array".into();
            schema["maxItems"] = if name == "conditions" { 8 } else { 32 }.into();
            for item in list {
                widen(&mut schema["items"], "", item);
            }
        }
        Value::Bool(_) => schema["type"] = "boolean".into(),
        Value::Number(_) | Value::String(_) => schema["x-kubernetes-int-or-string"] = true.into(),
    }
}

/// A schema that allows the objects of all trials of the rules of `spec`. A policy needs its types and bounds.
fn schema_for(spec: &Value, suites: &[Suite]) -> Value {
    let mut schema = Value::Null;
    for trial in suites.iter().flat_map(|(_, trials)| trials).filter(|trial| trial.rules == spec["rules"]) {
        widen(&mut schema, "", &trial.case["stored"]);
        widen(&mut schema, "", &trial.case["write"]);
    }
    schema
}

/// Returns how many of the guards could be exported.
fn assert_policies_pass(space: &Space, suites: &[Suite]) -> usize {
    let exports = |(spec, _): &&Suite| {
        space.export_for(spec, &schema_for(spec, suites)).inspect_err(|why| print!("{why}")).is_ok()
    };
    let exported: Vec<_> = suites.iter().filter(exports).collect();
    space.await_policies();
    let trials: Vec<_> = exported.iter().flat_map(|(_, trials)| trials).collect();
    assert_eq!(trials.iter().filter_map(|trial| trial.fault(Judge::Policies)).collect::<Vec<_>>(), [""; 0]);
    println!("{} of {} guards were exported, with {} cases", exported.len(), suites.len(), trials.len());
    exported.len()
}

#[test]
fn each_case_ends_as_expected_and_none_that_interferes_does_so_without_its_guard() {
    let space = Space::new("cases");
    assert_webhook_passes(&space, &status_cases(&space));
}

/// It has a control plane of its own, so that it cannot replace the CRDs of a project that a cluster really runs.
#[test]
fn each_ready_made_guard_stops_its_bad_writes_and_allows_its_legitimate_ones() {
    let cluster = Cluster::start(Options::default());
    let _fencepost = cluster.run_local();
    let space = cluster.space("ready-made");
    assert_webhook_passes(&space, &ready_made_cases(&space));
}

#[test]
fn each_exportable_case_ends_the_same_with_no_fencepost_in_the_cluster() {
    let Some(cluster) = Cluster::with_policies() else { return };
    let space = cluster.space("exported");
    assert!(assert_policies_pass(&space, &ready_made_cases(&space)) >= 11);
    let mut cases = status_cases(&space);
    let half = cases.len() / 2;
    // Only the webhook checks this annotation, as a note of the export says.
    cases.retain(|(_, trials)| trials[0].case["write"]["metadata"]["annotations"]["fencepost.dev/read-from"].is_null());
    assert!(assert_policies_pass(&space, &cases) >= half);
}

fn status_cases(space: &Space) -> Vec<Suite> {
    let mut suites = Vec::new();
    for case in items(&documents("tests/cases/status.yaml")[0]) {
        let name = case["name"].as_str().unwrap();
        let kind = if case["statusSubresource"] == false { "Gadget" } else { "Widget" };
        let resource = kind.to_lowercase() + "s";
        let head = json!({"apiVersion": "example.com/v1", "kind": kind});
        let trial = Trial::new(case, &case["rules"], name, &head, |name| space.object(&resource, name));
        let target = json!({"group": "example.com", "resource": resource});
        let spec =
            json!({"target": target, "objectSelector": {"matchLabels": {"guard": name}}, "rules": case["rules"]});
        suites.push((merged(spec, case.get("guard").unwrap_or(&json!({}))), vec![trial]));
    }
    suites
}

fn ready_made_cases(space: &Space) -> Vec<Suite> {
    let mut suites = Vec::new();
    for ReadyGuard { file, guard, cases } in ready_guards(space.cluster) {
        let spec = &guard["spec"];
        let kind = &cases["kind"];
        let [group, plural, name, version] =
            [&spec["target"]["group"], &spec["target"]["resource"], &kind["name"], &kind["version"]]
                .map(|text| text.as_str().unwrap());
        let split = kind["statusSubresource"] == true;
        let at = |name: &str| {
            let url = format!("/apis/{group}/{version}/namespaces/{}/{plural}/{name}", space.name);
            Object {
                api: space.api.clone(),
                status_url: if split { format!("{url}/status") } else { url.clone() },
                url,
            }
        };
        let cases = items(&cases["cases"]);
        let head = json!({"apiVersion": format!("{group}/{version}"), "kind": name});
        assert_eq!(spec["mode"], "Warn", "{file}");
        assert!(
            [true, false].iter().all(|lands| cases.iter().any(|case| (case["expect"] == "lands") == *lands)),
            "{file}"
        );
        let trials = cases.iter().map(|case| Trial::new(case, &spec["rules"], "ready-made", &head, at)).collect();
        let enforcing = json!({"mode": "Enforce", "objectSelector": {"matchLabels": {"guard": "ready-made"}}});
        suites.push((merged(spec.clone(), &enforcing), trials));
    }
    assert!(suites.len() >= 10);
    suites
}
