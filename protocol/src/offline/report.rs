//! What `doctor` finds wrong with guards and Jobs, and what `explain` says about an object that has no stamp.

use std::{collections::BTreeMap, fmt, time::Duration};

use k8s_openapi::{
    api::{batch::v1 as batch, core::v1::Event},
    apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta},
    jiff::Timestamp,
};
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    explain::{Explanation, REMOVE_THE_CAUSE},
    select::selectors_match,
};
use crate::{
    child,
    guard::{GuardStatus, Mode, Namespaces, Problem, Target, Truth},
    job::{Job, Presence, Stamp, Wait, has_finalizer},
    names,
    registration::GuardKind,
    status::{Guard, spec::StatusGuard},
};

/// The fix for anything that the controller should have done by now.
pub const CHECK_THE_CONTROLLER: &str = "Check that the controller runs, and read its log: `kubectl logs deploy/fencepost-controller` in Fencepost's namespace.";
const AFTER_A_VIOLATION: &str = "If the write was stale, its writer should read again. If it was legitimate, add `unless` to the rule, or send it with --field-manager=fencepost-override.";
const MAX_EVENTS_SHOWN: usize = 10;

/// A number with its noun, as in `1 gap` or `2 gaps`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A guard or a Job that needs an admin's attention. `Display` states the problem, and [`Self::fix`] the remedy.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Finding {
    /// The guard has no status for its current generation.
    GuardNotRegistered {
        /// The guard's kind and name, such as `JobGuard migrations`.
        guard: String,
    },
    /// The guard's Ready condition is not True.
    GuardNotReady {
        /// The guard's kind and name.
        guard: String,
        /// The condition's reason.
        reason: String,
        /// The condition's message, which gives the fix.
        message: String,
    },
    /// The Job has finished or is being deleted, and the controller has not removed its finalizer.
    FinalizerNotRemoved {
        /// The Job's namespace and name, such as `shop/migrate`.
        job: String,
    },
    /// The Job has a stamp that this version cannot read, as after a rollback.
    UnreadableStamp {
        /// The Job's namespace and name.
        job: String,
        /// What to do about it.
        fix: String,
    },
    /// The controller keeps failing on the Job.
    ReconcileFailed {
        /// The Job's namespace and name.
        job: String,
        /// The cause, as the controller has put it on the Job.
        error: String,
    },
    /// The Job has been held for too long.
    JobStuck {
        /// The Job's namespace and name.
        job: String,
        /// What the Job waits for.
        waiting_for: Wait,
        /// What would end the wait.
        fix: String,
    },
}

impl Finding {
    /// Checks that a guard of any kind is Ready at its current generation.
    pub fn of_guard(kind: &str, metadata: &ObjectMeta, status: Option<&GuardStatus>) -> Option<Self> {
        let guard = format!("{kind} {}", metadata.name.as_deref().unwrap_or_default());
        let current = status.filter(|status| status.observed_generation == metadata.generation);
        match current.and_then(|status| status.conditions.first()) {
            None => Some(Self::GuardNotRegistered { guard }),
            Some(ready) if ready.status == Truth::True => None,
            Some(ready) => {
                Some(Self::GuardNotReady { guard, reason: ready.reason.clone(), message: ready.message.clone() })
            }
        }
    }

