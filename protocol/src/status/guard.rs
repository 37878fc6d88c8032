//! Checks a StatusGuard, and compiles it into the form that judges writes.

use std::sync::Arc;

use kube::ResourceExt;
use serde_json::json;

use super::{
    reads,
    rules::{
        self, RuleSpec,
        check::{Check, Scope},
    },
    spec::{StatusGuard, StatusGuardSpec},
};
use crate::{
    cel,
    guard::{
        Action, Common, Mode, Problem, RuleId,
        predicate::{Predicate, operator::Test},
    },
    partial::Reads,
    path::Path,
    registration::Phase,
};

/// A StatusGuard that is known to be valid.
#[derive(Clone, Debug)]
pub struct Guard {
    /// What every kind of guard has.
    pub common: Arc<Common>,
    /// The spec that it was compiled from.
    pub spec: StatusGuardSpec,
    /// The guard that judges in the namespaces of `enforceIn`.
    pub enforcing_part: Option<Arc<Self>>,
    pub(crate) rules: Vec<Rule>,
    reads: Arc<Reads>,
}

/// A rule that is known to be valid, with its defaults filled in.
#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub name: String,
    pub(crate) check: Arc<dyn Check>,
    pub(crate) when: Vec<Predicate>,
    pub(crate) unless: Vec<Predicate>,
    pub(crate) action: Action,
    pub(crate) phase: Phase,
    /// Whether the schema says that the value which a repair sets is a string.
    pub(super) sets_string: bool,
}

impl Guard {
    /// Finds every problem that shows without the target's schema.
    pub fn compile(guard: &StatusGuard) -> Result<Self, Vec<Problem>> {
        let name = guard.name_any();
        let spec = &guard.spec;
        let written = json!(spec);
        let mut problems = Vec::new();
        let mut common = Common::compile(&name, &written, &mut problems);
        problems.extend(spec.target.check_guardable().err());
        problems.extend(Problem::check_rule_names(spec.rules.iter().map(|rule| &rule.name)));

        let mut rules = Problem::compile_rules(problems, &spec.rules, |rule| Rule::compile(rule, spec))?;
        // Outside Enforce a repair is not applied, so the validating phase would judge the unrepaired object and report
        // what Enforce would not. All rules therefore run in the mutating phase.
        if spec.mode != Mode::Enforce && rules.iter().any(|rule| rule.phase == Phase::Mutating) {
            for rule in &mut rules {
                rule.phase = Phase::Mutating;
            }
        }
        let with_owners = rules.iter().any(Rule::needs_owners);
        let reads = Arc::new(reads::of_paths(rules.iter().flat_map(Rule::reads), with_owners));
        let scope = json!([spec.target, spec.namespace_selector, spec.object_selector, spec.exempt]);
        common.rule_ids = spec.rules.iter().map(|rule| RuleId::new(&rule.name, &json!([scope, rule]))).collect();
        let compile = |spec| Self::compile(&StatusGuard::new(&name, spec));
        let enforcing_part = common.enforcing_part(&written, compile, |part| &mut part.common)?;
        Ok(Self { common: common.into(), spec: spec.clone(), enforcing_part, rules, reads })
    }

    /// What its rules read of a write's two objects.
    pub fn reads(&self) -> &Reads {
        &self.reads
    }

    /// CEL terms that all hold unless the writer is exempt, or overrides the guard.
    pub(crate) fn not_exempt(&self) -> [String; 2] {
        let exempt = self.spec.exempt.clone().unwrap_or_default();
        // The API server asks its authorizer itself, so that an override works while the webhook is down.
        let overridden =
            cel::all([cel::sent_by_override_manager(), cel::may_override("statusguards", &self.common.name)]);
        [cel::writer_among(&exempt.users, &exempt.groups), overridden].map(|exemption| cel::not(&exemption))
    }

    /// Copies the guard, with the rules that `adapt` makes of each rule and its index.
    pub(super) fn with_rules(&self, adapt: impl Fn(usize, &Rule) -> Option<Rule>) -> Self {
        let rules = self.rules.iter().enumerate().filter_map(|(index, rule)| adapt(index, rule)).collect();
        Self {
            common: self.common.clone(),
            spec: self.spec.clone(),
            enforcing_part: None,
            rules,
            reads: self.reads.clone(),
        }
    }
}

impl Rule {
    fn compile(spec: &RuleSpec, guard: &StatusGuardSpec) -> Result<Self, Problem> {
        let (kind, check) = rules::compile(spec, guard.failure_policy.under(guard.mode))?;
        let actions = check.actions();
        let action = match spec.action {
            None => actions[0],
            Some(action) if action == Action::Warn || actions.contains(&action) => action,
            Some(action) => {
                let others = actions.iter().map(|action| format!("{action:?}")).collect::<Vec<_>>().join(", ");
                return Err(Problem::new(
                    "action",
                    format!("this {kind} rule cannot {action:?}: use {others} or Warn"),
                ));
            }
        };
        let predicates =
            |field, specs| Problem::compile_each(field, specs, Predicate::compile).collect::<Result<_, _>>();
        let mutating = check.reads_client_metadata() || matches!(action, Action::Drop | Action::Repair);
        Ok(Self {
            name: spec.name.clone(),
            when: predicates("when", &spec.when)?,
            unless: predicates("unless", &spec.unless)?,
            phase: if mutating { Phase::Mutating } else { Phase::Validating },
            check: check.into(),
            action,
            sets_string: false,
        })
    }

