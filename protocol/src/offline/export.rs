//! Turns a StatusGuard into native admission policies. It is exact, or it names each rule that it cannot express.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use serde_json::{Value, json};

use crate::{
    cel,
    guard::{Action, Mode, Problem, enforce_in, selector},
    names,
    path::{Path, Schema, Token},
    registration::Served,
    status::{Guard, Rule, WriteScope, exact::Reader, prefilter, rules::check::PolicyCheck, spec::DenyAs},
};

/// The API group of admission policies.
pub const GROUP: &str = "admissionregistration.k8s.io";

/// The API server answers a write with this resourceVersion with a 409, since no object is that old.
const CONFLICT: &str = r#"[JSONPatch{op: "add", path: "/metadata/resourceVersion", value: "1"}]"#;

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

/// What one policy does with a violation. Each gets its own, because a binding acts on all of a policy's rules alike.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    /// A ValidatingAdmissionPolicy, with the suffix of its name.
    Validate(&'static str),
    /// A MutatingAdmissionPolicy that makes the API server answer 409.
    Conflict,
    /// A MutatingAdmissionPolicy that puts the stored status back.
    Drop,
}

/// Builds the policies that do what `guard` does.
pub fn policies(guard: &Guard, destination: Destination<'_>) -> Result<Export, Vec<Problem>> {
    let mut exporter = Exporter::new(guard, destination).map_err(|problem| vec![problem])?;
    let spec = guard.spec();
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
    untyped: BTreeSet<String>,
    /// Why each rule cannot be exported, by its index.
    refusals: BTreeMap<usize, String>,
}

impl<'a> Exporter<'a> {
    fn new(guard: &'a Guard, Destination { target, mutating_version }: Destination<'a>) -> Result<Self, Problem> {
        let mut exporter = Self {
            guard,
            mutating_version,
            versions: guard.spec.target.versions.iter().map(String::as_str).collect(),
            schemas: Vec::new(),
            status_scope: None,
            objects: Vec::new(),
            untyped: BTreeSet::new(),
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
        if !shape.split.is_empty() && shape.split.len() < target.versions.len() {
            let why = "only some versions have a status subresource, and a policy cannot follow a write between them";
            return Err(Problem::new("spec.target", why));
        }
        exporter.status_scope = Some(shape.door("", !shape.split.is_empty()));
        Ok(exporter)
    }

    /// Adds the policies that act as under `mode`, and binds them to `namespaces`.
    fn add(&mut self, mode: Mode, binding_suffix: &str, namespaces: &LabelSelector) {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (index, rule) in self.guard.rules.iter().enumerate() {
            match self.effect(rule, mode) {
                Ok(effect) => groups.entry(effect).or_default().push((index, rule)),
                Err(why) => drop(self.refusals.insert(index, why)),
            }
        }
        for (effect, rules) in groups {
            let (kind, version, suffix, mut spec) = match effect {
                Effect::Validate(suffix) => ("Validating", "v1", suffix, self.validating(&rules)),
                Effect::Conflict => {
                    ("Mutating", self.mutating_version.unwrap_or_default(), "conflict", self.conflict(&rules))
                }
                Effect::Drop => {
                    ("Mutating", self.mutating_version.unwrap_or_default(), "drop", self.drop_status(&rules))
                }
            };
            // A policy fails if it runs out of its cost budget. That must be a miss, and not a wrong refusal.
            spec["failurePolicy"] = "Ignore".into();
            spec["matchConstraints"] = self.constraints(effect, &rules);
            let name = |more: &str| format!("{}.{suffix}{more}.{}", self.guard.name, names::GROUP);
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
                if names::is_label_value(&self.guard.name) {
                    metadata["labels"] = json!({names::EXPORTED_FROM: self.guard.name});
                }
                json!({"apiVersion": format!("{GROUP}/{version}"), "kind": kind, "metadata": metadata, "spec": spec})
            };
            let policy = object(format!("{kind}AdmissionPolicy"), name(""), spec);
            let binding = object(format!("{kind}AdmissionPolicyBinding"), name(binding_suffix), binding);
            if !self.objects.contains(&policy) {
                self.objects.push(policy);
            }
            self.objects.push(binding);
        }
    }

