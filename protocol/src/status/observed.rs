//! A guard as it applies after the fact, to the versions that a watch shows.

use super::{Guard, Rule, rules::check::Scope};
use crate::guard::{Mode, predicate::Predicate};

impl Guard {
    /// The same guard under Enforce, to show what it would do.
    #[must_use]
    pub fn enforcing(mut self) -> Self {
        self.spec.mode = Mode::Enforce;
        self
    }

    /// Keeps the rules that a watch can judge, if any. Adds to `unjudged` a line for each rule or setting that it cannot.
    pub fn for_a_watch(mut self, unjudged: &mut Vec<String>) -> Option<Self> {
        let name = self.common.name.clone();
        self.rules.retain(|rule| {
            let Some((missing, judged_in_part)) = missing_from_a_watch(rule) else { return true };
            let how = if judged_in_part { "is judged only in part" } else { "is not judged" };
            let rule = &rule.name;
            unjudged.push(format!("StatusGuard {name:?}, rule {rule:?} {how}: a watch does not show {missing}"));
            judged_in_part
        });
        if self.spec.exempt.is_some() {
            let why = "exempt is not applied, since a watch does not show who wrote";
            unjudged.push(format!("StatusGuard {name:?}: {why}"));
        }
        if self.common.namespaces.needs_labels() {
            let why = "namespaceSelector is not applied, so choose the namespace with -n";
            unjudged.push(format!("StatusGuard {name:?}: {why}"));
        }
        (!self.rules.is_empty()).then(|| self.enforcing())
    }

    /// Whether the rule of this name is a `quiet` rule.
    pub fn is_quiet(&self, rule: &str) -> bool {
        self.rules.iter().any(|it| it.name == rule && it.is_quiet())
    }
}

/// What the rule needs and a watch does not show, and whether the rule can still be judged in part.
fn missing_from_a_watch(rule: &Rule) -> Option<(&'static str, bool)> {
    let tests_writer =
        rule.when.iter().chain(&rule.unless).any(|predicate| matches!(predicate, Predicate::Writer { .. }));
    if tests_writer || rule.check.scope() == Scope::Object {
        Some(("who wrote", false))
    } else if rule.check.reads_jobs().is_some() {
        Some(("the Job and its config at the time of the write", false))
    } else if !rule.check.reads_client_metadata() {
        None
    } else if rule.check.paths().is_empty() {
        Some(("what the writer had read, which `fencepost provoke` sees", false))
    } else {
        Some(("which writes claimed", true))
    }
}
