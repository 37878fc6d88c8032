//! A rule whose path is not in the schema is off alone, and whoever would turn it off is told.

use serde_json::{Map, Value, json};

use crate::{
    commands::run,
    harness::{Cluster, Mishap, Object, Options, Proxy, Reply, Space, condition, documents, eventually, until, yaml},
    process::network,
};

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const LATCH: &str = "{name: latch, transitions: {path: /status/phase, terminal: [Done]}}";
/// It would refuse every change of phase once the API server prunes `proof`.
const PROVEN: &str = "{name: proven, require: {path: /status/proof, operator: Exists}, when: [{path: /status/phase, operator: In, values: [Done]}]}";

/// A CRD of the test's own.
struct Parts<'a> {
    space: &'a Space<'a>,
    group: String,
}

impl<'a> Parts<'a> {
    fn define(space: &'a Space<'a>, fields: &[&str]) -> Self {
        let group = format!("{}.example.com", space.name);
        space.cluster.define("Part", &group, &json!([{}]));
        let parts = Self { space, group };
        parts.upgrade(fields, "").ok();
        parts
    }

    /// Gives the status exactly these fields. `count` is an integer, and the others are strings.
    fn upgrade(&self, fields: &[&str], query: &str) -> Reply {
        let kind = |field| if field == "count" { "integer" } else { "string" };
        let fields: Map<_, _> = fields.iter().map(|&field| (field.to_owned(), json!({"type": kind(field)}))).collect();
        let schema = json!({"type": "object", "properties": {"status": {"type": "object", "properties": fields}}});
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
        self.space.api.merge(&format!("{CRDS}/parts.{}{query}", self.group), &json!({"spec": {"versions": [version]}}))
    }

    fn guard(&self, rules: &[&str]) -> Object {
        let target = format!("{{group: {}, resource: parts}}", self.group);
        self.space.status_guard(&format!("{{target: {target}, rules: [{}]}}", rules.join(", ")))
    }

    fn create(&self, name: &str) -> Object {
        let collection = format!("/apis/{}/v1/namespaces/{}/parts", self.group, self.space.name);
        let part = json!({"apiVersion": format!("{}/v1", self.group), "kind": "Part", "metadata": {"name": name}});
        self.space.api.post(&collection, &part).ok();
        let url = format!("{collection}/{name}");
        Object { api: self.space.api.clone(), status_url: url.clone(), url }
    }
}

fn edit(guard: &Object, rules: &[&str]) -> Reply {
    guard.patch(&format!("spec: {{rules: [{}]}}", rules.join(", ")))
}

fn await_rule_off(guard: &Object) -> Value {
    guard.when("has a rule off", |guard| condition(guard, "Ready")["reason"] == "PathNotInSchema")
}

