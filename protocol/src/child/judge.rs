//! Judges one write of a child by the live owner.

use serde_json::Value;

use super::{
    Facts, Fit, Guard, Need, Operation, Verdict, Write,
    guard::{CLEANERS, Check, Rule},
    owner::{OwnerRef, is_being_deleted},
    predicate::Objects,
    unique::{generate_name, key_of},
};
use crate::{Reason, Refusal, guard::Violation, json};

/// The field managers of deploy tools. They take a 409 for "immutable", and may then delete what they manage.
const DEPLOY_TOOLS: [&str; 5] =
    ["argocd-controller", "flux-operator", "helm", "helm-controller", "kustomize-controller"];

/// What has become of the owner that a child names.
#[derive(Clone, Copy)]
enum OwnerState<'a> {
    Gone,
    /// Another object has its name.
    Replaced,
    Deleting(&'a Value),
    Live(&'a Value),
}

impl<'a> OwnerState<'a> {
    fn of(named: OwnerRef<'_>, found: &'a Value) -> Self {
        if found.is_null() {
            Self::Gone
        } else if named.uid.is_some_and(|uid| found["metadata"]["uid"] != uid) {
            Self::Replaced
        } else if is_being_deleted(found) {
            Self::Deleting(found)
        } else {
            Self::Live(found)
        }
    }

    fn object(self) -> Option<&'a Value> {
        match self {
            Self::Gone | Self::Replaced => None,
            Self::Deleting(owner) | Self::Live(owner) => Some(owner),
        }
    }
}

impl Guard {
    /// Gives the verdict that `facts` allow, and the reads that a full one needs.
    pub fn judge(&self, fit: &Fit, write: &Write, facts: &Facts) -> Verdict {
        let mut verdict = Verdict::default();
        let named = self.spec.owner.named_by(&write.child, &fit.owner.kind);
        let Some(named) = named.filter(|_| self.judges(write)) else { return verdict };
        let state = match &facts.owner {
            _ if !named.may_exist() => Some(OwnerState::Gone),
            found => found.as_ref().map(|found| OwnerState::of(named, found)),
        };
        let mut selector = None;
        let mut is_named = false;
        let owner = state.and_then(OwnerState::object);
        let objects = Objects { child: &write.child, old: write.old.as_ref(), owner };
        let rules = self.rules_in_force(fit).filter(|rule| rule.concerns(write));
        for rule in rules.filter(|rule| rule.predicates.may_hold(&write.user, objects)) {
            if rule.reads_owner() && state.is_none() {
                verdict.needs.insert(Need::Owner(named.name.to_owned()));
                continue;
            }
            if !rule.predicates.hold(&write.user, objects) {
                continue;
            }
            let why = match &rule.check {
                Check::Unique { by } => {
                    if key_of(by, &write.child).is_none() {
                        continue;
                    }
                    let is_twin = |other: &&Value| {
                        self.duplicates(fit, by, write, other)
                            && rule.predicates.hold(&write.user, Objects { child: other, ..objects })
                    };
                    let fixed = self.fixed_names(fit, rule, write).filter(|_| !is_named);
                    is_named |= fixed.is_some();
                    let Some(children) = &facts.children else {
                        selector.get_or_insert_with(|| self.twin_selector(fit, write));
                        match (fixed, &facts.name_holder) {
                            // While the owner is unread, it is open whether an earlier rule names the child.
                            (Some(fixed), None) if verdict.needs.is_empty() => {
                                verdict.needs.insert(Need::NameHolder(fixed.nth(0)));
                            }
                            // The child replaces others. Their labels may have changed, so no selector finds them all.
                            (Some(_), Some(holder)) if !holder.is_null() && !is_twin(&holder) => {
                                selector = Some(String::new());
                            }
                            _ => {}
                        }
                        continue;
                    };
                    if let Some(fixed) = fixed {
                        verdict.name = Some(fixed.free_among(children));
                    }
                    let twin = children.iter().find(is_twin);
                    twin.map(|twin| format!("already has such a child, {}. Use that one.", twin["metadata"]["name"]))
                }
                check => fault_of_owner(check, write.operation, state)
                    .map(|fault| format!("{fault}. Read it again, not from a cache, then decide anew.")),
            };
            verdict.violations.extend(why.map(|why| self.violation(rule, write, named, &why)));
        }
        if verdict.needs.is_empty() {
            verdict.needs.extend(selector.map(Need::Children));
        }
        self.conclude(verdict)
    }

    /// Whether the writer is judged, and the write can do harm. The entry's condition says the same.
    pub(super) fn judges(&self, write: &Write) -> bool {
        let user = &write.user;
        let is_exempt = self.spec.exempt.as_ref().is_some_and(|exempt| user.is_among(&exempt.users, &exempt.groups));
        user.is_among(&self.writers.users, &self.writers.groups)
            && !is_exempt
            && !CLEANERS.contains(&user.username.as_str())
            && !write.is_of_a_deleted_child()
    }

