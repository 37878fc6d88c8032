//! Turns a StatusGuard into native admission policies. It is exact, or it names each rule that it cannot express.

use std::{collections::BTreeMap, sync::LazyLock};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{prefilter, violated::Violated};
use crate::{
    WriteScope,
    cel::{self, cost},
    guard::{Action, Mode, Problem, enforce_in, selector},
    names,
    path::{Path, Schema},
    registration::Served,
    status::{Guard, Rule, spec::DenyAs},
};

/// The API group of admission policies.
pub const GROUP: &str = "admissionregistration.k8s.io";

/// The API server answers a write with this resourceVersion with a 409, since no object is that old.
const CONFLICT: &str = r#"[JSONPatch{op: "add", path: "/metadata/resourceVersion", value: "1"}]"#;

/// `kubectl apply` keeps a copy of an object in an annotation, and all annotations together may have 256 KiB.
const LARGEST_POLICY: usize = 250_000;

/// A policy may have this many `matchConditions`.
const MOST_CONDITIONS: usize = 64;

/// The schema of a target that is not known. It allows any object.
static ANY_OBJECT: LazyLock<Schema> = LazyLock::new(Schema::default);

/// What is known of the cluster that the policies are for.
#[derive(Clone, Copy, Debug)]
pub struct Destination<'a> {
    /// The guard's target, if it is known.
    pub target: Option<&'a Served>,
    /// The API version of MutatingAdmissionPolicies, such as `v1beta1`, if they are served.
    pub mutating_version: Option<&'a str>,
}

/// The policies of one guard.
#[derive(Debug, Default)]
pub struct Export {
    /// Each policy, followed by its bindings.
    pub objects: Vec<Value>,
    /// What the user must know before they rely on the policies.
    pub notes: Vec<String>,
}

/// What the policy of one rule does with a violation.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    /// A ValidatingAdmissionPolicy, with the suffix of its name.
    Validate(&'static str),
    /// A MutatingAdmissionPolicy that makes the API server answer 409.
    Conflict,
    /// A MutatingAdmissionPolicy that puts the stored status back.
    Drop,
}

/// Builds the policies that do what `guard` does. Each rule has its own, and so its own cost budget.
pub fn policies(guard: &Guard, destination: Destination<'_>) -> Result<Export, Vec<Problem>> {
    let mut exporter = Exporter::new(guard, destination).map_err(|problem| vec![problem])?;
    let spec = &guard.spec;
    if let Some((enforcing, enforce_in)) = guard.enforcing_part.as_ref().zip(spec.enforce_in.as_ref()) {
        for (index, requirements) in enforce_in::complement(enforce_in).into_iter().enumerate() {
            let suffix = if index == 0 { String::new() } else { format!("-{}", index + 1) };
            exporter.add(Mode::Warn, &suffix, &narrowed(spec.namespace_selector.as_ref(), requirements));
        }
        exporter.add(Mode::Enforce, "-enforced", &narrowed(enforcing.spec.namespace_selector.as_ref(), []));
    } else {
        exporter.add(spec.mode, "", &narrowed(spec.namespace_selector.as_ref(), []));
    }
    exporter.finish()
}

/// `selector` with further requirements, and without the namespace that is never guarded.
fn narrowed(
    selector: Option<&LabelSelector>,
    more: impl IntoIterator<Item = LabelSelectorRequirement>,
) -> LabelSelector {
    let mut selector = selector.cloned().unwrap_or_default();
    let outside_kube_system = LabelSelectorRequirement {
        key: selector::NAMESPACE_NAME.to_owned(),
        operator: "NotIn".to_owned(),
        values: Some(vec![names::KUBE_SYSTEM.to_owned()]),
    };
    selector.match_expressions.get_or_insert_default().extend(more.into_iter().chain([outside_kube_system]));
    selector
}

struct Exporter<'a> {
    guard: &'a Guard,
    mutating_version: Option<&'a str>,
    versions: Vec<&'a str>,
    schemas: Vec<&'a Schema>,
    /// What a write of the status can change, if the target is known.
    status_scope: Option<WriteScope>,
    objects: Vec<Value>,
    /// Why each rule cannot be exported, by its index.
    refusals: BTreeMap<usize, String>,
}

