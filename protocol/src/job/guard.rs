//! Checks a JobGuard, and chooses among several.

use std::{ops::Deref, sync::Arc};

use kube::ResourceExt;
use serde_json::{Value, json};

use super::{
    plan::pattern::SourcePattern,
    spec::{
        Config, Delivery, JobGuard, JobGuardSpec, OwnerKind, PlanPaths, Policy, Remember, Repeat, Superseded,
        SupersededAction, TaskBy, WhenUnsure,
    },
};
use crate::{
    guard::{Common, FailurePolicy, Mode, Problem, RuleId, SourceKind, selector},
    json, names,
    path::Path,
};

/// A JobGuard that is known to be valid.
#[derive(Debug)]
pub struct Guard {
    /// What every kind of guard has.
    pub common: Arc<Common>,
    /// The spec that it was compiled from.
    pub spec: JobGuardSpec,
    /// The guard that judges in the namespaces of `enforceIn`.
    pub enforcing_part: Option<Arc<Self>>,
}

impl Guard {
    /// The name under which a JobGuard's status counts the Jobs whose config changed before they ended.
    pub const SUPERSEDED: &str = "superseded";
    /// The name under which it counts the new Jobs that it refused, or would have.
    pub const REFUSED: &str = "refused";

    /// Finds every problem with the guard.
    pub fn compile(guard: &JobGuard) -> Result<Self, Vec<Problem>> {
        let name = guard.name_any();
        let spec = &guard.spec;
        let written = json!(spec);
        let mut problems = Vec::new();
        let mut common = Common::compile(&name, &written, &mut problems);
        problems.splice(..0, check(spec));
        if !problems.is_empty() {
            return Err(problems);
        }
        // Release 0.1 left `remember: Last` out of this digest, and a guard's evidence must outlast an upgrade.
        let mut policy = spec.policy.clone();
        policy.runs.remember.take_if(|remember| *remember == Remember::Last);
        let scope = json!([spec.owner, spec.namespace_selector, spec.object_selector, policy, spec.task]);
        common.rule_ids = [Self::SUPERSEDED, Self::REFUSED].map(|name| RuleId::new(name, &scope)).into();
        let compile = |spec| Self::compile(&JobGuard::new(&name, spec));
        let enforcing_part = common.enforcing_part(&written, compile, |part| &mut part.common)?;
        Ok(Self { common: common.into(), spec: spec.clone(), enforcing_part })
    }

    /// The policy that is in force. Outside `Enforce` it says only what is hashed.
    ///
    /// It spells out the defaults that have changed between releases, so that a stamp means the same to each.
    pub fn policy(&self) -> Policy {
        let mut policy = self.spec.policy.clone();
        match self.spec.mode {
            Mode::Enforce => {
                policy.superseded.action = Some(policy.superseded.action());
                if policy.runs.repeat == Repeat::UntilSuccess {
                    policy.runs.when_unsure.get_or_insert(WhenUnsure::Run);
                }
                policy
            }
            Mode::Warn | Mode::Audit => Policy {
                config: Config { delivery: Delivery::Live, ..policy.config },
                plan: policy.plan,
                superseded: Superseded { action: Some(SupersededAction::Report), also_when: Vec::new() },
                ..Policy::default()
            },
        }
    }

    /// The guards that select a new Job, best first. The first whose namespaces hold the Job governs it.
    pub fn rank<G: Deref<Target = Self>>(guards: impl IntoIterator<Item = G>, job: &Value) -> Vec<G> {
        let owners = json::items(&job["metadata"]["ownerReferences"]);
        let owned_by = |wanted: &OwnerKind| {
            owners.iter().any(|owner| {
                let group =
                    owner["apiVersion"].as_str().and_then(|version| version.split_once('/')).unwrap_or_default().0;
                owner["kind"] == wanted.kind && group == wanted.group
            })
        };
        let selects = |guard: &G| guard.common.selects_labels_of(job) && guard.spec.owner.as_ref().is_none_or(owned_by);
        let mut ranked: Vec<_> = guards.into_iter().filter(selects).collect();
        ranked.sort_by(|a, b| b.spec.priority.cmp(&a.spec.priority).then_with(|| a.common.name.cmp(&b.common.name)));
        ranked
    }
}

fn check(spec: &JobGuardSpec) -> Vec<Problem> {
    let Policy { config, superseded, runs, hold, .. } = &spec.policy;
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
            superseded.action() == SupersededAction::Report && !superseded.also_when.is_empty(),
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
            runs.when_unsure == Some(WhenUnsure::Run) && runs.repeat != Repeat::UntilSuccess,
            "spec.runs.whenUnsure",
            "Run goes only with repeat: UntilSuccess",
        ),
        (
            runs.remember == Some(Remember::All) && runs.repeat == Repeat::Always,
            "spec.runs.remember",
            "with repeat: Always every plan may run again: set repeat to UntilSuccess or Never",
        ),
        (
            !hold.timeout.is_empty() && hold.duration().is_none(),
            "spec.hold.timeout",
            "write a positive duration, such as 90s, 30m or 12h",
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
    failed
        .chain(labels.map(|why| Problem::new("spec.task.labels", why)))
        .chain(check_patterns(&spec.policy))
        .chain(check_paths(&spec.policy.plan))
        .collect()
}