    fn violation(&self, rule: &Rule, write: &Write, owner: OwnerRef<'_>, why: &str) -> Violation {
        let metadata = &write.child["metadata"];
        let child = generate_name(&write.child).map(|prefix| format!("{prefix}*"));
        let child = child.unwrap_or_else(|| json::text(&metadata["name"]).into_owned());
        let is_deployed = |entry: &Value| DEPLOY_TOOLS.iter().any(|tool| entry["manager"] == *tool);
        let verb = write.operation.verb();
        let reason = match (write.operation, &rule.check) {
            (Operation::Update | Operation::Delete, _) => Reason::Conflict,
            _ if json::items(&metadata["managedFields"]).iter().any(is_deployed) => Reason::Forbidden,
            (_, Check::Unique { .. }) => Reason::AlreadyExists,
            _ => Reason::Conflict,
        };
        Violation {
            kind: "ChildGuard",
            guard: self.common.name.clone(),
            rule: rule.name.clone(),
            action: rule.action,
            mode: self.spec.mode,
            path: json::one_line(&format!("{verb} {}/{child}", self.spec.target.resource), 400),
            values: None,
            whole_values: None,
            why: json::one_line(
                &format!("its owner {}/{} {why}", self.owner.resource, json::one_line(owner.name, 253)),
                800,
            ),
            reason,
            refused: false,
        }
    }

    fn conclude(&self, mut verdict: Verdict) -> Verdict {
        let is_enforced =
            |violation: &&Violation| self.rules.iter().any(|it| it.name == violation.rule && self.enforces(it));
        let denied: Vec<_> = verdict.violations.iter().filter(is_enforced).collect();
        // A client takes AlreadyExists for success, so any other reason comes first.
        if let Some(first) = denied.iter().min_by_key(|violation| violation.reason == Reason::AlreadyExists) {
            let message = denied.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ");
            verdict.refusal = Some(Refusal { reason: first.reason, message });
            verdict.name = None;
            for violation in &mut verdict.violations {
                violation.refused = true;
            }
        }
        verdict
    }
}