impl<'a> Exporter<'a> {
    fn new(guard: &'a Guard, Destination { target, mutating_version }: Destination<'a>) -> Result<Self, Problem> {
        let mut exporter = Self {
            guard,
            mutating_version,
            versions: guard.spec.target.versions.iter().map(String::as_str).collect(),
            schemas: vec![&ANY_OBJECT],
            status_scope: None,
            objects: Vec::new(),
            refusals: BTreeMap::new(),
        };
        if guard.enforcing_part.is_some() && !target.is_some_and(|target| target.namespaced) {
            let why = "it needs a target that is known to have namespaces: give the CRD with --crd, or use --mode";
            return Err(Problem::new("spec.enforceIn", why));
        }
        let Some(target) = target else { return Ok(exporter) };
        let versions = target.versions_for(guard).map_err(|fault| Problem::new("spec.rules", fault.message))?;
        (exporter.versions, exporter.schemas) = versions.iter().map(|it| (it.name.as_str(), &it.schema)).unzip();
        let shape = target.shape();
        if !shape.with_subresource.is_empty() && shape.with_subresource.len() < target.versions.len() {
            let why = "only some versions have a status subresource, and a policy cannot follow a write between them";
            return Err(Problem::new("spec.target", why));
        }
        exporter.status_scope = Some(shape.scope_of("", !shape.with_subresource.is_empty()));
        Ok(exporter)
    }

    /// Adds the policies that act as under `mode`, and binds them to `namespaces`.
    fn add(&mut self, mode: Mode, binding_suffix: &str, namespaces: &LabelSelector) {
        for (index, rule) in self.guard.rules.iter().enumerate() {
            match self.policy_and_binding(rule, mode, binding_suffix, namespaces) {
                Ok([policy, binding]) => {
                    if !self.objects.contains(&policy) {
                        self.objects.push(policy);
                    }
                    self.objects.push(binding);
                }
                Err(why) => drop(self.refusals.entry(index).or_insert(why)),
            }
        }
    }

    fn policy_and_binding(
        &self,
        rule: &Rule,
        mode: Mode,
        binding_suffix: &str,
        namespaces: &LabelSelector,
    ) -> Result<[Value; 2], String> {
        let effect = self.effect(rule, mode)?;
        let mutating_version = self.mutating_version.unwrap_or_default();
        let (kind, version, suffix, mut spec) = match effect {
            Effect::Validate(suffix) => ("Validating", "v1", suffix, self.validating(rule)?),
            Effect::Conflict => ("Mutating", mutating_version, "conflict", self.conflict(rule)?),
            Effect::Drop => ("Mutating", mutating_version, "drop", self.drop_status(rule)?),
        };
        // No object that the schema allows makes a policy fail. Any other must not be refused for it.
        spec["failurePolicy"] = "Ignore".into();
        spec["matchConstraints"] = self.constraints(effect, rule);
        if spec.to_string().len() > LARGEST_POLICY {
            return Err("its policy is too large for kubectl apply: split the guard".to_owned());
        }
        let stem = policy_stem(&self.guard.common.name, &rule.name);
        let name = |more: &str| format!("{stem}.{suffix}{more}.{}", names::GROUP);
        let mut binding = json!({"policyName": name(""), "matchResources": {"namespaceSelector": namespaces}});
        if kind == "Validating" {
            binding["validationActions"] = match mode {
                Mode::Enforce if suffix == "deny" => json!(["Deny"]),
                Mode::Enforce | Mode::Warn => json!(["Warn", "Audit"]),
                Mode::Audit => json!(["Audit"]),
            };
        }
        let object = |kind: String, name: String, spec: Value| {
            let mut metadata = json!({"name": name});
            if names::is_label_value(&self.guard.common.name) {
                metadata["labels"] = json!({names::EXPORTED_FROM: self.guard.common.name});
            }
            json!({"apiVersion": format!("{GROUP}/{version}"), "kind": kind, "metadata": metadata, "spec": spec})
        };
        Ok([
            object(format!("{kind}AdmissionPolicy"), name(""), spec),
            object(format!("{kind}AdmissionPolicyBinding"), name(binding_suffix), binding),
        ])
    }

