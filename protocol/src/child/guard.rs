//! Checks a ChildGuard, and compiles it into the form that judges writes.

use std::sync::Arc;

use kube::ResourceExt;
use serde_json::json;

use super::{
    Operation, Write,
    predicate::{Predicates, Role},
    spec::{ChildGuard, ChildGuardSpec, ChildRule, Forbid, Forbidden, Unique, Writers},
};
use crate::{
    guard::{Action, Common, Mode, Problem, RuleId, Target, predicate::operator::parse_path, selector},
    path::{Path, Sides, overlaps},
};

/// The users that a cascading delete and a namespace's deletion run as. They are never judged.
pub(super) const CLEANERS: [&str; 3] = [
    "system:kube-controller-manager",
    "system:serviceaccount:kube-system:generic-garbage-collector",
    "system:serviceaccount:kube-system:namespace-controller",
];

/// A ChildGuard that is known to be valid.
#[derive(Clone, Debug)]
pub struct Guard {
    /// What every kind of guard has.
    pub common: Arc<Common>,
    /// The spec that it was compiled from.
    pub spec: ChildGuardSpec,
    /// The guard that judges in the namespaces of `enforceIn`.
    pub enforcing_part: Option<Arc<Self>>,
    /// The owner's resource.
    pub owner: Target,
    pub(super) writers: Writers,
    pub(super) rules: Vec<Rule>,
}

#[derive(Clone, Debug)]
pub(super) struct Rule {
    pub name: String,
    pub(super) check: Check,
    pub(super) predicates: Predicates,
    pub(super) action: Action,
}

#[derive(Clone, Debug)]
pub(super) enum Check {
    Keep,
    NeedsOwner,
    Forbid { operations: Vec<Operation> },
    Unique { by: Vec<Path> },
}

impl Guard {
    /// Finds every problem that shows without a cluster.
    pub fn compile(guard: &ChildGuard) -> Result<Self, Vec<Problem>> {
        let name = guard.name_any();
        let spec = &guard.spec;
        let written = json!(spec);
        let mut problems = Vec::new();
        let mut common = Common::compile(&name, &written, &mut problems);
        let group = spec.owner.group.clone();
        let resource = spec.owner.resource.clone();
        let owner = Target { group, resource, versions: Vec::from_iter(spec.owner.version.clone()) };
        let writers = spec.writers.clone().unwrap_or_default();

        problems.extend(spec.target.check_guardable().err());
        problems.extend(owner.check_names("spec.owner", "version").err());
        if let Some(Err(why)) = spec.owner.label.as_ref().map(|label| selector::check_label(label, [])) {
            problems.push(Problem::new("spec.owner.label", why));
        }
        problems.extend(spec.owner.fault_of_name(&spec.rules).map(|why| Problem::new("spec.owner.name", why)));
        if writers.users.is_empty() && writers.groups.is_empty() {
            let fix =
                "name the operator, as in writers: {users: [\"system:serviceaccount:NAMESPACE:NAME\"]}, or its groups";
            problems.push(Problem::new("spec.writers", fix));
        }
        problems.extend(Problem::check_rule_names(spec.rules.iter().map(|rule| &rule.name)));
        let rules = Problem::compile_rules(problems, &spec.rules, |rule| Rule::compile(rule, &spec.target))?;
        let scope =
            json!([spec.target, spec.owner, spec.writers, spec.namespace_selector, spec.object_selector, spec.exempt]);
        common.rule_ids = spec.rules.iter().map(|rule| RuleId::new(&rule.name, &json!([scope, rule]))).collect();
        let compile = |spec| Self::compile(&ChildGuard::new(&name, spec));
        let enforcing_part = common.enforcing_part(&written, compile, |part| &mut part.common)?;
        Ok(Self { common: common.into(), spec: spec.clone(), enforcing_part, owner, writers, rules })
    }

    /// Whether a violation of `rule` is acted on.
    pub(super) fn enforces(&self, rule: &Rule) -> bool {
        self.spec.mode == Mode::Enforce && rule.action == Action::Deny
    }
}

impl Rule {
    fn compile(spec: &ChildRule, target: &Target) -> Result<Self, Problem> {
        let check = match (spec.keep, spec.needs_owner, &spec.forbid, &spec.unique) {
            (Some(_), None, None, None) => Check::Keep,
            (None, Some(_), None, None) => Check::NeedsOwner,
            (None, None, Some(forbid), None) => Check::Forbid { operations: forbidden_operations(forbid) },
            (None, None, None, Some(unique)) => Check::Unique { by: compile_key(unique, target)? },
            _ => return Err(Problem::new("", ChildRule::ONE_CHECK)),
        };
        let action = spec.action.unwrap_or(Action::Deny);
        if !matches!(action, Action::Deny | Action::Warn) {
            return Err(Problem::new("action", format!("a ChildGuard cannot {action:?}: use Deny or Warn")));
        }
        let judges_updates = check.judges(Operation::Update);
        let predicates = Predicates::compile(&spec.when, &spec.unless, judges_updates)?;
        if judges_updates && predicates.paths(Role::Child).next().is_none() {
            let fix =
                "say which field of the child it is about, as in when: [{path: /spec/replicas, operator: Changed}]";
            return Err(Problem::new("when", format!("the rule reads nothing that an update can change: {fix}")));
        }
        Ok(Self { name: spec.name.clone(), check, predicates, action })
    }

