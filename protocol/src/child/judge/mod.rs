//! Judges one write of a child by the live owner.

#[cfg(test)]
mod tests;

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
        let verb = write.operation.verb();
        let reason = match (write.operation, &rule.check) {
            (Operation::Create | Operation::Update, _) if is_sent_by_a_deploy_tool(write) => Reason::Forbidden,
            (Operation::Create, Check::Unique { .. }) => Reason::AlreadyExists,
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

/// The sender's entry is the latest of those that the write has changed in `managedFields`.
fn is_sent_by_a_deploy_tool(write: &Write) -> bool {
    let stored = write.old.as_ref().map_or(&[][..], |old| json::items(&old["metadata"]["managedFields"]));
    let changed = json::items(&write.child["metadata"]["managedFields"]).iter().filter(|entry| !stored.contains(entry));
    let is_deploy_tool = |entry: &Value| DEPLOY_TOOLS.iter().any(|tool| entry["manager"] == *tool);
    changed.max_by_key(|entry| (entry["time"].as_str(), is_deploy_tool(entry))).is_some_and(is_deploy_tool)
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