    /// Chooses the policy for a rule, or says why none can do what it does.
    fn effect(&self, rule: &Rule, mode: Mode) -> Result<Effect, String> {
        rule.check.as_policy()?;
        let is_fence = rule.check.reads_client_metadata();
        let deny_as = self.guard.spec.deny_as;
        let (effect, cause) = match (mode, rule.action) {
            (Mode::Enforce, Action::Drop) => (Effect::Drop, "action: Drop"),
            (Mode::Enforce, Action::Deny) if is_fence && deny_as == Some(DenyAs::Forbidden) => {
                return Err("only a mutating policy can fence, and its answer is a 409: remove denyAs".to_owned());
            }
            (Mode::Enforce, Action::Deny) if is_fence => (Effect::Conflict, "fence"),
            (Mode::Enforce, Action::Deny) if deny_as == Some(DenyAs::Conflict) => {
                (Effect::Conflict, "denyAs: Conflict")
            }
            _ if is_fence => {
                let fix = if mode == Mode::Enforce { "use action: Deny" } else { "export it with --mode Enforce" };
                return Err(format!("only a mutating policy can fence, and that cannot warn: {fix}"));
            }
            (_, Action::Deny) => return Ok(Effect::Validate("deny")),
            (_, Action::Drop) => return Ok(Effect::Validate("drop")),
            (_, Action::Warn | Action::Repair) => return Ok(Effect::Validate("warn")),
        };
        let why = match self.status_scope {
            _ if self.mutating_version.is_none() => {
                "needs MutatingAdmissionPolicies, which the cluster does not serve. They are beta in Kubernetes 1.34 and \
                 on by default from 1.36"
            }
            None => "needs to know whether the kind has a status subresource: give its CRD with --crd",
            Some(WriteScope::Whole | WriteScope::BuiltInStatus) if effect == Effect::Drop => {
                "needs a custom resource with a status subresource. Any other write can keep a part of its changes, and \
                 a policy cannot correct managedFields for that"
            }
            Some(scope) if scope != WriteScope::Whole && !is_on_status(rule) => "needs a rule that tests only /status",
            Some(_) => return Ok(effect),
        };
        Err(format!("{cause} {why}"))
    }

    /// CEL for whether the rule applies to this writer and this write at all.
    fn is_judged(&self, rule: &Rule) -> String {
        cel::all(self.guard.not_exempt().into_iter().chain(prefilter::more_than_finalizers(&[rule])))
    }

    fn validating(&self, rule: &Rule) -> Result<Value, String> {
        let violated = rule.violated(None, &self.schemas)?.expression;
        let path = rule.check.paths().first().map(Path::to_string).unwrap_or_default();
        let advice = rule.check.as_policy()?.advice();
        Ok(json!({
            "variables": [{"name": "isJudged", "expression": self.is_judged(rule)}],
            "validations": [{
                "expression": format!("!({violated} && variables.isJudged)"),
                "message": format!("StatusGuard {:?}, rule {:?}: {path}: {advice}", self.guard.common.name, rule.name),
                "reason": "Forbidden",
            }],
        }))
    }

    fn conflict(&self, rule: &Rule) -> Result<Value, String> {
        self.mutating(rule, &[], &[CONFLICT])
    }

    fn drop_status(&self, rule: &Rule) -> Result<Value, String> {
        // Deny beats Drop, and after a drop the other policies would find nothing left to deny.
        let denying: Vec<_> = self.guard.rules.iter().filter(|rule| rule.action == Action::Deny).collect();
        let restore = |field: &str| {
            let path = cel::quote(&format!("/{}", field.replace('.', "/")));
            format!(
                "(has(oldObject.{field}) ? [JSONPatch{{op: \"add\", path: {path}, value: oldObject.{field}}}] \
                 : has(object.{field}) ? [JSONPatch{{op: \"remove\", path: {path}}}] : [])"
            )
        };
        let restore = ["status", "metadata.managedFields"].map(restore).join(" + ");
        // A JSONPatch turns an integer above 2^53 into a string. Such a status must not be stored.
        let unless_restored = format!("object.?status == oldObject.?status ? [] : {CONFLICT}");
        self.mutating(rule, &denying, &[&restore, &unless_restored])
    }

    /// The spec of a MutatingAdmissionPolicy that applies `patches` in order, if a write violates `rule` and none of
    /// `stronger`.
    fn mutating(&self, rule: &Rule, stronger: &[&Rule], patches: &[&str]) -> Result<Value, String> {
        let condition = |name: &str, expression: &str| json!({"name": name, "expression": expression});
        let violated = rule.violated(self.status_scope, &self.schemas)?;
        let mut conditions =
            vec![condition("violated", &violated.expression), condition("judged", &self.is_judged(rule))];
        // Beside the authorizer, the test of the writer costs far less than this.
        let mut total = violated.cost + 2 * cost::AUTHORIZER;
        for other in stronger {
            let Violated { expression, cost } = other
                .violated(self.status_scope, &self.schemas)
                .map_err(|why| format!("it must yield to the rule {:?}, and {why}", other.name))?;
            conditions.push(condition(&format!("not-denied-{}", conditions.len() - 1), &cel::not(&expression)));
            total += cost;
        }
        if total > cost::CONDITIONS_BUDGET || conditions.len() > MOST_CONDITIONS {
            return Err("it must yield to the rules that deny, and one policy cannot test them all within CEL's cost \
                        budget: use action: Deny"
                .to_owned());
        }
        let mutation = |patch| json!({"patchType": "JSONPatch", "jsonPatch": {"expression": patch}});
        Ok(json!({
            "matchConditions": conditions,
            "mutations": patches.iter().map(mutation).collect::<Vec<_>>(),
            "reinvocationPolicy": "Never",
        }))
    }

