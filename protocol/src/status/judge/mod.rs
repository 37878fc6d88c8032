//! Judges one write: repairs first, then the other rules, and only then the mode.

pub(crate) mod required;
#[cfg(test)]
mod tests;
pub(crate) mod verdict;

use std::borrow::Cow;

use serde_json::Value;

use super::{
    Answer, Facts, Guard, Unjudged, Verdict, Write,
    guard::Rule,
    rules::{
        check::{Failure, RuleFinding, Scope},
        quiet,
    },
    spec::DenyAs,
    write::{Change, predict_generation},
};
use crate::{
    Reason, Refusal,
    guard::{Action, Mode, Violation, predicate::MatchingEntries},
    json,
    path::{Fix, Path},
    registration::Phase,
};

/// How many entries of one rule are reported. All are repaired.
const REPORTED_ENTRIES: usize = 5;
/// A repair can make a predicate hold for another entry, so it is repeated until nothing is left.
/// What is still broken after this many rounds is refused.
const REPAIR_ROUNDS: usize = 16;

impl Guard {
    /// The verdict of one phase, or with `None` that of both together.
    pub fn judge(&self, write: &Write, phase: Option<Phase>, facts: &Facts) -> Verdict {
        self.evaluate(write, facts, |rule| phase.is_none_or(|phase| rule.phase == phase), true)
    }

    /// The verdict for an entry that was made from an earlier version of the guard. The edit may have moved a rule to
    /// the other phase, whose entry is not in force yet, so this phase judges all that it can.
    pub fn judge_ahead(&self, write: &Write, phase: Phase, facts: &Facts) -> Verdict {
        let mutating = phase == Phase::Mutating;
        self.evaluate(write, facts, |rule| mutating || !rule.check.reads_client_metadata(), mutating)
    }

    /// Judges the write by the rules for which `included` holds.
    fn evaluate(
        &self,
        write: &Write,
        facts: &Facts,
        included: impl Fn(&&Rule) -> bool + Copy,
        may_amend: bool,
    ) -> Verdict {
        let exempt = self.spec.exempt.as_ref().is_some_and(|exempt| write.user.is_among(&exempt.users, &exempt.groups));
        if exempt || write.has_stale_resource_version() || (write.only_removes_finalizers() && !write.client.claims) {
            return Verdict::default();
        }
        let mut evaluation = Evaluation {
            guard: self,
            write,
            facts,
            new: Cow::Borrowed(&write.new),
            verdict: Verdict::default(),
            drop: None,
        };
        // A claimant must learn that it lost, so its claim is never repaired.
        let repairs =
            |rule: &&Rule| rule.action == Action::Repair && !(write.client.claims && rule.check.judges_claims());
        let (quiet, others): (Vec<_>, Vec<_>) = self.rules.iter().filter(included).partition(|rule| rule.is_quiet());
        for rule in others.iter().copied().filter(repairs) {
            evaluation.repair(rule);
        }
        evaluation.quiet(&quiet, Action::Repair);
        evaluation.quiet(&quiet, Action::Warn);
        for rule in others.iter().copied().filter(|rule| !repairs(rule)) {
            evaluation.judge(rule);
        }
        // Deny beats Drop, and after a drop the validating phase would find nothing left to deny.
        if evaluation.drop.is_some() {
            for rule in self.rules.iter().filter(|rule| !included(rule) && rule.action == Action::Deny) {
                evaluation.judge(rule);
            }
        }
        evaluation.widen_drop(&others);
        let granted = self.rules.iter().filter(included).any(|rule| evaluation.grants_claim(rule));
        let verdict = evaluation.conclude(may_amend);
        Verdict { grants_claim: granted && !matches!(verdict.answer, Answer::Deny(_)), ..verdict }
    }
}

/// How much of a write a Drop discards.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum DropExtent {
    Status,
    /// All changes but those to finalizers. This is for a violation that discarding the status change would not undo.
    Everything,
}

/// The state of judging one write: the object as repaired so far, and the violations found.
struct Evaluation<'a> {
    guard: &'a Guard,
    write: &'a Write,
    facts: &'a Facts,
    new: Cow<'a, Value>,
    verdict: Verdict,
    drop: Option<DropExtent>,
}

impl<'a> Evaluation<'a> {
    /// Applies a Repair rule to the object, until the rule finds nothing more.
    fn repair(&mut self, rule: &'a Rule) {
        let Some(old) = &self.write.old else { return };
        let required = rule.required_value(Change::new(self.write, &self.new).objects);
        let fix = match &required {
            Some(value) => Fix::Set(value),
            None if rule.check.scope() == Scope::State => Fix::Remove,
            None => Fix::Restore,
        };
        for round in 0.. {
            let mut failures = self.failures(rule);
            failures.retain(|failure| failure.path.is_some_and(|path| self.write.scope.can_change(path.root())));
            if failures.is_empty() {
                return;
            }
            match round {
                0 => self.report(rule, Action::Repair, &failures),
                REPAIR_ROUNDS => return self.report(rule, Action::Deny, &failures),
                _ => {}
            }
            for path in rule.check.paths() {
                let entries =
                    failures.iter().filter(|failure| failure.path == Some(path)).map(|failure| failure.entry.clone());
                path.fix(fix, entries.collect(), old, self.new.to_mut());
            }
            predict_generation(self.write.scope, old, self.new.to_mut());
        }
    }