/// Checks that `latch` is in force and `proven` is not. The refused write reaches the webhook, and violates both.
fn assert_only_the_latch_holds(parts: &Parts<'_>, name: &str) {
    let it = parts.create(name);
    it.patch("status: {phase: Failed}").ok();
    let refusal = it.patch("status: {phase: Done}");
    refusal.refused("Conflict", r#"rule "latch""#);
    assert!(!refusal.message().contains("proven"), "{refusal:?}");
    assert_eq!(it.status()["phase"], "Failed");
    parts.create(&format!("{name}-done")).patch("status: {phase: Done}").ok();
}

#[test]
fn a_crd_that_drops_a_field_turns_off_only_the_rules_that_read_it() {
    let cluster = Cluster::start(Options::default());
    let [webhook, controller] = cluster.install_by_url();
    let _webhook = cluster.spawn_all(&webhook);
    let running = cluster.spawn_all(&controller);
    cluster.await_webhook();
    let space = cluster.space("dropped");
    let parts = Parts::define(&space, &["phase", "proof"]);
    let latch = LATCH.replace("Done", "Failed");
    let guard = parts.guard(&[PROVEN, &latch]);
    parts.create("before").refuses("Conflict", "proven", |it| it.patch("status: {phase: Done}"));

    parts.upgrade(&["phase"], "").ok();
    let stored = await_rule_off(&guard);
    cluster.await_configurations();
    assert_only_the_latch_holds(&parts, "after");
    let cause = r#"Rule "proven": /status/proof cannot exist in v1"#;
    let message = condition(&stored, "Ready")["message"].as_str().unwrap();
    assert!(message.contains(cause) && !message.contains("latch"), "{message}");
    run(&mut cluster.command(&["doctor"])).says(1, &[guard.name(), cause]);

    // An edit that moves the rules is judged rightly before the controller has seen it.
    let events = || Space::existing(&cluster, "default").events(guard.name());
    until("there is an Event", || !events().is_empty());
    drop(running);
    edit(&guard, &[&latch, PROVEN]).warned(r#"rule "proven" is still off"#);
    assert_only_the_latch_holds(&parts, "edited");
    let _running = cluster.spawn_all(&controller);
    cluster.readiness(&guard.url);

    parts.upgrade(&["phase", "proof"], "").ok();
    guard.when("is Ready", |guard| condition(guard, "Ready")["status"] == "True");
    cluster.await_configurations();
    parts.create("restored").refuses("Conflict", "proven", |it| it.patch("status: {phase: Done}"));
    assert_eq!(events(), [format!("RuleOff: {message}")]);
    Space::existing(&cluster, "default").await_event(guard.name(), "Warning", &[cause]);
}

#[test]
fn an_edit_that_would_turn_a_rule_off_is_refused() {
    let space = Space::new("misspelt");
    let parts = Parts::define(&space, &["phase", "proof"]);
    let guard = parts.guard(&[LATCH]);
    let cause = r#"spec.rules[1]: rule "proven" would be off: /status/prof cannot exist in v1, because /status has no field "prof": the nearest is "proof""#;
    guard.refuses("Invalid", cause, |guard| edit(guard, &[LATCH, &PROVEN.replace("proof", "prof")]));
    guard.refuses("Invalid", "in version v2", |guard| guard.patch("spec: {target: {versions: [v2]}}"));
    edit(&guard, &[LATCH, PROVEN]).ok();
    guard.patch("spec: {target: {resource: lates}}").warned("does not serve lates.");
}

#[test]
fn an_edit_passes_with_a_warning_if_the_webhook_cannot_look_the_target_up() {
    let cluster = Cluster::start(Options::default());
    let proxy = Proxy::start(&cluster);
    let _processes = network::start(&cluster, &proxy, 0);
    let space = cluster.space("unreadable");
    let guard = Parts::define(&space, &["phase"]).guard(&[LATCH]);
    for (mishap, cause) in [(Mishap::Refused(403), "injected 403"), (Mishap::Unanswered, "took more than 5 s")] {
        proxy.spoil(move |_, target| target.contains("/customresourcedefinitions/").then_some(mishap));
        edit(&guard, &[LATCH, PROVEN]).warned(cause);
        proxy.heal();
        edit(&guard, &[LATCH]).ok();
    }
}

#[test]
fn a_crd_that_would_turn_a_rule_off_gets_a_warning_and_is_applied() {
    let space = Space::new("crd-warning");
    let parts = Parts::define(&space, &["phase", "proof"]);
    let guard = parts.guard(&[LATCH, PROVEN]);
    // The API server gives up on the warning after a short time, so one try may go without it.
    let warnings = eventually("a dry run is warned", || {
        Some(parts.upgrade(&["phase"], "?dryRun=All").warnings).filter(|warnings| !warnings.is_empty())
    });
    assert_eq!(warnings.len(), 1, "{warnings:?}");
    assert!(["proven", guard.name(), "/status/proof"].iter().all(|text| warnings[0].contains(text)), "{warnings:?}");
    assert_eq!(parts.upgrade(&["phase", "proof", "more"], "").warnings, [""; 0]);
    parts.upgrade(&["phase"], "").ok();
    await_rule_off(&guard);

    let entries = space.cluster.entries("validating");
    let entry = entries.iter().find(|entry| entry["name"] == "crds.fencepost.dev").unwrap();
    assert_eq!((&entry["failurePolicy"], &entry["timeoutSeconds"]), (&json!("Ignore"), &json!(2)));
    assert!(entry["matchConditions"][0]["expression"].as_str().unwrap().contains(&parts.group));
}

#[test]
fn a_repair_sets_a_value_with_the_type_that_the_schema_gives() {
    let space = Space::new("typed");
    let parts = Parts::define(&space, &["phase", "proof", "count"]);
    let set = |field, value| {
        let when = "[{path: /status/phase, operator: Exists}]";
        format!(
            "{{name: {field}, require: {{path: /status/{field}, operator: In, values: ['{value}']}}, when: {when}, action: Repair}}"
        )
    };
    let guard = parts.guard(&[&set("count", "0"), &set("proof", "0")]);
    let it = parts.create("it");
    it.patch("status: {phase: Done}").warned("repaired");
    assert_eq!(it.status(), json!({"phase": "Done", "count": 0, "proof": "0"}));
    let cause = r#"/status/count is of type integer, so a repair cannot set it to "none""#;
    // The shared webhook may be busy with other tests' look-ups. It then allows an edit, with a warning.
    let edit = yaml(&format!("spec: {{rules: [{}]}}", set("count", "none")));
    let is_checked = |reply: &Reply| !reply.warnings.iter().any(|warning| warning.contains("were not checked"));
    let try_edit = || Some(guard.api.merge(&format!("{}?dryRun=All", guard.url), &edit)).filter(is_checked);
    eventually("the edit is checked", try_edit).refused("Invalid", cause);
}

#[test]
fn a_rule_that_can_never_be_violated_is_refused_and_a_stored_one_is_off_alone() {
    const NEVER: &str = "{name: never, freeze: {path: /metadata/deletionTimestamp}}";
    let cause = "the rule can never be violated, because no client's update changes /metadata/deletionTimestamp";
    let cluster = Cluster::start(Options::default());
    let space = cluster.space("never");
    for crd in documents("manifests/chart/files/crds.yaml") {
        cluster.api.post(CRDS, &crd).ok();
    }
    let guards = "/apis/fencepost.dev/v1alpha1/statusguards";
    until("the CRD is served", || cluster.api.reachable(guards));
    let spec = yaml(&format!("rules: [{NEVER}, {LATCH}]"));
    let stored = space.submit("StatusGuard", &spec);

    let _fencepost = cluster.run_local();
    let ready = cluster.readiness(&stored.url);
    assert!(ready["reason"] == "RuleCannotFire" && ready["message"].as_str().unwrap().contains(cause), "{ready}");
    cluster.await_configurations();
    space.widget("it", "phase: Done").refuses("Conflict", "latch", |it| it.patch("status: {phase: New}"));
    edit(&stored, &[NEVER, LATCH, PROVEN]).warned(r#"rule "never" is still off"#);
    cluster.api.post(guards, &space.draft("StatusGuard", "new", &spec)).refused("Invalid", cause);
}