    /// Chooses the policy for a rule, or says why none can do what it does.
    fn effect(&self, rule: &Rule, mode: Mode) -> Result<Effect, String> {
        rule.check.as_policy()?;
        let (is_fence, deny_as) = (rule.check.reads_client_metadata(), self.guard.spec.deny_as);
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

    /// CEL for whether each of `rules` is violated. A rule that has none is refused.
    fn violated(&mut self, rules: &[(usize, &Rule)], mutating: Option<WriteScope>) -> Vec<String> {
        let mut expressions = Vec::new();
        for (index, rule) in rules {
            let reader = Reader::new(mutating, &self.schemas);
            match rule.violated_in_cel(&reader) {
                Ok(expression) => expressions.push(expression),
                Err(why) => drop(self.refusals.entry(*index).or_insert(why)),
            }
            self.untyped.extend(reader.into_untyped());
        }
        expressions
    }

    /// CEL for whether the rules apply to this writer and this write at all.
    fn is_judged(&self, rules: &[(usize, &Rule)]) -> String {
        let rules: Vec<_> = rules.iter().map(|(_, rule)| *rule).collect();
        cel::all(self.guard.not_exempt().into_iter().chain(prefilter::more_than_finalizers(&rules)))
    }

    fn validating(&mut self, rules: &[(usize, &Rule)]) -> Value {
        let violated = self.violated(rules, None);
        let validation = |((_, rule), violated): (&(usize, &Rule), String)| {
            let path = rule.check.paths().first().map(Path::to_string).unwrap_or_default();
            let advice = rule.check.as_policy().map(PolicyCheck::advice).unwrap_or_default();
            json!({
                "expression": format!("!({violated} && variables.isJudged)"),
                "message": format!("StatusGuard {:?}, rule {:?}: {path}: {advice}", self.guard.name, rule.name),
                "reason": "Forbidden",
            })
        };
        json!({
            "variables": [{"name": "isJudged", "expression": self.is_judged(rules)}],
            "validations": rules.iter().zip(violated).map(validation).collect::<Vec<_>>(),
        })
    }

    fn conflict(&mut self, rules: &[(usize, &Rule)]) -> Value {
        let violated = cel::any(self.violated(rules, self.status_scope));
        mutating(&cel::all([violated, self.is_judged(rules)]), &[CONFLICT])
    }

    fn drop_status(&mut self, rules: &[(usize, &Rule)]) -> Value {
        // Deny beats Drop, and after a drop the other policies would find nothing left to deny.
        let denying: Vec<_> = self.guard.rules.iter().enumerate().filter(|(_, it)| it.action == Action::Deny).collect();
        let [dropped, denied] = [rules, &denying].map(|rules| cel::any(self.violated(rules, self.status_scope)));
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
        mutating(&cel::all([dropped, cel::not(&denied), self.is_judged(rules)]), &[&restore, &unless_restored])
    }

    fn constraints(&self, effect: Effect, rules: &[(usize, &Rule)]) -> Value {
        let spec = &self.guard.spec;
        let (main, status) = (spec.target.resource.clone(), format!("{}/status", spec.target.resource));
        let only_status = !matches!(effect, Effect::Validate(_)) || rules.iter().all(|(_, rule)| is_on_status(rule));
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
        if !self.untyped.is_empty() {
            let paths = Vec::from_iter(self.untyped).join(", ");
            notes.push(format!(
                "no schema gives the type of {paths}. If it has a null inside, that differs from absent"
            ));
        }
        let pairs_items = |path: &Path| path.tokens().iter().any(|token| matches!(token, Token::Keyed(_)));
        for rule in rules.iter().filter(|rule| rule.triggers().into_iter().any(pairs_items)) {
            notes.push(format!(
                "rule {:?} pairs the items of a list. With more than about 50, a write can exceed CEL's cost budget, and is \
                 then allowed",
                rule.name
            ));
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

/// The spec of a MutatingAdmissionPolicy that applies `patches` in order, if `condition` holds.
fn mutating(condition: &str, patches: &[&str]) -> Value {
    let mutation = |patch| json!({"patchType": "JSONPatch", "jsonPatch": {"expression": patch}});
    json!({
        "matchConditions": [{"name": "violated", "expression": condition}],
        "mutations": patches.iter().map(mutation).collect::<Vec<_>>(),
        "reinvocationPolicy": "Never",
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{registration::ServedVersion, status::testing::compile};

    fn served(status_subresource: bool) -> Served {
        let status = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": {
            "n": {"type": "integer", "nullable": true},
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
        let (split, whole) = (served(true), served(false));
        for (fields, rule, target, why) in [
            ("", "freeze: {path: /status/n}, action: Repair", Some(&split), "cannot repair"),
            ("", "quiet: {paths: [/status/n]}", Some(&split), "cannot put back"),
            ("", "claim: {path: /status/n, approved: /spec}", Some(&split), "receipt"),
            ("", "leader: {lease: {namespace: a, name: b}}, when: [{users: [a]}]", Some(&split), "Lease"),
            ("", "freeze: {path: /status/s/@json/a}", Some(&split), "@json"),
            ("", "freeze: {path: /metadata}", Some(&split), "managedFields"),
            ("", "freeze: {path: /status/list}", Some(&split), "may contain a null"),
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
    fn only_a_value_of_unknown_type_and_a_keyed_list_get_a_note() {
        for (path, notes) in [("/status/n", 0), ("/status/plain", 0), ("/status/other", 1), ("/status/list/(a)/a", 1)] {
            let export =
                export(&format!("rules: [{{name: a, freeze: {{path: {path}}}}}]"), Some(&served(true))).unwrap();
            assert_eq!(export.notes.len(), notes, "{path}");
        }
    }
}