    /// Checks that a stamped Job has not waited for `stuck_after` or longer. A Job that waits for approval, or for
    /// another Job of its task, is never stuck.
    pub fn of_job(object: &batch::Job, now: Timestamp, stuck_after: Duration) -> Option<Self> {
        let (value, namespace) = (json!(object), object.namespace()?);
        let name = format!("{namespace}/{}", object.name_any());
        let Some(job) = Job::read(&value) else {
            let fix = Explanation::of_unreadable_job(&name).next.concat();
            return Stamp::is_on(&value["metadata"]).then_some(Self::UnreadableStamp { job: name, fix });
        };
        if let Some(error) = job.error {
            return Some(Self::ReconcileFailed { job: name, error });
        }
        let long_ago = |time: Timestamp| now.duration_since(time).unsigned_abs() >= stuck_after;

        let ended_at = object.metadata.deletion_timestamp.as_ref().map(|time| time.0).or(job.progress.finished_at());
        if ended_at.is_some_and(long_ago) && has_finalizer(&value["metadata"]) {
            return Some(Self::FinalizerNotRemoved { job: name });
        }
        let waiting_for = job.stamp.waiting_for.clone()?;
        let is_expected = matches!(waiting_for, Wait::Approval | Wait::Job(_));
        if is_expected || job.presence != Presence::Live || !long_ago(job.stamp.stamped_at) {
            return None;
        }
        let fix = if waiting_for.is_brief() {
            CHECK_THE_CONTROLLER.to_owned()
        } else {
            Explanation::of_job(&job, None, &namespace).next.concat()
        };
        Some(Self::JobStuck { job: name, waiting_for, fix })
    }

    /// What the admin should do.
    pub fn fix(&self) -> &str {
        match self {
            Self::GuardNotRegistered { .. } | Self::FinalizerNotRemoved { .. } => CHECK_THE_CONTROLLER,
            Self::ReconcileFailed { .. } => REMOVE_THE_CAUSE,
            Self::GuardNotReady { message: fix, .. }
            | Self::JobStuck { fix, .. }
            | Self::UnreadableStamp { fix, .. } => fix,
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::GuardNotRegistered { guard } => write!(f, "the controller has not registered {guard} as it is now"),
            Self::GuardNotReady { guard, reason, .. } => write!(f, "{guard} is not Ready: {reason}"),
            Self::FinalizerNotRemoved { job } => write!(f, "Job {job} has ended, and still has Fencepost's finalizer"),
            Self::UnreadableStamp { job, .. } => write!(f, "Job {job} has a stamp that this version cannot read"),
            Self::ReconcileFailed { job, error } => write!(f, "the controller keeps failing on Job {job}. {error}"),
            Self::JobStuck { job, waiting_for, .. } => write!(f, "Job {job} is waiting for {waiting_for}"),
        }
    }
}

/// An object, with all that decides which guards select it.
#[derive(Clone, Copy, Debug)]
pub struct Subject<'a> {
    /// The object as it is stored.
    pub object: &'a Value,
    /// The object's resource.
    pub resource: &'a Target,
    /// The labels of the object's namespace. Without them, a selector on those labels is taken to match.
    pub namespace_labels: Option<&'a BTreeMap<String, String>>,
    /// The namespace that Fencepost runs in, which is never guarded.
    pub fencepost_namespace: &'a str,
}

/// A StatusGuard that selects an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SelectingGuard {
    name: String,
    mode: Mode,
    /// The reason of the guard's Ready condition, once the controller has written one.
    ready_reason: Option<String>,
    /// Whether it is Ready at its current generation.
    is_ready: bool,
    rules: Vec<String>,
}

