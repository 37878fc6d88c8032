//! Checks a JobGuard, and chooses among several.

use std::{collections::BTreeMap, ops::Deref};

use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};
use serde::Deserialize;
use serde_json::Value;

use super::spec::{Config, Delivery, JobGuard, JobGuardSpec, OwnerKind, Policy, SupersededAction, TaskBy};
use crate::{
    guard::{FailurePolicy, Mode, Namespaces, Problem, SourceKind, selector},
    json, names,
};

/// A JobGuard that is known to be valid.
#[derive(Debug)]
pub struct Guard {
    pub(crate) name: String,
    pub(crate) spec: JobGuardSpec,
    objects: Selector,
    namespaces: Namespaces,
}

impl Guard {
    pub fn compile(guard: &JobGuard) -> Result<Self, Vec<Problem>> {
        let (name, spec) = (guard.name_any(), guard.spec.clone());
        let mut problems = check(&spec);
        problems.extend(Problem::check_guard_name(&name).err());
        let objects = selector::compile("spec.objectSelector", spec.object_selector.as_ref());
        let objects = objects.map_err(|problem| problems.push(problem)).unwrap_or_default();
        let namespaces = Namespaces::compile(spec.namespace_selector.as_ref());
        let namespaces = namespaces.map_err(|problem| problems.push(problem)).unwrap_or_default();
        if problems.is_empty() { Ok(Self { name, spec, objects, namespaces }) } else { Err(problems) }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn spec(&self) -> &JobGuardSpec {
        &self.spec
    }

    /// The failure policy that is in force.
    pub fn failure_policy(&self) -> FailurePolicy {
        self.spec.failure_policy.under(self.spec.mode)
    }

    /// The policy that is in force.
    pub fn policy(&self) -> Policy {
        let policy = self.spec.policy.clone();
        match self.spec.mode {
            Mode::Enforce => policy,
            Mode::Warn | Mode::Audit => {
                Policy { config: Config { delivery: Delivery::Live, ..policy.config }, ..Policy::default() }
            }
        }
    }

    pub fn namespaces(&self) -> &Namespaces {
        &self.namespaces
    }

    /// The guards that select a new Job, best first. The first whose [`Self::namespaces`] hold the Job governs it.
    pub fn rank<G: Deref<Target = Self>>(guards: impl IntoIterator<Item = G>, job: &Value) -> Vec<G> {
        let labels = BTreeMap::deserialize(&job["metadata"]["labels"]).unwrap_or_default();
        let owners = json::items(&job["metadata"]["ownerReferences"]);
        let owned_by = |wanted: &OwnerKind| {
            owners.iter().any(|owner| {
                let group =
                    owner["apiVersion"].as_str().and_then(|version| version.split_once('/')).unwrap_or_default().0;
                owner["kind"] == wanted.kind && group == wanted.group
            })
        };
        let selects = |guard: &G| guard.objects.matches(&labels) && guard.spec.owner.as_ref().is_none_or(owned_by);
        let mut ranked: Vec<_> = guards.into_iter().filter(selects).collect();
        ranked.sort_by(|a, b| b.spec.priority.cmp(&a.spec.priority).then_with(|| a.name.cmp(&b.name)));
        ranked
    }
}

fn check(spec: &JobGuardSpec) -> Vec<Problem> {
    let Policy { config, superseded, runs } = &spec.policy;
    let task = spec.task.as_ref();
    let checks = [
        (
            spec.object_selector.is_none() && spec.namespace_selector.is_none() && spec.owner.is_none(),
            "spec",
            JobGuardSpec::ONE_SELECTOR,
        ),
        (
            spec.owner.as_ref().is_some_and(|owner| !owner.group.is_empty() && !names::is_subdomain(&owner.group)),
            "spec.owner.group",
            "give the API group without a version, such as \"batch\"",
        ),
        (
            spec.owner.as_ref().is_some_and(|owner| !owner.kind.starts_with(char::is_uppercase)),
            "spec.owner.kind",
            "give the kind as an ownerReference has it, such as \"CronJob\"",
        ),
        (config.kinds.is_empty(), "spec.config.kinds", "name ConfigMap, Secret or both"),
        (
            config.delivery == Delivery::Pinned && !config.kinds.contains(&SourceKind::ConfigMap),
            "spec.config.delivery",
            "only ConfigMaps are pinned: add ConfigMap to kinds",
        ),
        (
            superseded.action == SupersededAction::Report && !superseded.also_when.is_empty(),
            "spec.superseded.alsoWhen",
            "Report leaves Jobs alone: set action to Fail or Delete, or remove alsoWhen",
        ),
        (
            runs.single_attempt() && spec.mode != Mode::Enforce,
            "spec.mode",
            "repeat: Never and approval: Manual can only be promised with mode: Enforce",
        ),
        (
            runs.single_attempt() && spec.failure_policy != FailurePolicy::Fail,
            "spec.failurePolicy",
            "repeat: Never and approval: Manual can only be promised with failurePolicy: Fail",
        ),
        (
            runs.needs_claim() && task.is_none(),
            "spec.task",
            "runs applies to each task, so say which Jobs share one: add task with by: Name, Owner or Labels",
        ),
        (
            task.is_some_and(|task| (task.by == TaskBy::Labels) == task.labels.is_empty()),
            "spec.task.labels",
            "give labels with by: Labels, and only then",
        ),
    ];
    let failed = checks.into_iter().filter(|(failed, ..)| *failed).map(|(_, field, fix)| Problem::new(field, fix));
    let labels = task.into_iter().flat_map(|task| &task.labels).filter_map(|key| selector::check_label(key, []).err());
    failed.chain(labels.map(|why| Problem::new("spec.task.labels", why))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::testing::{compile, yaml};

    #[test]
    fn a_bad_guard_is_told_its_field() {
        for (spec, field) in [
            ("objectSelector: null", "spec"),
            ("owner: {group: batch/v1, kind: CronJob}", "spec.owner.group"),
            ("superseded: {alsoWhen: [Running]}", "spec.superseded.alsoWhen"),
            ("runs: {repeat: UntilSuccess}", "spec.task"),
            ("{runs: {repeat: Never}, task: {by: Name}, mode: Warn}", "spec.mode"),
            ("{runs: {approval: Manual}, task: {by: Name}, failurePolicy: Ignore}", "spec.failurePolicy"),
            ("task: {by: Labels}", "spec.task.labels"),
            ("task: {by: Labels, labels: ['a b']}", "spec.task.labels"),
        ] {
            assert_eq!(
                compile("a", spec).unwrap_err().iter().map(|problem| &problem.field).collect::<Vec<_>>(),
                [field]
            );
        }
    }

    #[test]
    fn the_highest_priority_wins_and_then_the_first_name() {
        let specs = [
            ("a", "priority: 0"),
            ("c", "priority: 1"),
            ("b", "priority: 1"),
            ("d", "{priority: 2, owner: {group: batch, kind: CronJob}}"),
        ];
        let guards = specs.map(|(name, spec)| compile(name, spec).unwrap());
        let winner = |job| Guard::rank(&guards, &yaml(job))[0].name();
        assert_eq!(winner("{}"), "b");
        assert_eq!(winner("metadata: {ownerReferences: [{apiVersion: batch/v1, kind: CronJob}]}"), "d");
    }
}