fn check_patterns(policy: &Policy) -> Vec<Problem> {
    let config = &policy.config;
    let mut problems = Vec::new();
    if !config.ignore.is_empty() && !config.only.is_empty() {
        problems.push(Problem::new("spec.config", "give ignore or only, not both"));
    } else if !config.ignore.is_empty() && !policy.plan.only.is_empty() {
        let fix = "with plan.only, config counts only if config.only names it: use that instead";
        problems.push(Problem::new("spec.config.ignore", fix));
    }
    for (list, patterns) in [("ignore", &config.ignore), ("only", &config.only)] {
        for (index, text) in patterns.iter().enumerate() {
            let why = match text.parse::<SourcePattern>() {
                Err(why) => why,
                Ok(SourcePattern { kind: Some(kind), .. }) if list == "only" && !config.kinds.contains(&kind) => {
                    format!("no {kind:?} is hashed: add {kind:?} to config.kinds")
                }
                Ok(SourcePattern { kind, key: Some(_), .. })
                    if config.delivery == Delivery::Pinned && kind != Some(SourceKind::Secret) =>
                {
                    "a pinned copy must hold every key that the pod reads: name the whole source, or use delivery: Live"
                        .to_owned()
                }
                Ok(_) => continue,
            };
            problems.push(Problem::new(format!("spec.config.{list}[{index}]"), why));
        }
    }
    problems
}

/// A misspelt path in `only` would make all Jobs one plan, so each path is checked against the schema of a Job.
fn check_paths(plan: &PlanPaths) -> Vec<Problem> {
    let mut problems = Vec::new();
    if !plan.ignore.is_empty() && !plan.only.is_empty() {
        problems.push(Problem::new("spec.plan", "give ignore or only, not both"));
    }
    if plan.ignore.is_empty() && plan.only.is_empty() {
        return problems;
    }
    let check = |text: &str| {
        let path: Path = text.parse()?;
        if path.in_status() {
            return Err("a new Job has no status: name a path in its spec or metadata".to_owned());
        }
        super::schema::JOB.check(&path).map_err(|why| format!("{path} cannot exist, because {why}"))
    };
    for (list, paths) in [("ignore", &plan.ignore), ("only", &plan.only)] {
        for (index, text) in paths.iter().enumerate() {
            problems.extend(check(text).err().map(|why| Problem::new(format!("spec.plan.{list}[{index}]"), why)));
        }
    }
    problems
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
            ("superseded: {action: Report, alsoWhen: [Running]}", "spec.superseded.alsoWhen"),
            ("runs: {repeat: UntilSuccess}", "spec.task"),
            ("{runs: {repeat: Never}, task: {by: Name}, mode: Warn}", "spec.mode"),
            ("{runs: {approval: Manual}, task: {by: Name}, failurePolicy: Ignore}", "spec.failurePolicy"),
            ("{runs: {repeat: Never, whenUnsure: Run}, task: {by: Name}}", "spec.runs.whenUnsure"),
            ("{runs: {remember: All}, task: {by: Name}}", "spec.runs.remember"),
            ("runs: {whenBusy: Replace}", "spec.task"),
            ("hold: {timeout: '30'}", "spec.hold.timeout"),
            ("hold: {timeout: -1m}", "spec.hold.timeout"),
            ("config: {ignore: [configmaps/a], only: [configmaps/b]}", "spec.config"),
            ("config: {ignore: [configmaps/a, configmap/b]}", "spec.config.ignore[1]"),
            ("config: {ignore: ['configmaps/a?']}", "spec.config.ignore[0]"),
            ("config: {only: [secrets/a]}", "spec.config.only[0]"),
            ("config: {ignore: [volumes/a/key], delivery: Pinned}", "spec.config.ignore[0]"),
            ("{config: {ignore: [configmaps/a]}, plan: {only: [/kind]}}", "spec.config.ignore"),
            ("plan: {ignore: [/kind], only: [/kind]}", "spec.plan"),
            ("plan: {only: [/metadata/labels/schema, /spec/template/spec/contianers]}", "spec.plan.only[1]"),
            ("plan: {ignore: [/status/active]}", "spec.plan.ignore[0]"),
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
        let winner = |job| Guard::rank(&guards, &yaml(job))[0].common.name.as_str();
        assert_eq!(winner("{}"), "b");
        assert_eq!(winner("metadata: {ownerReferences: [{apiVersion: batch/v1, kind: CronJob}]}"), "d");
    }
}