    /// Every path that the rule or one of its predicates reads.
    pub(crate) fn reads(&self) -> impl Iterator<Item = &Path> {
        self.tested_paths().chain(self.compared_paths())
    }

    fn predicate_tests(&self) -> impl Iterator<Item = &Test> {
        self.when.iter().chain(&self.unless).filter_map(Predicate::test)
    }

    fn tested_paths(&self) -> impl Iterator<Item = &Path> {
        self.check.paths().iter().chain(self.predicate_tests().map(|test| &test.subject.path))
    }

    fn compared_paths(&self) -> impl Iterator<Item = &Path> {
        let operands = self.predicate_tests().filter_map(|test| test.value_from.as_ref());
        self.check.compared_paths().iter().chain(operands.map(|operand| &operand.path))
    }

    /// Whether it reads or edits `managedFields`.
    fn needs_owners(&self) -> bool {
        matches!(self.action, Action::Repair | Action::Drop) || self.check.judges_claims() || self.is_quiet()
    }

    pub(crate) fn is_quiet(&self) -> bool {
        self.check.quiet_test().is_some()
    }

    /// The paths that a write must change in order to violate the rule.
    pub(crate) fn triggers(&self) -> Vec<&Path> {
        if self.check.scope() != Scope::State {
            return self.check.paths().iter().collect();
        }
        // The status can only follow the spec, so an edit of a spec that the status is compared with violates nothing.
        let is_alongside = |compared: &&Path| self.check.paths().iter().any(|path| path.root() == compared.root());
        self.tested_paths().chain(self.compared_paths().filter(is_alongside)).collect()
    }
}

#[cfg(test)]
mod tests {
    use crate::status::testing::compile;

    #[test]
    fn a_bad_guard_is_told_its_field_and_the_fix() {
        for (spec, expected) in [
            ("rules: [{name: a}]", "spec.rules[0]: give exactly one of"),
            ("rules: [{name: a, fence: {}, generation: {}}]", "spec.rules[0]: give exactly one of"),
            ("rules: [{name: 'a b', fence: {}}]", "spec.rules[0].name: use"),
            ("rules: [{name: a, fence: {}}, {name: a, fence: {}}]", "spec.rules[1].name: another rule"),
            (
                "rules: [{name: a, fence: {}, action: Repair}]",
                "spec.rules[0].action: this fence rule cannot Repair: use Deny, Drop or Warn",
            ),
            (
                "rules: [{name: a, monotonic: {path: .status.n}}]",
                "spec.rules[0].monotonic.path: \".status.n\" is not a JSON Pointer: write /status/n",
            ),
            ("rules: [{name: a, transitions: {path: /status/p}}]", "spec.rules[0].transitions: give terminal"),
            ("rules: [{name: a, require: {path: /status/p, operator: Exists}, action: Repair}]", "cannot Repair"),
            (
                "rules: [{name: a, fence: {}, when: [{path: /status/p, operator: In}]}]",
                "spec.rules[0].when[0].values: In needs",
            ),
            (
                "rules: [{name: a, require: {path: /status/p, operator: In, values: [a, b]}, action: Repair}]",
                "cannot Repair",
            ),
            ("rules: [{name: a, require: {path: /status/p, operator: Equals}}]", "require.valueFrom: Equals needs"),
            (
                "rules: [{name: a, require: {path: /status/p, operator: Exists, valueFrom: {path: /a}}}]",
                "require.valueFrom: only Equals",
            ),
            (
                "rules: [{name: a, require: {path: /a/*, operator: Equals, valueFrom: {path: /b/(k)}}}]",
                "require.valueFrom.path: each of its wildcards",
            ),
            ("rules: [{name: a, fence: {}, unless: [{path: /status/p}]}]", "spec.rules[0].unless[0].operator:"),
            ("rules: [{name: a, leader: {lease: {namespace: a, name: b}}}]", "add `when: [{users:"),
            ("rules: [{name: a, claim: {path: /status/a, approved: /spec/a}}]\nmode: Warn", "mode: Enforce"),
            (
                "rules: [{name: a, fence: {}}]\ntarget: {group: coordination.k8s.io, resource: leases}",
                "may not be guarded",
            ),
            ("rules: [{name: a, fence: {}}]\ntarget: {group: apps/v1, resource: deployments}", "as \"apps\""),
            ("rules: [{name: a, fence: {}}]\ntarget: {resource: '*'}", "spec.target.resource:"),
            (
                "rules: [{name: a, fence: {}}]\nobjectSelector: {matchLabels: {a: 'b c'}}",
                "spec.objectSelector.matchLabels:",
            ),
        ] {
            let problems = compile(spec).unwrap_err();
            assert!(problems.len() == 1 && problems[0].to_string().contains(expected), "{spec}: {problems:?}");
        }
    }
}