impl Subject<'_> {
    /// Whether a stored guard of any kind targets and selects the object, even if the rest of it cannot be read.
    pub fn is_selected_by(&self, guard: &Value) -> bool {
        let spec = &guard["spec"];
        let selector = |field: &str| LabelSelector::deserialize(&spec[field]).ok();
        let namespaces = Namespaces::compile(selector("namespaceSelector").as_ref()).unwrap_or_default();
        Target::deserialize(&spec["target"]).is_ok_and(|target| self.is_within(&target))
            && selectors_match(&namespaces, selector("objectSelector").as_ref(), self.object, self.namespace_labels)
    }

    fn is_child_of(&self, guard: &child::Guard) -> bool {
        self.is_within(&guard.spec().target) && guard.selects(self.object, self.namespace_labels)
    }

    /// The part of a ChildGuard that judges the object, which under `enforceIn` may be the one that enforces.
    pub fn part_of(&self, guard: child::Guard) -> child::Guard {
        let enforcing = guard.enforcing_part.as_deref().filter(|part| self.is_namespaced() && self.is_child_of(part));
        enforcing.cloned().unwrap_or(guard)
    }

    fn is_namespaced(&self) -> bool {
        self.object["metadata"]["namespace"].is_string()
    }

    /// Whether the object is one of `target`, in a namespace that can be guarded.
    fn is_within(&self, target: &Target) -> bool {
        let unguarded = names::unguarded_namespaces(self.fencepost_namespace);
        (&target.group, &target.resource) == (&self.resource.group, &self.resource.resource)
            && self.object["metadata"]["namespace"].as_str().is_none_or(|namespace| !unguarded.contains(&namespace))
    }

    /// Returns `None` if the guard is invalid, or does not select the object.
    pub fn selected_by(&self, guard: &StatusGuard) -> Option<SelectingGuard> {
        let selects = |compiled: &Guard| compiled.selects(self.object, self.namespace_labels);
        let compiled = Guard::compile(guard).ok().filter(|it| self.is_within(&guard.spec.target) && selects(it))?;
        let is_enforced = self.is_namespaced() && compiled.enforcing_part.as_deref().is_some_and(selects);
        let ready = guard.status.as_ref().and_then(|status| status.conditions.first());
        Some(SelectingGuard {
            name: guard.name_any(),
            mode: if is_enforced { Mode::Enforce } else { guard.spec.mode },
            ready_reason: ready.map(|ready| ready.reason.clone()),
            is_ready: Finding::of_guard("StatusGuard", &guard.metadata, guard.status.as_ref()).is_none(),
            rules: guard.spec.rules.iter().map(|rule| rule.name.clone()).collect(),
        })
    }
}

impl fmt::Display for SelectingGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, mode, ready_reason, is_ready, rules } = self;
        let ready = ready_reason.as_deref().unwrap_or("not registered yet");
        let guards = if *is_ready { "guards it" } else { "is not Ready, and may not guard it" };
        write!(f, "StatusGuard {name} ({mode:?}, {ready}) {guards}, with the rules {}.", rules.join(", "))
    }
}

/// Decodes and compiles a stored guard that selects an object. The error is a sentence for `explain`.
pub fn read_guard<K: GuardKind>(stored: &Value) -> Result<(K, K::Compiled), String> {
    let fault = |problems: Vec<Problem>| {
        let name = crate::json::text(&stored["metadata"]["name"]);
        let why = crate::json::one_line(&Problem::join(&problems), 300);
        format!("{} {name} selects it, but this version of Fencepost cannot use that guard: {why}", K::kind(&()))
    };
    let guard: K = serde_path_to_error::deserialize(stored).map_err(|error| fault(vec![error.into()]))?;
    let compiled = guard.compile().map_err(fault)?;
    Ok((guard, compiled))
}

impl Explanation {
    /// Adds a fact that rules out an all-clear.
    #[must_use]
    pub fn with_fault(mut self, fact: String) -> Self {
        self.facts.push(fact);
        Self { fine: false, ..self }
    }