    /// Judges the `quiet` rules that have `action` together, since what one of them names is no real change to another.
    fn quiet(&mut self, rules: &[&'a Rule], action: Action) {
        let rules = rules.iter().filter(|rule| rule.action == action);
        let found: Vec<_> = rules.map(|rule| (rule, self.failures(rule))).collect();
        if found.iter().all(|(_, failures)| failures.is_empty()) {
            return;
        }
        let failures = found.iter().map(|(_, failures)| failures.as_slice());
        let Some(mut undone) = quiet::undo(self.write, &self.new, failures) else { return };
        for (rule, failures) in &found {
            self.report(rule, action, failures);
        }
        if let Some(old) = self.write.old.as_ref().filter(|_| action == Action::Repair) {
            predict_generation(self.write.scope, old, &mut undone);
            self.new = Cow::Owned(undone);
        }
    }

    fn judge(&mut self, rule: &'a Rule) {
        let failures = self.failures(rule);
        // A drop answers 200. That would make a claiming writer act, and would hide a malformed request. A create has no
        // stored object to keep. All three are refused instead.
        let undroppable = self.write.client.claims
            || self.write.old.is_none()
            || failures.iter().any(|failure| failure.reason.is_some());
        let action = match rule.action {
            Action::Drop if undroppable => Action::Deny,
            Action::Repair => Action::Deny,
            action => action,
        };
        if action == Action::Drop {
            let status = Change::new(self.write, &self.new).objects.member("status");
            let status_changed = status.old != status.new;
            let extent = |failure: &Failure<'_>| {
                if failure.in_status && status_changed { DropExtent::Status } else { DropExtent::Everything }
            };
            self.drop = self.drop.max(failures.iter().map(extent).max());
        }
        if action == Action::Deny && self.guard.spec.mode == Mode::Enforce {
            self.verdict.stale_jobs.extend(failures.iter().filter_map(|failure| failure.stale_job.clone()));
        }
        self.report(rule, action, &failures);
    }