/// Says how the owner makes a write violate `keep`, `needsOwner` or `forbid`, given that the predicates hold.
fn fault_of_owner(check: &Check, operation: Operation, state: Option<OwnerState<'_>>) -> Option<&'static str> {
    match (check, state) {
        (Check::Keep, Some(OwnerState::Live(_))) => Some("exists, and still needs this child"),
        (Check::NeedsOwner, Some(OwnerState::Gone)) => Some("does not exist"),
        (Check::NeedsOwner, Some(OwnerState::Replaced)) => Some("has been deleted, and created again with another UID"),
        (Check::NeedsOwner, Some(OwnerState::Deleting(_))) => Some("is being deleted"),
        (Check::Forbid { .. }, _) if operation == Operation::Update => {
            Some("does not allow this change to its child now")
        }
        (Check::Forbid { .. }, _) => Some("may not get such a child now"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::child::testing::{compile, facts, fit, guard, object, write};

    const OWNED: &str = "ownerReferences: [{apiVersion: example.com/v1, kind: Database, name: orders, uid: new}]";

    fn reason(rule: &str, operation: Operation, child: &str, owner: &str) -> Option<Reason> {
        let verdict = guard(rule).judge(&fit(), &write(operation, child), &facts(owner, &[]));
        assert_eq!(verdict.needs, [].into());
        verdict.refusal.map(|refusal| refusal.reason)
    }

    #[test]
    fn keep_and_needs_owner_go_by_the_state_of_the_owner() {
        for (owner, is_live) in [
            ("metadata: {uid: new}", true),
            ("metadata: {uid: other}", false),
            ("metadata: {uid: new, deletionTimestamp: now}", false),
            ("null", false),
        ] {
            let child = format!("metadata: {{{OWNED}}}");
            assert_eq!(
                reason("keep: {}", Operation::Delete, &child, owner),
                is_live.then_some(Reason::Conflict),
                "{owner}"
            );
            assert_eq!(reason("needsOwner: {}", Operation::Create, &child, owner).is_none(), is_live, "{owner}");
            assert_eq!(reason("keep: {}", Operation::Create, &child, owner), None);
            assert_eq!(reason("needsOwner: {}", Operation::Delete, &child, owner), None);
        }
    }

    #[test]
    fn a_label_names_an_owner_of_any_uid_and_an_owner_reference_only_one_of_its_kind() {
        let by_reference = compile("owner: {label: null}").unwrap();
        for (guard, child, is_kept) in [
            (&guard("keep: {}"), "{}".to_owned(), true),
            (&guard("keep: {}"), "metadata: {labels: null}".to_owned(), false),
            (&guard("keep: {}"), "metadata: {deletionTimestamp: now}".to_owned(), false),
            (&by_reference, "{}".to_owned(), false),
            (&by_reference, format!("metadata: {{{OWNED}}}"), true),
            (&by_reference, format!("metadata: {{{}}}", OWNED.replace("example.com", "example.org")), false),
        ] {
            let verdict = guard.judge(&fit(), &write(Operation::Delete, &child), &facts("metadata: {uid: new}", &[]));
            assert_eq!(verdict.refusal.is_some(), is_kept, "{child}");
        }
    }

    #[test]
    fn only_the_writers_are_judged_and_never_the_garbage_collector() {
        let guard = compile("{writers: {groups: [all]}, exempt: {users: [velero]}}").unwrap();
        for (user, group, is_judged) in
            [("a", "all", true), ("a", "", false), ("velero", "all", false), (CLEANERS[1], "all", false)]
        {
            let mut write = write(Operation::Delete, "{}");
            write.user.username = user.into();
            write.user.groups = vec![group.into()];
            assert_eq!(guard.judge(&fit(), &write, &Facts::default()).needs.len(), usize::from(is_judged), "{user}");
        }
    }

    #[test]
    fn a_volume_is_kept_only_below_the_replicas_of_its_own_rack() {
        let rule = "keep: {}, when: [\
            {path: /spec/racks/(name)/name, of: Owner, operator: Equals, valueFrom: {path: /metadata/labels/rack}}, \
            {path: /spec/racks/(name)/replicas, of: Owner, operator: GreaterThan, valueFrom: {path: /metadata/name/@ordinal}}]";
        let owner = "spec: {racks: [{name: a, replicas: 11}, {name: b, replicas: 2}]}";
        for (name, rack, is_kept) in [
            ("d-10", "a", true),
            ("d-11", "a", false),
            ("d-1", "b", true),
            ("d-2", "b", false),
            ("d-0", "c", false),
            ("d", "a", false),
        ] {
            let child = format!("metadata: {{name: {name}, labels: {{rack: {rack}}}}}");
            assert_eq!(reason(rule, Operation::Delete, &child, owner).is_some(), is_kept, "{name} in {rack}");
        }
    }

    #[test]
    fn the_owner_is_read_only_if_it_can_matter_and_only_by_a_plain_name() {
        let rule = "forbid: {}, when: [{path: /spec, operator: Exists}, {path: /done, of: Owner, operator: Exists}]";
        for (child, needs) in [
            ("spec: {}", vec![Need::Owner("orders".into())]),
            ("{}", vec![]),
            ("{spec: {}, metadata: {labels: {db: ../secrets/a}}}", vec![]),
        ] {
            let verdict = guard(rule).judge(&fit(), &write(Operation::Create, child), &Facts::default());
            assert_eq!((Vec::from_iter(verdict.needs), verdict.refusal), (needs, None), "{child}");
        }
    }

    #[test]
    fn an_exception_for_one_entry_excuses_no_other() {
        let rule = "forbid: {}, \
            when: [{path: /boxes/(name)/image, operator: NotEquals, valueFrom: {path: /image, of: Owner}}], \
            unless: [{path: /boxes/(name)/name, operator: In, values: [sidecar]}]";
        for (image, is_refused) in [("old", true), ("new", false)] {
            let child = format!("boxes: [{{name: app, image: {image}}}, {{name: sidecar, image: other}}]");
            assert_eq!(reason(rule, Operation::Create, &child, "image: new").is_some(), is_refused, "{image}");
        }
    }

    fn is_update_refused(when: &str, old: &str, new: &str, owner: &str) -> bool {
        let guard = guard(&format!("forbid: {{operations: [Update]}}, when: [{when}]"));
        let write = Write { old: Some(write(Operation::Delete, old).child), ..write(Operation::Update, new) };
        guard.judge(&fit(), &write, &facts(owner, &[])).refusal.is_some_and(|it| it.reason == Reason::Conflict)
    }

    #[test]
    fn an_update_is_refused_only_if_it_changes_what_the_rule_reads() {
        let below = "{path: /spec/size, operator: LessThan, valueFrom: {path: /spec/size, of: Owner}}";
        for (old, new, is_refused) in [
            ("spec: {size: 2Gi}", "spec: {size: 900Mi}", true),
            ("spec: {size: 1Gi}", "spec: {size: 2048Mi}", false),
            ("spec: {size: 1Gi}", "spec: {size: 1Gi, other: 1}", false),
            ("{spec: {size: 2Gi}, metadata: {deletionTimestamp: now}}", "spec: {size: 1Gi}", false),
        ] {
            assert_eq!(is_update_refused(below, old, new, "spec: {size: 2Gi}"), is_refused, "{old} to {new}");
        }
        let rule = format!("forbid: {{operations: [Update]}}, when: [{below}]");
        assert_eq!(reason(&rule, Operation::Create, "spec: {size: 1}", "spec: {size: 2}"), None);
    }

    #[test]
    fn a_predicate_reads_any_two_of_the_child_the_stored_child_and_the_owner() {
        let values = [("Old", 1), ("Child", 2), ("Owner", 3)];
        for ((left, a), (right, b)) in values.into_iter().flat_map(|left| values.map(|right| (left, right))) {
            let less = format!("{{path: /n, of: {left}, operator: LessThan, valueFrom: {{path: /n, of: {right}}}}}");
            let when = format!("{{path: /n, operator: Increased}}, {less}");
            assert_eq!(is_update_refused(&when, "'n': 1", "'n': 2", "'n': 3"), a < b, "{left} and {right}");
        }
    }

    #[test]
    fn predicates_on_the_child_and_on_the_stored_child_share_a_wildcard() {
        let when = "{path: /data/*, operator: Changed}, {path: /data/*, of: Old, operator: In, values: [final]}";
        assert!(is_update_refused(when, "data: {a: final, b: x}", "data: {b: x}", "{}"));
        assert!(!is_update_refused(when, "data: {a: final, b: x}", "data: {a: final, b: z}", "{}"));
    }

    const UNIQUE: &str = "unique: {by: [/metadata/labels/step]}";
    const UNNAMED: &str = "metadata: {name: null, generateName: run-, labels: {step: a}}";

    #[test]
    fn a_duplicate_has_the_same_owner_and_values_and_is_not_being_deleted() {
        for (other, is_duplicate) in [
            ("metadata: {labels: {step: a}}", true),
            ("metadata: {labels: {step: b}}", false),
            ("metadata: {labels: {step: a, db: other}}", false),
            ("metadata: {labels: {step: a}, deletionTimestamp: now}", false),
            ("{}", false),
        ] {
            let verdict = guard(UNIQUE).judge(&fit(), &write(Operation::Create, UNNAMED), &facts("null", &[other]));
            assert_eq!(verdict.refusal.map(|it| it.reason), is_duplicate.then_some(Reason::AlreadyExists), "{other}");
            assert_eq!(verdict.name.is_some(), !is_duplicate, "{other}");
        }
    }

    #[test]
    fn only_an_enforced_rule_names_a_child_and_only_one_that_has_no_name_and_all_its_values() {
        for (spec, child, is_named) in [
            ("{}", UNNAMED, true),
            ("mode: Warn", UNNAMED, false),
            ("{}", "metadata: {generateName: run-, labels: {step: a}}", false),
            ("{}", "metadata: {name: null, generateName: run-}", false),
        ] {
            let mut spec = object(json!({}), spec);
            spec["rules"] = object(json!(null), &format!("[{{name: a, {UNIQUE}}}]"));
            let verdict = compile(&spec.to_string()).unwrap().judge(
                &fit(),
                &write(Operation::Create, child),
                &facts("null", &[]),
            );
            assert_eq!(verdict.name.is_some_and(|name| name.starts_with("run-")), is_named, "{spec}: {child}");
        }
    }

    #[test]
    fn a_label_reaches_the_selector_only_if_it_is_valid() {
        for (step, selector) in [("a", "db=orders,step=a"), ("'a,b!=c'", "db=orders")] {
            let write = write(Operation::Create, &format!("metadata: {{labels: {{step: {step}, other: x}}}}"));
            let need = Need::Children(selector.into());
            assert_eq!(guard(UNIQUE).judge(&fit(), &write, &Facts::default()).needs, [need].into());
        }
    }

    #[test]
    fn all_children_are_listed_only_if_one_that_is_no_twin_has_the_name() {
        let write = write(Operation::Create, UNNAMED);
        let needs = |name_holder| guard(UNIQUE).judge(&fit(), &write, &Facts { name_holder, ..Facts::default() }).needs;
        assert!(matches!(Vec::from_iter(needs(None))[..], [Need::NameHolder(_)]));
        for (holder, selector) in [
            (Value::Null, "db=orders,step=a"),
            (json!({"metadata": {"name": "a", "labels": {"db": "orders", "step": "a"}}}), "db=orders,step=a"),
            (json!({"metadata": {"name": "a", "labels": {"db": "orders", "step": "b"}}}), ""),
        ] {
            assert_eq!(needs(Some(holder)), [Need::Children(selector.into())].into());
        }
    }

    #[test]
    fn a_deploy_tool_gets_no_409_for_a_create() {
        for (manager, expected) in [("kustomize-controller", Reason::Forbidden), ("operator", Reason::Conflict)] {
            let child = format!("metadata: {{managedFields: [{{manager: {manager}}}]}}");
            assert_eq!(reason("needsOwner: {}", Operation::Create, &child, "null"), Some(expected));
        }
    }
}