    /// Explains an object without a stamp, from the guards that select it and Fencepost's Events about it. `faults` are
    /// those of [`read_guard`].
    pub fn of_object(guards: &[SelectingGuard], faults: Vec<String>, mut events: Vec<Event>) -> Self {
        let fine = events.is_empty() && faults.is_empty() && guards.iter().all(|guard| guard.is_ready);
        let mut facts: Vec<_> = guards.iter().map(SelectingGuard::to_string).chain(faults).collect();
        if facts.is_empty() {
            facts.push("No StatusGuard selects it, and it has no stamp.".to_owned());
        }
        events.sort_by(|a, b| b.last_timestamp.cmp(&a.last_timestamp));
        let violations = events
            .iter()
            .filter_map(|event| Some(format!("{:.0}  {}", event.last_timestamp.as_ref()?.0, event.message.as_ref()?)));
        facts.extend(violations.take(MAX_EVENTS_SHOWN));
        let next = if events.is_empty() { Vec::new() } else { vec![AFTER_A_VIOLATION.to_owned()] };
        Self { fine, facts, next }
    }
}

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;

    use super::*;
    use crate::names::stamp as key;

    fn patched<T: DeserializeOwned>(mut object: Value, patch: &str) -> T {
        json_patch::merge(&mut object, &serde_saphyr::from_str(patch).unwrap());
        serde_json::from_value(object).unwrap()
    }

    fn second(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn status(generation: i64, ready: &str, reason: &str) -> Value {
        let condition = json!({
            "type": "Ready", "status": ready, "reason": reason, "message": "Mend it.", "lastTransitionTime": second(0),
        });
        json!({"observedGeneration": generation, "conditions": [condition]})
    }

    #[test]
    fn a_guard_must_be_ready_at_its_current_generation() {
        let metadata = ObjectMeta { name: Some("a".into()), generation: Some(2), ..ObjectMeta::default() };
        let unregistered = Some(("the controller has not registered JobGuard a as it is now", CHECK_THE_CONTROLLER));
        for (status, expected) in [
            (status(2, "True", "Registered"), None),
            (status(2, "False", "Invalid"), Some(("JobGuard a is not Ready: Invalid", "Mend it."))),
            (status(1, "True", "Registered"), unregistered),
            (json!({"observedGeneration": 2}), unregistered),
            (Value::Null, unregistered),
        ] {
            let status: Option<GuardStatus> = serde_json::from_value(status).unwrap();
            let finding = Finding::of_guard("JobGuard", &metadata, status.as_ref());
            let found = finding.as_ref().map(|finding| (finding.to_string(), finding.fix()));
            assert_eq!(found, expected.map(|(problem, fix)| (problem.to_owned(), fix)), "{status:?}");
        }
    }

    /// Checks a Job that was stamped at second 0, with a limit of a minute.
    fn check_job(waiting_for: Option<&str>, patch: &str, now: i64) -> Option<Finding> {
        let job = json!({"metadata": {
            "name": "migrate", "namespace": "shop", "finalizers": [names::FINALIZER],
            "labels": {names::CONFIG_HASH: "c"},
            "annotations": {
                key::GUARD: "g", key::RECORD: "r", key::MODE: "Enforce", key::FAILURE_POLICY: "Fail", key::POLICY: "{}",
                key::STAMPED_AT: second(0), key::PLAN_HASH: "p", key::WORKLOAD_HASH: "w", key::SOURCES: "[]",
                key::REVISION: "1",
            },
        }});
        let job = patched(job, &json!({"metadata": {"annotations": {key::WAITING_FOR: waiting_for}}}).to_string());
        Finding::of_job(&patched(job, patch), second(now), Duration::from_mins(1))
    }

    #[test]
    fn a_held_job_is_stuck_unless_it_waits_for_approval_or_its_turn() {
        for (waiting_for, now, fix) in [
            ("claim", 59, None),
            ("claim", 60, Some(CHECK_THE_CONTROLLER)),
            ("configmaps/app", 60, Some("Create configmaps/app, with the keys that the Job names.")),
            ("approval", 60, None),
            ("jobs/other", 60, None),
        ] {
            let finding = check_job(Some(waiting_for), "{}", now);
            assert_eq!(finding.as_ref().map(Finding::fix), fix, "{waiting_for} at {now}");
        }
        let stuck = check_job(Some("claim"), "{}", 60).unwrap();
        assert_eq!(stuck.to_string(), "Job shop/migrate is waiting for claim");
        assert_eq!(check_job(None, "{}", 60), None);
        assert_eq!(check_job(Some("claim"), "metadata: {deletionTimestamp: '1970-01-01T00:00:30Z'}", 60), None);
    }

    #[test]
    fn an_ended_job_must_lose_its_finalizer_in_time() {
        let deleted = "metadata: {deletionTimestamp: '1970-01-01T00:00:30Z'}";
        let failed =
            "status: {conditions: [{type: Failed, status: 'True', lastTransitionTime: '1970-01-01T00:00:30Z'}]}";
        for ended in [deleted, failed] {
            assert_eq!(check_job(None, ended, 89), None);
            assert_eq!(check_job(None, ended, 90), Some(Finding::FinalizerNotRemoved { job: "shop/migrate".into() }));
        }
        assert_eq!(check_job(None, &format!("{failed}\nmetadata: {{finalizers: [other]}}"), 90), None);
    }

    fn selected(namespace: Option<&str>, patch: &str) -> Option<SelectingGuard> {
        let guard = json!({"metadata": {"name": "g"}, "spec": {
            "target": {"group": "example.com", "resource": "widgets"},
            "mode": "Warn",
            "rules": [{"name": "a", "fence": {}}, {"name": "b", "generation": {}}],
        }});
        let subject = Subject {
            object: &json!({"metadata": {"namespace": namespace, "labels": {"app": "shop"}}}),
            resource: &Target { group: "example.com".into(), resource: "widgets".into(), versions: Vec::new() },
            namespace_labels: Some(&[("tier".to_owned(), "test".to_owned())].into()),
            fencepost_namespace: "fencepost",
        };
        subject.selected_by(&patched(guard, patch))
    }

    #[test]
    fn only_a_valid_guard_whose_target_and_selectors_match_is_listed() {
        for (namespace, patch, expected) in [
            (Some("shop"), "{}", true),
            (None, "{}", true),
            (Some("fencepost"), "{}", false),
            (Some("kube-system"), "{}", false),
            (Some("shop"), "spec: {target: {resource: gadgets}}", false),
            (Some("shop"), "spec: {target: {group: example.org}}", false),
            (Some("shop"), "spec: {objectSelector: {matchLabels: {app: other}}}", false),
            (Some("shop"), "spec: {namespaceSelector: {matchLabels: {tier: test}}}", true),
            (Some("shop"), "spec: {namespaceSelector: {matchLabels: {tier: live}}}", false),
            (Some("shop"), "spec: {rules: []}", false),
        ] {
            assert_eq!(selected(namespace, patch).is_some(), expected, "{namespace:?}, {patch}");
        }
    }

    #[test]
    fn an_object_without_events_is_fine_if_its_guards_are_ready() {
        let registered = json!({"metadata": {"generation": 1}, "status": status(1, "True", "Registered")}).to_string();
        let guards = [selected(None, "{}").unwrap(), selected(None, &registered).unwrap()];
        let explanation = Explanation::of_object(&guards, Vec::new(), Vec::new());
        assert_eq!(
            explanation.facts,
            [
                "StatusGuard g (Warn, not registered yet) is not Ready, and may not guard it, with the rules a, b.",
                "StatusGuard g (Warn, Registered) guards it, with the rules a, b.",
            ]
        );
        assert!(!explanation.fine);
        assert!(Explanation::of_object(&guards[1..], Vec::new(), Vec::new()).fine);
    }

    #[test]
    fn the_ten_newest_events_are_shown() {
        let event = |at| patched(json!({"metadata": {}, "lastTimestamp": second(at), "message": "refused"}), "{}");
        let Explanation { fine, facts, next } = Explanation::of_object(&[], Vec::new(), (0..12).map(event).collect());
        assert_eq!(facts[..2], ["No StatusGuard selects it, and it has no stamp.", "1970-01-01T00:00:11Z  refused"]);
        assert_eq!(facts[10..], ["1970-01-01T00:00:02Z  refused"]);
        assert_eq!((fine, next), (false, vec![AFTER_A_VIOLATION.to_owned()]));
    }
}