    /// Drops the whole write if the old status would not undo a violation.
    fn widen_drop(&mut self, rules: &[&'a Rule]) {
        let Some(old) = self.write.old.as_ref().filter(|_| self.drop == Some(DropExtent::Status)) else { return };
        let mut rest = self.new.clone();
        json::put(rest.to_mut(), &["status"], old.get("status").cloned());
        predict_generation(self.write.scope, old, rest.to_mut());
        let mut trial = Evaluation { new: rest, verdict: Verdict::default(), ..*self };
        let is_violated = |rule: &Rule| self.verdict.violations.iter().any(|violation| violation.rule == rule.name);
        let mut dropping = rules.iter().filter(|rule| rule.action == Action::Drop && is_violated(rule));
        if dropping.any(|rule| trial.failures(rule).iter().any(|failure| failure.path.is_some())) {
            self.drop = Some(DropExtent::Everything);
        }
    }

    /// Whether the write claims, and `rule` is an enforcing `claim` rule that applies to all of the claim and permits it.
    fn grants_claim(&self, rule: &Rule) -> bool {
        if !self.write.client.claims
            || self.write.old.is_none()
            || !rule.check.judges_claims()
            || rule.action == Action::Warn
        {
            return false;
        }
        let change = Change::new(self.write, &self.new);
        let mut applicability = Applicability::new(rule, change);
        let mut applies = true;
        for path in rule.check.paths() {
            path.walk_judged(change.objects, |found| {
                applies &= !found.value.differ() || applicability.at(Some(path), found.entry);
            });
        }
        applies && rule.check.findings(change, self.facts).is_empty()
    }

    /// The failures for which the rule applies. Predicates are only evaluated once there is a failure.
    fn failures(&mut self, rule: &'a Rule) -> Vec<Failure<'a>> {
        let change = Change::new(self.write, &self.new);
        if self.write.old.is_none() && !rule.check.judges_creates() {
            return Vec::new();
        }
        let findings = rule.check.findings(change, self.facts);
        if findings.is_empty() {
            return Vec::new();
        }
        let mut now = Applicability::new(rule, change);
        let mut before = Applicability::new(rule, change.without_change());
        let touched =
            rule.check.scope() != Scope::State || rule.triggers().iter().any(|path| path.changed(change.objects));
        let mut failures = Vec::new();
        for finding in findings {
            match finding {
                RuleFinding::Unknown { need, path, entry } if now.at(path, &entry) => {
                    self.verdict.unjudged.push(Unjudged { rule: rule.name.clone(), need });
                }
                RuleFinding::Failure(failure) if touched && now.at(failure.path, &failure.entry) => {
                    let was_broken = failure.failed_before_write && before.at(failure.path, &failure.entry);
                    if rule.action == Action::Repair || !was_broken {
                        failures.push(failure);
                    }
                }
                _ => {}
            }
        }
        failures
    }

    /// Records the first few failures as violations.
    fn report(&mut self, rule: &Rule, action: Action, failures: &[Failure<'_>]) {
        let spec = &self.guard.spec;
        let secret = spec.target.is_secrets();
        let whole = |value: &Option<String>| match value {
            Some(_) if secret => Violation::HIDDEN.to_owned(),
            Some(written) => written.clone(),
            None => json::show(None),
        };
        let show = |value| json::one_line(&whole(value), json::SHOWN_LENGTH);
        self.verdict.violations.extend(failures.iter().take(REPORTED_ENTRIES).map(|failure| Violation {
            kind: "StatusGuard",
            guard: self.guard.common.name.clone(),
            rule: rule.name.clone(),
            action,
            mode: spec.mode,
            path: failure.locate(secret),
            values: failure.values.as_ref().map(|[old, new]| (show(old), show(new))),
            whole_values: failure.values.as_ref().map(|values| values.each_ref().map(whole)),
            why: failure.why.clone(),
            refused: false,
            reason: failure.reason.unwrap_or(match spec.deny_as {
                Some(DenyAs::Conflict) => Reason::Conflict,
                None if failure.path.is_none_or(Path::in_status) => Reason::Conflict,
                Some(DenyAs::Forbidden) | None => Reason::Forbidden,
            }),
        }));
    }

    /// Turns the violations into an answer. Without `may_amend`, a repair or a drop becomes a refusal.
    fn conclude(mut self, may_amend: bool) -> Verdict {
        let denied = |violation: &Violation| violation.action == Action::Deny;
        if self.guard.spec.mode != Mode::Enforce {
            return self.verdict;
        }
        // A claiming writer acts on a 200, so its write must be refused if the repairs have undone it. That holds even
        // if the `claim` rule is another guard's, which has already let the write pass.
        let undone = self.write.client.claims && matches!(&self.new, Cow::Owned(new) if self.write.is_no_op(new));
        if undone || !may_amend {
            for violation in self.verdict.violations.iter_mut().filter(|violation| violation.action != Action::Warn) {
                violation.action = Action::Deny;
            }
        }
        if self.verdict.violations.iter().any(denied) {
            let violations: Vec<_> =
                self.verdict.violations.iter().filter(|violation| denied(violation)).cloned().collect();
            for violation in &mut self.verdict.violations {
                violation.refused = true;
            }
            // A retry can only help if every violation is a conflict.
            let reason = violations.iter().map(|violation| violation.reason).find(|reason| *reason != Reason::Conflict);
            let message =
                violations.iter().take(REPORTED_ENTRIES).map(Violation::to_string).collect::<Vec<_>>().join(" ");
            self.verdict.answer = Answer::Deny(Refusal { reason: reason.unwrap_or(Reason::Conflict), message });
            return self.verdict;
        }
        if let Some((extent, old)) = self.drop.zip(self.write.old.as_ref()) {
            let new = self.new.to_mut();
            if extent == DropExtent::Status {
                json::put(new, &["status"], old.get("status").cloned());
            } else {
                let finalizers = new["metadata"].get("finalizers").cloned();
                *new = old.clone();
                json::put(new, &["metadata", "finalizers"], finalizers);
            }
        }
        if let Cow::Owned(amended) = self.new {
            self.verdict.answer = Answer::Amend(amended);
        }
        self.verdict
    }
}

/// Whether a rule's `when` and `unless` let it apply, worked out once for each of its paths.
struct Applicability<'a> {
    rule: &'a Rule,
    change: Change<'a>,
    known: Vec<(Option<&'a Path>, Vec<MatchingEntries>)>,
}

impl<'a> Applicability<'a> {
    fn new(rule: &'a Rule, change: Change<'a>) -> Self {
        Self { rule, change, known: Vec::new() }
    }

    fn at(&mut self, path: Option<&'a Path>, entry: &[crate::path::Binding]) -> bool {
        let index = self.known.iter().position(|(known, _)| *known == path).unwrap_or_else(|| {
            let Change { write, objects } = self.change;
            let predicates = self.rule.when.iter().chain(&self.rule.unless);
            self.known.push((
                path,
                predicates.map(|predicate| predicate.matching_entries(path, objects, &write.user)).collect(),
            ));
            self.known.len() - 1
        });
        let (when, unless) = self.known[index].1.split_at(self.rule.when.len());
        when.iter().all(|matching| matching.contains(entry)) && !unless.iter().any(|matching| matching.contains(entry))
    }
}
