//! Judges one write: repairs first, then the other rules, and only then the mode.

pub(crate) mod required;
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
    write::Change,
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
        let Some(undone) = quiet::undo(self.write, &self.new, failures) else { return };
        for (rule, failures) in &found {
            self.report(rule, action, failures);
        }
        if action == Action::Repair {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        WriteScope,
        status::testing::{compile, write},
    };

    fn answer(spec: &str, scope: WriteScope, stored: &str, sent: &str) -> Answer {
        compile(spec).unwrap().judge(&write(scope, stored, sent), Some(Phase::Mutating), &Facts::default()).answer
    }

    const DROP_AND_DENY: &str =
        "rules: [{name: a, monotonic: {path: /status/a}, action: Drop}, {name: b, monotonic: {path: /status/b}}]";

    #[test]
    fn deny_beats_drop_although_it_belongs_to_a_later_phase() {
        let answer = answer(DROP_AND_DENY, WriteScope::CustomStatus, "status: {a: 2, b: 2}", "status: {a: 1, b: 1}");
        assert!(
            matches!(answer, Answer::Deny(Refusal { reason: Reason::Conflict, message }) if message.contains("rule \"b\""))
        );
    }

    #[test]
    fn an_outdated_validating_entry_denies_what_it_cannot_drop_and_leaves_the_fence_alone() {
        let guard =
            compile("rules: [{name: a, monotonic: {path: /status/a}, action: Drop}, {name: b, fence: {}}]").unwrap();
        let answer = |sent| {
            let write = write(WriteScope::Whole, "{metadata: {generation: 1}, status: {a: 2}}", sent);
            guard.judge_ahead(&write, Phase::Validating, &Facts::default()).answer
        };
        assert!(matches!(answer("status: {a: 1}"), Answer::Deny(_)));
        // By this phase the API server has raised the generation.
        assert_eq!(answer("{metadata: {generation: 2}, status: {a: 3}}"), Answer::Allow);
    }

    #[test]
    fn a_drop_discards_the_status_change_and_keeps_the_rest() {
        let answer =
            answer(DROP_AND_DENY, WriteScope::Whole, "{spec: 1, status: {a: 2}}", "{spec: 2, status: {a: 1, c: 1}}");
        assert_eq!(answer, Answer::Amend(write(WriteScope::Whole, "{}", "{spec: 2, status: {a: 2}}").new));
    }

    #[test]
    fn a_claiming_write_is_denied_where_it_would_be_dropped() {
        let sent = "{metadata: {annotations: {fencepost.dev/claim: x}}, status: {a: 1}}";
        assert!(matches!(answer(DROP_AND_DENY, WriteScope::CustomStatus, "status: {a: 2}", sent), Answer::Deny(_)));
    }

    #[test]
    fn the_other_rules_judge_the_repaired_object() {
        let spec = "rules: [{name: a, monotonic: {path: /status/a}, action: Drop}, {name: b, freeze: {path: /status/a}, action: Repair}]";
        let answer = answer(spec, WriteScope::CustomStatus, "status: {a: 2}", "status: {a: 1, c: 1}");
        assert_eq!(answer, Answer::Amend(write(WriteScope::CustomStatus, "{}", "status: {a: 2, c: 1}").new));
    }

    #[test]
    fn rules_see_only_what_would_be_stored() {
        let spec =
            "rules: [{name: a, freeze: {path: /spec}, action: Drop}, {name: b, freeze: {path: /status}, action: Drop}]";
        assert_eq!(answer(spec, WriteScope::CustomStatus, "spec: 1", "spec: 2"), Answer::Allow);
        assert_eq!(answer(spec, WriteScope::Main, "status: 1", "status: 2"), Answer::Allow);
        assert_ne!(answer(spec, WriteScope::Main, "spec: 1", "spec: 2"), Answer::Allow);
    }

    #[test]
    fn removing_finalizers_is_never_blocked() {
        let spec = "rules: [{name: a, freeze: {path: /metadata/finalizers}, action: Repair}]";
        let stored = "metadata: {finalizers: [a, b]}";
        assert_eq!(answer(spec, WriteScope::Main, stored, "metadata: {finalizers: [b]}"), Answer::Allow);
        assert_ne!(answer(spec, WriteScope::Main, stored, "metadata: {finalizers: [c]}"), Answer::Allow);
    }

    #[test]
    fn a_write_that_the_api_server_will_refuse_is_no_violation() {
        let stored = "{metadata: {resourceVersion: '2'}, status: {a: 2}}";
        let sent = "{metadata: {resourceVersion: '1'}, status: {a: 1}}";
        assert_eq!(answer(DROP_AND_DENY, WriteScope::CustomStatus, stored, sent), Answer::Allow);
    }

    #[test]
    fn a_resource_version_is_read_as_the_api_server_reads_it() {
        for unconditional_or_same in ["'0'", "'02'"] {
            let sent = format!("{{metadata: {{resourceVersion: {unconditional_or_same}}}, status: {{a: 1}}}}");
            assert_ne!(
                answer(
                    DROP_AND_DENY,
                    WriteScope::BuiltInStatus,
                    "{metadata: {resourceVersion: '2'}, status: {a: 2}}",
                    &sent
                ),
                Answer::Allow
            );
        }
    }

    #[test]
    fn a_claiming_write_is_not_repaired_into_nothing() {
        let sent = "{metadata: {annotations: {fencepost.dev/claim: x}}, status: {a: 1}}";
        let answer = answer(
            "rules: [{name: a, freeze: {path: /status/a}, action: Repair}]",
            WriteScope::CustomStatus,
            "status: {}",
            sent,
        );
        assert!(matches!(answer, Answer::Deny(_)));
    }

    #[test]
    fn a_spec_edit_raises_the_generation_that_predicates_see() {
        let spec = "rules: [{name: a, freeze: {path: /metadata/labels}, action: Drop, unless: [{path: /metadata/generation, operator: Increased}]}]";
        assert_eq!(answer(spec, WriteScope::Main, "spec: 1", "{metadata: {labels: {a: b}}, spec: 2}"), Answer::Allow);
        assert_ne!(answer(spec, WriteScope::Main, "spec: 1", "{metadata: {labels: {a: b}}, spec: 1}"), Answer::Allow);
    }

    #[test]
    fn a_secrets_values_are_never_shown() {
        let guard = compile("target: {resource: secrets}\nrules: [{name: a, freeze: {path: /data/*}}]").unwrap();
        let verdict =
            guard.judge(&write(WriteScope::Whole, "data: {key: b2xk}", "data: {key: bmV3}"), None, &Facts::default());
        let Answer::Deny(refusal) = verdict.answer else { panic!("{verdict:?}") };
        assert_eq!(refusal.reason, Reason::Forbidden);
        assert!(refusal.message.contains("/data/key (stored [hidden], sent [hidden])"), "{refusal}");
    }
}