    fn constraints(&self, effect: Effect, rule: &Rule) -> Value {
        let spec = &self.guard.spec;
        let main = spec.target.resource.clone();
        let status = format!("{}/status", spec.target.resource);
        let only_status = !matches!(effect, Effect::Validate(_)) || is_on_status(rule);
        let resources = match self.status_scope {
            Some(WriteScope::Whole) => vec![main],
            Some(_) if only_status => vec![status],
            _ => vec![main, status],
        };
        let versions = if self.versions.is_empty() { &["*"] } else { self.versions.as_slice() };
        let mut constraints = json!({"resourceRules": [{
            "apiGroups": [spec.target.group], "apiVersions": versions, "resources": resources, "operations": ["UPDATE"],
        }]});
        if let Some(objects) = &spec.object_selector {
            constraints["objectSelector"] = json!(objects);
        }
        constraints
    }

    fn finish(self) -> Result<Export, Vec<Problem>> {
        let rules = &self.guard.rules;
        if !self.refusals.is_empty() {
            let problem = |(index, why): (usize, String)| {
                Problem::new(format!("spec.rules[{index}]"), format!("cannot export {:?}: {why}", rules[index].name))
            };
            return Err(self.refusals.into_iter().map(problem).collect());
        }
        let mut notes = Vec::new();
        if self.status_scope.is_none() {
            notes.push(format!("no schema of {} is known, so the paths are not checked", self.guard.spec.target));
        }
        if rules.iter().any(|rule| rule.check.reads_client_metadata()) {
            notes
                .push(format!("fence checks the generation and the UID. Only the webhook checks {}", names::READ_FROM));
        }
        Ok(Export { objects: self.objects, notes })
    }
}

/// Whether only a change to the status can violate the rule.
fn is_on_status(rule: &Rule) -> bool {
    rule.triggers().into_iter().all(Path::in_status)
}

