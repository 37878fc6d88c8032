//! Whom and what a ChildGuard judges, in words for the commands.

use serde_json::Value;

use super::{
    Fit, Guard, Write,
    guard::{CLEANERS, Check},
    owner::OwnerRef,
};
use crate::{User, guard::Mode};

impl Guard {
    /// The same guard under Enforce, to show what it would do.
    #[must_use]
    pub fn enforcing(mut self) -> Self {
        self.spec.mode = Mode::Enforce;
        self
    }

    /// Stands for the operator: the first user of `writers` that is judged, as a member of all groups of `writers`.
    pub fn operator(&self) -> User {
        let exempt = self.spec.exempt.clone().unwrap_or_default();
        let is_judged = |user: &&String| !exempt.users.contains(user) && !CLEANERS.contains(&user.as_str());
        let username = self.writers.users.iter().find(is_judged).cloned().unwrap_or_default();
        let groups = self.writers.groups.iter().filter(|group| !exempt.groups.contains(group)).cloned().collect();
        User { username, groups, ..User::default() }
    }

    /// The name of the owner that `child` names, and its UID if an ownerReference gives one.
    pub fn owner_of<'a>(&'a self, fit: &Fit, child: &'a Value) -> Option<(&'a str, Option<&'a str>)> {
        self.spec.owner.named_by(child, &fit.owner.kind).map(|OwnerRef { name, uid }| (name, uid))
    }

    /// Says why no rule looks at the write, if none does. Selectors play no part.
    pub fn why_ignored(&self, fit: &Fit, write: &Write) -> Option<String> {
        let Write { operation, user, child, .. } = write;
        if self.owner_of(fit, child).is_none() {
            return Some(format!("the child names no owner, because it lacks {}", self.owner_link()));
        }
        if !self.rules_in_force(fit).any(|rule| rule.check.judges(*operation)) {
            return Some(format!("no rule in force judges {}", operation.with_article()));
        }
        if !self.rules_in_force(fit).any(|rule| rule.concerns(write)) {
            return Some("the update changes nothing that a rule reads".to_owned());
        }
        if self.judges(write) {
            return None;
        }
        Some(if !user.is_among(&self.writers.users, &self.writers.groups) {
            format!("the user {:?} is not among its writers", user.username)
        } else if write.is_of_a_deleted_child() {
            "the child is already being deleted".to_owned()
        } else {
            format!("the user {:?} is exempt", user.username)
        })
    }

    /// Describes the writers, the children and each rule.
    pub fn describe(&self) -> Vec<String> {
        let spec = &self.spec;
        let exempt = self.spec.exempt.clone().unwrap_or_default();
        let mut facts = vec![
            format!("It judges the writes of {}.", subjects(&self.writers.users, &self.writers.groups)),
            match &spec.owner.name {
                Some(name) => format!("It guards {}, and takes {}/{name} for their owner.", spec.target, self.owner),
                None => format!("It guards {} that name one of {} by {}.", spec.target, self.owner, self.owner_link()),
            },
        ];
        if !exempt.users.is_empty() || !exempt.groups.is_empty() {
            facts.push(format!("It exempts {}.", subjects(&exempt.users, &exempt.groups)));
        }
        for (what, selector) in [("namespaces", &spec.namespace_selector), ("children", &spec.object_selector)] {
            if let Some(Ok(selector)) = selector.clone().map(kube::core::Selector::try_from)
                && !selector.selects_all()
            {
                facts.push(format!("It selects only {what} with the labels {selector}."));
            }
        }
        for (rule, written) in self.rules.iter().zip(&spec.rules) {
            let write = match &rule.check {
                Check::Keep => "a delete while the owner exists and is not being deleted",
                Check::NeedsOwner => "a create for an owner that is gone, replaced or being deleted",
                Check::Forbid { operations } => {
                    &operations.iter().map(|it| it.with_article()).collect::<Vec<_>>().join(" or ")
                }
                Check::Unique { .. } => "the create of a second such child",
            };
            let does = if self.enforces(rule) { "refuses" } else { "reports" };
            let is_conditional = !written.when.is_empty() || !written.unless.is_empty();
            let condition = if is_conditional { ", subject to its `when` and `unless`" } else { "" };
            facts.push(format!("Rule {:?} {does} {write}{condition}.", rule.name));
        }
        facts
    }

    fn owner_link(&self) -> String {
        match &self.spec.owner.label {
            Some(label) => format!("the label {label}"),
            None => format!("an ownerReference with the apiVersion and kind of {}", self.owner),
        }
    }
}

fn subjects(users: &[String], groups: &[String]) -> String {
    let users = users.iter().map(|user| format!("the user {user:?}"));
    users.chain(groups.iter().map(|group| format!("the group {group:?}"))).collect::<Vec<_>>().join(", ")
}