    /// Whether the write is of a kind that can violate the rule. An update must change what the rule reads in the child.
    pub(super) fn concerns(&self, write: &Write) -> bool {
        let objects = Sides { old: write.old.as_ref(), new: Some(&write.child) };
        let changes_a_path = || self.paths(Role::Child).any(|path| path.changed(objects));
        self.check.judges(write.operation) && (write.operation != Operation::Update || changes_a_path())
    }

    /// The paths of a `unique` rule. Any other rule has `None`.
    pub(super) fn unique_by(&self) -> Option<&[Path]> {
        match &self.check {
            Check::Unique { by } => Some(by),
            _ => None,
        }
    }

    /// The paths that the rule reads in the child, or in the owner.
    pub(super) fn paths(&self, role: Role) -> impl Iterator<Item = &Path> {
        self.unique_by().filter(|_| role == Role::Child).into_iter().flatten().chain(self.predicates.paths(role))
    }

    /// Whether the rule reads the owner.
    pub(super) fn reads_owner(&self) -> bool {
        matches!(self.check, Check::Keep | Check::NeedsOwner) || self.paths(Role::Owner).next().is_some()
    }
}

impl Check {
    pub(super) fn judges(&self, operation: Operation) -> bool {
        match self {
            Self::Keep => operation == Operation::Delete,
            Self::NeedsOwner | Self::Unique { .. } => operation == Operation::Create,
            Self::Forbid { operations } => operations.contains(&operation),
        }
    }
}

fn forbidden_operations(forbid: &Forbid) -> Vec<Operation> {
    let operation = |forbidden: &Forbidden| match forbidden {
        Forbidden::Create => Operation::Create,
        Forbidden::Update => Operation::Update,
    };
    if forbid.operations.is_empty() {
        vec![Operation::Create]
    } else {
        forbid.operations.iter().map(operation).collect()
    }
}

fn compile_key(unique: &Unique, target: &Target) -> Result<Vec<Path>, Problem> {
    let compile = |(index, text): (usize, &String)| {
        let field = format!("unique.by[{index}]");
        let path = parse_path(&field, text)?;
        let is_set_later = |field| overlaps(path.tokens(), &["metadata", field]);
        let why = if path.wildcards() > 0 {
            "it must name one value: replace its wildcard with a key, or with (field=value)"
        } else if ["name", "uid", "resourceVersion", "creationTimestamp", "managedFields"].into_iter().any(is_set_later)
            || path.in_status()
        {
            "a create has no such value yet, or has its own each time: use a label, an annotation or a field of the spec"
        } else if target.is_secrets() && path.root() != "metadata" {
            "a name that follows from a Secret's value would give that value away: use a label"
        } else {
            return Ok(path);
        };
        Err(Problem::new(field, why))
    };
    unique.by.iter().enumerate().map(compile).collect()
}

#[cfg(test)]
mod tests {
    use crate::child::testing::compile;

    #[test]
    fn a_bad_guard_is_told_its_field_and_the_fix() {
        for (spec, expected) in [
            ("writers: null", "spec.writers: name the operator, as in"),
            ("writers: {users: []}", "spec.writers: name the operator"),
            (
                "target: {group: fencepost.dev, resource: jobrecords}",
                "spec.target.resource: jobrecords.fencepost.dev may not",
            ),
            ("owner: {resource: Database}", "spec.owner.resource:"),
            ("owner: {version: example.com/v1}", "spec.owner.version:"),
            ("owner: {label: 'a b'}", "spec.owner.label:"),
            ("rules: [{name: a}]", "spec.rules[0]: give exactly one of"),
            ("rules: [{name: a, keep: {}}, {name: a, forbid: {}}]", "spec.rules[1].name: another rule"),
            ("rules: [{name: a, keep: {}, action: Drop}]", "spec.rules[0].action: a ChildGuard cannot Drop"),
            (
                "rules: [{name: a, keep: {}, when: [{path: /a, operator: Changed}]}]",
                "spec.rules[0].when[0].operator: Changed tests",
            ),
            (
                "rules: [{name: a, forbid: {}, when: [{path: /a, of: Old, operator: Exists}]}]",
                "spec.rules[0].when[0].of: only an update has an Old child: write forbid: {operations: [Update]}",
            ),
            (
                "rules: [{name: a, forbid: {operations: [Update]}, when: [{path: /a, of: Owner, operator: Exists}]}]",
                "spec.rules[0].when: the rule reads nothing that an update can change",
            ),
            (
                "rules: [{name: a, forbid: {operations: [Update]}, when: [{path: /a, of: Owner, operator: Changed}]}]",
                "spec.rules[0].when[0].of: Changed chooses its own side",
            ),
            ("rules: [{name: a, unique: {by: [/metadata/labels/*]}}]", "spec.rules[0].unique.by[0]: it must name one"),
            (
                "rules: [{name: a, unique: {by: [/metadata/name/@ordinal]}}]",
                "spec.rules[0].unique.by[0]: a create has no",
            ),
            (
                "{target: {resource: secrets}, rules: [{name: a, unique: {by: [/data/a]}}]}",
                "would give that value away",
            ),
        ] {
            let problems = compile(spec).unwrap_err();
            assert!(problems.len() == 1 && problems[0].to_string().contains(expected), "{spec}: {problems:?}");
        }
    }
}