/// How the names of a rule's policy and bindings start. A digest stands for a rule's name that does not fit into them.
fn policy_stem(guard: &str, rule: &str) -> String {
    let longest = format!("{guard}.{rule}.conflict-enforced.{}", names::GROUP);
    if names::is_label(rule) && names::is_subdomain(&longest) {
        return format!("{guard}.{rule}");
    }
    let digest = Sha256::digest(rule);
    format!("{guard}.rule-{:08x}", u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{registration::ServedVersion, status::testing::compile};

    fn served(status_subresource: bool) -> Served {
        let item = json!({"type": "object", "properties": {"k": {"type": "string"}, "n": {"type": "integer"}}});
        let status = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": {
            "n": {"type": "integer", "nullable": true},
            "short": {"type": "array", "maxItems": 16, "items": item},
            "long": {"type": "array", "maxItems": 500, "items": item},
            "map": {"type": "object", "additionalProperties": item},
            "real": {"type": "number"},
            "plain": {"type": "object", "properties": {"a": {"type": "string"}}},
            "list": {"type": "array", "items": {"type": "object", "properties": {"a": {"type": "string", "nullable": true}}}},
        }});
        let root = json!({"type": "object", "properties": {"status": status, "spec": {"type": "string"}}});
        let version =
            ServedVersion { name: "v1".into(), status_subresource, schema: Schema { root, ..Schema::default() } };
        Served { custom: true, namespaced: true, versions: vec![version], ..Served::default() }
    }

    fn export(spec: &str, target: Option<&Served>) -> Result<Export, String> {
        policies(&compile(spec).unwrap(), Destination { target, mutating_version: Some("v1beta1") })
            .map_err(|problems| Problem::join(&problems))
    }

    #[test]
    fn a_rule_that_no_policy_can_express_is_refused_with_its_reason() {
        let split = served(true);
        let whole = served(false);
        for (fields, rule, target, why) in [
            ("", "freeze: {path: /status/n}, action: Repair", Some(&split), "cannot repair"),
            ("", "quiet: {paths: [/status/n]}", Some(&split), "cannot put back"),
            ("", "claim: {path: /status/n, approved: /spec}", Some(&split), "receipt"),
            ("", "leader: {lease: {namespace: a, name: b}}, when: [{users: [a]}]", Some(&split), "Lease"),
            ("", "freeze: {path: /status/s/@json/a}", Some(&split), "@json"),
            ("", "freeze: {path: /metadata}", Some(&split), "managedFields"),
            ("", "freeze: {path: /status/list}", Some(&split), "may contain a null"),
            ("", "freeze: {path: /status/untyped}", Some(&split), "give it a type"),
            ("", "freeze: {path: /status/*}", Some(&split), "may contain a null"),
            ("", "monotonic: {path: /status/long/(k)/n}", Some(&split), "/status/long a maxItems of at most"),
            ("", "monotonic: {path: /status/list/(a=x)/a}", Some(&split), "/status/list a maxItems of at most"),
            ("", "monotonic: {path: /status/map/*/n}", Some(&split), "/status/map a maxProperties of at most"),
            ("", "monotonic: {path: /status/map/*/n}", None, "maxProperties"),
            ("", "require: {path: /status/real, operator: Equals, valueFrom: {path: /spec}}", Some(&split), "one type"),
            ("", "transitions: {path: /status/v, terminal: ['[]']}", Some(&split), "spells a list"),
            ("", "require: {path: /status/m/*, operator: Equals, valueFrom: {path: /status/k/*}}", None, "wildcard"),
            ("", "fence: {}", None, "--crd"),
            ("mode: Warn", "fence: {}", Some(&split), "--mode Enforce"),
            ("denyAs: Forbidden", "fence: {}", Some(&split), "remove denyAs"),
            ("denyAs: Conflict", "freeze: {path: /spec}", Some(&split), "only /status"),
            ("", "monotonic: {path: /status/n}, action: Drop", Some(&whole), "status subresource"),
            ("", "fence: {}, when: [{path: /metadata/generation, operator: Changed}]", Some(&whole), "before the API"),
        ] {
            let error = export(
                &format!("{fields}\nrules: [{{name: a, monotonic: {{path: /status/n}}}}, {{name: b, {rule}}}]"),
                target,
            )
            .unwrap_err();
            assert!(error.contains("spec.rules[1]: cannot export \"b\"") && error.contains(why), "{rule}: {error}");
        }
    }

    #[test]
    fn a_mutating_policy_needs_a_cluster_that_serves_them() {
        let destination = Destination { target: Some(&served(true)), mutating_version: None };
        let export = |rule| policies(&compile(&format!("rules: [{{name: a, {rule}}}]")).unwrap(), destination);
        assert!(export("fence: {}").unwrap_err()[0].message.contains("does not serve"));
        assert_eq!(export("generation: {}").unwrap().objects.len(), 2);
    }

    #[test]
    fn each_rule_has_a_policy_of_its_own_with_a_valid_name() {
        let rule = |name| format!("{{name: {name}, monotonic: {{path: /status/short/(k)/n}}}}");
        let rules = ["a", "A", "a_b", "a.deny"].map(rule).join(", ");
        for fields in ["", "denyAs: Conflict"] {
            let export = export(&format!("{fields}\nrules: [{rules}]"), Some(&served(true))).unwrap();
            let policies = export.objects.iter().step_by(2).filter_map(|policy| policy["metadata"]["name"].as_str());
            let valid: std::collections::BTreeSet<_> = policies.filter(|name| names::is_subdomain(name)).collect();
            assert_eq!((valid.len(), export.notes.len()), (4, 0), "{valid:?}");
        }
    }

    #[test]
    fn a_drop_is_refused_if_the_rules_that_beat_it_could_exhaust_its_budget() {
        let denying = |index| format!("{{name: r{index}, monotonic: {{path: /status/short/(k)/n}}}}");
        let export = |count| {
            let rules: Vec<_> = (0..count).map(denying).collect();
            let spec = format!("rules: [{{name: a, generation: {{}}, action: Drop}}, {}]", rules.join(", "));
            export(&spec, Some(&served(true)))
        };
        assert!(export(2).is_ok());
        assert!(export(60).unwrap_err().contains("use action: Deny"));
    }
}
