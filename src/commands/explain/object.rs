//! What `explain` says about an object that has no stamp.

use std::collections::BTreeMap;

use fencepost_protocol::{
    guard::{Common, Problem, Target},
    json,
    kinds::{AnyGuard, GuardKind},
    names,
};
use k8s_openapi::api::core::v1::Event;
use serde::Deserialize;
use serde_json::Value;

use super::explanation::Explanation;
use crate::commands::report::unready::Unready;

const AFTER_A_VIOLATION: &str = "If the write was stale, its writer should read again. If it was legitimate, add `unless` to the rule, or send it with --field-manager=fencepost-override.";
const MAX_EVENTS_SHOWN: usize = 10;

/// An object, with all that decides which guards select it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Subject<'a> {
    /// The object as it is stored.
    pub(crate) object: &'a Value,
    /// The object's resource.
    pub(crate) resource: &'a Target,
    /// The labels of the object's namespace. Without them, a selector on those labels is taken to match.
    pub(crate) namespace_labels: Option<&'a BTreeMap<String, String>>,
    /// The namespace that Fencepost runs in, which is never guarded.
    pub(crate) fencepost_namespace: &'a str,
}

/// A StatusGuard that selects an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SelectingGuard {
    /// The sentence that says so.
    fact: String,
    /// Whether it is Ready at its current generation.
    is_ready: bool,
}

impl Subject<'_> {
    /// Whether a stored guard of any kind targets and selects the object, even if the rest of it cannot be read.
    pub(crate) fn is_selected_by(&self, guard: &Value) -> bool {
        let common = Common::compile("", &guard["spec"], &mut Vec::new());
        Target::deserialize(&guard["spec"]["target"]).is_ok_and(|target| self.is_within(&target))
            && common.selectors_match(self.object, self.namespace_labels)
    }

    /// The part of a guard that judges the object, which under `enforceIn` may be the one that enforces.
    pub(crate) fn part_of(&self, guard: AnyGuard) -> AnyGuard {
        let is_namespaced = self.object["metadata"]["namespace"].is_string();
        let selects = |part: &AnyGuard| is_namespaced && part.common().selects(self.object, self.namespace_labels);
        guard.enforcing_part().filter(selects).unwrap_or(guard)
    }

    /// Whether the object is one of `target`, in a namespace that can be guarded.
    fn is_within(&self, target: &Target) -> bool {
        let unguarded = names::unguarded_namespaces(self.fencepost_namespace);
        (&target.group, &target.resource) == (&self.resource.group, &self.resource.resource)
            && self.object["metadata"]["namespace"].as_str().is_none_or(|namespace| !unguarded.contains(&namespace))
    }

    /// Describes a StatusGuard that selects the object. The error is that of [`read_guard`].
    pub(crate) fn describe(&self, stored: &Value) -> Result<SelectingGuard, String> {
        let guard = self.part_of(read_guard(GuardKind::Status, stored)?);
        let Common { name, mode, rule_ids, .. } = &**guard.common();
        let is_ready = Unready::of(stored).is_none();
        let ready = stored["status"]["conditions"][0]["reason"].as_str().unwrap_or("not registered yet");
        let guards = if is_ready { "guards it" } else { "is not Ready, and may not guard it" };
        let rules: Vec<_> = rule_ids.iter().map(|rule| rule.name.as_str()).collect();
        let fact = format!("StatusGuard {name} ({mode:?}, {ready}) {guards}, with the rules {}.", rules.join(", "));
        Ok(SelectingGuard { fact, is_ready })
    }
}

/// Decodes and compiles a stored guard that selects an object. The error is a sentence for `explain`.
pub(crate) fn read_guard(kind: GuardKind, stored: &Value) -> Result<AnyGuard, String> {
    kind.compile_stored(stored).map_err(|problems| {
        let name = json::text(&stored["metadata"]["name"]);
        let why = json::one_line(&Problem::join(&problems), 300);
        format!(
            "{} {name} selects it, but this version of Fencepost cannot use that guard: {why}",
            kind.resource().kind
        )
    })
}

impl Explanation {
    /// Adds a fact that rules out an all-clear.
    #[must_use]
    pub(crate) fn with_fault(mut self, fact: String) -> Self {
        self.facts.push(fact);
        Self { fine: false, ..self }
    }

    /// Explains an object without a stamp, from the guards that select it and Fencepost's Events about it. `faults` are
    /// those of [`read_guard`].
    pub(crate) fn of_object(guards: &[SelectingGuard], faults: Vec<String>, mut events: Vec<Event>) -> Self {
        let fine = events.is_empty() && faults.is_empty() && guards.iter().all(|guard| guard.is_ready);
        let mut facts: Vec<_> = guards.iter().map(|guard| guard.fact.clone()).chain(faults).collect();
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
    use fencepost_protocol::job::testing::patched;
    use k8s_openapi::jiff::Timestamp;
    use serde_json::{from_value, json};

    use super::*;

    fn second(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn status(generation: i64, ready: &str, reason: &str) -> Value {
        let condition = json!({
            "type": "Ready", "status": ready, "reason": reason, "message": "Mend it.", "lastTransitionTime": second(0),
        });
        json!({"observedGeneration": generation, "conditions": [condition]})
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
        let guard = from_value(patched(&guard, patch)).unwrap();
        subject.describe(&guard).ok().filter(|_| subject.is_selected_by(&guard))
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
        let event =
            |at| from_value(json!({"metadata": {}, "lastTimestamp": second(at), "message": "refused"})).unwrap();
        let Explanation { fine, facts, next } = Explanation::of_object(&[], Vec::new(), (0..12).map(event).collect());
        assert_eq!(facts[..2], ["No StatusGuard selects it, and it has no stamp.", "1970-01-01T00:00:11Z  refused"]);
        assert_eq!(facts[10..], ["1970-01-01T00:00:02Z  refused"]);
        assert_eq!((fine, next), (false, vec![AFTER_A_VIOLATION.to_owned()]));
    }
}
